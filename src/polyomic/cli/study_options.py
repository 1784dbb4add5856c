"""The options that `run`, `check` and `markers` share: the inputs, the columns' roles and the search for markers."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Annotated

from polyomic.cli import options
from polyomic.cli.options import OptionalText, make_option


def add_study_options[Command: Callable[..., None]](command: Command) -> Command:
    """Prepend the shared options to the signature that Typer reads. `command` receives them as `**study_options`."""
    parameters = [
        parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for function in (_declare_study_options, command)
        for parameter in signature(function).parameters.values()
        if parameter.kind is not Parameter.VAR_KEYWORD
    ]
    vars(command)["__signature__"] = Signature(parameters)
    return command


def _declare_study_options(
    study: options.StudyFileArgument = None,
    view: options.ViewOption = None,
    samples: options.SamplesOption = None,
    data: options.DataOption = None,
    cell_type: options.CellTypeOption = None,
    layout: options.LayoutOption = None,
    id: options.IdOption = None,
    outcome: Annotated[OptionalText, make_option("COLUMN", "The outcome: class labels or numbers.")] = None,
    task: Annotated[OptionalText, make_option("NAME", "classification, ordinal or regression; else inferred.")] = None,
    positive: Annotated[
        OptionalText, make_option("CLASS", "The positive class, such as the cases. Default: inferred.")
    ] = None,
    classes: Annotated[OptionalText, make_option("A,B", "Keep only these classes.")] = None,
    order: Annotated[OptionalText, make_option("A,B,C", "The classes of an ordinal outcome, lowest first.")] = None,
    time: options.TimeOption = None,
    event: options.EventOption = None,
    event_value: options.EventValueOption = None,
    competing: options.CompetingOption = None,
    entry: options.EntryOption = None,
    survival_groups: Annotated[
        float | None, make_option("T", "Classify long against short survival at this time.")
    ] = None,
    horizon: Annotated[
        float | None, make_option("T", "The time horizon of survival probabilities and calibration.")
    ] = None,
    treatment: Annotated[OptionalText, make_option("COLUMN", "Two arms: find who benefits from the treatment.")] = None,
    control_arm: Annotated[OptionalText, make_option("VALUE", "The control arm. Default: inferred.")] = None,
    weights: options.WeightsOption = None,
    covariates: Annotated[
        OptionalText, make_option("A,B", "Columns that markers are adjusted for, and that the omics must add to.")
    ] = None,
    categorical: Annotated[OptionalText, make_option("A,B", "Numeric covariates to treat as categorical.")] = None,
    group: Annotated[
        OptionalText,
        make_option("COLUMN", "The subject or matched set of repeated samples, or none. Default: detected."),
    ] = None,
    confounders: Annotated[
        OptionalText, make_option("A,B", "Confounders to adjust for, or none. Default: detected.")
    ] = None,
    traits: Annotated[OptionalText, make_option("A,B", "Biological variables, which are never adjusted for.")] = None,
    interaction: Annotated[
        OptionalText, make_option("COLUMN", "Also test whether each feature's effect differs by this column.")
    ] = None,
    kind: options.KindOption = None,
    normalise: options.NormaliseOption = None,
    batch: options.BatchOption = None,
    impute: options.ImputeOption = None,
    max_missing: options.MaxMissingOption = None,
    gene_sets: options.GeneSetsOption = None,
    annotation: options.AnnotationOption = None,
    title: options.TitleOption = None,
    jobs: options.JobsOption = None,
) -> None:
    """Declare the options by this signature. The function is never called."""

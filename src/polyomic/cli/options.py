"""The options that commands share, and their conversion to settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from polyomic.exceptions import InputError
from polyomic.messages import Setting
from polyomic.preloading import preload_modules

if TYPE_CHECKING:
    from polyomic.study.config import StudyConfig


def make_option(metavar: str, help: str) -> Any:
    """Return a Typer option that is named after its parameter."""
    return typer.Option(metavar=metavar, help=help)


OptionalText = str | None
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace this command's earlier output in --out.")]
IdOption = Annotated[
    list[str] | None,
    typer.Option("--id", metavar="[VIEW=]COLUMN", help="The column of sample IDs, or one view's. Default: detected."),
]
SubgroupsOption = Annotated[
    OptionalText, typer.Option(metavar="A,B", help="Columns for subgroup analysis: scores within each level.")
]
PrevalenceOption = Annotated[
    float | None, typer.Option(metavar="FRACTION", help="Also give predictive values (PPV and NPV) at this prevalence.")
]
LayoutOption = Annotated[
    list[str] | None,
    typer.Option(
        "--layout", metavar="VIEW.KEY=VALUE", help="Override a file's detected layout, such as rna.samples=rows."
    ),
]
JobsOption = Annotated[int | None, typer.Option(metavar="N", help="Worker processes. Default: one for each core.")]
StudyFileArgument = Annotated[Path | None, typer.Argument(help="A study.toml, which options override.")]
TargetsOption = Annotated[Path | None, make_option("PATH", "A table of miRNAs and their target genes.")]
ViewOption = Annotated[list[str] | None, make_option("NAME=PATH", "An omics table, in either orientation. Repeat it.")]
SamplesOption = Annotated[Path | None, make_option("PATH", "A table with one row for each sample.")]
DataOption = Annotated[
    Path | None, make_option("FILE", "Views and samples in one file: .RData, .rds, .h5mu, .h5ad, .biom or a table.")
]
CellTypeOption = Annotated[
    OptionalText,
    make_option("COLUMN", "The rows of --data are cells: aggregate them by --id and this column, or none."),
]
TimeOption = Annotated[
    OptionalText, make_option("COLUMN", "Follow-up time, or two columns: days_to_death,days_to_last_followup.")
]
EventOption = Annotated[OptionalText, make_option("COLUMN", "The event indicator: event or censored.")]
EventValueOption = Annotated[OptionalText, make_option("VALUE", "The value that means an event.")]
CompetingOption = Annotated[OptionalText, make_option("VALUE", "The value that means a competing event.")]
WeightsOption = Annotated[OptionalText, make_option("COLUMN", "Sampling weights: inverse sampling probabilities.")]
EntryOption = Annotated[
    OptionalText, make_option("COLUMN", "The time of delayed entry (left truncation), on the scale of --time.")
]
KindOption = Annotated[
    list[str] | None, make_option("VIEW=KIND", "A view's assay type, such as counts, composition or none.")
]
NormaliseOption = Annotated[
    list[str] | None, make_option("VIEW=yes|no", "Whether to normalise by size factors. Default: inferred.")
]
BatchOption = Annotated[
    list[str] | None, make_option("[VIEW=]COLUMN", "The column for batch correction, of all views or one.")
]
ImputeOption = Annotated[
    list[str] | None, make_option("VIEW=METHOD", "Imputation of missing values: cause, mean, knn or limit.")
]
MaxMissingOption = Annotated[
    float | None, make_option("FRACTION", "Drop features with a larger fraction of missing values. Default: 0.9.")
]
GeneSetsOption = Annotated[list[Path] | None, make_option("FILE.gmt", "Gene sets for enrichment. Repeat it.")]
AnnotationOption = Annotated[list[str] | None, make_option("VIEW=PATH", "A table from a view's features to genes.")]
TitleOption = Annotated[
    OptionalText, make_option("TEXT", "The report's title. Default: from the outcome and the views.")
]
SeedOption = Annotated[int | None, make_option("N", "The random seed. Default: 0.")]


#: Parameters of the commands that are no settings, or whose setting has another name.
_NON_SETTING_PARAMETERS = ("context", "out", "study", "view", "kind", "annotation", "layout", "overwrite")
#: Settings whose values have no "=", so that a view's name, such as a cell type, may have one.
_KEYWORD_SETTINGS = ("kinds", "normalise", "impute")
_NAME_LIST_PARAMETERS = ("classes", "order", "covariates", "categorical", "confounders", "traits")


def build_config_from_options(arguments: Mapping[str, Any]) -> StudyConfig:
    """Return the settings of a command's study file, if it has one, overridden by its other `arguments`."""
    settings = _parse_settings(arguments)
    preload_modules(["polyomic.study.config"])
    if arguments["study"] is None:
        from polyomic.study.config import make_study_config

        return make_study_config(settings, "the options")
    from polyomic.study.study_file import read_study_config

    return read_study_config(arguments["study"], settings)


def parse_name_list(text: str | None) -> list[str] | None:
    """Split a comma-separated option, dropping empty names."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def parse_column_option(texts: list[str] | None, setting: str) -> tuple[str | None, dict[str, str] | None]:
    """Parse a repeatable `[VIEW=]COLUMN` option into the column for all views, and the columns by view."""
    columns = [text for text in texts or () if "=" not in text]
    if len(columns) > 1:
        raise InputError(
            t"{Setting(setting)} names the columns {columns[0]!r} and {columns[1]!r}. Give one, or VIEW=COLUMN.",
            code="conflicting_settings",
        )
    columns_by_view = parse_key_value_pairs([text for text in texts or () if "=" in text], setting, "VIEW=COLUMN")
    return columns[0] if columns else None, columns_by_view


def parse_layout_arguments(texts: list[str] | None) -> dict[str, dict[str, str]] | None:
    """Parse `VIEW.KEY=VALUE` arguments into a layout for each view."""
    layouts: dict[str, dict[str, str]] = {}
    for name, value in (parse_key_value_pairs(texts, "layouts", "VIEW.KEY=VALUE") or {}).items():
        view, _, key = name.rpartition(".")
        if not view:
            raise InputError(
                t"{Setting('layouts')} {name}={value} is not of the form VIEW.KEY=VALUE.", code="invalid_setting"
            )
        layouts.setdefault(view, {})[key] = value
    return layouts or None


def parse_key_value_pairs(texts: list[str] | None, setting: str, metavar: str) -> dict[str, str] | None:
    """Parse the `KEY=VALUE` arguments of the option for `setting`. Errors show `metavar` as the expected form."""
    values: dict[str, str] = {}
    for text in texts or ():
        parts = text.rpartition("=") if setting in _KEYWORD_SETTINGS else text.partition("=")
        key, _, value = map(str.strip, parts)
        if not (key and value):
            raise InputError(t"{Setting(setting)} {text!r} is not of the form {metavar}.", code="invalid_setting")
        if key in values:
            raise InputError(
                t"{Setting(setting)} names {key!r} twice. Give each view its own name.", code="conflicting_settings"
            )
        values[key] = value
    return values or None


def _parse_settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that a command's `arguments` give, under the keys of `study.toml`."""
    batch_column, batch_columns_by_view = parse_column_option(arguments["batch"], "batch")
    if batch_column and batch_columns_by_view:
        raise InputError(
            t"{Setting('batch')} takes one COLUMN for all views, or VIEW=COLUMN for each, but not both.",
            code="conflicting_settings",
        )
    settings = {name: value for name, value in arguments.items() if name not in _NON_SETTING_PARAMETERS}
    settings |= {
        "views": parse_key_value_pairs(arguments["view"], "views", "NAME=PATH"),
        "kinds": parse_key_value_pairs(arguments["kind"], "kinds", "VIEW=KIND"),
        "normalise": parse_key_value_pairs(arguments["normalise"], "normalise", "VIEW=yes|no"),
        "annotations": parse_key_value_pairs(arguments["annotation"], "annotations", "VIEW=PATH"),
        "impute": parse_key_value_pairs(arguments["impute"], "impute", "VIEW=METHOD"),
        "layouts": parse_layout_arguments(arguments["layout"]),
        "gene_sets": arguments["gene_sets"] or None,
        "batch": batch_column or batch_columns_by_view,
    }
    settings |= {name: parse_name_list(arguments.get(name)) for name in _NAME_LIST_PARAMETERS}
    settings["id"], settings["view_ids"] = parse_column_option(arguments["id"], "id")
    return {name: value for name, value in settings.items() if value is not None}

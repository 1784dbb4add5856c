"""Collecting the data check's choices about views and columns as the rows of `assumptions.csv`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd

from polyomic.analysis.normalisation_choice import NormalisationChoice
from polyomic.analysis.qc.confounders import Confounder
from polyomic.analysis.qc.confounders.columns import ColumnRole
from polyomic.data.cohort import Cohort
from polyomic.data.columns import is_numeric_column
from polyomic.data.ordinal import suggest_order
from polyomic.findings.assumptions import ORDER_SEPARATOR, UNDECIDED, Assumption
from polyomic.findings.issues import Issue
from polyomic.preprocessing.choices import PreprocessingChoice

#: For the choices that concern no single view or column.
_WHOLE_COHORT = "samples"
_ALTERNATIVE_ROLES = {"technical": "trait", "trait": "technical", "undecided": "technical or trait", "unrelated": None}


def list_view_assumptions(
    choices: Iterable[PreprocessingChoice], normalisation: Mapping[str, NormalisationChoice]
) -> Iterator[Assumption]:
    """Yield each view's assay type and imputation and, if it has size factors, whether the tests remove them."""
    for choice in choices:
        yield Assumption(choice.view, choice.setting, choice.value, choice.source, choice.alternative)
        if choice.setting == "kinds" and choice.view in normalisation and normalisation[choice.view].is_applicable:
            yield _describe_normalisation(choice.view, normalisation[choice.view])


def list_outcome_assumptions(cohort: Cohort) -> Iterator[Assumption]:
    """Yield the task, the order, the positive class and the types of the covariates."""
    roles = cohort.roles
    if cohort.y is not None and roles.outcome is not None:
        alternative = None
        if roles.stated_task is None and is_numeric_column(cohort.get_column(roles.outcome)):
            alternative = "classification" if cohort.task == "regression" else "regression"
        source = "user" if roles.stated_task else "inferred"
        yield Assumption(roles.outcome, "task", str(cohort.task), source, alternative)
        yield from _describe_order(cohort, roles.outcome)
        if (positive := cohort.prepare_for_fit().roles.positive) is not None:
            is_inferred = roles.positive is None or any(note.topic == "positive class" for note in cohort.notes)
            others = [label for label in map(str, pd.unique(cohort.y)) if label != positive and is_inferred]
            alternative = others[0] if others else None
            yield Assumption(roles.outcome, "positive", positive, "inferred" if is_inferred else "user", alternative)
    stated_names = {name.casefold() for name in roles.categorical}
    for name, column in cohort.covariates.items():
        is_numeric = pd.api.types.is_numeric_dtype(column)
        source = "user" if str(name).casefold() in stated_names else "inferred"
        value, alternative = ("numbers", "categories") if is_numeric else ("categories", None)
        yield Assumption(str(name), "categorical", value, source, alternative)


def describe_grouping(cohort: Cohort, grouping_issues: Sequence[Issue]) -> Assumption:
    """Return which samples count as one subject. `grouping_issues` are those of `group_related_samples`."""
    if cohort.roles.group is not None:
        return Assumption(_WHOLE_COHORT, "group", cohort.roles.group, "user")
    if not grouping_issues:
        return Assumption(_WHOLE_COHORT, "group", "none", "inferred", evidence="show no sign of repeated subjects")
    details = grouping_issues[0].details
    column = details.get("column")
    evidence = details.get("reason", "look like duplicates")
    return Assumption(column or _WHOLE_COHORT, "group", column or "similar samples", "inferred", "none", True, evidence)


def list_column_assumptions(column_roles: Iterable[ColumnRole]) -> Iterator[Assumption]:
    """Yield the role of each column that is no outcome, covariate or group."""
    for column in column_roles:
        alternative = None if column.source == "user" else _ALTERNATIVE_ROLES[column.role]
        setting = "traits" if column.role == "trait" and column.source == "user" else "confounders"
        changes_result = column.confounder is not None and (
            column.role == UNDECIDED or column.confounder.is_significant
        )
        yield Assumption(column.name, setting, column.role, column.source, alternative, changes_result, column.evidence)


def list_view_confounder_assumptions(confounders: Iterable[Confounder]) -> Iterator[Assumption]:
    """Yield the role of each property of a view that is associated with the outcome, such as its detection rate."""
    for confounder in confounders:
        if confounder.is_detection:
            evidence = "differs between the outcomes, which may be dropout or biology"
            yield Assumption(confounder.name, "traits", UNDECIDED, "inferred", "trait", True, evidence)
        elif confounder.role == "abundance":
            evidence = "is associated with the outcome, so the tests of that cell type's features are adjusted for it"
            yield Assumption(confounder.name, "confounders", "adjusted", "inferred", "none", False, evidence)
        elif confounder.view is not None and not confounder.is_undecided:
            name, evidence = confounder.name, "is associated with the outcome"
            yield Assumption(name, "confounders", "adjusted", "inferred", "none", confounder.is_significant, evidence)


def _describe_order(cohort: Cohort, outcome: str) -> Iterator[Assumption]:
    """Yield the order of an ordinal outcome, or the one that classes appear to have unless `task` rules it out."""
    if cohort.roles.order:
        yield Assumption(outcome, "order", ORDER_SEPARATOR.join(cohort.roles.order), "user")
    elif cohort.task == "classification" and cohort.roles.task is None:
        order = suggest_order(cohort.get_outcome(), cohort.get_column(outcome), outcome)
        if order:
            evidence = "has classes that look ordered"
            yield Assumption(outcome, "order", "none", "inferred", ORDER_SEPARATOR.join(order), True, evidence)


def _describe_normalisation(view: str, choice: NormalisationChoice) -> Assumption:
    shift = "has a shift between the outcomes that most features share"
    if choice.is_undecided:
        evidence = f"{shift}, which may be library size, loading or biology"
        return Assumption(view, "normalise", UNDECIDED, choice.source, "yes or no", True, evidence)
    value, alternative = ("yes", "no") if choice.normalise else ("no", "yes")
    if choice.source != "inferred":
        return Assumption(view, "normalise", value, choice.source)
    if choice.normalise:
        return Assumption(view, "normalise", value, choice.source, alternative)
    evidence = f"{shift}, but a distinct cluster of features does not, so it is taken as biology"
    return Assumption(view, "normalise", value, choice.source, alternative, True, evidence)

"""The role of each unused column of the sample table: technical, a trait, undecided, or unrelated to the outcome.

Every column meets the same two tests, whatever its name: of its association with the outcome, and of its effect on the
views among samples of one outcome. A batch and a clinical trait both pass them, so the data cannot tell which it is.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from polyomic.analysis.qc.confounders.record import (
    ADJUSTMENT_P_THRESHOLD,
    MIN_LEVEL_SUBJECTS,
    Confounder,
    build_categorical_confounder,
    build_numeric_confounder,
    merge_rare_levels,
)
from polyomic.analysis.qc.confounders.variation import VariationTest
from polyomic.data.cohort import Cohort
from polyomic.data.column_names import is_trait_header
from polyomic.data.covariates import parse_categories
from polyomic.data.quantities import is_date_column, is_quantity_column, parse_quantities
from polyomic.data.roles import is_none_keyword
from polyomic.data.technical_columns import ChoiceSource, find_technical_columns
from polyomic.data.view import View
from polyomic.exceptions import InputError
from polyomic.findings.assumptions import BALANCED_EVIDENCE
from polyomic.messages import Setting
from polyomic.registry import CATEGORICAL_TASKS
from polyomic.stats.design import Design, compute_orthonormal_basis
from polyomic.stats.nuisance import determines_outcome

#: Strict, so that a random column changes a result in one study of 10,000. `benchmarks/traps.py` measures the power.
_VARIATION_P_THRESHOLD = 0.001
#: A column that leaves less of the outcome's variance restates it. For two equal classes, that is 97% agreement.
_MAX_RESTATED_RESIDUAL_FRACTION = 0.1
#: Numbers with up to this many distinct values may be codes, whatever they are.
_MAX_CODED_LEVELS = 10
#: Distinct integers within this many times their count are a run order, from which some runs may be absent.
_MAX_ORDER_RANGE_RATIO = 2


@dataclass(frozen=True)
class ColumnRole:
    """What a study takes one column for."""

    name: str
    role: Literal["technical", "trait", "undecided", "unrelated"]
    source: ChoiceSource
    #: The reason, as a clause without a subject.
    evidence: str
    #: What the tests adjust for, if anything.
    confounder: Confounder | None = None
    #: The design matrix of a technical column that is no confounder.
    balanced_columns: np.ndarray | None = None


def assign_column_roles(cohort: Cohort, design: Design, prepared: Mapping[str, View]) -> list[ColumnRole]:
    """Return the roles of the technical columns and of all unused ones. `prepared` holds the preprocessed views."""
    screen = _ColumnScreen(cohort, design, VariationTest(prepared, design))
    technical_columns = find_technical_columns(cohort)
    roles = [screen.assess_technical_column(name, source) for name, source in technical_columns.items()]
    detection_rates = {f"detected:{view}" for view in cohort.views}
    roles += [screen.assess_stated_trait(name, is_column=name not in detection_rates) for name in cohort.roles.traits]
    assigned = {name.casefold() for name in (*technical_columns, *cohort.roles.traits, *cohort.roles.covariates)}
    for name in cohort.list_metadata_columns():
        if name.casefold() in assigned or (cohort.get_column(name).astype(str) == cohort.sample_ids).all():
            continue
        if cohort.roles.confounders:
            roles.append(ColumnRole(name, "trait", "user", "is not among the named confounders"))
        else:
            roles.append(screen.assess_other_column(name))
    stated = {name.casefold() for name in (*technical_columns, *cohort.roles.traits)}
    for name, column in cohort.covariates.select_dtypes("number").items():
        # Numbers may be the codes of sites, whose effects a trend does not remove.
        if str(name).casefold() not in stated and not cohort.roles.confounders:
            role = screen.assess_other_column(str(name), trend=column.fillna(column.mean()).to_numpy()[:, None])
            if role.role == "undecided":
                roles.append(role)
    return roles


@dataclass(frozen=True)
class _ColumnScreen:
    cohort: Cohort
    design: Design
    variation_test: VariationTest

    def assess_technical_column(self, name: str, source: ChoiceSource) -> ColumnRole:
        """Adjust for a named confounder always, and for any other technical column if it can bias a test."""
        column = self.cohort.get_column(name)
        labels = parse_categories(column)
        is_named = name in self.cohort.roles.confounders and not is_none_keyword(name)
        if is_named:
            self._validate_named_confounder(name, labels)
        is_aliased = self._is_aliased(labels)
        has_many_values = labels.nunique() > labels.count() / MIN_LEVEL_SUBJECTS and not is_aliased
        numbers = _parse_numbers(column) if has_many_values else None
        if numbers is not None:
            confounder = build_numeric_confounder(name, numbers.to_numpy(), self.design)
        else:
            levels = labels if is_named or is_aliased else merge_rare_levels(labels, self.design.groups)
            confounder = build_categorical_confounder(name, levels, self.design)
        confounder = replace(confounder, role="technical", is_aliased=is_aliased)
        if is_named:
            return ColumnRole(name, "technical", source, "is named as a confounder", confounder)
        # A column that nearly coincides with the outcome leaves too little variation to test.
        if confounder.is_significant or (
            confounder.p_value < ADJUSTMENT_P_THRESHOLD
            and self.variation_test.compute_p_value(confounder.columns) < ADJUSTMENT_P_THRESHOLD
        ):
            return ColumnRole(name, "technical", source, "is associated with the outcome", confounder)
        return ColumnRole(name, "technical", source, BALANCED_EVIDENCE, balanced_columns=confounder.columns)

    def assess_stated_trait(self, name: str, *, is_column: bool) -> ColumnRole:
        description = self.cohort.get_column(name).name if is_column else name
        if name.casefold() in {confounder.casefold() for confounder in self.cohort.roles.confounders}:
            raise InputError(
                t"{description} is in both {Setting('confounders')} and {Setting('traits')}. Remove it from one.",
                code="conflicting_settings",
            )
        return ColumnRole(name, "trait", "user", "is named as a trait")

    def assess_other_column(self, name: str, trend: np.ndarray | None = None) -> ColumnRole:
        """Screen a column. For a numeric covariate, `trend` holds its values, which the tests adjust for already."""
        column = self.cohort.get_column(name)
        if is_trait_header(name) or is_date_column(column):
            return ColumnRole(name, "trait", "inferred", "has the name of a clinical trait")
        measurement = ColumnRole(name, "trait", "inferred", "is a continuous measurement")
        labels = parse_categories(column)
        numbers = _parse_numbers(column) if labels.nunique() > _MAX_CODED_LEVELS else None
        spline = None
        if numbers is not None and _is_run_order(numbers):
            candidate = build_numeric_confounder(name, numbers.to_numpy(), self.design)
        elif numbers is not None and not _has_repeated_integers(numbers):
            return measurement
        else:
            candidate = build_categorical_confounder(name, merge_rare_levels(labels, self.design.groups), self.design)
            if numbers is not None:
                # Batch numbers have effects in no order, whereas that of an age in years is smooth.
                spline = build_numeric_confounder(name, numbers.to_numpy(), self.design).columns

        if candidate.p_value >= ADJUSTMENT_P_THRESHOLD:
            return ColumnRole(name, "unrelated", "inferred", "is not associated with the outcome")
        if self._restates_outcome(candidate.columns, labels.notna().to_numpy()):
            return ColumnRole(name, "trait", "inferred", "restates the outcome")
        if (
            self.variation_test.compute_p_value(candidate.columns, trend if spline is None else spline)
            < _VARIATION_P_THRESHOLD
        ):
            evidence = "is associated with the outcome, and with the measurements among samples of one outcome"
            return ColumnRole(name, "undecided", "inferred", evidence, replace(candidate, role="undecided"))
        if spline is not None:
            return measurement
        return ColumnRole(name, "unrelated", "inferred", "explains nothing in the measurements beyond the outcome")

    def _is_aliased(self, labels: pd.Series) -> bool:
        """Return whether `labels` determine the class, although each of their levels holds several subjects."""
        if self.cohort.task not in CATEGORICAL_TASKS or labels.isna().any():
            return False
        codes = pd.factorize(labels)[0]
        has_replicated_levels = bool((pd.Series(self.design.groups).groupby(codes).nunique() > 1).all())
        return has_replicated_levels and determines_outcome(self.design.task, self.design.target, codes)

    def _restates_outcome(self, columns: np.ndarray, is_recorded: np.ndarray) -> bool:
        """Return whether `columns` nearly equal the outcome, or its events, in the samples of the mask `is_recorded`.

        Unlike `determines_outcome`, this holds however many samples disagree: a large cohort has enough of them for a
        test within the levels, but a copy of the outcome is no confounder.
        """
        y = self.cohort.get_outcome()
        outcome = y["event"][:, None].astype(float) if y.dtype.names else self.design.response_residuals
        centred = outcome[is_recorded] - outcome[is_recorded].mean(axis=0)
        basis = compute_orthonormal_basis(columns[is_recorded] - columns[is_recorded].mean(axis=0))
        residuals = centred - basis @ (basis.T @ centred)
        # A column that is recorded for one class only, such as a tumour's site, leaves a variance of 0.
        return bool((residuals**2).sum() <= _MAX_RESTATED_RESIDUAL_FRACTION * (centred**2).sum() + 1e-9)

    def _validate_named_confounder(self, name: str, labels: pd.Series) -> None:
        description = self.cohort.get_column(name).name
        remedy = t"Remove it from {Setting('confounders')}."
        if self.cohort.roles.is_outcome(name):
            raise InputError(
                t"The outcome, {description}, cannot be a confounder. {remedy}", code="conflicting_settings"
            )
        if labels.isna().all():
            raise InputError(
                t"There is no value in {description}, so nothing can be adjusted for it. {remedy}",
                code="insufficient_data",
            )


def _parse_numbers(column: pd.Series) -> pd.Series | None:
    """Return the quantities or dates in `column` as floats, or None if it holds labels."""
    try:
        return parse_quantities(column) if is_quantity_column(column) else None
    except InputError:  # an unparsable column that is merely screened must not stop the study
        return None


def _is_run_order(numbers: pd.Series) -> bool:
    values = numbers.dropna()
    is_dense = values.max() - values.min() < _MAX_ORDER_RANGE_RATIO * len(values)
    return bool(is_dense and values.is_unique and (values % 1 == 0).all())


def _has_repeated_integers(numbers: pd.Series) -> bool:
    return bool(numbers.nunique() <= numbers.count() / MIN_LEVEL_SUBJECTS and (numbers.dropna() % 1 == 0).all())

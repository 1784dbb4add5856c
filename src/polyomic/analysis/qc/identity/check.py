"""Running the sample identity tests, and recording their findings and their power."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyomic.analysis.qc.identity.concordance import MIN_SHARED_SAMPLES, ViewConcordance
from polyomic.analysis.qc.identity.sex import SexCheckResult, check_sex, find_recorded_sex
from polyomic.analysis.qc.identity.shifts import find_row_shifts, mark_samples_absent
from polyomic.analysis.qc.identity.swaps import (
    Mismatch,
    ViewConcordances,
    estimate_swap_detection_power,
    find_mismatches,
)
from polyomic.analysis.qc.identity.view_pca import ViewPCA
from polyomic.data.cohort import Cohort
from polyomic.findings.issues import Issue
from polyomic.findings.schema.base import IDENTITY_COLUMNS
from polyomic.preprocessing.assay_detection import is_discrete

#: One fault, as a `Mismatch` for each view that could be its cause. With two views, the data cannot tell which is.
type Fault = Sequence[Mismatch]

#: From this log likelihood ratio (odds of about 150 to 1), two rows are taken to be of one specimen. A heuristic.
_STRONG_MATCH_LOG_RATIO = 5
#: With fewer shared samples, only the strongest concordance is detected, so its absence is no warning. A heuristic.
_MIN_SAMPLES_TO_EXPECT_CONCORDANCE = 60
#: The matched row of a sample that matches none.
_NO_MATCH = -1


class IdentityCheckResult(NamedTuple):
    #: The rows of `identity.csv`.
    table: pd.DataFrame
    warnings: list[Issue]
    #: Which errors the tests could have detected.
    coverage: Issue


def check_identity(cohort: Cohort, view_pcas: Mapping[str, ViewPCA]) -> IdentityCheckResult:
    """Test for shifted rows, swapped samples and mismatched sex.

    `cohort` is sorted by ID, and has its subjects grouped. `view_pcas` holds the principal components of each view.
    """
    groups = np.unique(cohort.groups, return_inverse=True)[1]
    shifts = list(find_row_shifts(view_pcas))
    unshifted_pcas = dict(view_pcas)
    for shift, *_ in shifts:
        unshifted_pcas[shift.view] = mark_samples_absent(unshifted_pcas[shift.view], shift.rows)
    concordances = _fit_concordances(unshifted_pcas, groups)
    swaps = list(find_mismatches(concordances, groups)) if concordances else []
    sex = find_recorded_sex(cohort)
    sex_checks = {} if sex is None else _check_sex_in_views(sex, unshifted_pcas, concordances)
    sex_column = None if sex is None else str(sex.name)
    sex_mismatches = [Mismatch(view, rows, np.full(len(rows), _NO_MATCH), 0) for view, (rows, _) in sex_checks.items()]

    shifted_views = {mismatch.view for fault in shifts for mismatch in fault}
    concordant_views = sorted({view for pair in concordances for view in pair})
    unrelated_views = [view for view in view_pcas if view not in shifted_views and view not in concordant_views]
    warnings = [_make_shift_issue(fault, view_pcas) for fault in shifts]
    warnings += [
        Issue("unrelated_view", "warning", subject=view, details={"concordant_views": concordant_views})
        for view in unrelated_views
        if _is_concordance_expected(view, cohort, concordances)
    ]
    warnings += _make_swap_issues(swaps, cohort.sample_ids)
    warnings += _make_sex_issues(sex_checks, sex_column, cohort.sample_ids)
    powers = {
        view: float(estimate_swap_detection_power(concordances, view, unshifted_pcas[view].present_mask, groups))
        for view in concordant_views
    }
    coverage = Issue(
        "identity_coverage",
        "info",
        statistics={
            "n_views": len(view_pcas),
            "swap_detection_power": powers,
            "min_shared_samples": MIN_SHARED_SAMPLES,
        },
        details={"unrelated_views": unrelated_views, "sex_column": sex_column, "sex_views": list(sex_checks)},
    )
    table = _build_identity_table({"shift": shifts, "swap": swaps, "sex": [sex_mismatches]}, cohort.sample_ids)
    return IdentityCheckResult(table, warnings, coverage)


def _fit_concordances(view_pcas: Mapping[str, ViewPCA], groups: np.ndarray) -> ViewConcordances:
    """Return the concordance of each pair of views that has one."""
    concordances = {}
    for first, second in combinations(view_pcas, 2):
        if concordance := ViewConcordance.fit(view_pcas[first], view_pcas[second], groups):
            concordances[first, second] = concordance
    return concordances


def _is_concordance_expected(view_name: str, cohort: Cohort, concordances: ViewConcordances) -> bool:
    """Return whether the view is continuous and shares enough samples with two strongly concordant views.

    Discrete views, such as mutations and genotypes, are often concordant with no other. So are the proportions of
    cell types, and the views of one file of cells cannot be mixed up with each other.
    """
    view = cohort.views[view_name]
    is_testable = any(
        (concordance.first.present_mask & view.present_mask).sum() >= _MIN_SAMPLES_TO_EXPECT_CONCORDANCE
        for concordance in concordances.values()
        if concordance.median_log_ratio > _STRONG_MATCH_LOG_RATIO
    )
    return is_testable and view.cell_counts is None and not is_discrete(view.values)


def _check_sex_in_views(
    sex: pd.Series, view_pcas: Mapping[str, ViewPCA], concordances: ViewConcordances
) -> dict[str, SexCheckResult]:
    """Return the result for each view that has sex-specific features."""
    results = {view: check_sex(sex, view_pca.view) for view, view_pca in view_pcas.items()}
    sex_checks = {view: result for view, result in results.items() if result is not None}
    return {view: _exclude_confirmed_samples(view, sex_checks, concordances) for view in sex_checks}


def _exclude_confirmed_samples(
    view: str, sex_checks: Mapping[str, SexCheckResult], concordances: ViewConcordances
) -> SexCheckResult:
    """Drop the mismatches in `view` that strongly match their row in another view, which shows the recorded sex."""
    rows = sex_checks[view].mismatched_rows
    for (first, second), concordance in concordances.items():
        other_view = second if first == view else first
        if view in (first, second) and other_view in sex_checks:
            is_weak_match = concordance.self_log_ratios[rows] < _STRONG_MATCH_LOG_RATIO
            rows = rows[is_weak_match | np.isin(rows, sex_checks[other_view].mismatched_rows)]
    return sex_checks[view]._replace(mismatched_rows=rows)


def _build_identity_table(faults_by_reason: Mapping[str, Sequence[Fault]], sample_ids: pd.Index) -> pd.DataFrame:
    records = []
    for reason, faults in faults_by_reason.items():
        for mismatch in (mismatch for fault in faults for mismatch in fault):
            for row, matched_row in zip(mismatch.rows, mismatch.matched_rows, strict=True):
                best_match = None if matched_row == _NO_MATCH else sample_ids[matched_row]
                is_unmatched_swap = reason == "swap" and best_match is None
                records.append(
                    (mismatch.view, sample_ids[row], best_match, "stranger" if is_unmatched_swap else reason)
                )
    table = pd.DataFrame(records, columns=IDENTITY_COLUMNS, dtype=object)
    return table.sort_values(IDENTITY_COLUMNS, ignore_index=True)


def _make_shift_issue(fault: Fault, view_pcas: Mapping[str, ViewPCA]) -> Issue:
    shift, *alternatives = fault
    return Issue(
        "row_shift",
        "warning",
        subject=shift.view,
        statistics={"n_shifted": len(shift.rows), "n_samples": int(view_pcas[shift.view].present_mask.sum())},
        details={"alternative_views": [mismatch.view for mismatch in alternatives]},
    )


def _make_swap_issues(faults: Sequence[Fault], sample_ids: pd.Index) -> Iterator[Issue]:
    """Yield an issue for the swapped samples of each set of suspected views, and one for its unmatched samples."""
    row_pairs: defaultdict[tuple[tuple[str, ...], bool], list[tuple[int, int]]] = defaultdict(list)
    for fault in faults:
        views = tuple(mismatch.view for mismatch in fault)
        is_unmatched = bool(fault[0].matched_rows[0] == _NO_MATCH)
        row_pairs[views, is_unmatched] += zip(fault[0].rows, fault[0].matched_rows, strict=True)
    for (views, is_unmatched), pairs in sorted(row_pairs.items()):
        rows, matched_rows = np.array(sorted(pairs)).T
        details = {"alternative_views": list(views[1:])}
        if not is_unmatched:
            details["matches"] = sample_ids[matched_rows].tolist()
        yield Issue(
            "unmatched_sample" if is_unmatched else "sample_swap",
            "warning",
            subject=views[0],
            statistics={"n_samples": len(rows)},
            samples=sample_ids[rows].tolist(),
            details=details,
        )


def _make_sex_issues(
    sex_checks: Mapping[str, SexCheckResult], sex_column: str | None, sample_ids: pd.Index
) -> Iterator[Issue]:
    for view, (rows, is_contradicted) in sex_checks.items():
        if is_contradicted:
            yield Issue("sex_coding", "warning", subject=view, details={"column": sex_column})
        elif len(rows):
            yield Issue(
                "sex_mismatch",
                "warning",
                subject=view,
                statistics={"n_samples": len(rows)},
                samples=sample_ids[rows].tolist(),
                details={"column": sex_column},
            )

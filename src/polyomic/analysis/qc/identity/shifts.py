"""Detection of sample IDs that are offset from a view's rows by one or two, in the whole table or a run of rows.

The thresholds are heuristics. `benchmarks/identity.py` measures their power (`shifts`) and errors (`false_flags`).
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import chdtrc

from polyomic.analysis.qc.identity.concordance import MIN_SHARED_SAMPLES
from polyomic.analysis.qc.identity.swaps import Mismatch
from polyomic.analysis.qc.identity.view_pca import ViewPCA

_ROW_OFFSETS = (1, -1, 2, -2)
#: Few components have most power for weakly related views, and many for a short run.
_COMPONENT_COUNTS = (4, 20)
#: Strict, because the run is the best of all runs, offsets, row orders and component counts.
_SHIFT_Z_THRESHOLD = 4.5
#: A shorter run is left to the search for swaps.
_MIN_RUN_LENGTH = 6
#: A whole view is shifted if it is clearly associated with the others after shifting, and not before.
_MAX_SHIFTED_P_VALUE = 1e-5
_MIN_UNSHIFTED_P_VALUE = 1e-3


def find_row_shifts(pcas: Mapping[str, ViewPCA]) -> Iterator[list[Mismatch]]:
    """Yield each shift, strongest first, as one `Mismatch` for each view that may be at fault.

    With only two views, either may be. The rows of a shift are excluded before the search for the next.
    """
    pcas = dict(pcas)
    while runs := [run for view in pcas for run in _find_shifted_runs(view, pcas)]:
        shifted_view = max(runs, key=lambda run: run.score).view
        shift = max((run for run in runs if run.view == shifted_view), key=lambda run: run.score * len(run.rows))
        other_views = [view for view in pcas if view != shifted_view]
        if len(other_views) == 1:
            is_matched = shift.matched_rows >= 0
            yield [shift, Mismatch(other_views[0], shift.matched_rows[is_matched], shift.rows[is_matched], shift.score)]
        else:
            yield [shift]
        pcas[shifted_view] = mark_samples_absent(pcas[shifted_view], shift.rows)


def mark_samples_absent(pca: ViewPCA, rows: np.ndarray) -> ViewPCA:
    """Return a copy of `pca` in which the samples at `rows` lack the view."""
    present = pca.present_mask.copy()
    present[rows] = False
    return replace(pca, view=replace(pca.view, present_mask=present), components=pca.components * present[:, None])


def _find_shifted_runs(view: str, pcas: Mapping[str, ViewPCA]) -> Iterator[Mismatch]:
    """Yield, for each offset and row order, the run of rows that gains most from the shift, if it is significant."""
    pca = pcas[view]
    other_pcas = [other for name, other in pcas.items() if name != view]
    if not other_pcas or pca.present_mask.sum() < MIN_SHARED_SAMPLES:
        return
    for n_components in _COMPONENT_COUNTS:
        x = pca.clipped_components[:, :n_components]
        y = np.hstack([other.clipped_components[:, :n_components] for other in other_pcas])
        y = np.vstack([y, np.zeros_like(y[:1])])  # index -1, a sample outside the cohort, selects zeros
        for order, offset in product(_list_row_orders(pca), _ROW_OFFSETS):
            is_usable = (order >= 0) & pca.present_mask[order]
            rows = order[is_usable]
            shifted_rows = np.roll(order, -offset)[is_usable]
            gains = _compute_shift_gains(x[rows], y[rows], y[shifted_rows])
            run = _find_maximum_subarray(gains)
            run_length = len(rows[run])
            # Each sample also enters the other samples' gains, which doubles the variance of the sum.
            z_score = gains[run].sum() / np.sqrt(2 * run_length + 1)
            is_view_shifted = (
                _compute_covariance_p_value(x[rows], y[shifted_rows]) < _MAX_SHIFTED_P_VALUE
                and _compute_covariance_p_value(x[rows], y[rows]) > _MIN_UNSHIFTED_P_VALUE
            )
            if (z_score > _SHIFT_Z_THRESHOLD and run_length >= _MIN_RUN_LENGTH) or is_view_shifted:
                yield Mismatch(view, rows[run], shifted_rows[run], z_score)


def _list_row_orders(pca: ViewPCA) -> Iterator[np.ndarray]:
    """Yield the sample indices in order of ID, then in the source table's order, with -1 outside the cohort."""
    id_order = np.flatnonzero(pca.present_mask)
    yield id_order
    source_rows = pca.view.source_rows
    if source_rows is not None:
        source_order = np.full(source_rows.max() + 1, -1)
        source_order[source_rows[source_rows >= 0]] = np.flatnonzero(source_rows >= 0)
        if not np.array_equal(source_order, id_order):
            yield source_order


def _compute_shift_gains(x: np.ndarray, y: np.ndarray, y_shifted: np.ndarray) -> np.ndarray:
    """Return how much better each row of `x` predicts `y_shifted` than `y`, in standard deviations.

    The prediction uses the leave-one-out cross-covariance summed over both pairings, and so favours neither.
    """
    y_sum = y + y_shifted
    predicted = x @ (x.T @ y_sum) - np.vecdot(x, x)[:, None] * y_sum
    return np.vecdot(predicted, y_shifted - y) / np.maximum(np.sqrt(2 * np.vecdot(predicted, predicted)), 1e-9)


def _find_maximum_subarray(gains: np.ndarray) -> slice:
    """Return the contiguous slice of `gains` with the largest sum."""
    prefix_sums = np.cumulative_sum(gains, include_initial=True)
    end = int(np.argmax(prefix_sums - np.minimum.accumulate(prefix_sums)))
    return slice(int(np.argmin(prefix_sums[: end + 1])), end)


def _compute_covariance_p_value(x: np.ndarray, y: np.ndarray) -> float:
    """Test the independence of `x` and `y` by their sum of squared covariances, the numerator of the RV coefficient.

    The null distribution is Satterthwaite's scaled chi-squared. The test has power in cohorts too small for a run.
    """
    null_mean = np.vecdot(x, x) @ np.vecdot(y, y)
    if not null_mean:
        return 1.0
    degrees_of_freedom = x.shape[1] * (y**2).sum() ** 2 / ((y.T @ y) ** 2).sum()
    return float(chdtrc(degrees_of_freedom, degrees_of_freedom * ((x.T @ y) ** 2).sum() / null_mean))

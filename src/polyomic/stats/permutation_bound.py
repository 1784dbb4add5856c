"""The smallest p-value that a permutation test can give in a design, as a lower bound for asymptotic tests."""

import numpy as np
import pandas as pd

from polyomic.stats.mann_whitney import compute_log_binomial
from polyomic.stats.multitest import SIGNIFICANCE_LEVEL
from polyomic.stats.tasks import Task

#: The bound costs three sorts, so in larger designs only p-values below `SIGNIFICANCE_LEVEL` get it.
#: With more independent samples than this, even a single case gives a bound below that level.
_MAX_SMALL_SAMPLE_COUNT = 40
#: Ties can leave few of many groups informative, so designs with repeats count as small for longer.
_MAX_SMALL_GROUP_COUNT = 200


def compute_null_scores(task: Task, target: np.ndarray) -> np.ndarray:
    """Return samples × outputs scores that order and tie the samples as `target` does, such as log-rank scores."""
    n_samples = len(target)
    _, gradient = task.compute_loss_and_gradient(np.zeros((n_samples, task.n_outputs)), target, np.ones(n_samples))
    # Rounding keeps floating-point error from breaking ties.
    return -gradient.round(12)


def encode_outcome(task: Task, target: np.ndarray) -> np.ndarray:
    """Return an integer code for each sample's outcome, over all outputs of `task`."""
    return np.unique(compute_null_scores(task, target), axis=0, return_inverse=True)[1]


def bound_p_values(
    p_values: np.ndarray, x: np.ndarray, y: np.ndarray, groups: np.ndarray, *, is_paired: bool = False
) -> np.ndarray:
    """Raise each of `p_values` to the permutation bound of its column of `x` (samples × features) against `y`."""
    is_small = (~np.isnan(x)).sum(axis=0, dtype=np.int32) <= _MAX_SMALL_SAMPLE_COUNT
    n_groups = len(pd.unique(groups))
    is_small |= n_groups < len(groups) and n_groups <= _MAX_SMALL_GROUP_COUNT
    columns = np.flatnonzero(is_small | (p_values < SIGNIFICANCE_LEVEL))
    candidates = x.take(columns, axis=1)
    if n_groups == len(groups):
        columns = columns[p_values[columns] < _compute_dichotomised_bounds(candidates, y)]
    else:
        columns = columns[p_values[columns] < _compute_informative_group_bounds(candidates, y, groups)]
    bounded = np.array(p_values, dtype=float)
    if not len(columns):
        return bounded
    # A paired test exchanges no groups, which is to say that each group is a stratum.
    log_bounds = compute_log_bounds(x[:, columns], y, groups, groups if is_paired else None)
    bounded[columns] = np.maximum(bounded[columns], np.exp(log_bounds))
    return bounded


def bound_p_value(p_value: float, x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> float:
    """Raise `p_value` to the permutation bound of the vector `x` against `y`."""
    return float(bound_p_values(np.array([p_value]), np.asarray(x, float)[:, None], y, groups)[0])


def compute_design_log_bound(y: np.ndarray, groups: np.ndarray, strata: np.ndarray | None = None) -> float:
    """Return the log bound for a predictor without ties, which no predictor of `y` can go below."""
    untied = np.argsort(np.argsort(groups, kind="stable")).astype(float)
    return float(compute_log_bounds(untied[:, None], y, groups, strata)[0])


def compute_log_bounds(
    x: np.ndarray, y: np.ndarray, groups: np.ndarray, strata: np.ndarray | None = None
) -> np.ndarray:
    """Return the log of the smallest two-sided p-value of each column of `x` (samples × features) against `y`.

    `y` is permuted within `groups`, and whole groups within `strata`. NaN in `x` and ties carry no information.
    That gives 2 / 2^k for k informative pairs, and 2 / C(n, k) for k cases among n independent units.
    """
    _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
    strata = np.zeros(len(y), dtype=int) if strata is None else strata
    if len(first_rows) == len(y):
        log_probabilities = _compute_extreme_log_probabilities(x, y, strata)
    else:
        log_probabilities = _compute_extreme_log_probabilities(x, y, groups)
        y_means = pd.Series(y).groupby(groups).mean().to_numpy().round(9)
        # Where every group has the same mean outcome, as pairs do, exchanging groups adds nothing.
        if np.ptp(y_means):
            x_means = pd.DataFrame(x).groupby(groups).mean().to_numpy()
            log_probabilities += _compute_extreme_log_probabilities(x_means, y_means, strata[first_rows])
    return np.minimum(np.log(2) + log_probabilities.min(axis=0), 0)


def _compute_dichotomised_bounds(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the bound of independent samples after splitting `x` and `y` in two, which needs no sort.

    Splitting can only raise the bound, so a p-value above the result is above the bound too.
    """
    is_observed = ~np.isnan(x)
    midranges = (np.fmin.reduce(x, axis=0) + np.fmax.reduce(x, axis=0)) / 2
    n_upper = (x > midranges).sum(axis=0), is_observed[y > y.mean()].sum(axis=0)
    n, larger, smaller = is_observed.sum(axis=0), np.maximum(*n_upper), np.minimum(*n_upper)
    return 2 * np.exp(compute_log_binomial(larger, smaller) - compute_log_binomial(n, smaller))


def _compute_informative_group_bounds(x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return an upper limit of the bound: a group of n in which `x` and `y` vary multiplies it by at most 1 - 1/n."""
    order = np.argsort(groups, kind="stable")
    sorted_groups, sorted_x, sorted_y = groups[order], x[order], y[order]
    # Two neighbours that differ in both show that a group is informative.
    rows = np.flatnonzero((sorted_groups[1:] == sorted_groups[:-1]) & (sorted_y[1:] != sorted_y[:-1]))
    _, indices, sizes = np.unique(sorted_groups, return_inverse=True, return_counts=True)
    rows = rows[np.unique(indices[rows], return_index=True)[1]]
    return 2 * np.exp(np.log1p(-1 / sizes[indices[rows]]) @ (np.abs(sorted_x[rows + 1] - sorted_x[rows]) > 0))


def _compute_extreme_log_probabilities(x: np.ndarray, y: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Return 2 × features: the log probability that permuting within `blocks` sorts `y` with `x`, and against it.

    That is the hypergeometric probability of the sorted contingency table, Π rows! Π columns! / (n! Π cells!).
    """
    blocks = np.unique(blocks, return_inverse=True)[1]
    is_missing = np.isnan(x.T)

    def sort_in_blocks(values: np.ndarray) -> np.ndarray:
        """Sort by block and then by value, with the missing samples last in each block."""
        values = np.where(is_missing, np.inf, values)
        if not blocks.any():
            return np.sort(values, axis=1)
        # NumPy sorts complex numbers by the real part, and then by the imaginary part.
        keys = np.empty(values.shape, dtype=complex)
        keys.real, keys.imag = blocks, values
        return np.sort(keys, axis=1).imag

    sorted_x = sort_in_blocks(x.T)
    is_observed = sorted_x < np.inf
    indices = np.arange(len(y))
    log_counts = np.log(indices + 1.0)

    def sum_log_factorials(is_run_start: np.ndarray) -> np.ndarray:
        run_starts = np.maximum.accumulate(is_run_start * indices, axis=-1)
        return (log_counts[indices - run_starts] * is_observed).sum(axis=1)

    is_block_start = np.diff(np.sort(blocks), prepend=-1) != 0
    is_x_start = is_block_start | (sorted_x != np.roll(sorted_x, 1, axis=1))
    log_x_ties = sum_log_factorials(is_x_start) - sum_log_factorials(is_block_start)
    log_probabilities = []
    for sign in (1, -1):
        sorted_y = sort_in_blocks(sign * y)
        is_y_start = is_block_start | (sorted_y != np.roll(sorted_y, 1, axis=1))
        log_y_ties = sum_log_factorials(is_y_start) - sum_log_factorials(is_x_start | is_y_start)
        log_probabilities.append(log_x_ties + log_y_ties)
    return np.array(log_probabilities)

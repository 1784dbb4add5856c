"""Exact tails of the Mann-Whitney test, for features with missing values and with ties at their minimum."""

from functools import lru_cache

import numpy as np
import scipy

#: The tables have a quarter of its square in entries: 18 MB. In larger designs the asymptotic tail is close.
_MAX_PAIR_COUNT = 3000
#: Other ties are treated as broken, which is conservative. Beyond this fraction of the variance it costs too much.
_MAX_TIED_VARIANCE_FRACTION = 0.02


def compute_exact_p_values(ranks: np.ndarray, is_case: np.ndarray) -> np.ndarray:
    """Return twice the smaller exact tail of each column of `ranks`, or NaN where it is not available.

    `ranks` is samples × features, as `compute_mid_ranks` returns it. Given how many cases lie above the tied minimum,
    which is hypergeometric, the statistic is that of the untied samples plus a constant.
    """
    max_cases, max_controls = int(is_case.sum()), int((~is_case).sum())
    if max_cases * max_controls > _MAX_PAIR_COUNT:
        return np.full(ranks.shape[1], np.nan)
    ranks = ranks.astype(float)
    n_cases, n_controls = ((~np.isnan(ranks[rows])).sum(axis=0) for rows in (is_case, ~is_case))
    n_samples = n_cases + n_controls
    # The doubled mid-rank of the minimum is the number of samples that share it.
    n_tied = np.nan_to_num(np.fmin.reduce(ranks, axis=0)).astype(int)
    n_untied = n_samples - n_tied
    statistic = (np.nansum(ranks[is_case], axis=0) - n_cases**2) / 2

    cases_above = np.arange(max_cases + 1)[:, None]
    controls_above, tied_cases = n_untied - cases_above, n_cases - cases_above
    is_possible = (controls_above >= 0) & (tied_cases >= 0) & (tied_cases <= n_tied)
    controls_above, tied_cases = controls_above * is_possible, tied_cases * is_possible
    cases_above = cases_above * is_possible
    log_probabilities = compute_log_binomial(n_untied, cases_above) + compute_log_binomial(n_tied, tied_cases)
    probabilities = np.exp(log_probabilities - compute_log_binomial(n_samples, n_cases)) * is_possible
    untied_statistic = statistic - (cases_above + tied_cases / 2) * (n_tied - tied_cases)

    starts, cumulative = _build_cumulative_tables(max_cases, max_controls)
    n_pairs = cases_above * controls_above
    tails = []
    for value in (untied_statistic, n_pairs - untied_statistic):
        indices = starts[cases_above, controls_above] + np.clip(np.ceil(value), 0, n_pairs).astype(int)
        tails.append((probabilities * cumulative[indices] * (value > -1)).sum(axis=0))

    null_sum_of_squares = (n_samples**3 - n_samples - n_tied**3 + n_tied) / 3
    sum_of_squares = np.nansum((ranks - n_samples) ** 2, axis=0)
    has_few_ties = sum_of_squares >= (1 - _MAX_TIED_VARIANCE_FRACTION) * null_sum_of_squares
    return np.where(has_few_ties, np.minimum(2 * np.minimum(*tails), 1), np.nan)


def compute_log_binomial(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    """Return the log of the binomial coefficient, for 0 ≤ `k` ≤ `n`."""
    return scipy.special.gammaln(n + 1) - scipy.special.gammaln(k + 1) - scipy.special.gammaln(n - k + 1)


@lru_cache(maxsize=4)
def _build_cumulative_tables(max_cases: int, max_controls: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the start of the table for each (cases, controls), and all tables of P(U ≤ u), concatenated.

    The recurrence is Mann and Whitney's (1947): the largest value belongs to a case or to a control.
    """
    lengths = np.outer(np.arange(max_cases + 1), np.arange(max_controls + 1)) + 1
    starts = lengths.cumsum().reshape(lengths.shape) - lengths
    cumulative = np.ones(lengths.sum())

    def get_table(n_cases: int, n_controls: int) -> np.ndarray:
        return cumulative[starts[n_cases, n_controls] :][: n_cases * n_controls + 1]

    for n_cases in range(1, max_cases + 1):
        for n_controls in range(1, max_controls + 1):
            table = get_table(n_cases, n_controls)
            table[:-n_cases] = get_table(n_cases, n_controls - 1)
            table *= n_controls / (n_cases + n_controls)
            table[n_controls:] += n_cases / (n_cases + n_controls) * get_table(n_cases - 1, n_controls)
    return starts, cumulative

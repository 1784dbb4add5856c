"""Saddlepoint approximations to permutation tests of a sum over groups (Robinson 1982)."""

from itertools import permutations

import numpy as np
from scipy.special import ndtr

from polyomic.stats.design import Design

#: Larger groups have over 24 permutations, and contribute a normal term with their permutation variance.
_MAX_ENUMERATED_GROUP_SIZE = 4
#: In standard deviations of the sum. Smaller differences between permutations are rounding error.
_TIE_TOLERANCE = 1e-3
#: Newton's method stops at this relative step. It bisects where it would leave the bracket, so the limit is ample.
_RELATIVE_STEP_TOLERANCE = 1e-3
_MAX_ITERATIONS = 40
_SADDLEPOINT_RANGE = (1e-2, 1e4)


def compute_sign_flip_p_values(group_sums: np.ndarray) -> np.ndarray:
    """Return two-sided p-values for flipping the signs of the rows of `group_sums` (groups × features)."""
    group_sums = group_sums.astype(float)
    return _compute_tail(group_sums.sum(axis=0), [np.stack([group_sums, -group_sums])], np.zeros(group_sums.shape[1]))


def compute_within_group_p_values(
    x: np.ndarray, is_observed: np.ndarray, residual: np.ndarray, design: Design
) -> np.ndarray:
    """Return two-sided p-values of `residual @ x`, permuting `residual` among each group's observed samples.

    `x` is samples × features, and 0 where `is_observed` is false. For pairs this is the sign-flip test.
    """
    statistic, normal_variance = np.zeros((2, x.shape[1]))
    supports = []
    group_sizes = np.bincount(design.groups)[design.groups]
    order = np.argsort(design.groups, kind="stable")
    for size in np.unique(group_sizes[group_sizes > 1]):
        rows = order[group_sizes[order] == size].reshape(-1, size)
        mask = is_observed[rows]
        centred_x = _centre_observed(x[rows], mask)
        centred_residual = _centre_observed(residual[rows, None], mask)
        statistic += (centred_x * centred_residual).sum(axis=(0, 1))
        if size > _MAX_ENUMERATED_GROUP_SIZE:
            scatter = (centred_x**2).sum(axis=1) * (centred_residual**2).sum(axis=1)
            normal_variance += (scatter / np.maximum(mask.sum(axis=1) - 1, 1)).sum(axis=0)
            continue
        orders = np.array(list(permutations(range(size))))
        sums = [(centred_x * centred_residual[:, permutation]).sum(axis=1) for permutation in orders]
        keeps_mask = [(mask == mask[:, permutation]).all(axis=1) for permutation in orders]
        supports.append(np.where(keeps_mask, sums, np.nan))
    return _compute_tail(statistic, supports, normal_variance)


def _centre_observed(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Centre groups × samples × features within each group, with 0 outside `mask`."""
    values = values.astype(float) * mask
    return (values - values.sum(axis=1, keepdims=True) / np.maximum(mask.sum(axis=1, keepdims=True), 1)) * mask


def _compute_tail(statistic: np.ndarray, supports: list[np.ndarray], normal_variance: np.ndarray) -> np.ndarray:
    """Return twice the tail probability of `statistic`, by Barndorff-Nielsen's r* with a continuity correction.

    The null distribution is a normal term plus, for each group, one of its equally likely, centred values.
    Each of `supports` is values × groups × features, with NaN for a value that cannot occur.
    """
    variance = normal_variance + sum(np.nanmean(support**2, axis=0).sum(axis=0) for support in supports)
    scale = np.where(statistic < 0, -1, 1) / np.sqrt(np.where(variance > 0, variance, np.inf))
    normal_variance = normal_variance * scale**2
    maximum = np.zeros(len(statistic))
    lattice_step = np.full(len(statistic), np.inf)
    terms = []
    for support in supports:
        group_maxima = np.nanmax(support * scale, axis=0)
        deficits = np.nan_to_num(group_maxima - support * scale)
        maximum += group_maxima.sum(axis=0)
        lattice_step = np.minimum(lattice_step, deficits.min((0, 1), where=deficits > _TIE_TOLERANCE, initial=np.inf))
        is_possible = ~np.isnan(support)
        terms.append((deficits, is_possible / is_possible.sum(axis=0)))
    threshold = statistic * scale - np.where(np.isfinite(lattice_step), lattice_step / 2, 0)

    def compute_cumulants(tilt: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the cumulant generating function of the features `columns` at `tilt`, and two derivatives."""
        top, spread = maximum[columns], normal_variance[columns]
        cumulants = np.array([tilt * top + spread * tilt**2 / 2, top + spread * tilt, spread])
        for all_deficits, probabilities in terms:
            deficits = all_deficits.take(columns, axis=2)
            weights = probabilities.take(columns, axis=2) * np.exp(-tilt * deficits)
            total = weights.sum(axis=0)
            weights *= deficits
            mean = weights.sum(axis=0) / total
            second_moment = (weights * deficits).sum(axis=0) / total
            cumulants += [term.sum(axis=0) for term in (np.log(total), -mean, second_moment - mean**2)]
        return cumulants

    low, high = (np.full(len(statistic), end) for end in _SADDLEPOINT_RANGE)
    tilt = np.clip(threshold, low, high)
    value, curvature = np.zeros((2, len(statistic)))
    active = np.arange(len(statistic))
    for iteration in range(_MAX_ITERATIONS):
        current = tilt[active]
        value[active], slope, curvature[active] = compute_cumulants(current, active)
        shortfall = threshold[active] - slope
        low[active], high[active] = np.where(shortfall > 0, (current, high[active]), (low[active], current))
        proposal = current + shortfall / np.maximum(curvature[active], 1e-30)
        is_bracketed = (proposal >= low[active]) & (proposal <= high[active])
        proposal = np.where(is_bracketed, proposal, np.sqrt(low[active] * high[active]))
        is_moving = np.abs(proposal - current) > _RELATIVE_STEP_TOLERANCE * current
        active = active[is_moving]
        if not len(active) or iteration == _MAX_ITERATIONS - 1:
            break
        tilt[active] = proposal[is_moving]
    with np.errstate(divide="ignore", invalid="ignore"):
        signed_root = np.sqrt(2 * (tilt * threshold - value))
        tail = ndtr(-signed_root - np.log(tilt * np.sqrt(curvature) / signed_root) / signed_root)
    # Chernoff's bound holds at any tilt, also where the curvature vanishes at the end of the support.
    tail = np.fmin(tail, np.exp(np.minimum(value - tilt * threshold, 0)))
    return np.where(threshold > _SADDLEPOINT_RANGE[0], np.minimum(2 * tail, 1), 1)

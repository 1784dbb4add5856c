"""Selection of a panel's reference (housekeeping) features, which must not be associated with the outcome.

Preprocessing selects them by their variance alone. In a noisy view, the least variable features can still differ
between the outcomes, and would then pass that difference on to every normalised feature. As in NormFinder (Andersen
et al., 2004), the variation between the outcomes therefore counts too.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.models.core.folds import ViewBlock, make_lazy_gram
from polyomic.models.core.screening import centre_response
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.predictor.nodes.preprocessing import ViewTransform
from polyomic.predictor.nodes.transforms import SizeFactorCorrection
from polyomic.stats.size_factors import estimate_unbiased_size_factors

#: Limits on time and memory for the consensus size factor, from the best detected features. They are those of the
#: marker tests, so that both normalise alike. The limit on samples × features leaves at least 100 features.
_MAX_CONSENSUS_FEATURES = 2000
_MAX_CELLS = 20_000_000
_MIN_CONSENSUS_LIMIT = 100
#: Their slope on the size factor, relative to the largest. Heuristic: a lower value admits features near the detection
#: limit, which vary little because they hardly follow the size factor.
_MIN_RELATIVE_SLOPE = 0.9
#: The root mean square of a reference's z statistics for the outcome. Two thirds of null features lie below 1.
_MAX_REFERENCE_Z = 1.0
#: Keeps the rounding errors of a constant feature from being scaled up, as in preprocessing.
_MIN_VARIANCE = 1e-4


def reselect_reference_features(fold: InnerFold, data: TrainingSet) -> InnerFold:
    """Return `fold` with each view normalised by references that are stable across the outcomes of its training set."""
    blocks = {name: _renormalise_block(block, fold, data.groups) for name, block in data.blocks.items()}
    return fold if blocks == data.blocks else data.rebuild_fold(fold, blocks)


def _renormalise_block(block: ViewBlock, fold: InnerFold, groups: np.ndarray) -> ViewBlock:
    """Return `block` with new reference features, or `block` itself if it has none or too few training samples."""
    transform = block.node
    assert isinstance(transform, ViewTransform)
    correction = transform.size_factor_correction
    if correction is None or (fold.train_mask & block.train_mask).sum() <= len(correction.reference_columns):
        return block
    slopes = correction.coefficients
    references = _select_references(block, transform, slopes, fold, groups, len(correction.reference_columns))
    correction = SizeFactorCorrection(references, slopes / max(slopes[references].mean(), 1e-6))
    # The new correction cancels the former one, which subtracted a multiple of `slopes` from each sample.
    values = block.values / transform.scale
    correction.correct_in_place(values)
    variances = np.einsum("ij,ij->j", values, values) / block.train_mask.sum()
    scale = (1 / np.sqrt(np.maximum(variances, _MIN_VARIANCE))).astype(np.float32)
    values *= scale
    view = replace(block.view, values=values)
    node = replace(transform, size_factor_correction=correction, scale=scale)
    return ViewBlock(view, node, block.train_mask, make_lazy_gram(view, "cpu"))


def _select_references(
    block: ViewBlock, transform: ViewTransform, slopes: np.ndarray, fold: InnerFold, groups: np.ndarray, count: int
) -> np.ndarray:
    """Return the sorted column indices of `count` references, from the training samples of `fold` alone.

    `slopes` are the features' slopes on the log size factor, and `groups` the samples' subject codes.
    """
    sample_mask = fold.train_mask & block.train_mask
    response, weights = centre_response(fold, sample_mask)
    residuals = response * weights[:, None]
    # A slope is below the largest as far as its feature is undetected, or near the pseudocount.
    relative_slopes = np.round(slopes / slopes.max(), 2)
    n_detected = (relative_slopes >= _MIN_RELATIVE_SLOPE).sum()
    n_consensus = min(n_detected, _MAX_CONSENSUS_FEATURES, max(_MIN_CONSENSUS_LIMIT, _MAX_CELLS // len(residuals)))
    columns = np.lexsort((-transform.mean, -relative_slopes))[: max(count, n_consensus)]
    deviations = block.values[np.ix_(sample_mask, columns)] / (transform.scale * slopes.clip(1e-6))[columns]
    deviations -= deviations.mean(axis=0)
    deviations -= estimate_unbiased_size_factors(deviations, lambda values: residuals.T @ values)[:, None]
    deviations -= deviations.mean(axis=0)
    # A noisy feature has a small z statistic too, so only the less variable half are candidates.
    candidates = np.argsort(deviations.var(axis=0), kind="stable")[: max(count, len(columns) // 2)]
    columns, deviations = columns[candidates], deviations[:, candidates]

    # Marker tests may compare a subject's samples with each other. Without repeats, those statistics are 0.
    within_subjects = (_centre_within_groups(values, groups[sample_mask]) for values in (deviations, residuals))
    z_scores = np.maximum(_compute_z_scores(deviations, residuals), _compute_z_scores(*within_subjects))
    is_stable = z_scores <= max(_MAX_REFERENCE_Z, np.sort(z_scores)[count - 1])
    return np.sort(columns[is_stable][_minimise_mean_variance(deviations[:, is_stable], count)])


def _centre_within_groups(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values - pd.DataFrame(values).groupby(groups).transform("mean").to_numpy()


def _compute_z_scores(values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return the root mean square, over the columns of `residuals`, of the score statistic of each of `values`."""
    null_variances = (values**2).sum(axis=0) * (residuals**2).sum() / len(residuals)
    return np.sqrt(((residuals.T @ values) ** 2).sum(axis=0) / np.maximum(null_variances, 1e-12))


def _minimise_mean_variance(deviations: np.ndarray, count: int) -> list[int]:
    """Greedily select `count` centred columns whose mean varies least, which avoids columns with correlated noise."""
    sums_of_squares = np.einsum("ij,ij->j", deviations, deviations)
    selected: list[int] = []
    for _ in range(count):
        increments = sums_of_squares + 2 * deviations[:, selected].sum(axis=1) @ deviations
        increments[selected] = np.inf
        selected.append(int(increments.argmin()))
    return selected

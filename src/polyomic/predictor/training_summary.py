"""Aggregate statistics of a model's training cohort, for detecting dataset shift. None belongs to a single sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from polyomic.arrays import compute_row_medians
from polyomic.data.cohort import Cohort
from polyomic.data.identifiers import MIN_CELL_SIZE
from polyomic.data.view import View
from polyomic.predictor.fingerprints import Fingerprints
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.preprocessing import ViewTransform
from polyomic.stats.tasks.links import Link

#: 1%, 3%, ..., 99%, as the model file format fixes them.
SCORE_QUANTILE_LEVELS = np.linspace(0.01, 0.99, 50)
#: Ten blocks for each of `SCORE_QUANTILE_LEVELS`. More would hardly change the quantiles.
_MAX_BLOCKS = 500
#: Bounds the cost of a profile, whose medians and means over features are stable well before this number.
_MAX_PROFILE_FEATURES = 1000
#: A heuristic. The mean of a smaller stratum is mostly noise, and would inflate the tolerated shifts.
_MIN_STRATUM_SAMPLES = 3


@dataclass(frozen=True)
class ViewProfile:
    """Statistics of a view's standardised training values, in training standard deviations.

    The defaults are heuristics, for models that stored no profile.
    """

    #: The largest, over the outcome's strata, of the median absolute feature mean. Case mix can explain such a shift.
    max_median_abs_shift: float = 0.7
    #: Likewise for the absolute median of the feature means, which measures a shift of all features in one direction.
    max_common_shift: float = 0.7
    #: The square root of the mean feature variance.
    pooled_sd: float = 1.0
    #: The 99th percentile of `compute_rms_distances`.
    distance_p99: float = 3.0

    @classmethod
    def from_view(cls, view: View, strata: np.ndarray) -> Self:
        """Profile the standardised `view`, given each sample's outcome stratum."""
        values = view.values[view.present_mask]
        if not values.size:
            return cls()
        codes, sizes = np.unique(strata[view.present_mask], return_counts=True)
        is_large = sizes >= _MIN_STRATUM_SAMPLES
        stratum_weights = (strata[view.present_mask] == codes[is_large, None]) / sizes[is_large, None]
        stratum_means = stratum_weights.astype(np.float32) @ values
        statistics = {
            "max_median_abs_shift": compute_row_medians(np.abs(stratum_means)).max(initial=0),
            "max_common_shift": np.abs(compute_row_medians(stratum_means)).max(initial=0),
            "pooled_sd": values.var(axis=0).mean() ** 0.5,
            "distance_p99": np.quantile(compute_rms_distances(view)[view.present_mask], 0.99),
        }
        return cls(**{name: round(float(value), 3) for name, value in statistics.items()})


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """The references against which a new cohort is validated."""

    #: The scores and link of the covariates-only model.
    covariate_score_node: Node
    covariate_link: Link
    #: The result of `compute_score_quantiles` for the held-out scores.
    quantiles: np.ndarray
    profiles: dict[str, ViewProfile]
    fingerprints: Fingerprints


def compute_score_quantiles(scores: np.ndarray, link: Link, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the quantiles of `link.predict_response(scores)` at `SCORE_QUANTILE_LEVELS`: (n_levels, n_outputs).

    They are interpolated between the means of blocks of order statistics, so that none is one sample's prediction.
    Each sample counts by its sampling weight in `weights`.
    """
    weights = np.ones(len(scores)) if weights is None else weights.astype(float)
    n_blocks = np.clip(len(scores) // MIN_CELL_SIZE, 2, _MAX_BLOCKS)
    block_sizes = len(scores) // n_blocks + (np.arange(n_blocks) < len(scores) % n_blocks)
    block_indices = np.arange(n_blocks).repeat(block_sizes)

    def compute_block_means(values: np.ndarray) -> np.ndarray:
        return np.bincount(block_indices, values) / block_sizes

    quantiles = []
    for responses in link.predict_response(scores).T:
        order = np.argsort(responses, kind="stable")
        midpoints = weights[order].cumsum() - weights[order] / 2
        levels = compute_block_means((midpoints - midpoints[0]) / np.ptp(midpoints))
        quantiles.append(np.interp(SCORE_QUANTILE_LEVELS, levels, compute_block_means(responses[order])))
    return np.column_stack(quantiles).astype(np.float32)


def transform_feature_subsample(transform: ViewTransform, cohort: Cohort) -> View:
    """Apply `transform` for at most `_MAX_PROFILE_FEATURES` evenly spaced features.

    A transform with a size-factor correction is applied whole, since it needs its reference features.
    """
    stride = transform.n_columns // _MAX_PROFILE_FEATURES + 1
    if stride > 1 and transform.size_factor_correction is None:
        transform = transform.select_features(np.arange(0, transform.n_columns, stride))
    return transform(cohort)


def compute_rms_distances(view: View) -> np.ndarray:
    """Return each sample's root mean square over the standardised features, in training standard deviations."""
    return np.sqrt((view.values**2).sum(axis=1) / max(1, len(view.features)))

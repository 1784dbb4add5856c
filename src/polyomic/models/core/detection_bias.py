"""Adjustment of the working residuals for the number of undetected features in each sample.

Normalisation removes differences in library size, but a smaller library still detects fewer features. Where library
size is associated with the outcome, a model would otherwise learn that artefact.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from polyomic.data.cohort import Cohort
from polyomic.data.view import View
from polyomic.models.core.cache import CacheNamespace, TypedCache
from polyomic.models.core.screening import centre_response, compute_response_products
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.predictor.node import sort_topologically
from polyomic.predictor.nodes.preprocessing import ViewTransform

#: The z statistic (two-sided p of about 0.01) above which the count is regressed out of the response.
#: Heuristic: a lower value more often removes a chance association, and some real signal with it.
_MIN_DETECTION_BIAS_Z = 2.5
#: Features above this quantile of association with the outcome are not counted, since their absence may be
#: biological. Heuristic: it assumes that at most a tenth of the features are markers.
_MAX_COUNTED_ASSOCIATION_QUANTILE = 0.9

#: By view names. None stands for the unadjusted fold, which would otherwise be a reference cycle.
_ADJUSTED_FOLD_CACHE: CacheNamespace[tuple[str, ...], InnerFold | None] = CacheNamespace("detection-adjusted folds")
_FLOOR_CACHE: CacheNamespace[ViewTransform, _DetectionFloors] = CacheNamespace("detection floors")


def remove_detection_bias(fold: InnerFold, data: TrainingSet) -> InnerFold:
    """Return `fold` with each normalised view's count of undetected features regressed out of its residuals."""
    adjusted_fold = fold.cache.get_or_compute(
        _ADJUSTED_FOLD_CACHE, tuple(fold.blocks), partial(_build_adjusted_fold, fold, data)
    )
    return adjusted_fold or fold


def _build_adjusted_fold(fold: InnerFold, data: TrainingSet) -> InnerFold | None:
    """Return the adjusted fold, or None if no view's count is associated with the response."""
    response, weights = centre_response(fold, fold.train_mask)
    is_adjusted = False
    for node in sort_topologically(*fold.nodes):
        if not isinstance(node, ViewTransform) or not node.size_factor_correction:
            continue
        floors = data.cache.get_or_compute(_FLOOR_CACHE, node, partial(_DetectionFloors.fit, node, data.cohort))
        counts = floors.count_undetected(fold)
        counts -= weights @ counts / weights.sum()
        sum_of_squares = max(weights @ counts**2, 1e-12)
        products = (weights * counts) @ response
        threshold = _MIN_DETECTION_BIAS_Z**2 * sum_of_squares * (weights @ response**2).sum() / len(weights)
        if products @ products > threshold:
            response = response - np.outer(counts, products / sum_of_squares)
            is_adjusted = True
    if not is_adjusted:
        return None
    residuals = np.zeros_like(fold.working_residuals.residuals)
    residuals[fold.train_mask] = response * fold.working_residuals.weights[fold.train_mask, None]
    return replace(fold, working_residuals=replace(fold.working_residuals, residuals=residuals), cache=TypedCache())


class _DetectionFloors(NamedTuple):
    """The values of a view that lie at a detection limit, taken to be a feature's minimum if several samples tie."""

    #: Before size-factor correction, which would break the ties.
    view: View
    #: The indices of the features that have a detection limit.
    columns: np.ndarray
    #: Of shape (n_samples, len(columns)).
    floor_mask: np.ndarray

    @classmethod
    def fit(cls, view_transform: ViewTransform, cohort: Cohort) -> _DetectionFloors:
        view = replace(view_transform, size_factor_correction=None)(cohort)
        floor_mask = view.values == view.values.min(axis=0, where=view.present_mask[:, None], initial=np.inf)
        columns = np.flatnonzero(floor_mask.sum(axis=0) > 1)
        return cls(view, columns, floor_mask[:, columns])

    def count_undetected(self, fold: InnerFold) -> np.ndarray:
        """Return each training sample's number of undetected features, or the mean for one that lacks the view."""
        sample_mask = fold.train_mask & self.view.present_mask
        associations = np.linalg.norm(compute_response_products(fold, self.view.values, sample_mask), axis=0)
        is_counted = associations[self.columns] <= np.quantile(associations, _MAX_COUNTED_ASSOCIATION_QUANTILE)
        counts = self.floor_mask.sum(axis=1, where=is_counted)
        return np.where(sample_mask, counts, counts[sample_mask].mean())[fold.train_mask]

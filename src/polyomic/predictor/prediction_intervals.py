"""Conformal prediction intervals of a regression, calibrated for each set of available views."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from polyomic.data.cohort import Cohort
from polyomic.predictor.computation import GraphEvaluator, make_input_reader
from polyomic.predictor.node import Node, NodeOutput, sort_topologically
from polyomic.predictor.nodes.preprocessing import ViewTransform
from polyomic.stats.metrics.thresholds import compute_conformal_quantile
from polyomic.stats.tasks.links import PREDICTION_INTERVAL_COVERAGE, RegressionLink

#: With 40 residuals, the coverage of a 90% conformal interval has a standard deviation of under 5 percentage points.
_MIN_CALIBRATION_SAMPLES = 40
#: With 500 it is 1.3 points, so predicting more samples with masked views would only cost time.
_MAX_MASKED_SAMPLES = 500
#: Each view set costs one evaluation of the model, and 5 views have 32 subsets.
_MAX_ENUMERATED_VIEWS = 5

ViewSet = tuple[str, ...]


class IntervalCalibrator:
    """Compute the half-width of the prediction interval for samples that have a given set of views.

    A view set with enough calibration samples uses their residuals alone (Mondrian conformal prediction). Any other
    borrows the samples that have more views: masking their extra views shifts their predictions, and the shift is
    added to their residuals. On training samples the shift includes overfitting, which errs towards wider intervals.

    Parameters
    ----------
    score_node
        The model's standardised predictions.
    link
        Converts them to the outcome's units.
    cohort
        The calibration samples, with the outcome and any sampling weights.
    held_out_scores : ndarray of shape (n_samples, 1)
        Each sample's score from a model that was not fitted to it.
    """

    def __init__(self, score_node: Node, link: RegressionLink, cohort: Cohort, held_out_scores: np.ndarray) -> None:
        self.score_node = score_node
        self.link = link
        self.cohort = cohort
        self.residuals = cohort.get_outcome() - link.predict(held_out_scores)
        self.weights = np.ones(len(cohort)) if cohort.weights is None else cohort.weights
        #: The views on which each node depends. One whose views are all kept, or all masked, is evaluated only once.
        self._views_by_node: dict[Node, set[str]] = {}
        for node in sort_topologically(score_node):
            own_views = {node.view} if isinstance(node, ViewTransform) else set()
            self._views_by_node[node] = own_views.union(*(self._views_by_node[source] for source in node.sources))
        self.view_names = sorted(self._views_by_node[score_node])
        self.has_view = self._select_views(cohort.view_mask)

    def calibrate_link(self, view_sets: Iterable[ViewSet]) -> RegressionLink:
        """Return the link with a margin for all views, and one for each of `view_sets`."""
        all_views = tuple(self.view_names)
        partial_sets = {tuple(name for name in all_views if name in view_set) for view_set in view_sets} - {all_views}
        margins = tuple((view_set, self._compute_margin(view_set)) for view_set in sorted(partial_sets))
        return replace(
            self.link, margin=self._compute_margin(all_views), view_names=all_views, view_set_margins=margins
        )

    def calibrate_for_samples(self, has_view: pd.DataFrame) -> RegressionLink:
        """Return the link with a margin for each view set that occurs in `has_view` (n_samples, n_views)."""
        return self.calibrate_link(self._list_view_sets(self._select_views(has_view)))

    def calibrate_for_any_cohort(self) -> RegressionLink:
        """Return the link with a margin for every subset of the views or, if those are too many, the likely ones."""
        n_views = len(self.view_names)
        sizes = range(n_views) if n_views <= _MAX_ENUMERATED_VIEWS else (0, 1, n_views - 1)
        subsets = [subset for size in sizes for subset in combinations(self.view_names, size)]
        return self.calibrate_link([*subsets, *self._list_view_sets(self.has_view)])

    def _select_views(self, has_view: pd.DataFrame) -> np.ndarray:
        return has_view.reindex(columns=self.view_names, fill_value=False).to_numpy(bool)

    def _list_view_sets(self, has_view: np.ndarray) -> list[ViewSet]:
        names = np.array(self.view_names, dtype=object)
        return [tuple(names[mask]) for mask in np.unique(has_view, axis=0)]

    def _compute_margin(self, view_set: ViewSet) -> float:
        """Return the half-width of the interval, in the outcome's units, for samples with exactly `view_set`."""
        is_kept = np.isin(self.view_names, view_set)
        has_same_views = (self.has_view == is_kept).all(axis=1)
        if has_same_views.all() or has_same_views.sum() >= _MIN_CALIBRATION_SAMPLES:
            residuals, weights = self.residuals[has_same_views], self.weights[has_same_views]
        else:
            residuals, weights = self._compute_masked_residuals(view_set), self.weights[self._masked_rows]
            has_kept_views = self.has_view[self._masked_rows][:, is_kept].all(axis=1)
            if has_kept_views.sum() >= min(_MIN_CALIBRATION_SAMPLES, len(residuals) / 2):
                residuals, weights = residuals[has_kept_views], weights[has_kept_views]
        return compute_conformal_quantile(np.abs(residuals), weights, PREDICTION_INTERVAL_COVERAGE)

    def _compute_masked_residuals(self, view_set: ViewSet) -> np.ndarray:
        """Return the residuals that `_masked_rows` would have without their views outside `view_set`."""

        def read_masked(node: Node) -> NodeOutput | None:
            if self._views_by_node[node].issubset(view_set):
                return self._unmasked_evaluator(node)
            return self._fully_masked_evaluator(node) if self._views_by_node[node].isdisjoint(view_set) else None

        residuals = self.residuals[self._masked_rows]
        if len(view_set) == len(self.view_names):
            return residuals
        unmasked_scores = self._unmasked_evaluator(self.score_node).values
        masked_scores = GraphEvaluator(read_masked, len(residuals))(self.score_node).values
        return residuals + self.link.predict(unmasked_scores) - self.link.predict(masked_scores)

    @cached_property
    def _masked_rows(self) -> np.ndarray:
        return np.sort(np.random.default_rng(0).permutation(len(self.cohort))[:_MAX_MASKED_SAMPLES])

    @cached_property
    def _fully_masked_evaluator(self) -> GraphEvaluator:
        n_rows = len(self._masked_rows)
        read_unmasked = self._unmasked_evaluator.read_input

        def read_input(node: Node) -> NodeOutput | None:
            if isinstance(node, ViewTransform):
                return NodeOutput(np.zeros((n_rows, node.n_columns), np.float32), np.zeros(n_rows, dtype=bool))
            return read_unmasked(node)

        return GraphEvaluator(read_input, n_rows)

    @cached_property
    def _unmasked_evaluator(self) -> GraphEvaluator:
        return GraphEvaluator(make_input_reader(self.cohort[self._masked_rows]), len(self._masked_rows))

"""A biomarker panel: a linear model that needs only a few measured features."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from functools import partial
from typing import cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from polyomic.data.cohort import MAX_SAMPLES
from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.cache import CacheNamespace
from polyomic.models.core.detection_bias import remove_detection_bias
from polyomic.models.core.reference_features import reselect_reference_features
from polyomic.models.core.screening import centre_response, compute_feature_association
from polyomic.models.core.search import Candidate, GridSearchModel
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.parameters import PositiveFloat, PositiveInt, Tunable, define_estimator
from polyomic.predictor.builders.panel import prune_unused_features
from polyomic.predictor.nodes.linear import LinearNode, SelectNode
from polyomic.predictor.signature import build_signature_table
from polyomic.preprocessing.preprocessor import Preprocessor

#: The number of top features that are checked for redundancy, at quadratic cost. Heuristic: far above a panel's size.
_MIN_CANDIDATE_FEATURES = 500
#: A feature with a higher absolute correlation with a better one is ranked last. Heuristic: a lower value diversifies
#: the panel, but loses the noise reduction from averaging correlated markers.
_REDUNDANCY_CORRELATION = 0.8

#: By the number of candidate features and the view names. Panels of all sizes share the ranking.
_RANKING_CACHE: CacheNamespace[tuple[int, tuple[str, ...]], np.ndarray] = CacheNamespace("panel rankings")
#: By view names. None stands for the fold itself, which would otherwise be a reference cycle.
_RENORMALISED_FOLD_CACHE: CacheNamespace[tuple[str, ...], InnerFold | None] = CacheNamespace("renormalised folds")


@define_estimator
class Panel(GridSearchModel):
    """Ridge regression on the `n_features` most associated with the outcome, across all views.

    It needs no other feature, except three `references_` for each view that is normalised by library size or total
    intensity. Those vary little, and are not associated with the outcome in the training samples. The outcome is
    adjusted for the number of features that a sample detects. Features are selected for each class in turn, and those
    highly correlated with a selected feature are ranked last.

    The other parameters are those of every `Model`.

    Parameters
    ----------
    n_features : int
    penalty : float or list
        Relative to the number of samples.
    draw : int, optional
        Select the features at random with this seed instead, as a baseline.

    Attributes
    ----------
    features_ : MultiIndex
        All features that must be measured, as (view, feature).
    references_ : MultiIndex
        The subset of `features_` that is used only for normalisation.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.Panel(5).fit(cohort).signature()["feature"].iloc[0]
    '(intercept)'
    """

    _max_samples = MAX_SAMPLES
    _grid_parameters = ("penalty",)
    _refit = True

    n_features: PositiveInt = 20
    _: KW_ONLY
    penalty: Tunable[PositiveFloat] = (0.03, 0.3, 3.0)
    draw: int | None = None

    @property
    def features_(self) -> pd.MultiIndex:
        markers = self.coef_.index.difference(self.references_, sort=False)
        return cast(pd.MultiIndex, markers.append(self.references_))

    @property
    def references_(self) -> pd.MultiIndex:
        has_coefficient = pd.DataFrame(self.coef_).any(axis=1)
        return cast(pd.MultiIndex, self.coef_.index[~has_coefficient])

    def signature(self) -> pd.DataFrame:
        """Return the panel as a formula in measured units.

        Returns
        -------
        DataFrame
            A row for each term, as in `signature.csv`.
        """
        return build_signature_table(self._supervised_predictor.score_node, self.predictor_.outcome_link)

    def _resolve_preprocessor(self, default: Preprocessor) -> Preprocessor:
        """Force featurewise preprocessing, so that a prediction depends on no feature outside the panel."""
        preprocessor = super()._resolve_preprocessor(default)
        return preprocessor if preprocessor.featurewise else clone(preprocessor).set_params(featurewise=True)

    def _fit_candidates(self, data: TrainingSet, fold: InnerFold, grid: list[Hyperparameters]) -> Iterator[Candidate]:
        # The other folds only tune and calibrate. They keep the outcome-independent references of preprocessing.
        is_final_fit = data.holdout or fold.train_mask.all()
        if is_final_fit and self.draw is None:
            fold = _get_renormalised_fold(fold, data)
        fold = remove_detection_bias(fold, data)
        panel_node = self._select_features(fold)
        features = fold.evaluate_node(panel_node).values
        held_out_features = features[~fold.train_mask]
        response, weights = centre_response(fold, fold.train_mask)
        sqrt_weights = np.sqrt(weights, dtype=np.float32)[:, None]
        features = features[fold.train_mask]
        features *= sqrt_weights
        scatter = features.T @ features
        response_products = features.T @ (sqrt_weights * response).astype(np.float32)
        del features  # Otherwise the suspended generators of all folds would each keep a copy.
        for params in grid:
            penalty = params["penalty"] * len(weights) * np.eye(len(scatter))
            coefficients = np.linalg.solve(scatter + penalty, response_products)
            yield Candidate(
                held_out_features @ coefficients.astype(np.float32),
                partial(prune_unused_features, LinearNode.from_weights({panel_node: coefficients})),
            )

    def _select_features(self, fold: InnerFold) -> SelectNode:
        if self.draw is not None:
            n_available = sum(block.values.shape[1] for block in fold.blocks.values())
            rng = np.random.default_rng(self.draw)
            feature_indices = rng.choice(n_available, min(self.n_features, n_available), replace=False)
        else:
            n_candidates = max(_MIN_CANDIDATE_FEATURES, self.n_features)
            key = (n_candidates, tuple(fold.blocks))
            ranking = fold.cache.get_or_compute(_RANKING_CACHE, key, partial(_rank_features, fold, n_candidates))
            feature_indices = ranking[: self.n_features]
        return _build_select_node(fold, np.sort(feature_indices))


def _get_renormalised_fold(fold: InnerFold, data: TrainingSet) -> InnerFold:
    def renormalise() -> InnerFold | None:
        renormalised = reselect_reference_features(fold, data)
        return None if renormalised is fold else renormalised

    return fold.cache.get_or_compute(_RENORMALISED_FOLD_CACHE, tuple(fold.blocks), renormalise) or fold


def _build_select_node(fold: InnerFold, feature_indices: np.ndarray) -> SelectNode:
    """Return the node that selects `feature_indices`, which are ascending indices into the concatenated views."""
    offsets = np.cumsum([0, *(block.values.shape[1] for block in fold.blocks.values())])[:-1]
    indices_by_view = np.split(feature_indices, np.searchsorted(feature_indices, offsets[1:]))
    columns_by_view = tuple(indices - offset for indices, offset in zip(indices_by_view, offsets, strict=True))
    return SelectNode(fold.nodes, columns_by_view)


def _rank_features(fold: InnerFold, n_candidates: int) -> np.ndarray:
    """Return the indices of the top `n_candidates` features in the concatenated views, with redundant ones last."""
    associations = np.hstack([compute_feature_association(fold, view, by_output=True) for view in fold.blocks])
    rankings_by_output = np.argsort(-associations, axis=1, kind="stable")[:, :n_candidates]
    # Interleaving the outputs' rankings gives every class its markers.
    ranking = pd.unique(rankings_by_output.T.ravel())[:n_candidates]
    features = fold.evaluate_node(_build_select_node(fold, np.sort(ranking))).values[fold.train_mask]
    products = np.abs(features.T @ features)
    norms = np.sqrt(products.diagonal())
    column_by_rank = ranking.argsort().argsort()
    is_correlated = products > _REDUNDANCY_CORRELATION * norms * norms[:, None]
    is_correlated = is_correlated[np.ix_(column_by_rank, column_by_rank)]
    is_redundant = np.zeros(len(ranking), dtype=bool)
    for rank in range(len(ranking)):
        if not is_redundant[rank]:
            is_redundant[rank + 1 :] |= is_correlated[rank, rank + 1 :]
    return ranking[np.argsort(is_redundant, kind="stable")]

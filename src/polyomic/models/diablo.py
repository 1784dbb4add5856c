"""DIABLO: sparse multi-block partial least squares discriminant analysis."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY
from functools import cache, partial
from itertools import batched, groupby
from operator import itemgetter
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from polyomic.data.cohort import Cohort
from polyomic.exceptions import make_unknown_name_error
from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.folds import ViewBlock
from polyomic.models.core.learner import FoldEnsemble
from polyomic.models.core.loadings import make_component_index
from polyomic.models.core.projecting import Projecting
from polyomic.models.core.search import Candidate, GridSearchModel
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.models.solvers.block_pls import DeflatedBlock, PLSComponent, fit_block_pls
from polyomic.parameters import NonNegativeFloat, PositiveInt, Tunable, UnitInterval, define_estimator
from polyomic.predictor.builders.diablo import DiabloView, build_diablo_graph

PredictionRule = Literal["max", "centroid", "mahalanobis"]
#: The number of values of `keep` that are fitted at once. It trades memory for speed.
_GRID_BATCH_SIZE = 32
#: The relative singular value below which a component is degenerate, as when a view has fewer features than components.
_RANK_TOLERANCE = 1e-5
#: The centroid coordinate of a class without training samples, so that it is never the nearest.
_ABSENT_CLASS_CENTROID = 1e9


@define_estimator
class DIABLO(GridSearchModel, Projecting):
    """mixOmics' `block.splsda`. It predicts from the views' class scores, weighted by correlation with the outcome.

    The other parameters are those of every `Model`.

    Parameters
    ----------
    n_components : int or list
        A view with too few features or samples for them all uses as many as it can.
    keep : int or dict, or a list of them to choose from
        The features kept in each view and component (keepX). A dict gives each view a number, or one
        for each component; a view that it leaves out keeps all.
    design : float or list
        The weight of the covariance between views, relative to 1 for the covariance with the outcome.
    tol, max_sweeps : float, int
        Iteration stops when the squared change of every loading vector is below `tol`, or after `max_sweeps`.

    Attributes
    ----------
    loadings_ : dict of DataFrame
        By view, features × components.
    view_weights_ : dict
    centroids_, scatter_ : dict
        By view, the classes' mean variates, and the variates' covariance within the classes.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.DIABLO(2, keep=10).fit(cohort).loadings_["mrna"].ne(0).sum().tolist()
    [10, 10]
    """

    _grid_parameters = ("design", "keep", "n_components")
    _refit = True

    n_components: Tunable[PositiveInt] = (1, 2, 3, 4, 5)
    _: KW_ONLY
    keep: Tunable[PositiveInt | Mapping[str, PositiveInt | Sequence[PositiveInt]]] = (10, 50, 250)
    design: Tunable[UnitInterval] = 0.1
    tol: NonNegativeFloat = 1e-6
    max_sweeps: PositiveInt = 100

    def class_scores(self, X: Cohort) -> dict[str, pd.DataFrame]:
        """Return each view's uncalibrated class scores, which sum to 1.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.

        Returns
        -------
        dict of DataFrame
            By view, the samples that have it × classes.
        """
        evaluate = self._fitted_predictor.make_evaluator(X)
        scores_by_view = {}
        for view, node in self.predictor_.outputs["class_scores"].items():
            scores, present_mask = evaluate(node)
            scores_by_view[view] = pd.DataFrame(scores, X.sample_ids, self.classes_)[present_mask]
        return scores_by_view

    def votes(self, X: Cohort, rule: PredictionRule = "centroid") -> pd.DataFrame:
        """Predict the class from each view, by one of mixOmics' distance rules.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.
        rule : {"max", "centroid", "mahalanobis"}

        Returns
        -------
        DataFrame
            Samples × views, and in the last column their weighted vote.
        """
        if rule not in get_args(PredictionRule):
            raise make_unknown_name_error("There is no rule", rule, get_args(PredictionRule))
        evaluate = self._fitted_predictor.make_evaluator(X)
        details = self.predictor_.details
        votes = {}
        vote_totals = np.zeros((len(X), len(self.classes_)))
        for view, node in self.predictor_.outputs["class_scores" if rule == "max" else "projection"].items():
            values, present_mask = evaluate(node)
            if rule == "max":
                class_indices = values.argmax(axis=1)
            else:
                metric = np.eye(node.n_columns) if rule == "centroid" else np.linalg.pinv(details["scatter_"][view])
                differences = values[:, None] - details["centroids_"][view]
                class_indices = (differences @ metric * differences).sum(axis=2).argmin(axis=1)
            votes[view] = pd.Series(self.classes_[class_indices], X.sample_ids).where(present_mask)
            vote_totals[present_mask, class_indices[present_mask]] += details["view_weights_"][view]
        return pd.DataFrame(votes | {"weighted_vote": self.classes_[vote_totals.argmax(axis=1)]}, X.sample_ids)

    def _fit_candidates(self, data: TrainingSet, fold: InnerFold, grid: list[Hyperparameters]) -> Iterator[Candidate]:
        for design, design_grid in groupby(grid, itemgetter("design")):
            # A path has the grid points that differ only in `n_components`. They are prefixes of one fit.
            paths = (list(path) for _, path in groupby(design_grid, itemgetter("keep")))
            for path_batch in batched(paths, _GRID_BATCH_SIZE, strict=False):
                components = self._fit_components(data, fold, design, path_batch)
                # Each call scores all paths of the batch.
                predict_held_out = cache(partial(_predict_held_out, fold, data.target, components))
                for path_index, path in enumerate(path_batch):
                    for n_components in map(itemgetter("n_components"), path):
                        yield Candidate(
                            predict_held_out(n_components)[path_index],
                            partial(_build_member, fold, data.target, components[:n_components], path_index),
                        )

    def _fit_components(
        self, data: TrainingSet, fold: InnerFold, design: float, paths: Sequence[list[Hyperparameters]]
    ) -> list[PLSComponent]:
        """Fit the most components that any of `paths` needs, with one PLS setting for each path."""
        train_target = data.target[fold.train_mask]
        sd = train_target.std(axis=0)
        outcome = (data.target - train_target.mean(axis=0)) / np.where(sd > 0, sd, np.inf) * fold.train_mask[:, None]
        n_components = max(params["n_components"] for path in paths for params in path)
        keep_counts = np.dstack([_expand_keep_counts(path[0]["keep"], fold, n_components) for path in paths])
        blocks = [
            DeflatedBlock.from_values(block.values, block.get_gram(), block.train_mask, len(paths))
            for block in fold.blocks.values()
        ]
        components = fit_block_pls(
            blocks, outcome, keep_counts, design=design, tol=self.tol, max_sweeps=self.max_sweeps
        )
        is_final_fit = fold.train_mask.all()
        if is_final_fit and not all(component.is_converged.all() for component in components):
            message = f"DIABLO did not converge in {self.max_sweeps} sweeps. Increase max_sweeps or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return components


def _expand_keep_counts(
    keep: int | Mapping[str, int | Sequence[int]], fold: InnerFold, n_components: int
) -> np.ndarray:
    """Expand `keep` to shape (n_components, n_views). A list shorter than `n_components` repeats its last number."""
    counts_by_view = []
    for name, block in fold.blocks.items():
        counts = keep.get(name, block.values.shape[1]) if isinstance(keep, Mapping) else keep
        counts_by_view.append(np.atleast_1d(counts).take(range(n_components), mode="clip"))
    return np.column_stack(counts_by_view)


class _ViewRegression(NamedTuple):
    """The PLS regression of the one-hot target on one view. Every array may have a leading axis of settings."""

    #: The centred features times the loadings W, of shape (n_samples, n_components), for held-out samples too.
    projections: np.ndarray
    #: (PᵀW)⁻¹, which maps `projections` to the variates.
    deflation_matrix: np.ndarray
    #: Of shape (n_components, n_classes).
    coefficients: np.ndarray
    #: The mean Pearson correlation of the view's variates with the outcome's, floored just above 0.
    weight: np.ndarray


def _regress_on_view(
    components: Sequence[PLSComponent], block_index: int, train_mask: np.ndarray, target: np.ndarray
) -> _ViewRegression:
    projections = np.stack([component.projections[block_index] for component in components], axis=-1)
    projections -= (train_mask @ projections)[..., None, :] / train_mask.sum()
    # The variates are centred and orthogonal, and 0 outside `train_mask`.
    variates = np.stack([component.variates[block_index] for component in components], axis=-2)
    squared_norms = np.vecdot(variates, variates)
    is_degenerate = squared_norms <= _RANK_TOLERANCE**2 * squared_norms.max(axis=-1, keepdims=True)
    variates_pinv = variates / np.where(is_degenerate, np.inf, squared_norms)[..., None]

    outcome_variates = np.stack([component.variates[-1] for component in components], axis=-2)[..., train_mask]
    outcome_norms = outcome_variates.std(axis=-1) * np.sqrt(train_mask.sum())
    norm_products = np.maximum(np.sqrt(squared_norms) * outcome_norms, 1e-9)
    correlations = np.vecdot(variates[..., train_mask], outcome_variates) / norm_products
    return _ViewRegression(
        projections,
        np.linalg.pinv(variates_pinv @ projections, _RANK_TOLERANCE),
        variates_pinv @ target,
        np.maximum(correlations.mean(axis=-1), 1e-9),
    )


def _predict_held_out(
    fold: InnerFold, target: np.ndarray, components: list[PLSComponent], n_components: int
) -> np.ndarray:
    """Return the held-out scores of every setting's member, of shape (n_settings, n_held_out, n_classes)."""
    held_out_mask = ~fold.train_mask
    view_scores = []
    view_weights = []
    for block_index, block in enumerate(fold.blocks.values()):
        fit = _regress_on_view(components[:n_components], block_index, block.train_mask, target)
        view_scores.append(fit.projections[:, held_out_mask] @ (fit.deflation_matrix @ fit.coefficients))
        view_weights.append(fit.weight[:, None, None] * block.view.present_mask[held_out_mask, None])
    return (np.array(view_weights) * view_scores).sum(axis=0) / np.maximum(np.sum(view_weights, axis=0), 1e-12)


def _build_member(
    fold: InnerFold, target: np.ndarray, components: list[PLSComponent], setting_index: int
) -> FoldEnsemble:
    """Convert one setting of `components` to a weighted vote of one classifier for each view."""
    components = [component.take_settings(setting_index) for component in components]
    classifiers = {}
    view_weights = {}
    for block_index, (name, block) in enumerate(fold.blocks.items()):
        loadings = np.column_stack([component.loadings[block_index] for component in components])
        regression = _regress_on_view(components, block_index, block.train_mask, target)
        classifiers[name] = _build_view_classifier(block, loadings, regression, target[block.train_mask])
        view_weights[name] = float(regression.weight)
    input_nodes = {name: block.node for name, block in fold.blocks.items()}
    score_node, outputs, details = build_diablo_graph(classifiers, input_nodes, view_weights)
    return FoldEnsemble(score_node, outputs=outputs, details=details)


def _build_view_classifier(
    block: ViewBlock, loadings: np.ndarray, regression: _ViewRegression, train_target: np.ndarray
) -> DiabloView:
    """Express `regression` in the features of `block`, and add the classes' centroids and scatter matrix."""
    active = np.flatnonzero(loadings.any(axis=1))
    # mixOmics standardises by the sample standard deviation, with n − 1.
    sd_correction = np.sqrt(1 - 1 / len(train_target))
    deflation_matrix = regression.deflation_matrix * sd_correction
    variates = regression.projections[block.train_mask] @ deflation_matrix
    class_sizes = train_target.sum(axis=0)[:, None]
    centroids = np.full((len(class_sizes), variates.shape[1]), _ABSENT_CLASS_CENTROID)
    np.divide(train_target.T @ variates, class_sizes, out=centroids, where=class_sizes > 0)
    deviations = variates - train_target @ centroids
    return DiabloView(
        loadings=pd.DataFrame(loadings, block.view.features, make_component_index(loadings.shape[1])),
        used=active,
        centre=block.values.take(active, axis=1)[block.train_mask].mean(axis=0, dtype=float),
        rotation=loadings[active] @ deflation_matrix,
        slopes=regression.coefficients / sd_correction,
        base_rates=train_target.mean(axis=0),
        centroids=centroids,
        scatter=deviations.T @ deviations / len(deviations),
    )

"""ANOVA, lasso, recursive feature elimination and PCA as selectors.

The supervised ones fit the null model's residuals, so that one implementation serves every task.
"""

from dataclasses import KW_ONLY
from math import ceil
from typing import Self

import numpy as np
import scipy

from polyomic.arrays import count_by_column, fill_missing
from polyomic.parameters import PositiveInt, UnitInterval, define_estimator
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.linear import build_centred_projection
from polyomic.selection.base import SelectionTarget, Selector
from polyomic.selection.trees import fit_bootstrap_trees, quantise_features
from polyomic.stats.decomposition import PrincipalComponents
from polyomic.stats.lasso import LassoSolver, select_lasso_penalty
from polyomic.stats.tasks.regression import RegressionTask

#: Heuristics that trade accuracy for time, since the lasso is refitted in every inner fold and only its support is
#: used: the number of folds, the ratio of the smallest penalty to the largest, and the number of
#: penalties with a rising loss that end the path.
_N_LASSO_FOLDS = 3
_LASSO_PENALTY_RATIO = 0.05
_LASSO_PATIENCE = 3


@define_estimator
class ANOVA(Selector):
    """Keep the features with the highest univariate F statistics for the outcome.

    Parameters
    ----------
    share : float
        The fraction of the features to keep.

    Examples
    --------
    >>> simulation = polyomic.simulate(60)
    >>> rna, label = simulation.views["mrna"], simulation.samples["label"]
    >>> polyomic.ANOVA(0.1).fit_transform(rna, label).shape
    (60, 200)
    """

    share: UnitInterval = 0.3

    def _select_features(self, values: np.ndarray, target: SelectionTarget) -> np.ndarray:
        return rank_by_association(standardise_features(values, target), target)[: ceil(self.share * values.shape[1])]


@define_estimator
class Lasso(Selector):
    """Keep the features with non-zero coefficients in a least-squares lasso, tuned by 3-fold cross-validation.

    Parameters
    ----------
    n_penalties : int
        The number of penalties on the regularisation path.

    Examples
    --------
    >>> simulation = polyomic.simulate(60)
    >>> rna, label = simulation.views["mrna"], simulation.samples["label"]
    >>> polyomic.Lasso(5).fit_transform(rna, label).shape[0]
    60
    """

    n_penalties: PositiveInt = 15

    def _select_features(self, values: np.ndarray, target: SelectionTarget) -> np.ndarray:
        features = standardise_features(values, target)
        fold_ids = target.assign_folds(_N_LASSO_FOLDS)
        support = np.zeros(features.shape[1], dtype=bool)
        for residuals in target.compute_residuals().T:
            task = RegressionTask(residuals)
            response = task.encode_target(residuals)
            max_penalty = np.abs(response.T.astype(features.dtype) @ features).max() / len(features)
            penalties = max_penalty * np.geomspace(1, _LASSO_PENALTY_RATIO, self.n_penalties)
            penalty = select_lasso_penalty(task, response, features, fold_ids, penalties, _LASSO_PATIENCE)
            if penalty < penalties[0]:
                solver = LassoSolver(task, response, features)
                solver.solve(np.ones(len(features)), penalty)
                support |= solver.coefficients[:, 0] != 0
        return support


@define_estimator
class RFE(Selector):
    """Recursive feature elimination: drop the less important half, by a random forest, until `share` is left.

    Parameters
    ----------
    share : float
        The fraction of the features to keep.
    n_trees : int
        The number of trees in each round.

    Examples
    --------
    >>> simulation = polyomic.simulate(60)
    >>> rna, label = simulation.views["mrna"], simulation.samples["label"]
    >>> polyomic.RFE(0.1, n_trees=10).fit_transform(rna, label).shape
    (60, 200)
    """

    share: UnitInterval = 0.1
    _: KW_ONLY
    n_trees: PositiveInt = 50

    def _select_features(self, values: np.ndarray, target: SelectionTarget) -> np.ndarray:
        features = standardise_features(values, target)
        residuals = target.compute_residuals()
        # The order by association breaks ties among the many features that no tree uses.
        remaining = rank_by_association(features, target)
        features = quantise_features(features)
        n_selected = ceil(self.share * values.shape[1])
        while len(remaining) > n_selected:
            trees = fit_bootstrap_trees(features[:, remaining], residuals, self.n_trees, target.rng)
            importances = np.sum([tree.compute_feature_importances() for tree in trees], axis=0)
            most_important = np.argsort(-importances, kind="stable")[: max(n_selected, len(remaining) // 2)]
            remaining = remaining[np.sort(most_important)]
        return remaining


@define_estimator
class PCA(Selector):
    """Replace the features by their leading principal components, scaled to a mean variance of 1.

    Parameters
    ----------
    n_components : int

    Examples
    --------
    >>> simulation = polyomic.simulate(60)
    >>> rna, label = simulation.views["mrna"], simulation.samples["label"]
    >>> polyomic.PCA(5).fit_transform(rna, label).shape
    (60, 5)
    """

    n_components: PositiveInt = 50

    def fit_array(self, values: np.ndarray, target: SelectionTarget) -> Self:
        self.n_features_in_ = values.shape[1]
        self.mean_ = _compute_observed_mean(values)
        self.components_ = np.zeros((0, values.shape[1]), dtype=values.dtype)
        centred = fill_missing(values - self.mean_)
        if centred.any():
            all_samples_mask = np.ones(len(values), dtype=bool)
            decomposition = PrincipalComponents.fit([centred], all_samples_mask, lambda: centred @ centred.T)
            sd = np.sqrt(decomposition.eigenvalues[: self.n_components].mean() / len(values))
            leading = np.eye(len(decomposition.eigenvalues), dtype=centred.dtype)[:, : self.n_components]
            self.components_ = decomposition.to_feature_weights(leading).T / sd
        return self

    def transform_array(self, values: np.ndarray) -> np.ndarray:
        return fill_missing(values - self.mean_) @ self.components_.T

    def transform_feature_names(self, features: np.ndarray) -> np.ndarray:
        return np.array([f"PC{number + 1}" for number in range(len(self.components_))], dtype=object)

    def to_node(self, source: Node) -> Node:
        return build_centred_projection(source, self.mean_, self.components_.T)


def standardise_features(values: np.ndarray, target: SelectionTarget) -> np.ndarray:
    """Return float32 columns with mean 0 and variance 1, free of the nuisance terms of `target`.

    Missing values are imputed by the mean, and constant columns become 0.
    """
    # Subtracting each column's maximum first makes a constant column exactly 0, whatever the rounding of its mean.
    shifted = (values - np.fmax.reduce(values, axis=0)).astype(np.float32, copy=False)
    is_missing = np.isnan(shifted)
    np.copyto(shifted, 0, where=is_missing)
    shifted -= (shifted.sum(axis=0) / np.maximum(len(values) - count_by_column(is_missing), 1)).astype(np.float32)
    np.copyto(shifted, 0, where=is_missing)
    centred = target.remove_nuisance(shifted)
    sd = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(values))
    centred *= np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
    return centred


def rank_by_association(features: np.ndarray, target: SelectionTarget) -> np.ndarray:
    """Return the column indices of the standardised `features` by decreasing R², and so F, with the outcome."""
    outcome_basis = scipy.linalg.orth(target.compute_residuals(), rcond=1e-8).astype(np.float32)
    return np.argsort(-((outcome_basis.T @ features) ** 2).sum(axis=0), kind="stable")


def _compute_observed_mean(values: np.ndarray) -> np.ndarray:
    n_observed = np.maximum(len(values) - count_by_column(np.isnan(values)), 1)
    return (fill_missing(values).sum(axis=0) / n_observed).astype(values.dtype)

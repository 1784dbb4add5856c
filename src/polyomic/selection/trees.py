"""Random forests from scikit-learn's trees, without the overhead that its forests add to each small tree."""

from typing import Any

import numpy as np
import sklearn
from sklearn import config_context

from polyomic.predictor.node import Node
from polyomic.predictor.nodes.trees import TreeEnsembleNode

#: The `tree_` attribute of a fitted `DecisionTreeRegressor`. Its class is not public.
type SklearnTree = Any

#: A heuristic, between the usual 1 for classification and 5 for regression, since the trees serve both.
_MIN_SAMPLES_LEAF = 3
#: Heuristic: ties make a split search half as fast again, and a finer grid gave no higher AUC.
_BINS_PER_STANDARD_DEVIATION = 4


def quantise_features(features: np.ndarray) -> np.ndarray:
    """Return the standardised `features` rounded to a uniform grid, in the layout that `fit_bootstrap_trees` needs.

    Thresholds fall between grid values, so the trees apply to the original features.
    """
    quantised = np.multiply(features, _BINS_PER_STANDARD_DEVIATION, dtype=np.float32, order="F")
    return np.divide(quantised.round(out=quantised), _BINS_PER_STANDARD_DEVIATION, out=quantised)


def fit_bootstrap_trees(
    features: np.ndarray,
    response: np.ndarray,
    n_trees: int,
    rng: np.random.Generator,
    sample_weight: np.ndarray | float = 1.0,
    **tree_parameters: Any,
) -> list[SklearnTree]:
    """Fit `n_trees` regression trees, each to a bootstrap sample.

    `features` has shape (n_samples, n_features) and no NaN, and `response` (n_samples, n_outputs).
    `tree_parameters` override those of the `DecisionTreeRegressor`.
    """
    features = np.asfortranarray(features, dtype=np.float32)
    n_samples = len(features)
    random_state = np.random.RandomState(rng.integers(2**32))
    regressor = sklearn.tree.DecisionTreeRegressor(
        max_features="sqrt", min_samples_leaf=_MIN_SAMPLES_LEAF, random_state=random_state
    )
    regressor.set_params(**tree_parameters)
    trees = []
    with config_context(skip_parameter_validation=True, assume_finite=True):
        for _ in range(n_trees):
            bootstrap_counts = np.bincount(rng.integers(n_samples, size=n_samples), minlength=n_samples)
            regressor.fit(features, response, sample_weight=sample_weight * bootstrap_counts, check_input=False)
            trees.append(regressor.tree_)
    return trees


def build_forest_node(source: Node, trees: list[SklearnTree]) -> TreeEnsembleNode:
    """Return a node that computes the mean prediction of `trees` from `source`."""
    tree_arrays = [
        (
            tree.feature,
            tree.threshold,
            tree.children_left,
            tree.children_right,
            tree.value[:, :, 0] / len(trees),
            tree.weighted_n_node_samples,
        )
        for tree in trees
    ]
    return TreeEnsembleNode.from_trees(source, tree_arrays)

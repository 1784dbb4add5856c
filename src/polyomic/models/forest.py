"""A random forest on the concatenated views."""

from collections.abc import Iterator
from dataclasses import KW_ONLY

import numpy as np

from polyomic.data.cohort import MAX_SAMPLES
from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.search import Candidate, GridSearchModel, make_candidate
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.parameters import PositiveInt, Tunable, define_estimator
from polyomic.predictor.nodes.linear import SelectNode
from polyomic.selection.trees import build_forest_node, fit_bootstrap_trees, quantise_features


@define_estimator
class Forest(GridSearchModel):
    """A random forest of scikit-learn's regression trees, fitted to the working response of the covariate model.

    For classification without covariates, the split criterion is equivalent to Gini impurity. The split search rounds
    each feature to a quarter of its standard deviation.

    The other parameters are those of every `Model`.

    Parameters
    ----------
    n_trees : int
        The number of trees in each inner fold, so the forest has five times as many.
    min_samples_leaf : int or list

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.Forest(10).fit(cohort[:50]).predict_proba(cohort[50:]).shape
    (10, 2)
    """

    _max_samples = MAX_SAMPLES
    _grid_parameters = ("min_samples_leaf",)

    n_trees: PositiveInt = 60
    _: KW_ONLY
    min_samples_leaf: Tunable[PositiveInt] = (1, 8)

    def _fit_candidates(self, data: TrainingSet, fold: InnerFold, grid: list[Hyperparameters]) -> Iterator[Candidate]:
        response = fold.working_residuals.response[fold.train_mask]
        weights = fold.working_residuals.weights[fold.train_mask]
        features = quantise_features(fold.concatenate_views()[fold.train_mask])
        source = SelectNode.from_sources(fold.nodes)
        forests = [
            fit_bootstrap_trees(features, response, self.n_trees, np.random.default_rng(fold.seed), weights, **params)
            for params in grid
        ]
        del features  # Otherwise the suspended generators of all folds would each keep a copy.
        for trees in forests:
            yield make_candidate(build_forest_node(source, trees), fold)

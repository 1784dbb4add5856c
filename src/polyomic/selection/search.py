"""Wrapper selectors, which search the feature subsets of a fixed size."""

from dataclasses import KW_ONLY
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy

from polyomic.parameters import PositiveInt, define_estimator
from polyomic.selection.base import SelectionTarget, Selector
from polyomic.selection.classical import rank_by_association, standardise_features

FeatureSubset = frozenset[int]

#: The search is limited to this many of the most associated features, since their Gram matrix is held for each fold.
_MIN_CANDIDATE_FEATURES = 1000
#: A heuristic, for standardised features. It keeps the fit stable with as many features as samples, and is not tuned
#: because that would multiply the cost of each evaluation.
_RIDGE_PENALTY = 10
_N_FOLDS = 3

#: Conventional settings of a genetic algorithm. Larger elites and tournaments converge faster, but lose diversity.
_N_ELITES = 2
_TOURNAMENT_SIZE = 3
_CROSSOVER_PROBABILITY = 0.8

#: Heuristics of the annealing schedule: the number of swaps that set the initial temperature, and the ratio of the
#: final temperature to it, at which the search is almost greedy.
_N_TRIAL_SWAPS = 20
_FINAL_TEMPERATURE_RATIO = 0.01


class _RidgeFold(NamedTuple):
    """The normal equations and test data of one fold, for all candidate features."""

    #: XᵀX plus the penalty, and XᵀY, of the training samples.
    gram: np.ndarray
    cross_products: np.ndarray
    #: Shapes (n_candidates, n_test_samples) and (n_test_samples, n_outputs).
    test_features: np.ndarray
    test_residuals: np.ndarray


class _SubsetSpace:
    """The subsets of `subset_size` columns of `features`, with random moves and a cached fitness.

    The fitness is minus the cross-validated squared error of a ridge regression, with the strata weighted equally.
    """

    def __init__(self, features: np.ndarray, target: SelectionTarget, subset_size: int) -> None:
        self.n_candidates = features.shape[1]
        self.subset_size = subset_size
        self.rng = target.rng
        strata = np.unique(target.task.assign_strata(target.y), return_inverse=True)[1]
        sqrt_weights = np.sqrt(len(strata) / np.bincount(strata) / (strata.max() + 1))[strata, None]
        residuals = target.compute_residuals()
        fold_ids = target.assign_folds(_N_FOLDS)
        self.folds = [
            _build_ridge_fold(features, residuals, sqrt_weights, fold_ids != fold) for fold in range(_N_FOLDS)
        ]
        self.get_fitness = cache(self._compute_fitness)

    def draw_subset(self) -> FeatureSubset:
        return frozenset(self.rng.choice(self.n_candidates, self.subset_size, replace=False).tolist())

    def swap_features(self, subset: FeatureSubset, n_swaps: int = 1) -> FeatureSubset:
        """Replace a random member of `subset` by a random non-member, `n_swaps` times."""
        for _ in range(n_swaps):
            added = int(self.rng.integers(self.n_candidates))
            while added in subset:
                added = int(self.rng.integers(self.n_candidates))
            removed = sorted(subset)[self.rng.integers(self.subset_size)]
            subset = (subset - {removed}) | {added}
        return subset

    def _compute_fitness(self, subset: FeatureSubset) -> float:
        columns = np.array(sorted(subset))
        squared_error = 0.0
        for fold in self.folds:
            # LAPACK's Cholesky solver is called directly, since SciPy's checks cost more than so small a solve.
            gram = fold.gram[columns[:, None], columns]
            coefficients = scipy.linalg.lapack.dposv(gram, fold.cross_products[columns])[1]
            squared_error += ((fold.test_features[columns].T @ coefficients - fold.test_residuals) ** 2).sum()
        return -squared_error


def _build_ridge_fold(
    features: np.ndarray, residuals: np.ndarray, sqrt_weights: np.ndarray, train_mask: np.ndarray
) -> _RidgeFold:
    train_weights = sqrt_weights[train_mask, 0] ** 2
    X = (features - np.average(features[train_mask], axis=0, weights=train_weights)) * sqrt_weights
    Y = (residuals - np.average(residuals[train_mask], axis=0, weights=train_weights)) * sqrt_weights
    gram = X[train_mask].T @ X[train_mask] + _RIDGE_PENALTY * np.eye(features.shape[1])
    return _RidgeFold(gram, X[train_mask].T @ Y[train_mask], np.ascontiguousarray(X[~train_mask].T), Y[~train_mask])


@define_estimator
class _SubsetSearch(Selector):
    """The base of selectors that keep the fittest subset that their search visits."""

    n_features: PositiveInt = 50

    def _select_features(self, values: np.ndarray, target: SelectionTarget) -> np.ndarray:
        features = standardise_features(values, target)
        candidates = rank_by_association(features, target)[: max(_MIN_CANDIDATE_FEATURES, 2 * self.n_features)]
        if len(candidates) <= self.n_features:
            return candidates
        space = _SubsetSpace(features[:, candidates].astype(float), target, self.n_features)
        history = self._search_subsets(space)
        self.fitness_ = np.array([space.get_fitness(subset) for subset in history])
        return candidates[sorted(history[self.fitness_.argmax()])]

    def _search_subsets(self, space: _SubsetSpace) -> list[FeatureSubset]:
        """Return the current subset at each step of the search."""
        raise NotImplementedError


@define_estimator
class GeneticAlgorithm(_SubsetSearch):
    """Evolve subsets of `n_features` by tournament selection, crossover and mutation, with an elite of two.

    Parameters
    ----------
    n_features : int
        The number of features to keep.
    n_subsets : int
        The size of the population.
    n_generations : int

    Attributes
    ----------
    fitness_ : ndarray of shape (n_generations + 1,)
        Each generation's best fitness. The search optimises it, so it is no estimate of performance.

    Examples
    --------
    >>> simulation = polyomic.simulate(60)
    >>> rna, label = simulation.views["mrna"], simulation.samples["label"]
    >>> polyomic.GeneticAlgorithm(10, n_generations=2).fit_transform(rna, label).shape
    (60, 10)
    """

    _: KW_ONLY
    n_subsets: PositiveInt = 50
    n_generations: PositiveInt = 30

    def _search_subsets(self, space: _SubsetSpace) -> list[FeatureSubset]:
        population = sorted((space.draw_subset() for _ in range(self.n_subsets)), key=space.get_fitness, reverse=True)
        history = [population[0]]
        for _ in range(self.n_generations):
            offspring = [self._generate_offspring(population, space) for _ in range(self.n_subsets - _N_ELITES)]
            population = sorted(population[:_N_ELITES] + offspring, key=space.get_fitness, reverse=True)
            history.append(population[0])
        return history

    def _generate_offspring(self, population: list[FeatureSubset], space: _SubsetSpace) -> FeatureSubset:
        """Return one child of `population`, which is sorted by decreasing fitness."""
        rng = space.rng
        parent_ranks = rng.integers(len(population), size=(2, _TOURNAMENT_SIZE)).min(axis=1)
        first_parent, second_parent = (population[rank] for rank in parent_ranks)
        child = first_parent
        if rng.random() < _CROSSOVER_PROBABILITY:
            shared = first_parent & second_parent
            unshared = rng.permutation(sorted(first_parent ^ second_parent))
            child = shared | set(unshared[: self.n_features - len(shared)].tolist())
        return space.swap_features(child, rng.binomial(self.n_features, 1 / self.n_features))


@define_estimator
class SimulatedAnnealing(_SubsetSearch):
    """Swap one of `n_features` at a time, accepting a worse subset by the Metropolis rule with geometric cooling.

    Parameters
    ----------
    n_features : int
        The number of features to keep.
    n_steps : int
        The number of proposed swaps.

    Attributes
    ----------
    fitness_ : ndarray of shape (n_steps + 1,)
        The fitness at each step. The search optimises it, so it is no estimate of performance.

    Examples
    --------
    >>> simulation = polyomic.simulate(60)
    >>> rna, label = simulation.views["mrna"], simulation.samples["label"]
    >>> polyomic.SimulatedAnnealing(10, n_steps=50).fit_transform(rna, label).shape
    (60, 10)
    """

    _: KW_ONLY
    n_steps: PositiveInt = 1000

    def _search_subsets(self, space: _SubsetSpace) -> list[FeatureSubset]:
        current = space.draw_subset()
        history = [current]
        trial_changes = [
            abs(space.get_fitness(space.swap_features(current)) - space.get_fitness(current))
            for _ in range(_N_TRIAL_SWAPS)
        ]
        # At this temperature, a loss of the median size is accepted with probability 1/2.
        initial_temperature = max(np.median(trial_changes), 1e-12) / np.log(2)
        for temperature in initial_temperature * np.geomspace(1, _FINAL_TEMPERATURE_RATIO, self.n_steps):
            proposal = space.swap_features(current)
            if space.get_fitness(current) - space.get_fitness(proposal) < temperature * space.rng.exponential():
                current = proposal
            history.append(current)
        return history

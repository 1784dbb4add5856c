"""The base learners of `Fusion`. None stores a training sample, and their size is bounded for any number of samples."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from polyomic.data.view import View
from polyomic.models.core.cache import CacheNamespace
from polyomic.models.core.folds import ViewBlock
from polyomic.models.core.learner import FoldEnsemble, Learner
from polyomic.models.core.screening import centre_response, compute_feature_association, select_top_features
from polyomic.models.core.search import Candidate, SearchResult, iter_search_results, select_best_candidates
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.models.solvers.boosting import fit_boosted_trees
from polyomic.models.solvers.deep_boosting import DeepBoosting
from polyomic.models.solvers.nystroem import build_kernel_block, fit_kernel_features
from polyomic.models.solvers.ridge import RIDGE_PENALTIES, fit_ridge_candidates
from polyomic.predictor.node import Node, NodeOutput
from polyomic.predictor.nodes.linear import LinearNode, SelectNode, mask_absent_samples
from polyomic.predictor.nodes.trees import TreeEnsembleNode

# These constants are heuristics that make the learners diverse, from dense to sparse; the stack then chooses among
# them. docs/methods.md describes the learners, and docs/suite.md benchmarks them as a whole.

#: A view's ridge regressions weight each feature by these powers of its association with the outcome.
_ASSOCIATION_POWERS = (0, 6)
#: They keep the features that make up this fraction of the total weight. The rest cost time and hardly contribute.
_RETAINED_WEIGHT_FRACTION = 0.95
#: The numbers of screened features for the learners that span all views.
_N_RIDGE_FEATURES = 1000
_N_BOOSTING_FEATURES = 300
#: Bounds the time of deep boosting. Each inner fold draws its own samples, so their mean uses more.
_MAX_DEEP_BOOSTING_SAMPLES = 8000
#: Deep boosting stops at the first of these that raises the validation score by less than the minimum.
_ROUND_COUNTS = range(32, 161, 32)
_MIN_BOOSTING_GAIN = 0.001
#: The penalty of the initial fit whose coefficients β weight the adaptive ridge.
_INITIAL_PENALTY = 1.0
#: The adaptive ridge weights each feature by this power of |β|.
_COEFFICIENT_POWER = 1.5
#: A prior on a ridge's penalty: the z-score by which each of `RIDGE_PENALTIES` must beat a penalty of 1. Without it, a
#: weak signal leaves the choice to noise.
_PENALTY_HANDICAPS = 0.5 * np.log10(RIDGE_PENALTIES) ** 2
#: Keeps Fisher's transform finite.
_MAX_CORRELATION = 0.999999

#: By learner and by the views that it uses.
_CANDIDATE_CACHE: CacheNamespace[tuple[BaseLearner, tuple[str, ...]], list[Candidate]] = CacheNamespace(
    "base learner candidates"
)
#: By the view's name, in a fold's cache.
_KERNEL_CANDIDATE_CACHE: CacheNamespace[str, list[Candidate]] = CacheNamespace("kernel candidates")
#: By the values that they were fitted to or computed from, which folds share unless they select or adjust features.
_KERNEL_FEATURE_CACHE: CacheNamespace[View, LinearNode] = CacheNamespace("kernel features")
_KERNEL_BLOCK_CACHE: CacheNamespace[View, ViewBlock] = CacheNamespace("kernel blocks")

type _TreeFitter = Callable[[Node, np.ndarray, np.ndarray, np.ndarray, np.random.Generator], TreeEnsembleNode]


@dataclass(frozen=True)
class BaseLearner:
    """A learner that chooses among its candidates by the out-of-fold scores."""

    #: Returns a fold's candidates, such as one for each penalty.
    fit_candidates: Callable[[InnerFold], list[Candidate]]
    #: None for a learner that uses all views.
    view: str | None = None
    #: Whether the candidates are those of `RIDGE_PENALTIES`.
    is_ridge: bool = False

    def fit_folds(self, data: TrainingSet) -> FoldEnsemble:
        """Return the mean of the folds' members at the best penalty."""
        return self.search_penalties(data).to_ensemble()

    def search_penalties(self, data: TrainingSet) -> SearchResult:
        """Return the candidates of the best penalty, without building their members."""
        candidates_by_fold = {fold: self.get_candidates(fold) for fold in data.folds if self._get_views(fold)}
        if self.is_ridge:
            return _select_ridge_penalty(data, candidates_by_fold)
        return select_best_candidates(data, len(data.folds), candidates_by_fold)

    def get_candidates(self, fold: InnerFold) -> list[Candidate]:
        """Return the cached candidates of `fold`. A study's single-view models and networks reuse many of them."""
        key = (self, self._get_views(fold))
        return fold.cache.get_or_compute(_CANDIDATE_CACHE, key, partial(self.fit_candidates, fold))

    def fix_last_candidate(self) -> BaseLearner:
        """Return the learner that always takes this one's last candidate, which is a ridge's largest penalty."""
        return BaseLearner(lambda fold: self.get_candidates(fold)[-1:], self.view)

    def _get_views(self, fold: InnerFold) -> tuple[str, ...]:
        """Return the views of `fold` that this learner uses."""
        return tuple(view for view in fold.blocks if self.view in (None, view))


@dataclass(frozen=True)
class KernelLearner:
    """A ridge regression on the Nyström features of a view's Laplacian kernel."""

    view: str

    def fit_folds(self, data: TrainingSet) -> FoldEnsemble:
        """Return the mean of the folds' members at the best penalty."""
        return self.search_penalties(data).to_ensemble()

    def search_penalties(self, data: TrainingSet) -> SearchResult:
        """Return the candidates of the best penalty, without building their members."""
        candidates_by_fold = {
            fold: fold.cache.get_or_compute(
                _KERNEL_CANDIDATE_CACHE, self.view, partial(self._fit_candidates, data, fold)
            )
            for fold in data.folds
            if self.view in fold.blocks
        }
        return _select_ridge_penalty(data, candidates_by_fold)

    def get_block(self, data: TrainingSet, fold: InnerFold) -> ViewBlock:
        """Return the cached kernel features of the view in `fold`."""
        block = fold.blocks[self.view]
        # Nuisance adjustment changes a fold's values, but not its node.
        source = data.blocks[self.view] if data.blocks[self.view].node is block.node else block
        features = data.cache.get_or_compute(
            _KERNEL_FEATURE_CACHE, source.view, partial(fit_kernel_features, source, data.groups, data.seed)
        )
        kernel_block = data.cache.get_or_compute(
            _KERNEL_BLOCK_CACHE, block.view, partial(build_kernel_block, features, block)
        )
        return replace(kernel_block, train_mask=block.train_mask)

    def _fit_candidates(self, data: TrainingSet, fold: InnerFold) -> list[Candidate]:
        block = self.get_block(data, fold)
        return fit_ridge_candidates(replace(fold, blocks={self.view: block}), SelectNode.from_sources([block.node]))


class DeepBoostingLearner:
    """Boosted trees on the covariates and the top features. Without views, they are the covariates' reference."""

    def fit_folds(self, data: TrainingSet) -> FoldEnsemble:
        """Grow the folds' ensembles in lockstep until their pooled out-of-fold scores stop improving."""
        folds = [fold for fold in data.folds if fold.blocks] or data.folds
        results = iter_search_results(
            data, len(data.folds), {fold: _iter_deep_boosting_candidates(fold) for fold in folds}
        )
        best = next(results)
        for result in results:
            gain = data.compute_validation_score(result.held_out_scores) - data.compute_validation_score(
                best.held_out_scores
            )
            if gain < _MIN_BOOSTING_GAIN:
                break
            best = result
        return best.to_ensemble()


def make_base_learners(views: Iterable[str], *, has_deep_trees: bool) -> dict[str, Learner]:
    """Return the learners by their names in `Fusion.weights_`, where `r^p` denotes the power of the association."""
    learners: dict[str, Learner] = {}
    for view in views:
        learners |= {f"{view}: ridge r^{power}": get_view_ridge_learner(view, power) for power in _ASSOCIATION_POWERS}
        learners[f"{view}: kernel ridge"] = KernelLearner(view)
    learners["reweighted ridge"] = BaseLearner(_fit_adaptive_ridge, is_ridge=True)
    learners["boosting"] = (
        DeepBoostingLearner() if has_deep_trees else make_tree_learner(fit_boosted_trees, _N_BOOSTING_FEATURES)
    )
    return learners


@cache
def get_view_ridge_learner(view: str, power: float) -> BaseLearner:
    """Return the ridge regression on `view` that weights each feature by `power` of its association.

    It is memoised because learners are cache keys, and `partial` objects compare by identity.
    """
    return BaseLearner(partial(_fit_view_ridge, view=view, power=power), view, is_ridge=True)


def make_tree_learner(fit_trees: _TreeFitter, n_features: int) -> BaseLearner:
    """Return the learner that applies `fit_trees` to the top `n_features` of all views."""
    return BaseLearner(partial(_fit_tree_candidates, fit_trees=fit_trees, n_features=n_features))


def _select_ridge_penalty(data: TrainingSet, candidates_by_fold: Mapping[InnerFold, list[Candidate]]) -> SearchResult:
    """Return the candidates of the penalty with the highest Fisher z-score, less its handicap."""
    results = list(iter_search_results(data, len(data.folds), candidates_by_fold))
    correlations = [data.compute_validation_score(result.held_out_scores) for result in results]
    z_scores = (
        np.arctanh(np.clip(correlations, -_MAX_CORRELATION, _MAX_CORRELATION)) * data.validation_mask.sum() ** 0.5
    )
    return results[np.argmax(z_scores - _PENALTY_HANDICAPS)]


def _fit_view_ridge(fold: InnerFold, view: str, power: float) -> list[Candidate]:
    source = fold.blocks[view].node
    if power == 0:
        return fit_ridge_candidates(fold, SelectNode.from_sources([source]))
    return fit_ridge_candidates(fold, _weight_features(source, compute_feature_association(fold, view), power))


def _fit_adaptive_ridge(fold: InnerFold) -> list[Candidate]:
    """Refit the top features, weighted by the coefficients of an initial ridge regression."""
    top_features = select_top_features(fold, _N_RIDGE_FEATURES)
    initial_fit = fit_ridge_candidates(fold, top_features, np.array([_INITIAL_PENALTY]))[0].build_member()
    assert isinstance(initial_fit, LinearNode)
    coefficients = [
        weights[columns] for weights, columns in zip(initial_fit.weights, top_features.columns, strict=True)
    ]
    scale = np.linalg.norm(np.vstack(coefficients), axis=1) ** (_COEFFICIENT_POWER / 2)
    return fit_ridge_candidates(fold, replace(top_features, scale=scale / max(scale.max(), 1e-30)))


def _iter_deep_boosting_candidates(fold: InnerFold) -> Iterator[Candidate]:
    """Boost on the covariates and the top features, and yield a candidate for each of `_ROUND_COUNTS`."""
    covariate_model = fold.working_residuals.covariate_model
    covariate_columns = np.flatnonzero(~covariate_model.node.is_hinge)
    source = SelectNode((covariate_model.node,), (covariate_columns,))
    values, present_mask = covariate_model.design[:, 1 + covariate_columns], np.ones(len(fold.train_mask), dtype=bool)
    if fold.blocks:
        top_features = select_top_features(fold, _N_BOOSTING_FEATURES)
        top_values, present_mask = fold.evaluate_node(top_features)
        source = SelectNode((*source.sources, *top_features.sources), (*source.columns, *top_features.columns))
        values = np.hstack([values, top_values], dtype=np.float32)
        del top_values  # The folds' generators are all alive at once.
    train_mask = fold.train_mask & present_mask
    response, weights = centre_response(fold, train_mask)
    drawn = np.random.default_rng(fold.seed).permutation(len(weights))[:_MAX_DEEP_BOOSTING_SAMPLES]
    boosting = DeepBoosting(
        source, values[np.flatnonzero(train_mask)[drawn]], response[drawn], weights[drawn], fold.seed
    )
    values = values[~fold.train_mask]

    def build_member(n_rounds: int) -> Node:
        trees = boosting.build_node(n_rounds)
        return mask_absent_samples(trees) if fold.blocks else trees

    for n_rounds, scores in zip(_ROUND_COUNTS, boosting.iter_scores(values, _ROUND_COUNTS), strict=True):
        yield Candidate(scores * present_mask[~fold.train_mask, None], partial(build_member, n_rounds))


def _fit_tree_candidates(fold: InnerFold, fit_trees: _TreeFitter, n_features: int) -> list[Candidate]:
    """Fit one tree ensemble to the top `n_features`, on the training samples that have at least one view."""
    top_features = select_top_features(fold, n_features)
    values, present_mask = fold.evaluate_node(top_features)
    train_mask = fold.train_mask & present_mask
    response, weights = centre_response(fold, train_mask)
    trees = fit_trees(top_features, values[train_mask], response, weights, np.random.default_rng(fold.seed))
    held_out = NodeOutput(values[~fold.train_mask], present_mask[~fold.train_mask])
    held_out_scores = trees.compute_output([held_out]) * held_out.present_mask[:, None]
    return [Candidate(held_out_scores, partial(mask_absent_samples, trees))]


def _weight_features(source: Node, associations: np.ndarray, power: float) -> SelectNode:
    """Weight the features by `associations ** power` in the linear kernel, and drop those of negligible weight."""
    weights = (associations / max(associations.max(), 1e-30)) ** power + 1e-30
    order = np.argsort(-weights)
    n_retained = int(np.searchsorted(np.cumsum(weights[order]), _RETAINED_WEIGHT_FRACTION * weights.sum())) + 1
    columns = np.sort(order[:n_retained])
    return SelectNode((source,), (columns,), np.sqrt(weights[columns]))

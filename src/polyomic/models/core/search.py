"""Grid search over hyperparameters by pooled out-of-fold scores."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from polyomic.models.core.base import Hyperparameters, Model
from polyomic.models.core.learner import FoldEnsemble
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.linear import build_fold_mean


class Candidate(NamedTuple):
    """The fit of one grid point in one inner fold."""

    #: Of shape (n_held_out, n_outputs).
    held_out_scores: np.ndarray
    #: Builds the fold's ensemble member. That can be expensive, so it is deferred until the candidate is selected.
    build_member: Callable[[], Node | FoldEnsemble]

    def to_ensemble(self) -> FoldEnsemble:
        """Build the member, and return it as an ensemble of one."""
        member = self.build_member()
        return member if isinstance(member, FoldEnsemble) else FoldEnsemble(member)


def make_candidate(member: Node | FoldEnsemble, fold: InnerFold) -> Candidate:
    """Return the candidate of a `member` that is already built, by scoring the held-out samples of `fold`."""
    score_node = member.score_node if isinstance(member, FoldEnsemble) else member
    return Candidate(fold.evaluate_node(score_node).values[~fold.train_mask], lambda: member)


@dataclass(frozen=True)
class SearchResult:
    """The candidates of one grid point across the inner folds."""

    grid_index: int
    candidates: tuple[Candidate, ...]
    #: The candidates' pooled scores, of shape (n_samples, n_outputs).
    held_out_scores: np.ndarray
    #: Includes folds without a candidate, which contribute a score of 0.
    n_folds: int

    def to_ensemble(self) -> FoldEnsemble:
        """Return the mean of the members, with the outputs and details of the first."""
        members = [candidate.to_ensemble() for candidate in self.candidates]
        score_node = build_fold_mean([member.score_node for member in members], self.n_folds)
        return replace(members[0], score_node=score_node, held_out_scores=self.held_out_scores)


def select_best_candidates(
    data: TrainingSet, n_folds: int, candidates_by_fold: Mapping[InnerFold, Iterable[Candidate]]
) -> SearchResult:
    """Return the grid point with the highest validation score."""
    results = iter_search_results(data, n_folds, candidates_by_fold)
    return max(results, key=lambda result: data.compute_validation_score(result.held_out_scores))


def iter_search_results(
    data: TrainingSet, n_folds: int, candidates_by_fold: Mapping[InnerFold, Iterable[Candidate]]
) -> Iterator[SearchResult]:
    """Yield each grid point. The folds' iterables advance in lockstep, so only the current one is in memory."""
    for grid_index, candidates in enumerate(zip(*candidates_by_fold.values(), strict=True)):
        held_out_scores = np.zeros_like(data.working_residuals.offset)
        for fold, candidate in zip(candidates_by_fold, candidates, strict=True):
            held_out_scores[~fold.train_mask] = candidate.held_out_scores
        yield SearchResult(grid_index, candidates, held_out_scores, n_folds)


class GridSearchModel(Model):
    """A model that fits every grid point in the inner folds, and stores the best as `best_params_`."""

    #: Whether to refit the best grid point to all samples instead of averaging the folds' members.
    #: That gives one set of coefficients or loadings to interpret.
    _refit: ClassVar[bool] = False

    def _fit_candidates(self, data: TrainingSet, fold: InnerFold, grid: list[Hyperparameters]) -> Iterator[Candidate]:
        """Yield one candidate for each element of `grid`, in order."""
        raise NotImplementedError

    def _fit_folds(self, data: TrainingSet, folds: list[InnerFold]) -> FoldEnsemble:
        grid = self._build_grid()
        candidates_by_fold = {fold: self._fit_candidates(data, fold, grid) for fold in folds if fold.blocks}
        result = select_best_candidates(data, len(folds), candidates_by_fold)
        best_params = grid[result.grid_index]
        if self._refit and not data.holdout and data.full_fold.blocks:
            ensemble = next(self._fit_candidates(data, data.full_fold, [best_params])).to_ensemble()
        else:
            ensemble = result.to_ensemble()
        details = ensemble.details | {"best_params_": best_params}
        return replace(ensemble, held_out_scores=result.held_out_scores, details=details)

"""Detection of single rows of a view that match another sample far better than their label, or match no sample.

A relabelling is reported if its log-likelihood ratio exceeds the prior log-odds against it. The priors are heuristics,
chosen on the planted swaps of `benchmarks/identity.py`: higher ones flag fewer sound samples, and miss more swaps.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from polyomic.analysis.qc.identity.concordance import ViewConcordance

#: The assignment problem is cubic, so it includes only this many samples: those whose views agree least.
_MAX_CANDIDATE_SAMPLES = 1500
#: The size of the subsample on which power is estimated.
_MAX_POWER_SAMPLES = 200
#: The prior log-odds against a wrong label. The choice of the right one costs a further log(n_samples).
_LABEL_PRIOR_LOG_ODDS = 4
#: The prior log-odds against a failed assay, and so the most that a row's poor match can count towards a swap.
_ASSAY_PRIOR_LOG_ODDS = 6
#: In reassignment costs: the median log ratio that a view needs before any row is reported as matching no sample, and
#: how far below 0 that row's log ratio must be.
_MIN_CONCORDANCE_COST_RATIO = 2
_MIN_UNMATCHED_COST_RATIO = 4
#: Rules out a reassignment between samples of one subject, which cannot be distinguished.
_FORBIDDEN_GAIN = -1e6

#: The concordance of each pair of related views, by their names.
ViewConcordances = Mapping[tuple[str, str], ViewConcordance]


class Mismatch(NamedTuple):
    """Rows of a view that appear to be mislabelled."""

    view: str
    #: The sample indices that the rows are labelled with.
    rows: np.ndarray
    #: For each, the index of the sample that it matches, or -1 for none.
    matched_rows: np.ndarray
    #: The strength of the evidence: log-odds, or a z-score for a shift.
    score: float

    @property
    def involved_rows(self) -> set[int]:
        return {*self.rows, *self.matched_rows} - {-1}


def find_mismatches(concordances: ViewConcordances, groups: np.ndarray) -> Iterator[list[Mismatch]]:
    """Yield each labelling error, as one `Mismatch` for each view that may be at fault. `groups` are subject codes."""
    agreement = np.sum([np.minimum(concordance.self_log_ratios, 0) for concordance in concordances.values()], axis=0)
    candidates = np.sort(np.argsort(agreement, kind="stable")[:_MAX_CANDIDATE_SAMPLES])
    matrix = _MatchMatrix.from_concordances(concordances, candidates, groups)
    cohort_rows = np.append(candidates, -1)
    for search in (matrix.find_reassignments, matrix.find_swaps, matrix.find_unmatched_rows):
        for mismatches in matrix.resolve_mismatches(search):
            yield [
                mismatch._replace(rows=cohort_rows[mismatch.rows], matched_rows=cohort_rows[mismatch.matched_rows])
                for mismatch in mismatches
            ]


def estimate_swap_detection_power(
    concordances: ViewConcordances, view: str, present: np.ndarray, groups: np.ndarray
) -> float:
    """Return the fraction of the possible swaps in `view`, between different subjects, that would be detected.

    `present` masks the samples that have the view, and `groups` are subject codes.
    """
    rows = np.flatnonzero(present)[:: present.sum() // _MAX_POWER_SAMPLES + 1]
    view_concordances = {pair: concordance for pair, concordance in concordances.items() if view in pair}
    matrix = _MatchMatrix.from_concordances(view_concordances, rows, groups)
    match_scores = matrix.compute_match_scores(view)
    gains = match_scores.diagonal()[:, None] - np.maximum(match_scores, -_ASSAY_PRIOR_LOG_ODDS)
    is_detected = gains + gains.T > matrix.compute_swap_cost(view)
    return float(np.mean(is_detected[~matrix.same_subject_mask]))


@dataclass
class _MatchMatrix:
    """The log-likelihood ratios among a subset of the samples. Its indices refer to that subset."""

    #: For each pair of related views, rows of the first × rows of the second.
    log_ratios: dict[tuple[str, str], np.ndarray]
    median_log_ratios: dict[tuple[str, str], float]
    same_subject_mask: np.ndarray
    #: The prior log-odds against one row belonging to one particular other sample.
    reassignment_cost: float

    @classmethod
    def from_concordances(cls, concordances: ViewConcordances, rows: np.ndarray, groups: np.ndarray) -> _MatchMatrix:
        return cls(
            log_ratios={pair: concordance.compute_log_ratios(rows) for pair, concordance in concordances.items()},
            median_log_ratios={pair: concordance.median_log_ratio for pair, concordance in concordances.items()},
            same_subject_mask=groups[rows, None] == groups[rows],
            reassignment_cost=np.log(len(groups)) + _LABEL_PRIOR_LOG_ODDS,
        )

    def compute_match_scores(self, view: str) -> np.ndarray:
        """Return the log ratios of the rows of `view` × the samples, summed over the related views.

        The other views are partly redundant, so the k-th most closely related has weight 1 / k.
        """
        pairs = [pair for pair in self.log_ratios if view in pair]
        pairs.sort(key=lambda pair: -self.median_log_ratios[pair])
        weighted = [self._get_oriented_log_ratios(pair, view) / rank for rank, pair in enumerate(pairs, start=1)]
        return np.sum(weighted, axis=0)

    def compute_swap_cost(self, view: str) -> float:
        """Return the prior log-odds against a particular swap in `view`.

        A swap chooses one partner, and so costs less than two reassignments. Weakly related views get no such
        discount, because two noisy rows often match each other there by chance.
        """
        if self._get_best_median_log_ratio(view) > self.reassignment_cost - _LABEL_PRIOR_LOG_ODDS / 2:
            return self.reassignment_cost + _ASSAY_PRIOR_LOG_ODDS
        return 2 * self.reassignment_cost

    def find_reassignments(self, view: str) -> Iterator[Mismatch]:
        """Yield the cycles of the optimal linear assignment of rows to samples, then copies of other samples."""
        match_scores = self.compute_match_scores(view)
        gains = self._compute_reassignment_gains(match_scores) - self.reassignment_cost
        np.fill_diagonal(gains, 0)
        rows, assigned = scipy.optimize.linear_sum_assignment(gains, maximize=True)
        assignment = scipy.sparse.coo_array((np.ones(len(rows)), (rows, assigned)))
        cycle_ids = scipy.sparse.csgraph.connected_components(assignment, directed=False)[1]
        for cycle_id in np.unique(cycle_ids[rows != assigned]):
            cycle = rows[cycle_ids == cycle_id]
            yield Mismatch(view, cycle, assigned[cycle], gains[cycle, assigned[cycle]].sum())
        is_copy = (rows == assigned) & (match_scores.diagonal() < 0) & (gains.max(axis=1) > self.reassignment_cost)
        for row in rows[is_copy]:
            yield Mismatch(view, rows[[row]], gains[[row]].argmax(axis=1), gains[row].max())

    def find_swaps(self, view: str) -> Iterator[Mismatch]:
        """Yield the pairs of rows that are each other's best match, and gain more than the cost of a swap."""
        gains = self._compute_reassignment_gains(self.compute_match_scores(view))
        gains = gains + gains.T - self.compute_swap_cost(view)
        best_matches = gains.argmax(axis=1)
        is_mutual = best_matches[best_matches] == np.arange(len(best_matches))
        for row in np.flatnonzero((gains.max(axis=1) > 0) & is_mutual):
            partner = best_matches[row]
            if row < partner:
                yield Mismatch(view, np.array([row, partner]), np.array([partner, row]), gains[row, partner])

    def find_unmatched_rows(self, view: str) -> Iterator[Mismatch]:
        """Yield the rows that strongly contradict their label, if `view` is closely related to another."""
        if self._get_best_median_log_ratio(view) > _MIN_CONCORDANCE_COST_RATIO * self.reassignment_cost:
            self_scores = self.compute_match_scores(view).diagonal()
            for row in np.flatnonzero(self_scores < -_MIN_UNMATCHED_COST_RATIO * self.reassignment_cost):
                yield Mismatch(view, np.array([row]), np.array([-1]), -self_scores[row])

    def resolve_mismatches(self, search: Callable[[str], Iterator[Mismatch]]) -> Iterator[list[Mismatch]]:
        """Run `search` on every view until it finds nothing, and attribute each error greedily.

        An error in one view also appears in the views related to it. It is attributed to the view with the highest
        score, and any within `_LABEL_PRIOR_LOG_ODDS` of that. Their rows are then zeroed in `log_ratios`.
        """
        views = sorted({view for pair in self.log_ratios for view in pair})
        while mismatches := [mismatch for view in views for mismatch in search(view)]:
            mismatches.sort(key=lambda mismatch: -mismatch.score)
            resolved_rows: set[int] = set()
            for strongest in mismatches:
                rows = strongest.involved_rows
                if not resolved_rows.isdisjoint(rows):
                    continue
                resolved_rows |= rows
                min_score = strongest.score - _LABEL_PRIOR_LOG_ODDS
                attributed = [other for other in mismatches if other.involved_rows == rows and other.score > min_score]
                for mismatch in attributed:
                    self._exclude_mismatch(mismatch)
                yield attributed

    def _compute_reassignment_gains(self, match_scores: np.ndarray) -> np.ndarray:
        """Return the gain in log-likelihood from assigning each row to each sample."""
        current_scores = np.maximum(match_scores.diagonal(), -_ASSAY_PRIOR_LOG_ODDS)
        return np.where(self.same_subject_mask, _FORBIDDEN_GAIN, match_scores - current_scores[:, None])

    def _exclude_mismatch(self, mismatch: Mismatch) -> None:
        for pair in self.log_ratios:
            if mismatch.view in pair:
                self._get_oriented_log_ratios(pair, mismatch.view)[mismatch.rows] = 0

    def _get_best_median_log_ratio(self, view: str) -> float:
        return max(median for pair, median in self.median_log_ratios.items() if view in pair)

    def _get_oriented_log_ratios(self, pair: tuple[str, str], view: str) -> np.ndarray:
        """Return the log ratios of `pair` with `view` along the rows, without copying them."""
        return self.log_ratios[pair] if view == pair[0] else self.log_ratios[pair].T

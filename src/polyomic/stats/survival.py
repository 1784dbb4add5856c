"""Life tables, non-parametric survival estimators and risk sets. Censoring at the time of an event comes after it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from polyomic.data.outcome import get_entry_times, get_time_and_event, has_competing_field

#: Survival is estimated while this many samples are at risk. The value is a heuristic: other steps are mostly noise,
#: and under delayed entry one early event could otherwise end the curve at 0.
MIN_SAMPLES_AT_RISK = 5
#: Under delayed entry a risk set's total is a difference of sums, so a smaller fraction of them is rounding error.
_MIN_RISK_SET_FRACTION = 1e-10


@dataclass(frozen=True)
class StepFunction:
    """A right-continuous step function that starts at 1 and takes each of `values` from its time in `times` on."""

    times: np.ndarray
    values: np.ndarray

    def evaluate_at(self, times: np.ndarray | float) -> np.ndarray:
        """Return the values at `times`, including any step there."""
        return np.append(1.0, self.values)[np.searchsorted(self.times, times, side="right")]

    def evaluate_before(self, times: np.ndarray) -> np.ndarray:
        """Return the left limits at `times`."""
        return np.append(1.0, self.values)[np.searchsorted(self.times, times, side="left")]


@dataclass(frozen=True)
class FollowUp:
    """Each sample's follow-up time, and masks of the samples with the event and with a competing event."""

    time: np.ndarray
    event: np.ndarray
    competing: np.ndarray
    #: Under delayed entry, the time after which each sample is at risk.
    entry: np.ndarray | None = None

    @classmethod
    def from_outcome(cls, y: np.ndarray) -> Self:
        """Unpack a structured array such as `survival_outcome` returns."""
        time, event = get_time_and_event(y)
        return cls(time, event, y["competing"] if has_competing_field(y) else np.zeros_like(event), get_entry_times(y))

    def __getitem__(self, rows: np.ndarray) -> FollowUp:
        entry = None if self.entry is None else self.entry[rows]
        return FollowUp(self.time[rows], self.event[rows], self.competing[rows], entry)

    @cached_property
    def start_time(self) -> float:
        """The time by which `MIN_SAMPLES_AT_RISK` samples have entered, on reaching which survival is conditional.

        Without delayed entry it is -inf, so that events at time 0 count.
        """
        return -np.inf if self.entry is None else float(np.sort(self.entry)[:MIN_SAMPLES_AT_RISK].max(initial=0))

    @cached_property
    def counted_event(self) -> np.ndarray:
        """A mask of the events from which survival is estimated, which are those after `start_time`."""
        return self.event & (self.time > self.start_time)

    @cached_property
    def life_table(self) -> LifeTable:
        return self.build_life_table()

    def build_life_table(self, weights: np.ndarray | None = None) -> LifeTable:
        """Return the life table in which each sample counts by its positive weight."""
        weights = np.ones(len(self.time), dtype=int) if weights is None else weights
        times, time_indices = np.unique(self.time, return_inverse=True)
        n_exits = np.bincount(time_indices, weights).astype(weights.dtype)
        n_at_risk = np.cumsum(n_exits[::-1])[::-1]
        if self.entry is not None:
            # The maximum only removes rounding error.
            n_at_risk = np.maximum(n_at_risk - _sum_weights_from(self.entry, weights, times, "left"), n_exits)
        n_events, n_competing = (
            np.bincount(time_indices, weights * mask) for mask in (self.counted_event, self.competing)
        )
        return LifeTable(times, n_at_risk, n_events, n_competing, n_censored=n_exits - n_events - n_competing)

    def estimate_observation_probability(self, weights: np.ndarray | None = None) -> StepFunction:
        """Return the probability that an event-free sample is under observation: entered, and not yet censored.

        Under delayed entry it is the number at risk divided by the survival (Geskus, 2011), up to a factor by which
        its inverses sum to the total of `weights` over the cases and the controls at any time.
        """
        life_table = self.build_life_table(weights)
        if self.entry is None:
            return life_table.estimate_censoring_survival()
        weights = np.ones(len(self.time)) if weights is None else weights
        times = np.union1d(self.entry, self.time)
        n_later, n_unentered = (_sum_weights_from(ends, weights, times, "right") for ends in (self.time, self.entry))
        n_survivors = weights.sum() * life_table.estimate_survival().evaluate_at(times)
        return StepFunction(times, (n_later - n_unentered) / np.where(n_survivors > 0, n_survivors, np.inf))

    def estimate_entry_distribution(self, weights: np.ndarray | None = None) -> StepFunction:
        """Return the population's distribution of entry times, relative to its value at the median event time.

        An entry is seen only if follow-up lasts until then, so each counts by the inverse of that probability.
        """
        if self.entry is None or not self.event.any():
            return StepFunction(np.empty(0), np.empty(0))
        exits = replace(self, event=np.ones_like(self.event))
        probabilities = exits.build_life_table(weights).estimate_survival().evaluate_at(self.entry)
        masses = (1 if weights is None else weights) / np.maximum(probabilities, _MIN_RISK_SET_FRACTION)
        times, time_indices = np.unique(self.entry, return_inverse=True)
        total = masses[self.entry < np.median(self.time[self.event])].sum()
        return StepFunction(times, np.bincount(time_indices, masses).cumsum() / total)

    def estimate_robust_survival_variance(self, weights: np.ndarray) -> np.ndarray:
        """Return the infinitesimal jackknife variance of the weighted survival estimate, at each distinct time.

        A sample's influence at time t is the product of three functions of t with three numbers that change only at
        its entry and its exit. So the sum of the squares is a quadratic form in cumulative sums.
        """
        table = self.build_life_table(weights)
        incidence = 1 - table.estimate_survival().values
        n_failures = table.n_events + table.n_competing
        n_remaining = table.n_at_risk - n_failures
        # The effects of one failure, and further of one event, on the two sums whose difference is the influence.
        failure_terms = np.array([incidence, np.ones_like(incidence)]) / np.where(n_remaining > 0, n_remaining, np.inf)
        event_terms = np.array([table.overall_survival_before / table.n_at_risk, np.zeros_like(incidence)])
        increments = (failure_terms * n_failures + event_terms * table.n_events) / table.n_at_risk
        compensators = np.cumulative_sum(increments, axis=1, include_initial=True)

        exits = table.times.searchsorted(self.time)
        entries = np.zeros_like(exits) if self.entry is None else table.times.searchsorted(self.entry, side="right")
        jumps = (
            failure_terms[:, exits] * (self.counted_event | self.competing) + event_terms[:, exits] * self.counted_event
        )
        state_at_risk = np.vstack([compensators[:, entries], np.ones(len(exits))]) * weights
        final_sums = jumps - compensators[:, exits + 1] + compensators[:, entries]
        state_after_exit = np.vstack([final_sums, np.zeros(len(exits))]) * weights
        changes = np.zeros((len(incidence), 3, 3))
        for indices, state, sign in (
            (entries, state_at_risk, 1),
            (exits, state_at_risk, -1),
            (exits, state_after_exit, 1),
        ):
            np.add.at(changes, indices, sign * np.einsum("in,jn->nij", state, state))
        basis = np.array([np.ones_like(incidence), -incidence, incidence * compensators[1, 1:] - compensators[0, 1:]])
        return np.maximum(np.einsum("it,tij,jt->t", basis, changes.cumsum(axis=0), basis), 0)


@dataclass(frozen=True)
class LifeTable:
    """Counts at each distinct follow-up time."""

    times: np.ndarray
    n_at_risk: np.ndarray
    n_events: np.ndarray
    n_competing: np.ndarray
    n_censored: np.ndarray

    def estimate_censoring_survival(self) -> StepFunction:
        """Return the reverse Kaplan-Meier estimate of the probability of remaining uncensored."""
        n_exposed = self.n_at_risk - self.n_events - self.n_competing
        return StepFunction(self.times, np.cumprod(1 - self.n_censored / np.where(n_exposed > 0, n_exposed, 1)))

    def estimate_survival(self) -> StepFunction:
        """Return 1 minus the Aalen-Johansen cumulative incidence. Without competing events, that is Kaplan-Meier."""
        return StepFunction(self.times, 1 - np.cumsum(self.overall_survival_before * self.n_events / self.n_at_risk))

    def estimate_survival_variance(self) -> np.ndarray:
        """Return the delta-method variance of `estimate_survival` at each time.

        Without competing events, that is Greenwood's formula.
        """
        n_failures = self.n_events + self.n_competing
        incidence = 1 - self.estimate_survival().values
        greenwood_terms = n_failures / (self.n_at_risk * np.maximum(self.n_at_risk - n_failures, 1))
        cross_terms = self.overall_survival_before * self.n_events / self.n_at_risk**2
        direct_terms = cross_terms * self.overall_survival_before * (1 - self.n_events / self.n_at_risk)
        # Sums over the earlier times of the incidence since then, and of its square, expanded into cumulative sums.
        linear = incidence * np.cumsum(cross_terms) - np.cumsum(cross_terms * incidence)
        quadratic = incidence**2 * np.cumsum(greenwood_terms) - 2 * incidence * np.cumsum(greenwood_terms * incidence)
        quadratic += np.cumsum(greenwood_terms * incidence**2)
        return np.maximum(np.cumsum(direct_terms) + quadratic - 2 * linear, 0)

    @property
    def overall_survival_before(self) -> np.ndarray:
        """The Kaplan-Meier probability of no event of either type, just before each time."""
        hazards = (self.n_events + self.n_competing) / self.n_at_risk
        return np.cumulative_prod(1 - hazards, include_initial=True)[:-1]


class RiskSets:
    """Sums over risk sets in linear time, for values of shape (..., n_samples).

    `target` is from `SurvivalTask.encode_target`. As in the Fine-Gray model, a sample stays at risk after a
    competing event, weighted by the conditional probability that it would still be uncensored. Under delayed entry,
    the sums over the samples that have yet to enter are subtracted.
    """

    def __init__(self, target: np.ndarray) -> None:
        time = target[:, 0]
        self._order = np.argsort(time)
        ascending = time[self._order]
        self._n_earlier, self._n_later = np.empty((2, len(time)), dtype=int)
        self._n_earlier[self._order] = ascending.searchsorted(ascending, side="left")
        self._n_later[self._order] = len(time) - ascending.searchsorted(ascending, side="right")
        self.has_delayed_entry = target.shape[1] == 3
        self._competing_columns = target[:, 2 + self.has_delayed_entry :].T
        if self.has_delayed_entry:
            entry = target[:, 2]
            self._latest_entries = np.argsort(-entry)
            self._n_unentered = len(time) - entry[self._latest_entries[::-1]].searchsorted(time, side="left")
            self._n_exits_by_entry = ascending.searchsorted(entry, side="right")

    def sum_over_risk_set(self, values: np.ndarray) -> np.ndarray:
        """Return for each sample the sum of `values` over the samples at risk at its time."""
        total = self._sum_latest(values, len(self._order) - self._n_earlier)
        if self.has_delayed_entry:
            total -= _sum_leading(values, self._latest_entries, self._n_unentered)
        if len(self._competing_columns):
            competing, censoring_survival = self._competing_columns
            total += censoring_survival * self._sum_earliest(values * competing / censoring_survival, self._n_earlier)
        return total

    def sum_over_times_at_risk(self, values: np.ndarray) -> np.ndarray:
        """Return for each sample the sum of `values` over the samples at whose times it is at risk."""
        total = self.sum_until_exit(values)
        if self.has_delayed_entry:
            total -= self._sum_earliest(values, self._n_exits_by_entry)
        if len(self._competing_columns):
            competing, censoring_survival = self._competing_columns
            total += competing / censoring_survival * self._sum_latest(values * censoring_survival, self._n_later)
        return total

    def sum_until_exit(self, values: np.ndarray) -> np.ndarray:
        """Return for each sample the sum of `values` over the samples whose time is not later."""
        return self._sum_earliest(values, len(self._order) - self._n_later)

    def _sum_earliest(self, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return for each of `counts` the sum of `values` over that many samples with the earliest times."""
        return _sum_leading(values, self._order, counts)

    def _sum_latest(self, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return for each of `counts` the sum of `values` over that many samples with the latest times."""
        return _sum_leading(values, self._order[::-1], counts)


def compute_breslow_terms(risk_sets: RiskSets, risk: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the total relative `risk` in each sample's risk set, and its Breslow cumulative baseline hazard."""
    total_risk = risk_sets.sum_over_risk_set(risk)
    if risk_sets.has_delayed_entry:
        total_risk = np.maximum(total_risk, _MIN_RISK_SET_FRACTION * risk.sum(axis=-1, keepdims=True))
    total_risk = np.where(total_risk > 0, total_risk, 1)
    return total_risk, risk_sets.sum_over_times_at_risk(events / total_risk)


def reweight_survival_target(target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `target` with any probabilities of being uncensored estimated under the sampling `weights`."""
    if target.shape[1] < 4:
        return target
    time, event, competing = target.T[:3]
    censoring_survival = FollowUp(time, event > 0, competing > 0).estimate_observation_probability(weights)
    return np.column_stack([target[:, :3], censoring_survival.evaluate_before(time)])


def _sum_leading(values: np.ndarray, order: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return for each of `counts` the sum of `values` over that many samples from the start of `order`."""
    # Indexing would return a transposed layout, in which every later pass over the samples is slow.
    return np.cumsum(values.take(order, axis=-1), axis=-1).take(counts - 1, axis=-1) * (counts > 0)


def _sum_weights_from(
    values: np.ndarray, weights: np.ndarray, thresholds: np.ndarray, side: Literal["left", "right"]
) -> np.ndarray:
    """Return for each of `thresholds` the total weight of the larger `values`, and with "left" of the equal ones."""
    order = np.argsort(values)
    return _sum_leading(weights, order[::-1], len(values) - values[order].searchsorted(thresholds, side))

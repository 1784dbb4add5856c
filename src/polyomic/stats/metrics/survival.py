"""Metrics and curves of survival predictions, with inverse probability of censoring weighting (IPCW)."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from polyomic.data.outcome import has_competing_field, survival_outcome
from polyomic.stats.case_mix import balance_strata
from polyomic.stats.metrics.base import (
    Metric,
    Scorer,
    compute_calibration_bins,
    compute_stratified_ratio,
    get_comparison_codes,
    get_fold_codes,
    get_sample_weights,
    get_sampling_weights,
    is_first_repeat,
    standardise_within_strata,
)
from polyomic.stats.metrics.binary import BinaryPredictions, count_case_control_pairs
from polyomic.stats.metrics.influence import InfluenceStatistic, average_over_samples
from polyomic.stats.survival import MIN_SAMPLES_AT_RISK, FollowUp, LifeTable, StepFunction
from polyomic.stats.tasks.links import HIGH_RISK, RISK_GROUPS, Link, PredictionColumns, SurvivalLink
from polyomic.stats.tasks.survival import choose_evaluation_horizons

#: The normal quantile of a 95% confidence band.
_CONFIDENCE_BAND_Z = 1.96
#: Heuristic floor of the entry distribution in Harrell's C, so that no early event outweighs five at the median time.
#: A lower one removes a little more bias, and lets a few events dominate the variance.
_MIN_ENTRY_PROBABILITY = 0.2


@dataclass(frozen=True)
class SurvivalScorer(Scorer):
    """The scorer of survival predictions. A sample with a competing event remains a control."""

    task_name: ClassVar = SurvivalLink.task_name
    sklearn_score: ClassVar = "c_index"
    metrics: ClassVar = {
        "c_index": Metric("Harrell's C", 0, 1, chance_level=0.5),
        "uno_c": Metric("Uno's C", 0, 1, chance_level=0.5),
        "time_auc": Metric("Time-dependent AUC", 0, 1, chance_level=0.5),
        "integrated_brier": Metric("Integrated Brier score", 0, np.inf, higher_is_better=False),
    }

    #: Every model is scored at the `horizons` of this link.
    link: SurvivalLink
    #: The probability of being under observation, that is, entered and uncensored. Its inverse weights the samples.
    censoring_survival: StepFunction
    #: The cohort's `FollowUp.start_time`, until which events get no weight.
    start_time: float
    #: From `FollowUp.estimate_entry_distribution`. Without delayed entry it is 1.
    entry_distribution: StepFunction

    @classmethod
    def from_outcome(cls, link: Link, y: np.ndarray) -> Self:
        assert isinstance(link, SurvivalLink)
        follow_up = FollowUp.from_outcome(y)
        if follow_up.event.any():
            link = replace(link, horizons=choose_evaluation_horizons(follow_up.time, follow_up.event))
        return cls._from_follow_up(link, follow_up, None)

    @classmethod
    def _from_follow_up(cls, link: SurvivalLink, follow_up: FollowUp, weights: np.ndarray | None) -> Self:
        observation_probability = follow_up.estimate_observation_probability(weights)
        return cls(link, observation_probability, follow_up.start_time, follow_up.estimate_entry_distribution(weights))

    def reweight(self, y: np.ndarray, weights: np.ndarray | None) -> Self:
        return self._from_follow_up(self.link, FollowUp.from_outcome(y), weights)

    def compute_population_weights(self, table: pd.DataFrame) -> np.ndarray | None:
        """Under delayed entry, the samples are survivors, so they are weighted as cases or controls at the horizon."""
        if "entry" not in table:
            return get_sampling_weights(table)
        return self.compute_entry_weights(FollowUp.from_outcome(self.get_outcome(table))) * get_sample_weights(table)

    def compute_entry_weights(self, follow_up: FollowUp) -> np.ndarray:
        """Return the factor of `compute_population_weights` that corrects for delayed entry, or ones without it."""
        if follow_up.entry is None:
            return np.ones(len(follow_up.time))
        return np.sum(self.compute_ipcw_weights(follow_up, np.array([self.link.horizon])), axis=0)[0]

    def build_prediction_table(
        self,
        y: np.ndarray,
        link: Link,
        scores: np.ndarray,
        has_view: pd.DataFrame | None = None,
        **leading_columns: object,
    ) -> pd.DataFrame:
        """Return the prediction table, with survival probabilities at this scorer's horizons."""
        assert isinstance(link, SurvivalLink)
        link = replace(link, horizons=self.link.horizons)
        return super().build_prediction_table(y, link, scores, has_view, **leading_columns)

    def build_outcome_columns(self, y: np.ndarray) -> PredictionColumns:
        follow_up = FollowUp.from_outcome(y)
        columns = {"time": follow_up.time, "event": follow_up.event.astype(int)}
        if has_competing_field(y):
            columns["competing"] = follow_up.competing.astype(int)
        if follow_up.entry is not None:
            columns["entry"] = follow_up.entry
        return columns

    def get_outcome(self, table: pd.DataFrame) -> np.ndarray:
        return survival_outcome(table["time"], table["event"], table.get("competing"), table.get("entry"))

    def compute_metrics(self, table: pd.DataFrame) -> dict[str, InfluenceStatistic]:
        """Return Harrell's and Uno's C, the mean cumulative/dynamic AUC, and the integrated Brier score."""
        y = self.get_outcome(table)
        follow_up = FollowUp.from_outcome(y)
        codes = get_comparison_codes(table)
        weights = get_sample_weights(table)
        risk = table["risk"].to_numpy()
        horizons = self.link.horizons
        case_weights, control_weights = self.compute_ipcw_weights(follow_up, horizons)
        exit_weights = self._compute_exit_weights(follow_up)

        def count_uno_pairs(rows: np.ndarray) -> np.ndarray:
            return count_concordant_pairs(follow_up[rows], risk[rows], exit_weights[rows], horizons[-1], weights[rows])

        def count_pairs_by_horizon(rows: np.ndarray) -> np.ndarray:
            by_horizon = zip(
                case_weights[:, rows] * weights[rows], control_weights[:, rows] * weights[rows], strict=True
            )
            return np.stack([count_case_control_pairs(risk[rows], *pair) for pair in by_horizon], axis=1)

        # Each horizon's AUC is weighted by the probability of an event since the previous horizon.
        observed_survival = _build_life_table(follow_up, weights).estimate_survival()
        event_probabilities = -np.diff(observed_survival.evaluate_at(horizons), prepend=1)
        time_auc = compute_stratified_ratio(codes, weights, count_pairs_by_horizon).mean(event_probabilities)
        survival = table[self.link.survival_columns].to_numpy().T
        brier = survival**2 * case_weights + (1 - survival) ** 2 * control_weights
        integrated_brier = np.trapezoid(brier, horizons, axis=0) / np.ptp(horizons) if len(horizons) > 1 else brier[0]
        return {
            "c_index": self.compute_stratified_metric(y, risk[:, None], codes, weights),
            "uno_c": compute_stratified_ratio(codes, weights, count_uno_pairs).with_support(follow_up.event),
            "time_auc": time_auc.with_support(follow_up.event),
            "integrated_brier": average_over_samples(integrated_brier, weights),
        }

    def compute_ipcw_weights(self, follow_up: FollowUp, horizons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of cases and of controls, each of shape (n_horizons, n_samples).

        A case has the event by the horizon. A control is at risk just after it, or has had a competing event.
        """
        has_exited = follow_up.time <= horizons[:, None]
        exit_weights = has_exited * self._compute_exit_weights(follow_up)
        survivor_weights = ~has_exited * _invert_probabilities(self.censoring_survival.evaluate_at(horizons))[:, None]
        if follow_up.entry is not None:
            survivor_weights *= follow_up.entry <= horizons[:, None]
        return exit_weights * follow_up.event, survivor_weights + exit_weights * follow_up.competing

    def compute_pairwise_terms(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Count the pairs of Harrell's C, each by the inverse probability that both have entered by the event."""
        follow_up = FollowUp.from_outcome(y)
        entry_weights = 1 / np.maximum(self.entry_distribution.evaluate_before(follow_up.time), _MIN_ENTRY_PROBABILITY)
        return count_concordant_pairs(follow_up, scores[:, 0], entry_weights, np.inf, weights)[:, None]

    def get_effective_sample_mask(self, y: np.ndarray) -> np.ndarray:
        return FollowUp.from_outcome(y).event

    def compute_comparable_scores(self, table: pd.DataFrame) -> np.ndarray:
        return standardise_within_strata(table[["risk"]].to_numpy(), get_fold_codes(table))

    def to_binary_predictions(self, table: pd.DataFrame) -> BinaryPredictions:
        """Return the predictions of an event by the link's `horizon`, with the same incidence in any strata."""
        follow_up = FollowUp.from_outcome(self.get_outcome(table))
        weights = get_sample_weights(table)
        case_weights, control_weights = self.compute_ipcw_weights(follow_up, np.array([self.link.horizon]))
        is_predicted_positive = (table["decision"] == HIGH_RISK).to_numpy() if "decision" in table else None
        predictions = BinaryPredictions(
            table["p_event"].to_numpy(),
            case_weights[0] * weights,
            control_weights[0] * weights,
            weights,
            lambda rows: self.estimate_incidence(follow_up, weights * rows),
            is_predicted_positive,
        )
        if follow_up.entry is not None:  # the proportion of samples above a threshold needs these weights too
            is_case = predictions.case_weights > 0
            predictions = predictions.from_labels(predictions.risk, is_case, is_predicted_positive, predictions.weights)
        if "stratum" in table and predictions.effective_sample_mask.any():
            return predictions.balance_strata(table["stratum"].to_numpy())
        return predictions

    def estimate_incidence(self, follow_up: FollowUp, weights: np.ndarray) -> float:
        """Return the cumulative incidence by the link's `horizon`, among the samples of positive `weights`."""
        horizon = self.link.horizon
        if follow_up.time.max() < horizon and self.censoring_survival.evaluate_at(horizon) <= 0:
            return np.nan  # the cohort's last sample was censored before the horizon
        return float(1 - _build_life_table(follow_up, weights).estimate_survival().evaluate_at(horizon))

    def compute_calibration_metrics(self, table: pd.DataFrame) -> dict[str, InfluenceStatistic]:
        """Fit the calibration line with censoring estimated from `table`, as a subgroup's follow-up may be shorter."""
        scorer = self.reweight(self.get_outcome(table), get_sampling_weights(table))
        return scorer.to_binary_predictions(table).fit_calibration_line()

    def compute_calibration_curve(self, table: pd.DataFrame) -> pd.DataFrame:
        binary = self.to_binary_predictions(table)
        return compute_calibration_bins(
            f"event by {self.link.horizon_label}", table["p_event"], binary.sample_weights, binary.compute_incidence
        )

    def compute_curves(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the survival curve of each risk group, from the first repeat."""
        table = table[is_first_repeat(table)]
        follow_up = FollowUp.from_outcome(self.get_outcome(table))
        group_weights = (
            compute_risk_group_weights(table) if "risk_group" in table else {"all": get_sample_weights(table)}
        )
        use_greenwood = "sampling_weight" not in table
        curves = {
            name: compute_survival_curve(follow_up, weights, use_greenwood=use_greenwood)
            for name, weights in group_weights.items()
        }
        return pd.concat(curves, names=["curve", None]).reset_index("curve").reset_index(drop=True)

    def _compute_exit_weights(self, follow_up: FollowUp) -> np.ndarray:
        """Return each sample's inverse probability of being under observation just before its time."""
        weights = _invert_probabilities(self.censoring_survival.evaluate_before(follow_up.time))
        return weights * (follow_up.time > self.start_time)


def compute_risk_group_weights(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return each row's weight in each risk group that occurs. With strata, all groups get the same mix of them."""
    memberships = (table[["risk_group"]].to_numpy() == np.array(RISK_GROUPS)) * get_sample_weights(table)[:, None]
    if "stratum" in table and (balanced := balance_strata(memberships, table["stratum"].to_numpy())).any():
        memberships = balanced
    return {name: weights for name, weights in zip(RISK_GROUPS, memberships.T, strict=True) if weights.any()}


def _build_life_table(follow_up: FollowUp, weights: np.ndarray) -> LifeTable:
    """Return the life table of the samples of positive `weights`, scaled to sum to Kish's effective sample size."""
    return follow_up[weights > 0].build_life_table(weights[weights > 0] * (weights.sum() / (weights @ weights)))


def compute_survival_curve(
    follow_up: FollowUp, weights: np.ndarray | None = None, *, use_greenwood: bool = False
) -> pd.DataFrame:
    """Return the Kaplan-Meier or Aalen-Johansen curve, with a pointwise 95% band from the log-log transform.

    The columns are `x` (time), `y` (the probability of no event), `low`, `high`, `at_risk` and `censored`. The last
    two count the samples of positive `weights`. Weights get the robust variance, unless `use_greenwood` says that they
    do not depend on the outcome.
    """
    use_greenwood |= weights is None
    weights = np.ones(len(follow_up.time)) if weights is None else weights
    life_table = _build_life_table(follow_up, weights)
    follow_up, weights = follow_up[weights > 0], weights[weights > 0]
    counts = follow_up.life_table
    variance = (
        life_table.estimate_survival_variance()
        if use_greenwood
        else follow_up.estimate_robust_survival_variance(weights)
    )
    survival = life_table.estimate_survival().values.clip(0, 1)
    clipped = survival.clip(1e-12, 1 - 1e-12)
    margin = _CONFIDENCE_BAND_Z * np.sqrt(variance) / (-clipped * np.log(clipped))
    exponent = np.exp(np.minimum(margin, 50))
    curve = pd.DataFrame(
        {
            "x": life_table.times,
            "y": survival,
            "low": survival**exponent,
            "high": survival ** (1 / exponent),
            "at_risk": counts.n_at_risk,
            "censored": counts.n_censored.astype(int),
        }
    )
    n_initial = len(weights) if follow_up.entry is None else np.count_nonzero(follow_up.entry == 0)
    origin = {"x": 0.0, "y": 1.0, "low": 1.0, "high": 1.0, "at_risk": n_initial, "censored": 0}
    return pd.concat([pd.DataFrame([origin]), curve[counts.n_at_risk >= MIN_SAMPLES_AT_RISK]], ignore_index=True)


def _invert_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Return the reciprocals, with 0 for a probability of 0."""
    return np.divide(1, probabilities, out=np.zeros(len(probabilities)), where=probabilities > 0)


def count_concordant_pairs(
    follow_up: FollowUp,
    risk: np.ndarray,
    weights: np.ndarray,
    max_time: float,
    sample_weights: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Return each sample's weighted counts of concordant and of comparable pairs, of shape (2, n_samples).

    A pair is comparable if one sample has the event before `max_time`, and the other has a later time or a competing
    event. With unit `weights` the ratio of the sums is Harrell's C, and with censoring weights it is Uno's. A pair
    also counts by the product of its `sample_weights`. Under delayed entry, the other sample must have entered.
    """
    if follow_up.entry is not None:
        # A copy of each sample, censored at its entry and with a negative weight, cancels its pairs until then.
        no_events = np.zeros_like(follow_up.event)
        copies = FollowUp(
            np.append(follow_up.time, follow_up.entry), np.append(follow_up.event, no_events), np.tile(no_events, 2)
        )
        signed_weights = np.outer([1, -1], np.ones(len(risk)) * sample_weights).ravel()
        counts = count_concordant_pairs(copies, np.tile(risk, 2), np.tile(weights, 2), max_time, signed_weights)
        return counts[:, : len(risk)] + counts[:, len(risk) :]
    # Censoring at the time of an event comes after it, and two events at one time are not compared.
    order = 2 * np.unique(follow_up.time, return_inverse=True)[1] + ~follow_up.event
    reverse_order = order.max() - order
    rank = np.unique(risk, return_inverse=True)[1]
    reverse_rank = rank.max() - rank
    event_weights = weights * (follow_up.event & (follow_up.time < max_time))
    counts = event_weights**2 * _sum_earlier_lower_weights(reverse_order, rank, np.ones(len(rank)) * sample_weights)
    counts += _sum_earlier_lower_weights(order, reverse_rank, event_weights**2 * sample_weights)
    competing_weights = weights * follow_up.competing
    if competing_weights.any():
        counts += event_weights * _sum_earlier_lower_weights(order, rank, competing_weights * sample_weights)
        counts += competing_weights * _sum_earlier_lower_weights(
            reverse_order, reverse_rank, event_weights * sample_weights
        )
    return counts * sample_weights


def _sum_earlier_lower_weights(order: np.ndarray, rank: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum `weights` over the samples that precede each sample in `order`, without forming the pairs.

    The first row of the result counts only samples of lower `rank`, with ties as half. The second counts all.

    This is a bottom-up merge sort with one pass for each bit of `order`. Of two different values of `order`, the
    earlier has a 0 at the highest bit where they differ, so each pair is counted in exactly one pass.
    """
    lower_sums = np.zeros(len(order))
    n_ranks = rank.max() + 1
    indices = np.argsort(order * n_ranks + rank)
    for bit in range(int(order.max()).bit_length()):
        # The keys sort by block, which is the higher bits of `order`, and then by rank.
        keys = (order[indices] >> (bit + 1)) * n_ranks + rank[indices]
        merge_order = np.argsort(keys, kind="stable")  # the stable sort exploits the two sorted runs of each block
        indices = indices[merge_order]
        keys = keys[merge_order]
        is_later = ((order[indices] >> bit) & 1).astype(bool)
        earlier_keys = keys[~is_later]
        later_keys = keys[is_later]
        cumulative_weights = np.cumulative_sum(weights[indices[~is_later]], include_initial=True)
        excluding_ties = cumulative_weights[earlier_keys.searchsorted(later_keys, "left")]
        including_ties = cumulative_weights[earlier_keys.searchsorted(later_keys, "right")]
        before_block = cumulative_weights[earlier_keys.searchsorted(later_keys - later_keys % n_ranks)]
        lower_sums[indices[is_later]] += (excluding_ties + including_ties) / 2 - before_block
    return np.array([lower_sums, np.cumulative_sum(np.bincount(order, weights), include_initial=True)[order]])

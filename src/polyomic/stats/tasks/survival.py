"""Right-censored survival, with the partial likelihood of the Cox or Fine-Gray model and Breslow's tie handling."""

from typing import Self

import numpy as np

from polyomic.data.outcome import get_entry_times, get_time_and_event
from polyomic.data.roles import Roles
from polyomic.exceptions import InputError
from polyomic.messages import Setting
from polyomic.stats.horizon import check_observation_start, choose_default_horizon, infer_time_unit
from polyomic.stats.survival import FollowUp, RiskSets, compute_breslow_terms, reweight_survival_target
from polyomic.stats.tasks.base import Objective, Task
from polyomic.stats.tasks.links import Link, SurvivalLink

#: The size of the time grid of the time-dependent AUC and the integrated Brier score.
_N_EVALUATION_HORIZONS = 20
#: The quantiles of time that bound that grid. They are heuristics: earlier times have few cases, and later ones have
#: too few samples at risk for stable censoring weights.
_FIRST_HORIZON_QUANTILE = 0.1
_LAST_HORIZON_QUANTILE = 0.9
#: The baseline hazard is stored on a fixed grid of this size, so that a model file reveals no patient's event time.
_N_BASELINE_KNOTS = 65


class SurvivalTask(Task):
    """Time to an event. The scores are log relative hazards, so a higher score predicts an earlier event."""

    name = "survival"
    #: A subject has one follow-up, so groups in which the outcome varies are families or centres.
    supports_pairing = False
    is_censored = True
    is_shift_invariant = True
    horizon: float  # pyrefly: ignore[bad-override]

    def __init__(self, y: np.ndarray, horizon: float | None = None, unit: str | None = None) -> None:
        if len(y.dtype.names or ()) not in (2, 3) or y.dtype[0].kind != "b":
            raise InputError(
                "Survival needs a structured y of event (bool), time and at most one of competing and entry: see "
                "survival_outcome.",
                code="invalid_input",
            )
        time, event = get_time_and_event(y)
        if not (np.isfinite(time) & (time >= 0)).all():
            raise InputError("Follow-up times must be finite and not negative.", code="invalid_input", setting="time")
        entry = get_entry_times(y)
        if entry is not None and not ((entry >= 0) & (entry < time)).all():
            raise InputError(
                "Entry times must be at least 0, and below the follow-up times.", code="invalid_input", setting="entry"
            )
        if not event.any():
            raise InputError(
                t"No sample has an event. Check the event column, or give {Setting('event_value')}.",
                code="insufficient_data",
            )
        self.unit = unit
        self.horizon = horizon or choose_default_horizon(y, unit)

    @classmethod
    def from_settings(cls, y: np.ndarray, roles: Roles, horizon: float | None) -> Self:
        unit = infer_time_unit(roles.time)
        if unit is not None and infer_time_unit(roles.entry) not in (None, unit):
            raise InputError(
                t"Judging by their names, {Setting('entry', roles.entry)} and {Setting('time', roles.time)} have "
                t"different units. Give both in {unit} from the same origin.",
                code="conflicting_settings",
            )
        return cls(y, horizon, unit)

    def encode_target(self, y: np.ndarray) -> np.ndarray:
        """Return the columns time and event.

        Under delayed entry, the entry time is a third column. If there are competing events, their indicator and the
        probability of being uncensored until then are a third and a fourth.
        """
        follow_up = FollowUp.from_outcome(y)
        columns = [follow_up.time, follow_up.event]
        if follow_up.entry is not None:
            columns.append(follow_up.entry)
        elif follow_up.competing.any():
            censoring_survival = follow_up.life_table.estimate_censoring_survival()
            columns += [follow_up.competing, censoring_survival.evaluate_before(follow_up.time)]
        return np.column_stack(columns)

    def reweight_target(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return reweight_survival_target(target, weights)

    def select_outcome_columns(self, target: np.ndarray) -> np.ndarray:
        """Under delayed entry, return the time since entry and the event."""
        return np.column_stack([target[:, 0] - target[:, 2], target[:, 1]]) if target.shape[1] == 3 else target

    def check_predictability(self, y: np.ndarray) -> None:
        check_observation_start(self.horizon, y)

    def assign_strata(self, y: np.ndarray) -> np.ndarray:
        """Return 0 for censoring, 1 for the event and 2 for a competing event."""
        follow_up = FollowUp.from_outcome(y)
        return follow_up.event + 2 * follow_up.competing

    def assign_contrast_groups(self, y: np.ndarray) -> np.ndarray:
        """Return 0 for a sample at risk just after the median event time, 1 for an event by then, and else -1."""
        time, event = get_time_and_event(y)
        median = np.median(time[event])
        groups = np.where(time > median, 0, np.where(event, 1, -1))
        entry = get_entry_times(y)
        return groups if entry is None else np.where(entry > median, -1, groups)

    def assign_group_labels(self, y: np.ndarray) -> np.ndarray:
        return np.array(["censored", "event", "competing event"])[self.assign_strata(y)]

    def get_continuous_values(self, y: np.ndarray) -> np.ndarray:
        """Return the follow-up times."""
        return FollowUp.from_outcome(y).time

    def get_tested_outputs(self) -> dict[str, int]:
        return {"at high risk": 0}

    def get_required_strata(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"the event": get_time_and_event(y)[1]}

    def compute_loss_and_gradient(
        self, scores: np.ndarray, target: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.build_objective(target, mask)(scores)

    def build_objective(self, target: np.ndarray, mask: np.ndarray) -> Objective:
        risk_sets = RiskSets(target)
        events = target[:, 1] * mask

        def compute_objective(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            log_risk = scores[..., 0].astype(float)
            # The partial likelihood is invariant to a shift, which prevents overflow. The floor prevents underflow.
            log_risk = np.maximum(log_risk - log_risk.max(axis=-1, keepdims=True), -300)
            risk = np.exp(log_risk) * mask
            total_risk, cumulative_hazard = compute_breslow_terms(risk_sets, risk, events)
            loss = (events * (np.log(total_risk) - log_risk)).sum(axis=-1)
            return loss, (risk * cumulative_hazard - events)[..., None]

        return compute_objective

    def compute_curvature(self, scores: np.ndarray, target: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return each sample's expected number of events."""
        return self.compute_loss_and_gradient(scores, target, mask)[1][:, 0] + target[:, 1] * mask

    def fit_link(self, scores: np.ndarray, target: np.ndarray, weights: np.ndarray | float = 1.0) -> SurvivalLink:
        """Fit Breslow's cumulative baseline hazard, and interpolate it on a grid that is denser at early times."""
        time, event = target.T[:2]
        has_event = event > 0
        risk_sets = RiskSets(target)
        if risk_sets.has_delayed_entry:
            event = FollowUp(time, has_event, np.zeros_like(has_event), target[:, 2]).counted_event
        total_risk, _ = compute_breslow_terms(risk_sets, np.exp(scores[:, 0]) * weights, event * weights)
        cumulative_hazard = risk_sets.sum_until_exit(event * weights / total_risk)
        event_times, first_indices = np.unique(time[has_event], return_index=True)
        last_knot = _round_to_significant_digits(np.max(event_times, initial=0), 2, np.ceil)
        knots = last_knot * np.linspace(0, 1, _N_BASELINE_KNOTS) ** 2
        event_hazards = cumulative_hazard[has_event][first_indices]
        knot_hazards = np.interp(knots, np.r_[0, event_times], np.r_[0, event_hazards])
        horizons = choose_evaluation_horizons(time, has_event) if has_event.any() else knots[-1:]
        return SurvivalLink(knots, knot_hazards, horizons, self.horizon, self.unit)

    def update_link(
        self, link: Link, scores: np.ndarray, target: np.ndarray, weights: np.ndarray | float = 1.0
    ) -> SurvivalLink:
        """Refit the baseline hazard, which takes the role of the intercept."""
        return self.fit_link(scores, target, weights)


def choose_evaluation_horizons(time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Return evenly spaced times within the bulk of the events, rounded down to three significant digits."""
    first = np.quantile(time[event], _FIRST_HORIZON_QUANTILE)
    last = min(np.quantile(time[event], _LAST_HORIZON_QUANTILE), np.quantile(time, _LAST_HORIZON_QUANTILE))
    grid = np.linspace(min(first, last), last, _N_EVALUATION_HORIZONS)
    return np.unique([_round_to_significant_digits(horizon, 3, np.floor) for horizon in grid])


def _round_to_significant_digits(number: float, digits: int, rounding: np.ufunc) -> float:
    """Round a non-negative `number` in the direction of `rounding`, which is `np.floor` or `np.ceil`."""
    unit = 10 ** (np.floor(np.log10(number or 1)) + 1 - digits)
    return float(f"{rounding(round(number / unit, 9)) * unit:.{digits}g}")

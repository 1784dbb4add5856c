"""The prediction horizon: the time at which a survival model reports event probabilities."""

import re

import numpy as np

from polyomic.data.outcome import get_entry_times, get_time_and_event
from polyomic.exceptions import InputError
from polyomic.messages import Setting
from polyomic.stats.survival import FollowUp

_UNITS_PER_YEAR = {"day": 365, "week": 52, "month": 12, "year": 1}
#: The horizons that clinical prognosis conventionally reports.
_CANDIDATE_HORIZON_YEARS = (2, 5, 10)
#: Heuristics that leave both cases and controls at a default horizon (docs/clinic.md): a fifth of the events occur
#: by then, and a fifth of the samples are followed beyond it.
_MIN_EVENT_FRACTION = 0.2
_MAX_FOLLOW_UP_QUANTILE = 0.8
#: Heuristics that tell late entries from age as the time scale: this fraction of the samples must have entered within
#: the second fraction of the horizon. A risk omits the events before that time.
_MIN_EARLY_ENTRY_FRACTION = 0.02
_MAX_UNOBSERVED_FRACTION = 0.2


def infer_time_unit(time_column: str | None) -> str | None:
    """Return the unit in the name of the time column, such as "days", or None if the name has none."""
    match = re.search("|".join(_UNITS_PER_YEAR), (time_column or "").lower())
    return f"{match[0]}s" if match else None


def choose_default_horizon(y: np.ndarray, unit: str | None) -> float:
    """Return the first of 2, 5 and 10 years with enough events and follow-up, or else about the median event time.

    The result is in the unit of the times in `y`. If `unit` is None, only the median is considered.
    """
    time, event = get_time_and_event(y)
    candidates = [years * _UNITS_PER_YEAR[unit.removesuffix("s")] for years in _CANDIDATE_HORIZON_YEARS] if unit else []
    median = np.median(time[event])
    for horizon in (*candidates, float(f"{median:.2g}")):
        has_enough_events = np.mean(time[event] <= horizon) >= _MIN_EVENT_FRACTION
        if has_enough_events and horizon <= np.quantile(time, _MAX_FOLLOW_UP_QUANTILE):
            return float(horizon)
    return float(median)


def check_horizon(horizon: float, y: np.ndarray) -> None:
    """Raise an `InputError` unless `horizon` lies between the first event and the end of follow-up in `y`."""
    time, event = get_time_and_event(y)
    if not time[event].min() <= horizon < time.max():
        raise InputError(
            f"The horizon is {horizon:g}, but the first event is at {time[event].min():g} and follow-up ends at "
            f"{time.max():g}. Give a time between them, in the unit of the time column.",
            code="invalid_setting",
            setting="horizon",
        )


def check_observation_start(horizon: float, y: np.ndarray) -> None:
    """Raise an `InputError` if so few samples of `y` enter early that no risk from time 0 to `horizon` is estimable."""
    entry = get_entry_times(y)
    if entry is None:
        return
    start = max(FollowUp.from_outcome(y).start_time, np.quantile(entry, _MIN_EARLY_ENTRY_FRACTION))
    if start > _MAX_UNOBSERVED_FRACTION * horizon:
        raise InputError(
            t"Hardly any sample is under observation before about {float(f'{start:.2g}'):g}, as when the time scale "
            t"is age, so the risk from time 0 to the horizon of {horizon:g} cannot be estimated. For the risk after "
            t"entry, omit {Setting('entry')}, give the time since entry as {Setting('time')}, and add the entry "
            t"column to {Setting('covariates')}. `markers` and `explore` accept this time scale as it is.",
            code="unsupported",
            setting="entry",
        )


def format_horizon(horizon: float, unit: str | None) -> str:
    """Return a label such as "730 days", or "time 730" if `unit` is None."""
    return f"{horizon:g} {unit}" if unit else f"time {horizon:g}"

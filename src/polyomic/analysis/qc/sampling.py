"""Notes on a cohort's sampling design, and questions on columns that look like weights or entry times."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from polyomic.data.cohort import Cohort
from polyomic.data.interval_rows import find_start_columns
from polyomic.data.outcome import get_entry_times, get_time_and_event
from polyomic.findings.assumptions import Assumption
from polyomic.notes import Note
from polyomic.stats.horizon import format_horizon, infer_time_unit
from polyomic.stats.survival import FollowUp
from polyomic.stats.tasks import Task

#: The patterns apply to a header in lower case, with its words separated by spaces.
_SAMPLING_WEIGHT_PATTERN = re.compile(
    r"\b(ips?w|pweight|(sampl(e|ing)|survey|design|inclusion|selection|case cohort|ips?|inv(erse)?( \w+)?) ?"
    r"(w|wt|wgt|weights|prob\w*)|(sampling|survey|design|case cohort|ips?|inv(erse)?( \w+)?) ?(weight|fraction))\b"
)
#: These may as well be the weight of a body or a specimen.
_AMBIGUOUS_WEIGHT_PATTERN = re.compile(r"\b(w|wt|wgt|weights?)\b")
_ENTRY_PATTERN = re.compile(r"\b(t?start|t0|time0|entry|enter\w*|trunc\w*|enrol\w*|recruit\w*|left)\b")
#: Heuristic: a design has a few sampling strata, whereas a measured weight has many values.
_MAX_DESIGN_STRATA = 10
#: Heuristic: in a smaller stratum, a measurement may be constant by chance.
_MIN_STRATUM_SAMPLES = 10


def describe_sampling_design(cohort: Cohort) -> Iterator[Note]:
    """Yield a note on the sampling weights and one on the delayed entry of `cohort`, if it has them."""
    if cohort.weights is not None:
        yield Note(
            f"Samples are weighted by {cohort.roles.weights}, so risks, cut-offs, metrics and curves are those of the "
            "population that they were drawn from. Counts and Table 1 describe the samples themselves.",
            "sampling design",
        )
    if cohort.y is not None and (entry := get_entry_times(cohort.y)) is not None:
        # Rounded, because the exact time is one patient's.
        start = float(f"{FollowUp.from_outcome(cohort.y).start_time:.2g}")
        origin = f"about {format_horizon(start, infer_time_unit(cohort.roles.time))}" if start else "time 0"
        yield Note(
            f"{np.count_nonzero(entry):,} of the {len(entry):,} samples enter late ({cohort.roles.entry}), and are at "
            f"risk only from then. Risks and curves are those of a subject who is event-free at {origin}, and not "
            "those from each subject's own entry.",
            "sampling design",
        )


def list_sampling_assumptions(cohort: Cohort, task: Task) -> Iterator[Assumption]:
    """Yield the named columns of weights and entry times or, in place of each, the unused columns that look like it."""
    roles = cohort.roles
    y = cohort.get_outcome()
    stated_names = {name.casefold() for name in (*roles.traits, *roles.covariates, *roles.confounders)}
    names = [name for name in cohort.list_metadata_columns() if name.casefold() not in stated_names]
    if roles.weights is not None:
        yield Assumption(roles.weights, "weights", "sampling weights", "user")
    else:
        strata = task.assign_strata(y)
        for name in names:
            if evidence := _describe_weight_evidence(name, cohort.get_column(name), strata):
                yield Assumption(name, "weights", "not used", "inferred", "sampling weights", True, evidence)
    if roles.entry is not None:
        yield Assumption(roles.entry, "entry", "entry times", "user")
    elif task.is_censored:
        # An age at recruitment is no entry time on the scale of days since then.
        is_age_scale = "age" in _normalise_header(str(roles.time)).split()
        entry_names = [
            name
            for name in names
            if _ENTRY_PATTERN.search(header := _normalise_header(name)) and ("age" in header.split()) == is_age_scale
        ]
        columns = pd.DataFrame({name: cohort.get_column(name) for name in entry_names})
        for name in find_start_columns(columns, roles, get_time_and_event(y)[0]):
            evidence = "has such a name, and lies between 0 and each sample's follow-up time"
            yield Assumption(name, "entry", "not used", "inferred", "entry times", True, evidence)


def _normalise_header(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _describe_weight_evidence(name: str, column: pd.Series, strata: np.ndarray) -> str | None:
    """Return why `column` looks like sampling weights, given the outcome's `strata`, or None if it does not."""
    if np.isnan(pd.to_numeric(column.iloc[:1], errors="coerce").to_numpy(float, na_value=np.nan)).any():
        return None
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if not 0 < values.min() < values.max():
        return None
    header = _normalise_header(name)
    if _SAMPLING_WEIGHT_PATTERN.search(header):
        return "has such a name"
    has_weight_header = _AMBIGUOUS_WEIGHT_PATTERN.search(header) is not None
    by_stratum = pd.Series(values).groupby(strata).agg(["min", "max", "size"])
    is_constant = (by_stratum["min"] == by_stratum["max"]) & (by_stratum["size"] >= _MIN_STRATUM_SAMPLES)
    is_fully_sampled = values.min() == 1 and (by_stratum["max"][is_constant] == 1).any()
    # Integers from 1 may be the outcome's codes.
    if is_fully_sampled and (has_weight_header or (values % 1).any() or np.unique(values)[1] > len(by_stratum)):
        return "is 1 for all samples of one outcome, and higher for others"
    n_values = len(np.unique(values))
    has_few_values = n_values <= min(_MAX_DESIGN_STRATA, len(values) / _MIN_STRATUM_SAMPLES)
    if has_weight_header and (has_few_values or values.min() == 1 or is_constant.any()):
        return "has such a name, and values unlike those of a measured weight"
    return None

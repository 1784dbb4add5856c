"""Evidence that a view's values are parts of a whole: their totals and their names. All thresholds are heuristics."""

import re
from math import log

import numpy as np
import pandas as pd

from polyomic.arrays import fill_missing
from polyomic.data.view import View
from polyomic.preprocessing.value_summary import (
    MIN_FEATURES,
    MIN_SAMPLES,
    ValueSummary,
    subsample_evenly,
    trim_extreme_samples,
)

#: The totals of a composition are within these relative tolerances of each other. Logs are rounded more coarsely.
_TOTAL_TOLERANCE = 0.01
_LOG_TOTAL_TOLERANCE = 0.1
#: The fraction of samples whose totals must be so. The rest may be failed runs.
_MIN_CLOSED_FRACTION = 0.8
#: If rare parts were dropped, totals still vary less than this, relative to the totals of independent features.
_MAX_TOTAL_SD_RATIO = 0.25
#: Totals need all features, so they come from fewer samples than other statistics.
_SUBSAMPLE_ROWS = 50
_SUBSAMPLE_NAMES = 500
#: Just above log2(100), the largest log of a percentage.
_MAX_LOG_PROPORTION = 7
_LOG_BASES = (2, np.e, 10)
#: A minimum that this fraction of the values share is the log of a pseudocount, not a measurement.
_MIN_FLOOR_FRACTION = 0.02

_RANK_SEPARATOR_PATTERN = re.compile("[|;]")
#: The rank prefixes of Greengenes, SILVA and MetaPhlAn, numbered OTUs, and common endings of microbial taxa.
_TAXON_PATTERN = re.compile(
    r"(?:^|[|; ])(?:[dkpcofgst]|D_\d)__|^(?:OTU|ASV)\W?_?\d"
    r"|[a-z](?:bacter|bacteri(?:a|um)|coccus|bacillus|monas|ella|aceae|oides|spira|vibrio|myces|tridium)(?![a-z])"
)
#: Those endings match about half of the gut's genera, and no gene or metabolite.
_MIN_TAXON_FRACTION = 0.3


def is_leaf_taxon(features: pd.Index) -> np.ndarray:
    """Return a mask of the `features` that are no higher rank, as `p__Firmicutes` is of `p__Firmicutes|c__Bacilli`."""
    names = [name for name in features.tolist() if "|" in name or ";" in name]
    higher_ranks = {name[: separator.start()] for name in names for separator in _RANK_SEPARATOR_PATTERN.finditer(name)}
    return ~features.isin(higher_ranks) if higher_ranks else np.ones(len(features), dtype=bool)


def has_taxonomic_names(view: View) -> bool:
    """Return whether the features of `view` name microbial taxa."""
    names = view.features[subsample_evenly(view.name_order, _SUBSAMPLE_NAMES)].tolist()
    return sum(_TAXON_PATTERN.search(name) is not None for name in names) / len(names) >= _MIN_TAXON_FRACTION


def subsample_leaf_values(view: View) -> np.ndarray:
    """Return the values of evenly spaced samples, in all features that are not higher taxonomic ranks."""
    rows = subsample_evenly(np.flatnonzero(view.present_mask), _SUBSAMPLE_ROWS)
    return view.values[rows].compress(is_leaf_taxon(view.features), axis=1)


def has_constant_totals(amounts: np.ndarray) -> bool:
    """Return whether the totals of the rows of `amounts` vary far less than those of independent features would."""
    if len(amounts) < 3:
        return False
    trimmed = fill_missing(trim_extreme_samples(amounts))
    totals = trimmed.sum(axis=1, dtype=float)
    max_sd = _MAX_TOTAL_SD_RATIO * np.sqrt(trimmed.var(axis=0, dtype=float).sum())
    deviations = np.abs(totals - np.median(totals))
    is_exact = np.mean(deviations < min(_TOTAL_TOLERANCE * np.median(totals), max_sd / 10)) >= _MIN_CLOSED_FRACTION
    return bool(is_exact or (len(amounts) >= MIN_SAMPLES and totals.std() < max_sd))


def has_conventional_totals(amounts: np.ndarray, tolerance: float = _TOTAL_TOLERANCE) -> bool:
    """Return whether most rows of `amounts` sum to 1, or to 100, within the relative `tolerance`."""
    totals = np.nansum(amounts, axis=1)
    return any(np.mean(np.abs(totals / full_total - 1) < tolerance) >= _MIN_CLOSED_FRACTION for full_total in (1, 100))


def is_closed(view: View, assay_type: str) -> bool:
    """Return whether the amounts that `view` holds, logged or not, have near-constant totals, as TPM has."""
    values = subsample_leaf_values(view)
    if not assay_type.startswith("log_"):
        return has_constant_totals(values)
    values = values / ValueSummary.from_view(view).log_unit
    return any(has_constant_totals(_exponentiate(values, base)) for base in _LOG_BASES)


def find_floor_value(values: np.ndarray) -> float | None:
    """Return the value that codes a proportion of 0 among the log proportions `values`, or None."""
    floor = np.fmin.reduce(values, axis=None)
    return float(floor) if np.mean(values == floor) > _MIN_FLOOR_FRACTION else None


def infer_proportion_log_base(log_values: np.ndarray) -> float | None:
    """Return the base in which the rows of `log_values` are logs of proportions or percentages, or None."""
    log_values = subsample_evenly(log_values, _SUBSAMPLE_ROWS)
    if (
        log_values.shape[1] < MIN_FEATURES
        or ValueSummary.from_values(log_values).percentiles.median > _MAX_LOG_PROPORTION
    ):
        return None
    amounts = {base: _exponentiate(log_values, base) for base in _LOG_BASES}
    for base in _LOG_BASES:
        if has_conventional_totals(amounts[base], _LOG_TOTAL_TOLERANCE):
            return base
    # Totals below 1 are evidence only beside a floor, which shows that the table lists parts that are absent.
    floor = find_floor_value(log_values)
    if floor is None or floor >= 0:
        return None
    for base in _LOG_BASES:
        median, upper = np.quantile(np.nansum(amounts[base], axis=1), [0.5, 0.95], method="lower")
        if median > 0.25 and upper < 1 + 2 * _TOTAL_TOLERANCE:
            return base
    return None


def _exponentiate(log_values: np.ndarray, base: float) -> np.ndarray:
    return np.exp(np.minimum(log(base) * log_values, 70))  # Sums of exp(70) are finite in float32.

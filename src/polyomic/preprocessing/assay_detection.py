"""Inferring a view's assay type from its values. docs/assays.md lists the rules.

The evidence is the shape of the values, so that their unit does not change the result. All thresholds are heuristics,
and their comments name the cases that they separate. `Preprocessor(kinds=...)` overrides the result.
"""

import re

import numpy as np
import pandas as pd

from polyomic.arrays import compute_row_medians
from polyomic.data.view import View
from polyomic.predictor.nodes.transforms import invert_log2p1
from polyomic.preprocessing.compositions import (
    has_constant_totals,
    has_conventional_totals,
    has_taxonomic_names,
    infer_proportion_log_base,
    subsample_leaf_values,
)
from polyomic.preprocessing.counting import is_integer_counts, is_near_integer, is_rescaled_counts
from polyomic.preprocessing.value_summary import (
    LOG_MAGNITUDE_RANGE,
    MAX_NEGATIVE_FRACTION,
    MAX_STRAY_FRACTION,
    ValueSummary,
    subsample_view_values,
)

#: Log2 values seldom exceed this, and when they do they are not skewed. A few integers up to it are scores.
_MAX_LOG2_VALUE = 25
#: The ratio of the 99th to the 1st percentile is below this for logged intensities, and far above for unlogged ones.
_MAX_LOG_RANGE_RATIO = 5
#: The positive values of log2(count + 1) start at about 1: this fraction of their 99th percentile. Logged intensities
#: stay far above it, and have no zeros unless those code undetected values.
_MAX_LOW_LOG_COUNT_RATIO = 0.09
_MIN_LOG_COUNT_ZERO_FRACTION = 0.002
#: Logs of raw counts reach down to a few reads. Normalised values that were rounded and filtered do not.
_MAX_LOW_LOG_COUNT = 3
#: Logs of counts up to 15 are tested for being those of integers. Rounding errors grow with the count.
_MAX_INSPECTED_LOG_COUNT = 4
#: A transcriptome or proteome has this many well-detected features. If scaled to a constant total, as TPM is, it is
#: still normalised by median ratios, which its few dominant features do not move.
_MAX_COMPOSITION_PREVALENT_PARTS = 1000
#: Beta values reach above the first, and below the second as a fraction of their 99th percentile.
_MIN_BETA_CEILING = 0.7
_MAX_LOW_BETA_RATIO = 0.5
_CPG_PATTERN = re.compile(r"cg\d{7}")

#: Missingness is left-censoring if this many features have it, and if it correlates with low abundance by at least
#: this much and by this many standard errors.
_MIN_INCOMPLETE_FEATURES = 5
_MIN_CENSORING_CORRELATION = 0.15
_MIN_CENSORING_Z = 3

_NEAREST_ASSAY_TYPES = {
    "counts": "intensity",
    "composition": "intensity",
    "log_counts": "log_intensity",
    "log_composition": "none",
    "log_intensity": "none",
    "intensity": "none",
    "beta": "none",
    "none": "log_intensity",
}


def infer_assay_type(view: View) -> str:
    """Return a key of `ASSAY_TYPES` for `view`.

    The type that its file format states has priority, unless the values have since been logged, unlogged or centred.
    """
    summary = ValueSummary.from_view(view)
    stated_type = view.assay_type
    if stated_type is None or len(summary.observed_values) < 2:
        return _infer_type_from_values(view, summary)
    lower, *_, upper, _ = summary.percentiles
    if stated_type == "none":
        return stated_type
    if stated_type.startswith("log_"):
        is_unlogged = upper > _MAX_LOG2_VALUE and summary.is_unlogged
        return _infer_type_from_values(view, summary) if is_unlogged else stated_type
    if summary.negative_fraction > MAX_NEGATIVE_FRACTION:
        return _infer_type_from_values(view, summary)
    if summary.is_integer_valued or summary.is_unlogged or upper > LOG_MAGNITUDE_RANGE[1]:
        return stated_type
    inferred_type = _infer_type_from_values(view, summary)
    is_logged = inferred_type.startswith("log_") or upper < _MAX_LOG_RANGE_RATIO * lower
    return inferred_type if is_logged else stated_type


def find_alternative_assay_type(view: View, assay_type: str) -> str | None:
    """Return the next most plausible type after the inferred `assay_type`, or None if the evidence is conclusive."""
    is_conclusive = (
        is_discrete(view.values)
        or is_raw_counts(view, assay_type)
        or (assay_type == "composition" and has_constant_totals(subsample_leaf_values(view)))
    )
    return None if is_conclusive else _NEAREST_ASSAY_TYPES[assay_type]


def is_raw_counts(view: View, assay_type: str) -> bool:
    """Return whether `view` holds integer counts, or their log2(count + 1)."""
    if assay_type not in ("counts", "log_counts"):
        return False
    summary = ValueSummary.from_view(view)
    return is_integer_counts(summary) if assay_type == "counts" else _is_logged_integer_counts(summary)


def is_zero_undetected(view: View, assay_type: str) -> bool:
    """Return whether 0 codes an undetected value. Among logs it does only if it lies apart from the other values."""
    if assay_type != "log_intensity":
        return assay_type == "intensity"
    values = subsample_view_values(view)
    return bool(np.mean((values < ValueSummary.from_values(values).log_unit) & (values != 0)) < MAX_STRAY_FRACTION)


def is_missing_undetected(view: View) -> bool:
    """Return whether missing values are left-censored, so that features of low abundance have more of them."""
    if view.undetected_mask is not None:  # The input distinguishes the two.
        return False
    values = subsample_view_values(view)
    missing_fractions = np.isnan(values).mean(axis=0)
    if (missing_fractions > 0).sum() < _MIN_INCOMPLETE_FEATURES or (values == 0).mean() > missing_fractions.mean():
        return False
    is_detected = (missing_fractions < 1) & (values != 0).any(axis=0)
    if np.ptp(missing_fractions[is_detected]) == 0:
        return False
    medians = compute_row_medians(values.T[is_detected])
    correlation = pd.DataFrame([missing_fractions[is_detected], medians]).T.corr("spearman").to_numpy()[0, 1]
    return bool(correlation < -max(_MIN_CENSORING_CORRELATION, _MIN_CENSORING_Z / np.sqrt(is_detected.sum())))


def is_discrete(values: np.ndarray) -> bool:
    """Return whether `values` are small integers, such as mutations, genotypes and copy-number calls."""
    return ValueSummary.from_values(values).is_discrete


def _infer_type_from_values(view: View, summary: ValueSummary) -> str:
    if len(summary.observed_values) < 2 or summary.is_discrete or summary.has_few_distinct_values:
        return "none"
    leaf_values = subsample_leaf_values(view)
    if summary.is_non_negative and _is_composition(view, summary, leaf_values):
        return "composition"
    if infer_proportion_log_base(leaf_values / summary.log_unit) or (
        summary.negative_fraction > 1 - MAX_STRAY_FRACTION and has_taxonomic_names(view)
    ):
        return "log_composition"
    if _is_beta(view, summary):
        return "beta"
    if summary.is_bounded:
        return "none"
    is_small_integers = summary.is_integer_valued and summary.percentiles.upper <= _MAX_LOG2_VALUE
    if not summary.has_many_features:
        return "intensity" if summary.is_unlogged and not is_small_integers else "none"
    if is_integer_counts(summary) and (summary.is_unlogged or summary.has_growing_spread):
        return "counts"
    if summary.is_unlogged:
        return "counts" if is_rescaled_counts(summary) else "intensity"
    if summary.is_log_abundance:
        return "log_counts" if _is_log_counts(summary) else "log_intensity"
    return "log_intensity" if summary.has_size_factor_effect else "none"


def _is_composition(view: View, summary: ValueSummary, leaf_values: np.ndarray) -> bool:
    """Return whether the non-negative values of `view` are relative abundances."""
    is_closed = has_constant_totals(leaf_values)
    if has_conventional_totals(leaf_values) and (is_closed or len(leaf_values) < 3) and not summary.is_unlogged:
        return True
    if has_taxonomic_names(view):
        return has_conventional_totals(leaf_values) or (summary.is_unlogged and not is_integer_counts(summary))
    if summary.has_many_features:
        n_prevalent = len(view.features) * len(summary.well_detected_values) / summary.values.shape[1]
        # Quantile normalisation gives logs a constant total too, and rarefaction gives counts one.
        if n_prevalent > _MAX_COMPOSITION_PREVALENT_PARTS or not summary.is_unlogged or is_integer_counts(summary):
            return False
    return is_closed


def _is_beta(view: View, summary: ValueSummary) -> bool:
    """Return whether the values lie between 0 and 1, and have the names or the shape of methylation levels."""
    lower, *_, upper, ceiling = summary.percentiles
    if not summary.is_non_negative or upper > 1:
        return False
    if view.features.str.match(_CPG_PATTERN).mean() > 0.5:
        return True
    is_spread_out = lower < _MAX_LOW_BETA_RATIO * upper
    return ceiling > _MIN_BETA_CEILING and (summary.is_saturating or (is_spread_out and not summary.is_unlogged))


def _is_log_counts(summary: ValueSummary) -> bool:
    """Return whether log abundances reach down to 0, as log2(count + 1) does."""
    lower, *_, upper, _ = summary.percentiles
    return bool(
        summary.is_non_negative
        and np.mean(summary.observed_values == 0) > _MIN_LOG_COUNT_ZERO_FRACTION
        and (lower < _MAX_LOW_LOG_COUNT_RATIO * upper or _is_logged_integer_counts(summary))
    )


def _is_logged_integer_counts(summary: ValueSummary) -> bool:
    log_values = summary.positive_values / summary.log_unit
    has_low_counts = summary.percentiles.lower / summary.log_unit < _MAX_LOW_LOG_COUNT
    return has_low_counts and is_near_integer(invert_log2p1(log_values[log_values < _MAX_INSPECTED_LOG_COUNT]))

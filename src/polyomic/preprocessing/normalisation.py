"""Fitting the normalisation that puts each assay type on an additive scale."""

from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

import numpy as np

from polyomic.arrays import count_by_column, interpolate_quantile
from polyomic.exceptions import make_unknown_name_error
from polyomic.predictor.nodes.preprocessing import ImputationMethod
from polyomic.predictor.nodes.transforms import Normalisation, normalise_to_proportions
from polyomic.preprocessing.counting import estimate_read_value, is_integer_counts
from polyomic.preprocessing.value_summary import ValueSummary

#: Each assay type, with its description in notes.
ASSAY_TYPES = {
    "counts": "counts",
    "log_counts": "log2(counts + 1)",
    "intensity": "skewed intensities",
    "log_intensity": "logged intensities",
    "composition": "a composition",
    "log_composition": "the logs of shares",
    "beta": "beta values",
    "none": "",
}
_TRANSFORM_DESCRIPTIONS = {"log": "logged", "clr": "turned into centred log-ratios", "logit": "turned into M-values"}
#: Bounds the cost of estimating slopes.
_SUBSAMPLE_ROWS = 5000
#: A heuristic. A median of this many ratios is precise, and less abundant features would add mostly noise.
_MAX_REFERENCE_FEATURES = 1000
#: The minimum that geNorm recommends (Vandesompele et al., 2002). Each is one more feature that a panel must measure.
_N_HOUSEKEEPING_FEATURES = 3
#: A heuristic: the squared log deviation charged for an undetected value, which disqualifies a housekeeping feature.
_UNDETECTED_PENALTY = 10
#: A heuristic. A pseudocount at this quantile of the positive values damps the noise near the detection limit.
_PSEUDOCOUNT_QUANTILE = 0.05
#: A heuristic: the ratio of the 90th to the 10th percentile of the totals, up to which they differ by dropped parts.
_MAX_PROPORTION_TOTAL_RATIO = 1.5


def validate_preprocessing_options(kinds: Mapping[str, str], impute: Mapping[str, str]) -> None:
    """Raise InputError for an unknown assay type in `kinds`, or an unknown method in `impute`. Both are by view."""
    for assay_type in kinds.values():
        if assay_type not in ASSAY_TYPES:
            raise make_unknown_name_error("There is no kind", assay_type, ASSAY_TYPES, setting="kinds")
    methods = get_args(ImputationMethod)
    for method in impute.values():
        if method not in methods:
            raise make_unknown_name_error("There is no imputation method", method, methods, setting="impute")


def fit_normalisation(assay_type: str, values: np.ndarray, *, featurewise: bool, normalise: bool) -> Normalisation:
    """Fit the normalisation of `assay_type` to `values`, of shape (n_samples, n_features).

    With `featurewise`, size factors come from a few housekeeping features, and a composition is only logged.
    Without `normalise`, there are no size factors and no log-ratios.
    """
    summary = ValueSummary.from_values(values)
    match assay_type:
        case "composition" if normalise and not featurewise:
            return Normalisation(
                "clr", _estimate_pseudocount(ValueSummary.from_values(normalise_to_proportions(values)))
            )
        case "composition" if _has_similar_totals(values) and not is_integer_counts(summary):
            return Normalisation("log", _estimate_pseudocount(summary))  # Proportions need no size factor.
        case "counts" | "composition":
            normalisation = Normalisation("log", estimate_read_value(values, summary))
        case "intensity":
            normalisation = Normalisation("log", _estimate_pseudocount(summary))
        case "log_counts":
            normalisation = Normalisation("relog" if summary.log_unit == 1 else "shift")
        case "log_intensity":
            normalisation = Normalisation("shift")
        case "beta":
            return Normalisation("logit")
        case _:
            return Normalisation("none")
    if not normalise:
        return drop_size_factors(normalisation)
    normalisation = _select_reference_features(normalisation, values)
    return _select_housekeeping_features(normalisation, values) if featurewise else normalisation


def drop_size_factors(normalisation: Normalisation) -> Normalisation:
    """Return the element-wise part of `normalisation`, which leaves values that are logs already unchanged."""
    function = "none" if normalisation.function in ("relog", "shift") else normalisation.function
    return Normalisation(function, normalisation.offset)


def compute_size_factor_slopes(normalisation: Normalisation, log_values: np.ndarray) -> np.ndarray:
    """Return the derivative of each feature's mean log2 value with respect to the log2 size factor.

    It is 1 for an abundant feature. The pseudocount lowers it, and zeros and missing values contribute 0.
    """
    log_values = log_values[:: len(log_values) // _SUBSAMPLE_ROWS + 1]
    is_observed = ~np.isnan(log_values)
    if normalisation.function == "shift":
        slopes = is_observed
    else:
        slopes = 1 - normalisation.offset * np.exp2(-log_values.clip(-99, None))
    return np.where(is_observed, slopes, 0)[is_observed.any(axis=1)].mean(axis=0, dtype=np.float32)


def describe_normalisation(assay_type: str, normalisation: Normalisation, *, is_normalised: bool) -> str:
    """Return the clause of a view's note on its normalisation. `is_normalised` says whether it has size factors."""
    if assay_type == "none":
        return "kept on its own scale"
    actions = []
    if is_normalised:
        actions.append(f"normalised for {'total intensity' if 'intensity' in assay_type else 'library size'}")
    if normalisation.function in _TRANSFORM_DESCRIPTIONS:
        actions.append(_TRANSFORM_DESCRIPTIONS[normalisation.function])
    clauses = [f"taken as {ASSAY_TYPES[assay_type]}", *(actions or ["kept on that scale"])]
    return f"{', '.join(clauses[:-1])} and {clauses[-1]}"


def _select_reference_features(normalisation: Normalisation, values: np.ndarray) -> Normalisation:
    """Use the most often detected features as references, breaking ties by abundance."""
    log_abundances = normalisation.compute_log_abundances(values)
    is_missing = np.isnan(log_abundances)
    n_detected = len(values) - count_by_column(is_missing)
    levels = log_abundances.sum(axis=0, where=~is_missing) / np.maximum(n_detected, 1).astype(np.float32)
    references = np.lexsort((-levels, -n_detected))[:_MAX_REFERENCE_FEATURES]
    return replace(normalisation, reference_columns=references, reference_levels=levels[references])


def _select_housekeeping_features(normalisation: Normalisation, values: np.ndarray) -> Normalisation:
    """Of the better detected half of the references, keep those that follow the size factors most closely."""
    n_candidates = max(_N_HOUSEKEEPING_FEATURES, len(normalisation.reference_columns) // 2)
    candidates = normalisation.reference_columns[:n_candidates]
    levels = normalisation.reference_levels[:n_candidates]
    deviations = (
        normalisation.compute_log_abundances(values[:, candidates])
        - levels
        - normalisation.compute_log_size_factors(values)
    )
    mean_squares = np.nan_to_num(deviations**2, nan=_UNDETECTED_PENALTY).mean(axis=0)
    most_stable = np.argsort(mean_squares, kind="stable")[:_N_HOUSEKEEPING_FEATURES]
    return replace(normalisation, reference_columns=candidates[most_stable], reference_levels=levels[most_stable])


def _has_similar_totals(values: np.ndarray) -> bool:
    totals = np.nansum(values, axis=1)
    low, high = np.quantile(totals[~np.isnan(values).all(axis=1)], [0.1, 0.9])
    return bool(high <= _MAX_PROPORTION_TOTAL_RATIO * low)


def _estimate_pseudocount(summary: ValueSummary) -> float:
    positive = summary.positive_values
    return interpolate_quantile(positive, _PSEUDOCOUNT_QUANTILE) if len(positive) else 1.0

"""How far each feature of a view is affected by undetected values, and what those values say about its level."""

import numpy as np

from polyomic.analysis.size_factors import NormalisedView
from polyomic.stats.least_squares import fit_linear_models
from polyomic.stats.linear_design import LinearDesign
from polyomic.stats.voom import MIN_READS
from polyomic.stats.wald import compute_wald_p_values

#: A feature counts as being of low abundance in steps, from its second undetected value up to this fraction of the
#: samples or this count. Heuristics: a depth bias needs more than a few undetected values to make a false marker.
_LOW_ABUNDANCE_FRACTION = 0.2
_LOW_ABUNDANCE_COUNT = 10
#: A view is sparse if fewer than a third of the features that a quarter of the samples detect are detected in three
#: quarters. Heuristic: species tables have about a fifth, and RNA-seq and proteomics over half.
_SEEN_PREVALENCE = 0.25
_COMMON_PREVALENCE = 0.75
_MIN_COMMON_FRACTION = 1 / 3
#: Counts with fewer expressed features are judged by those alone. With about 30, as in shallow 16S tables, the error
#: of the size factors gave a false marker in a fifth of null studies.
_SUFFICIENT_EXPRESSED_FEATURES = 100
#: A sample's detection limit is this quantile of its detected values, as in MinDet imputation (Lazar et al. 2016).
_DETECTION_LIMIT_QUANTILE = 0.01
#: In residual standard deviations: how far above a sharp limit a feature lies if it is undetected once in 15 samples.
_EXPECTED_GAP = 1.5
#: In standard deviations of a typical feature. Heuristic: a smaller difference in limits biases few features.
_MIN_LIMIT_DIFFERENCE = 0.5
#: Heuristic, and lenient: a missed bias gives false markers, and a needless second test only costs some power.
SCALE_BIAS_P_THRESHOLD = 0.1
#: The depth whose detection limit is imposed on all samples. Heuristic: the minimum would let one failed sample set it.
SHALLOW_SAMPLE_QUANTILE = 0.1
#: On the log scale, for values in float32 that lie exactly at the detection limit.
DETECTION_LIMIT_TOLERANCE = 1e-4


def compute_detection_mask(view: NormalisedView) -> np.ndarray:
    """Return samples × features: True where a value is detected or, in a view of the type "none", not 0."""
    is_detected = np.isfinite(view.values)
    return is_detected & (view.values != 0) if view.assay_type == "none" else is_detected


def is_sparse_view(view: NormalisedView) -> bool:
    """Return whether most of the features that the samples have are undetected in many, or have few reads."""
    prevalence = compute_detection_mask(view).sum(axis=0) / np.maximum((~np.isnan(view.values)).sum(axis=0), 1)
    n_seen = (prevalence > _SEEN_PREVALENCE).sum()
    n_common = (prevalence >= _COMMON_PREVALENCE).sum()
    if view.assay_type == "counts":
        n_expressed = ((view.values >= np.log2(MIN_READS)).mean(axis=0) >= 0.5).sum()
        n_common = n_common if n_expressed >= _SUFFICIENT_EXPRESSED_FEATURES else n_expressed
    return bool(n_common < _MIN_COMMON_FRACTION * max(n_seen, 1))


def compute_low_abundance_weights(values: np.ndarray) -> np.ndarray:
    """Return a number from 0 to 1 for each column of `values`, which rises gradually with its count of -inf."""
    full_count = np.clip(_LOW_ABUNDANCE_FRACTION * len(values), 2, _LOW_ABUNDANCE_COUNT)
    return np.clip(((values == -np.inf).sum(axis=0) - 1) / full_count, 0, 1)


def compute_detected_means(values: np.ndarray) -> np.ndarray:
    """Return the mean of the finite entries of each column of `values`, or 0 if there is none."""
    is_detected = np.isfinite(values)
    return (values.sum(axis=0, where=is_detected, dtype=float) / np.maximum(is_detected.sum(axis=0), 1)).astype(
        np.float32
    )


def equalise_detection_limits(values: np.ndarray, design: LinearDesign) -> np.ndarray:
    """Return log `values` with -inf wherever a shallow sample would have missed them, if depth follows a contrast."""
    if not (values == -np.inf).any():
        return values
    limits = _estimate_detection_limits(values)
    fit = fit_linear_models(design, design.average_replicates(limits[:, None]))
    standard_errors = np.sqrt(fit.unscaled_variances * fit.variances) + DETECTION_LIMIT_TOLERANCE
    p_values = compute_wald_p_values(fit.estimates, standard_errors, fit.degrees_of_freedom)
    squared_deviations = np.where(np.isfinite(values), values - compute_detected_means(values), 0) ** 2
    is_material = np.abs(fit.estimates) > _MIN_LIMIT_DIFFERENCE * np.sqrt(np.median(squared_deviations.mean(axis=0)))
    if not (is_material & (p_values < SCALE_BIAS_P_THRESHOLD / len(p_values))).any():
        return values
    common_limit = np.quantile(limits, 1 - SHALLOW_SAMPLE_QUANTILE)
    return np.where(values < common_limit - DETECTION_LIMIT_TOLERANCE, -np.inf, values)


def impute_detection_limits(values: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log `values` (samples × features) with -inf at its sample's detection limit, and precision weights.

    `variances` are the features' residual variances. A detected value has the weight 1. So has an undetected one if
    the limit is sharp, but it gets less where features far above the limit drop out too. A feature's only undetected
    value has the weight 0.
    """
    is_detected = np.isfinite(values)
    is_undetected = values == -np.inf
    means = compute_detected_means(values)
    # A limit above a feature's mean says nothing about a difference, so it must not produce one.
    imputed = np.minimum(_estimate_detection_limits(values)[:, None], means)

    low_abundance = compute_low_abundance_weights(values)
    # Features that are seldom undetected cannot be on in one group and off in another.
    dropout_weights = is_undetected * (1 - low_abundance)
    mean_squared_gap = np.nansum(dropout_weights * (means - imputed) ** 2 / variances) / max(dropout_weights.sum(), 1)
    precision = 1 / max(mean_squared_gap - _EXPECTED_GAP**2, 1)
    weights = np.where(is_undetected, (precision * low_abundance).astype(np.float32), is_detected)
    return np.where(is_undetected, imputed, values), weights


def _estimate_detection_limits(values: np.ndarray) -> np.ndarray:
    """Return a low quantile of each row's finite values. A row without any gets the largest of the others."""
    ascending = np.sort(np.where(np.isfinite(values), values, np.inf), axis=1)
    indices = (_DETECTION_LIMIT_QUANTILE * np.isfinite(values).sum(axis=1)).astype(int)
    limits = ascending[np.arange(len(values)), indices]
    return np.minimum(limits, limits.max(where=np.isfinite(limits), initial=np.finfo(np.float32).min))

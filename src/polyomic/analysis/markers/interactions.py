"""Tests of whether a feature's effect differs between the levels of a column, or along a number."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from polyomic.analysis.markers.effect_sizes import (
    convert_log_ratios,
    describe_change_units,
    describe_feature_unit,
    has_enough_carriers,
    regress_outcome,
)
from polyomic.analysis.markers.moderated_tests import SMALL_GROUP_SIZE, run_moderated_tests
from polyomic.analysis.markers.moderator import InteractionContrast, Moderator
from polyomic.analysis.markers.view_tests import ViewTester
from polyomic.stats.contrasts import fit_contrast_design, select_contrast_rows
from polyomic.stats.design import is_paired_contrast
from polyomic.stats.least_squares import fit_linear_models
from polyomic.stats.linear_design import (
    LinearDesign,
    build_outcome_terms,
    encode_numeric_conditions,
    encode_outcome_conditions,
)
from polyomic.stats.rank_tests import run_rank_tests
from polyomic.stats.wald import compute_confidence_bounds, compute_signed_z_scores, compute_wald_p_values

#: Where the rank test of a level has a larger |z| than this, it can widen the level's standard error. Nearer 0, the
#: ratio of an estimate to its z is unstable.
_MIN_CALIBRATION_Z = 2


class InteractionTests(NamedTuple):
    """The tests of one view. An untested feature has NaN."""

    #: The changes and their confidence limits, of shape (3, n_contrasts, n_features).
    changes: np.ndarray
    #: Contrasts × features.
    p_values: np.ndarray
    z_scores: np.ndarray
    #: The `change_unit` of each feature.
    units: np.ndarray


def run_interaction_tests(tester: ViewTester, moderator: Moderator) -> InteractionTests:
    """Test the contrasts of `moderator` for each feature.

    Where the design sets the outcome, as classes, a small study's doses or a subject's visits, the feature is the
    response of a linear model. Otherwise the outcome is regressed on the feature in each level.
    """
    design = tester.adjusted_design
    is_designed = design.task.is_categorical or tester.is_moderated or design.is_paired
    is_response = ~tester.binary_mask & is_designed
    key = moderator.name, moderator.codes.tobytes()
    if key not in tester.cache:
        estimates = np.full((3, len(moderator.contrasts), len(is_response)), np.nan)
        if (moderator.codes[tester.present_mask] >= 0).any():
            for mask, estimate in ((is_response, _estimate_product_terms), (~is_response, _compare_level_slopes)):
                if mask.any():
                    estimates[..., mask] = estimate(tester, moderator, mask)
        tester.cache[key] = estimates
    estimates = tester.cache[key]

    units, log_bases = describe_change_units(tester)
    units[is_response], log_bases[is_response] = describe_feature_unit(tester.normalised_view.assay_type, design.task)
    units = np.where(np.isnan(log_bases), "difference in ", "ratio of ").astype(object) + units
    if moderator.numbers is not None:
        units += np.where(is_response, f", for one unit of {moderator.name}", ", upper against lower half")
    p_values = compute_wald_p_values(*estimates)
    changes = convert_log_ratios(compute_confidence_bounds(*estimates), log_bases)
    return InteractionTests(changes, p_values, compute_signed_z_scores(p_values, estimates[0]), units)


def _estimate_product_terms(tester: ViewTester, moderator: Moderator, feature_mask: np.ndarray) -> np.ndarray:
    """Return the estimates, standard errors and degrees of freedom of the features' linear models."""
    view = tester.normalised_view
    design = _build_interaction_design(tester, moderator)
    is_small = design.group_sizes.min() < SMALL_GROUP_SIZE
    if is_small and not tester.is_sparse:
        tests = run_moderated_tests(view, design, feature_mask)
        arrays = np.broadcast_arrays(tests.estimates, tests.standard_errors, tests.degrees_of_freedom)
        return np.array(arrays)[..., feature_mask]

    chunks = []
    for columns in tester.split_columns(np.flatnonzero(feature_mask)):
        values = view.impute_undetected(columns)
        fit = fit_linear_models(design, design.average_replicates(values), with_sandwich=True)
        variances = np.maximum(fit.unscaled_variances * fit.variances, fit.sandwich_variances)
        # A sparse feature's variance rests on the samples that have it.
        n_carriers = (values > np.fmin.reduce(values, axis=0)).sum(axis=0)
        degrees_of_freedom = np.minimum(fit.degrees_of_freedom, n_carriers)
        is_testable = has_enough_carriers(values) & (fit.variances > 0) & (degrees_of_freedom > 0)
        arrays = np.broadcast_arrays(fit.estimates, np.sqrt(variances), degrees_of_freedom)
        chunks.append(np.where(is_testable, arrays, np.nan))
    return np.concatenate(chunks, axis=-1)


def _build_interaction_design(tester: ViewTester, moderator: Moderator) -> LinearDesign:
    """Return the model whose terms are the products of the outcome's terms and the moderator's levels or number."""
    design = tester.unadjusted_design
    codes = moderator.codes[tester.present_mask]
    outcome_terms = build_outcome_terms(design)
    if moderator.numbers is None:
        factors = np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(len(moderator.levels)))
        moderator_conditions, names, scale = codes, moderator.levels, 1.0
    else:
        numbers = moderator.numbers[tester.present_mask]
        scale = float(np.nanstd(moderator.numbers))
        factors = np.column_stack([np.ones(len(codes)), (numbers - np.nanmean(numbers)) / scale])
        moderator_conditions, names = encode_numeric_conditions(numbers, design.groups), ["mean", moderator.name]
    products = outcome_terms.to_numpy()[:, :, None] * factors[:, None, :]
    terms = pd.DataFrame(products.reshape(len(codes), -1), columns=pd.MultiIndex.from_product([outcome_terms, names]))

    def build_vector(contrast: InteractionContrast) -> np.ndarray:
        level_vector = np.zeros(len(names))
        level_vector[contrast.level] = 1 / scale
        if moderator.numbers is None:
            level_vector[contrast.reference_level] = -1
        outcome_vector = tester.linear_design.contrasts.loc[contrast.base.name].to_numpy()
        pooled_sizes = (outcome_vector < 0) * outcome_terms.sum().to_numpy()
        outcome_vector = np.maximum(outcome_vector, 0) - pooled_sizes / max(pooled_sizes.sum(), 1)
        return np.outer(outcome_vector / getattr(design.task, "sd", 1), level_vector).ravel()

    vectors = [build_vector(contrast) for contrast in moderator.contrasts]
    contrasts = pd.DataFrame(vectors, [contrast.name for contrast in moderator.contrasts], terms.columns)
    deviations = factors - design.compute_group_means(factors)[design.groups]
    is_within = is_paired_contrast(np.nansum(deviations**2), np.nansum((factors - np.nanmean(factors, axis=0)) ** 2))
    conditions = None
    if is_within or design.is_paired:
        keys = np.column_stack([encode_outcome_conditions(design), moderator_conditions])
        conditions = np.unique(keys, axis=0, return_inverse=True)[1]
    # Class indicators sum to 1, so their products include the moderator's own effect. Those of a number do not.
    nuisance = tester.nuisance if design.task.has_class_scores else np.hstack([tester.nuisance, np.nan_to_num(factors)])
    return LinearDesign.from_samples(terms, contrasts, nuisance, design.groups, conditions)


def _compare_level_slopes(tester: ViewTester, moderator: Moderator, feature_mask: np.ndarray) -> np.ndarray:
    """Return the differences between the levels' slopes or log ratios, with standard errors and degrees of freedom."""
    level_slopes = {}
    for contrast in moderator.contrasts:
        for level in (contrast.level, contrast.reference_level):
            if (contrast.base, level) not in level_slopes:
                rows = select_contrast_rows(tester.adjusted_design, contrast.base)
                rows &= moderator.codes[tester.present_mask] == level
                level_slopes[contrast.base, level] = _estimate_level_slopes(tester, contrast, rows, feature_mask)
    differences = []
    for contrast in moderator.contrasts:
        first, second = (
            level_slopes[contrast.base, contrast.level],
            level_slopes[contrast.base, contrast.reference_level],
        )
        differences.append([first[0] - second[0], np.hypot(first[1], second[1]), np.minimum(first[2], second[2])])
    return np.swapaxes(differences, 0, 1)


def _estimate_level_slopes(
    tester: ViewTester, contrast: InteractionContrast, rows: np.ndarray, feature_mask: np.ndarray
) -> np.ndarray:
    """Return the result of `regress_outcome` in the samples `rows`, no more significant than the rank test."""
    design = fit_contrast_design(tester.adjusted_design, contrast.base, rows)
    if design is None:
        return np.full((3, int(feature_mask.sum())), np.nan)
    chunks = []
    for columns in tester.split_columns(np.flatnonzero(feature_mask)):
        values = tester.normalised_view.impute_undetected(columns)[rows]
        estimates = regress_outcome(values, design)
        result = run_rank_tests(values, design)
        # A Wald test is too optimistic for a ratio that rests on outliers or on a few carriers.
        z_scores = np.maximum(np.abs(result.z_scores[0]), _MIN_CALIBRATION_Z)
        estimates[1] = np.maximum(estimates[1], np.abs(estimates[0]) / z_scores)
        chunks.append(np.where(result.is_tested & has_enough_carriers(values), estimates, np.nan))
    return np.hstack(chunks)

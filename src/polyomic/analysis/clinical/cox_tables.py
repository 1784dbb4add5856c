"""Tables of a survival model's held-out risk: Cox regression, proportional hazards and risk groups."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from polyomic.analysis.clinical.added_value import AdjustmentSet
from polyomic.analysis.clinical.case_mix import encode_stratum_indicators
from polyomic.predictor.nodes.covariates import CovariateNode, encode_levels, parse_numeric_covariate
from polyomic.stats.cox import CoxModel
from polyomic.stats.design import compute_wald_degrees_of_freedom
from polyomic.stats.metrics.influence import average_over_samples
from polyomic.stats.metrics.scored_predictions import ScoredPredictions
from polyomic.stats.metrics.survival import SurvivalScorer, compute_risk_group_weights
from polyomic.stats.permutation_bound import bound_p_value, bound_p_values, encode_outcome
from polyomic.stats.survival import FollowUp
from polyomic.stats.tasks.links import RISK_GROUPS
from polyomic.stats.wald import compute_confidence_bounds, compute_wald_p_values, exponentiate_log_ratios

OMICS_SCORE_TERM = "omics score"
#: With fewer groups in a level, its sandwich variance is biased low by over 10%: one part in their number.
_MIN_CARRIER_GROUP_COUNT = 10


class _CoxColumn(NamedTuple):
    """A column of the design matrix. A categorical term has one for each level but the reference."""

    term: str
    contrast: str
    values: np.ndarray


def build_cox_table(
    omics_scores: np.ndarray, adjustment_set: AdjustmentSet, stratum_indicators: np.ndarray | None = None
) -> pd.DataFrame:
    """Return the hazard ratios of `omics_scores`, of shape (n_samples, 1), and of each covariate.

    `hazard_ratio`, `low`, `high` and `p_value` are of the multivariable model. With the suffix `_alone`, they are of
    each term's univariable model. All models adjust for `stratum_indicators`, of shape (n_samples, n_columns).
    """
    groups = np.unique(adjustment_set.groups, return_inverse=True)[1]
    columns = [
        _CoxColumn(OMICS_SCORE_TERM, "one standard deviation", omics_scores[:, 0] / (omics_scores.std() or 1)),
        *_build_covariate_columns(adjustment_set.covariates),
    ]
    table = pd.DataFrame([(column.term, column.contrast) for column in columns], columns=["term", "contrast"])
    X = np.column_stack([column.values for column in columns])
    nuisance_columns = X[:, :0] if stratum_indicators is None else stratum_indicators
    outcome_codes = encode_outcome(adjustment_set.task, adjustment_set.target)
    degrees_of_freedom = compute_wald_degrees_of_freedom(groups)
    is_carrier = scipy.stats.mode(X).mode != X
    carrier_group_counts = pd.DataFrame(is_carrier).groupby(groups).any().sum().to_numpy()
    has_few_groups = np.isfinite(degrees_of_freedom) | (carrier_group_counts < _MIN_CARRIER_GROUP_COUNT)
    # Only the omics score comes from cross-validation.
    error_inflation = np.where(table["term"] == OMICS_SCORE_TERM, adjustment_set.variance_inflation**0.5, 1)

    def fit_hazard_ratios(column_mask: np.ndarray) -> pd.DataFrame:
        model = _build_cox_model(adjustment_set, np.hstack([X[:, column_mask], nuisance_columns])).fit()
        reported = slice(column_mask.sum())
        coefficients = model.coefficients[reported]
        # The sandwich error tends to 0 where a few groups carry a term, so the model-based error is its floor.
        model_errors = model.compute_model_based_errors()[reported]
        error_floor = np.where(has_few_groups[column_mask], model_errors, 0)
        errors = np.maximum(model.compute_standard_errors(groups)[reported], error_floor) * error_inflation[column_mask]
        bounds = exponentiate_log_ratios(compute_confidence_bounds(coefficients, errors, degrees_of_freedom))
        wald_p = compute_wald_p_values(coefficients, errors, degrees_of_freedom)
        ratios = pd.DataFrame(bounds.T, table.index[column_mask], ["hazard_ratio", "low", "high"])
        return ratios.assign(p_value=bound_p_values(wald_p, X[:, column_mask], outcome_codes, groups))

    univariable = pd.concat(fit_hazard_ratios((table["term"] == term).to_numpy()) for term in table["term"].unique())
    multivariable = fit_hazard_ratios(np.ones(len(table), dtype=bool))
    return table.join(multivariable).join(univariable.add_suffix("_alone"))


def check_proportional_hazards(scored: ScoredPredictions, adjustment_set: AdjustmentSet) -> pd.DataFrame:
    """Return one row with the Grambsch-Therneau test of the risk score, on the Kaplan-Meier time scale.

    `early_ratio` and `late_ratio` are the hazard ratios for one standard deviation until and after `split`, the median
    event time to two significant digits.
    """
    follow_up = FollowUp.from_outcome(adjustment_set.y)
    model = _build_cox_model(adjustment_set, scored.comparable_scores)
    survival = follow_up.build_life_table(adjustment_set.weights).estimate_survival()
    transformed_time = 1 - survival.evaluate_before(follow_up.time)
    # Scaling to the number of groups keeps a subject's repeated samples from counting as independent.
    n_groups = len(np.unique(adjustment_set.groups))
    statistic = model.fit().compute_grambsch_therneau_statistic(transformed_time) * n_groups / len(transformed_time)
    split_time = float(f"{np.median(follow_up.time[follow_up.event]):.2g}")

    def fit_period_ratio(period_mask: np.ndarray) -> float:
        return exponentiate_log_ratios(replace(model, events=model.events * period_mask).fit().coefficients)[0]

    row = {
        "p_value": _compute_chi_squared_p_value(statistic, 1, scored.comparable_scores[:, 0], adjustment_set),
        "split": split_time,
        "early_ratio": fit_period_ratio(follow_up.time <= split_time),
        "late_ratio": fit_period_ratio(follow_up.time > split_time),
    }
    return pd.DataFrame([row])


def build_risk_group_table(scored: ScoredPredictions, adjustment_set: AdjustmentSet) -> pd.DataFrame:
    """Return each risk group's predicted and observed incidence at the horizon, and the groups' log-rank test."""
    predictions = scored.select_first_repeat().table.sort_index()
    assert isinstance(scored.scorer, SurvivalScorer)
    follow_up = FollowUp.from_outcome(adjustment_set.y)
    weights = compute_risk_group_weights(predictions)
    entry_weights = scored.scorer.compute_entry_weights(follow_up)
    risks = predictions["p_event"].to_numpy()
    membership = pd.DataFrame({name: predictions["risk_group"] == name for name in RISK_GROUPS})
    membership = membership.loc[:, membership.any()]
    table = pd.DataFrame(
        {
            "group": name,
            "n_samples": is_member.sum(),
            "n_events": predictions["event"][is_member].sum(),
            "predicted": float(average_over_samples(risks, weights[str(name)] * entry_weights).value),
            "observed": scored.scorer.estimate_incidence(follow_up, weights[str(name)]),
        }
        for name, is_member in membership.items()
    )
    if len(table) < 2:
        return table.assign(logrank_p=np.nan)
    # The log-rank test is the score test of a Cox model with the groups' indicators, given those of any strata.
    stratum_indicators = encode_stratum_indicators(scored)
    stratum_effects = _build_cox_model(adjustment_set, stratum_indicators).fit().coefficients
    model = _build_cox_model(adjustment_set, np.hstack([membership.to_numpy(float)[:, 1:], stratum_indicators]))
    model = replace(model, coefficients=np.append(np.zeros(len(table) - 1), stratum_effects))
    groups = np.unique(adjustment_set.groups, return_inverse=True)[1]
    statistic = model.compute_score_statistic(groups) / adjustment_set.variance_inflation
    risk_levels = membership.to_numpy().argmax(axis=1)
    return table.assign(logrank_p=_compute_chi_squared_p_value(statistic, len(table) - 1, risk_levels, adjustment_set))


def _build_cox_model(adjustment_set: AdjustmentSet, X: np.ndarray) -> CoxModel:
    return CoxModel.from_target(adjustment_set.target, X, adjustment_set.weights)


def _compute_chi_squared_p_value(
    statistic: float, degrees_of_freedom: int, x: np.ndarray, adjustment_set: AdjustmentSet
) -> float:
    """Return the chi-squared tail of `statistic`, or the permutation bound of `x` if that is larger."""
    outcome_codes = encode_outcome(adjustment_set.task, adjustment_set.target)
    return bound_p_value(scipy.special.chdtrc(degrees_of_freedom, statistic), x, outcome_codes, adjustment_set.groups)


def _build_covariate_columns(covariates: pd.DataFrame) -> Iterator[_CoxColumn]:
    """Yield a linear term for each number, and indicators against the most frequent level for each category."""
    node = CovariateNode.fit(covariates)
    for name in covariates.columns[covariates.nunique() > 1]:
        if spline := node.splines.get(name):
            values = spline.transform_unclipped(parse_numeric_covariate(covariates[name]))
            yield _CoxColumn(name, _format_numeric_contrast(spline.log_offset), _impute_mean(values))
            continue
        codes = encode_levels(covariates[name], node.levels[name])
        reference_level = covariates[name].mode()[0]
        for code, level in enumerate(node.levels[name]):
            if level != reference_level:
                indicator = np.where(np.isnan(codes), np.nan, codes == code)
                yield _CoxColumn(name, f"{level} against {reference_level}", _impute_mean(indicator))


def _format_numeric_contrast(log_offset: float | None) -> str:
    """Describe one unit of log2(x + `log_offset`), or of x itself if `log_offset` is None."""
    if log_offset is None:
        return "one unit"
    return f"a doubling of x + {log_offset:g}" if log_offset else "a doubling"


def _impute_mean(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), np.nanmean(values), values)

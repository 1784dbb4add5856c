"""The clinical tables of a study or validation: decision metrics, decision curves, Table 1, subgroups and prognosis."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyomic.analysis.clinical.added_value import AdjustmentSet
from polyomic.analysis.clinical.case_mix import encode_stratum_indicators
from polyomic.analysis.clinical.cox_tables import build_cox_table, build_risk_group_table, check_proportional_hazards
from polyomic.analysis.clinical.subgroups import build_subgroup_table
from polyomic.analysis.clinical.table_one import build_table_one
from polyomic.data.cohort import Cohort
from polyomic.stats.metrics import DECISION_METRICS
from polyomic.stats.metrics.scored_predictions import ScoredPredictions


class UtilityOptions(NamedTuple):
    """The user's settings for the clinical tables."""

    #: The sample columns within whose levels the primary model is scored.
    subgroups: Sequence[str]
    #: The prevalence in the target population, at which predictive values are also given.
    prevalence: float | None


def compute_clinical_utility(
    models: Mapping[str, ScoredPredictions],
    cutoffs: Mapping[str, float | None],
    omics_scores: np.ndarray,
    cohort: Cohort,
    adjustment_set: AdjustmentSet,
    options: UtilityOptions,
) -> dict[str, pd.DataFrame]:
    """Return the clinical tables that apply to the task, by name. docs/clinic.md describes them.

    Parameters
    ----------
    models : mapping of str to ScoredPredictions
        Held-out predictions by model. The first is the primary model.
    cutoffs : mapping of str to float or None
        Each model's probability cut-off.
    omics_scores : ndarray of shape (n_samples, n_outputs)
        The primary model's scores without the covariates' contribution.
    cohort : Cohort
    adjustment_set : AdjustmentSet
    options : UtilityOptions
    """
    primary_model = next(iter(models.values()))
    tables = _build_decision_tables(models, cutoffs, options.prevalence)
    tables["table_one"] = build_table_one(cohort, adjustment_set.task, options.subgroups, adjustment_set.groups)
    if options.subgroups:
        tables["subgroups"] = build_subgroup_table(primary_model, cohort, options.subgroups)
    if adjustment_set.task.is_censored:
        tables["cox"] = build_cox_table(omics_scores, adjustment_set, encode_stratum_indicators(primary_model))
        tables["proportional_hazards"] = check_proportional_hazards(primary_model, adjustment_set)
        risk_groups = {
            name: build_risk_group_table(scored, adjustment_set)
            for name, scored in models.items()
            if "risk_group" in scored.table
        }
        if risk_groups:
            tables["risk_groups"] = _concat_by_model(risk_groups)
    return tables


def _build_decision_tables(
    models: Mapping[str, ScoredPredictions], cutoffs: Mapping[str, float | None], prevalence: float | None
) -> dict[str, pd.DataFrame]:
    """Return `decisions` and, if the predictions are of a binary condition, `decision_curve` and `thresholds`.

    The decision curve is the net benefit of Vickers and Elkin (2006).
    """
    rows = []
    net_benefits = {}
    operating_points = {}
    binary = None
    for name, scored in models.items():
        statistics = {}
        binary = scored.scorer.to_binary_predictions(scored.table)
        if binary is not None and binary.effective_sample_mask.any():
            statistics |= binary.compute_decision_metrics(prevalence)
            statistics["average_precision"] = binary.compute_average_precision()
            net_benefits[name] = binary.compute_net_benefit()
            operating_points[name] = binary.compute_operating_points()
        statistics |= scored.scorer.compute_calibration_metrics(scored.table)
        cutoff = cutoffs.get(name) or np.nan
        for metric, statistic in statistics.items():
            estimate = scored.cluster_variance.estimate_metric(statistic, DECISION_METRICS[metric])
            rows.append({"model": name, "cutoff": cutoff, "metric": metric, **estimate.to_interval_columns()})

    tables = {"decisions": pd.DataFrame(rows)}
    if net_benefits and binary is not None:
        # The default strategies depend only on the outcome, so any model's predictions serve.
        treat_all = binary.compute_net_benefit(treat_all=True)
        net_benefits |= {"treat all": treat_all, "treat none": treat_all.assign(net_benefit=0.0)}
        tables["decision_curve"] = _concat_by_model(net_benefits)
        tables["thresholds"] = _concat_by_model(operating_points)
    return tables


def _concat_by_model(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Stack `tables`, with their keys in a first column `model`."""
    return pd.concat(tables, names=["model", None]).reset_index("model").reset_index(drop=True)

"""A study's tables on clinical utility, added value, confounders and sites."""

import pandas as pd

from polyomic.analysis.clinical.utility import UtilityOptions, compute_clinical_utility
from polyomic.registry import format_candidate_name
from polyomic.study.config import StudyConfig
from polyomic.study.evaluation.comparison import ModelComparison
from polyomic.study.evaluation.sites import compute_site_scores
from polyomic.study.evaluation.verdicts import EvaluatedModel


def build_evaluation_tables(
    config: StudyConfig, comparison: ModelComparison, panel: EvaluatedModel | None
) -> dict[str, pd.DataFrame]:
    """Return the tables by name. Clinical utility covers the candidates, the `panel` and any covariate model."""
    primary_model = comparison.primary_model
    covariate_model = comparison.covariate_model if config.covariates else None
    models_by_name = {
        format_candidate_name(**model.label): model
        for model in (primary_model, *comparison.compared_models, panel, covariate_model)
        if model is not None
    }
    tables = compute_clinical_utility(
        {name: model.scored_predictions for name, model in models_by_name.items()},
        {name: model.cutoff for name, model in models_by_name.items()},
        primary_model.omics_scores,
        comparison.plan.cohort,
        comparison.hypothesis_tests.adjustment_set,
        UtilityOptions(config.subgroups, config.prevalence),
    )
    tables["added_value"] = comparison.added_value_table
    if comparison.confounders:
        tables["confounders"] = comparison.confounder_table
    if comparison.plan.is_leave_one_site_out:
        tables["sites"] = compute_site_scores(comparison.plan, primary_model.scored_predictions)
    return tables

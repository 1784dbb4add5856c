"""Validation of a fixed model's predicted benefit in a new cohort that has arms and outcomes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.analysis.external.validation import ExternalValidator
from polyomic.analysis.treatment.balance import (
    MIN_ARM_GROUPS,
    MIN_OVERLAP,
    ArmAssignment,
    compute_score_balance_p_value,
)
from polyomic.analysis.treatment.effects import TreatmentAnalysis
from polyomic.data.cohort import Cohort
from polyomic.notes import Note
from polyomic.predictor.benefit import get_benefit_sign
from polyomic.predictor.nodes.covariates import encode_levels
from polyomic.predictor.predictor import Predictor
from polyomic.threads import limit_threads


@limit_threads()
def validate_benefit(
    model: Predictor, cohort: Cohort, predictions: pd.DataFrame
) -> tuple[dict[str, pd.DataFrame], list[Note]]:
    """Return the tables of `TreatmentAnalysis` and any warning, or no table and a note that says why.

    Parameters
    ----------
    model : Predictor
        It has a `benefit_model`.
    cohort : Cohort
        Samples with an outcome that the model was not trained on. Those without one of the model's arms are left out.
    predictions : DataFrame
        From `BenefitModel.predict_arms`, indexed by sample ID.
    """
    roles = model.about["roles"]
    arms = (roles["control_arm"], model.about["treatment"]["treated_arm"])
    arm_codes = encode_levels(cohort.covariates[roles["treatment"]], arms)
    has_arm = ~np.isnan(arm_codes)
    cohort, is_treated = cohort[has_arm], arm_codes[has_arm] == 1
    cohort.roles = replace(cohort.roles, treatment=roles["treatment"])
    if cohort.roles.weights or cohort.roles.entry:
        return _build_unvalidated_result("sampling weights and delayed entry are not supported")

    def has_small_arm(groups: np.ndarray) -> bool:
        return min(len(np.unique(groups[mask])) for mask in (is_treated, ~is_treated)) < MIN_ARM_GROUPS

    size_requirement = f"that needs {MIN_ARM_GROUPS} independent samples in each arm of {roles['treatment']}"
    if has_small_arm(cohort.groups):
        return _build_unvalidated_result(size_requirement)
    adjustment_set = ExternalValidator(model, cohort, model.raw_scores(cohort)).adjustment_set
    if adjustment_set is None or adjustment_set.task.n_outputs != model.score_node.n_columns:
        return _build_unvalidated_result("the outcome does not vary")
    if has_small_arm(adjustment_set.groups):
        return _build_unvalidated_result(size_requirement)
    cohort.groups = adjustment_set.groups

    predictions = predictions.loc[cohort.sample_ids].reset_index(drop=True).assign(repeat=1, fold=1)
    # The model depends on the omics only through these two scores, so they are the ones that have to be balanced.
    scores = predictions[["prognosis", "effect"]]
    omics_scores = {f"{name} score": column.to_numpy() for name, column in scores.items()}
    omics_p_value = compute_score_balance_p_value(cohort.groups, is_treated, scores.to_numpy())
    assignment = ArmAssignment.fit(cohort, is_treated, omics_scores, omics_p_value)
    if assignment.overlap < MIN_OVERLAP:
        return _build_unvalidated_result("the arms hardly overlap")
    analysis = TreatmentAnalysis(
        cohort, adjustment_set, model.outcome_link, get_benefit_sign(roles), assignment, arms, predictions
    )
    return analysis.build_tables(), [issue.to_note() for issue in assignment.list_issues(roles["treatment"])]


def _build_unvalidated_result(reason: str) -> tuple[dict[str, pd.DataFrame], list[Note]]:
    return {}, [Note(f"The predicted benefit is not validated: {reason}.", "untestable")]

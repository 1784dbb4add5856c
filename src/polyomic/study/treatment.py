"""The stage of a study that finds who benefits from a treatment."""

from dataclasses import asdict, replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from polyomic.analysis.clinical.added_value import AdjustmentSet
from polyomic.analysis.treatment.balance import (
    MIN_ARM_GROUPS,
    MIN_OVERLAP,
    ArmAssignment,
    build_baseline_table,
    compute_arm_prediction_p_value,
    fit_propensity,
)
from polyomic.analysis.treatment.effects import TreatmentAnalysis
from polyomic.data.cohort import Cohort
from polyomic.events import check_cancellation
from polyomic.exceptions import InputError
from polyomic.findings.schema.treatment import OMICS_SUBJECT
from polyomic.formatting import format_count, join_words
from polyomic.messages import Setting
from polyomic.models import Model
from polyomic.models.benefit import fit_arm_scores, fit_benefit_model
from polyomic.parallel import WorkerPool
from polyomic.predictor.benefit import BENEFIT_COLUMNS, BenefitModel, get_benefit_sign
from polyomic.predictor.computation import GraphEvaluator
from polyomic.stats.metrics.intervals import CV_VARIANCE_INFLATION
from polyomic.stats.tasks import Task
from polyomic.study.evaluation.plan import EvaluationPlan
from polyomic.study.evaluation.splits import OuterSplit

#: In each arm of an outer training set: one for each inner fold.
_MIN_TRAINING_ARM_GROUPS = 5


class TreatmentResult(NamedTuple):
    """The tables by name, the held-out predictions, and the model that was fitted to all samples."""

    tables: dict[str, pd.DataFrame]
    #: `BENEFIT_COLUMNS`, indexed by sample ID and repeat.
    predictions: pd.DataFrame
    model: BenefitModel

    def add_to_model(self, model: Model, keep_samples: bool) -> None:
        """Give the final `model` the benefit model and its evidence, unless that would add training samples to it."""
        predictor = model.predictor_.add_benefit_model(self.model)
        if predictor.has_training_samples and not (keep_samples or model.predictor_.has_training_samples):
            raise InputError(
                t"The model of the benefit imputes from training samples, so a model file cannot hold it without "
                t"{Setting('keep_samples', True)}.",
                code="conflicting_settings",
            )
        evidence = {
            "treated_arm": self.tables["treatment_effects"]["treated_arm"].iloc[0],
            "benefit_varies": self.tables["treatment"].set_index("question")["verdict"]["benefit_varies"],
            "is_randomised": not self.tables["arm_balance"]["is_imbalanced"].any(),
        }
        model.set_predictor(replace(predictor, about=predictor.about | {"treatment": evidence}))


def check_arms(plan: EvaluationPlan) -> ArmAssignment:
    """Return how the samples came to their arms.

    Raises
    ------
    InputError
        If the study's settings, sample size or overlap do not allow a comparison of the arms.
    """
    cohort = plan.cohort
    _validate_settings(cohort, plan.task)
    is_treated = _get_treated_mask(cohort)
    _validate_arm_sizes(plan, is_treated)
    scores = fit_arm_scores(replace(plan, holdout=False).build_training_set(None, "none"), is_treated)
    omics_p_value = compute_arm_prediction_p_value(cohort, is_treated, scores, CV_VARIANCE_INFLATION)
    assignment = ArmAssignment.fit(cohort, is_treated, {OMICS_SUBJECT: scores}, omics_p_value)
    if assignment.overlap < MIN_OVERLAP:
        raise InputError(
            t"The arms in {cohort.roles.treatment} hardly overlap: {join_words(assignment.imbalanced_subjects)} "
            t"predict the arm almost exactly, so no effect can be told from them. Keep only patients who could have "
            t"had either arm, and only what was measured before treatment. If whole sites were randomised, name their "
            t"column with {Setting('group')}.",
            code="insufficient_data",
            setting="treatment",
        )
    return assignment


def analyse_treatment(
    plan: EvaluationPlan, assignment: ArmAssignment, adjustment_set: AdjustmentSet, workers: WorkerPool
) -> TreatmentResult:
    """Predict each sample's benefit in the outer folds, compare the arms, and fit the final model."""
    plan = replace(plan, holdout=False)
    jobs = [(plan, assignment.balance, split) for split in (None, *plan.splits)]
    results = workers.map("Learning the benefit", fit_or_predict_split, jobs)
    model, predictions = cast(BenefitModel, results[0]), pd.concat(cast("list[pd.DataFrame]", results[1:]))
    keys = pd.MultiIndex.from_arrays([plan.cohort.sample_ids[predictions.index], predictions["repeat"]])
    tables = compare_arms(plan, assignment, adjustment_set, predictions)
    return TreatmentResult(tables, predictions[BENEFIT_COLUMNS].set_axis(keys), model)


def compare_arms(
    plan: EvaluationPlan, assignment: ArmAssignment, adjustment_set: AdjustmentSet, predictions: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Return the tables of `TreatmentAnalysis`, given the held-out `predictions` of all splits."""
    cohort = plan.cohort
    treated_arm = cohort.covariates[cohort.roles.treatment][assignment.is_treated].iloc[0]
    analysis = TreatmentAnalysis(
        cohort,
        adjustment_set,
        plan.task.fit_null_link(cohort.get_outcome()),
        get_benefit_sign(asdict(cohort.roles)),
        assignment,
        (str(cohort.roles.control_arm), treated_arm),
        predictions,
    )
    return analysis.build_tables(has_subject_leakage=plan.has_subject_leakage)


def _fit_on_split(plan: EvaluationPlan, balance: pd.DataFrame, split: OuterSplit | None) -> BenefitModel:
    """Fit the propensity and the benefit model to the training samples of `split`, or to all samples if it is None."""
    check_cancellation()
    # A selector keeps prognostic features, among which the predictive ones need not be.
    data = plan.build_training_set(split, "none")
    is_treated = _get_treated_mask(data.cohort)
    uses_omics = balance.set_index("subject")["is_in_propensity"][OMICS_SUBJECT]
    omics_scores = {OMICS_SUBJECT: fit_arm_scores(data, is_treated)} if uses_omics else {}
    propensity = fit_propensity(balance, build_baseline_table(data.cohort), is_treated, omics_scores)
    return fit_benefit_model(data, is_treated, propensity)


def fit_or_predict_split(
    plan: EvaluationPlan, balance: pd.DataFrame, split: OuterSplit | None
) -> BenefitModel | pd.DataFrame:
    """Return the model of all samples if `split` is None, and else the predictions of its held-out samples."""
    model = _fit_on_split(plan, balance, split)
    if split is None:
        return model
    evaluator = GraphEvaluator(plan.make_held_out_reader(split), int(split.test_mask.sum()))
    predictions = model.predict_arms(evaluator, asdict(plan.cohort.roles))
    return predictions.assign(repeat=split.repeat, fold=split.fold).set_axis(np.flatnonzero(split.test_mask))


def _get_treated_mask(cohort: Cohort) -> np.ndarray:
    return (cohort.covariates[cohort.roles.treatment] != cohort.roles.control_arm).to_numpy()


def _validate_settings(cohort: Cohort, task: Task) -> None:
    for name in ("weights", "entry"):
        if getattr(cohort.roles, name):
            raise InputError(
                t"{Setting('treatment')} does not support {Setting(name)}. Omit one of them.",
                code="conflicting_settings",
                setting="treatment",
            )
    if task.n_outputs > 2:
        raise InputError(
            t"{Setting('treatment')} cannot compare the {task.n_outputs} unordered classes of {cohort.roles.outcome}. "
            t"Keep two with {Setting('classes')}, or give their {Setting('order')}.",
            code="unsupported",
            setting="treatment",
        )


def _validate_arm_sizes(plan: EvaluationPlan, is_treated: np.ndarray) -> None:
    cohort = plan.cohort
    labels = cohort.covariates[cohort.roles.treatment]
    unit = "sample" if len(set(cohort.groups)) == len(cohort) else "group"
    for arm_mask in (~is_treated, is_treated):
        arm = labels[arm_mask].iloc[0]
        n_groups = len(set(cohort.groups[arm_mask]))
        if n_groups < MIN_ARM_GROUPS:
            raise InputError(
                t"The arm {arm!r} has {format_count(n_groups, unit)}, but {Setting('treatment')} needs "
                t"{MIN_ARM_GROUPS} in each. Add samples, or name the column in {Setting('covariates')} instead.",
                code="insufficient_data",
                setting="treatment",
            )
        for split in plan.splits:
            n_groups = len(set(cohort.groups[arm_mask & ~split.test_mask]))
            if n_groups < _MIN_TRAINING_ARM_GROUPS:
                raise InputError(
                    t"The arm {arm!r} has {format_count(n_groups, unit)} to train on when fold {split.fold} is held "
                    t"out; it needs {_MIN_TRAINING_ARM_GROUPS}. Give {Setting('folds', MIN_ARM_GROUPS)}.",
                    code="insufficient_data",
                    setting="folds",
                )

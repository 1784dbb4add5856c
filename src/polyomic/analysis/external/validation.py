"""External validation: the metrics, verdicts and clinical utility of a fixed model on a new cohort."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from polyomic.analysis.clinical.added_value import AdjustmentSet, Verdict, compute_directional_p_value, decide_verdict
from polyomic.analysis.clinical.case_mix import combine_chance_p_values, list_confounded_columns
from polyomic.analysis.clinical.subgroups import assign_subgroups
from polyomic.analysis.clinical.table_one import build_table_one
from polyomic.analysis.clinical.utility import UtilityOptions, compute_clinical_utility
from polyomic.analysis.external.dataset_shift import DatasetShiftCheck
from polyomic.analysis.external.recalibration import recalibrate_predictor
from polyomic.analysis.qc.confounders import find_column_confounders
from polyomic.analysis.qc.sampling import describe_sampling_design
from polyomic.analysis.qc.subjects import infer_subject_grouping
from polyomic.data.cohort import Cohort
from polyomic.data.covariates import list_sparse_covariates
from polyomic.data.identifiers import get_subject_codes, is_identifier
from polyomic.data.technical_levels import encode_technical_levels
from polyomic.exceptions import InputError
from polyomic.findings.prediction import CONFOUNDING_TOPIC
from polyomic.findings.redaction import redact_subgroups
from polyomic.formatting import format_count, format_list
from polyomic.messages import Setting
from polyomic.notes import Note
from polyomic.predictor.computation import GraphEvaluator, make_input_reader
from polyomic.predictor.nodes.preprocessing import ViewTransform
from polyomic.predictor.omics_scores import build_omics_node
from polyomic.predictor.predictor import Predictor
from polyomic.predictor.training_summary import transform_feature_subsample
from polyomic.registry import format_candidate_name
from polyomic.stats.case_mix import CaseMix, multiply_weight_columns
from polyomic.stats.design import Design
from polyomic.stats.horizon import check_observation_start
from polyomic.stats.metrics import make_scorer
from polyomic.stats.metrics.intervals import ClusterVariance
from polyomic.stats.metrics.scored_predictions import ScoredPredictions
from polyomic.stats.tasks import make_task_for_link
from polyomic.stats.tasks.links import Link
from polyomic.threads import limit_threads

#: A heuristic level for the binomial test of whether the unrecognised samples are only those without a fingerprint. It
#: is low because reporting training samples as a validation is worse than withholding a validation.
_NEW_SAMPLES_P_THRESHOLD = 0.01


@dataclass(frozen=True)
class ValidationResult:
    """The fields of a `Prediction` that need an outcome."""

    scores: pd.DataFrame
    curves: pd.DataFrame
    calibration: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    is_apparent: bool
    confounders: list[str]
    notes: list[Note]
    recalibrated: Predictor | None


@limit_threads()
def validate_on_cohort(
    shift_check: DatasetShiftCheck,
    labelled: Cohort,
    predictions: pd.DataFrame,
    options: UtilityOptions,
    recalibrate: bool,
) -> ValidationResult:
    """Score a model on the labelled samples that it was not trained on.

    If there are none, the training samples are scored, and the result is marked as apparent performance.

    Parameters
    ----------
    shift_check : DatasetShiftCheck
        It holds the model, the whole new cohort and its raw scores.
    labelled : Cohort
        The samples with a known outcome, from `select_labelled_samples`.
    predictions : DataFrame
        A row for each sample, with the columns `sample_id` and `in_training`.
    options : UtilityOptions
        The prevalence and subgroups of the clinical tables.
    recalibrate : bool
        Whether to also fit a recalibrated model.
    """
    model = shift_check.model
    is_new = ~predictions.set_index("sample_id")["in_training"][labelled.sample_ids].to_numpy()
    is_apparent = is_training_cohort(model, is_new) or not is_new.any()
    if recalibrate and is_apparent:
        raise InputError(
            t"Recalibrating needs new samples, but the model was trained on these. Omit {Setting('recalibrate')}.",
            code="insufficient_data",
        )
    cohort = labelled if is_apparent else labelled[is_new]
    scores = shift_check.scores[shift_check.cohort.sample_ids.get_indexer(cohort.sample_ids)]
    validator = ExternalValidator(model, cohort, scores)
    score_table = validator.build_score_table()
    primary_row = score_table.iloc[0]
    is_confounded = primary_row["beats_chance"] == "confounded"
    action = "Scored on its own" if is_apparent else "Scored on" if is_confounded else "Validated on"
    recalibrated = None
    if recalibrate:
        recalibrated = recalibrate_predictor(model, cohort, scores)
        # A patient's page gives this verdict, which would else be lost with the report.
        recalibrated.about["validation_verdict"] = primary_row["beats_chance"]
    return ValidationResult(
        score_table,
        *validator.build_curve_tables(),
        tables=validator.build_utility_tables(options),
        is_apparent=is_apparent,
        confounders=[confounder.name for confounder in validator.confounders],
        notes=[
            _describe_cohort(model.outcome_link, cohort, action),
            *describe_sampling_design(cohort),
            *validator.describe_case_mix(),
            *([validator.explain_confounding()] if is_confounded else []),
            *check_fingerprint_coverage(model, cohort),
            *_describe_untestable_claims(model.outcome_link, cohort),
        ],
        recalibrated=recalibrated,
    )


class ExternalValidator:
    """A builder of the validation tables of one model on one cohort.

    Parameters
    ----------
    model : Predictor
    cohort : Cohort
        Samples with a known outcome.
    scores : ndarray of shape (n_samples, n_outputs)
        The model's raw scores for `cohort`.
    """

    def __init__(self, model: Predictor, cohort: Cohort, scores: np.ndarray) -> None:
        self.model = model
        self.cohort = cohort
        self.scores = scores
        self.label = {key: model.about[key] for key in ("model", "selector")}
        y = cohort.get_outcome()
        if (horizon := model.outcome_link.get_horizon()) is not None:
            check_observation_start(horizon, y)
        self.scorer = make_scorer(model.outcome_link, y).reweight(y, cohort.weights)
        self.adjustment_set = self._build_adjustment_set()
        self.confounders = [] if self.adjustment_set is None else self.adjustment_set.confounders
        groups = cohort.groups
        self.confounded_columns: list[str] = []
        self._case_mix_columns = {} if cohort.weights is None else {"sampling_weight": cohort.weights}
        if self.adjustment_set is not None:
            task, groups = self.adjustment_set.task, self.adjustment_set.groups
            self.confounded_columns = list_confounded_columns(cohort, task, self.adjustment_set.confounders)
            levels = encode_technical_levels(cohort, self.confounded_columns)
            self._case_mix_columns = CaseMix.fit(task, self.adjustment_set.target, levels, cohort.weights).columns
        group_codes = np.unique(groups, return_inverse=True)[1]
        self.cluster_variance = ClusterVariance(group_codes, weights=multiply_weight_columns(self._case_mix_columns))
        self.scored_predictions = self._score_predictions(model.outcome_link, scores)

    @cached_property
    def covariate_model(self) -> Predictor | None:
        """The model of the covariates alone, as it was fitted in development."""
        if not (self.model.development and self.model.about["roles"]["covariates"]):
            return None
        return Predictor(self.model.development.covariate_score_node, self.model.development.covariate_link)

    @cached_property
    def predictions_by_model(self) -> dict[str, ScoredPredictions]:
        """The scored predictions of the model, then those of the covariate model if there is one."""
        predictions = {format_candidate_name(**self.label): self.scored_predictions}
        if self.covariate_model is not None:
            covariate_scores = self.covariate_model.raw_scores(self.cohort)
            predictions["covariates"] = self._score_predictions(self.covariate_model.outcome_link, covariate_scores)
        return predictions

    def describe_case_mix(self) -> Iterator[Note]:
        """Yield a note if the scores are within the levels of any column."""
        if self.confounded_columns:
            names = format_list(self.confounded_columns)
            yield Note(f"The outcome differs between the levels of {names}, so the scores are within them.", "case mix")

    def explain_confounding(self) -> Note:
        """Return the reason why a score that beats chance is no validation."""
        if aliased := [confounder.name for confounder in self.confounders if confounder.is_aliased]:
            text = (
                f"Here {aliased[0]} determines the outcome (complete confounding), so a model that recognised only "
                f"{aliased[0]} would score perfectly."
            )
        else:
            text = "After adjusting for that, the model was not shown to predict the outcome (confounding)."
        return Note(text, CONFOUNDING_TOPIC)

    def build_score_table(self) -> pd.DataFrame:
        """Tabulate each metric with its interval, its values in development and for the covariates, and verdicts."""
        covariate_predictions = self.predictions_by_model.get("covariates")
        rows = []
        for metric in self.scorer.metrics:
            estimate = self.scored_predictions.estimate_metric(metric)
            row = self.label | {"metric": metric} | estimate.to_interval_columns()
            development = self.model.about.get("development", {}).get(metric, ())
            row |= dict(zip(("development", "development_low", "development_high"), development, strict=False))
            if covariate_predictions is not None:
                row["covariates"] = covariate_predictions.estimate_metric(metric).value
                difference = self.scored_predictions.estimate_difference(covariate_predictions, metric)
                row |= difference.to_difference_columns()
            if metric == self.scorer.primary_metric:
                row |= self._compute_verdicts()
            rows.append(row)
        return pd.DataFrame(rows)

    def build_curve_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the tables `curves`, which includes the covariate model, and `calibration`."""
        labels = [self.label, {"model": "covariates", "selector": "none"}]
        curves = [
            self.scorer.compute_curves(predictions.table).assign(**label)
            for label, predictions in zip(labels, self.predictions_by_model.values(), strict=False)
        ]
        calibration = self.scorer.compute_calibration_curve(self.scored_predictions.table).assign(**self.label)
        return pd.concat(curves), calibration

    def build_utility_tables(self, options: UtilityOptions) -> dict[str, pd.DataFrame]:
        """Return the tables of clinical utility by name, or none if the outcome is constant."""
        if self.adjustment_set is None:
            return {}
        links = [model.outcome_link for model in (self.model, self.covariate_model) if model is not None]
        cutoffs = {name: link.get_cutoff() for name, link in zip(self.predictions_by_model, links, strict=True)}
        tables = compute_clinical_utility(
            self.predictions_by_model, cutoffs, self._compute_omics_scores(), self.cohort, self.adjustment_set, options
        )
        task, groups = self.adjustment_set.task, self.adjustment_set.groups
        if confounder_columns := list(self._list_tabulated_confounders()):
            tables["table_one"] = build_table_one(self.cohort, task, [*options.subgroups, *confounder_columns], groups)
        # A study redacts its subgroups when it renders the report, from columns that a validation does not save.
        if options.subgroups:
            subjects = get_subject_codes(groups, self.cohort.roles.group)
            identifiers = [
                name for name in options.subgroups if is_identifier(name, assign_subgroups(self.cohort, name), subjects)
            ]
            tables["subgroups"] = redact_subgroups(tables["subgroups"], tables["table_one"], identifiers)
        return tables

    def _list_tabulated_confounders(self) -> Iterator[str]:
        """Yield the confounders that are columns of the sample table, and have few enough levels for Table 1."""
        for confounder in self.confounders:
            with suppress(InputError):
                assign_subgroups(self.cohort, confounder.name)
                yield confounder.name

    def _compute_verdicts(self) -> dict[str, Verdict | float]:
        """Test the model against chance and against the covariates, each without and with the confounders."""
        adjustment_set = self.adjustment_set
        if adjustment_set is None:
            return {"beats_chance": "not shown"}
        link, y = self.model.outcome_link, self.cohort.get_outcome()
        scores = link.select_observed_outputs(self.scored_predictions.comparable_scores, y)
        adjusted_p_value = adjustment_set.compute_confounder_adjusted_p_value(scores)
        chance_p_values = combine_chance_p_values(self.scored_predictions, adjusted_p_value)
        verdicts: dict[str, Verdict | float] = {"beats_chance": decide_verdict(*chance_p_values)}
        if self.model.about["roles"]["covariates"] and not list_sparse_covariates(self.cohort.covariates):
            omics_scores = link.select_observed_outputs(self._compute_omics_scores(), y)
            unadjusted_z = adjustment_set.compute_added_value_z(omics_scores, adjust_for_confounders=False)
            adjusted_z = adjustment_set.compute_added_value_z(omics_scores, adjust_for_confounders=True)
            p_values = compute_directional_p_value(unadjusted_z), compute_directional_p_value(adjusted_z)
            verdicts |= {"beats_covariates": decide_verdict(*p_values), "p_verdict": max(p_values)}
        return verdicts

    def _compute_omics_scores(self) -> np.ndarray:
        evaluate = GraphEvaluator(make_input_reader(self.cohort), len(self.cohort))
        return evaluate(build_omics_node(self.model.score_node)).values.astype(float)

    def _score_predictions(self, link: Link, scores: np.ndarray) -> ScoredPredictions:
        table = self.scorer.build_prediction_table(self.cohort.get_outcome(), link, scores, self.cohort.view_mask)
        return ScoredPredictions(self.scorer, table.assign(**self._case_mix_columns), self.cluster_variance)

    def _build_adjustment_set(self) -> AdjustmentSet | None:
        """Detect the cohort's repeated subjects and confounding columns, or return None if its outcome is constant."""
        cohort = self.cohort
        y = cohort.get_outcome()
        if not self.scorer.compute_fold_weight(y):
            return None
        task = make_task_for_link(y, self.model.outcome_link)
        prepared = {
            transform.view: transform_feature_subsample(transform, cohort)
            for transform in self.model.find_nodes(ViewTransform)
            if transform.view in cohort.views
        }
        design = Design.fit(task, task.encode_target(y), cohort.groups, weights=cohort.weights)
        if cohort.roles.group is None and (subjects := infer_subject_grouping(cohort, prepared, design)):
            design = replace(design, groups=subjects.codes)
        confounders = find_column_confounders(cohort, design, prepared)
        return AdjustmentSet(
            task, y, design.groups, cohort.covariates, confounders, variance_inflation=1, weights=cohort.weights
        )


def is_training_cohort(model: Predictor, is_new: np.ndarray) -> bool:
    """Return whether the unrecognised samples, `is_new`, may all be training samples that have no fingerprint."""
    if model.development is None or is_new.all():
        return False
    n_skipped = model.development.fingerprints.n_skipped_samples
    n_trained = model.about["n_samples"] + model.about.get("recalibrated_on", 0)
    p_value = scipy.special.bdtrc(is_new.sum() - 1, len(is_new), min(1, n_skipped / n_trained))
    return bool(is_new.sum() <= n_skipped and p_value > _NEW_SAMPLES_P_THRESHOLD)


def _describe_cohort(link: Link, cohort: Cohort, action: str) -> Note:
    outcome = link.describe_outcome(cohort.get_outcome())
    return Note(f"{action} {format_count(len(cohort), 'sample')}; the outcome is {outcome}.", "cohort")


def check_fingerprint_coverage(model: Predictor, cohort: Cohort) -> Iterator[Note]:
    """Yield a note if `cohort` could contain training samples that the model would not recognise."""
    fingerprints = model.development.fingerprints if model.development else None
    n_checked = fingerprints.find_checkable_samples(cohort).sum() if fingerprints else 0
    if fingerprints is None or not n_checked:
        scope = "its training samples"
    elif fingerprints.n_skipped_samples:
        scope = f"{fingerprints.n_skipped_samples:,} of its training samples"
    elif n_checked < len(cohort):
        scope = f"its training samples among {format_count(len(cohort) - n_checked, 'sample')} of this cohort"
    else:
        return
    yield Note(f"This model cannot recognise {scope}. Make sure that none is here.", "recognition")


def _describe_untestable_claims(link: Link, cohort: Cohort) -> Iterator[Note]:
    """Yield notes on covariates that are too sparse, and on predictions that the outcome cannot test."""
    for name in list_sparse_covariates(cohort.covariates):
        yield Note(f"The covariate {name} is missing in most samples, so added value is not tested.", "untestable")
    for message in link.describe_validation_limits(cohort.get_outcome()):
        yield Note(message, "untestable")

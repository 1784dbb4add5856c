"""Applying a fitted model to a new cohort, with external validation if the outcome is known."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd

from polyomic.analysis.external.dataset_shift import (
    DatasetShiftCheck,
    ScaleMode,
    describe_flagged_samples,
    handle_dataset_shift,
)
from polyomic.analysis.external.explanations import explain_patient
from polyomic.analysis.external.outcomes import add_outcome_columns, select_labelled_samples
from polyomic.analysis.external.pathway_scores import score_new_cohort
from polyomic.analysis.treatment.prediction import describe_benefit_limits, predict_arms
from polyomic.data.cohort import Cohort
from polyomic.data.follow_up_time import list_outcome_columns
from polyomic.data.sample_ids import match_sample_ids
from polyomic.exceptions import InputError, NewBatchWarning, make_unknown_name_error
from polyomic.findings.csv_tables import write_result_table
from polyomic.findings.files import PREDICTION_TABLE_FILES, write_prediction_tables
from polyomic.findings.output_directory import OutputDirectory, read_manifest
from polyomic.findings.participant_flow import build_validation_flow
from polyomic.findings.prediction import Patient, Predicted
from polyomic.io.cohort import read_cohort
from polyomic.messages import Setting
from polyomic.predictor.benefit import BENEFIT_COLUMNS
from polyomic.predictor.persistence.model_files import get_predictor
from polyomic.predictor.predictor import Predictor
from polyomic.registry import format_candidate_name
from polyomic.report import VALIDATION_REPORT_FILES
from polyomic.report.patient_pages import PAGE_INDEX_FILE, assign_page_names, write_patient_page
from polyomic.report.prediction import format_prediction_conclusions, write_prediction_report
from polyomic.report.saving import WORKBOOK_FILE, PageWriter
from polyomic.study.preflight import validate_prevalence
from polyomic.study.saving import REPORT_FILE, check_output_directory, save_outputs

if TYPE_CHECKING:
    from polyomic.analysis.external.validation import ValidationResult
    from polyomic.models import Model
    from polyomic.study.projection import Projection

PREDICTION_OUTPUT_FILES = (*PREDICTION_TABLE_FILES, *VALIDATION_REPORT_FILES, WORKBOOK_FILE)
_RECALIBRATED_MODEL_FILE = "recalibrated.polyomic"
#: Samples explained at a time, which bounds the memory of their samples × features attributions.
_ATTRIBUTION_BATCH_SIZE = 200


@dataclass(frozen=True, repr=False, kw_only=True)
class Prediction(Predicted):
    """The result of `predict`. `recalibrated` is the model recalibrated to this cohort, if that was requested."""

    recalibrated: Predictor | None = None
    #: The files that were read, which saving must not replace.
    inputs: list[Path]

    def answers(self) -> list[str]:
        """Return the conclusions, as the command prints them.

        Returns
        -------
        list of str
            A sentence or two each.
        """
        return format_prediction_conclusions(self)

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the tables and pages.

        Parameters
        ----------
        folder : path
            The output directory.
        overwrite : bool
            Whether to replace what the same command wrote there before.

        Returns
        -------
        Path
            The path of the report.

        Raises
        ------
        polyomic.exceptions.ReportError
            If a page fails. The tables, any recalibrated model and the other pages are saved by then.
        """
        destination = check_prediction_directory(Path(folder), self.inputs, overwrite=overwrite)
        page_writers: dict[str, PageWriter] = {REPORT_FILE: partial(write_prediction_report, self)}
        if self.scores is not None:
            from polyomic.report.workbook import write_workbook  # a prediction without outcomes must start fast

            page_writers[WORKBOOK_FILE] = partial(write_workbook, self)
        for sample_id, page_name in assign_page_names(self.patients).items():
            page_writers[page_name] = partial(write_patient_page, self, sample_id, page_name)
        return save_outputs(
            destination,
            outdated_files=read_manifest(destination.path).keys() - {_RECALIBRATED_MODEL_FILE},
            write_tables=self._write_tables,
            models={_RECALIBRATED_MODEL_FILE: self.recalibrated},
            page_writers=page_writers,
        )

    def _write_tables(self, directory: Path) -> None:
        write_prediction_tables(self, directory)
        page_names = assign_page_names(self.patients)
        if page_names:
            page_index = pd.DataFrame({"sample_id": list(page_names), "file": list(page_names.values())})
            write_result_table(page_index, directory / PAGE_INDEX_FILE)


def check_prediction_directory(directory: Path, input_paths: list[Path], *, overwrite: bool) -> OutputDirectory:
    """Return the output directory of a prediction, or raise InputError if it cannot be written there."""
    return check_output_directory(directory, "predict", PREDICTION_OUTPUT_FILES, input_paths, overwrite=overwrite)


def set_follow_up_columns(model: Predictor, **settings: str | None) -> Predictor:
    """Return an exploration's `model` with the columns of follow-up that are given in place of its own.

    The `settings` are `time`, `event`, `event_value` and `competing`. Another event column has its own labels.
    """
    stated = {name: value for name, value in settings.items() if value is not None}
    if not stated:
        return model
    if not model.is_exploration_model:
        raise InputError(
            t"{Setting(next(iter(stated)))} is for subtypes.polyomic and factors.polyomic. For this model, give the "
            t"outcome's columns the names that they had in training.",
            code="unsupported",
        )
    about = model.about | {"requires_follow_up": True}
    roles = dict(about["roles"])
    if "event" in stated:
        roles |= {"event_value": None, "competing": None}
    if stated.keys() & {"event", "event_value", "competing"}:
        about["event_codes"] = None
    return replace(model, about=about | {"roles": roles | stated})


def read_external_cohort(model: Predictor, views: Mapping[str, str], samples: Path | None, **options: Any) -> Cohort:
    """Read a cohort with the covariates, batches and layouts of the model's training. `options` go to `read_cohort`."""
    roles = model.about["roles"]
    has_data_file = options.get("data") is not None
    # A new patient may have no arm yet, so its column is optional.
    treatment = roles.get("treatment")
    covariates = [name for name in roles["covariates"] if name != treatment]
    if samples is None and not has_data_file and (covariates or roles["batch"]):
        raise InputError(
            t"The model uses covariates or batches. Give them with {Setting('samples')}.", code="missing_setting"
        )
    batch = roles["batch"]
    if isinstance(batch, dict):
        batch = {view: column for view, column in batch.items() if has_data_file or view in views}
    source_names = {*views, "data", *model.needed_features()} if has_data_file else set(views)
    training_layouts = {name: layout for name, layout in model.about.get("layouts", {}).items() if name in source_names}
    options |= {
        "covariates": covariates,
        "categorical": [name for name in model.categorical_covariates if name != treatment],
        "batch": batch,
        "aggregation": model.about.get("aggregation"),
        "sample_columns": [
            *list_outcome_columns(roles["outcome"], roles["time"], roles["event"]),
            *filter(None, [treatment]),
        ],
        "layouts": training_layouts | (options.get("layouts") or {}),
    }
    return read_cohort(views, samples, features=model.needed_features(), **options)


def predict(
    model: Model | Predictor,
    cohort: Cohort,
    *,
    scale: ScaleMode = "check",
    top: int = 0,
    subgroups: Sequence[str] = (),
    prevalence: float | None = None,
    patients: Sequence[str] = (),
    recalibrate: bool = False,
) -> Prediction | Projection:
    """Predict a new cohort, and validate the model if its sample table has the outcome's columns.

    Parameters
    ----------
    model
        A fitted model, or one loaded from a file. An exploration's `classifier` or `model` takes only `scale`.
    cohort
        The new samples, with the views and covariates named as in training.
    scale
        "check" rejects a view whose scale differs from training by enough to move the predictions, and "keep" accepts
        it. "restandardise" standardises each view on the new cohort, which assumes a similar distribution of outcomes,
        and makes a prediction depend on the other samples.
    top
        The number of features with the largest absolute attributions to list for each sample.
    subgroups, prevalence
        As for a study.
    patients
        The IDs of the samples that get a page of their own.
    recalibrate
        Also fit the model's intercept, slope and cut-off to this cohort's outcomes, as a new model.

    Returns
    -------
    Prediction or Projection
        The latter is of an exploration's model, and has `subtypes` or `factors`. Otherwise,
        `predictions` has a row for each sample and, given outcomes, `scores` one for each metric. The model of a
        study with a treatment also gives each sample's `benefit`, and validates it if the cohort has arms.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> model = polyomic.Linear().fit(cohort[:40])
    >>> polyomic.predict(model, cohort[40:]).scores.at[0, "metric"]
    'auc'
    """
    if scale not in get_args(ScaleMode):
        raise make_unknown_name_error("There is no scale", scale, get_args(ScaleMode), setting="scale")
    validate_prevalence(prevalence)
    patient_ids = [patients] if isinstance(patients, str) else patients
    predictor = get_predictor(model)
    if predictor.is_exploration_model:
        from polyomic.study.projection import project_cohort  # only these models need the exploration's statistics

        study_options = {"top": top, "subgroups": subgroups, "prevalence": prevalence}
        study_options |= {"patients": patients, "recalibrate": recalibrate}
        return project_cohort(predictor, cohort, scale, study_options)
    predictor.outcome_link.check_decision_settings(prevalence=prevalence)
    cohort = predictor.match_features(cohort)
    predictor.check_coverage(cohort)
    with warnings.catch_warnings(action="ignore", category=NewBatchWarning):  # the notes report new batches
        shift_check, shift_notes = handle_dataset_shift(predictor, cohort, scale)
        arm_predictions = predict_arms(shift_check)
        table = _build_prediction_table(shift_check).join(arm_predictions.filter(BENEFIT_COLUMNS), on="sample_id")
        pathway_tables, pathway_notes = score_new_cohort(shift_check)
        labelled_cohort, outcome_notes = select_labelled_samples(shift_check.model, cohort)
        notes = [
            *cohort.notes,
            *shift_notes,
            *pathway_notes,
            *describe_flagged_samples(table, "predictions.csv"),
            *outcome_notes,
            *describe_benefit_limits(predictor, recalibrate),
        ]
        if labelled_cohort is None and recalibrate:
            raise InputError(
                "Recalibrating needs the outcome. Give its columns in the sample table.",
                code="insufficient_data",
                setting="recalibrate",
            )
        prediction = Prediction(
            predictions=table,
            top_features=_build_top_feature_table(shift_check.model, cohort, top) if top else None,
            tables=pathway_tables,
            headline=format_candidate_name(predictor.about["model"], predictor.about["selector"]),
            settings=_build_report_settings(predictor, prevalence),
            patients=_explain_patients(shift_check, table, patient_ids),
            notes=notes,
            about=predictor.about,
            inputs=cohort.source.list_files(),
        )
        if labelled_cohort is None:
            return prediction
        # Deferred, since the statistics of a validation take longer to import than one sample takes to predict.
        from polyomic.analysis.clinical.utility import UtilityOptions
        from polyomic.analysis.external.validation import validate_on_cohort

        options = UtilityOptions(subgroups.split(",") if isinstance(subgroups, str) else subgroups, prevalence)
        validation = validate_on_cohort(shift_check, labelled_cohort, table, options, recalibrate)
        validation = _add_benefit_validation(validation, shift_check.model, labelled_cohort, table, arm_predictions)
        validation = replace(validation, tables=validation.tables | pathway_tables, notes=[*notes, *validation.notes])
        predictions = add_outcome_columns(table, shift_check.model, labelled_cohort)
        task_name = predictor.outcome_link.task_name
        validation.tables["participant_flow"] = build_validation_flow(cohort, labelled_cohort, predictions, task_name)
        return replace(prediction, **vars(validation), predictions=predictions)


def _build_prediction_table(shift_check: DatasetShiftCheck) -> pd.DataFrame:
    model = shift_check.model
    cohort = shift_check.cohort
    return pd.DataFrame(
        {
            "sample_id": cohort.sample_ids,
            "model": model.about["model"],
            "selector": model.about["selector"],
            **model.outcome_link.build_prediction_columns(shift_check.scores, cohort.view_mask),
            **shift_check.flag_samples(),
        }
    )


def _add_benefit_validation(
    validation: ValidationResult, model: Predictor, labelled: Cohort, table: pd.DataFrame, arm_predictions: pd.DataFrame
) -> ValidationResult:
    """Return `validation` with the comparison of the arms, if `model` is a trial's and `labelled` has new samples."""
    if model.benefit_model is None or validation.is_apparent:
        return validation
    from polyomic.analysis.treatment.validation import validate_benefit  # only a trial needs the marker statistics

    is_new = labelled.sample_ids.isin(table["sample_id"][~table["in_training"]])
    tables, notes = validate_benefit(model, labelled[is_new], arm_predictions)
    return replace(validation, tables=validation.tables | tables, notes=[*validation.notes, *notes])


def _build_report_settings(model: Predictor, prevalence: float | None) -> dict[str, Any]:
    """Return the subset of a study's settings that plots and pages read."""
    link = model.outcome_link
    return {
        "competing": None,
        **model.about["roles"],
        "treated_arm": model.about.get("treatment", {}).get("treated_arm"),
        "task": link.task_name,
        "horizon": link.get_horizon(),
        "prevalence": prevalence,
        "cutoff": model.about.get("cutoff"),
    }


def _explain_patients(
    shift_check: DatasetShiftCheck, table: pd.DataFrame, patient_ids: Sequence[str]
) -> dict[str, Patient]:
    cohort = shift_check.cohort
    patients = {}
    for patient_id in patient_ids:
        row = int(match_sample_ids(pd.Index([f"{patient_id}"], dtype=object), cohort.sample_ids)[0])
        if row < 0:
            raise make_unknown_name_error("There is no sample", patient_id, cohort.sample_ids, setting="patients")
        outlier_flags = shift_check.flag_outliers().iloc[row]
        patients[cohort.sample_ids[row]] = explain_patient(
            shift_check.model, cohort[[row]], table.iloc[row], outlier_flags
        )
    return patients


def _build_top_feature_table(model: Predictor, cohort: Cohort, n_features: int) -> pd.DataFrame:
    """Return each sample's `n_features` largest non-zero attributions, by absolute value."""
    tables = []
    for start in range(0, len(cohort), _ATTRIBUTION_BATCH_SIZE):
        batch_attributions = model.explain(cohort[start : start + _ATTRIBUTION_BATCH_SIZE])
        for row, sample_id in enumerate(batch_attributions.index):
            attributions = batch_attributions.iloc[row]
            largest = attributions.iloc[np.argsort(-attributions.abs().to_numpy(), kind="stable")[:n_features]]
            tables.append(largest[largest != 0].rename("attribution").reset_index().assign(sample_id=sample_id))
    return pd.concat(tables, ignore_index=True)[["sample_id", "view", "feature", "attribution"]]

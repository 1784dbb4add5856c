"""Applying an exploration's models to a new cohort: assigning its subtypes, or projecting it onto the factors."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyomic.analysis.exploration.associations import MIN_OBSERVED_SAMPLES, build_association_table
from polyomic.analysis.exploration.follow_up import read_survival_data
from polyomic.analysis.exploration.metadata import build_sample_metadata
from polyomic.analysis.exploration.subtype_profiles import compare_subtypes, to_nullable_labels
from polyomic.analysis.external.dataset_shift import (
    DatasetShiftCheck,
    ScaleMode,
    describe_flagged_samples,
    handle_dataset_shift,
)
from polyomic.analysis.external.outcomes import describe_absent_design, find_filled_column, has_outcome_columns
from polyomic.analysis.external.validation import check_fingerprint_coverage, is_training_cohort
from polyomic.analysis.qc.grouping import group_related_samples
from polyomic.data.cohort import Cohort
from polyomic.data.columns import parse_labels
from polyomic.data.identifiers import get_subject_codes
from polyomic.data.roles import Roles
from polyomic.exceptions import InputError, NewBatchWarning
from polyomic.findings.csv_tables import write_result_table
from polyomic.findings.exploration import MIN_FACTOR_CERTAINTY, Projected
from polyomic.findings.output_directory import read_manifest
from polyomic.findings.schema.exploration import PROJECTION_TABLES
from polyomic.messages import Setting
from polyomic.notes import Note
from polyomic.predictor.computation import GraphEvaluator
from polyomic.predictor.nodes.factors import FactorPosterior
from polyomic.predictor.predictor import Predictor
from polyomic.preprocessing.base_preprocessor import BasePreprocessor
from polyomic.report import get_figure_path
from polyomic.report.projection import format_projection_conclusions, write_projection_report
from polyomic.study.inputs import FOLLOW_UP_SETTINGS
from polyomic.study.saving import REPORT_FILE, check_output_directory, save_outputs
from polyomic.threads import limit_threads

_OUTPUT_FILES = (
    *(f"{name}.csv" for name in PROJECTION_TABLES),
    get_figure_path("subtype_survival", 1),
    get_figure_path("associations", 1),
)


@dataclass(frozen=True, repr=False)
class Projection(Projected):
    """The result of `predict` with an exploration's subtypes or factors."""

    #: The files that were read, which saving must not replace.
    inputs: list[Path]

    def answers(self) -> list[str]:
        """Return the conclusions, as the command prints them.

        Returns
        -------
        list of str
            A sentence or two each.
        """
        return format_projection_conclusions(self)

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the tables and the report.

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
        """
        directory = Path(folder)
        output_files = [REPORT_FILE, *_OUTPUT_FILES]
        return save_outputs(
            check_output_directory(directory, "predict", output_files, self.inputs, overwrite=overwrite),
            outdated_files=[*read_manifest(directory)],
            write_tables=self._write_tables,
            models={},
            page_writers={REPORT_FILE: partial(write_projection_report, self)},
        )

    def _write_tables(self, directory: Path) -> None:
        for name, table in self.tables.items():
            if len(table):
                write_result_table(table, directory / f"{name}.csv")

    def __repr__(self) -> str:
        return "\n".join(self.answers())


@limit_threads()
def project_cohort(model: Predictor, cohort: Cohort, scale: ScaleMode, study_options: Mapping[str, Any]) -> Projection:
    """Assign each sample of `cohort` a subtype or factor scores, and compare those with its columns and survival.

    `study_options` are the other keywords of `predict`. They need an outcome's model, so any that is set is refused.
    """
    for name in (name for name, value in study_options.items() if value):
        raise InputError(
            t"{Setting(name)} is for a model of an outcome, and this one holds {model.about['model']}. Omit it.",
            code="unsupported",
        )
    is_subtype_model = model.about["model"] == "subtypes"
    if not is_subtype_model:
        model = replace(model, scores=model.find_nodes(FactorPosterior)[0])
    cohort = model.match_features(cohort)
    model.check_coverage(cohort)
    with warnings.catch_warnings(action="ignore", category=NewBatchWarning):  # the notes report new batches
        shift_check, shift_notes = handle_dataset_shift(model, cohort, scale)
        flags = pd.DataFrame({"sample_id": cohort.sample_ids, **shift_check.flag_samples()})
        tables = _assign_subtypes(shift_check, flags) if is_subtype_model else _project_factors(shift_check, flags)
    notes = [
        *cohort.notes,
        *shift_notes,
        *describe_flagged_samples(flags, "subtypes.csv" if is_subtype_model else "sample_flags.csv"),
        *check_fingerprint_coverage(model, cohort),
    ]
    roles, follow_up_notes = _select_follow_up_roles(model, cohort)
    is_new = ~flags["in_training"].to_numpy()
    is_apparent = is_training_cohort(model, is_new) or not is_new.any()
    rows = np.flatnonzero(is_new | is_apparent)
    if len(rows) >= MIN_OBSERVED_SAMPLES:
        rows = rows[np.argsort(cohort.sample_ids[rows].to_numpy(), kind="stable")]
        comparisons, comparison_notes = _compare_samples(shift_check, tables, rows, roles)
        tables |= comparisons
        notes += comparison_notes
    return Projection(
        tables=tables,
        settings={name: getattr(roles, name) for name in FOLLOW_UP_SETTINGS},
        notes=[*notes, *follow_up_notes],
        about=model.about,
        absent_views=sorted(model.needed_features().keys() - shift_check.given_views),
        is_apparent=is_apparent,
        inputs=cohort.source.list_files(),
    )


def _assign_subtypes(shift_check: DatasetShiftCheck, flags: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the table `subtypes`. A sample that has none of the model's views gets no subtype."""
    model, cohort = shift_check.model, shift_check.cohort
    link = model.outcome_link
    has_view = cohort.view_mask.filter(list(model.needed_features())).any(axis=1).to_numpy()
    probabilities = pd.DataFrame(link.predict_response(shift_check.scores), columns=link.get_classes()).add_prefix("p_")
    probabilities[~has_view] = np.nan
    assignments = flags[["sample_id"]].assign(
        subtype=to_nullable_labels(link.predict(shift_check.scores) * has_view), probability=probabilities.max(axis=1)
    )
    return {"subtypes": pd.concat([assignments, probabilities, flags.drop(columns="sample_id")], axis=1)}


def _project_factors(shift_check: DatasetShiftCheck, flags: pd.DataFrame) -> dict[str, pd.DataFrame]:
    model, cohort = shift_check.model, shift_check.cohort
    node = model.find_nodes(FactorPosterior)[0]
    means, variances = node.compute_posterior(GraphEvaluator(shift_check.reader, len(cohort)).evaluate_sources(node))
    names = model.details["variance_"].columns
    return {
        "factors": pd.DataFrame(means, cohort.sample_ids, names).reset_index(names="sample_id"),
        "factor_certainty": pd.DataFrame(1 - variances, cohort.sample_ids, names)
        .round(3)
        .reset_index(names="sample_id"),
        "sample_flags": flags,
    }


def _select_follow_up_roles(model: Predictor, cohort: Cohort) -> tuple[Roles, list[Note]]:
    """Return the cohort's own roles of follow-up, or else those of the model whose columns the cohort has."""
    explored = Roles(**{name: model.about["roles"].get(name) for name in (*FOLLOW_UP_SETTINGS, "weights")})
    if cohort.roles.time is not None:
        roles = Roles(**{name: getattr(cohort.roles, name) for name in FOLLOW_UP_SETTINGS})
    elif model.about.get("requires_follow_up") or has_outcome_columns(cohort, explored):
        roles = explored
    elif explored.time is None and cohort.roles.entry is None and cohort.roles.weights is None:
        return Roles(), []
    else:
        text = (
            t"Survival is not compared. To compare it, name its columns with {Setting('time')} and {Setting('event')}."
        )
        return Roles(), [Note(text, "follow-up")]
    roles = replace(
        roles,
        entry=cohort.roles.entry or find_filled_column(cohort, explored.entry),
        weights=cohort.roles.weights or find_filled_column(cohort, explored.weights),
    )
    return roles, list(describe_absent_design(explored, roles))


def _compare_samples(
    shift_check: DatasetShiftCheck, tables: Mapping[str, pd.DataFrame], rows: np.ndarray, roles: Roles
) -> tuple[dict[str, pd.DataFrame], list[Note]]:
    """Test the subtypes or factors in `tables` against the columns and the survival of the samples in `rows`."""
    about = shift_check.model.about
    cohort = _restore_groups(shift_check.cohort[rows], about["roles"]["group"])
    prepared = {transform.view: view.take(rows) for transform, view in shift_check.subsampled_views.items()}
    cohort, _, issues = group_related_samples(cohort, prepared, None)
    groups = np.unique(cohort.groups, return_inverse=True)[1]
    event_codes = about.get("event_codes") if cohort.roles.time is None else None
    survival, survival_notes = read_survival_data(cohort, roles, event_codes)
    model_views = cohort.replace_views({name: cohort.views[name] for name in prepared})
    pipelines = BasePreprocessor().resolve_config(model_views).build_pipelines(model_views)
    metadata = build_sample_metadata(cohort, pipelines, roles)
    if "subtypes" in tables:
        labels = tables["subtypes"]["subtype"].to_numpy(int, na_value=0)[rows]
        comparisons = compare_subtypes(
            labels, metadata, groups, get_subject_codes(groups, cohort.roles.group), survival
        )
    else:
        factors, certainty = (
            tables[name].set_index("sample_id").iloc[rows] for name in ("factors", "factor_certainty")
        )
        certain_factors = factors.where(certainty >= MIN_FACTOR_CERTAINTY)
        comparisons = {"associations": build_association_table(certain_factors, metadata, groups, survival)}
    return comparisons, [*(issue.to_note() for issue in issues), *survival_notes]


def _restore_groups(cohort: Cohort, training_column: str | None) -> Cohort:
    """Return `cohort` with the groups in `training_column`, if it has that column and names no other."""
    if cohort.roles.group is not None or find_filled_column(cohort, training_column) is None:
        return cohort
    grouped = copy.copy(cohort)
    grouped.groups = (
        parse_labels(cohort.get_column(str(training_column))).fillna(cohort.sample_ids.to_series()).to_numpy()
    )
    grouped.roles = replace(cohort.roles, group=training_column)
    return grouped

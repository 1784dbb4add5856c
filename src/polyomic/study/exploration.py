"""The workflow of an unsupervised exploration, and its result."""

import copy
import re
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from polyomic.analysis.exploration.factors import Factors
from polyomic.analysis.exploration.follow_up import read_survival_data
from polyomic.analysis.exploration.metadata import SampleMetadata, build_sample_metadata
from polyomic.analysis.exploration.subtypes import check_subtype_count
from polyomic.analysis.exploration.tables import build_exploration_tables
from polyomic.analysis.qc.check import run_data_check_on_prepared
from polyomic.data.cohort import Cohort, check_sample_limit, validate_cohort
from polyomic.data.identifiers import MIN_CELL_SIZE
from polyomic.data.outcome import read_event_codes
from polyomic.data.roles import Roles
from polyomic.events import StudyMonitor
from polyomic.exceptions import make_unknown_name_error
from polyomic.findings.exploration import SMALL_SUBTYPE_TOPIC, Explored
from polyomic.findings.files import EXPLORATION_TABLE_FILES, read_exploration, write_exploration_tables
from polyomic.findings.output_directory import OutputDirectory
from polyomic.findings.participant_flow import build_exploration_flow
from polyomic.formatting import join_words
from polyomic.io.scverse import write_to_mudata
from polyomic.notes import Note
from polyomic.predictor.feature_matching import collect_feature_ids
from polyomic.predictor.predictor import Predictor
from polyomic.preprocessing.preprocessor import Preprocessor
from polyomic.report import EXPLORATION_REPORT_FILES, EXPORTED_FIGURE_FILES
from polyomic.report.exploration import format_exploration_conclusions, write_exploration_report
from polyomic.report.saving import WORKBOOK_FILE
from polyomic.report.workbook import write_workbook
from polyomic.study.config import StudyConfig, make_study_config
from polyomic.study.exploration_models import add_factor_summary, fit_subtype_classifier
from polyomic.study.inputs import FOLLOW_UP_SETTINGS, NO_OUTCOME_SETTINGS, get_source_settings
from polyomic.study.markers import read_gene_annotations
from polyomic.study.provenance import describe_changed_inputs, record_provenance
from polyomic.study.saving import REPORT_FILE, check_output_directory, save_outputs
from polyomic.study.setup import build_study_preprocessor, resolve_config
from polyomic.study.study_file import CONFIG_FILE_NAMES
from polyomic.threads import limit_threads

_FACTOR_MODEL_FILE = "factors.polyomic"
_SUBTYPE_MODEL_FILE = "subtypes.polyomic"
_OUTPUT_FILES = (
    *EXPLORATION_TABLE_FILES,
    *EXPLORATION_REPORT_FILES,
    WORKBOOK_FILE,
    _FACTOR_MODEL_FILE,
    _SUBTYPE_MODEL_FILE,
    *CONFIG_FILE_NAMES,
)
_FACTOR_NAME_PATTERN = re.compile(r"factor_\d+", re.IGNORECASE)
_EXPLORATION_SETTINGS = (
    "title",
    "factors",
    "subtypes",
    "method",
    "colour",
    "gene_sets",
    "annotations",
    "kinds",
    "normalise",
    "impute",
    "max_missing",
    "seed",
    *FOLLOW_UP_SETTINGS,
)


@dataclass(frozen=True, repr=False)
class Exploration(Explored):
    """An exploration's tables, with the two models that `predict` applies to a new cohort.

    `model` is the fitted `Factors`, and `classifier` assigns the subtypes. It is None if there are none.

    Examples
    --------
    >>> exploration = polyomic.explore(polyomic.simulate(60).cohort(), factors=3)
    >>> exploration.factors.shape
    (60, 3)
    """

    model: Factors
    classifier: Predictor | None
    study: StudyConfig

    def answers(self) -> list[str]:
        """Return the conclusions, as the command prints them.

        Returns
        -------
        list of str
            A sentence or two each.
        """
        return format_exploration_conclusions(self)

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the tables, `factors.polyomic`, `subtypes.polyomic`, `study.toml` and the report.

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
            If the report fails. The tables, the models and `study.toml` are saved by then.
        """
        destination = check_exploration_directory(Path(folder), self.study, overwrite=overwrite)
        get_explored = cache(partial(read_exploration, folder))
        return save_outputs(
            destination,
            outdated_files=[*_OUTPUT_FILES, *EXPORTED_FIGURE_FILES],
            write_tables=partial(write_exploration_tables, self),
            models={
                _FACTOR_MODEL_FILE: self.model.predictor_ if len(self.factors.columns) else None,
                _SUBTYPE_MODEL_FILE: self.classifier,
            },
            page_writers={
                REPORT_FILE: lambda directory: write_exploration_report(get_explored(), directory),
                WORKBOOK_FILE: lambda directory: write_workbook(get_explored(), directory),
            },
            config=self.study,
        )

    def write_to(self, mudata: Any) -> None:
        """Store the factors under muon's keys for MOFA: `obsm["X_mofa"]`, `varm["LFs"]` and `uns["mofa"]`.

        The subtypes go to `obs["polyomic_subtype"]`. Samples that were left out get NaN, and dropped features 0.

        Parameters
        ----------
        mudata : MuData
            It is changed in place.
        """
        write_to_mudata(mudata, self.factors, self.loadings, self.variance, self.subtype_labels)

    def __repr__(self) -> str:
        return "\n".join(self.answers())


def explore(cohort: Cohort, **settings: Any) -> Exploration:
    """Find a cohort's factors and their associations, its subtypes, and its outlying or swapped samples.

    Parameters
    ----------
    cohort
        The samples. An outcome is treated like any other column of the sample table.
    **settings
        `factors` and `subtypes`, their numbers; `method`, which clusters by "factors", "snf" or "nmf"; `colour`,
        columns to colour the report's plots by; `time` and `event`, to compare with survival; and a study's
        `gene_sets`, `annotations`, `kinds`, `normalise`, `impute`, `max_missing`, `title` and `seed`.

    Returns
    -------
    Exploration
        `factors` is samples × factors, `variance` views × factors and `loadings` features × factors.

    Examples
    --------
    >>> exploration = polyomic.explore(polyomic.simulate(60).cohort(), factors=3)
    >>> exploration.variance.shape
    (4, 3)
    """
    unknown_names = sorted(settings.keys() - set(_EXPLORATION_SETTINGS))
    if unknown_names:
        raise make_unknown_name_error("An exploration has no setting", unknown_names[0], _EXPLORATION_SETTINGS)
    cohort_settings = vars(validate_cohort(cohort).roles) | get_source_settings(cohort)
    if "time" in settings:
        cohort_settings |= NO_OUTCOME_SETTINGS
    return run_exploration(cohort, make_study_config(cohort_settings | settings))


def check_exploration_directory(directory: Path, config: StudyConfig, *, overwrite: bool) -> OutputDirectory:
    """Return the output directory of an exploration, or raise InputError if it cannot be written there."""
    return check_output_directory(directory, "explore", _OUTPUT_FILES, config.list_input_paths(), overwrite=overwrite)


@limit_threads()
def run_exploration(cohort: Cohort, config: StudyConfig, *, monitor: StudyMonitor | None = None) -> Exploration:
    """Explore `cohort` with validated settings. `monitor` receives the stages and notes, and can cancel."""
    monitor = monitor or StudyMonitor()
    with monitor.track_stage("planning"):
        check_sample_limit(cohort)
        check_subtype_count(config.subtypes, len(np.unique(cohort.groups)))
        cohort = _drop_outcome(cohort, config).sort_by_id()
        survival_data, survival_notes = read_survival_data(cohort, replace(config, survival_groups=None, task=None))
        annotations, promoters = read_gene_annotations(config, cohort)
        stated_preprocessor = build_study_preprocessor(Preprocessor, config, promoters)
        preprocessor = stated_preprocessor.resolve_config(cohort)
        preprocessed = preprocessor.fit_transform(cohort)
        check_result = run_data_check_on_prepared(
            cohort, preprocessed.views, preprocessor, stated_preprocessor.describe_choices(cohort)
        )
        check_subtype_count(config.subtypes, len(np.unique(check_result.cohort.groups)))  # it may have found subjects
        metadata = build_sample_metadata(check_result.cohort, preprocessor.build_pipelines(cohort), config)
        _validate_colour_columns(config.colour, metadata)
        recorded_config = record_provenance(resolve_config(config, check_result))
        notes = [
            *check_result.check.notes,
            *survival_notes,
            *describe_changed_inputs(config, recorded_config.checksums),
        ]
        monitor.emit_notes(notes)
        monitor.emit_notes(check_result.check.flags, is_warning=True)
    with monitor.track_stage("factor analysis"):
        model = Factors(config.factors, preprocessor=check_result.preprocessor, random_state=config.seed)
        model.fit_preprocessed(preprocessed, preprocessor)
    with monitor.track_stage("clustering"):
        tables = build_exploration_tables(
            check_result.cohort,
            preprocessed.views,
            model,
            metadata,
            survival_data,
            annotations,
            n_subtypes=config.subtypes,
            method=config.method,
            seed=config.seed,
        )
    tables["participant_flow"] = build_exploration_flow(check_result.cohort, tables["subtypes"]["subtype"])
    exploration = Exploration(
        tables=tables,
        check=check_result.check,
        notes=notes,
        settings=recorded_config.to_portable_dict(),
        model=model,
        classifier=None,
        study=recorded_config,
    )
    for name in config.colour:
        exploration.get_column(name)  # which factors exist is known only after fitting
    with monitor.track_stage("refitting"):
        exploration = _add_saved_models(exploration, check_result.cohort, check_result.preprocessor)
        monitor.emit_notes(exploration.notes[len(notes) :])
    return exploration


def _add_saved_models(exploration: Exploration, cohort: Cohort, preprocessor: Preprocessor) -> Exploration:
    """Return `exploration` with a classifier of its subtypes, and with what both models need to check a new cohort."""
    config, model = exploration.study, exploration.model
    labels = exploration.subtypes.to_numpy(int, na_value=0)
    follow_up = {name: getattr(config, name) for name in FOLLOW_UP_SETTINGS}
    metadata = {
        "n_samples": len(cohort),
        "roles": asdict(Roles(group=cohort.roles.group, batch=cohort.roles.batch, weights=config.weights, **follow_up)),
        "event_codes": read_event_codes(config, cohort.get_column),
        "feature_ids": collect_feature_ids(cohort),
        "layouts": config.get_value_layouts(),
        "versions": config.versions,
        **cohort.source.get_model_metadata(),
    }
    if exploration.factors.size:
        model.set_predictor(add_factor_summary(model.predictor_, cohort, exploration.factors, labels, metadata))
    if exploration.n_subtypes == 1:
        return exploration
    classifier = fit_subtype_classifier(cohort, labels, list(model.variance_.index), preprocessor, config.seed)
    if classifier is None:
        text = f"There is no subtypes.polyomic: that takes two subtypes of {MIN_CELL_SIZE} subjects."
        return replace(exploration, notes=[*exploration.notes, Note(text, SMALL_SUBTYPE_TOPIC)])

    sizes = exploration.tables["subtype_sizes"]
    sizes = sizes.assign(agreement=sizes["subtype"].map(classifier.agreement_by_subtype))
    notes = list(exploration.notes)
    if omitted := sizes["subtype"][sizes["agreement"].isna()].tolist():
        text = (
            f"subtypes.polyomic omits subtype {join_words(map(str, omitted))}, of fewer than {MIN_CELL_SIZE} subjects."
        )
        notes.append(Note(text, SMALL_SUBTYPE_TOPIC))
    tables = exploration.tables | {"subtype_sizes": sizes, "subtype_classifier": classifier.agreement_by_view}
    exploration = replace(exploration, tables=tables, notes=notes)
    about = classifier.predictor.about | metadata | {"subtypes": exploration.summarise_subtypes()}
    return replace(exploration, classifier=replace(classifier.predictor, about=about))


def _validate_colour_columns(names: tuple[str, ...], metadata: SampleMetadata) -> None:
    """Raise InputError for a name that is neither a column of `metadata`, "subtype" nor the name of a factor."""
    valid_names = [*metadata.table.columns, "subtype"]
    casefolded_names = {name.casefold() for name in valid_names}
    for name in names:
        if name.casefold() not in casefolded_names and not _FACTOR_NAME_PATTERN.fullmatch(name):
            raise make_unknown_name_error("There is no column", name, valid_names, setting="colour")


def _drop_outcome(cohort: Cohort, config: StudyConfig) -> Cohort:
    unlabelled_cohort = copy.copy(cohort)
    unlabelled_cohort.roles = replace(cohort.roles, **NO_OUTCOME_SETTINGS, categorical=config.categorical)
    unlabelled_cohort.y = None
    unlabelled_cohort.task = None
    return unlabelled_cohort

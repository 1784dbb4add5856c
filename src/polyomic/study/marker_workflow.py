"""The workflow of a search for markers without cross-validation."""

from dataclasses import replace
from typing import Any

from polyomic.analysis.clinical.table_one import build_table_one
from polyomic.data.cohort import Cohort, validate_cohort
from polyomic.events import LoggingListener, StudyMonitor
from polyomic.exceptions import make_unknown_name_error
from polyomic.findings.participant_flow import build_study_flow
from polyomic.findings.study import Command, build_empty_score_fields
from polyomic.parallel import WorkerPool
from polyomic.preprocessing.base_preprocessor import BasePreprocessor
from polyomic.study.config import StudyConfig, make_study_config
from polyomic.study.inputs import get_source_settings
from polyomic.study.markers import (
    MarkerTests,
    read_gene_annotations,
    read_interaction_column,
    search_markers,
    validate_group_sizes,
)
from polyomic.study.pathways import build_pathway_score_table, check_pathway_views
from polyomic.study.preflight import validate_marker_selectors
from polyomic.study.result import Result
from polyomic.study.setup import CheckedStudy, build_study_preprocessor, check_study_cohort
from polyomic.threads import limit_threads

_MARKER_SETTINGS = (
    *("interaction", "select", "gene_sets", "annotations", "targets", "kinds", "normalise", "impute", "max_missing"),
    *("horizon", "title", "jobs"),
)
#: In samples × features. Smaller cohorts are tested in about the time that a worker needs for its imports.
_MIN_PARALLEL_VALUE_COUNT = 10_000_000


def find_markers(cohort: Cohort, **settings: Any) -> Result:
    """Check a cohort, and test its features and gene sets against the outcome, without cross-validation.

    Parameters
    ----------
    cohort
        The samples, with an outcome. Each class needs two independent samples.
    **settings
        `interaction`, a column by which each feature's effect may differ; `select="pathways"`, to test gene-set
        scores too; and a study's `gene_sets`, `annotations`, `targets`, `kinds`, `normalise`, `impute`, `max_missing`,
        `horizon`, `title` and `jobs`.

    Returns
    -------
    Result
        `markers` has a row for each feature, and `tables["contrasts"]` one for each feature and contrast. There are no
        scores or models.

    Examples
    --------
    >>> result = polyomic.find_markers(polyomic.simulate(30).cohort(outcome="label"))
    >>> result.tables["contrasts"]["contrast"].unique().tolist()
    ['case vs control']
    """
    unknown_names = sorted(settings.keys() - set(_MARKER_SETTINGS))
    if unknown_names:
        raise make_unknown_name_error("A search for markers has no setting", unknown_names[0], _MARKER_SETTINGS)
    config = make_study_config(vars(validate_cohort(cohort).roles) | get_source_settings(cohort) | settings)
    validate_marker_selectors(config)
    return run_marker_search(cohort, config, StudyMonitor([LoggingListener()]))


@limit_threads()
def run_marker_search(cohort: Cohort, config: StudyConfig, monitor: StudyMonitor) -> Result:
    """Check `cohort` and search it for markers, with validated settings."""
    config = replace(config, markers=True)
    with monitor.track_stage("planning"):
        validate_group_sizes(cohort)
        annotations, promoters = read_gene_annotations(config, cohort)
        check_result = check_study_cohort(cohort, build_study_preprocessor(BasePreprocessor, config, promoters))
        validate_group_sizes(check_result.cohort)  # the check may have found repeated subjects
        read_interaction_column(config, check_result.cohort)
        notes = check_pathway_views(config, annotations, check_result)
        study = CheckedStudy(config, check_result, annotations, monitor, notes)
    return build_unscored_result(study, "markers")


def build_unscored_result(study: CheckedStudy, command: Command) -> Result:
    """Search for markers, and return them as the result of `command`, without scores or models."""
    cohort = study.cohort
    n_samples, n_features = cohort.shape
    jobs = study.config.jobs if n_samples * n_features >= _MIN_PARALLEL_VALUE_COUNT else 1
    with study.monitor.track_stage("marker analysis"):
        search = search_markers(MarkerTests(study, WorkerPool(jobs, study.monitor)))
    cohort_tables = {
        "table_one": build_table_one(cohort, study.task, (), cohort.groups),
        "participant_flow": build_study_flow(cohort, study.task),
        "held_out_samples": cohort.build_metadata(),
    }
    return Result(
        **build_empty_score_fields(),
        command=command,
        tables=search.tables | cohort_tables | build_pathway_score_table(study),
        check=search.check,
        notes=study.notes,
        settings=study.recorded_config.to_portable_dict(),
        model=None,
        saved_model=None,
        panel=None,
        study=study.recorded_config,
        local_jobs=jobs,
    )

"""Reading a study's cohort. The readers are imported on first use, since a study file needs only the constants."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from polyomic.study.preflight import require_sample_table, require_views

if TYPE_CHECKING:
    from polyomic.data.cohort import Cohort
    from polyomic.study.config import StudyConfig

FOLLOW_UP_SETTINGS = ("time", "event", "event_value", "competing", "entry")
#: The values of the outcome's settings for a cohort without an outcome.
NO_OUTCOME_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(("outcome", "task", "positive", "survival_groups", *FOLLOW_UP_SETTINGS)),
    "classes": (),
    "order": (),
}


def read_study_cohort(config: StudyConfig) -> Cohort:
    """Read the cohort of a supervised study, and check that it has the columns of `subgroups` and `folds`."""
    require_sample_table(config)
    sample_columns = [name for name in (*config.subgroups, config.folds) if isinstance(name, str)]
    cohort = _read_configured_cohort(config, sample_columns)
    for name in sample_columns:
        cohort.get_column(name)
    return cohort


def read_exploration_cohort(config: StudyConfig) -> Cohort:
    """Read a cohort without its outcome, so that unlabelled samples stay in. The sample table is optional."""
    from polyomic.data.follow_up_time import list_outcome_columns

    require_views(config.views, config.data)
    sample_columns = [*list_outcome_columns(config.outcome, config.time, config.event), *config.covariates]
    unsupervised_config = replace(config, **NO_OUTCOME_SETTINGS, covariates=(), categorical=())
    return _read_configured_cohort(unsupervised_config, sample_columns)


def get_source_settings(cohort: Cohort) -> dict[str, Any]:
    """Return the settings that name the cohort's files, which are empty if it was modified after reading."""
    from polyomic.data.source import Source

    return (cohort.source if cohort.is_unmodified else Source()).get_settings()


def _read_configured_cohort(config: StudyConfig, sample_columns: list[str]) -> Cohort:
    from polyomic.io.cohort import read_cohort

    return read_cohort(
        config.views,
        config.samples,
        data=config.data,
        cell_type=config.cell_type,
        layouts=config.layouts,
        sample_columns=sample_columns,
        **config.get_roles(),
    )

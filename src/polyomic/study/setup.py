"""The first steps that the workflows share: the preprocessor, the data check and the inferred settings."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from polyomic.analysis.qc.check import DataCheckResult, run_data_check
from polyomic.data.cohort import Cohort, check_sample_limit
from polyomic.data.covariates import check_covariates
from polyomic.events import StudyMonitor
from polyomic.findings.issues import Issue
from polyomic.notes import Note
from polyomic.preprocessing.base_preprocessor import BasePreprocessor
from polyomic.stats.gene_sets import GeneAnnotations
from polyomic.stats.tasks import make_task
from polyomic.study.config import PreprocessingConfig, StudyConfig
from polyomic.study.provenance import describe_changed_inputs, record_provenance


class CheckedStudy:
    """A study whose data check is complete. The constructor emits the check's notes, then `notes`, then its flags."""

    def __init__(
        self,
        config: StudyConfig,
        check_result: DataCheckResult,
        annotations: GeneAnnotations,
        monitor: StudyMonitor,
        notes: Iterable[Note] = (),
    ) -> None:
        self.check_result = check_result
        self.annotations = annotations
        self.monitor = monitor
        self.cohort = cohort = check_result.cohort
        self.task = make_task(cohort.get_outcome(), cohort.task, cohort.roles, config.horizon)
        self.config = resolve_config(config, check_result)
        #: The settings as `study.toml` records them.
        self.recorded_config = replace(
            record_provenance(self.config),
            task=self.task.name,
            horizon=self.task.horizon or config.horizon,
            scheduler=None,
        )
        self.notes: list[Note] = []
        self.add_notes([*check_result.check.notes, *notes])
        self.add_notes(describe_changed_inputs(config, self.recorded_config.checksums))
        monitor.emit_notes(check_result.check.flags, is_warning=True)

    def add_notes(self, notes: list[Note]) -> None:
        """Keep `notes` for the result, and send them to the listeners."""
        self.notes += notes
        self.monitor.emit_notes(notes)


def build_study_preprocessor[P: BasePreprocessor](
    cls: type[P], config: PreprocessingConfig, promoters: dict[str, pd.Series]
) -> P:
    impute: Any = config.impute or None  # `Preprocessor` validates the method names
    return cls(
        config.kinds or None,
        normalise=config.normalise or None,
        impute=impute,
        promoters=promoters or None,
        max_missing=config.max_missing,
    )


def check_study_cohort[P: BasePreprocessor](cohort: Cohort, preprocessor: P) -> DataCheckResult[P]:
    """Validate the size and the covariates of `cohort`, which needs an outcome, and run the data check."""
    check_sample_limit(cohort)
    check_covariates(cohort.covariates)
    cohort, covariate_issues = _drop_constant_covariates(cohort.prepare_for_fit())
    check_result = run_data_check(cohort, preprocessor)
    for issue in covariate_issues:
        check_result.check.add_warning(issue)
    return check_result


def resolve_config(config: StudyConfig, check_result: DataCheckResult) -> StudyConfig:
    """Return `config` with the task, positive class, assay types and imputation, noting which were inferred."""
    cohort, preprocessor = check_result.cohort, check_result.preprocessor
    resolved: dict[str, Any] = {"kinds": dict(preprocessor.kinds or {}), "impute": dict(preprocessor.impute or {})}
    inferred: dict[str, Any] = {
        name: {view: value for view, value in values.items() if view not in getattr(config, name)}
        for name, values in resolved.items()
    }
    if cohort.y is not None:
        outcome_settings = {"task": cohort.task, "positive": cohort.roles.positive}
        outcome_settings["control_arm"] = cohort.roles.control_arm
        inferred |= {name: value for name, value in outcome_settings.items() if getattr(config, name) is None}
        resolved |= outcome_settings | {"covariates": cohort.roles.covariates, "categorical": cohort.roles.categorical}
    return replace(config, **resolved, inferred={name: value for name, value in inferred.items() if value})


def _drop_constant_covariates(cohort: Cohort) -> tuple[Cohort, list[Issue]]:
    """Return the cohort without constant covariates, which any model would outperform, and an issue for each."""
    constant_names = cohort.covariates.columns[cohort.covariates.nunique() < 2]
    casefolded_names = {name.casefold() for name in constant_names}
    categorical = [name for name in cohort.roles.categorical if name.casefold() not in casefolded_names]
    reduced_cohort = copy.copy(cohort)
    reduced_cohort.covariates = cohort.covariates.drop(columns=constant_names)
    reduced_cohort.roles = replace(
        cohort.roles, covariates=list(reduced_cohort.covariates.columns), categorical=categorical
    )
    issues = [
        Issue("constant_covariate", "warning", name, action="dropped", setting="covariates") for name in constant_names
    ]
    return reduced_cohort, issues

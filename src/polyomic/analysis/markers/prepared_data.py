"""What the marker tests need of a cohort: its preprocessed views, its outcome and its covariates."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from polyomic.data.cohort import Cohort
from polyomic.data.view import View
from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.preprocessing.base_preprocessor import BasePreprocessor
from polyomic.preprocessing.covariate_model import CovariateModel
from polyomic.stats.tasks import Task, make_task


class PreparedData(Protocol):
    """The views of all samples, preprocessed without batch correction, with their outcome and covariates."""

    task: Task
    target: np.ndarray
    groups: np.ndarray
    fitted_covariate_design: np.ndarray

    @property
    def preprocessor(self) -> BasePreprocessor: ...
    @property
    def views(self) -> dict[str, View]: ...


@dataclass(eq=False)
class MarkerData:
    """`PreparedData` without the folds of a training set, so that two samples a group suffice."""

    y: np.ndarray
    task: Task
    target: np.ndarray
    groups: np.ndarray
    fitted_covariate_design: np.ndarray
    preprocessor: BasePreprocessor
    views: dict[str, View]


def prepare_marker_data(
    cohort: Cohort, preprocessor: BasePreprocessor, views: dict[str, View] | None = None
) -> MarkerData:
    """Encode the outcome and the covariates of `cohort`, which `Cohort.prepare_for_fit` has sorted.

    `views` are its preprocessed views, if they are at hand. Otherwise, or if the cohort has batches, they are computed.
    """
    y = cohort.get_outcome()
    task = make_task(y, cohort.task, cohort.roles if cohort.task else None)
    target = task.encode_target(y)
    node = CovariateNode.fit(cohort.covariates)
    covariate_design = node.build_design_matrix(cohort.covariates)
    if node.is_hinge.any():
        covariate_design = CovariateModel.fit(task, target, np.ones(len(y), dtype=bool), node, covariate_design).design
    if views is None or len(cohort.batches.columns):
        pipelines = preprocessor.build_pipelines(cohort)
        views = {name: pipeline.fit_view(cohort.drop_batches(), name).view for name, pipeline in pipelines.items()}
    groups = np.unique(cohort.groups, return_inverse=True)[1]
    return MarkerData(y, task, target, groups, covariate_design, preprocessor, views)

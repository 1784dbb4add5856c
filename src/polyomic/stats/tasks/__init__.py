"""Tasks, which define the loss of each type of outcome, and links, which convert scores to predictions.

A new task is a module with subclasses of `Task` and `Link`, listed in `_TASK_CLASSES`, and a `Scorer` in
`polyomic.stats.metrics`. It also needs a `TaskPresentation` in `polyomic.findings.labels`, its name in
`polyomic.registry`, and its link's record type in `polyomic.predictor.persistence.record_types`. Two single-dispatch
functions in `polyomic.analysis` have defaults that it may override: `build_outcome_group_masks` and
`prepare_recalibration`.
"""

import numpy as np
import pandas as pd

from polyomic.data.outcome import infer_task
from polyomic.data.roles import Roles
from polyomic.exceptions import make_unknown_name_error
from polyomic.stats.tasks.base import Task
from polyomic.stats.tasks.classification import ClassificationTask
from polyomic.stats.tasks.links import Link
from polyomic.stats.tasks.ordinal import OrdinalTask
from polyomic.stats.tasks.regression import RegressionTask
from polyomic.stats.tasks.survival import SurvivalTask

__all__ = ["Task", "make_task", "make_task_for_link"]

_TASK_CLASSES: dict[str, type[Task]] = {
    cls.name: cls for cls in (ClassificationTask, OrdinalTask, RegressionTask, SurvivalTask)
}


def make_task(y: np.ndarray, name: str | None = None, roles: Roles | None = None, horizon: float | None = None) -> Task:
    """Return the task called `name` for the outcome `y`. By default the name is inferred from `y`."""
    if name is None:
        name = SurvivalTask.name if y.dtype.names else infer_task(pd.Series(y, name="y"))
    if name not in _TASK_CLASSES:
        raise make_unknown_name_error("There is no task", name, _TASK_CLASSES, setting="task")
    return _TASK_CLASSES[name].from_settings(y, roles or Roles(), horizon)


def make_task_for_link(y: np.ndarray, link: Link) -> Task:
    """Return the task of a fitted model's `link`, for the outcome `y` of another cohort."""
    return make_task(y, link.task_name, Roles(order=link.get_order()))

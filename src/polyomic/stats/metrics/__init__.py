"""Metrics, curves and confidence intervals, computed from tables of outcomes and predictions."""

import numpy as np

from polyomic.stats.metrics.base import Metric, Scorer
from polyomic.stats.metrics.classification import ClassificationScorer
from polyomic.stats.metrics.ordinal import OrdinalScorer
from polyomic.stats.metrics.regression import RegressionScorer
from polyomic.stats.metrics.survival import SurvivalScorer
from polyomic.stats.tasks.links import Link

__all__ = ["DECISION_METRICS", "METRICS", "Metric", "Scorer", "make_scorer"]

_SCORER_CLASSES: dict[str, type[Scorer]] = {
    cls.task_name: cls for cls in (ClassificationScorer, OrdinalScorer, RegressionScorer, SurvivalScorer)
}
#: The metrics of each task. The first is the primary metric.
METRICS = {task_name: cls.metrics for task_name, cls in _SCORER_CLASSES.items()}
#: The metrics of thresholded predictions and of calibration.
DECISION_METRICS = {
    "sensitivity": Metric("Sensitivity", 0, 1),
    "specificity": Metric("Specificity", 0, 1),
    "ppv": Metric("Positive predictive value", 0, 1),
    "npv": Metric("Negative predictive value", 0, 1),
    "ppv_at_prevalence": Metric("PPV at the given prevalence", 0, 1),
    "npv_at_prevalence": Metric("NPV at the given prevalence", 0, 1),
    "average_precision": Metric("Average precision", 0, 1),
    "calibration_slope": Metric("Calibration slope"),
    "calibration_intercept": Metric("Calibration intercept"),
    "coverage": Metric("Coverage of 90% intervals", 0, 1),
}


def make_scorer(link: Link, y: np.ndarray) -> Scorer:
    """Return the scorer for the predictions of `link`, on a cohort with the outcome `y`."""
    return _SCORER_CLASSES[link.task_name].from_outcome(link, y)

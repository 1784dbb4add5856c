"""The comparisons that an outcome defines: a trend, each class against the rest, and each pair of classes."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from polyomic.stats.design import Design
from polyomic.stats.tasks import Task
from polyomic.stats.tasks.classification import ClassificationTask

#: The pairs grow quadratically: 10 classes have 45. More classes are only compared with the rest.
MAX_PAIRWISE_CLASSES = 10


@dataclass(frozen=True)
class Contrast:
    """A comparison that each feature is tested for."""

    name: str
    #: Completes "the feature is higher ...".
    phrase: str
    #: The column of the target that is compared.
    output: int
    #: The column of the class that it is compared with, or None for all other samples.
    reference: int | None = None


def list_primary_contrasts(task: Task) -> list[Contrast]:
    """Return a contrast for each of the task's tested outputs, in their order."""
    outputs = task.get_tested_outputs()
    if not isinstance(task, ClassificationTask):
        return [Contrast("trend", phrase, output) for phrase, output in outputs.items()]
    labels = [str(label) for label in task.classes]
    rest = "all others" if "rest" in labels else "rest"
    return [
        Contrast(f"{labels[output]} vs {labels[1 - output] if len(labels) == 2 else rest}", phrase, output)
        for phrase, output in outputs.items()
    ]


def list_pairwise_contrasts(task: Task) -> list[Contrast]:
    """Return a contrast for each pair of 3 to `MAX_PAIRWISE_CLASSES` classes, and none for any other outcome."""
    if not isinstance(task, ClassificationTask) or not 2 < len(task.classes) <= MAX_PAIRWISE_CLASSES:
        return []
    return [
        Contrast(f"{label} vs {other_label}", f"in {label}", output, reference)
        for (output, label), (reference, other_label) in combinations(enumerate(task.classes), 2)
    ]


def list_contrasts(task: Task) -> list[Contrast]:
    """Return the primary contrasts, followed by the pairwise ones."""
    return [*list_primary_contrasts(task), *list_pairwise_contrasts(task)]


def select_contrast_rows(design: Design, contrast: Contrast) -> np.ndarray:
    """Return the mask of the samples that `contrast` compares."""
    if contrast.reference is None:
        return np.ones(len(design.target), dtype=bool)
    return design.target[:, [contrast.output, contrast.reference]].any(axis=1)


def fit_contrast_design(design: Design, contrast: Contrast, rows: np.ndarray) -> Design | None:
    """Refit `design` to the samples in the mask `rows`, or return None if the outcome does not vary in them.

    Classes become two, of which the last column of the target is the class `contrast.output`.
    """
    task, target = design.task, design.target[rows]
    if task.has_class_scores:
        task = ClassificationTask(np.arange(2), positive=1)
        target = task.encode_target(target[:, contrast.output])
    if len(np.unique(target, axis=0)) < 2 or (task.is_censored and not target[:, 1].any()):
        return None
    covariates = [design.covariates[rows, 1:]] if design.covariates.shape[1] > 1 else []
    weights = None if design.sampling_weights is None else design.sampling_weights[rows]
    return Design.fit(task, target, design.groups[rows], weights=weights).adjust_for(covariates).detect_pairing()

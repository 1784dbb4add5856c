"""Display names, and the wording and figures that depend on the task.

A new task adds one subclass of `TaskPresentation`, and its entry in `TASK_PRESENTATIONS`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, override

import pandas as pd

from polyomic.data.columns import to_text
from polyomic.formatting import format_count, join_words

if TYPE_CHECKING:
    from polyomic.findings.prediction import Patient
    from polyomic.findings.study import ScoredResult

#: A title or sentence lists at most this many classes or views.
MAX_LISTED_NAMES = 6
_CLASS_CODE_PATTERN = re.compile(r"[\d.+-]+|true|false|yes|no|[yn]", re.IGNORECASE)
_CONFOUNDER_LABELS = {
    "depth": "the size factor of {}",
    "detected": "the detection rate of {}",
    "gaps": "the pattern of missing values in {}",
    "absent": "the absence of {}",
    "cells": "the number of cells in {}",
}


def format_confounder_name(name: str) -> str:
    """Return the display name of a column, or of a view's property such as `depth:rna`."""
    prefix, _, view = name.partition(":")
    return _CONFOUNDER_LABELS[prefix].format(view) if view and prefix in _CONFOUNDER_LABELS else f"the column {name}"


def join_names(names: Iterable[str]) -> str:
    """Join the first `MAX_LISTED_NAMES` of `names` as in "a, b and c", and count the others."""
    names = list(names)
    n_others = len(names) - MAX_LISTED_NAMES
    return join_words([*names[:MAX_LISTED_NAMES], format_count(n_others, "other")] if n_others > 0 else names)


def format_probability(probability: float) -> str:
    """Return `probability` as a percentage, which is never rounded to 0% or 100%."""
    if probability < 0.01:
        return "under 1%"
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


@dataclass(frozen=True)
class TaskPresentation(ABC):
    """How a report words and draws the `result` of one task.

    In every method, `samples` holds the primary model's rows of the predictions, one for each sample.
    """

    result: ScoredResult

    #: None for the outcome's own unit.
    attribution_unit: ClassVar[str | None] = None
    #: The names of the figures that compare models, and of those that show the primary model's predictions.
    comparison_figures: ClassVar[tuple[str, ...]] = ()
    prediction_figures: ClassVar[tuple[str, ...]]
    #: Whether TRIPOD+AI item 13, on class imbalance, applies.
    has_classes: ClassVar[bool] = False
    #: TRIPOD+AI item 15.
    model_output: ClassVar[str]
    #: Whether the outcome and the predictions are numbers on one scale, as opposed to groups and their probabilities.
    has_numeric_outcome: ClassVar[bool] = False
    #: The axis label of the held-out risk, in a study with follow-up.
    risk_label: ClassVar[str] = "Probability of short survival"
    #: What the figures call a value of a categorical outcome.
    class_noun: ClassVar[str] = "class"
    #: For captions: how a class is predicted without a cut-off, and what each ROC curve separates.
    prediction_rule: ClassVar[str] = "The most probable class is predicted."
    roc_comparison: ClassVar[str] = "Each class against the rest"
    #: Any sentence that the report's methods need on the model of the outcome.
    method_description: ClassVar[str] = ""

    @classmethod
    def has_figure(cls, name: str) -> bool:
        """Return whether the task has the comparison or prediction figure `name`."""
        return name in cls.comparison_figures + cls.prediction_figures

    @property
    def test_condition(self) -> str:
        """The condition that a cut-off tests for, completing "As a test for …"."""
        return self.result.positive_class

    @property
    def decision_rule(self) -> str:
        """The words that complete "A sample is called … reaches the cut-off"."""
        return f"{self.result.positive_class} if its probability"

    def format_condition_title(self, format_label: Callable[[str], str]) -> str:
        """Return the title of a figure of the model as a binary test. `format_label` shortens a class label."""
        return f"Test for {format_label(self.result.positive_class)}"

    def describe_predicted_quantity(self, format_label: Callable[[str], str]) -> str:
        """Return the name of the quantity that attributions explain. `format_label` shortens a class label."""
        return "prediction"

    def describe_objective(self, samples: pd.DataFrame) -> str:
        """Return the start of the report's title."""
        return f"Predicting {self.result.settings['outcome']}"

    def describe_standardisation(self, columns: str) -> str:
        """Return the words that follow a score which is computed within the levels of the technical `columns`."""
        return f"within levels of {columns}"

    def describe_patient(self, patient: Patient) -> list[str]:
        """Return the sentences that precede `patient.value` on the patient's page."""
        return []

    @abstractmethod
    def describe_outcomes(self, samples: pd.DataFrame, cohort_size: str) -> str:
        """Return a sentence on the outcome's distribution. `cohort_size` is a phrase such as "80 samples"."""

    @abstractmethod
    def explain_primary_metric(self, samples: pd.DataFrame) -> str:
        """Return the words that complete "The score is …"."""

    @abstractmethod
    def explain_signature(self, signature: pd.DataFrame) -> tuple[str, str]:
        """Return the words that complete "The sum S is …", and an exponent that ends them or else ""."""


class ClassificationPresentation(TaskPresentation):
    attribution_unit = "log-odds"
    comparison_figures = ("roc",)
    prediction_figures = ("confusion", "class_rocs", "calibration")
    has_classes = True
    model_output = "A probability for each class."

    @override
    def describe_predicted_quantity(self, format_label: Callable[[str], str]) -> str:
        if len(self.result.class_labels) == 2:
            return f"probability of {format_label(self.result.positive_class)}"
        return "probability of the predicted class"

    @override
    def describe_standardisation(self, columns: str) -> str:
        return f"with the same case mix in every level of {columns}"

    @override
    def describe_objective(self, samples: pd.DataFrame) -> str:
        if survival_cutoff := self.result.settings["survival_groups"]:
            return f"Predicting survival beyond {self.result.format_time(survival_cutoff)}"
        classes = self._count_classes(samples).index
        if not 2 <= len(classes) <= MAX_LISTED_NAMES:
            return super().describe_objective(samples)
        if len(classes) > 2:
            return f"Distinguishing {join_words(classes)}"
        is_last_positive = samples["truth"].astype(str).max() == self.result.positive_class
        positive, negative = classes[::-1] if is_last_positive else classes
        return f"Distinguishing {positive} from {negative}"

    @override
    def describe_outcomes(self, samples: pd.DataFrame, cohort_size: str) -> str:
        sizes = self._count_classes(samples)
        phrases = [f"{count:,} are {label}" for label, count in sizes.nlargest(MAX_LISTED_NAMES).items()]
        if len(sizes) > MAX_LISTED_NAMES:
            phrases.append("the rest are in smaller classes")
        return f"Of {cohort_size}, {join_words(phrases)}."

    @override
    def explain_primary_metric(self, samples: pd.DataFrame) -> str:
        if samples["truth"].nunique() > 2:
            return "how often a sample of a class was rated likelier to be in it than a sample of another"
        return "how often, of one sample from each class, the two were put in the right order"

    @override
    def explain_signature(self, signature: pd.DataFrame) -> tuple[str, str]:
        if "class" in signature:
            return "that class's logit. Its probability is exp(S), divided by the sum of that over the classes", ""
        return f"the log-odds of {self.result.positive_class}, whose probability is 1 / (1 + exp(−S))", ""

    def _count_classes(self, samples: pd.DataFrame) -> pd.Series:
        """Return the size of each class. Codes such as 0 and 1 are prefixed with the outcome's name."""
        sizes = samples["truth"].astype(str).value_counts().sort_index()
        if all(_CLASS_CODE_PATTERN.fullmatch(label) for label in sizes.index):
            return sizes.add_prefix(f"{self.result.settings['outcome']} ")
        return sizes


class OrdinalPresentation(TaskPresentation):
    attribution_unit = "log-odds of a higher level"
    comparison_figures = ("roc",)
    prediction_figures = ("confusion", "class_rocs", "calibration")
    model_output = "A probability for each level, the expected level, and the median level as the prediction."
    class_noun = "level"
    prediction_rule = "The median of a sample's predicted distribution is its predicted level."
    roc_comparison = "Each level and those above it against the lower levels"
    method_description = (
        "The outcome was ordinal: each model gave one score, with a cumulative-logit (proportional-odds) link."
    )

    @override
    def describe_predicted_quantity(self, format_label: Callable[[str], str]) -> str:
        return "predicted level"

    @override
    def describe_patient(self, patient: Patient) -> list[str]:
        prediction = patient.prediction
        phrases = [f"{format_probability(prediction[f'p_{level}'])} for {level}" for level in self.result.class_labels]
        return [
            f"The predicted level, which is the median, is {prediction['prediction']}.",
            f"The probabilities are {join_words(phrases)}.",
        ]

    @override
    def describe_outcomes(self, samples: pd.DataFrame, cohort_size: str) -> str:
        outcome, levels = self.result.settings["outcome"], self.result.class_labels
        if len(levels) > MAX_LISTED_NAMES:
            return f"In {cohort_size}, {outcome} has {len(levels)} ordered levels, from {levels[0]} to {levels[-1]}."
        sizes = samples["truth"].map(to_text).value_counts()
        phrases = [f"{level} in {sizes.get(level, 0):,}" for level in levels]
        return f"Of {cohort_size}, {outcome} is {join_words(phrases)}."

    @override
    def explain_primary_metric(self, samples: pd.DataFrame) -> str:
        return "how often, of two samples at different levels, the one at the higher level had the higher prediction"

    @override
    def explain_signature(self, signature: pd.DataFrame) -> tuple[str, str]:
        thresholds = signature.iloc[0].filter(regex="^threshold_")
        phrases = [f"{value:.6g} for {str(name).removeprefix('threshold_')}" for name, value in thresholds.items()]
        return (
            "the score. The probability of a level or any lower one is 1 / (1 + exp(S − T)), where its threshold T is "
            f"{join_words(phrases)}"
        ), ""


class RegressionPresentation(TaskPresentation):
    prediction_figures = ("agreement", "calibration")
    model_output = "A value in the outcome's units."
    has_numeric_outcome = True

    @override
    def describe_outcomes(self, samples: pd.DataFrame, cohort_size: str) -> str:
        low, high = samples["truth"].quantile([0.1, 0.9])
        return f"In {cohort_size}, {self.result.settings['outcome']} mostly lies between {low:.3g} and {high:.3g}."

    @override
    def explain_primary_metric(self, samples: pd.DataFrame) -> str:
        return f"the proportion of the variance in {self.result.settings['outcome']} that the predictions explain"

    @override
    def explain_signature(self, signature: pd.DataFrame) -> tuple[str, str]:
        return f"the predicted {self.result.settings['outcome']}", ""


class SurvivalPresentation(TaskPresentation):
    attribution_unit = "log hazard ratio"
    prediction_figures = ("risk_groups", "calibration")
    model_output = "A log hazard ratio, and survival probabilities from Breslow's baseline."
    risk_label = "Risk score (ln hazard ratio)"

    @property
    @override
    def test_condition(self) -> str:
        return f"the event by {self.result.horizon_label}"

    @property
    @override
    def decision_rule(self) -> str:
        return f"high risk if its probability of {self.test_condition}"

    @override
    def format_condition_title(self, format_label: Callable[[str], str]) -> str:
        return f"Event by {self.result.horizon_label}"

    @override
    def describe_predicted_quantity(self, format_label: Callable[[str], str]) -> str:
        return "risk"

    @override
    def describe_objective(self, samples: pd.DataFrame) -> str:
        event = self.result.settings["event"]
        return "Predicting survival" if event.lower() in ("event", "status") else f"Predicting the time to {event}"

    @override
    def describe_outcomes(self, samples: pd.DataFrame, cohort_size: str) -> str:
        # Rounded, because the exact time is one patient's.
        max_time = self.result.format_time(float(f"{samples['time'].max():.2g}"))
        n_events = samples["event"].sum()
        return f"Of {cohort_size}, {n_events:,.0f} had the event, in follow-up of up to about {max_time}."

    @override
    def explain_primary_metric(self, samples: pd.DataFrame) -> str:
        return "how often, of two patients, the one whose event came first was given the higher risk"

    @override
    def explain_signature(self, signature: pd.DataFrame) -> tuple[str, str]:
        baseline = signature["baseline_survival"].iloc[0]
        return f"the log hazard ratio. The probability of {self.test_condition} is 1 − {baseline:.6g}", "exp(S)"


TASK_PRESENTATIONS: dict[str, type[TaskPresentation]] = {
    "classification": ClassificationPresentation,
    "ordinal": OrdinalPresentation,
    "regression": RegressionPresentation,
    "survival": SurvivalPresentation,
}

"""The result of applying a saved model to another cohort."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import floor, log10
from typing import Any, ClassVar

import pandas as pd

from polyomic.exceptions import InputError
from polyomic.findings.labels import format_confounder_name, format_probability
from polyomic.findings.schema.base import TableSchema
from polyomic.findings.schema.study import PREDICTION_TABLES
from polyomic.findings.study import ScoredResult
from polyomic.formatting import format_count, join_words
from polyomic.notes import Note

#: The topic of the note that says why a confounded cohort validates nothing.
CONFOUNDING_TOPIC = "confounding"
_ESTIMATE_COLUMNS = ["value", "low", "high"]


@dataclass(frozen=True, repr=False)
class Patient:
    """One sample's prediction, with its attributions."""

    #: The sample's row of `predictions.csv`.
    prediction: pd.Series
    #: What `value` is, such as "probability of case".
    description: str
    value: float
    is_probability: bool
    attribution_unit: str
    cutoff: float | None
    #: The development cohort's held-out values, indexed by quantile level.
    quantiles: pd.Series | None
    #: The features and covariates with the largest attributions.
    drivers: pd.DataFrame
    #: The sum and the number of the other non-zero attributions.
    remaining_attribution: float
    n_remaining: int
    #: The sum of all attributions by view, with the covariates as one view, from the largest in magnitude.
    view_attributions: pd.Series
    #: The views and covariates in which the sample is unlike any training sample.
    unusual_inputs: list[str]
    absent_views: list[str]

    def format_value(self, value: float) -> str:
        """Return `value` for display. A probability is never rounded to 0% or 100%."""
        return format_probability(value) if self.is_probability else f"{value:.4g}"

    def format_attribution(self, attribution: float) -> str:
        """Return `attribution` with its sign, and with the decimals that give the largest driver three digits."""
        largest = max(self.drivers["attribution"].abs(), default=1)
        return f"{attribution:+z,.{max(0, 2 - floor(log10(largest)))}f}"

    @property
    def percentile(self) -> float | None:
        """The percentile of `value` in the development cohort, from 0 to 100."""
        return None if self.quantiles is None else 100 * float((self.quantiles < self.value).mean())

    @property
    def mean_prediction(self) -> float | None:
        """The development cohort's mean of `value`. For a probability, it is the prevalence that the model assumes."""
        return None if self.quantiles is None else float(self.quantiles.mean())

    def describe_remainder(self) -> str:
        """Return sentences on how much of the prediction `drivers` account for, and on the other inputs."""
        if not self.n_remaining:
            return "No other input contributes to this prediction."
        top_attributions = self.drivers["attribution"]
        top_sum, other_sum = map(self.format_attribution, (top_attributions.sum(), self.remaining_attribution))
        text = (
            f"The {len(top_attributions)} largest attributions sum to {top_sum}, and those of "
            f"{format_count(self.n_remaining, 'other input')} to {other_sum}."
        )
        if abs(self.remaining_attribution) > top_attributions.abs().sum():
            text += " So the prediction rests on many small contributions, and not on these few."
        return text


@dataclass(frozen=True, repr=False, kw_only=True)
class Predicted(ScoredResult):
    """Predictions, and their validation if the outcome is known.

    Attributes
    ----------
    predictions, top_features
        Each sample's prediction and, if requested, its largest attributions.
    scores, curves, calibration, tables
        As in `Findings`, without the model's training samples. They are None or empty without an outcome.
    is_apparent
        Whether all samples with an outcome were training samples, so that the scores are no validation.
    confounders
        The columns of this cohort that are associated with the outcome.
    patients
        The requested patients, by sample ID.
    about
        The model's metadata.
    """

    schemas: ClassVar[Mapping[str, TableSchema]] = PREDICTION_TABLES

    predictions: pd.DataFrame
    top_features: pd.DataFrame | None
    scores: pd.DataFrame | None = None
    # These are None only without an outcome, and plots and reports refuse or skip such a prediction.
    curves: pd.DataFrame | None = None  # pyrefly: ignore[bad-override]
    calibration: pd.DataFrame | None = None  # pyrefly: ignore[bad-override]
    tables: dict[str, pd.DataFrame]
    headline: str
    settings: dict[str, Any]
    is_apparent: bool = False
    confounders: list[str] = field(default_factory=list)
    patients: dict[str, Patient]
    notes: list[Note]
    about: dict[str, Any]

    @property
    def scored_samples(self) -> pd.DataFrame:
        table = self.predictions.dropna(subset=self.predictions.columns.intersection(["truth", "time"]))
        return table if self.is_apparent else table[~table["in_training"]]

    @property
    def primary(self) -> pd.DataFrame:
        """The model's score, and those of the covariates alone and in development, where they are known."""
        columns = {
            self.headline: _ESTIMATE_COLUMNS,
            "covariates": ["covariates", "covariates_low", "covariates_high"],
            "development": ["development", "development_low", "development_high"],
        }
        row = self.get_scores().iloc[0]
        estimates = {label: row.reindex(names).to_numpy(float) for label, names in columns.items() if names[0] in row}
        return pd.DataFrame(estimates, index=_ESTIMATE_COLUMNS).T

    @property
    def validation_verdict(self) -> str | None:
        """The verdict against chance, or None if the cohort has no outcomes or only those of training samples."""
        return None if self.scores is None or self.is_apparent else self.scores["beats_chance"].iloc[0]

    @property
    def development_estimates(self) -> pd.DataFrame:
        """The cross-validated `value`, `low` and `high` that the model file holds, indexed by metric."""
        return pd.DataFrame(self.about.get("development", {}), index=_ESTIMATE_COLUMNS, dtype=float).T

    @property
    def validation_estimates(self) -> pd.DataFrame:
        """The same columns in this cohort, for the task's metrics and then for those of the cut-off and calibration."""
        tables = [self.get_scores()]
        if self.has_table("decisions"):
            tables.append(self.tables["decisions"][self.tables["decisions"]["model"] == self.headline])
        return pd.concat([table.set_index("metric")[_ESTIMATE_COLUMNS] for table in tables])

    @property
    def confounder_label(self) -> str:
        """The display names of `confounders`, as one phrase."""
        return join_words(map(format_confounder_name, self.confounders))

    @property
    def reference_cohort_label(self) -> str:
        """The name of the cohort that the model is calibrated to."""
        return "recalibration cohort" if "recalibrated_on" in self.about else "development cohort"

    @property
    def class_labels(self) -> list[str]:
        return [name.removeprefix("p_") for name in self.predictions.columns if name.startswith("p_")]

    @property
    def sample_set_label(self) -> str:
        return "training samples, not held out" if self.is_apparent else "the new cohort"

    def describe_model(self) -> str:
        """Return a sentence on the model's name, outcome and training."""
        training = f"trained on {self.about['n_samples']:,} samples"
        if "recalibrated_on" in self.about:
            training += f" and recalibrated on {self.about['recalibrated_on']:,}"
        return f"The model, {self.headline}, predicts {self.settings['outcome'] or 'survival'}. It was {training}."

    def get_scores(self) -> pd.DataFrame:
        """Return `scores`, or raise InputError if the cohort has no outcomes."""
        if self.scores is None:
            raise InputError("This prediction has no outcomes, so it has no scores.", code="insufficient_data")
        return self.scores

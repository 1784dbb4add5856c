"""Links, which convert a model's scores to predictions. Their fields are stored in model files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from polyomic.arrays import softmax
from polyomic.data.outcome import find_level, get_time_and_event, has_competing_field
from polyomic.exceptions import InputError
from polyomic.stats.horizon import format_horizon
from polyomic.stats.quantiles import compute_conformal_quantile

type PredictionColumns = dict[str, np.ndarray]

#: The nominal coverage of a regression's prediction intervals. It is a convention: a higher one would rest on the
#: few largest residuals of a small cohort.
PREDICTION_INTERVAL_COVERAGE = 0.9
RISK_GROUPS = ("low risk", "middle risk", "high risk")
LOW_RISK, _, HIGH_RISK = RISK_GROUPS


class FormulaOutput(NamedTuple):
    """The quantity that one formula of a linear model's signature computes: `scores @ score_weights + shift`."""

    #: The columns that identify the formula in the signature table.
    labels: dict[str, Any]
    score_weights: np.ndarray
    shift: float = 0


class ReportedResponse(NamedTuple):
    """The column of `Link.predict_response` that is reported for one sample."""

    output_index: int
    description: str
    #: The `target` of `Link.compute_attribution_weights` that explains it.
    target: object = None


@dataclass(frozen=True, eq=False)
class Link:
    """The map from scores, of shape (n_samples, n_outputs), to the predictions of one task."""

    task_name: ClassVar[str]
    #: Whether `predict_response` returns probabilities.
    predicts_probability: ClassVar[bool] = True
    #: Whether predictions have conformal intervals, which `IntervalCalibrator` fits.
    has_prediction_intervals: ClassVar[bool] = False

    @property
    def supports_cutoff(self) -> bool:
        """Whether a binary condition is predicted, so that a cut-off and a prevalence apply."""
        return False

    def get_cutoff(self) -> float | None:
        """Return the probability from which the condition is predicted, or None if there is none."""
        return None

    def get_horizon(self) -> float | None:
        """Return the time at which event probabilities are predicted, or None if there is none."""
        return None

    def get_classes(self) -> np.ndarray | None:
        """Return the class labels, sorted or from the lowest level, or None if the outcome has no classes."""
        return None

    def get_order(self) -> list[str]:
        """Return the levels as the setting `order` lists them, or none unless the outcome is ordinal."""
        return []

    def check_decision_settings(self, **settings: object) -> None:
        """Raise an `InputError` if one of `settings`, such as `cutoff`, is not None and conflicts with the task."""

    def match_labels(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `y` in the spelling of `get_classes`, and a mask of unknown labels, whose entries are placeholders."""
        return y, np.zeros(len(y), dtype=bool)

    def select_observed_outputs(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return `scores` without the columns of any classes that `y` lacks."""
        return scores

    def describe_validation_limits(self, y: np.ndarray) -> Iterator[str]:
        """Yield a message for each kind of prediction that the outcome `y` cannot validate."""
        yield from ()

    def describe_outcome(self, y: np.ndarray) -> str:
        """Return a short phrase that summarises the outcome `y`."""
        raise NotImplementedError

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Return each sample's label, value or log relative hazard."""
        raise NotImplementedError

    def predict_response(self, scores: np.ndarray) -> np.ndarray:
        """Return probabilities or values on the outcome's scale, of shape (n_samples, n_outputs)."""
        return self.predict(scores)[:, None]

    def build_prediction_columns(self, scores: np.ndarray, has_view: pd.DataFrame | None = None) -> PredictionColumns:
        """Return the columns of `predictions.csv`. `has_view` is `Cohort.view_mask`; by default no view is absent."""
        raise NotImplementedError

    def compute_attribution_weights(self, scores: np.ndarray, target: object) -> np.ndarray:
        """Return weights, shaped like `scores`, whose product with them sums to the quantity that is explained."""
        return np.ones_like(scores)

    def select_reported_response(self, prediction: pd.Series, outcome_name: str) -> ReportedResponse:
        """Return the response to report for one sample, given its row of `predictions.csv`."""
        return ReportedResponse(0, outcome_name)

    def convert_coefficients(self, coefficients: pd.DataFrame) -> pd.Series | pd.DataFrame:
        """Convert a linear model's `coefficients`, features × outputs, to the units of the attributions."""
        return coefficients @ self.compute_attribution_weights(np.zeros((1, coefficients.shape[1])), None)[0]

    def list_formula_outputs(self) -> list[FormulaOutput]:
        """Return the quantities that a linear model's signature has a formula for."""
        return [FormulaOutput({}, np.ones(1))]

    def compute_formula_constants(self) -> dict[str, float]:
        """Return the constants, by column name, that convert a formula's value to a prediction."""
        return {}

    def fit_quantiles(self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """Return the link with any thresholds that are weighted quantiles of held-out `scores` or of their errors."""
        return self

    def with_cutoff(self, cutoff: float) -> Self:
        """Return a copy that predicts the positive outcome from the probability `cutoff` on, if the task has one."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class CategoricalLink(Link):
    """A link that gives each of `classes` a probability."""

    task_name: ClassVar[str] = "classification"

    classes: np.ndarray

    @property
    def probability_columns(self) -> list[str]:
        return [f"p_{label}" for label in self.classes]

    def get_classes(self) -> np.ndarray:
        return self.classes

    def predict_proba(self, scores: np.ndarray) -> np.ndarray:
        """Return class probabilities of shape (n_samples, n_classes)."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class ClassificationLink(CategoricalLink):
    """The softmax of a logit for each of `classes`, which are sorted."""

    #: Always set for two classes, and optional for more.
    positive: str | int | float | bool | None
    #: The probability of `positive` at or above which that class is predicted.
    cutoff: float | None = None

    @property
    def reported_classes(self) -> list[Any]:
        """The positive class of a binary outcome, and else all classes."""
        return list(self.classes) if len(self.classes) > 2 else [self.positive]

    @property
    def supports_cutoff(self) -> bool:
        return self.positive is not None

    def get_cutoff(self) -> float | None:
        return self.cutoff

    def match_labels(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        matched_labels = np.full(len(y), self.classes[0], self.classes.dtype)
        is_unknown = np.zeros(len(y), dtype=bool)
        for label in np.unique(y):
            try:
                matched_labels[y == label] = self.find_class(label)
            except InputError:
                is_unknown |= y == label
        return matched_labels, is_unknown

    def select_observed_outputs(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return scores[:, np.isin(self.classes, y)]

    def describe_outcome(self, y: np.ndarray) -> str:
        return "classes " + ", ".join(f"{label} ({(y == label).sum():,})" for label in self.classes)

    def find_class(self, name: object) -> Any:
        """Return the class whose text is `name`, or raise an `InputError`."""
        return find_level(pd.Series(self.classes, name="the training outcome"), name)

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Return the positive class where its probability reaches `cutoff`, and else the most probable other class."""
        if self.cutoff is not None:
            is_positive = self.classes == self.positive
            reaches_cutoff = self.predict_proba(scores)[:, is_positive] >= self.cutoff
            scores = np.where(is_positive, np.where(reaches_cutoff, np.inf, -np.inf), scores)
        return self.classes[scores.argmax(axis=1)]

    def predict_proba(self, scores: np.ndarray) -> np.ndarray:
        return softmax(scores, axis=1)

    def predict_response(self, scores: np.ndarray) -> np.ndarray:
        return self.predict_proba(scores)

    def build_prediction_columns(self, scores: np.ndarray, has_view: pd.DataFrame | None = None) -> PredictionColumns:
        predictions = self.predict(scores)
        columns = {
            "prediction": predictions,
            **dict(zip(self.probability_columns, self.predict_proba(scores).T, strict=True)),
        }
        if self.cutoff is not None:
            if len(self.classes) == 2:
                columns["decision"] = predictions
            else:
                one_vs_rest_labels = np.array([f"not {self.positive}", self.positive], dtype=object)
                columns["decision"] = one_vs_rest_labels[(predictions == self.positive).astype(int)]
            columns["cutoff"] = np.full(len(scores), self.cutoff)
        return columns

    def compute_attribution_weights(self, scores: np.ndarray, target: object) -> np.ndarray:
        """Contrast the logit of the class `target` with the mean of the other logits.

        By default that class is the positive one of two, and else each sample's predicted class.
        """
        n_classes = len(self.classes)
        if target is not None:
            explained_classes = np.full(len(scores), self.find_class(target))
        elif n_classes > 2:
            explained_classes = self.predict(scores)
        else:
            explained_classes = np.full(len(scores), self.positive)
        return (n_classes * (explained_classes[:, None] == self.classes) - 1) / (n_classes - 1)

    def select_reported_response(self, prediction: pd.Series, outcome_name: str) -> ReportedResponse:
        """Return the probability of the positive class or, if there is none, of the predicted class."""
        label = prediction["prediction"] if self.positive is None else self.positive
        return ReportedResponse(self.classes.tolist().index(label), f"probability of {label}", label)

    def convert_coefficients(self, coefficients: pd.DataFrame) -> pd.Series | pd.DataFrame:
        """Keep a column for each class, if there are more than two."""
        if len(self.classes) > 2:
            return coefficients.set_axis(self.classes, axis=1)
        return super().convert_coefficients(coefficients)

    def list_formula_outputs(self) -> list[FormulaOutput]:
        """Return the log-odds of the positive class of two, and else each class's logit."""
        if len(self.classes) > 2:
            return [FormulaOutput({"class": label}, (self.classes == label).astype(float)) for label in self.classes]
        return [FormulaOutput({}, np.where(self.classes == self.positive, 1.0, -1.0))]

    def with_cutoff(self, cutoff: float) -> Self:
        return replace(self, cutoff=cutoff)


@dataclass(frozen=True, eq=False)
class RegressionLink(Link):
    """The inverse of the outcome's standardisation, with conformal prediction intervals."""

    task_name: ClassVar = "regression"
    predicts_probability: ClassVar = False
    has_prediction_intervals: ClassVar = True

    mean: float
    sd: float
    #: The half-width of the prediction interval of a sample that has all of `view_names`.
    margin: float | None = None
    view_names: tuple[str, ...] = ()
    #: The half-widths for subsets of `view_names`.
    view_set_margins: tuple[tuple[tuple[str, ...], float], ...] = ()

    def describe_outcome(self, y: np.ndarray) -> str:
        # Reports show this text, and the minimum and the maximum are each one patient's value.
        return f"a number with mean {y.mean():.4g} and SD {y.std():.3g}"

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return self.mean + self.sd * scores[:, 0]

    def build_prediction_columns(self, scores: np.ndarray, has_view: pd.DataFrame | None = None) -> PredictionColumns:
        values = self.predict(scores)
        if self.margin is None:
            return {"prediction": values}
        margins = np.full(len(values), self.margin)
        if has_view is not None:
            has_view = has_view.reindex(columns=self.view_names, fill_value=False)
            lacks_view = ~has_view.to_numpy(bool).all(axis=1)
            # Each sample ends with the margin of the largest subset of its views, and among those the smallest.
            for view_set, margin in sorted(self.view_set_margins, key=lambda entry: (len(entry[0]), -entry[1])):
                margins[lacks_view & has_view[list(view_set)].to_numpy(bool).all(axis=1)] = margin
        return {"prediction": values, "low": values - margins, "high": values + margins}

    def compute_attribution_weights(self, scores: np.ndarray, target: object) -> np.ndarray:
        return np.full_like(scores, self.sd)

    def list_formula_outputs(self) -> list[FormulaOutput]:
        return [FormulaOutput({}, np.array([self.sd]), self.mean)]

    def fit_quantiles(self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """Set `margin` to the conformal quantile of the absolute errors."""
        errors = np.abs(y - self.predict(scores))
        weights = np.ones(len(y)) if weights is None else weights
        return replace(self, margin=compute_conformal_quantile(errors, weights, PREDICTION_INTERVAL_COVERAGE))


@dataclass(frozen=True, eq=False)
class SurvivalLink(Link):
    """Proportional hazards, with a cumulative baseline hazard that is linear between `times` and constant beyond."""

    task_name: ClassVar = "survival"

    times: np.ndarray
    cumulative_hazards: np.ndarray
    #: The times at which predictions include the survival probability.
    horizons: np.ndarray
    #: The time of `p_event`, and its unit if that is known.
    horizon: float
    unit: str | None = None
    #: The `p_event` from which the decision is high risk, and the two scores that separate the risk groups.
    cutoff: float | None = None
    risk_tertiles: tuple[float, ...] = ()

    @property
    def horizon_label(self) -> str:
        return format_horizon(self.horizon, self.unit)

    @property
    def survival_columns(self) -> list[str]:
        return [f"survival_{horizon:.15g}" for horizon in self.horizons]

    @property
    def supports_cutoff(self) -> bool:
        return True

    def get_cutoff(self) -> float | None:
        return self.cutoff

    def get_horizon(self) -> float:
        return self.horizon

    def describe_validation_limits(self, y: np.ndarray) -> Iterator[str]:
        max_time = get_time_and_event(y)[0].max()
        if max_time < self.horizon:
            yield (
                f"Follow-up ends at about {max_time:.2g}, before the model's horizon of {self.horizon_label}, so the "
                "predicted risks cannot be validated. Check that the times are in the unit of the training data."
            )

    def describe_outcome(self, y: np.ndarray) -> str:
        competing = f" and {y['competing'].sum():,} competing ones" if has_competing_field(y) else ""
        return f"survival with {get_time_and_event(y)[1].sum():,} events{competing}"

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0]

    def predict_survival(self, scores: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the probability of no event by each of `times`, of shape (n_samples, n_times)."""
        return np.exp(-np.exp(scores) * np.interp(times, self.times, self.cumulative_hazards))

    def predict_response(self, scores: np.ndarray) -> np.ndarray:
        return 1 - self.predict_survival(scores, np.array([self.horizon]))

    def build_prediction_columns(self, scores: np.ndarray, has_view: pd.DataFrame | None = None) -> PredictionColumns:
        risk = scores[:, 0]
        columns = {"risk": risk, "p_event": self.predict_response(scores)[:, 0]}
        if self.risk_tertiles:
            columns["risk_group"] = np.array(RISK_GROUPS)[np.searchsorted(self.risk_tertiles, risk)]
        if self.cutoff is not None:
            columns["decision"] = np.where(columns["p_event"] >= self.cutoff, HIGH_RISK, LOW_RISK)
            columns["cutoff"] = np.full(len(scores), self.cutoff)
        return columns | dict(zip(self.survival_columns, self.predict_survival(scores, self.horizons).T, strict=True))

    def select_reported_response(self, prediction: pd.Series, outcome_name: str) -> ReportedResponse:
        return ReportedResponse(0, f"probability of the event by {self.horizon_label}")

    def compute_formula_constants(self) -> dict[str, float]:
        baseline_survival = self.predict_survival(np.zeros((1, 1)), np.array([self.horizon])).item()
        return {"horizon": self.horizon, "baseline_survival": baseline_survival}

    def fit_quantiles(self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """Set `risk_tertiles` to the tertiles of `scores`."""
        levels = [1 / 3, 2 / 3]
        if weights is None or not weights.any():
            return replace(self, risk_tertiles=tuple(np.quantile(scores[:, 0], levels).tolist()))
        return replace(
            self, risk_tertiles=tuple(compute_conformal_quantile(scores[:, 0], weights, level) for level in levels)
        )

    def with_cutoff(self, cutoff: float) -> Self:
        return replace(self, cutoff=cutoff)

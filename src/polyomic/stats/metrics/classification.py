"""Metrics and curves of classification."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy

from polyomic.stats.metrics.base import (
    Metric,
    Scorer,
    compute_calibration_bins,
    get_comparison_codes,
    get_fold_codes,
    get_sample_weights,
    split_indices_by_stratum,
    standardise_within_strata,
)
from polyomic.stats.metrics.binary import BinaryPredictions, compute_roc_points, count_case_control_pairs
from polyomic.stats.metrics.influence import InfluenceStatistic, average_over_samples, sum_over_samples
from polyomic.stats.tasks.links import ClassificationLink, Link


@dataclass(frozen=True)
class ClassificationScorer(Scorer):
    """The scorer of class predictions. With more than two classes, the AUC is the one-vs-rest macro average."""

    task_name: ClassVar = ClassificationLink.task_name
    sklearn_score: ClassVar = "accuracy"
    metrics: ClassVar = {
        "auc": Metric("AUC", 0, 1, chance_level=0.5),
        "accuracy": Metric("Accuracy", 0, 1),
        "f1": Metric("F1", 0, 1, chance_level=0),
        "mcc": Metric("MCC", -1, 1, chance_level=0),
        "brier": Metric("Brier score", 0, 2, higher_is_better=False),
    }

    link: ClassificationLink

    @classmethod
    def from_outcome(cls, link: Link, y: np.ndarray) -> Self:
        assert isinstance(link, ClassificationLink)
        return cls(link)

    def compute_metrics(self, table: pd.DataFrame) -> dict[str, InfluenceStatistic]:
        y = self.get_outcome(table)
        y_true = self._encode_one_hot(y)
        y_pred = self._encode_one_hot(table["prediction"].to_numpy())
        probabilities = table[self.link.probability_columns].to_numpy()
        weights = get_sample_weights(table)
        support_mask = self.get_effective_sample_mask(y)
        squared_errors = ((probabilities.T - y_true) ** 2).sum(axis=0)
        if len(self.link.classes) == 2:  # the binary Brier score conventionally counts only one class
            squared_errors /= 2
        return {
            "auc": self.compute_stratified_metric(y, probabilities, get_comparison_codes(table), weights),
            "accuracy": average_over_samples((y_true * y_pred).sum(axis=0), weights),
            "f1": self._compute_f1(y_true, y_pred, weights).with_support(support_mask),
            "mcc": compute_mcc(y_true, y_pred, weights).with_support(support_mask),
            "brier": average_over_samples(squared_errors, weights),
        }

    def compute_pairwise_terms(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Count the pairs of each class against the rest."""
        y_true = self._encode_one_hot(y)
        by_class = zip(np.broadcast_to(scores.T, y_true.shape), y_true, strict=True)
        return np.stack(
            [count_case_control_pairs(score, cases * weights, (1 - cases) * weights) for score, cases in by_class],
            axis=1,
        )

    def get_effective_sample_mask(self, y: np.ndarray) -> np.ndarray:
        """Return a mask of the samples outside the most frequent class."""
        y_true = self._encode_one_hot(y)
        return y_true[y_true.sum(axis=1).argmax()] == 0

    def compute_comparable_scores(self, table: pd.DataFrame) -> np.ndarray:
        probabilities = table[self.link.probability_columns].to_numpy().clip(1e-12, 1 - 1e-12)
        return standardise_within_strata(scipy.special.logit(probabilities), get_fold_codes(table))

    def to_binary_predictions(self, table: pd.DataFrame) -> BinaryPredictions | None:
        positive = self.link.positive
        if positive is None:
            return None
        is_case = self.get_outcome(table) == positive
        is_predicted_positive = (table["decision"] == positive).to_numpy() if "decision" in table else None
        risk = table[f"p_{positive}"].to_numpy()
        return BinaryPredictions.from_labels(risk, is_case, is_predicted_positive, get_sample_weights(table))

    def compute_calibration_metrics(self, table: pd.DataFrame) -> dict[str, InfluenceStatistic]:
        """Fit the calibration line of the positive class, or if there is none, that of the top probability."""
        predictions = self.to_binary_predictions(table)
        if predictions is None:
            confidence = table[self.link.probability_columns].to_numpy().max(axis=1)
            is_correct = (table["truth"] == table["prediction"]).to_numpy()
            predictions = BinaryPredictions.from_labels(confidence, is_correct, weights=get_sample_weights(table))
        return predictions.fit_calibration_line()

    def compute_calibration_curve(self, table: pd.DataFrame) -> pd.DataFrame:
        weights = get_sample_weights(table)

        def compute_class_curve(label: Any) -> pd.DataFrame:
            is_case = (table["truth"] == label).to_numpy()
            return compute_calibration_bins(
                str(label), table[f"p_{label}"], weights, lambda rows: np.average(is_case[rows], weights=weights[rows])
            )

        return pd.concat(map(compute_class_curve, self.link.reported_classes), ignore_index=True)

    def compute_curves(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return each reported class's ROC curve, vertically averaged over the folds with the AUC's weights."""
        y = self.get_outcome(table)
        weights = get_sample_weights(table)
        indices_by_fold = split_indices_by_stratum(get_comparison_codes(table))
        fpr_grid = np.linspace(0, 1, 101)
        curves = []
        for label in self.link.reported_classes:
            risk = table[f"p_{label}"].to_numpy()
            weighted_tpr = np.zeros_like(fpr_grid)
            for rows in indices_by_fold:
                is_case = y[rows] == label
                cases, controls = is_case * weights[rows], ~is_case * weights[rows]
                if cases.any() and controls.any():
                    fold_weight = cases.sum() * (1 - cases.sum() / weights[rows].sum())
                    fpr, tpr = compute_roc_points(risk[rows], cases, controls)
                    weighted_tpr += fold_weight * np.interp(fpr_grid, fpr, tpr)
            # Every fold's curve ends at 1, so the last entry is the total weight.
            mean_tpr = weighted_tpr / (weighted_tpr[-1] or np.nan)
            curves.append(pd.DataFrame({"curve": label, "x": np.append(0, fpr_grid), "y": np.append(0, mean_tpr)}))
        return pd.concat(curves, ignore_index=True)

    def _encode_one_hot(self, labels: np.ndarray) -> np.ndarray:
        """Return indicators of shape (n_classes, n_samples)."""
        return (self.link.classes[:, None] == labels).astype(float)

    def _compute_f1(self, y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> InfluenceStatistic:
        """Return the positive class's F1, or if there is none, the macro average over the classes that occur."""
        by_class = sum_over_samples(2 * y_true * y_pred * weights) / sum_over_samples((y_true + y_pred) * weights)
        return by_class.mean(1.0 if self.link.positive is None else self.link.classes == self.link.positive)


def compute_mcc(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | float) -> InfluenceStatistic:
    """Return the Matthews correlation coefficient of one-hot arrays of shape (n_classes, n_samples).

    It is 0 if either array has only one class.
    """
    true_fractions = average_over_samples(y_true, weights)
    predicted_fractions = average_over_samples(y_pred, weights)
    true_variance = 1 - (true_fractions * true_fractions).sum()
    predicted_variance = 1 - (predicted_fractions * predicted_fractions).sum()
    variance_product = true_variance * predicted_variance
    accuracy = average_over_samples((y_true * y_pred).sum(axis=0), weights)
    covariance = accuracy - (true_fractions * predicted_fractions).sum()
    return covariance / variance_product**0.5 if variance_product.value > 1e-12 else covariance * 0

"""Metrics of predicted probabilities of a binary condition: the positive class, or an event by the horizon."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from polyomic.stats.case_mix import balance_strata
from polyomic.stats.metrics.influence import (
    InfluenceStatistic,
    average_over_samples,
    compute_weighted_proportion,
    sum_over_samples,
)

_NET_BENEFIT_THRESHOLDS = np.arange(1, 100) / 100
_MAX_OPERATING_POINTS = 200
#: A weak penalty towards perfect calibration, which keeps the coefficients finite if the classes are separated.
_CALIBRATION_RIDGE_PENALTY = 0.01
#: A heuristic: log-odds with a smaller standard deviation count as constant, and have no calibration slope.
_MIN_LOG_ODDS_SD = 0.01
_MAX_NEWTON_ITERATIONS = 100
_NEWTON_TOLERANCE = 1e-7


@dataclass(frozen=True)
class BinaryPredictions:
    """Each sample's predicted probability, and its weights as a case and as a control.

    For classes the weights are 0 or the sample's weight. For survival they include inverse probabilities of censoring,
    and both are 0 for a sample that is censored before the horizon.
    """

    risk: np.ndarray
    case_weights: np.ndarray
    control_weights: np.ndarray
    #: The weights of the samples whatever their outcome, of which `compute_incidence` gives the proportion of cases.
    sample_weights: np.ndarray
    #: Returns the observed proportion of cases among the samples of a mask.
    compute_incidence: Callable[[np.ndarray], float]
    #: Whether each sample's `risk` is at or above its model's cut-off.
    is_predicted_positive: np.ndarray | None = None

    @classmethod
    def from_labels(
        cls,
        risk: np.ndarray,
        is_case: np.ndarray,
        is_predicted_positive: np.ndarray | None = None,
        weights: np.ndarray | float = 1.0,
    ) -> BinaryPredictions:
        """Return the predictions of a fully observed condition, given by the boolean array `is_case`."""
        sample_weights = np.ones(len(risk)) * weights
        return cls(
            risk,
            is_case * sample_weights,
            ~is_case * sample_weights,
            sample_weights,
            lambda rows: float(average_over_samples(is_case[rows], sample_weights[rows]).value),
            is_predicted_positive,
        )

    def balance_strata(self, strata: np.ndarray) -> BinaryPredictions:
        """Return these predictions with weights that give each of `strata` the same proportion of cases."""
        weights = balance_strata(np.column_stack([self.case_weights, self.control_weights]), strata).sum(axis=1)
        return self.from_labels(self.risk, self.case_weights > 0, self.is_predicted_positive, weights)

    @property
    def weights(self) -> np.ndarray:
        return self.case_weights + self.control_weights

    @property
    def prevalence(self) -> float:
        return float(self.case_weights.sum() / max(self.weights.sum(), 1e-12))

    @property
    def effective_sample_mask(self) -> np.ndarray:
        """A mask of the cases or of the controls, whichever are fewer."""
        return min(self.case_weights > 0, self.control_weights > 0, key=np.count_nonzero)

    def compute_decision_metrics(self, prevalence: float | None) -> dict[str, InfluenceStatistic]:
        """Return sensitivity, specificity and predictive values, or nothing if there is no cut-off.

        If `prevalence` is given, the predictive values are also converted to it by Bayes' theorem.
        """
        is_positive = self.is_predicted_positive
        if is_positive is None:
            return {}
        is_case = self.case_weights > 0
        sensitivity = compute_weighted_proportion(is_positive, self.case_weights)
        specificity = compute_weighted_proportion(~is_positive, self.control_weights)
        statistics = {
            "sensitivity": sensitivity,
            "specificity": specificity,
            "ppv": compute_weighted_proportion(is_case, self.weights * is_positive),
            "npv": compute_weighted_proportion(~is_case, self.weights * ~is_positive),
        }
        if prevalence is not None:
            true_positives = prevalence * sensitivity
            true_negatives = (1 - prevalence) * specificity
            ppv = true_positives / (true_positives + (1 - prevalence) - true_negatives)
            npv = true_negatives / (true_negatives + prevalence - true_positives)
            statistics["ppv_at_prevalence"] = ppv.with_support(self.effective_sample_mask)
            statistics["npv_at_prevalence"] = npv.with_support(self.weights > 0)
        return statistics

    def compute_average_precision(self) -> InfluenceStatistic:
        """Return the mean, over the cases, of the precision at each case's risk."""
        rank = np.unique(-self.risk, return_inverse=True)[1]
        n_cases = np.bincount(rank, self.case_weights)
        n_positive = np.maximum(np.bincount(rank, self.weights).cumsum(), 1e-12)
        precision = n_cases.cumsum() / n_positive
        # A sample also changes the numerator and the denominator of the precision at every case of no higher risk.
        numerator_effect = np.cumsum((n_cases / n_positive)[::-1])[::-1][rank]
        denominator_effect = np.cumsum((n_cases * precision / n_positive)[::-1])[::-1][rank]
        influence = self.case_weights * (precision[rank] + numerator_effect) - self.weights * denominator_effect
        total_precision = InfluenceStatistic(np.asarray(n_cases @ precision), influence)
        return (total_precision / sum_over_samples(self.case_weights)).with_support(self.effective_sample_mask)

    def fit_calibration_line(self) -> dict[str, InfluenceStatistic]:
        """Regress the outcome on the predicted log-odds. Return the slope, and the intercept at a slope of 1."""
        log_odds = scipy.special.logit(self.risk.clip(1e-9, 1 - 1e-9))
        ones = np.ones_like(log_odds)
        # The log-odds are also the offset, so the fitted coefficient is the slope's deviation from 1.
        slope_deviation = self._fit_logistic_coefficient(np.array([log_odds, ones]), log_odds)
        is_constant = log_odds.std() < _MIN_LOG_ODDS_SD
        return {
            "calibration_slope": slope_deviation + (np.nan if is_constant else 1),
            "calibration_intercept": self._fit_logistic_coefficient(ones[None], log_odds),
        }

    def compute_operating_points(self) -> pd.DataFrame:
        """Return `sensitivity`, `specificity` and `ppv` by descending `threshold`, in a bounded number of rows."""
        thresholds = np.unique(self.risk)[::-1]
        fpr, tpr = compute_roc_points(self.risk, self.case_weights, self.control_weights)[:, 1:]
        true_positives = tpr * self.prevalence
        ppv = true_positives / np.maximum(true_positives + fpr * (1 - self.prevalence), 1e-12)
        table = pd.DataFrame({"threshold": thresholds, "sensitivity": tpr, "specificity": 1 - fpr, "ppv": ppv})
        table = table[fpr + tpr > 0]
        return table.iloc[np.unique(np.linspace(0, len(table) - 1, _MAX_OPERATING_POINTS).round().astype(int))]

    def compute_net_benefit(self, *, treat_all: bool = False) -> pd.DataFrame:
        """Return the decision curve (Vickers and Elkin 2006) of treating samples at or above each `threshold`.

        With `treat_all`, it is that of treating every sample.
        """
        net_benefits = []
        for threshold in _NET_BENEFIT_THRESHOLDS:
            is_treated = (self.risk >= threshold) | treat_all
            treated_fraction = np.average(is_treated, weights=self.sample_weights)
            incidence = self.compute_incidence(is_treated) if treated_fraction else 0
            net_benefits.append(treated_fraction * (incidence - (1 - incidence) * threshold / (1 - threshold)))
        return pd.DataFrame({"threshold": _NET_BENEFIT_THRESHOLDS, "net_benefit": net_benefits})

    def _fit_logistic_coefficient(self, columns: np.ndarray, offset: np.ndarray) -> InfluenceStatistic:
        """Return the first coefficient of a logistic regression on `columns`, of shape (n_columns, n_samples)."""
        penalty_matrix = _CALIBRATION_RIDGE_PENALTY * np.eye(len(columns))

        def compute_derivatives(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Return each sample's score, and the penalised information matrix."""
            fitted = scipy.special.expit(offset + coefficients @ columns)
            information = columns * (self.weights * fitted * (1 - fitted)) @ columns.T + penalty_matrix
            return columns * (self.case_weights - self.weights * fitted), information

        coefficients = np.zeros(len(columns))
        scores, information = compute_derivatives(coefficients)
        for _ in range(_MAX_NEWTON_ITERATIONS):
            step = np.linalg.solve(information, scores.sum(axis=1) - _CALIBRATION_RIDGE_PENALTY * coefficients)
            # Damping limits the mean change of the log-odds to 1.
            coefficients += step / max(1, np.abs(step @ columns).mean())
            if np.abs(step).max() < _NEWTON_TOLERANCE:
                break
            scores, information = compute_derivatives(coefficients)
        value = coefficients[0] if self.effective_sample_mask.any() else np.nan
        influence = np.linalg.solve(information, scores)[0]
        return InfluenceStatistic(np.asarray(value), influence, self.effective_sample_mask)


def compute_roc_points(score: np.ndarray, cases: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """Return the false and true positive rates by descending threshold, of shape (2, n_distinct_scores + 1).

    `cases` and `controls` are masks or weights.
    """
    rank = np.unique(-score, return_inverse=True)[1]
    counts = np.array([np.append(0, np.bincount(rank, weights).cumsum()) for weights in (controls, cases)])
    return counts / counts[:, -1:]


def count_case_control_pairs(score: np.ndarray, cases: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """Return each sample's weighted count of concordant case-control pairs, and of all its pairs: (2, n_samples).

    `cases` and `controls` are weights. A tie in `score` counts as half concordant.
    """
    rank = np.unique(score, return_inverse=True)[1]

    def sum_lower_weights(weights: np.ndarray) -> np.ndarray:
        weight_by_rank = np.bincount(rank, weights)
        return (weight_by_rank.cumsum() - weight_by_rank / 2)[rank]

    concordant = cases * sum_lower_weights(controls) + controls * (cases.sum() - sum_lower_weights(cases))
    return np.array([concordant, cases * controls.sum() + controls * cases.sum()])

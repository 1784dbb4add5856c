"""Metrics of a numeric outcome."""

from typing import ClassVar, Self

import numpy as np
import pandas as pd

from polyomic.stats.metrics.base import (
    Metric,
    Scorer,
    compute_calibration_bins,
    get_comparison_codes,
    get_sample_weights,
)
from polyomic.stats.metrics.influence import InfluenceStatistic, average_over_samples, sum_over_samples
from polyomic.stats.tasks.links import Link, RegressionLink

#: A heuristic: predictions that vary less than this, relative to the outcome, count as constant and have no slope.
_MIN_RELATIVE_PREDICTION_SD = 0.01


class RegressionScorer(Scorer):
    """The scorer of numeric predictions. R² is relative to the outcome's variance within folds.

    With strata, R² and the calibration leave out the differences between them. The errors and the coverage do not.
    """

    task_name: ClassVar = RegressionLink.task_name
    sklearn_score: ClassVar = "r2"
    metrics: ClassVar = {
        "r2": Metric("R²", -np.inf, 1, chance_level=0),
        "rmse": Metric("RMSE", 0, np.inf, higher_is_better=False),
        "mae": Metric("Mean absolute error", 0, np.inf, higher_is_better=False),
    }

    @classmethod
    def from_outcome(cls, link: Link, y: np.ndarray) -> Self:
        return cls()

    def get_outcome(self, table: pd.DataFrame) -> np.ndarray:
        return table["truth"].to_numpy(float)

    def compute_metrics(self, table: pd.DataFrame) -> dict[str, InfluenceStatistic]:
        y = self.get_outcome(table)
        error = table["prediction"].to_numpy() - y
        weights = get_sample_weights(table)
        codes = get_comparison_codes(table)
        # Subtracting the first value makes the deviations of a constant outcome exactly 0.
        deviation = centre_within(y - y[0], codes, weights)
        if "stratum" in table:
            # A bias that all strata share still counts.
            bias_term = sum_over_samples(weights * error) ** 2 / sum_over_samples(weights)
            squared_error = sum_over_samples(weights * centre_within(error, codes, weights) ** 2) + bias_term
        else:
            squared_error = sum_over_samples(weights * error**2)
        return {
            "r2": 1 - squared_error / sum_over_samples(weights * deviation**2),
            "rmse": average_over_samples(error**2, weights) ** 0.5,
            "mae": average_over_samples(np.abs(error), weights),
        }

    def compute_calibration_metrics(self, table: pd.DataFrame) -> dict[str, InfluenceStatistic]:
        """Return the least-squares slope of `y` on the prediction, the mean residual, and any intervals' coverage."""
        y = self.get_outcome(table)
        predicted = table["prediction"].to_numpy()
        weights = get_sample_weights(table)
        strata = _get_strata(table)
        centred = centre_within(predicted, strata, weights)
        is_constant = centred.std() <= _MIN_RELATIVE_PREDICTION_SD * y.std()
        # A denominator of 0 makes the slope NaN.
        squares = np.zeros_like(centred) if is_constant else weights * centred**2
        products = weights * centred * centre_within(y, strata, weights)
        statistics = {
            "calibration_slope": sum_over_samples(products) / sum_over_samples(squares),
            "calibration_intercept": average_over_samples(y - predicted, weights),
        }
        if "low" in table:
            is_covered = ((table["low"] <= y) & (y <= table["high"])).to_numpy()
            statistics["coverage"] = average_over_samples(is_covered, weights)
        return statistics

    def get_effective_sample_mask(self, y: np.ndarray) -> np.ndarray:
        return np.ones(len(y), dtype=bool)

    def compute_fold_weight(self, y: np.ndarray) -> float:
        return float(len(y) - 1) if np.ptp(y) else 0.0

    def compute_comparable_scores(self, table: pd.DataFrame) -> np.ndarray:
        return table[["prediction"]].to_numpy()

    def compute_pairwise_terms(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the terms of the R² of pairwise differences, which is invariant to a shift of the scores."""

        def sum_squared_differences(values: np.ndarray) -> np.ndarray:
            squares = centre_within(values, np.zeros(len(values), dtype=int), weights) ** 2
            return (weights * (weights.sum() * squares + weights @ squares))[None]

        total = sum_squared_differences(y)
        return np.array([total - sum_squared_differences(y - scores[:, 0]), total])

    def compute_calibration_curve(self, table: pd.DataFrame) -> pd.DataFrame:
        """Bin the predictions. Each outcome is first shifted as if its stratum had the mean error of all samples."""
        weights = get_sample_weights(table)
        predicted = table["prediction"].to_numpy()
        residuals = self.get_outcome(table) - predicted
        observed = (
            predicted + centre_within(residuals, _get_strata(table), weights) + np.average(residuals, weights=weights)
        )
        return compute_calibration_bins(
            "mean", table["prediction"], weights, lambda rows: np.average(observed[rows], weights=weights[rows])
        )

    def compute_curves(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return an empty table, since regression has only a calibration curve."""
        return pd.DataFrame(columns=["curve", "x", "y"])


def _get_strata(table: pd.DataFrame) -> np.ndarray:
    return table["stratum"].to_numpy() if "stratum" in table else np.zeros(len(table), dtype=int)


def centre_within(values: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Subtract from `values` the weighted mean of the samples with the same non-negative integer in `codes`."""
    totals = np.bincount(codes, weights)
    return values - (np.bincount(codes, weights * values) / np.where(totals > 0, totals, 1))[codes]

"""Metrics and curves of an ordinal outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import scipy

from polyomic.data.ordinal import encode_levels, resolve_levels
from polyomic.stats.case_mix import balance_strata
from polyomic.stats.metrics.base import (
    Metric,
    Scorer,
    get_comparison_codes,
    get_fold_codes,
    get_sample_weights,
    refine_by_stratum,
    standardise_within_strata,
)
from polyomic.stats.metrics.binary import count_case_control_pairs
from polyomic.stats.metrics.classification import ClassificationScorer
from polyomic.stats.metrics.influence import InfluenceStatistic, average_over_samples
from polyomic.stats.metrics.regression import RegressionScorer, centre_within
from polyomic.stats.tasks.links import ClassificationLink, Link
from polyomic.stats.tasks.ordinal import OrdinalLink

#: Scores a table whose `truth` is a boolean with the probability `p_True`.
_BINARY_SCORER = ClassificationScorer(ClassificationLink(np.array([False, True]), True))


def format_split_name(level: object) -> str:
    """Return the name of the curve of `level` and the higher levels, against the lower ones."""
    return f"≥ {level}"


@dataclass(frozen=True)
class OrdinalScorer(Scorer):
    """The scorer of ordered levels. Its curves are those of each split into the levels below and from a level on."""

    task_name: ClassVar = OrdinalLink.task_name
    sklearn_score: ClassVar = "concordance"
    metrics: ClassVar = {
        "concordance": Metric("C-index", 0, 1, chance_level=0.5),
        "kappa": Metric("Quadratic-weighted kappa", -1, 1, chance_level=0),
        "mae": Metric("Mean absolute error in levels", 0, np.inf, higher_is_better=False),
        "rps": Metric("Ranked probability score", 0, 1, higher_is_better=False),
    }

    link: OrdinalLink

    @classmethod
    def from_outcome(cls, link: Link, y: np.ndarray) -> Self:
        assert isinstance(link, OrdinalLink)
        resolve_levels(y, link.get_order())  # raises for a label that the link lacks
        return cls(link)

    def compute_metrics(self, table: pd.DataFrame) -> dict[str, InfluenceStatistic]:
        y = self.get_outcome(table)
        observed = self._encode(y)
        predicted = self._encode(table["prediction"].to_numpy())
        weights = get_sample_weights(table)
        expected_levels = table[["expected_level"]].to_numpy()
        is_reached = observed[:, None] >= np.arange(1, len(self.link.classes))
        squared_errors = (self._compute_exceedance_probabilities(table) - is_reached) ** 2
        # Kappa is 2 cov / (2 cov + MSE). Within strata, the covariance leaves out the differences between them.
        strata = refine_by_stratum(np.zeros(len(table), dtype=int), table)
        products = centre_within(observed, strata, weights) * centre_within(predicted, strata, weights)
        agreement = average_over_samples(2 * products, weights)
        kappa = agreement / (agreement + average_over_samples((observed - predicted) ** 2, weights))
        return {
            "concordance": self.compute_stratified_metric(y, expected_levels, get_comparison_codes(table), weights),
            "kappa": kappa.with_support(self.get_effective_sample_mask(y)),
            "mae": average_over_samples(np.abs(observed - predicted), weights),
            "rps": average_over_samples(squared_errors.mean(axis=1), weights),
        }

    def compute_pairwise_terms(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Count the pairs of each level against all lower levels."""
        codes = self._encode(y)
        by_level = [
            count_case_control_pairs(scores[:, 0], (codes == code) * weights, (codes < code) * weights)
            for code in range(1, len(self.link.classes))
        ]
        return np.sum(by_level, axis=0)[:, None]

    def get_effective_sample_mask(self, y: np.ndarray) -> np.ndarray:
        """Return a mask of the samples outside the most frequent level."""
        codes = self._encode(y)
        return codes != np.bincount(codes, minlength=1).argmax()

    def compute_comparable_scores(self, table: pd.DataFrame) -> np.ndarray:
        """Return the standardised log-odds of exceeding the lowest level, which is the score less a threshold."""
        probabilities = self._compute_exceedance_probabilities(table)[:, :1].clip(1e-12, 1 - 1e-12)
        return standardise_within_strata(scipy.special.logit(probabilities), get_fold_codes(table))

    def compute_calibration_metrics(self, table: pd.DataFrame) -> dict[str, InfluenceStatistic]:
        """Return the least-squares slope of the level's number on the expected level, and the mean residual."""
        level_numbers = self._encode(self.get_outcome(table)) + 1
        numeric_table = table.assign(truth=level_numbers, prediction=table["expected_level"])
        return RegressionScorer().compute_calibration_metrics(numeric_table)

    def compute_calibration_curve(self, table: pd.DataFrame) -> pd.DataFrame:
        return self._compute_split_curves(table, _BINARY_SCORER.compute_calibration_curve)

    def compute_curves(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the ROC curve of each split."""
        return self._compute_split_curves(table, _BINARY_SCORER.compute_curves)

    def _encode(self, labels: np.ndarray) -> np.ndarray:
        return encode_levels(labels, self.link.classes)

    def _compute_exceedance_probabilities(self, table: pd.DataFrame) -> np.ndarray:
        """Return the probability of reaching each level but the lowest, of shape (n_rows, n_levels - 1)."""
        return table[self.link.probability_columns[:0:-1]].to_numpy().cumsum(axis=1)[:, ::-1]

    def _compute_split_curves(
        self, table: pd.DataFrame, compute_curve: Callable[[pd.DataFrame], pd.DataFrame]
    ) -> pd.DataFrame:
        """Apply a method of `_BINARY_SCORER` to each split, with weights that give any strata the same case mix."""
        codes = self._encode(self.get_outcome(table))
        curves = []
        for code, probabilities in enumerate(self._compute_exceedance_probabilities(table).T, start=1):
            weights = np.column_stack([codes >= code, codes < code]) * get_sample_weights(table)[:, None]
            if "stratum" in table and (balanced := balance_strata(weights, table["stratum"].to_numpy())).any():
                weights = balanced
            split = table.filter(["repeat", "fold"]).assign(
                truth=codes >= code, p_True=probabilities, weight=weights.sum(axis=1)
            )
            curves.append(compute_curve(split).assign(curve=format_split_name(self.link.classes[code])))
        return pd.concat(curves, ignore_index=True)

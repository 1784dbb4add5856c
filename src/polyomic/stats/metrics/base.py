"""The interface of scorers, and stratified statistics that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from polyomic.stats.case_mix import multiply_weight_columns
from polyomic.stats.metrics.binary import BinaryPredictions
from polyomic.stats.metrics.influence import InfluenceStatistic, sum_over_pairs
from polyomic.stats.tasks.links import Link, PredictionColumns

#: Maps row indices to the result of `Scorer.compute_pairwise_terms` for those rows, of shape (2, ..., n_rows).
type PairwiseFunction = Callable[[np.ndarray], np.ndarray]

#: Heuristics for calibration curves, which trade their resolution against the noise of each point.
_MAX_CALIBRATION_BINS = 5
_MIN_SAMPLES_PER_BIN = 10


@dataclass(frozen=True)
class Metric:
    """A metric's title, range and direction, and its value for an uninformative model."""

    title: str
    lower_bound: float = -np.inf
    upper_bound: float = np.inf
    higher_is_better: bool = True
    chance_level: float = np.nan

    @property
    def is_concordance(self) -> bool:
        """Whether the metric is the probability of ordering a pair correctly, as the AUC and the C-index are."""
        return self.chance_level == 0.5


class Scorer(ABC):
    """The metrics and curves of one task.

    Each `table` has the columns of `predictions.csv`. Samples are compared only within their repeat and fold, since
    the scores of different models need not be on one scale. The optional columns `sampling_weight` and `weight`
    hold the weights of the design and of the case mix, and one called `stratum` confines the comparisons further.
    """

    task_name: ClassVar[str]
    #: The first is the primary metric.
    metrics: ClassVar[dict[str, Metric]]
    #: The name of the metric that an estimator's `score` returns.
    sklearn_score: ClassVar[str]

    @classmethod
    @abstractmethod
    def from_outcome(cls, link: Link, y: np.ndarray) -> Self:
        """Return the scorer for the predictions of `link`, on a cohort with the outcome `y`."""

    def reweight(self, y: np.ndarray, weights: np.ndarray | None) -> Self:
        """Return the scorer with whatever it estimates from the cohort's `y` refitted under the sampling `weights`."""
        return self

    def compute_population_weights(self, table: pd.DataFrame) -> np.ndarray | None:
        """Return the weights under which the rows represent the population, or None if they do as they are."""
        return get_sampling_weights(table)

    @property
    def primary_metric(self) -> str:
        return next(iter(self.metrics))

    def build_prediction_table(
        self,
        y: np.ndarray,
        link: Link,
        scores: np.ndarray,
        has_view: pd.DataFrame | None = None,
        **leading_columns: object,
    ) -> pd.DataFrame:
        """Return a table of `leading_columns`, the outcome `y`, and the predictions that `link` makes of `scores`."""
        predictions = link.build_prediction_columns(scores, has_view)
        return pd.DataFrame(leading_columns | self.build_outcome_columns(y) | predictions)

    def build_outcome_columns(self, y: np.ndarray) -> PredictionColumns:
        """Return the columns that represent `y` in a prediction table."""
        return {"truth": y}

    def get_outcome(self, table: pd.DataFrame) -> np.ndarray:
        """Return the `y` of a prediction table."""
        return table["truth"].to_numpy()

    @abstractmethod
    def compute_metrics(self, table: pd.DataFrame) -> dict[str, InfluenceStatistic]:
        """Return each of `metrics`, with the value NaN if it is undefined for these samples."""

    def compute_metric_values(self, table: pd.DataFrame) -> dict[str, float]:
        """Return the values of `compute_metrics`, without the influences."""
        return {name: float(statistic.value) for name, statistic in self.compute_metrics(table).items()}

    @abstractmethod
    def compute_pairwise_terms(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the primary metric's numerator and denominator, each summed over the pairs that a sample is in.

        The shape is (2, n_outputs, n_samples). For an AUC, these count the concordant and the comparable pairs. A pair
        counts by the product of its samples' `weights`.
        """

    def compute_stratified_metric(
        self, y: np.ndarray, scores: np.ndarray, strata: np.ndarray, weights: np.ndarray | float = 1.0
    ) -> InfluenceStatistic:
        """Return the primary metric over the pairs of samples that share a stratum, given the samples' `weights`."""
        sample_weights = np.ones(len(y)) * weights
        by_output = compute_stratified_ratio(
            strata,
            sample_weights,
            lambda rows: self.compute_pairwise_terms(y[rows], scores[rows], sample_weights[rows]),
        )
        return by_output.mean().with_support(self.get_effective_sample_mask(y))

    def compute_fold_weight(self, y: np.ndarray) -> float:
        """Return the weight of samples with the outcome `y`: about the inverse variance of their primary metric."""
        pair_counts = self.compute_pairwise_terms(y, np.zeros((len(y), 1)), np.ones(len(y)))[1]
        return float(pair_counts.mean(axis=0).sum() / len(y))

    @abstractmethod
    def get_effective_sample_mask(self, y: np.ndarray) -> np.ndarray:
        """Return a mask of the samples whose number limits the primary metric's precision, such as the events."""

    @abstractmethod
    def compute_comparable_scores(self, table: pd.DataFrame) -> np.ndarray:
        """Return scores of shape (n_rows, n_outputs) that are on one scale across folds."""

    def to_binary_predictions(self, table: pd.DataFrame) -> BinaryPredictions | None:
        """Return the predictions of the positive outcome, or None if the task has none."""
        return None

    @abstractmethod
    def compute_calibration_metrics(self, table: pd.DataFrame) -> dict[str, InfluenceStatistic]:
        """Return the calibration slope and intercept, and any other metrics of calibration."""

    @abstractmethod
    def compute_calibration_curve(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the columns `curve`, `x` (predicted) and `y` (observed), with a row for each bin of predictions."""

    @abstractmethod
    def compute_curves(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the columns `curve`, `x` and `y` of the task's discrimination plot, such as ROC curves."""


def get_fold_codes(table: pd.DataFrame) -> np.ndarray:
    """Return an integer for each row's combination of repeat and fold, or zeros if `table` has no folds."""
    if "fold" not in table:
        return np.zeros(len(table), dtype=int)
    return pd.factorize(table["fold"])[0] + len(table) * pd.factorize(table["repeat"])[0]


def get_sample_weights(table: pd.DataFrame) -> np.ndarray:
    """Return the product of the columns `sampling_weight` and `weight` of `table`, each of which may be absent."""
    weights = multiply_weight_columns(table)
    return np.ones(len(table)) if weights is None else weights


def get_sampling_weights(table: pd.DataFrame) -> np.ndarray | None:
    """Return the column `sampling_weight` of `table`, or None if it has none."""
    return table["sampling_weight"].to_numpy(float) if "sampling_weight" in table else None


def refine_by_stratum(codes: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    """Return an integer for each row's combination of `codes` and `stratum`, or `codes` if `table` has no strata."""
    if "stratum" not in table:
        return codes
    return np.unique(np.column_stack([codes, table["stratum"]]), axis=0, return_inverse=True)[1]


def get_comparison_codes(table: pd.DataFrame) -> np.ndarray:
    """Return an integer for each row that is equal for the rows that are compared: those of one fold and stratum."""
    return refine_by_stratum(get_fold_codes(table), table)


def is_first_repeat(table: pd.DataFrame) -> np.ndarray:
    """Return a mask of the rows of the first repeat, which is all rows if `table` has no repeats."""
    return table["repeat"].to_numpy() == 1 if "repeat" in table else np.ones(len(table), dtype=bool)


def split_indices_by_stratum(strata: np.ndarray) -> list[np.ndarray]:
    """Return the row indices of each stratum."""
    order = np.argsort(strata, kind="stable")
    return np.split(order, np.unique(strata[order], return_index=True)[1][1:])


def compute_stratified_ratio(
    strata: np.ndarray, weights: np.ndarray, compute_terms: PairwiseFunction
) -> InfluenceStatistic:
    """Return a ratio of sums over the pairs within `strata`.

    A stratum's weight is its number of pairs divided by its number of samples, which is about its inverse variance.
    The samples count by their `weights`.
    """
    indices_by_stratum = split_indices_by_stratum(strata)
    terms = np.concatenate([compute_terms(rows) / (weights[rows].sum() or 1) for rows in indices_by_stratum], axis=-1)
    numerator, denominator = terms[..., np.argsort(np.concatenate(indices_by_stratum))]
    return sum_over_pairs(numerator) / sum_over_pairs(denominator)


def standardise_within_strata(scores: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Scale each column of `scores` to zero mean and unit variance in each stratum. Constant scores become 0."""
    standardised = np.zeros(scores.shape)
    for rows in split_indices_by_stratum(strata):
        centred = scores[rows] - scores[rows].mean(axis=0)
        sd = centred.std(axis=0)
        standardised[rows] = centred / np.where(sd > 1e-12, sd, np.inf)
    return standardised


def compute_calibration_bins(
    curve_name: str, predicted: pd.Series, weights: np.ndarray, compute_observed: Callable[[np.ndarray], float]
) -> pd.DataFrame:
    """Return a calibration curve over quantile bins of `predicted`. `compute_observed` takes the mask of a bin."""
    n_bins = np.clip(len(predicted) // _MIN_SAMPLES_PER_BIN, 1, _MAX_CALIBRATION_BINS)
    bin_codes = np.ceil(predicted.rank(pct=True).to_numpy() * n_bins)
    bin_masks = (bin_codes == code for code in np.unique(bin_codes))
    points = [
        (curve_name, np.average(predicted[mask], weights=weights[mask]), compute_observed(mask))
        for mask in bin_masks
        if weights[mask].any()
    ]
    return pd.DataFrame(points, columns=["curve", "x", "y"])

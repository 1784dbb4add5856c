"""One model's held-out predictions, with their metrics and intervals."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from polyomic.stats.metrics.base import Metric, Scorer, get_comparison_codes, get_sampling_weights, is_first_repeat
from polyomic.stats.metrics.influence import InfluenceStatistic
from polyomic.stats.metrics.intervals import ClusterVariance, Estimate


@dataclass(frozen=True, eq=False)
class ScoredPredictions:
    """A prediction table, indexed by each sample's row in the cohort, with its scorer and variance estimator."""

    scorer: Scorer
    table: pd.DataFrame
    cluster_variance: ClusterVariance

    @cached_property
    def metric_statistics(self) -> dict[str, InfluenceStatistic]:
        return self.scorer.compute_metrics(self.table)

    @cached_property
    def comparable_scores(self) -> np.ndarray:
        """Scores of shape (n_samples, n_outputs) that are on one scale across folds, averaged over the repeats."""
        return self.average_over_repeats(self.scorer.compute_comparable_scores(self.table))

    @cached_property
    def minimum_p_value(self) -> float:
        """The permutation bound. AUC and C compare samples only within folds, and further repeats add no samples."""
        first_repeat = self.select_first_repeat()
        strata = get_comparison_codes(first_repeat.table) if self._primary_metric.is_concordance else None
        return first_repeat.cluster_variance.compute_p_value_bound(self.scorer.get_outcome(first_repeat.table), strata)

    @property
    def p_value_against_chance(self) -> float:
        """The primary metric's p-value if its whole interval is above the chance level, and else 1."""
        estimate = self.estimate_metric()
        return estimate.p_value if estimate.low > self._primary_metric.chance_level else 1.0

    def select_samples(self, sample_mask: np.ndarray) -> ScoredPredictions:
        """Return the rows of the samples in `sample_mask`, which has an entry for each sample of the cohort."""
        return self._take_rows(sample_mask[self.table.index])

    def drop_case_mix(self) -> ScoredPredictions:
        """Return the predictions without the case mix's weights and strata, as if no column confounded the outcome."""
        table = self.table.drop(columns=["weight", "stratum"], errors="ignore")
        if table.shape == self.table.shape:
            return self
        return ScoredPredictions(
            self.scorer, table, replace(self.cluster_variance, weights=get_sampling_weights(table))
        )

    def select_first_repeat(self) -> ScoredPredictions:
        """Return the rows of the first repeat, in which each sample occurs once."""
        return self._take_rows(is_first_repeat(self.table))

    def estimate_metric(self, name: str | None = None) -> Estimate:
        """Return the metric `name`, by default the primary one, with its interval and p-value."""
        name = name or self.scorer.primary_metric
        metric = self.scorer.metrics[name]
        estimate = self.cluster_variance.estimate_metric(self.metric_statistics[name], metric)
        return estimate.apply_bound(self.minimum_p_value, metric.chance_level)

    def estimate_difference(self, other: ScoredPredictions, name: str | None = None) -> Estimate:
        """Return the metric `name`, by default the primary one, minus that of `other` on the same rows."""
        name = name or self.scorer.primary_metric
        difference = self.cluster_variance.estimate_difference(
            self.metric_statistics[name], other.metric_statistics[name], self.scorer.metrics[name]
        )
        return difference.apply_bound(self.minimum_p_value, 0)

    def average_over_repeats(self, values: np.ndarray) -> np.ndarray:
        """Reduce `values`, with a row for each row of `table`, to each sample's mean, in the cohort's order."""
        return pd.DataFrame(values, self.table.index).groupby(level=0).mean().to_numpy()

    @property
    def _primary_metric(self) -> Metric:
        return self.scorer.metrics[self.scorer.primary_metric]

    def _take_rows(self, rows: np.ndarray) -> ScoredPredictions:
        return self if rows.all() else ScoredPredictions(self.scorer, self.table[rows], self.cluster_variance[rows])

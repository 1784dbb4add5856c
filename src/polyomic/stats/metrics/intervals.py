"""Confidence intervals and tests of metrics, from cluster-robust influence-function variances."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from polyomic.stats.metrics.base import Metric
from polyomic.stats.metrics.influence import InfluenceStatistic
from polyomic.stats.multitest import SIGNIFICANCE_LEVEL
from polyomic.stats.permutation_bound import compute_design_log_bound, encode_outcome
from polyomic.stats.tasks.survival import SurvivalTask
from polyomic.stats.wald import compute_critical_value, compute_wald_p_values

#: The factor on the variance of every cross-validated estimate, which widens its interval by √2.
#:
#: The sum of squared influences is the variance only if the folds are independent. They are not, since each fold's
#: model is trained on the other folds' samples. In simulations with a ridge regression, the true variance was 1.1 to
#: 2.3 times that sum, and near 2 where the signal was weak, which is where the verdict depends on the interval.
#: The factor is empirical, and not a bound. docs/evidence.md gives the procedure, and benchmarks/intervals.py
#: measures its coverage. The evaluation of one fixed model has no inflation.
CV_VARIANCE_INFLATION = 2


class Estimate(NamedTuple):
    """A point estimate with its confidence interval at the level `1 - SIGNIFICANCE_LEVEL`."""

    value: float
    low: float
    high: float
    #: Two-sided, of a metric against its chance level or of a difference against 0.
    p_value: float

    def apply_bound(self, minimum_p_value: float, null_value: float) -> Estimate:
        """Raise the p-value to `minimum_p_value`. If that is not significant, widen the interval to `null_value`."""
        bounded = self._replace(p_value=float(np.maximum(self.p_value, minimum_p_value)))
        if minimum_p_value <= SIGNIFICANCE_LEVEL or np.isnan(null_value):
            return bounded
        return bounded._replace(low=np.minimum(self.low, null_value), high=np.maximum(self.high, null_value))

    def to_interval_columns(self) -> dict[str, float]:
        return {"value": self.value, "low": self.low, "high": self.high}

    def to_difference_columns(self) -> dict[str, float]:
        return {"difference": self.value, "difference_low": self.low, "difference_high": self.high}


@dataclass(frozen=True)
class ClusterVariance:
    """A cluster-robust variance estimator for the rows of a prediction table."""

    #: Each row's integer group code. A subject's samples, and a sample's repeats, share a code.
    groups: np.ndarray
    #: `CV_VARIANCE_INFLATION` for cross-validated predictions.
    variance_inflation: float = 1
    #: Each row's sample weight, if they differ. They are already in the influences, and here set the effective count.
    weights: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> ClusterVariance:
        return replace(self, groups=self.groups[rows], weights=None if self.weights is None else self.weights[rows])

    def remove_inflation(self) -> ClusterVariance:
        """Return the estimator for the predictions of one fixed model."""
        return replace(self, variance_inflation=1)

    def compute_standard_error(self, statistic: InfluenceStatistic) -> float:
        """Return the standard error of a scalar `statistic`. For the AUC of independent samples it is DeLong's."""
        return float(np.sqrt(self.variance_inflation * (np.bincount(self.groups, statistic.influence) ** 2).sum()))

    def count_effective_groups(self, statistic: InfluenceStatistic) -> int:
        """Return the number of groups in the support of `statistic`, or with weights Kish's effective number."""
        support = self if statistic.support_mask is None else self[statistic.support_mask]
        if support.weights is None:
            return len(np.unique(support.groups))
        group_weights = np.bincount(support.groups, support.weights) / np.maximum(np.bincount(support.groups), 1)
        return round(group_weights.sum() ** 2 / (group_weights @ group_weights or 1))

    def compute_p_value_bound(self, y: np.ndarray, strata: np.ndarray | None) -> float:
        """Return the smallest two-sided p-value that permuting the outcome `y` within `strata` can give."""
        if y.dtype.names:  # censored times have no order of their own, so they are ordered by log-rank scores
            if not y["event"].any():
                return 1.0
            task = SurvivalTask(y)
            y = encode_outcome(task, task.encode_target(y))
        return float(np.exp(compute_design_log_bound(np.unique(y, return_inverse=True)[1], self.groups, strata)))

    def estimate_metric(self, statistic: InfluenceStatistic, metric: Metric) -> Estimate:
        """Return the metric's value with a Student's t interval and test, on a variance-stabilising scale.

        The interval stays within the metric's range. It is widened for small samples, whose influences may
        underestimate the variance.
        """
        value = float(np.clip(statistic.value, metric.lower_bound, metric.upper_bound))
        n_groups = self.count_effective_groups(statistic)
        finite_bounds = [bound for bound in (metric.lower_bound, metric.upper_bound) if np.isfinite(bound)]
        if np.isnan(value) or n_groups < 2:
            low, high = finite_bounds if np.isfinite(value) and len(finite_bounds) == 2 else (np.nan, np.nan)
            return Estimate(value, low, high, np.nan)

        transform = _select_transform(metric)
        standard_error = self.compute_standard_error(statistic) * transform.derivative(value)
        unseen_fraction = _compute_zero_event_bound(n_groups)
        # If every fold fitted the null model the losses hardly vary, though another cohort might give another model.
        if len(finite_bounds) == 1 and self.variance_inflation > 1:
            standard_error = np.hypot(standard_error, unseen_fraction)
        critical_value = compute_critical_value(n_groups - 1)
        margin = critical_value * standard_error
        # The interval is the smallest that contains all of these points.
        points = [value, *transform.inverse(transform.forward(value) + np.array([-margin, margin]))]

        # A fraction of the population may be unlike every observed sample, and score at either extreme.
        lowest = metric.chance_level if value > metric.chance_level else min(finite_bounds, default=value)
        highest = max(finite_bounds, default=value)
        points += [value + unseen_fraction * (extreme - value) for extreme in (lowest, highest)]

        # Under a random ranking, each placement value is uniform, and so has the variance 1/12.
        null_margin = critical_value / np.sqrt(12 * n_groups)
        if metric.is_concordance and abs(value - metric.chance_level) < null_margin:
            points += [max(0, value - null_margin), min(1, value + null_margin)]

        distance = transform.forward(value) - transform.forward(metric.chance_level)
        return Estimate(value, min(points), max(points), _compute_t_test_p_value(distance, standard_error, n_groups))

    def estimate_difference(
        self, statistic: InfluenceStatistic, reference: InfluenceStatistic, metric: Metric
    ) -> Estimate:
        """Return `statistic - reference`, of two models on the same rows, with a paired t interval and test.

        Models that agree on these samples may differ on others. The standard error therefore has a floor, which is
        proportional to the worse model's distance from a perfect score.
        """
        difference = statistic - reference
        value = float(difference.value)
        n_groups = self.count_effective_groups(difference)
        if np.isnan(value) or n_groups < 2:
            return Estimate(value, np.nan, np.nan, np.nan)
        optimum = metric.upper_bound if metric.higher_is_better else metric.lower_bound
        max_distance = max(abs(optimum - float(statistic.value)), abs(optimum - float(reference.value)))
        floor = _compute_zero_event_bound(n_groups) * max_distance
        standard_error = np.hypot(self.compute_standard_error(difference), floor)
        margin = compute_critical_value(n_groups - 1) * standard_error
        return Estimate(value, value - margin, value + margin, _compute_t_test_p_value(value, standard_error, n_groups))


def _compute_zero_event_bound(n_groups: int) -> float:
    """Return the upper Clopper-Pearson limit of a proportion, given 0 events in `n_groups`."""
    return 1 - (SIGNIFICANCE_LEVEL / 2) ** (1 / n_groups)


def _compute_t_test_p_value(distance: float, standard_error: float, n_groups: int) -> float:
    """Return a two-sided p-value. A perfect score has a `standard_error` of 0, and relies on `apply_bound`."""
    return float(compute_wald_p_values(distance, max(standard_error, 1e-12), n_groups - 1))


class _VarianceStabilisingTransform(NamedTuple):
    forward: Callable[[float], float]
    #: The absolute derivative of `forward`, for the delta method.
    derivative: Callable[[float], float]
    inverse: Callable[[np.ndarray], np.ndarray]


def _select_transform(metric: Metric) -> _VarianceStabilisingTransform:
    """Return the arcsine transform for two finite bounds, the log distance from one, and else the identity."""
    low = metric.lower_bound
    high = metric.upper_bound
    if np.isfinite(high - low):
        return _VarianceStabilisingTransform(
            lambda value: np.arcsin((2 * value - low - high) / (high - low)),
            lambda value: max((value - low) * (high - value), 1e-12) ** -0.5,
            lambda angles: (low + high + (high - low) * np.sin(angles.clip(-np.pi / 2, np.pi / 2))) / 2,
        )
    if np.isfinite(low) or np.isfinite(high):
        bound, sign = (low, 1) if np.isfinite(low) else (high, -1)
        return _VarianceStabilisingTransform(
            lambda value: np.log(np.maximum(abs(value - bound), 1e-300)),
            lambda value: 1 / max(abs(value - bound), 1e-300),
            lambda logs: bound + sign * np.exp(logs.clip(None, 700)),
        )
    return _VarianceStabilisingTransform(float, lambda value: 1.0, np.asarray)

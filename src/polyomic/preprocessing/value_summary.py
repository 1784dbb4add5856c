"""Statistics of the shape of a view's values. Unless it says otherwise, none changes with the unit of the values.

They are fractions and ratios of quantiles, so that no single value or sample changes the result. All thresholds are
heuristics, and their comments name the cases that they separate.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from polyomic.arrays import MAD_TO_SD, compute_row_medians, count_by_column, fill_missing, interpolate_quantile
from polyomic.data.view import View

#: With fewer features, a sample's overall level is more likely signal than a size factor.
MIN_FEATURES_TO_NORMALISE = 50
#: Background subtraction leaves up to this fraction of an intensity table below 0. Centred data have about half.
MAX_NEGATIVE_FRACTION = 0.1
#: Assays that cannot be negative may have this fraction of stray values, such as codes for a missing value.
MAX_STRAY_FRACTION = 0.01
#: Statistics across features or samples are not trusted with fewer than these.
MIN_FEATURES = 10
MIN_SAMPLES = 10
#: These two bound the cost of the inference.
_SUBSAMPLE_COLUMNS = 1000
_SUBSAMPLE_ROWS = 150
#: One sample in this many is trimmed at either end, since one failed run is a large part of a small table.
_TRIM_ONE_IN = 40
#: Normalised tables often hold rounding errors in place of 0: up to some hundred times float64's precision.
_RELATIVE_ZERO_TOLERANCE = 1e-13

#: Features with the same name are averaged on reading, so not all values of a count table are integers.
MIN_INTEGER_FRACTION = 0.9
#: Mutations, genotypes and copy-number calls are integers up to this.
_MAX_DISCRETE_VALUE = 4
#: Rescaled calls, such as 0, 0.5 and 1, repeat up to this many distinct positive values.
_MAX_DISTINCT_CALLS = 4
#: Features that are missing more often have a truncated distribution, which distorts their median and spread.
_MAX_UNDETECTED_FRACTION = 0.2

#: In unlogged data, the 99th percentile is this many times as far from the median as the 1st. In logs it is about 1.
_MIN_TAIL_RATIO = 3
#: The 99th percentile of log2(x + 1) is less than this many times the 90th, even if most x are small.
_MAX_LOG_TOP_RATIO = 3.2
#: The slope of log spread on log level is 0.5 for Poisson counts, 1 for other amounts, and about 0 for logs.
_MIN_SPREAD_SLOPE = 0.35
#: With few features the slope is noisy, and the limit lies midway between logs and concentrations.
_MIN_PANEL_SPREAD_SLOPE = 0.5
#: If nearly all x are small, as for long non-coding RNA, only this fraction of the features show that slope.
_TOP_FEATURE_FRACTION = 0.2
#: The SD of the natural logs of the levels. Over a narrower range, a few strong markers can make any slope.
_MIN_LOG_LEVEL_SD = 0.25
#: A slope or a skewness is evidence if it differs from its null value by this many standard errors.
_MIN_EVIDENCE_Z = 3
#: That of log-normal values with a coefficient of variation of 7%.
_MIN_SKEWNESS = 0.2
#: A logarithm removes the skewness of log-normal values, and halves and reverses that of gamma-distributed ones.
_MAX_LOG_SKEWNESS_RATIO = 0.7

#: Values with an upper bound accumulate below it, so their 99th percentile is at most this many times the 90th.
_MAX_BOUNDED_TOP_RATIO = 1.15
#: Ratios to a control, such as viabilities, have a soft bound: their upper tail is at most this part of the lower.
_MAX_BOUNDED_TAIL_RATIO = 0.5
#: As fractions of the 99.9th percentile: the levels of the features that are far from both bounds, and near the upper.
_MIDDLE_LEVELS = (0.25, 0.7)
_MIN_HIGH_LEVEL = 0.8
#: Proportions of 0.85 and more vary at most this much, relative to those near 0.5.
_MAX_SATURATED_SPREAD_RATIO = 0.75

#: The ratio of the 90th to the 10th percentile of the features' spreads is larger if their units differ.
_MAX_SPREAD_RATIO = 6
#: Below this number of samples, the limit grows in proportion, since the sampling error of a spread does.
_MIN_SPREAD_SAMPLES = 15
#: A size factor makes the variance of the sample means this many times that of independent features, ...
_MIN_SAMPLE_MEAN_VARIANCE_RATIO = 3
#: ... and gives every feature a slope near 1 on them. A signal in half of the features gives slopes with an SD of 1.
_MAX_SIZE_FACTOR_SLOPE_SD = 0.45

#: The 99th percentile of the absolute values of logs that are not centred, in base 2, e or 10.
LOG_MAGNITUDE_RANGE = (1.5, 50)


class Percentiles(NamedTuple):
    """The 1st, 50th, 90th, 99th and 99.9th percentiles of a view's positive values."""

    lower: float
    median: float
    ninetieth: float
    upper: float
    ceiling: float


def subsample_evenly(rows: np.ndarray, min_rows: int) -> np.ndarray:
    """Return `min_rows` to twice as many evenly spaced `rows`, or all if there are fewer."""
    return rows[:: max(1, len(rows) // min_rows)]


def subsample_values(values: np.ndarray) -> np.ndarray:
    """Return evenly spaced columns of `values`, and of the rows that are not empty in those."""
    columns = subsample_evenly(values.T, _SUBSAMPLE_COLUMNS).T
    return columns[subsample_evenly(np.flatnonzero(~np.isnan(columns).all(axis=1)), _SUBSAMPLE_ROWS)]


def subsample_view_values(view: View) -> np.ndarray:
    """Return the values of evenly spaced samples that have `view`, and of features evenly spaced in name order."""
    rows = subsample_evenly(np.flatnonzero(view.present_mask), _SUBSAMPLE_ROWS)
    return view.values[rows].take(subsample_evenly(view.name_order, _SUBSAMPLE_COLUMNS), axis=1)


def trim_extreme_samples(values: np.ndarray) -> np.ndarray:
    """Drop the rows with the lowest and the highest totals."""
    n_trimmed = ceil(len(values) / _TRIM_ONE_IN) if len(values) >= MIN_SAMPLES else 0
    order = np.argsort(np.nansum(values, axis=1, dtype=float), kind="stable")
    return values[order[n_trimmed : len(order) - n_trimmed]]


@dataclass(frozen=True)
class ValueSummary:
    """Lazily computed statistics of `values`, of shape (n_samples, n_features)."""

    #: In the precision of the input, in which they are sorted faster than as `values`.
    input_values: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray) -> Self:
        """Summarise a subsample of `values`."""
        return cls(subsample_values(values))

    @classmethod
    def from_view(cls, view: View) -> Self:
        """Summarise a subsample of `view`, without its extreme samples."""
        return cls(trim_extreme_samples(subsample_view_values(view)))

    @cached_property
    def values(self) -> np.ndarray:
        """The values as float64."""
        return self.input_values.astype(float)

    @cached_property
    def observed_values(self) -> np.ndarray:
        """The values that are not missing, in ascending order, as float64."""
        ascending = np.sort(self.input_values, axis=None)
        return ascending[: ascending.searchsorted(ascending.dtype.type(np.nan))].astype(float)

    @cached_property
    def magnitude(self) -> float:
        """The 99th percentile of the absolute values that are not 0, or 0 if there are none."""
        observed = self.observed_values
        negative, positive = observed[: observed.searchsorted(0)], observed[observed.searchsorted(0, "right") :]
        n_non_zero = len(negative) + len(positive)
        if not n_non_zero:
            return 0.0
        rank = n_non_zero - int(0.99 * (n_non_zero - 1))
        return float(np.sort(np.concatenate([-negative[:rank], positive[-rank:]]))[-rank])

    @property
    def zero_tolerance(self) -> float:
        """The size up to which a value is a rounding error in place of 0."""
        return _RELATIVE_ZERO_TOLERANCE * self.magnitude

    @property
    def log_unit(self) -> float:
        """If the values are logs: 1, or the power of 10 by which they must have been multiplied to be of their size."""
        low, high = LOG_MAGNITUDE_RANGE
        is_centred = MAX_NEGATIVE_FRACTION < self.negative_fraction < 1 - MAX_NEGATIVE_FRACTION
        if is_centred or not self.magnitude or low <= self.magnitude <= high:
            return 1.0
        return 10.0 ** round(np.log10(self.magnitude / np.sqrt(low * high)))

    @cached_property
    def positive_values(self) -> np.ndarray:
        """The values above `zero_tolerance`, in ascending order."""
        return self.observed_values[self.observed_values.searchsorted(self.zero_tolerance, "right") :]

    @cached_property
    def percentiles(self) -> Percentiles:
        positive = self.positive_values if len(self.positive_values) else np.zeros(1)
        return Percentiles(*(_get_lower_quantile(positive, level) for level in (0.01, 0.5, 0.9, 0.99, 0.999)))

    @property
    def has_many_features(self) -> bool:
        return self.input_values.shape[1] >= MIN_FEATURES_TO_NORMALISE

    @property
    def negative_fraction(self) -> float:
        return int(self.observed_values.searchsorted(-self.zero_tolerance)) / max(len(self.observed_values), 1)

    @property
    def is_non_negative(self) -> bool:
        return self.negative_fraction < MAX_STRAY_FRACTION

    @cached_property
    def is_integer_valued(self) -> bool:
        """Whether most values are integers in their unit, ignoring 0 and the floor, which may be fill values."""
        observed = self.observed_values
        floor = _get_lower_quantile(observed, 0.01) if len(observed) else 0
        informative = observed[(observed != 0) & (observed != floor)]
        return bool(np.count_nonzero(informative == np.rint(informative)) >= MIN_INTEGER_FRACTION * len(informative))

    @property
    def is_discrete(self) -> bool:
        """Whether the values are small integers. It depends on the unit."""
        return self.magnitude <= _MAX_DISCRETE_VALUE and self.is_integer_valued

    @property
    def has_few_distinct_values(self) -> bool:
        """Whether nearly all positive values repeat a few calls."""
        positive = self.positive_values
        is_run_end = positive[1:] != positive[:-1]
        if 2 * (np.count_nonzero(is_run_end) + 1) >= len(positive):
            return False
        counts = np.sort(np.diff(np.flatnonzero(is_run_end), prepend=-1, append=len(positive) - 1))
        return bool(counts[-_MAX_DISTINCT_CALLS:].sum() >= (1 - MAX_STRAY_FRACTION) * len(positive))

    @cached_property
    def well_detected_values(self) -> np.ndarray:
        """The non-constant features that are mostly non-zero, as (n_features, n_samples), with NaN for 0."""
        is_detected = np.abs(self.values) > self.zero_tolerance
        undetected_fractions = count_by_column(~is_detected) / len(is_detected)
        columns = np.flatnonzero(undetected_fractions <= _MAX_UNDETECTED_FRACTION)
        by_feature = self.values.T[columns]
        by_feature[~is_detected.T[columns]] = np.nan
        return by_feature[np.fmax.reduce(by_feature, axis=1) > np.fmin.reduce(by_feature, axis=1)]

    @cached_property
    def is_unlogged(self) -> bool:
        """Whether the values have the shape of unlogged amounts.

        The evidence is a long upper tail, a spread that grows with the level, or a skewness that a logarithm removes.
        """
        if self.negative_fraction > MAX_NEGATIVE_FRACTION:
            return False
        lower, median, ninetieth, upper, _ = self.percentiles
        profile = self._profile
        has_distinct_levels = profile.has_distinct_levels
        slope, standard_error = profile.select_abundant(0.5).fit_spread_slope()
        min_slope = _MIN_SPREAD_SLOPE if self.has_many_features else _MIN_PANEL_SPREAD_SLOPE
        if upper - median > _MIN_TAIL_RATIO * (median - lower):
            # log2(x + 1) has a long tail too if most x are small, but its spread stops growing.
            has_plateau = slope <= min_slope or profile.select_abundant(_TOP_FEATURE_FRACTION).has_flat_spread
            has_plateau = has_plateau or (not self.has_many_features and profile.is_skewed_left)
            return upper > _MAX_LOG_TOP_RATIO * ninetieth or not (has_distinct_levels and has_plateau)
        if has_distinct_levels and profile.has_flat_spread:
            return False
        has_steep_slope = slope > max(min_slope, _MIN_EVIDENCE_Z * standard_error)
        has_wide_levels = has_distinct_levels and np.log(profile.levels).std() > _MIN_LOG_LEVEL_SD
        return bool(has_wide_levels and has_steep_slope and self.has_growing_spread) or profile.is_log_normal

    @property
    def has_growing_spread(self) -> bool:
        """Whether the features' spreads grow with their levels, about as fast as those of Poisson counts or faster."""
        return self._profile.fit_spread_slope()[0] > _MIN_SPREAD_SLOPE

    @property
    def is_saturating(self) -> bool:
        """Whether the features near the top of the range vary less than those in its middle, as proportions do."""
        profile = self._profile
        relative_levels = profile.levels / self.percentiles.ceiling
        middle = profile.spreads[(relative_levels > _MIDDLE_LEVELS[0]) & (relative_levels < _MIDDLE_LEVELS[1])]
        high = profile.spreads[relative_levels > _MIN_HIGH_LEVEL]
        return bool(len(middle) and len(high) > 1 and np.median(high) < _MAX_SATURATED_SPREAD_RATIO * np.median(middle))

    @property
    def is_bounded(self) -> bool:
        """Whether the values reach down towards 0, and accumulate below an upper bound."""
        lower, median, ninetieth, upper, _ = self.percentiles
        if not self.is_non_negative or lower >= _MIDDLE_LEVELS[0] * upper:
            return False
        # Logged counts can have a long lower tail too, but it ends in zeros.
        has_lower_tail = upper - median < _MAX_BOUNDED_TAIL_RATIO * (median - lower) and self.observed_values.all()
        return bool(has_lower_tail or (upper < _MAX_BOUNDED_TOP_RATIO * ninetieth and self.is_saturating))

    @property
    def is_log_abundance(self) -> bool:
        """Whether the features differ in level but have similar spreads, unlike features in mixed units."""
        by_feature = self.well_detected_values
        if len(by_feature) < MIN_FEATURES or self.negative_fraction > MAX_NEGATIVE_FRACTION:
            return False
        levels, spreads = self._levels_and_spreads
        level_sd = _compute_medians_and_mads(levels[None])[1][0]
        low_sd, median_sd, high_sd = np.quantile(spreads, [0.1, 0.5, 0.9])
        # The medians of few samples differ by chance, by 1.25 standard deviations over the square root of their number.
        min_level_sd = median_sd * max(0.5, 2 / np.sqrt(by_feature.shape[1]))
        max_spread_ratio = _MAX_SPREAD_RATIO * max(1, _MIN_SPREAD_SAMPLES / by_feature.shape[1])
        return bool(level_sd > min_level_sd and high_sd < max_spread_ratio * low_sd)

    @property
    def has_size_factor_effect(self) -> bool:
        """Whether each sample has an additive offset that is common to all its features."""
        by_feature = self.well_detected_values
        n_features, n_samples = by_feature.shape
        if n_features < MIN_FEATURES_TO_NORMALISE or n_samples < MIN_SAMPLES:
            return False
        deviations = fill_missing(by_feature - self._levels_and_spreads[0][:, None])
        ascending = np.sort(deviations, axis=None)
        deviations = deviations.clip(interpolate_quantile(ascending, 0.001), interpolate_quantile(ascending, 0.999))
        deviations -= deviations.mean(axis=1, keepdims=True)
        sample_means = deviations.mean(axis=0)
        feature_variances = deviations.var(axis=1)
        if sample_means.var() <= _MIN_SAMPLE_MEAN_VARIANCE_RATIO * feature_variances.mean() / n_features:
            return False
        sum_of_squares = sample_means @ sample_means
        slopes = deviations @ sample_means / sum_of_squares
        sampling_variance = (feature_variances - slopes**2 * sample_means.var()).mean() / sum_of_squares
        return bool(slopes.var() - sampling_variance < _MAX_SIZE_FACTOR_SLOPE_SD**2)

    @cached_property
    def _levels_and_spreads(self) -> tuple[np.ndarray, np.ndarray]:
        return _compute_medians_and_mads(self.well_detected_values)

    @cached_property
    def _profile(self) -> _FeatureProfile:
        by_feature = self.well_detected_values
        levels, spreads = self._levels_and_spreads
        rows = np.flatnonzero((levels > 0) & (spreads > 0))
        rows = rows[np.argsort(levels[rows], kind="stable")]
        return _FeatureProfile(by_feature[rows], levels[rows], spreads[rows])


class _FeatureProfile(NamedTuple):
    """The well-detected features that have a positive median and spread, in ascending order of the median."""

    #: Of shape (n_features, n_samples).
    values: np.ndarray
    levels: np.ndarray
    spreads: np.ndarray

    def select_abundant(self, fraction: float) -> _FeatureProfile:
        """Return the most abundant `fraction` of the features, and at least `MIN_FEATURES`."""
        n_selected = max(MIN_FEATURES, int(fraction * len(self.levels)))
        return _FeatureProfile(*(array[-n_selected:] for array in self))

    @property
    def has_distinct_levels(self) -> bool:
        """Whether the features differ in level by more than the samples of one feature do."""
        return len(self.levels) > 2 and bool(np.log(self.levels).std() > np.median(self.spreads / self.levels))

    @property
    def has_flat_spread(self) -> bool:
        """Whether the spread grows little with the level, and clearly less than in proportion."""
        slope, standard_error = self.fit_spread_slope()
        return slope <= min(_MIN_SPREAD_SLOPE, 1 - _MIN_EVIDENCE_Z * standard_error)

    @property
    def is_skewed_left(self) -> bool:
        """Whether the typical abundant feature has a long lower tail, as logs often and amounts seldom have."""
        values = self.select_abundant(0.5).values
        return bool(values.size and _compute_median_skewness(values) < -_MIN_SKEWNESS - np.sqrt(6 / values.size))

    def fit_spread_slope(self) -> tuple[float, float]:
        """Return the least-squares slope of the log spreads on the log levels, and its standard error."""
        if len(self.levels) < 3 or self.levels[0] == self.levels[-1]:
            return 0.0, np.inf
        x, y = (np.log(array) - np.log(array).mean() for array in (self.levels, self.spreads))
        slope = x @ y / (x @ x)
        return float(slope), float(np.linalg.norm(y - slope * x) / np.sqrt((len(x) - 2) * (x @ x)))

    @property
    def is_log_normal(self) -> bool:
        """Whether the typical feature is skewed to the right, and its logarithm is much less skewed."""
        if not self.values.size:
            return False
        positive = np.where(self.values > 0, self.values, np.nan)
        skewness = _compute_median_skewness(positive)
        if skewness <= max(_MIN_SKEWNESS, _MIN_EVIDENCE_Z * np.sqrt(6 / positive.size)):
            return False
        return abs(_compute_median_skewness(np.log(positive))) < _MAX_LOG_SKEWNESS_RATIO * skewness


def _get_lower_quantile(ascending: np.ndarray, level: float) -> float:
    """Return the order statistic of the sorted values `ascending` at or below the quantile `level`."""
    return float(ascending[int(level * (len(ascending) - 1))])


def _compute_medians_and_mads(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's median, and its median absolute deviation, scaled to estimate its standard deviation."""
    medians = compute_row_medians(values)
    deviations = values - medians[:, None]
    return medians, MAD_TO_SD * compute_row_medians(np.abs(deviations, out=deviations))


def _compute_median_skewness(values: np.ndarray) -> float:
    """Return the median of the skewness of the rows of `values`."""
    n_observed = values.shape[1] - np.isnan(values).sum(axis=1)
    deviations = fill_missing(values - (np.nansum(values, axis=1) / n_observed)[:, None])
    squares = deviations**2
    variances = np.maximum(squares.sum(axis=1) / n_observed, 1e-150)
    return float(np.median(np.vecdot(squares, deviations) / n_observed / variances**1.5))

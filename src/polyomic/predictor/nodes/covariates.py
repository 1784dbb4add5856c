"""The input node that encodes clinical covariates as linear splines and indicators."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, Self, cast

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from polyomic.data.columns import fold_label_case, parse_labels
from polyomic.data.quantities import parse_quantities
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.predictor.node import Node, node_dataclass
from polyomic.stats.basis_expansions import build_hinge_basis

#: In standard deviations, as `Preprocessor` clips features by default. It bounds the leverage of a mistyped value.
COVARIATE_CLIP_SD = 5
#: A heuristic: outer knots can fit an effect that is confined to a tail, but have fewer samples beyond them.
_KNOT_QUANTILES = (0.15, 0.5, 0.85)
#: A covariate is log-transformed if it has this skewness, the usual rule of thumb for "highly skewed", ...
_MIN_SKEW_FOR_LOG = 1
#: ... if the logarithm leaves less than this fraction of it (a heuristic), ...
_MAX_SKEW_RATIO_FOR_LOG = 2 / 3
#: ... and if it has this many distinct values, since one with fewer is more likely a grade than an amount.
_MIN_DISTINCT_VALUES_FOR_LOG = 5
#: With zeros, the offset is this quantile of the positive values, so that the zeros do not become outliers.
_LOG_OFFSET_QUANTILE = 0.05
_LEVEL_SYNONYMS = (
    {"m", "male", "man"},
    {"f", "female", "woman"},
    {"y", "yes", "true"},
    {"n", "no", "false"},
    {"+", "pos", "positive"},
    {"-", "neg", "negative"},
)


@dataclass(frozen=True, eq=False)
class LinearSpline:
    """The basis of a numeric covariate: a linear column, and a hinge column `max(x, knot)` for each knot."""

    #: Unless this is None, x is log2(value + log_offset). The other fields are on the scale of x.
    log_offset: float | None
    #: The bounds to which x is clipped.
    low: float
    high: float
    knots: tuple[float, ...]

    @classmethod
    def fit(cls, column: pd.Series) -> Self:
        """Choose the scale, bounds and knots from the observed values of `column`."""
        observed = column.dropna().astype(float)
        if observed.nunique() < 2:
            return cls(None, 0.0, 0.0, ())
        log_offset = _choose_log_offset(observed)
        values = observed if log_offset is None else np.log2(observed + log_offset)
        sd = values.std(ddof=0)
        # Each quantile is one sample's value, so it is rounded at the standard deviation's second significant digit.
        decimals = 1 - int(np.floor(np.log10(sd)))
        quantiles = values.quantile(_KNOT_QUANTILES, interpolation="nearest")
        knots = quantiles[(quantiles > values.min()) & (quantiles < values.max())].round(decimals).unique()
        low, high = (values.mean() + COVARIATE_CLIP_SD * sd * np.array([-1, 1])).tolist()
        return cls(log_offset, low, high, tuple(knot for knot in knots.tolist() if low < knot < high))

    @property
    def lower_bounds(self) -> tuple[float, ...]:
        """The lower bound of each basis column."""
        return (self.low, *self.knots)

    @property
    def training_mean(self) -> float:
        """The training mean of x, transformed back to measured units."""
        mean = (self.low + self.high) / 2
        return mean if self.log_offset is None else 2**mean - self.log_offset

    def transform_unclipped(self, values: np.ndarray) -> np.ndarray:
        """Return x for measured `values`."""
        return values if self.log_offset is None else np.log2(np.maximum(values + self.log_offset, 1e-300))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return the basis for measured `values`, with shape (n_samples, 1 + n_knots)."""
        return np.minimum(build_hinge_basis(self.transform_unclipped(values), self.lower_bounds), self.high)


@node_dataclass
class CovariateNode(Node):
    """Standardised spline columns and centred indicators. A missing value or unseen level gets the training mean."""

    is_input: ClassVar = True

    #: By covariate, its levels or its spline.
    terms: dict[str, tuple[str, ...] | LinearSpline]
    #: The output is `(columns - mean) * scale`. Both have shape (n_columns,).
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, covariates: pd.DataFrame) -> Self:
        """Learn the encoding of `covariates`. A spline's hinge columns get the scale of its linear column."""
        terms = {name: _fit_term(covariates[name]) for name in sorted(covariates.columns)}
        unscaled = cls((), terms, np.zeros(0), np.zeros(0))
        columns = unscaled._expand_terms(covariates)
        n_observed = np.maximum(len(columns) - np.isnan(columns).sum(axis=0), 1)
        mean = np.nansum(columns, axis=0) / n_observed
        sds = np.sqrt(np.nansum((columns - mean) ** 2, axis=0) / n_observed)
        names = unscaled.column_covariates
        sds = np.array([sds[names.index(name)] if name in unscaled.splines else 1.0 for name in names])
        return replace(unscaled, mean=mean, scale=1 / np.where(sds > 0, sds, np.inf))

    @property
    def n_columns(self) -> int:
        return len(self.mean)

    @property
    def splines(self) -> dict[str, LinearSpline]:
        """The terms of the numeric covariates."""
        return {name: term for name, term in self.terms.items() if isinstance(term, LinearSpline)}

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The terms of the categorical covariates."""
        return {name: term for name, term in self.terms.items() if not isinstance(term, LinearSpline)}

    @property
    def column_covariates(self) -> list[str]:
        """The name of each column's covariate."""
        return [
            name
            for name, term in self.terms.items()
            for _ in (term.lower_bounds if isinstance(term, LinearSpline) else term)
        ]

    @property
    def is_hinge(self) -> np.ndarray:
        """A mask of the splines' hinge columns."""
        names, splines = self.column_covariates, self.splines
        return np.array([name == previous and name in splines for previous, name in pairwise([None, *names])], bool)

    def scale_hinge_terms(self, hinge_scale: np.ndarray | float) -> Self:
        """Return a copy with the hinge columns multiplied by `hinge_scale`, a scalar or one value for each column.

        Under a shared ridge penalty, a smaller scale shrinks them more; 0 gives a linear effect.
        """
        return replace(self, scale=np.where(self.is_hinge, hinge_scale, 1) * self.scale)

    def __call__(self, covariates: pd.DataFrame) -> np.ndarray:
        """Encode `covariates` as an array of shape (n_samples, n_columns)."""
        absent = sorted(self.terms.keys() - set(covariates))
        if absent:
            raise InputError(
                f"The model needs the covariates {format_list(absent)}. Add them to the cohort's covariates.",
                code="model_mismatch",
                setting="covariates",
            )
        return np.nan_to_num((self._expand_terms(covariates) - self.mean) * self.scale)

    def build_design_matrix(self, covariates: pd.DataFrame) -> np.ndarray:
        """Return an intercept column followed by the encoded `covariates`."""
        return np.column_stack([np.ones(len(covariates)), self(covariates)])

    def validate_fields(self) -> None:
        if not self.mean.shape == self.scale.shape == (len(self.column_covariates),):
            raise ValueError("the covariates' mean and scale do not match their terms")

    def _expand_terms(self, covariates: pd.DataFrame) -> np.ndarray:
        """Return the unstandardised columns, with NaN for a missing value or an unseen level."""
        columns = [np.zeros((len(covariates), 0))]
        for name, term in self.terms.items():
            if isinstance(term, LinearSpline):
                columns.append(term(parse_numeric_covariate(covariates[name])))
            else:
                codes = encode_levels(covariates[name], term)[:, None]
                columns.append(np.where(np.isnan(codes), np.nan, codes == np.arange(len(term))))
        return np.column_stack(columns)


def parse_numeric_covariate(column: pd.Series) -> np.ndarray:
    """Return `column` as floats, parsing it if it is text."""
    return (column if is_numeric_dtype(column) else parse_quantities(column)).to_numpy(float)


def encode_levels(column: pd.Series, levels: tuple[str, ...]) -> np.ndarray:
    """Return each label's index in `levels`, or NaN.

    An exact match has priority over one that ignores letter case, and that over a synonym such as "M" for "male".
    """
    exact_codes = {level: code for code, level in enumerate(levels)}
    folded_codes = {fold_label_case(level): code for code, level in enumerate(levels)}
    synonym_codes = {
        synonym: folded_codes[level]
        for synonyms in _LEVEL_SYNONYMS
        for level in synonyms & folded_codes.keys()
        for synonym in synonyms
    }
    inexact_codes = synonym_codes | folded_codes
    label_indices, labels = pd.factorize(parse_labels(column))
    codes = [exact_codes.get(label, inexact_codes.get(fold_label_case(label), np.nan)) for label in labels]
    return np.array([*codes, np.nan])[label_indices]  # A missing value has the index -1.


def _fit_term(column: pd.Series) -> tuple[str, ...] | LinearSpline:
    return LinearSpline.fit(column) if is_numeric_dtype(column) else tuple(sorted(column.dropna().unique()))


def _choose_log_offset(values: pd.Series) -> float | None:
    """Return the offset for log2(values + offset), or None unless that makes non-negative `values` much less skewed."""
    if values.min() < 0 or values.nunique() < _MIN_DISTINCT_VALUES_FOR_LOG:
        return None
    skew = cast(float, values.skew())
    if skew < _MIN_SKEW_FOR_LOG:
        return None
    offset = 0.0 if values.min() > 0 else float(f"{values[values > 0].quantile(_LOG_OFFSET_QUANTILE):.1g}")
    return offset if abs(np.log2(values + offset).skew()) < _MAX_SKEW_RATIO_FOR_LOG * skew else None

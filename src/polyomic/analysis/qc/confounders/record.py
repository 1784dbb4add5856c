"""A confounder as the tests use it: its design matrix, its strata and its association with the outcome."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from polyomic.stats.basis_expansions import build_hinge_basis
from polyomic.stats.design import Design

#: Liberal, because an unnecessary adjustment costs little power, whereas a missed confounder gives false findings.
ADJUSTMENT_P_THRESHOLD = 0.1
#: Strict, because many columns are screened and a warning should be rare in a sound study.
_WARNING_P_THRESHOLD = 0.01
#: One or two subjects cannot produce an association that the other subjects lack.
MIN_LEVEL_SUBJECTS = 3
#: Bounds the width of the design matrix of a column that is merely screened.
_MAX_LEVELS = 200
#: A numeric confounder is cut into quantile strata. More strata remove more confounding, but leave fewer pairs.
_SAMPLES_PER_STRATUM = 20
_MAX_STRATA = 10


@dataclass(frozen=True, eq=False)
class Confounder:
    """A variable that verdicts and marker tests are adjusted for."""

    #: A column of the sample table, or "depth:VIEW", "cells:VIEW", "detected:VIEW", "gaps:VIEW" or "absent:VIEW".
    name: str
    #: The design matrix to adjust for, of shape (n_samples, n_columns).
    columns: np.ndarray
    #: Each sample's stratum. A stratified metric compares only samples of the same stratum.
    strata: np.ndarray
    #: The p-value of the association with the outcome.
    p_value: float
    #: The only view whose features it affects, or None for all views.
    view: str | None = None
    #: The permutation bound. It limits the reported p-value, but not the screen: a small study is confounded too.
    minimum_p_value: float = 0.0
    #: A technical column, a property of a view, or either of those if it may as well be biology. The abundance of a
    #: cell type is biology, which only the tests of that type's features are adjusted for.
    role: Literal["technical", "assay", "undecided", "abundance"] = "assay"
    #: Whether it determines the outcome. In a small study, no p-value can show that.
    is_aliased: bool = False

    @property
    def is_technical(self) -> bool:
        """Whether this is a column that is known to be technical, such as a site or a plate."""
        return self.role == "technical"

    @property
    def is_undecided(self) -> bool:
        """Whether a claim has to hold both with and without adjusting for it."""
        return self.role == "undecided"

    @property
    def reported_p_value(self) -> float:
        return max(self.p_value, self.minimum_p_value)

    @property
    def is_significant(self) -> bool:
        """Whether the association with the outcome is strong enough for a warning."""
        return self.is_aliased or self.p_value < _WARNING_P_THRESHOLD

    @property
    def is_depth(self) -> bool:
        """Whether this is the library size, total intensity or number of cells of `view`."""
        return self.name in (f"depth:{self.view}", f"cells:{self.view}")

    @property
    def is_detection(self) -> bool:
        """Whether this is the fraction of the features of `view` that are detected."""
        return self.name == f"detected:{self.view}"

    def is_relevant_to(self, view: str) -> bool:
        """Return whether the tests of the features of `view` are adjusted for this confounder."""
        return self.view is None or (self.view == view and self.name != f"absent:{view}")


def encode_indicators(labels: pd.Series) -> np.ndarray:
    """One-hot encode `labels`, pooling missing values and single-sample levels into one level."""
    return pd.get_dummies(_factorise_pooling_singletons(labels)).to_numpy(float)


def _factorise_pooling_singletons(labels: pd.Series) -> np.ndarray:
    """Return integer codes, with -1 for missing values and for levels that have one sample."""
    return pd.factorize(labels.where(labels.duplicated(keep=False)), sort=True)[0]


def merge_rare_levels(labels: pd.Series, groups: np.ndarray) -> pd.Series:
    """Return integer codes in which missing values and the levels of few `groups` share one level.

    If that level is rare too, it joins the largest one.
    """
    codes = pd.Series(pd.factorize(labels, sort=True)[0])
    sizes = pd.Series(groups).groupby(codes).nunique().drop(-1, errors="ignore")
    retained_levels = sizes[sizes >= MIN_LEVEL_SUBJECTS].nlargest(_MAX_LEVELS).index
    is_retained = codes.isin(retained_levels)
    is_pool_rare = len(np.unique(groups[~is_retained])) < MIN_LEVEL_SUBJECTS and len(retained_levels) > 0
    return codes.where(is_retained, retained_levels[0] if is_pool_rare else -1)


def build_categorical_confounder(name: str, labels: pd.Series, design: Design) -> Confounder:
    """Encode `labels` as indicators, and stratify the samples by them."""
    indicators = encode_indicators(labels)
    return Confounder(
        name,
        indicators,
        _factorise_pooling_singletons(labels),
        design.compute_association_p_value(indicators),
        minimum_p_value=np.exp(design.log_p_value_bound),
    )


def build_numeric_confounder(name: str, values: np.ndarray, design: Design) -> Confounder:
    """Encode `values` as a linear spline with knots at the tertiles, and stratify them by quantile."""
    series = pd.Series(values, dtype=float)
    winsorised = series.clip(*series.quantile([0.01, 0.99]))
    standardised = (winsorised - winsorised.mean()) / max(winsorised.std(), 1e-6)
    knots = standardised.quantile([1 / 3, 2 / 3]).to_numpy()
    hinge_terms = pd.DataFrame(build_hinge_basis(standardised.to_numpy(), knots) - knots)
    terms = pd.concat([standardised.to_frame(), hinge_terms], axis=1, ignore_index=True)
    spline_basis = terms.fillna(terms.mean()).fillna(0).to_numpy()

    n_strata = np.clip(series.count() // _SAMPLES_PER_STRATUM, 2, _MAX_STRATA)
    strata = np.ceil(series.rank(pct=True).fillna(0) * n_strata).to_numpy(int)

    # Weighted Bonferroni: two thirds of the level go to the linear term, and one third to the whole spline.
    linear_p_value = design.compute_association_p_value(spline_basis[:, :1])
    spline_p_value = design.compute_association_p_value(spline_basis)
    p_value = min(1, 1.5 * linear_p_value, 3 * spline_p_value)
    return Confounder(name, spline_basis, strata, p_value, minimum_p_value=np.exp(design.log_p_value_bound))

"""Basis expansions, which let a linear model fit a non-linear effect of a numeric variable."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


def build_hinge_basis(values: np.ndarray, knots: ArrayLike) -> np.ndarray:
    """Return `max(value, knot)`, of shape (n_samples, n_knots). A missing value gives a row of NaN.

    With an intercept and a linear column, these columns span the linear splines with those knots.
    """
    return np.maximum(values[:, None], knots)


def build_cubic_basis(values: np.ndarray) -> np.ndarray:
    """Return the standardised first three powers of the z-scores of `values`, with missing values at the mean."""
    series = pd.Series(values)
    z_scores = ((series - series.mean()) / series.std()).fillna(0).to_numpy()
    powers = z_scores[:, None] ** np.arange(1, 4)
    return (powers - powers.mean(axis=0)) / np.maximum(powers.std(axis=0), 1e-9)

"""Samples from a proportional-odds model, on which the answers of R's oracles were recorded."""

import numpy as np

LEVELS = np.array(["none", "mild", "moderate", "severe"])


def simulate_levels(n_samples=300):
    """Return two normal features and a binary one, the levels, and integer weights."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(n_samples, 2)), rng.random(n_samples) < 0.3])
    codes = np.searchsorted([-0.5, 0.3, 2], X @ [1, -0.5, 0.8] + rng.logistic(size=n_samples))
    return X, LEVELS[codes], rng.integers(1, 5, n_samples).astype(float)

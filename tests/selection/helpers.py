"""Data for the selectors' tests."""

import numpy as np


def make_classification_data(n_samples=200, n_features=100, n_informative=5, n_classes=2, seed=0):
    """Return standard normal features, whose first `n_informative` are shifted by 1 in class 0, and the classes."""
    y = np.arange(n_samples) % n_classes
    X = np.random.default_rng(seed).standard_normal((n_samples, n_features))
    X[:, :n_informative] += (y == 0)[:, None]
    return X, y

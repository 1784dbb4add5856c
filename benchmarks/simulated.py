"""Simulated cohorts whose signal is sparse or dense, and linear or not."""

import numpy as np
import pandas as pd

import polyomic as po

FEATURE_COUNTS = {"rna": 1500, "protein": 200, "mutation": 500, "useless": 800}
SIGNALS = ("sparse", "dense", "sparse, curved", "dense, curved")
ROLES = {
    "classes": {"outcome": "label"},
    "number": {"outcome": "number"},
    "survival": {"time": "time", "event": "event"},
}


def simulate_cohort(n_samples, signal, seed, strength=1.0, outcome="classes", age_effect=0.0, feature_divisor=1):
    """Simulate modules of 25 correlated features, with a signal in six features outside them, or in a third of them.

    The causal features are the same for every `seed`. `age_effect` is the coefficient of a covariate, and
    `feature_divisor` divides each view's number of features.
    """
    rng = np.random.default_rng(seed)
    views = {}
    causal_values = []
    for name, n_features in FEATURE_COUNTS.items():
        modules = rng.standard_normal((n_samples, n_features // 25 // feature_divisor), dtype=np.float32)
        values = 0.6 * np.repeat(modules, 25, axis=1)
        values += 0.8 * rng.standard_normal(values.shape, dtype=np.float32)
        values[:, :2] = rng.standard_normal((n_samples, 2))
        views[name] = pd.DataFrame(values > 1.3 if name == "mutation" else values)
        if name != "useless":
            causal_values.append(values[:, :2] if "sparse" in signal else modules[:, ::3])
    causal_values = np.hstack(causal_values)
    if "curved" in signal:
        causal_values = (np.maximum(causal_values, 0) - 0.4) / 0.58
        causal_values[:, 0] *= causal_values[:, 1]
    age = rng.standard_normal(n_samples)
    score = 2 * strength * causal_values.sum(axis=1) / causal_values.shape[1] ** 0.5 + age_effect * age
    event_time, censoring_time = rng.exponential(np.exp(-score / 2)), rng.exponential(1.5, n_samples)
    samples = {
        "label": score + rng.logistic(size=n_samples) > 0.5,
        "number": score + 2 * rng.standard_normal(n_samples),
        "age": age,
    }
    samples |= {"time": np.minimum(event_time, censoring_time), "event": event_time < censoring_time}
    return po.Cohort(views, pd.DataFrame(samples), covariates=["age"] if age_effect else [], **ROLES[outcome])

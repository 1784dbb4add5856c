"""Simulation of a multi-omics cohort with known markers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from polyomic.data.cohort import Cohort

_N_MARKERS_BY_VIEW = {"mrna": 12, "methylation": 8, "protein": 4, "metabolites": 0}
_N_FEATURES_BY_VIEW = {"mrna": 2000, "methylation": 1500, "protein": 150, "metabolites": 200}
_ABSENT_FRACTION_BY_VIEW = {"mrna": 0.0, "methylation": 0.1, "protein": 0.25, "metabolites": 0.1}
_MODULE_SIZE = 25
_PREVALENCE = 0.45


@dataclass(frozen=True)
class Simulation:
    """Views with samples in rows, the sample table, and the planted markers (`view`, `feature`)."""

    views: dict[str, pd.DataFrame]
    samples: pd.DataFrame
    markers: pd.DataFrame

    def cohort(self, **roles: Any) -> Cohort:
        """Return the data as a `Cohort` with the column `roles`, such as `outcome="label"`."""
        return Cohort(self.views, self.samples, **roles)


def simulate(n_samples: int = 200, *, effect: float = 0.8, random_state: int = 0) -> Simulation:
    """Simulate RNA counts, methylation beta values, protein intensities and uninformative metabolites.

    Features come in correlated modules. Samples lack whole views, and proteins have missing values.
    The outcomes are `label` (case or control), the number `severity`, and survival as `time` and `event`. All
    depend weakly on `age`, and on a latent disease state that shifts each marker by `effect`
    standard deviations between cases and controls.

    Parameters
    ----------
    n_samples : int
    effect : float
        0 gives views of pure noise.
    random_state : int

    Returns
    -------
    Simulation
        Its `views` are samples × features, `samples` has a row for each sample, and `markers` one for each planted
        marker. `cohort(**roles)` joins the first two.

    Examples
    --------
    >>> polyomic.simulate(60).views["mrna"].shape
    (60, 2000)
    """
    rng = np.random.default_rng(random_state)
    ids = pd.Index([f"S{number:04d}" for number in range(1, n_samples + 1)], name="sample_id")
    is_case = rng.random(n_samples) < _PREVALENCE
    disease_state = is_case - _PREVALENCE + rng.normal(0, 0.3, n_samples)
    views = {}
    markers = []
    for name, n_features in _N_FEATURES_BY_VIEW.items():
        features = pd.Index([f"{name}_{number:04d}" for number in range(1, n_features + 1)])
        marker_indices = np.sort(rng.choice(n_features, _N_MARKERS_BY_VIEW[name], replace=False))
        latent = _simulate_correlated_features(n_samples, n_features, rng)
        latent[:, marker_indices] += effect * np.outer(disease_state, rng.choice([-1, 1], len(marker_indices)))
        measurements = pd.DataFrame(_simulate_measurements(name, latent, rng), ids, features)
        views[name] = measurements[rng.random(n_samples) >= _ABSENT_FRACTION_BY_VIEW[name]]
        markers += [(name, feature) for feature in features[marker_indices]]
    samples = _simulate_sample_table(ids, is_case, disease_state, rng)
    return Simulation(views, samples, pd.DataFrame(markers, columns=["view", "feature"]))


def _simulate_correlated_features(n_samples: int, n_features: int, rng: np.random.Generator) -> np.ndarray:
    """Return standard normal features, each of which loads on the factor of one module."""
    modules = rng.standard_normal((n_samples, n_features // _MODULE_SIZE))
    loading = rng.uniform(0.2, 0.8, n_features)
    factors = modules[:, rng.integers(modules.shape[1], size=n_features)]
    return loading * factors + np.sqrt(1 - loading**2) * rng.standard_normal((n_samples, n_features))


def _simulate_measurements(view: str, latent: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Transform the standard normal `latent` values to the scale and distribution of the assay of `view`."""
    n_samples, n_features = latent.shape
    baseline = rng.standard_normal(n_features)
    if view == "mrna":
        log_library_size = rng.normal(0, 0.4, (n_samples, 1))
        return rng.poisson(np.exp(5 + 1.3 * baseline + 0.5 * latent + log_library_size))
    if view == "methylation":
        return expit(1.5 * baseline + 0.6 * latent).round(4)
    if view == "protein":
        intensity = np.exp(10 + 1.5 * baseline + 0.7 * latent).round(1)
        return np.where(rng.random(latent.shape) < 0.05, np.nan, intensity)
    return (8 + baseline + latent).round(3)


def _simulate_sample_table(
    ids: pd.Index, is_case: np.ndarray, disease_state: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    age = rng.normal(58 + 4 * is_case, 10).round()
    risk = 1.6 * disease_state + 0.03 * (age - 60)
    event_time = rng.exponential(1500 * np.exp(-risk))
    censoring_time = rng.uniform(200, 3000, len(ids))
    columns = {
        "label": np.where(is_case, "case", "control"),
        "severity": (20 + 5 * risk + rng.normal(0, 2, len(ids))).round(1),
        "time": np.ceil(np.minimum(event_time, censoring_time)),
        "event": (event_time <= censoring_time).astype(int),
        "age": age,
        "sex": rng.choice(["female", "male"], len(ids)),
    }
    return pd.DataFrame(columns, ids)

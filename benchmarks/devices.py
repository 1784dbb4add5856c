"""The networks' fitting time on a CUDA device against one core, including preprocessing and the inner folds."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from common import measure_seconds, print_tables
from threadpoolctl import threadpool_limits

import polyomic as po
from polyomic.registry import METHODS


def simulate_cohort(n_samples, n_features_per_view):
    rng = np.random.default_rng(0)
    y = np.arange(n_samples) % 2
    values = rng.standard_normal((2, n_samples, n_features_per_view), dtype=np.float32)
    values[:, :, :50] += 0.4 * y[:, None]
    return po.Cohort({"a": pd.DataFrame(values[0]), "b": pd.DataFrame(values[1])}, pd.DataFrame({"y": y}), outcome="y")


def time_on_devices(model_class, cohort, **parameters):
    seconds = {
        device: measure_seconds(partial(model_class(device=device, **parameters).fit, cohort))
        for device in ("cpu", "cuda")
    }
    return seconds | {"Times as fast": seconds["cpu"] / seconds["cuda"]}


def time_default_models():
    rows = {}
    for n_samples, n_features in ((150, 1000), (1500, 10_000), (8000, 1000)):
        cohort = simulate_cohort(n_samples, n_features)
        for model_class in (po.SDGCCA, po.AttentionMOI):
            rows[f"{model_class.__name__}, {n_samples:,} × {2 * n_features:,}"] = time_on_devices(model_class, cohort)
    return pd.DataFrame(rows).T


def time_paper_grid():
    """Time the SDGCCA paper's full grid search, at about the size of its data."""
    row = time_on_devices(po.SDGCCA, simulate_cohort(225, 18_000), **METHODS["sdgcca"].paper_grid)
    return pd.DataFrame({"225 × 36,000": row}).T


if __name__ == "__main__":
    torch.set_num_threads(1)
    po.SDGCCA(device="cuda").fit(simulate_cohort(60, 100))  # initialises the device outside the timings
    print(torch.cuda.get_device_name())
    with threadpool_limits(1):
        print_tables(defaults=time_default_models, paper_grid=time_paper_grid)

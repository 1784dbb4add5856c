"""The speed of the papers' methods against unoptimised baseline implementations, on one core.

Each `time_*` function returns the seconds of polyomic and of the baseline.
"""

from functools import cache

import numpy as np
import pandas as pd
import torch
from captum.attr import DeepLiftShap
from common import load_baselines, measure_seconds, print_tables
from threadpoolctl import threadpool_limits

import polyomic as po
from polyomic.models import make_model
from polyomic.predictor.node import sort_topologically
from polyomic.predictor.nodes.layers import ActivationNode
from polyomic.registry import METHODS
from polyomic.stats.ks_test import compute_ks_p_value


def simulate_paper_data(rng):
    """Return the views as arrays and as a cohort, and the labels, at the size of the SDGCCA paper's data."""
    y = rng.integers(2, size=225)
    views = [rng.standard_normal((225, n_features), dtype=np.float32) for n_features in (18_164, 19_353, 309)]
    for view in views:
        view[:, :50] += 0.5 * y[:, None]
    return views, po.Cohort({f"view{index}": pd.DataFrame(view) for index, view in enumerate(views)}), y


@cache
def measure_baseline_sdgcca():
    views, _, y = simulate_paper_data(np.random.default_rng(0))
    return measure_seconds(lambda: load_baselines()["sdgcca"](views, y, epochs=300))


def compare_sdgcca(model, rng):
    """Time 300 epochs at 225 × (18,164, 19,353, 309). Only polyomic's time includes preprocessing."""
    _, cohort, y = simulate_paper_data(rng)
    model.set_params(max_epochs=300, patience=None)
    return measure_seconds(lambda: model.fit(cohort, y), 3), measure_baseline_sdgcca()


def time_sdgcca(rng):
    """Time the same work as the baseline's: the paper's widths, and one update per epoch."""
    return compare_sdgcca(make_model("sdgcca_plain").set_params(losses="both"), rng)


def time_sdgcca_alternating(rng):
    """Time the paper's widths, and its two updates per epoch."""
    return compare_sdgcca(make_model("sdgcca_plain"), rng)


def time_sdgcca_default(rng):
    """Time the default network, which is narrower than the baseline."""
    return compare_sdgcca(make_model("sdgcca"), rng)


def time_sdgcca_grid(rng):
    """Time 30 epochs for each of the paper's 60 settings in five inner folds. The seconds are for one network."""
    views, cohort, y = simulate_paper_data(rng)
    seconds = measure_seconds(lambda: po.SDGCCA(**METHODS["sdgcca"].paper_grid | {"max_epochs": 30}).fit(cohort, y))
    train_views = [view[:180] for view in views]
    return seconds / 300, measure_seconds(lambda: load_baselines()["sdgcca"](train_views, y[:180], epochs=30))


def time_fsd(rng):
    """Time FSD at 300 × 20,000 with 500 shifted features. Each repeat starts without cached p-values."""
    y = rng.integers(2, size=300)
    values = rng.standard_normal((300, 20_000))
    values[:, :500] += 0.7 * y[:, None]
    selector = po.FSD()
    counts = []

    def fit_without_cache():
        compute_ks_p_value.cache_clear()
        selector.fit(values, y)

    seconds = measure_seconds(fit_without_cache, 3)
    baseline_seconds = measure_seconds(lambda: counts.extend(load_baselines()["fsd"](values, y, selector.subsets_)))
    np.testing.assert_array_equal(selector.counts_, counts)
    return seconds, baseline_seconds


def time_diablo(rng):
    """Time two components of 25 features, including preprocessing and the five calibration fits."""
    _, cohort, y = simulate_paper_data(rng)
    return measure_seconds(lambda: po.DIABLO(2, keep=25, design=0.1).fit(cohort, y), 5), np.nan


def time_deep_shap(rng):
    """Time Deep SHAP of 60 samples, for SDGCCA's leading unit of a view of 20,000 features, against captum."""
    y = rng.integers(2, size=285)
    cohort = po.Cohort({"a": pd.DataFrame(rng.standard_normal((285, 20_000)) + 0.05 * y[:, None])})
    model = po.SDGCCA(widths=(256, 64, 16), max_epochs=20, patience=None).fit(cohort[:225], y[:225])
    test_cohort = cohort[225:]
    layer_nodes = sort_topologically(model.predictor_.outputs["units"]["a"])[1:]
    explainer = DeepLiftShap(torch.nn.Sequential(*map(to_torch_module, layer_nodes)))

    def explain_with_captum():
        features = torch.tensor(model.preprocessor_.transform(test_cohort).views["a"].values)
        return explainer.attribute(features, torch.zeros(2, 20_000), target=0).detach()

    np.testing.assert_allclose(model.explain_units(test_cohort)["a"], explain_with_captum(), atol=1e-4)
    return measure_seconds(lambda: model.explain_units(test_cohort), 3), measure_seconds(explain_with_captum, 3)


def to_torch_module(node):
    if isinstance(node, ActivationNode):
        return torch.nn.Tanh()
    module = torch.nn.Linear(*node.weights[0].shape)
    module.weight.data = torch.tensor(node.weights[0].T)
    module.bias.data = torch.tensor(node.bias)
    return module


def compare_with_baselines():
    torch.set_num_threads(1)
    benchmarks = {
        "sdgcca": time_sdgcca,
        "sdgcca_in_turn": time_sdgcca_alternating,
        "sdgcca_default": time_sdgcca_default,
        "sdgcca_grid": time_sdgcca_grid,
        "fsd": time_fsd,
        "diablo": time_diablo,
        "explain": time_deep_shap,
    }
    with threadpool_limits(1):
        timings = {name: benchmark(np.random.default_rng(0)) for name, benchmark in benchmarks.items()}
    table = pd.DataFrame(timings, ["polyomic (s)", "baseline (s)"]).T
    return table.assign(ratio=(table["baseline (s)"] / table["polyomic (s)"]).map("{:.0f}".format, na_action="ignore"))


if __name__ == "__main__":
    print_tables(papers=compare_with_baselines)

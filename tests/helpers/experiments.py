"""Small designed experiments with known effects, for the tests of markers without cross-validation."""

import numpy as np
import pandas as pd

import polyomic as po

#: The first features are changed in the class "treated", and the next as many only in its genotype "mutant".
N_CHANGED = 20


def make_experiment_tables(group_size=3, labels=("control", "treated"), effect=3.0, interaction=0.0, seed=0):
    """Return a view of 200 features with a standard deviation of 0.3, and its samples."""
    samples = pd.DataFrame({"label": np.repeat(labels, group_size)})
    samples.index = [f"animal{index:02d}" for index in samples.index]
    samples["genotype"] = np.tile(np.resize(["mutant", "wild type"], group_size), len(labels))
    samples["donor"] = np.tile([f"donor{index}" for index in range(group_size)], len(labels))
    values = np.random.default_rng(seed).normal(0, 0.3, (len(samples), 200))
    is_treated = (samples["label"] == "treated").to_numpy()
    values[is_treated, :N_CHANGED] += effect * np.resize([1, -1], N_CHANGED)
    values[is_treated & (samples["genotype"] == "mutant"), N_CHANGED : 2 * N_CHANGED] += interaction
    view = pd.DataFrame(values.round(4), samples.index, [f"g{index:03d}" for index in range(200)])
    return view, samples


def make_experiment(group_size=3, group="none", **design):
    view, samples = make_experiment_tables(group_size, **design)
    return po.Cohort({"rna": view}, samples, outcome="label", group=group, traits=["genotype"])


def list_features(start, stop):
    return {f"g{index:03d}" for index in range(start, stop)}

"""Small cohorts and fast estimators for the tests."""

from inspect import isclass

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import polyomic as po
from polyomic.models import Model
from polyomic.predictor.computation import GraphEvaluator, make_input_reader
from polyomic.registry import get_supported_tasks
from polyomic.selection import Selector
from polyomic.stats.metrics import make_scorer
from tests.helpers.paths import SHARED

ROLES = {
    "classification": {"outcome": "label"},
    "regression": {"outcome": "number"},
    "survival": {"time": "time", "event": "event"},
}
#: Apart from `ROLES`, since the ordinal task has tests of its own. As text, these levels would sort otherwise.
ORDINAL_ROLES = {"outcome": "grade", "order": ["low", "mid", "high"]}
FAST_PARAMETERS = {
    "sdgcca": {"max_epochs": 12, "widths": (16, 8), "learning_rate": 3e-3},
    "attention_moi": {"max_epochs": 25, "learning_rate": 5e-3},
}
#: Of the features of `make_small_tables`, and of an array.
_GENE_SETS = {f"set{start}": [f"x{start}", *(f"rna{start + step:03d}" for step in range(12))] for start in (0, 12, 60)}
_EXPORTED = [getattr(po, name) for name in po.__all__]
MODELS = [item for item in _EXPORTED if isclass(item) and issubclass(item, Model)]
SELECTORS = [item for item in _EXPORTED if isclass(item) and issubclass(item, Selector)]


def pair_with_tasks(classes):
    """Return each estimator class paired with each task of `ROLES` that it supports."""
    return [(cls, task) for cls in classes for task in ROLES if task in get_supported_tasks(cls)]


def make_fast_estimator(cls, /, **parameters):
    """Return an estimator with few epochs, trees or steps, unless `parameters` override them."""
    defaults = {
        po.SDGCCA: FAST_PARAMETERS["sdgcca"],
        po.AttentionMOI: FAST_PARAMETERS["attention_moi"],
        po.GeneticAlgorithm: {"n_features": 8, "n_subsets": 10, "n_generations": 5},
        po.SimulatedAnnealing: {"n_features": 8, "n_steps": 60},
        po.DGCCA: FAST_PARAMETERS["sdgcca"] | {"n_components": 4},
        po.MOGONET: {
            "widths": (16, 8),
            "pretrain_epochs": 20,
            "max_epochs": 80,
            "n_features": 20,
            "k": 2,
            "learning_rate": 0.02,
        },
        po.MOANNA: {"max_epochs": 15, "learning_rate": 0.05},
        po.MLP: {"max_epochs": 40, "learning_rate": 3e-3},
        po.SMSPL: {"quota_step": 10},
        po.Forest: {"n_trees": 15, "min_samples_leaf": 2},
        po.XGBoost: {"n_rounds": 25, "max_depth": 2},
        po.Concatenated: {"estimator": Ridge(50)},
        po.RFE: {"n_trees": 10},
        po.PCA: {"n_components": 5},
        po.Pathways: {"gene_sets": _GENE_SETS, "min_genes": 1},
        po.Chain: {"steps": [po.FSD(), po.ANOVA(0.5)]},
    }
    return cls(**defaults.get(cls, {}) | parameters)


def make_small_tables(n=80, effect=1.0, seed=0):
    """Return two views, one with missing values and one with absent samples, and a table with every type of outcome."""
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"s{number:03d}" for number in range(n)], name="sample_id")
    state = rng.permutation(np.linspace(-1.7, 1.7, n))
    views = {}
    for name, width in (("rna", 120), ("cnv", 15)):
        values = rng.standard_normal((n, width))
        values[:, : width // 5] += effect * state[:, None]
        views[name] = pd.DataFrame(values.round(4), ids, [f"{name}{number:03d}" for number in range(width)])
    views["rna"] = views["rna"].mask(rng.random((n, 120)) < 0.02)
    views["cnv"] = views["cnv"][rng.random(n) < 0.85]
    event_time = rng.exponential(np.exp(-1.5 * state))
    censoring_time = rng.exponential(3, n)
    columns = {
        "label": np.where(state > 0.2, "case", "control"),
        "grade": np.array(["low", "mid", "high"])[np.digitize(state, [-0.6, 0.6])],
        "number": (10 + 2 * state + rng.normal(0, 0.5, n)).round(3),
        "time": np.ceil(100 * np.minimum(event_time, censoring_time)),
        "event": (event_time <= censoring_time).astype(int),
        "age": np.where(rng.random(n) < 0.1, np.nan, rng.normal(60, 10, n).round()),
        "sex": rng.choice(np.array(["f", "m", None]), n, p=[0.45, 0.45, 0.1]),
        "subject": [f"p{number // 2}" for number in range(n)],
        "fold": np.arange(n) // 2 % 4 + 1,
    }
    return views, pd.DataFrame(columns, ids)


def make_small_cohort(task="classification", n=80, effect=1.0, seed=0, **roles):
    return po.Cohort(*make_small_tables(n, effect, seed), **(ROLES | {"ordinal": ORDINAL_ROLES})[task] | roles)


def shuffle_tables(views, samples, seed=1):
    """Return the tables with their rows, columns and views permuted."""
    shuffled_views = {
        name: view.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
        for name, view in reversed(views.items())
    }
    return shuffled_views, samples.sample(frac=1, random_state=seed + 1)


def get_score(result, model, metric, column="value"):
    rows = result.scores.query("model == @model and metric == @metric")
    return rows[column].item()


def compute_model_metrics(model, cohort):
    link = model.predictor_.link
    scorer = make_scorer(link, cohort.y)
    return scorer.compute_metric_values(scorer.build_prediction_table(cohort.y, link, model.raw_scores(cohort)))


def evaluate_node(node, cohort):
    return GraphEvaluator(make_input_reader(cohort), len(cohort))(node).values


def compute_cohort_markers(cohort):
    """Return a study's marker table, without fitting a model."""
    return po.find_markers(cohort, jobs=1).markers.set_index(["view", "feature"])


def read_shared_cohort(name, **roles):
    directory = SHARED / "cohorts" / name
    views = {path.name.split(".")[0]: path for path in sorted(directory.glob("*.tsv.gz"))}
    return po.read_cohort(views, directory / "samples.csv", **roles)


def read_breast_tables(part, names=("mrna", "mirna"), case="three_class"):
    """Return the views and labels of mixOmics' training or test samples."""
    directory = SHARED / "oracles" / "diablo"
    samples = pd.read_csv(directory / f"{part}_labels.csv", index_col=0)
    samples = samples if case == "three_class" else samples[samples["label"] != "Basal"]
    paths = {name: directory / f"{part}_{name}.csv" for name in names}
    return {
        name: pd.read_csv(path, index_col=0).loc[samples.index] for name, path in paths.items() if path.exists()
    }, samples


def make_factor_views(factors, is_active, widths, absent=0.0, seed=0):
    """Return views v0, v1 and so on. `factors` is samples × factors, and `is_active` is factors × views."""
    rng = np.random.default_rng(1000 + seed)
    ids = [f"s{number:04d}" for number in range(len(factors))]
    views = {}
    for number, width in enumerate(widths):
        signal = 0.5 * factors * is_active[:, number] @ rng.standard_normal((len(is_active), width))
        views[f"v{number}"] = pd.DataFrame(signal + rng.standard_normal(signal.shape), ids)[
            rng.random(len(ids)) >= absent
        ]
    return views

"""The speed of each operation against its usual implementation elsewhere, with the same search, on one core."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import shap
import torch
from common import measure_processor_seconds, print_tables
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFE, SelectPercentile
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import polyomic as po

SHAPES = ((100, 1000), (300, 10_000))


def make_reference_pipeline(*steps):
    return make_pipeline(SimpleImputer(), StandardScaler(), *steps)


def list_operations(n_samples, n_features):
    """Yield each operation's name, a function that runs it in polyomic, and one that runs the reference."""
    rng = np.random.default_rng(1)
    y = rng.integers(2, size=n_samples)
    X = rng.standard_normal((n_samples, n_features), dtype=np.float32)
    X[:, :50] += 0.5 * y[:, None]
    frame = pd.DataFrame(X).add_prefix("s", axis=0).add_prefix("f", axis=1)
    cohort = po.Cohort({"view": frame})
    logistic = make_reference_pipeline(LogisticRegressionCV(alphas=11))
    screen = SelectPercentile(percentile=100 * 1000 / n_features)
    booster = XGBClassifier(n_estimators=120, learning_rate=0.1, max_bin=16, colsample_bytree=0.3, n_jobs=1)
    network = MLPClassifier((128, 32), early_stopping=True)
    models = {
        "linear": (po.Linear(), logistic),
        "svm": (
            po.SVM(),
            make_reference_pipeline(GridSearchCV(SVC(), {"kernel": ["linear", "rbf"], "C": [0.3, 3, 30]})),
        ),
        "forest": (
            po.Forest(),
            make_reference_pipeline(GridSearchCV(RandomForestClassifier(60), {"min_samples_leaf": [1, 8]})),
        ),
        "xgboost": (
            po.XGBoost(),
            make_reference_pipeline(GridSearchCV(make_pipeline(screen, booster), {"xgbclassifier__max_depth": [1, 3]})),
        ),
        "mlp": (po.MLP(), make_reference_pipeline(GridSearchCV(network, {"learning_rate_init": [1e-4, 1e-3]}))),
    }
    for name, (model, reference) in models.items():
        yield name, partial(model.fit, cohort, y), partial(reference.fit, X, y)
    selectors = {
        "anova": (po.ANOVA(), SelectPercentile(percentile=30)),
        "lasso": (po.Lasso(), LassoCV(eps=0.05, alphas=15, cv=3)),
        "pca": (po.PCA(), PCA(50)),
        "rfe": (po.RFE(), RFE(RandomForestClassifier(50), n_features_to_select=0.1, step=0.25)),
    }
    for name, (selector, reference) in selectors.items():
        yield name, partial(selector.fit, X, y), partial(make_reference_pipeline(reference).fit, X, y)

    # The caller has run the operations above by now, so the models are fitted.
    forest = models["forest"][0]
    reference_forest = RandomForestClassifier(300, min_samples_leaf=forest.best_params_["min_samples_leaf"]).fit(X, y)
    yield (
        "tree SHAP",
        lambda: forest.explain(cohort[:60]),
        lambda: shap.TreeExplainer(reference_forest).shap_values(X[:60]),
    )
    linear = models["linear"][0]
    yield "predict in Python", partial(linear.predict_proba, cohort), partial(logistic.predict_proba, X)


def measure_stable_seconds(function):
    """Return the processor seconds of `function`, as a median of repeats if it is fast enough for warm-up to matter."""
    first_seconds = measure_processor_seconds(function)
    if first_seconds > 1.5:
        return first_seconds
    return measure_processor_seconds(function, 2 if first_seconds > 0.2 else 7)


def compare_with_libraries():
    columns = {}
    torch.set_num_threads(1)
    for shape in SHAPES:
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            timings = {
                name: {"polyomic": measure_stable_seconds(function), "reference": measure_stable_seconds(reference)}
                for name, function, reference in list_operations(*shape)
            }
        table = pd.DataFrame(timings).T
        columns[f"{shape[0]} × {shape[1]:,}, seconds"] = table["polyomic"].map("{:.2g}".format)
        columns[f"times as fast at {shape[1]:,}"] = (table["reference"] / table["polyomic"]).map("{:.1f}".format)
    return pd.DataFrame(columns)


if __name__ == "__main__":
    print_tables(libraries=compare_with_libraries)

"""The suite's peer methods: R's glmnet and ranger, and XGBoost.

Each runner returns the test scores, of shape (n_samples, n_outputs), and the seconds of fitting and predicting.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

import polyomic as po
from polyomic.data.outcome import get_time_and_event
from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.stats.splitting import assign_folds
from polyomic.stats.tasks import make_task

_XGBOOST_PARAMETERS = {
    "max_depth": 3,
    "eta": 0.05,
    "subsample": 0.8,
    "colsample_bytree": 0.3,
    "max_bin": 32,
    "nthread": 1,
}
_N_ROUNDS = 200


def build_feature_matrices(train: po.Cohort, test: po.Cohort) -> list[np.ndarray]:
    """Return the training and test matrices: any covariates, then the views as preprocessed for polyomic's models."""
    preprocessor = po.Preprocessor().fit(train)
    encode_covariates = _fit_covariate_encoder(train)
    matrices = []
    for cohort in (train, test):
        view_values = [view.values for view in preprocessor.transform(cohort).views.values()]
        matrices.append(np.hstack([encode_covariates(cohort.covariates), *view_values]))
    return matrices


def _fit_covariate_encoder(train: po.Cohort) -> CovariateNode:
    return CovariateNode.fit(train.covariates).scale_hinge_terms(0)


def build_outcome_table(train: po.Cohort) -> pd.DataFrame:
    """Return the outcome, in which `y` is the class index, the numeric value or the follow-up time."""
    if train.task == "survival":
        return pd.DataFrame(dict(zip(("y", "event"), get_time_and_event(train.y), strict=True)))
    if train.task == "classification":
        return pd.DataFrame({"y": np.unique(train.y, return_inverse=True)[1]})
    return pd.DataFrame({"y": train.y})


def run_r_peer(peer: str, train: po.Cohort, test: po.Cohort, timeout: float | None = None) -> tuple[np.ndarray, float]:
    """Run "glmnet" or "ranger" through `suite_peers.R`."""
    fold_ids = assign_folds(make_task(train.y).assign_strata(train.y), train.groups, 5, np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        np.vstack(build_feature_matrices(train, test), dtype=np.float32).tofile(directory / "x")
        build_outcome_table(train).assign(fold=fold_ids + 1).to_csv(directory / "y.csv", index=False)
        command = [
            "Rscript",
            Path(__file__).with_suffix(".R"),
            peer,
            train.task,
            str(len(test)),
            str(_fit_covariate_encoder(train).n_columns),
        ]
        seconds = float(subprocess.check_output(command, cwd=directory, timeout=timeout))
        return pd.read_csv(directory / "scores.csv").to_numpy(), seconds


def run_xgboost(train: po.Cohort, test: po.Cohort) -> tuple[np.ndarray, float]:
    train_features, test_features = build_feature_matrices(train, test)
    table = build_outcome_table(train)
    label = table["y"]
    objective = {"objective": "reg:squarederror"}
    if train.task == "survival":
        # XGBoost marks a censored time by a negative sign, so no time may be 0.
        label = (1 + label) * np.where(table["event"], 1, -1)
        objective = {"objective": "survival:cox"}
    elif train.task == "classification":
        multiclass_objective = {"objective": "multi:softprob", "num_class": label.nunique()}
        objective = multiclass_objective if label.nunique() > 2 else {"objective": "binary:logistic"}
    start = time.process_time()
    matrix = xgboost.QuantileDMatrix(train_features, label, max_bin=_XGBOOST_PARAMETERS["max_bin"], nthread=1)
    scores = xgboost.train(_XGBOOST_PARAMETERS | objective, matrix, _N_ROUNDS).inplace_predict(test_features)
    return scores.reshape(len(test_features), -1), time.process_time() - start

"""The scripts in `examples/` run, and its R script predicts as Python does."""

import io
import runpy
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from tests.helpers.cohorts import ROLES, make_fast_estimator, make_small_tables
from tests.helpers.paths import PROJECT_ROOT

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")]

EXAMPLES = PROJECT_ROOT / "examples"
NETWORKS = ("sdgcca_plain", "attention_moi_plain", "sdgcca_no_corr", "sdgcca_no_ce", "dgcca", "mogonet", "moanna")
#: With their defaults, the papers' hundreds of fits would take minutes.
SHORT_TRAINING = {name: {"max_epochs": 15} for name in NETWORKS} | {
    "forest": {"n_trees": 5},
    "xgboost": {"n_rounds": 5},
    "mlp": {"max_epochs": 30, "learning_rate": 0.01},
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*_paper.py")), ids=lambda path: path.name)
def test_paper_example_fits_every_model(path, tmp_path, monkeypatch):
    monkeypatch.setattr(po, "run", partial(po.run, parameters=SHORT_TRAINING), raising=False)
    views, samples = make_small_tables(120)
    for name, view in views.items():
        view.iloc[:, :12].T.to_csv(tmp_path / f"{name}.tsv.gz", sep="\t")
    samples.to_csv(tmp_path / "samples.csv")
    monkeypatch.setattr(sys, "argv", [path.name, str(tmp_path), "--folds=2", f"--out={tmp_path / 'out'}"])

    scores = runpy.run_path(str(path))["comparison"].scores

    assert set(scores["status"]) == {"ok"}
    assert scores.at[0, "value"] > 0.7
    assert len(list(tmp_path.glob("out/*/report.html"))) == 2


@pytest.mark.parametrize(
    ("script", "n_cohorts", "output_table"),
    [
        ("prognosis", 1, "sites/sites.csv"),
        ("diagnosis", 2, "panel/decisions.csv"),
        ("repeated_visits", 2, "validation/scores.csv"),
    ],
)
def test_clinical_example_finds_signal(script, n_cohorts, output_table, tmp_path, monkeypatch):
    directories = [tmp_path / str(seed) for seed in range(n_cohorts)]
    for seed, directory in enumerate(directories):
        views, samples = make_small_tables(60, seed=seed)
        directory.mkdir()
        views["rna"].iloc[:, :8].T.to_csv(directory / "rna.tsv.gz", sep="\t")
        samples = samples.assign(time=20 * samples["time"], stage=["I", "II"] * 30)
        column_names = {"time": "time_days", "number": "value", "fold": "site"}
        samples.rename(columns=column_names).to_csv(directory / "samples.csv")
    monkeypatch.setattr(sys, "argv", [script, *map(str, directories), "--models=panel", f"--out={tmp_path / 'out'}"])

    runpy.run_path(str(EXAMPLES / f"{script}.py"))

    assert pd.read_csv(tmp_path / "out" / output_table).at[0, "value"] > 0.6


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
@pytest.mark.parametrize(
    ("model_class", "task"),
    [(po.Fusion, "survival"), (po.Panel, "regression"), (po.AttentionMOI, "regression"), (po.SMSPL, "classification")],
)
def test_r_script_matches_python_predictions(model_class, task, tmp_path):
    if subprocess.run(["Rscript", "-e", "library(jsonlite)"], capture_output=True).returncode:
        pytest.skip("jsonlite is not installed")
    views, samples = make_small_tables()
    abundances = np.exp(views["rna"].fillna(0) + np.linspace(1, 6, 120))
    views |= {
        "counts": abundances.round(),
        "log_counts": np.log2(abundances.round() + 1),
        "intensities": 1e4 * abundances.where(abundances > 3, 0),
        "proportions": abundances.div(abundances.sum(axis=1), axis=0),
        "beta": 1 / (1 + np.exp(views["cnv"])),
    }
    cohort = po.Cohort(views, samples, covariates=["age", "sex"], batch={"rna": "fold"}, **ROLES[task])
    model = make_fast_estimator(model_class).fit(cohort[:60])
    po.save(model, tmp_path / "model.polyomic")
    for name, table in (views | {"samples": samples}).items():
        table.to_csv(tmp_path / f"{name}.csv")
    view_arguments = [f"{name}={name}.csv" for name in views]
    command = ["Rscript", EXAMPLES / "predict.R", "model.polyomic", "samples.csv", *view_arguments]

    actual = pd.read_csv(io.StringIO(subprocess.check_output(command, cwd=tmp_path, text=True)), index_col=0)

    assert_allclose(actual, po.predict(model, cohort).predictions[actual.columns], atol=1e-4)

"""What a saved study records: the settings that repeat it, and no sample ID in its report."""

import html
import json
import re
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.stats.tasks import make_task
from polyomic.study.config import make_study_config
from polyomic.study.evaluation.candidates import make_model_specs
from tests.helpers.cohorts import make_small_tables

INPUT_OPTIONS = "--view cnv=cnv.csv --outcome label"
FAST_OPTIONS = "--models linear --no-markers --folds 2 --jobs 1"
pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")


@pytest.fixture
def run_cli(files, monkeypatch):
    monkeypatch.chdir(files)
    return lambda command: CliRunner().invoke(app, command, catch_exceptions=False)


def run_study(models):
    cohort = po.read_cohort({"cnv": "cnv.csv"}, "samples.csv", outcome="label")
    return po.run(cohort, models=models, folds=2, markers=False, jobs=1)


@pytest.mark.slow
def test_study_file_repeats_estimator_parameters(run_cli):
    stack = po.Fusion([po.Linear("l1", selector=po.ANOVA(0.3)), po.DIABLO(1, keep={"cnv": 3})])
    run_study({"linear": po.Linear("l1"), "stack": stack, "few": po.Panel(2)}).save("first")
    assert run_cli("run first/study.toml --out second").exit_code == 0
    assert Path("second/predictions.csv").read_text() == Path("first/predictions.csv").read_text()
    recorded = tomllib.loads(Path("first/study.toml").read_text())["parameters"]["linear"]
    assert recorded == {"estimator": "Linear", "norm": "l1"}


@pytest.mark.slow
def test_study_file_refuses_to_repeat_custom_estimator(run_cli):
    run_study({"linear": LogisticRegression()}).save("first")
    assert "a study file cannot hold" in run_cli("run first/study.toml --out second").stderr


@pytest.mark.slow
@pytest.mark.parametrize("moved", ["project", "project/results/first"])
def test_study_file_finds_inputs_after_directory_is_moved(run_cli, moved):
    Path("project/data").mkdir(parents=True)
    for name in ("cnv.csv", "samples.csv"):
        shutil.move(name, "project/data")
    files = "--view cnv=project/data/cnv.csv --samples project/data/samples.csv --outcome label"
    run_cli(f"run {files} {FAST_OPTIONS} --out project/results/first")
    shutil.move(moved, "moved_to")
    assert run_cli(f"check {next(Path('moved_to').rglob('study.toml'))}").exit_code == 0


def test_all_models_skips_model_that_cannot_be_imported(run_cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "polyomic.models.xgboost", raising=False)
    monkeypatch.setitem(sys.modules, "xgboost", None)
    specs, notes = make_model_specs(
        make_study_config({"models": "all"}), {}, make_task(np.arange(9) % 2), ["a", "b"], 9
    )
    assert len({spec.model for spec in specs if spec.views is None}) == 17
    assert notes[0].startswith("Left out the model xgboost: its library cannot be imported")
    assert "cannot be imported" in run_cli(f"run {INPUT_OPTIONS} --samples samples.csv --models xgboost --out x").stderr


@pytest.mark.slow
def test_reports_omit_sample_ids_that_notes_list(tmp_path):
    views, samples = make_small_tables()
    views["rna"] = views["rna"].rename({"s001": "S001", "s002": "unknown77"})
    for view in views.values():
        view.loc["s004"] = view.iloc[10]
    samples.loc["s003", "label"] = None
    cohort = po.Cohort(views, samples.drop(columns="subject"), outcome="label")
    result = po.run(cohort, models="linear", folds=2, jobs=1)
    result.save(tmp_path / "study")
    po.predict(result.model, cohort).save(tmp_path / "next")
    notes = json.loads((tmp_path / "study" / "summary.json").read_text())["notes"]
    by_topic = {note["topic"]: note["samples"] for note in notes if note["samples"]}
    assert by_topic == {"respelled": ["S001 as s001"], "unmatched": ["unknown77"], "left out": ["s003"]}
    assert any("s004" in flag for flag in result.check.flags)
    for page in tmp_path.glob("*/report.html"):
        tokens = set(re.findall(r"[\w+/]+", html.unescape(page.read_text()).lower()))
        assert not tokens & {*samples.index, "unknown77"}


def test_cohort_detects_censoring_column_with_apostrophe_in_name():
    views, samples = make_small_tables()
    with pytest.raises(po.InputError, match=r"event.value"):
        po.Cohort(
            views, samples.rename(columns={"event": "patient's censored"}), time="time", event="patient's censored"
        )

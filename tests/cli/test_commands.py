"""The command `run`."""

import tomllib

import pandas as pd
import pytest
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.study import saving, workflow
from polyomic.study.result import STUDY_OUTPUT_FILES
from tests.helpers.cohorts import make_small_tables

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")


@pytest.fixture
def invoke_run(files, monkeypatch):
    monkeypatch.chdir(files)
    tables = "--view rna=rna.tsv.gz --view cnv=cnv.csv --samples samples.csv"

    def invoke(options="--outcome label", tables=tables):
        return CliRunner().invoke(
            app, f"run {tables} --models linear --jobs 1 --out out {options}", catch_exceptions=False
        )

    return invoke


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "metric", "columns"),
    [
        ("--outcome label --positive case", "auc", "truth prediction p_case p_control decision cutoff"),
        ("--outcome grade", "auc", "truth prediction p_high p_low p_mid"),
        ("--outcome number --group subject --repeats 2", "r2", "truth prediction low high"),
        (
            "--time time --event event --covariates age,sex",
            "c_index",
            "time event risk p_event risk_group decision cutoff",
        ),
        (
            "--time time --event event --survival-groups 50 --select fsd",
            "auc",
            "truth prediction p_long p_short decision cutoff",
        ),
    ],
)
def test_run_writes_tables_and_report(invoke_run, files, options, metric, columns):
    invocation = invoke_run(f"{options} --folds 3")
    assert invocation.exit_code == 0
    assert "report.html" in invocation.stdout
    assert "rna: read" in invocation.stderr
    assert "\nNext: " in invocation.stdout
    assert len(invocation.output.splitlines()) <= 24
    assert (
        {"scores.csv", "predictions.csv", "study.toml"}
        < set(read_files(files / "out"))
        < {*STUDY_OUTPUT_FILES, ".polyomic.json"}
    )
    scores, predictions = pd.read_csv("out/scores.csv"), pd.read_csv("out/predictions.csv")
    assert scores.columns[:6].tolist() == ["model", "selector", "metric", "value", "low", "high"]
    assert scores["model"].unique().tolist() == ["linear", "covariates", "view:cnv", "view:rna"]
    assert scores.at[0, "metric"] == metric
    assert scores.at[0, "low"] <= scores.at[0, "value"] <= scores.at[0, "high"]
    assert [name for name in predictions if "survival_" not in name] == [
        "sample_id",
        "model",
        "selector",
        "repeat",
        "fold",
        *columns.split(),
    ]
    report = (files / "out" / "report.html").read_text()
    assert report.count("<svg") >= 5
    assert f"{scores.at[0, 'value']:.3f}" in report
    assert "predicted better than chance" in report


@pytest.mark.slow
def test_run_repeats_study_file_from_other_directory(invoke_run, files, monkeypatch, tmp_path_factory):
    invoke_run("--outcome label --folds fold --covariates age --seed 3 --kind cnv=none")
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    assert invoke_run("--out again", tables=str(files / "out" / "study.toml")).exit_code == 0
    assert pd.read_csv("again/predictions.csv").equals(pd.read_csv(files / "out" / "predictions.csv"))

    (files / "samples.csv").write_text((files / "samples.csv").read_text() + "\n")
    invocation = invoke_run("--time time --event event --folds 3", tables=str(files / "out" / "study.toml"))
    assert "samples.csv differs from the file" in invocation.stderr
    with open("out/study.toml", "rb") as file:
        settings = tomllib.load(file)
    assert (settings["task"], settings["seed"], settings["folds"]) == ("survival", 3, 3)


@pytest.mark.slow
def test_run_matches_python_function(invoke_run, files):
    invoke_run()
    cohort = po.read_cohort({"rna": "rna.tsv.gz", "cnv": "cnv.csv"}, samples="samples.csv", outcome="label")
    po.run(cohort, models=["linear"], jobs=1).save("python")
    for name in ("scores.csv", "predictions.csv", "study.toml"):
        assert read_files(files / "python")[name] == read_files(files / "out")[name]
    assert po.run(cohort[:60], models=["linear"], markers=False, jobs=1).study.views == {}


@pytest.mark.slow
def test_run_excludes_sample_without_fold(invoke_run):
    samples = make_small_tables()[1]
    samples.assign(fold=samples["fold"].mask(samples.index == "s005")).to_csv("samples.csv")
    assert "Left out 1 sample with no fold: 's005'" in invoke_run("--outcome label --folds fold").stderr
    assert pd.read_csv("out/predictions.csv")["sample_id"].nunique() == 79


@pytest.mark.parametrize(
    ("options", "expected_phrases"),
    [
        ("--outcome lable", ["samples.csv", "'lable'", "Did you mean 'label'"]),
        ("--outcome rare --group none --folds 5", ["samples.csv", "class 'odd' has 2 samples", "--classes"]),
        ("--outcome rare", ["class 'odd' has 1 group", "--group none"]),
        ("--outcome rare --folds fold", ["samples.csv", "class 'odd' has only", "--classes"]),
        ("--outcome label --folds label", ["samples.csv", "0 samples to train"]),
        ("--outcome label --folds subject --group fold", ["split the group"]),
        ("--outcome label --folds sample_id", ["Only 0 of the 80 folds"]),
        ("--outcome label --folds fold --repeats 2", ["--repeats"]),
        ("--outcome label --folds 1", ["at least 2 folds"]),
        ("--outcome label --positive yes", ["'yes'", "'case', 'control'"]),
        ("--outcome label --models fusoin", ["Did you mean 'fusion'"]),
        ("--outcome label --select fsd+", ["no selector"]),
        ("--outcome label --kind rna=counts", ["negative values"]),
        ("--outcome label --view x=absent.csv", ["absent.csv", "No such file"]),
        ("--outcome label --view x=other_ids.csv", ["other_ids.csv", "'t1'", "'s000'", "alike"]),
        ("--outcome label --view x=text.csv", ["text.csv", "'low'", "--layout x.missing=low"]),
        ("--outcome label --view x=cut.tsv.gz", ["cut.tsv.gz", "cut off", "again"]),
        ("--outcome label --view cnv.csv", ["NAME=PATH"]),
        ("--outcome label --view cnv=cnv.csv", ["'cnv' twice"]),
        ("--outcome label --out samples.csv", ["Cannot write to samples.csv"]),
        ("", ["--outcome"]),
        ("typo.toml", ["typo.toml", "Did you mean 'outcome'"]),
        ("broken.toml", ["broken.toml", "not valid TOML"]),
        ("parameters.toml --models sdgcca", ["max_epochs", "integer"]),
    ],
)
def test_run_exits_2_before_fitting_on_invalid_input(invoke_run, files, monkeypatch, options, expected_phrases):
    monkeypatch.delattr(workflow, "fit_all_models")
    samples = make_small_tables()[1]
    samples.assign(rare=["odd", "odd", *samples["label"][2:]]).to_csv("samples.csv")
    (files / "other_ids.csv").write_text("gene,t1,t2\nx,1,2\n")
    (files / "text.csv").write_text("gene,s001,s002\nx,1,low\n")
    (files / "cut.tsv.gz").write_bytes((files / "rna.tsv.gz").read_bytes()[:9000])
    (files / "typo.toml").write_text("outcom = 'label'")
    (files / "broken.toml").write_text("outcome = label")
    (files / "parameters.toml").write_text("outcome = 'label'\n[parameters.sdgcca]\nmax_epochs = 'many'")
    invocation = invoke_run(options)
    assert invocation.exit_code == 2
    assert invocation.stderr.count("\n") == 1
    assert [phrase for phrase in expected_phrases if phrase not in invocation.stderr] == []
    assert not (files / "out").exists()


@pytest.mark.slow
def test_run_replaces_result_only_with_overwrite_and_atomically(invoke_run, files, monkeypatch):
    invoke_run()
    (files / "out" / "user.txt").write_text("keep")
    expected_files = read_files(files / "out")
    assert "--overwrite" in invoke_run("--outcome grade").stderr

    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(saving, "write_study_config", raise_disk_full)
        assert "No space left" in invoke_run("--outcome grade --overwrite").stderr
        assert invoke_run("--outcome grade --out new").exit_code == 2
    assert read_files(files / "out") == expected_files
    assert [path.name for path in files.iterdir() if path.is_dir() and read_files(path)] == ["out"]

    assert invoke_run("--outcome grade --overwrite").exit_code == 0
    assert read_files(files / "out")["user.txt"] == b"keep"
    assert b"p_mid" in read_files(files / "out")["predictions.csv"]

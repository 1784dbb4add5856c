"""Which files a command may replace."""

import shutil
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.findings.output_directory import OutputDirectory
from tests.helpers.paths import FIXTURES

INPUT_OPTIONS = "--view cnv=cnv.csv --outcome label"
FAST_OPTIONS = "--models linear --no-markers --folds 2 --jobs 1"
pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")


@pytest.fixture
def run_cli(files, monkeypatch):
    monkeypatch.chdir(files)
    return lambda command: CliRunner().invoke(app, command, catch_exceptions=False)


def read_all_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("samples", "expected"), [("clusters.csv", "name of an output"), ("samples.csv", "did not write")]
)
def test_run_refuses_to_replace_input_or_user_file(run_cli, samples, expected):
    shutil.copy("samples.csv", "clusters.csv")
    before = read_all_files(".")
    assert expected in run_cli(f"run {INPUT_OPTIONS} --samples {samples} {FAST_OPTIONS} --out . --overwrite").stderr
    assert read_all_files(".") == before


@pytest.mark.slow
def test_prediction_and_study_refuse_to_replace_each_other(run_cli):
    run_cli(f"run {INPUT_OPTIONS} --samples samples.csv {FAST_OPTIONS} --out study")
    predict = "predict study/model.polyomic --view cnv=cnv.csv --overwrite"
    assert run_cli(f"{predict} --samples samples.csv --out next").exit_code == 0
    before = read_all_files(".")
    assert run_cli(f"{predict} --out study").exit_code == 2
    assert run_cli("run study/study.toml --out next --overwrite").exit_code == 2
    assert run_cli(f"{predict} --samples next/predictions.csv --out next").exit_code == 2
    assert read_all_files(".") == before
    assert run_cli(f"{predict} --out next").exit_code == 0
    assert {path.name for path in read_all_files("next")} == {"predictions.csv", "report.html", ".polyomic.json"}


@pytest.mark.slow
def test_run_keeps_user_study_file_and_replaces_generated_one(run_cli):
    user_config = '# Mine\nsamples = "samples.csv"\noutcome = "label"\nviews = {cnv = "cnv.csv"}\n'
    Path("study.toml").write_text(user_config)
    for _ in range(2):
        assert run_cli(f"run study.toml {FAST_OPTIONS} --out . --overwrite").exit_code == 0
    assert Path("study.toml").read_text() == user_config
    run_cli("run study_as_run.toml --out again")
    assert run_cli("run again/study.toml --seed 7 --out again --overwrite").exit_code == 0
    assert "seed = 7" in Path("again/study.toml").read_text()


@pytest.mark.slow
def test_overwrite_replaces_format_1_result_but_keeps_edited_table(run_cli):
    shutil.copytree(FIXTURES / "format1_result", "old")
    command = f"run {INPUT_OPTIONS} --samples samples.csv {FAST_OPTIONS} --out old --overwrite"
    assert run_cli(f"{command} --markers").exit_code == 0
    assert not Path("old/time_roc.csv").exists()
    Path("old/markers.csv").write_text("with my remarks")
    assert run_cli(command).exit_code == 0
    assert Path("old/markers.csv").read_text() == "with my remarks"
    assert not Path("old/panels.csv").exists()


def test_stage_files_can_be_repeated_after_interrupted_commit(tmp_path, monkeypatch):
    def write_files():
        with OutputDirectory(tmp_path, "run", overwrite=False).stage_files() as stage:
            for name in "ab":
                (stage / name).write_text(name)

    original_replace = Path.replace
    with monkeypatch.context() as patch:
        patch.setattr(
            Path, "replace", lambda path, target: sys.exit() if path.name == "b" else original_replace(path, target)
        )
        with pytest.raises(SystemExit):
            write_files()
    write_files()
    assert (tmp_path / "b").read_text() == "b"
    with pytest.raises(po.InputError, match="overwrite"):
        write_files()

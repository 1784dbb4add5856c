"""The package installs and runs outside the checkout, with the test environment's dependencies."""

import os
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers.paths import PROJECT_ROOT

run_command = partial(subprocess.run, check=True, capture_output=True, text=True)


def run_pip(command, *arguments):
    run_command([sys.executable, "-m", "pip", command, "--no-deps", "--no-build-isolation", "--no-index", *arguments])


def test_minimum_versions_equal_pinned_versions():
    project = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        requirement
        for name, extra in project["optional-dependencies"].items()
        if name != "dev"
        for requirement in extra
    ]
    pins = set((PROJECT_ROOT / "requirements.txt").read_text().lower().replace("_", "-").split())
    assert {
        requirement.replace(">=", "==").partition(",")[0] for requirement in project["dependencies"] + extras
    } <= pins


def list_package_files(directory):
    return {path.relative_to(directory) for path in directory.rglob("*.*") if path.suffix != ".pyc"}


@pytest.mark.slow
def test_wheel_demo_finds_signal_only_in_informative_views(tmp_path):
    run_pip("wheel", "--wheel-dir", tmp_path, PROJECT_ROOT)
    run_pip("install", "--target", tmp_path / "site", *tmp_path.glob("*.whl"))
    assert list_package_files(tmp_path / "site" / "polyomic") == list_package_files(PROJECT_ROOT / "src" / "polyomic")
    run_installed = partial(run_command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert str(tmp_path) in run_installed([sys.executable, "-c", "import polyomic; print(polyomic.__file__)"]).stdout
    process = run_installed([tmp_path / "site" / "bin" / "polyomic", "demo", "--jobs", "1"])
    assert process.stdout.splitlines()[-1] == f"Report: {Path('polyomic-demo', 'report.html')}"
    directory = tmp_path / "polyomic-demo"
    auc = pd.read_csv(directory / "scores.csv").query("metric == 'auc'").set_index("model")["value"]
    assert auc["fusion"] > 0.85
    assert auc["view:metabolites"] < auc["covariates"] + 0.03
    assert len(pd.read_csv(directory / "true_markers.csv")) == 24
    assert 'mrna = "mrna.csv"' in (directory / "study.toml").read_text()


@pytest.mark.skipif(not (PROJECT_ROOT / ".git").exists(), reason="not a git checkout")
@pytest.mark.slow
def test_git_install_includes_command_and_templates(tmp_path):
    run_pip("install", "--target", tmp_path, f"git+{PROJECT_ROOT.as_uri()}")
    assert (
        "demo"
        in run_command([tmp_path / "bin" / "polyomic", "--help"], env=os.environ | {"PYTHONPATH": str(tmp_path)}).stdout
    )
    assert {Path("py.typed"), Path("report/templates/page.js")} <= list_package_files(tmp_path / "polyomic")

"""Commands refuse what needs no data before they import the readers, and predict without the code of a study."""

import subprocess
import sys

import pytest

import polyomic as po
from polyomic.findings.output_directory import OutputDirectory
from polyomic.io import cohort as cohort_reading
from tests.helpers.cohorts import make_small_cohort
from tests.study.helpers import invoke_cli

INPUTS = "--view rna=rna.tsv.gz --samples samples.csv"
RUN = f"run {INPUTS} --out out --outcome label"
REFUSALS = {
    f"{RUN} --models fusoin": "Did you mean 'fusion'",
    f"{RUN} --select fds": "no selector",
    f"{RUN} --select pathways": "--gene-sets PATH",
    f"{RUN} --device gpu": "device is 'gpu'",
    f"{RUN} --cutoff 2": "The cut-off is",
    f"{RUN} --kind rna=count": "no kind",
    f"{RUN} --layout rna.samples=row": "Did you mean 'rows'",
    f"{RUN} --folds fold --repeats 2": "Omit --repeats",
    f"{RUN} --gene-sets absent.gmt": "Cannot read absent.gmt",
    f"{RUN} --out earlier": "add --overwrite",
    f"{RUN} --out samples.csv": "Cannot write to samples.csv",
    f"run {INPUTS} --out out --time time --event event --models diablo": "diablo supports only classification",
    f"run {INPUTS} --outcome label": "--out DIR",
    f"check {INPUTS} --models fusoin": "Did you mean 'fusion'",
    f"markers {INPUTS} --out out": "There is no outcome",
    f"markers {INPUTS} --out out --outcome label --select rfe": "no use for the selector",
    f"explore {INPUTS} --out earlier": "`polyomic explore` did not write",
    "explore --out out": "--view NAME=PATH",
    f"predict absent.polyomic {INPUTS} --out out": "Cannot read absent.polyomic",
    f"predict samples.csv {INPUTS} --out out --prevalence 5": "between 0 and 1",
    "report absent": "Cannot read absent",
    "demo --out earlier": "add --overwrite",
}


@pytest.fixture(autouse=True)
def _earlier_result(files, monkeypatch):
    monkeypatch.chdir(files)
    with OutputDirectory(files / "earlier", "run", overwrite=False).stage_files() as staging_directory:
        (staging_directory / "report.html").write_text("earlier")


def list_imported_modules(commands):
    """Run `commands` in one new process, and return the modules that it has imported by then."""
    script = f"""import sys
from polyomic.cli import app
for command in {commands!r}:
    app(command.split(), standalone_mode=False)
print(*sys.modules)"""
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


@pytest.mark.parametrize(("command", "expected"), REFUSALS.items())
def test_command_refuses_option_before_reading(monkeypatch, command, expected):
    monkeypatch.delattr(cohort_reading, "_CohortReader")
    invocation = invoke_cli(command)

    assert invocation.exit_code == 2
    assert expected in invocation.stderr


@pytest.mark.slow
def test_refusals_import_no_reader_or_model():
    modules = list_imported_modules(list(REFUSALS))

    assert "polyomic.study.config" in modules
    assert not modules & {"polyomic.io.cohort", "sklearn", "joblib", "jinja2", "matplotlib", "scipy._lib._array_api"}


@pytest.mark.slow
@pytest.mark.usefixtures("two_inner_folds")
def test_prediction_of_patient_imports_no_study_or_figure(files):
    po.save(po.Linear().fit(make_small_cohort()), "model.polyomic")
    modules = list_imported_modules(["predict model.polyomic --view rna=rna.tsv.gz --patient s001 --out out"])

    assert (files / "out" / "patient_s001.html").exists()
    assert not modules & {"polyomic.study.config", "polyomic.study.projection", "polyomic.analysis.external.validation"}
    assert not modules & {"sklearn", "joblib", "matplotlib", "rich", "scipy._lib._array_api"}

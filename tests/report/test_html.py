"""The content of a study's report, and its regeneration from the saved tables."""

import re
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest
from typer.testing import CliRunner

import polyomic as po
from polyomic import report
from polyomic.cli import app
from polyomic.report.html import write_report
from polyomic.report.parallel_rendering import render_figures_in_parallel
from tests.helpers.cohorts import ROLES, make_small_cohort
from tests.helpers.reports import SPECIAL_NAMES, get_studies, get_study, get_trial_and_gene_studies, read_page

# One worker fits the studies that these tests share.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report"), pytest.mark.usefixtures("one_random_panel")]


def test_report_is_identical_with_parallel_rendering(tmp_path):
    directory = get_study("regression").directory
    findings = po.read_findings(directory)
    write_report(findings, render_figures_in_parallel(findings, 2), tmp_path)
    assert (tmp_path / "report.html").read_bytes() == (directory / "report.html").read_bytes()


def test_save_writes_every_figure_with_names_as_text():
    figure_names = set()
    for _, directory in get_studies():
        figures = {path.stem: path.read_text(encoding="utf-8") for path in (directory / "figures").iterdir()}
        page = read_page(directory)
        assert page.count("<svg xmlns") == len(figures)
        assert all(figure in page for figure in figures.values())
        texts = {text.strip() for figure in figures.values() for text in ElementTree.fromstring(figure).itertext()}
        assert {*SPECIAL_NAMES, "_<i>cnv"} & texts > {"_<i>cnv"}
        assert not any(re.search(r"\bselected\b|view:", text) for text in texts)
        figure_names |= {re.sub(r"_\d+$", "", name) for name in figures}
    for _, directory in get_trial_and_gene_studies():
        figure_names |= {re.sub(r"_\d+$", "", path.stem) for path in (directory / "figures").iterdir()}
    assert figure_names == set(report.STUDY_FIGURES) - {"time_roc"}
    directory = get_study("classification").directory
    assert set(pd.read_csv(directory / "predictions.csv")["truth"]) == {"<b>x</b>", "$a_b$", "'=1+1"}
    assert "'=1+1" in set(pd.read_csv(directory / "markers.csv")["feature"])


@pytest.mark.parametrize("task", ROLES)
def test_report_command_regenerates_identical_report(task, tmp_path):
    result, directory = get_study(task)
    copied_directory = shutil.copytree(
        directory, tmp_path / "copy", ignore=shutil.ignore_patterns("*.html", "figures", "*.polyomic")
    )
    assert "report.html" in CliRunner().invoke(app, ["report", str(copied_directory)]).stdout
    assert (copied_directory / "report.html").read_bytes() == (directory / "report.html").read_bytes()
    assert len(list((copied_directory / "figures").iterdir())) == len(list((directory / "figures").iterdir()))
    pd.testing.assert_frame_equal(po.read_findings(copied_directory).predictions, result.predictions, check_dtype=False)


def test_methods_paragraph_follows_settings():
    def read_methods(task):
        page = read_page(get_study(task).directory)
        return " ".join(page[page.index('id="methods"') :].split())

    for expected in (
        "DIABLO [1]",
        "<li>Singh et al.",
        "keep = 5",
        "3-fold",
        "two tests within a view",
        "covariates age",
        "TRIPOD+AI",
    ):
        assert expected in read_methods("classification")
    assert "selected in each view by fsd, pathways, or not at all" in read_methods("survival")
    assert "DIABLO" not in read_methods("survival")


def test_report_states_null_result_on_noise(tmp_path):
    result = po.run(make_small_cohort(effect=0), models="linear", jobs=1)
    page = result.save(tmp_path).read_text(encoding="utf-8")
    assert result.answers()[0] == "Nothing was found in the omics."
    for expected in (
        "not shown to be predicted",
        "No model can be recommended",
        "None of the 135",
        '<p class="verdict">The outcome was not shown',
        "Do not use the model.",
        "<title>Distinguishing case from control by cnv and rna, in 80 samples</title>",
        ">base rate</th>",
        "do not rely on any panel",
    ):
        assert expected in page
    assert "Pathways" not in page
    assert "base rate" in repr(result)
    with pytest.raises(po.InputError, match="no feature is one"):
        po.plot.marker_heat_map(result)


def test_repr_html_shows_result_and_cohort():
    result = get_study("classification").result
    assert result.answers()[0] in result._repr_html_()
    assert "<th>view:_&lt;i&gt;cnv</th>" in result._repr_html_()
    assert re.search(
        r"80 samples; outcome: label.*<th>rna</th>\s*<td>80</td>\s*<td>120",
        make_small_cohort()._repr_html_(),
        re.DOTALL,
    )

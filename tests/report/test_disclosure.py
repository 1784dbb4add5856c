"""Reports name no patient, and state what they leave out."""

import base64
import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import polyomic as po
from polyomic.data.identifiers import is_identifier
from polyomic.findings.redaction import redact_exploration
from polyomic.report.figures import render_study_figures
from polyomic.report.html import write_report
from tests.helpers.paths import FIXTURES
from tests.helpers.reports import read_page

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


def make_tables(n_samples=48):
    rng = np.random.default_rng(0)
    sample_ids = pd.Index([f"s{index:02d}" for index in range(n_samples)])
    is_case = np.arange(n_samples) % 2
    view = pd.DataFrame(rng.normal(8, 1, (n_samples, 6)) + 2 * is_case[:, None], sample_ids).add_prefix("g")
    samples = pd.DataFrame({"label": np.where(is_case, "case", "control")}, sample_ids)
    return view, samples.assign(patient=[f"MRN{700 + index // 12}" for index in range(n_samples)])


def render_page(findings, directory, figures=()):
    write_report(findings, list(figures), directory)
    return read_page(directory)


def extract_downloads(page):
    links = re.findall(r'download="([^"]+)" href="data:text/csv;base64,([^"]+)"', page)
    return {name: base64.b64decode(text).decode("utf-8-sig") for name, text in links}


@pytest.mark.parametrize(
    ("name", "prefix", "level_size", "samples_per_subject", "expected"),
    [
        ("Patient ID", "", 12, 1, True),
        ("mrn", "x", 12, 1, True),
        ("who", "x", 12, 12, True),
        ("who", "x", 4, 1, True),
        ("who", "P00", 12, 1, True),
        ("stage", "x", 12, 1, False),
        ("plate", "P00", 4, 1, False),
        ("donor", "x", 24, 1, False),
    ],
)
def test_is_identifier_uses_name_values_and_level_sizes(name, prefix, level_size, samples_per_subject, expected):
    column = pd.Series([f"{prefix}{index // level_size}" for index in range(48)])
    assert is_identifier(name, column, np.arange(48) // samples_per_subject) == expected


@pytest.mark.parametrize("roles", [{"covariates": ["patient"]}, {"batch": "patient"}])
def test_run_refuses_identifier_as_model_column(roles):
    view, samples = make_tables()
    with pytest.raises(po.InputError, match=r"'patient' has 4 values that identify people.*group"):
        po.run(po.Cohort({"v": view}, samples, outcome="label", **roles), models="linear", folds=2, jobs=1)


@pytest.mark.slow
@pytest.mark.parametrize(("column", "group", "is_named"), [("patient", None, False), ("site", "site", True)])
def test_report_names_folds_and_subgroups_only_for_sites(column, group, is_named, tmp_path):
    view, samples = make_tables()
    samples.loc[samples["patient"] == "MRN703", "label"] = "case"
    cohort = po.Cohort({"v": view}, samples.rename(columns={"patient": column}), outcome="label", group=group)
    result = po.run(cohort, models="linear", folds=column, subgroups=[column], markers=False, jobs=1)
    figures = [panel for panel in render_study_figures(result) if panel.name in ("sites", "subgroups")]
    page = render_page(result, tmp_path, figures)
    validated = po.predict(result.model, cohort, subgroups=[column])

    assert "cannot be scored" in page
    assert [("MRN" in panel.alt_text) for panel in figures] == [is_named] * 2
    assert ("MRN" in page + "".join(extract_downloads(page).values())) == is_named
    assert any("MRN" in table.to_csv() for table in validated.tables.values()) == is_named


def test_redact_exploration_pseudonymises_colour_by_patient():
    view, samples = make_tables()
    explored = redact_exploration(po.explore(po.Cohort({"v": view}, samples), factors=2, colour=["patient"]))
    legend = po.plot.principal_components(explored, colour="patient", ax=Figure().subplots()).get_legend()
    assert [text.get_text() for text in legend.texts] == ["level 1", "level 2", "level 3", "level 4"]


@pytest.mark.slow
def test_result_save_omits_distributions_for_four_replicates(tmp_path):
    class_indices = np.repeat(np.arange(4), 4)
    values = np.random.default_rng(0).normal(size=(16, 4)) + 8 * np.eye(4)[class_indices]
    view = pd.DataFrame(values).add_prefix("g").add_prefix("s", axis=0)
    samples = pd.DataFrame({"label": list("abcd")}).iloc[class_indices].set_axis(view.index)
    result = po.run(po.Cohort({"v": view}, samples, outcome="label"), models="linear", folds=4, jobs=1)
    assert result.save(tmp_path).exists()
    assert not (tmp_path / "figures" / "distributions.svg").exists()
    image = po.plot.marker_heat_map(result, ax=Figure().subplots()).images[0].get_array()
    assert np.ptp(image.reshape(-1, 4, 4), axis=2).max() == 0


@pytest.mark.parametrize("max_bytes", [3_900_000, 300_000])
def test_marker_download_is_complete_or_says_what_is_missing(max_bytes, monkeypatch, tmp_path):
    monkeypatch.setattr("polyomic.report.long_tables._MAX_BYTES", max_bytes)
    findings = po.read_findings(FIXTURES / "format2" / "results" / "label")
    markers = findings.markers.query("is_marker").sample(2500, replace=True, random_state=0, ignore_index=True)
    markers["feature"] = [f"f{index}" for index in markers.index]
    page = render_page(replace(findings, tables=findings.tables | {"markers": markers}), tmp_path)
    ((name, text),) = (item for item in extract_downloads(page).items() if item[0].startswith("markers"))
    row_count = len(pd.read_csv(io.StringIO(text)))

    if max_bytes > 10**6:
        assert (name, row_count) == ("markers.csv", 2500)
        assert "Sorting and filtering cover all 2,500 markers" in page
    else:
        assert name == f"markers_first_{row_count}.csv"
        assert f"holds only the first {row_count:,} of the 2,500 markers" in page
        assert "markers.csv in the study's output directory has all" in page

"""Results of formats 1 and 2 open, and their reports describe the methods that computed them."""

import base64
import gzip
import hashlib
import json
import shutil

import pandas as pd
import pytest
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.findings.files import write_findings
from polyomic.findings.redaction import redact_findings
from polyomic.findings.suppression import ALL_SAMPLES
from polyomic.report.html import write_report
from polyomic.report.lookup import encode_feature_lookup
from polyomic.report.regenerate import regenerate_report
from polyomic.study.study_file import read_study_config
from tests.helpers.paths import FIXTURES
from tests.helpers.reports import read_page

pytestmark = pytest.mark.usefixtures("stub_svg_rendering")
V1_RESULT = FIXTURES / "format1_result"
V2_RESULT = FIXTURES / "format2" / "results" / "label"


@pytest.fixture
def v2_directory(tmp_path):
    return shutil.copytree(V2_RESULT, tmp_path / "copy")


def remove_last_row(path):
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))


@pytest.mark.slow
def test_regenerate_report_describes_methods_of_format_1(tmp_path):
    directory = shutil.copytree(V1_RESULT, tmp_path / "copy")
    page = regenerate_report(directory).read_text(encoding="utf-8")
    assert f"C is {pd.read_csv(directory / 'scores.csv').at[0, 'value']:.3f}" in page
    assert "<h2>Prognosis" in page
    for text in ("means over the outer folds", "ranked near the top", "are not adjusted for covariates"):
        assert text in page
    assert (directory / "figures" / "time_roc.svg").exists()
    ax = po.plot.distribution(po.read_findings(directory), ax=Figure().subplots())
    assert "Standard deviations" in ax.get_xlabel()
    assert read_study_config(directory / "study.toml").covariates == ["age"]


@pytest.mark.slow
def test_regenerate_report_names_all_panel_inputs_of_format_2(v2_directory):
    is_reference = pd.read_csv(v2_directory / "panel_features.csv")["is_reference"]
    assert is_reference.any()
    inputs = f"{(~is_reference).sum()} measurements, with age, sex and {is_reference.sum()} more for reference,"
    assert f"A panel of only {inputs} scores about" in regenerate_report(v2_directory).read_text(encoding="utf-8")


def test_read_findings_converts_warning_and_view_statistics_of_format_1():
    check = po.read_findings(V1_RESULT).check
    assert check.flags[0].endswith("not the outcome. Give --group subject.")
    assert check.issues[0].format_summary().endswith("not the outcome.")
    assert check.view_statistics.loc["rna"].dropna().tolist() == [40, 10, 0.02]
    assert check.views.loc["rna"].tolist() == ["40", "10", "2.0%"]


@pytest.mark.parametrize("source", [V1_RESULT, V2_RESULT])
def test_migrated_result_gives_same_report_after_saving_as_format_3(source, tmp_path):
    findings = po.read_findings(source)
    write_report(findings, [], tmp_path)
    expected = read_page(tmp_path)
    write_findings(findings, tmp_path)
    write_report(po.read_findings(tmp_path), [], tmp_path)
    assert json.loads((tmp_path / "summary.json").read_bytes())["version"] == 3
    assert read_page(tmp_path) == expected


def test_lookup_omits_small_group_of_format_2(v2_directory):
    path = v2_directory / "feature_summaries.csv"
    summaries = pd.read_csv(path)
    small_group, large_group = summaries["group"].unique()
    summaries.loc[summaries["group"] == small_group, "n_samples"] = 5
    summaries.to_csv(path, index=False)
    payload = encode_feature_lookup(po.read_findings(v2_directory), 10**6)
    groups = json.loads(gzip.decompress(base64.b64decode(payload)))["groups"]
    assert [group["name"] for group in groups] == [large_group]


def test_read_findings_suppresses_table_one_of_format_2(v2_directory):
    rows = {
        ("samples", "n"): ["50", "20", "30"],
        ("sex", "female"): ["17 (34%)", "2 (10%)", "15 (50%)"],
        ("sex", "male"): ["33 (66%)", "18 (90%)", "15 (50%)"],
        ("rna", "measured"): ["50 (100%)", "20 (100%)", "30 (100%)"],
    }
    table = pd.DataFrame(
        [(*key, *cell) for key, texts in rows.items() for cell in zip([ALL_SAMPLES, "a", "b"], texts, strict=True)],
        columns=["characteristic", "level", "group", "value"],
    )
    table.to_csv(v2_directory / "table_one.csv", index=False)
    findings = po.read_findings(v2_directory)
    is_hidden = (table["characteristic"] == "sex") & (table["group"] != ALL_SAMPLES)
    assert findings.tables["table_one"]["value"].tolist() == table["value"].mask(is_hidden, "suppressed").tolist()
    assert "age: read as numbers." in redact_findings(findings).notes


@pytest.mark.parametrize("name", ["scores.csv", "fold_scores.csv", "predictions.csv"])
@pytest.mark.parametrize("source", [V1_RESULT, V2_RESULT])
def test_report_command_refuses_lost_rows_without_row_counts_or_checksums(tmp_path, source, name):
    directory = shutil.copytree(source, tmp_path / "copy")
    remove_last_row(directory / name)
    invocation = CliRunner().invoke(app, ["report", str(directory)])
    assert invocation.exit_code == 2
    assert str(directory / name) in invocation.stderr


def test_read_findings_uses_checksums_of_format_2(v2_directory):
    path = v2_directory / "markers.csv"
    manifest = {path.name: ["run", hashlib.sha256(path.read_bytes()).hexdigest()]}
    (v2_directory / ".polyomic.json").write_text(json.dumps(manifest))
    expected = po.read_findings(v2_directory).markers
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n").removesuffix(b"\r\n"))
    assert_frame_equal(po.read_findings(v2_directory).markers, expected)
    remove_last_row(path)
    with pytest.raises(po.InputError, match=r"markers\.csv.*checksum"):
        po.read_findings(v2_directory)

"""The data check's records, and the text that is rendered from them."""

import json
from dataclasses import replace

import numpy as np
import pytest

import polyomic as po
from polyomic.cli.messages import render_message
from polyomic.findings.files import write_findings
from polyomic.findings.issues import Issue
from polyomic.notes import Note
from polyomic.report.html import write_report
from tests.helpers.cohorts import make_small_tables
from tests.helpers.paths import FIXTURES
from tests.helpers.reports import read_page


@pytest.fixture
def check():
    """The check of a cohort with a confounding site, a duplicate and a feature that restates the outcome."""
    views, samples = make_small_tables(120)
    samples = samples.drop(columns=["subject", "grade"]).assign(site=samples["number"] > 10)
    rna = views["rna"].copy().assign(leak=1.0 * (samples["label"] == "case"))
    rna.iloc[1, :-1] = rna.iloc[0, :-1] + 0.01
    rna.iloc[1, -1] = rna.iloc[0, -1]
    samples.loc["s001", "label"] = samples.loc["s000", "label"]
    return po.check(po.Cohort({"rna": rna}, samples, outcome="label"))


def test_check_returns_plain_records_for_its_flags(check):
    duplicate, confounder, leakage = check.warnings
    assert (duplicate.code, duplicate.action) == ("duplicate_samples", "grouped")
    assert (duplicate.samples, duplicate.details["matches"]) == (["s000"], ["s001"])
    assert (confounder.subject, confounder.action, confounder.setting) == ("site", "adjusted", "confounders")
    assert confounder.statistics["p_value"] < 0.01
    assert (leakage.code, leakage.details["features"]) == ("feature_leakage", ["leak"])
    assert [Issue(**json.loads(json.dumps(issue.to_dict()))) for issue in check.issues] == check.issues
    assert [issue.to_note() for issue in check.warnings] == check.flags


def test_view_statistics_are_numeric_and_views_formats_them(check):
    assert check.view_statistics["n_features"].tolist() == [121]
    assert check.view_statistics.dtypes.tolist() == [np.int64, np.int64, float, float]
    assert check.views.loc["rna", ["Samples", "Features"]].tolist() == ["120", "121"]


def test_format_summary_omits_p_value_and_setting():
    issue = Issue("confounder", "warning", "site", {"p_value": 0.002}, details={"is_separable": True})
    assert render_message(issue.to_note()) == (
        "The column site is associated with the outcome (p = 0.002). Verdicts and markers are adjusted for it; "
        "--confounders overrides that."
    )
    assert (
        issue.format_summary()
        == "The column site is associated with the outcome. Verdicts and markers are adjusted for it."
    )


def test_saved_check_keeps_records_and_appended_flags(check, tmp_path):
    check.flags.append(Note("A plain warning.", "folds"))
    check.add_warning(Issue("subject_leakage", "warning", "fold", setting="folds"))
    write_findings(replace(po.read_findings(FIXTURES / "format2/results/label"), check=check), tmp_path)
    findings = po.read_findings(tmp_path)
    write_report(findings, [], tmp_path)

    assert findings.check.warnings == check.warnings
    assert [(flag, flag.topic) for flag in findings.check.flags] == [(flag, flag.topic) for flag in check.flags]
    assert findings.check.views.equals(check.views)
    assert "--confounders overrides" in render_message(findings.check.format_text())
    first_screen = read_page(tmp_path).partition("</h1>")[2].partition("<details")[0]
    assert all(text in first_screen for text in ("A plain warning.", "The column site is associated with the outcome."))
    assert not any(text in first_screen for text in ("p = ", "overrides", "`", "s000"))

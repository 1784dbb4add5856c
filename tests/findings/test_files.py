"""Saved results hold the right summaries, and damaged ones are refused."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.findings.files import write_exploration_tables, write_findings
from tests.helpers.cohorts import make_small_tables
from tests.helpers.reports import get_study, make_tables

# One worker fits the studies that these tests share.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report"), pytest.mark.usefixtures("one_random_panel")]


def remove_last_row(path):
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))


@pytest.mark.usefixtures("two_inner_folds")
def test_readers_keep_formula_column_and_name_each_table_that_lost_a_row(tmp_path):
    views, samples = make_small_tables(40)
    samples["+ve nodes"] = np.arange(40) % 3
    cohort = po.Cohort({"cnv": views["cnv"]}, samples, outcome="label")
    result = po.run(cohort, models="linear", folds=2, markers=False, jobs=1)
    for write, read, saved, column_table in (
        (write_findings, po.read_findings, result, "held_out_samples"),
        (write_exploration_tables, po.read_exploration, po.explore(cohort, factors=2), "sample_columns"),
    ):
        directory = tmp_path / column_table
        directory.mkdir()
        write(saved, directory)
        assert "+ve nodes" in read(directory).tables[column_table]
        for path in directory.glob("*.csv"):
            content = path.read_bytes()
            if content.count(b"\n") > 1:
                remove_last_row(path)
                with pytest.raises(po.InputError, match=path.name):
                    read(directory)
                path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("summary.json", None, "output directory"),
        ("summary.json", json.dumps({"version": 99}), "newer polyomic"),
        ("summary.json", "[]", "summary.json"),
        ("markers.csv", None, "markers.csv"),
        ("scores.csv", "model;selector\nlinear;none\n", "scores.csv is not as the study saved it"),
    ],
)
def test_report_command_names_damaged_file_and_keeps_report(tmp_path, name, text, expected):
    copied_directory = shutil.copytree(get_study("survival").directory, tmp_path / "copy")
    if text is None:
        (copied_directory / name).unlink()
    else:
        (copied_directory / name).write_text(text)
    invocation = CliRunner().invoke(app, ["report", str(copied_directory)])
    assert (invocation.exit_code, expected in invocation.stderr, (copied_directory / "report.html").exists()) == (
        2,
        True,
        True,
    )


def test_saved_feature_summaries_match_input_percentiles_by_outcome():
    views, samples = make_tables()
    horizon = get_study("survival").result.settings["horizon"]
    has_event = (samples["event"] == 1).where(samples["time"] <= horizon, False)
    tertiles = samples["number"].quantile([1 / 3, 2 / 3])
    groups = {
        "classification": samples["label"],
        "regression": pd.cut(samples["number"], [0, *(float(f"{cut:.4g}") for cut in tertiles), 99]),
        "survival": has_event[has_event | (samples["time"] > horizon)],
    }
    for task, group in groups.items():
        summaries = po.read_findings(get_study(task).directory).feature_summaries.set_index("feature")
        for view, feature in (("rna", "rna099"), ("_<i>cnv", "=1+1")):
            by_group = views[view][feature].groupby(group, observed=True)
            expected = by_group.quantile([0.1, 0.25, 0.5, 0.75, 0.9]).unstack()
            expected.loc[by_group.count() < 21, [0.1, 0.9]] = np.nan
            assert_allclose(summaries.loc[feature, "p10":"p90"], expected, rtol=1e-3, atol=1e-6)
            assert summaries.loc[feature, "n_samples"].tolist() == by_group.count().tolist()

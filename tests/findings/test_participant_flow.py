"""The participant flow adds up, and agrees with the other tables."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.findings.participant_flow import get_stage_counts
from polyomic.findings.redaction import redact_findings
from tests.helpers.cohorts import ROLES, make_small_tables
from tests.helpers.paths import FIXTURES


def make_incomplete_tables():
    """Of 80 samples, 2 are not in the sample table, 3 are in no view, and 4 have no outcome."""
    views, samples = make_small_tables()
    views = {name: view.drop(index=samples.index[2:5], errors="ignore") for name, view in views.items()}
    samples.loc[samples.index[5:9], ["label", "number", "time"]] = np.nan
    return views, samples.iloc[2:]


def get_counts(result):
    stages = result.tables["participant_flow"]["stage"].unique()
    return {stage: get_stage_counts(result, stage).rename({np.nan: ""}).to_dict() for stage in stages}


@pytest.mark.parametrize("task", ROLES)
def test_study_flow_counts_each_exclusion_and_matches_other_tables(task):
    cohort = po.Cohort(*make_incomplete_tables(), **ROLES[task])
    result = po.run(cohort, models="linear", folds=2, markers=False, jobs=1)

    counts = get_counts(result)

    assert counts["read"] == {"": 80}
    assert counts["excluded"] == {"no row in the sample table": 2, "no view at all": 3, "no outcome": 4}
    assert counts["analysed"] == {"": 71}
    assert counts["view"] == result.check.view_statistics["n_samples"].to_dict()
    assert counts["fold"] == result.held_out()["fold"].astype(str).value_counts().to_dict()
    sizes = result.tables["table_one"].query("characteristic == 'samples' and group != 'all samples'")
    expected_groups = {} if task == "regression" else dict(zip(sizes["group"], map(int, sizes["value"]), strict=True))
    assert counts.get("group", {}) == expected_groups


def test_marker_search_flow_counts_subjects_and_has_no_folds():
    views, samples = make_small_tables()
    result = po.find_markers(po.Cohort(views, samples.assign(who=np.arange(80) // 2), outcome="label", group="who"))
    assert get_counts(result)["subjects"] == {"": 40}
    assert get_stage_counts(result, "fold").empty


@pytest.mark.parametrize("task", ["classification", "survival"])
def test_validation_flow_excludes_unlabelled_and_training_samples(task):
    views, samples = make_incomplete_tables()
    model = po.Linear().fit(po.Cohort(views, samples.iloc[-30:], **ROLES[task]))

    prediction = po.predict(model, po.Cohort(views, samples), scale="keep")

    counts = get_counts(prediction)
    assert counts["excluded"]["no outcome that the model predicts"] == 4
    assert counts["excluded"]["a match in the training set"] == 30
    assert counts["read"] == {"": 80}
    assert sum(counts["group"].values()) == counts["analysed"][""] == len(prediction.scored_samples) == 41


def test_flow_has_pseudonyms_for_folds_that_name_people():
    views, samples = make_small_tables()
    samples["patient"] = [f"MRN{700 + index % 3}" for index in range(80)]
    result = po.run(po.Cohort(views, samples, outcome="label"), models="linear", folds="patient", markers=False, jobs=1)
    assert get_stage_counts(redact_findings(result), "fold").index.tolist() == ["fold 1", "fold 2", "fold 3"]


@pytest.mark.parametrize(
    ("name", "note", "expected_groups"),
    [
        ("format1_result", "Left out 1,003 samples with no outcome: 'a', 'b'.", {"censored": 15, "event": 25}),
        (
            "format2/results/label",
            {"text": "Left out 1,003 samples with no outcome.", "topic": "left out", "samples": []},
            {"case": 38, "control": 46},
        ),
    ],
)
def test_migration_recovers_flow_from_notes(name, note, expected_groups, tmp_path):
    directory = shutil.copytree(FIXTURES / name, tmp_path / "result")
    summary = json.loads((directory / "summary.json").read_text())
    (directory / "summary.json").write_text(json.dumps(summary | {"notes": [*summary["notes"], note]}))

    counts = get_counts(po.read_findings(directory))

    n_samples = pd.read_csv(directory / "predictions.csv")["sample_id"].nunique()
    assert counts["excluded"] == {"no outcome": 1003}
    assert counts["read"] == {"": n_samples + 1003}
    assert counts["group"] == expected_groups
    assert sum(counts["fold"].values()) == n_samples


def test_diagram_shows_every_count():
    result = po.find_markers(po.Cohort(*make_incomplete_tables(), outcome="label"))
    text = " ".join(item.get_text() for item in po.plot.participant_flow(result).texts)
    assert "Samples read (n = 80) Excluded (n = 9)" in text
    for label, count in result.tables["participant_flow"].dropna()[["label", "count"]].itertuples(index=False):
        assert f"{label} (n = {count})" in text.lower()

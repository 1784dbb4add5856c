"""The questions that the check's assumptions give."""

import numpy as np
import pytest

from polyomic.app.choices import apply_changes
from polyomic.app.studies import Metadata, create_study
from polyomic.app.tasks.check import review_study
from polyomic.app.workspace import Workspace
from tests.helpers.cohorts import make_small_tables

pytestmark = pytest.mark.usefixtures("stub_svg_rendering")


def test_answers_settle_questions_and_keep_open_columns_adjusted(tmp_path):
    views, samples = make_small_tables(n=120)
    rng = np.random.default_rng(0)
    for index, name in enumerate(("unit", "ward", "room")):
        is_first = rng.random(120) < np.where(samples["label"] == "case", 0.8, 0.2)
        samples[name] = np.where(is_first, "a", "b")
        views["rna"].iloc[:, 30 * (index + 1) : 30 * (index + 2)] += 2 * is_first[:, None]
    (tmp_path / "studies").mkdir()
    study = create_study(Workspace(tmp_path.resolve()), Metadata("Study", "markers"))
    views["rna"].to_csv(study.directory / "rna.csv")
    samples[["label", "unit", "ward", "room"]].to_csv(study.directory / "samples.csv")
    settings = {"views": {"rna": "rna.csv"}, "samples": "samples.csv", "outcome": "label"}
    study.write_settings(settings)
    answers = {question["text"]: question["answers"] for question in review_study(study, print)["questions"]}

    apply_changes(
        settings,
        answers["Is the column unit technical, such as a batch?"]["Yes: adjust for it"]
        + answers["Is the column ward technical, such as a batch?"]["No: it is biology"]
        + answers["Which class of label is the case?"]["control"],
    )
    study.write_settings(settings)
    check = review_study(study, print)

    values = {row["subject"]: row["value"] for row in check["assumptions"] if row["source"] == "user"}
    assert values == {"unit": "technical", "room": "technical", "ward": "trait", "label": "control"}
    assert [question for question in check["questions"] if question["setting"] != "normalise"] == []

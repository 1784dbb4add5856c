"""The settings and stages of `explore`."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.events import NoteAdded, StageStarted, StudyMonitor
from polyomic.study.config import StudyConfig
from polyomic.study.exploration import run_exploration
from tests.helpers.cohorts import make_small_cohort
from tests.study.helpers import EventRecorder, raise_error


def test_explore_rejects_unknown_colour_before_fitting(monkeypatch):
    monkeypatch.setattr(po.Factors, "fit_preprocessed", raise_error)
    with pytest.raises(po.InputError, match=r"no column 'agee'\. Did you mean 'age'") as error:
        po.explore(make_small_cohort(n=30), colour="agee")
    assert error.value.setting == "colour"


def test_explore_accepts_colour_by_column_subtype_or_existing_factor():
    colours = ("AGE", "subtype", "factor_1")
    assert po.explore(make_small_cohort(n=30), factors=1, colour=colours).study.colour == colours
    with pytest.raises(po.InputError, match="no column 'factor_2'"):
        po.explore(make_small_cohort(n=30), factors=1, colour="factor_2")


def test_explore_without_factors_partitions_after_following_advice():
    cohort = po.Cohort(
        {"noise": pd.DataFrame(np.random.default_rng(0).standard_normal((24, 200))).rename("s{}".format)}
    )
    with pytest.raises(po.InputError, match=r"No factor stands above the noise.*factors=2"):
        po.explore(cohort, subtypes=2)

    for settings in ({"factors": 2}, {"method": "snf"}):
        exploration = po.explore(cohort, subtypes=2, **settings)
        assert exploration.n_subtypes == 2
        assert exploration.subtype_verdict != "separated"


def test_explore_reports_stages_and_notes_to_monitor():
    recorder = EventRecorder()

    exploration = run_exploration(make_small_cohort(n=16), StudyConfig(factors=1), monitor=StudyMonitor([recorder]))

    stages = [event.stage for event in recorder.get_events(StageStarted)]
    assert stages == ["planning", "factor analysis", "clustering", "refitting"]
    assert [event.note for event in recorder.get_events(NoteAdded) if not event.is_warning] == exploration.notes

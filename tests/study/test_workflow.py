"""The events and the cancellation of `run`."""

import logging

import pytest
from pandas.testing import assert_frame_equal
from sklearn.naive_bayes import GaussianNB

import polyomic as po
from polyomic.events import (
    CancellationToken,
    NoteAdded,
    Progress,
    StageFinished,
    StageStarted,
    StudyCancelled,
    check_cancellation,
)
from tests.helpers.cohorts import make_small_cohort, make_small_tables
from tests.study.helpers import EventRecorder, run_quick_study

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")


def test_run_emits_stages_progress_and_notes(caplog):
    recorder = EventRecorder()
    with caplog.at_level(logging.INFO, "polyomic"):
        result = run_quick_study(make_small_cohort(), models="linear", experiments="views", listener=recorder)
    stages = [event.stage for event in recorder.get_events(StageStarted)]
    assert stages[:4] == ["planning", "fitting", "refitting", "experiment 'views'"]
    assert [event.stage for event in recorder.get_events(StageFinished)] == stages
    assert recorder.get_events(Progress)[:5] == [Progress("Fitting folds", completed, 4) for completed in range(5)]
    assert [event.note for event in recorder.get_events(NoteAdded) if not event.is_warning] == result.notes
    assert result.notes
    assert [record.getMessage() for record in caplog.records if record.levelno == logging.INFO] == result.notes


def test_run_emits_and_logs_flags_as_warnings(caplog):
    views, samples = make_small_tables()
    recorder = EventRecorder()
    cohort = po.Cohort(views, samples.assign(constant=1), outcome="label", covariates=["age", "constant"])
    flags = run_quick_study(cohort, models="linear", listener=recorder).check.flags
    assert [event.note for event in recorder.get_events(NoteAdded) if event.is_warning] == flags
    assert f"Warning: {flags[-1]}" in caplog.messages


@pytest.mark.parametrize("progress", [False, True])
def test_run_shows_progress_bars_only_on_request(capsys, progress):
    run_quick_study(make_small_cohort(), models="linear", progress=progress)
    assert ("Fitting folds" in capsys.readouterr().err) == progress


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_cancelled_run_resumes_from_finished_fits(tmp_path, jobs):
    token = CancellationToken()
    listener = EventRecorder(lambda event: isinstance(event, Progress) and event.completed == 1 and token.cancel())
    settings = {"models": "linear", "jobs": jobs}
    with pytest.raises(StudyCancelled):
        run_quick_study(make_small_cohort(), store=tmp_path, listener=listener, cancellation=token, **settings)
    recorder = EventRecorder()
    result = run_quick_study(make_small_cohort(), store=tmp_path, listener=recorder, **settings)
    assert "resumed" in [event.note.topic for event in recorder.get_events(NoteAdded)]
    assert_frame_equal(result.scores, run_quick_study(make_small_cohort(), **settings).scores, check_exact=True)


def test_cancellation_stops_job_in_main_process_before_next_fit():
    token = CancellationToken()

    class CancellingClassifier(GaussianNB):
        def fit(self, X, y):
            token.cancel()
            return super().fit(X, y)

    recorder = EventRecorder()
    with pytest.raises(StudyCancelled):
        run_quick_study(
            make_small_cohort(), models=[CancellingClassifier(), "linear"], listener=recorder, cancellation=token
        )
    assert recorder.events[-1] == Progress("Fitting folds", 0, 4)
    check_cancellation()  # the token is no longer active


def test_cancellation_passes_through_optional_stage():
    token = CancellationToken()
    listener = EventRecorder(lambda event: event == StageStarted("marker analysis") and token.cancel())
    with pytest.raises(StudyCancelled):
        run_quick_study(make_small_cohort(), models="linear", markers=True, listener=listener, cancellation=token)

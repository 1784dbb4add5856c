"""Helpers for the tests of studies. Worker processes can import this module."""

import os
import time
import warnings

from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.events import check_cancellation
from polyomic.exceptions import OutputWarning
from tests.helpers.cohorts import FAST_PARAMETERS, make_small_cohort


class EventRecorder:
    """A listener that keeps all events, and passes each to `callback`."""

    def __init__(self, callback=lambda event: None):
        self.events = []
        self.callback = callback

    def handle_event(self, event):
        self.events.append(event)
        self.callback(event)

    def get_events(self, cls):
        return [event for event in self.events if isinstance(event, cls)]


def run_quick_study(cohort, **settings):
    return po.run(cohort, **{"parameters": FAST_PARAMETERS, "jobs": 1, "folds": 3, "markers": False} | settings)


def invoke_cli(command):
    with warnings.catch_warnings(action="always", category=OutputWarning):
        return CliRunner().invoke(app, command, catch_exceptions=False)


def raise_error(*args, **kwargs):
    raise ValueError("no value for 's001'")


def list_file_names(directory):
    return {path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()}


def wait_until(predicate, timeout=60):
    deadline = time.monotonic() + timeout
    while not predicate():
        assert time.monotonic() < deadline, f"The condition did not hold within {timeout} s."
        time.sleep(0.005)


def record_start_and_wait(directory):
    """A job that creates a file named by its process ID, and runs for two minutes unless it is stopped."""
    (directory / str(os.getpid())).touch()
    for _ in range(1200):
        check_cancellation()
        time.sleep(0.1)


def run_three_model_study(cohort=None, **settings):
    """Run a study with markers, a network and a model that holds training samples."""
    return run_quick_study(cohort or make_small_cohort(), **{"models": "linear,svm,sdgcca", "markers": True} | settings)


def assert_results_equal(result, expected):
    for name in ("scores", "predictions", "markers"):
        assert_frame_equal(getattr(result, name), getattr(expected, name), check_exact=True)
    assert (result.model.predict_proba(make_small_cohort()) == expected.model.predict_proba(make_small_cohort())).all()

"""Each process uses one thread, whatever the machine has."""

import os
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import polyomic as po
from polyomic.analysis.qc import subjects
from tests.helpers.cohorts import make_small_cohort

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


LATE_TORCH_IMPORT_SCRIPT = """
import sys
import polyomic as po

compute_score = po.SDGCCA._compute_validation_score
thread_counts = set()

def record_thread_count(*args):
    thread_counts.add(sys.modules["torch"].get_num_threads())
    return compute_score(*args)

po.SDGCCA._compute_validation_score = record_thread_count
cohort = po.simulate(30).cohort(outcome="label")
model = po.SDGCCA(max_epochs=2, emphasis=None)
assert "torch" not in sys.modules
po.run(cohort, models=[model], folds=2, markers=False, jobs=1)
assert thread_counts == {1}, thread_counts
"""


@pytest.mark.parametrize("command", ["check", "explore", "run", "predict"])
def test_command_uses_one_thread_and_restores_thread_count(command, monkeypatch):
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def record_thread_counts(*args):
        observed_counts.update(get_thread_counts())
        return subjects.infer_subject_grouping(*args)

    observed_counts = set()
    cohort = make_small_cohort()
    commands = {
        "check": lambda: po.check(cohort),
        "explore": lambda: po.explore(cohort, factors=2),
        "run": lambda: po.run(cohort, models="linear", folds=2, markers=False, jobs=1),
        "predict": lambda: po.predict(po.Linear().fit(cohort), make_small_cohort(seed=1)),
    }
    module = "external.validation" if command == "predict" else "qc.grouping"
    monkeypatch.setattr(f"polyomic.analysis.{module}.infer_subject_grouping", record_thread_counts)
    with threadpool_limits(2):
        commands[command]()
        assert (observed_counts, get_thread_counts()) == ({1}, {2})


@pytest.mark.slow
def test_torch_uses_one_thread_if_imported_during_fit():
    subprocess.run(
        [sys.executable, "-c", LATE_TORCH_IMPORT_SCRIPT], env=os.environ | {"OMP_NUM_THREADS": "2"}, check=True
    )

"""Running a study on a Dask cluster."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.events import StudyCancelled, StudyMonitor
from polyomic.models.core.training_set import TrainingSet
from polyomic.study.config import ExecutionConfig
from polyomic.study.evaluation.cluster import open_worker_pool
from tests.helpers.cohorts import make_small_cohort
from tests.study.helpers import assert_results_equal, record_start_and_wait, run_three_model_study, wait_until

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


IN_PROCESS_CLUSTER_OPTIONS = {
    "n_workers": 1,
    "threads_per_worker": 1,
    "processes": False,
    "protocol": "tcp://",
    "host": "127.0.0.1",
    "dashboard_address": None,
}


@pytest.mark.slow
def test_run_on_cluster_matches_local_result_even_if_worker_dies(tmp_path):
    expected = run_three_model_study()
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        assert_results_equal(run_three_model_study(scheduler=cluster.scheduler_address), expected)
        worker_process = cluster.workers[0].process.process
        killed = threading.Event()

        def kill_worker_after_first_fit():
            wait_until(lambda: any(tmp_path.iterdir()))
            os.kill(worker_process.pid, signal.SIGKILL)
            killed.set()

        threading.Thread(target=kill_worker_after_first_fit, daemon=True).start()
        assert_results_equal(run_three_model_study(scheduler=cluster.scheduler_address, store=tmp_path), expected)
        assert killed.is_set()
        assert client.nthreads()


@pytest.mark.slow
def test_cluster_names_lost_scheduler_but_passes_job_errors():
    with LocalCluster(**IN_PROCESS_CLUSTER_OPTIONS) as cluster, ThreadPoolExecutor(1) as executor:
        address = cluster.scheduler_address
        with open_worker_pool(make_small_cohort(), ExecutionConfig(scheduler=address), StudyMonitor()) as workers:
            with pytest.raises(FileNotFoundError):
                workers.map("Failing", os.stat, [("no such file",)])
            cluster.scale(0)
            cluster.sync(cluster._correct_state)
            pending = executor.submit(workers.map, "Waiting", abs, [(1,), (2,)])
            tasks = cluster.scheduler.tasks
            wait_until(
                lambda: any("run_on_worker" in str(key) and task.state != "erred" for key, task in list(tasks.items()))
            )
            cluster.close()
            with pytest.raises(po.InputError, match=f"Lost the Dask scheduler at {address}"):
                pending.result(timeout=30)


def test_cancellation_stops_running_and_queued_cluster_jobs(tmp_path):
    monitor = StudyMonitor()
    with LocalCluster(**IN_PROCESS_CLUSTER_OPTIONS) as cluster, ThreadPoolExecutor(1) as executor:
        with open_worker_pool(
            make_small_cohort(), ExecutionConfig(scheduler=cluster.scheduler_address), monitor
        ) as workers:
            pending = executor.submit(workers.map, "Waiting", record_start_and_wait, [(tmp_path,)] * 3)
            wait_until(lambda: any(tmp_path.iterdir()))
            monitor.cancellation.cancel()
            with pytest.raises(StudyCancelled):
                pending.result(timeout=20)
        with Client(cluster, set_as_default=False) as client:
            assert client.submit(abs, -1).result(timeout=20) == 1  # the only worker thread is free


def test_gram_matrix_on_torch_device_matches_numpy():
    torch_gram, numpy_gram = (
        TrainingSet(make_small_cohort(), device=device).folds[0].compute_gram() for device in ("cpu:0", "cpu")
    )
    assert_allclose(torch_gram, numpy_gram, atol=1e-3)

"""The local worker pool."""

import multiprocessing
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import polyomic as po
from polyomic.events import CancellationToken, Progress, StudyCancelled, StudyMonitor
from polyomic.exceptions import WorkerError
from polyomic.parallel import WorkerPool, start_workers
from tests.study.helpers import EventRecorder, record_start_and_wait, wait_until


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_map_returns_results_in_order_and_emits_progress(n_jobs):
    recorder = EventRecorder()
    assert WorkerPool(n_jobs, StudyMonitor([recorder])).map("Negating", abs, [(-3,), (-2,), (-1,)]) == [3, 2, 1]
    assert recorder.events == [Progress("Negating", completed, 3) for completed in range(4)]


def test_map_raises_worker_error_if_worker_is_killed():
    with pytest.raises(WorkerError, match=r"killed.*resumes") as error:
        WorkerPool(2).map("Exiting", os._exit, [(1,), (1,)])
    assert not isinstance(error.value, po.InputError)


def test_map_reuses_workers_of_start_workers():
    with start_workers(2, ["json"]):
        process_ids = {process.pid for process in multiprocessing.active_children()}
    assert set(WorkerPool(2).map("Identifying", os.getpid, [()] * 4)) <= process_ids


@pytest.mark.slow
def test_cancellation_kills_busy_workers_and_leaves_pool_usable(tmp_path):
    monitor = StudyMonitor()
    with ThreadPoolExecutor(1) as executor:
        pending = executor.submit(WorkerPool(2, monitor).map, "Waiting", record_start_and_wait, [(tmp_path,)] * 8)
        wait_until(lambda: len(list(tmp_path.iterdir())) == 2)
        monitor.cancellation.cancel()
        with pytest.raises(StudyCancelled):
            pending.result(timeout=20)
    for path in tmp_path.iterdir():
        assert int(path.name) not in {process.pid for process in multiprocessing.active_children()}
    assert WorkerPool(2).map("Negating", abs, [(-1,), (-2,)]) == [1, 2]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_map_stops_if_listener_cancels(n_jobs):
    token = CancellationToken()
    recorder = EventRecorder(lambda event: event.completed == 1 and token.cancel())
    with pytest.raises(StudyCancelled):
        WorkerPool(n_jobs, StudyMonitor([recorder], token)).map("Sleeping", time.sleep, [(0,), (120,), (120,)])
    assert recorder.events[-1].completed == 1


def test_map_prefetches_while_workers_run_and_ignores_its_errors(tmp_path):
    def release_jobs_and_fail():
        (tmp_path / "released").touch()
        raise ValueError("prefetch failed")

    arguments = [((tmp_path / "released").exists,)] * 2
    assert len(WorkerPool(2, prefetch=release_jobs_and_fail).map("Waiting", wait_until, arguments)) == 2


def test_map_skips_prefetch_with_one_worker():
    calls = []
    assert WorkerPool(1, prefetch=lambda: calls.append(1)).map("Negating", abs, [(-1,), (-2,)]) == [1, 2]
    assert not calls

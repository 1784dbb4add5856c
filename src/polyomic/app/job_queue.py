"""Queues of jobs, each served by one worker process at a time."""

import json
import os
import shutil
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from polyomic.app.process_group import terminate_process_group

#: The outcome of a job whose worker ended without one.
_WORKER_LOST_OUTCOME = {
    "error": ["The process stopped unexpectedly, most likely for lack of memory. Close other programs, and try again."]
}


class JobHandler(Protocol):
    """The server's side of a job. Its methods are called in the queue's thread."""

    def start(self) -> dict[str, Any]:
        """Return the request for the worker."""

    def handle_event(self, event: dict[str, Any], /) -> None: ...

    def finish(self, outcome: dict[str, Any], /) -> None:
        """Store the outcome. It is not called for a cancelled job."""


@dataclass(eq=False)
class Job:
    """A job of a study. A queue holds one job for each `study_id` and `key`."""

    study_id: str
    key: str
    handler: JobHandler
    is_cancelled: bool = False


class JobQueue:
    """A thread that passes jobs to a worker, as lines of JSON.

    Parameters
    ----------
    scratch_directory
        The worker's temporary directory, which is emptied after each worker.
    reuses_worker
        Whether one worker serves many jobs, which saves its imports. Otherwise each job's memory is freed with it.
    """

    def __init__(self, scratch_directory: Path, *, reuses_worker: bool) -> None:
        self._scratch_directory = scratch_directory
        self._reuses_worker = reuses_worker
        self._condition = threading.Condition()
        self._waiting_jobs: list[Job] = []
        self._current_job: Job | None = None
        self._worker: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        self._thread = threading.Thread(target=self._serve_jobs, name="polyomic-jobs", daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> None:
        with self._condition:
            if not any((job.study_id, job.key) == (other.study_id, other.key) for other in self._list_jobs()):
                self._waiting_jobs.append(job)
                self._condition.notify_all()

    def count_jobs_before(self, study_id: str) -> int:
        with self._condition:
            return next((index for index, job in enumerate(self._list_jobs()) if job.study_id == study_id), 0)

    def cancel(self, predicate: Callable[[Job], bool]) -> None:
        """Drop the jobs that `predicate` selects. On return, none of them runs or calls its handler."""
        with self._condition:
            self._waiting_jobs = [job for job in self._waiting_jobs if not predicate(job)]
            job = self._current_job
            if job is not None and predicate(job):
                job.is_cancelled = True
                if self._worker is not None:
                    terminate_process_group(self._worker.pid)
                self._condition.wait_for(lambda: self._current_job is not job)

    def start_worker(self) -> subprocess.Popen[bytes]:
        """Return the worker, and start it unless it is running, so that it imports its libraries."""
        with self._condition:
            if self._worker is None:
                shutil.rmtree(self._scratch_directory, ignore_errors=True)
                self._scratch_directory.mkdir(parents=True, exist_ok=True)
                environment = {"MPLCONFIGDIR": str(self._scratch_directory.with_name("matplotlib")), **os.environ}
                environment |= dict.fromkeys(("TMPDIR", "JOBLIB_TEMP_FOLDER"), str(self._scratch_directory))
                # After a cancellation, joblib's tracker would report each resource that it removes as a leak.
                environment.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
                self._worker = subprocess.Popen(
                    [sys.executable, "-P", "-m", "polyomic.app.worker"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=environment,
                    start_new_session=True,
                )
            return self._worker

    def close(self) -> None:
        """Cancel all jobs, and stop the worker and the thread."""
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()
        self.cancel(lambda job: True)
        self._thread.join()
        self._stop_worker()

    def _list_jobs(self) -> list[Job]:
        return [job for job in (self._current_job, *self._waiting_jobs) if job and not job.is_cancelled]

    def _serve_jobs(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._waiting_jobs or self._is_closed)
                if self._is_closed:
                    return
                job = self._current_job = self._waiting_jobs.pop(0)
            try:
                outcome = self._run_job(job)
            except Exception as error:  # such as a full disk, which must not end the thread
                traceback.print_exc()
                outcome = {"error": [f"The job could not be run: {error}"]}
                self._stop_worker()
            if not job.is_cancelled:
                try:
                    job.handler.finish(outcome)
                except Exception:
                    traceback.print_exc()
            with self._condition:
                if job.is_cancelled or not self._reuses_worker:
                    self._stop_worker()
                self._current_job = None
                self._condition.notify_all()

    def _run_job(self, job: Job) -> dict[str, Any]:
        request = job.handler.start()
        with self._condition:
            if job.is_cancelled:
                return {}
            if self._worker is not None and self._worker.poll() is not None:
                self._stop_worker()
            worker = self.start_worker()
        assert worker.stdin is not None
        assert worker.stdout is not None
        with suppress(BrokenPipeError):
            worker.stdin.write(f"{json.dumps(request, default=str)}\n".encode())
            worker.stdin.flush()
        for line in worker.stdout:
            if not line.endswith(b"\n"):  # the worker was killed while writing
                break
            message = json.loads(line)
            if "outcome" in message:
                return message["outcome"]
            job.handler.handle_event(message)
        self._stop_worker()
        return _WORKER_LOST_OUTCOME

    def _stop_worker(self) -> None:
        with self._condition:
            worker, self._worker = self._worker, None
            if worker is not None:
                terminate_process_group(worker.pid)
                with suppress(BrokenPipeError), worker:  # closes the pipes, and waits
                    pass
                shutil.rmtree(self._scratch_directory, ignore_errors=True)

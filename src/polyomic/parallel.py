"""Running independent jobs in worker processes on this machine."""

import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.externals.loky import get_reusable_executor, process_executor

from polyomic.events import CancellationToken, Progress, StudyMonitor
from polyomic.exceptions import NewBatchWarning, WorkerError
from polyomic.messages import Message, Setting
from polyomic.preloading import preload_modules
from polyomic.threads import limit_threads

RESUME_ADVICE = "the study resumes from the finished fits (in Python, if it has a `store`)."
WORKER_KILLED_MESSAGE = Message(
    t"A worker was killed, most likely for lack of memory. Run again with a lower {Setting('jobs')}: {RESUME_ADVICE}"
)
_CANCELLATION_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Job:
    """A function call, with its index among the calls of one `WorkerPool.map`."""

    index: int
    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def run(self) -> tuple[int, Any]:
        """Return the index and the function's result."""
        # The data check already reports batches that are too small to be in every training fold.
        with limit_threads(), warnings.catch_warnings(action="ignore", category=NewBatchWarning):
            return self.index, self.function(*self.arguments)


@dataclass(frozen=True)
class WorkerPool:
    """joblib's worker processes, which share large arrays through memory maps.

    Parameters
    ----------
    n_jobs : int or None
        The number of workers, or None for one for each core.
    monitor : StudyMonitor
        Receives `Progress` events. Cancelling its token stops the running jobs.
    prefetch : callable, optional
        Fills the caller's caches while other processes run the jobs of a `map`. With one worker it is never called.
    """

    n_jobs: int | None
    monitor: StudyMonitor = field(default_factory=StudyMonitor)
    prefetch: Callable[[], object] | None = None

    @property
    def n_workers(self) -> int:
        return effective_n_jobs(self.n_jobs or -1)

    def map[T](self, title: str, function: Callable[..., T], arguments: Sequence[tuple[Any, ...]]) -> list[T]:
        """Return `function(*item)` for each item of `arguments`, in their order. `title` labels the progress events."""
        if not arguments:
            return []
        cancellation = self.monitor.cancellation
        jobs = [Job(index, function, item) for index, item in enumerate(arguments)]
        results: dict[int, T] = {}
        self.monitor.emit_event(Progress(title, 0, len(jobs)))
        cancellation.raise_if_cancelled()
        try:
            with closing(self._run_jobs(jobs)) as finished_jobs:
                for index, result in finished_jobs:
                    results[index] = result
                    self.monitor.emit_event(Progress(title, len(results), len(jobs)))
                    cancellation.raise_if_cancelled()
        except Exception:
            cancellation.raise_if_cancelled()  # stopping the workers makes their jobs fail
            raise
        return [results[index] for index in range(len(jobs))]

    def _run_jobs(self, jobs: list[Job]) -> Generator[tuple[int, Any]]:
        """Yield each job's index and result as it finishes. Closing the generator abandons the remaining jobs."""
        if len(jobs) == 1 or self.n_workers == 1:
            yield from (job.run() for job in jobs)
            return
        try:
            with (
                _submit_calls(self.n_workers, (delayed(job.run)() for job in jobs)) as results,
                watch_cancellation(self.monitor.cancellation, _kill_workers),
            ):
                self._run_prefetch()
                for result in results:  # noqa: UP028 (`yield from` would close `results` outside its warning filter)
                    yield result
        except process_executor.TerminatedWorkerError as error:
            raise WorkerError(WORKER_KILLED_MESSAGE) from error

    def _run_prefetch(self) -> None:
        if self.prefetch is not None:
            with suppress(Exception):  # the stage that needs the result repeats the computation, and reports the error
                self.prefetch()


@contextmanager
def watch_cancellation(cancellation: CancellationToken, stop_jobs: Callable[[], None]) -> Generator[None]:
    """Call `stop_jobs` from a background thread if `cancellation` is cancelled while the caller waits for results."""
    finished = threading.Event()

    def poll_token() -> None:
        while not (cancellation.is_cancelled or finished.is_set()):
            finished.wait(_CANCELLATION_POLL_SECONDS)
        if cancellation.is_cancelled:
            stop_jobs()

    thread = threading.Thread(target=poll_token, name="polyomic-cancellation", daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


@contextmanager
def start_workers(n_jobs: int | None, module_names: Sequence[str]) -> Generator[None]:
    """Start the workers of `WorkerPool(n_jobs)`, which import `module_names` while the caller's block runs."""
    n_workers = WorkerPool(n_jobs).n_workers
    if n_workers == 1:
        yield
        return
    with _submit_calls(n_workers, (delayed(preload_modules)(module_names) for _ in range(n_workers))) as results:
        yield
        list(results)  # closing an unfinished generator would kill the workers


@contextmanager
def _submit_calls(n_workers: int, calls: Iterable[Any]) -> Generator[Iterator[Any]]:
    """Yield the results of joblib's delayed `calls` as they finish. Leaving early kills the workers."""
    # joblib reuses its workers only between calls with the same initializer.
    parallel = Parallel(n_jobs=n_workers, return_as="generator_unordered", batch_size=1, initializer=_initialise_worker)
    results = parallel(calls)
    try:
        yield results
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib warns of the calls that it cancels
            results.close()


def _initialise_worker() -> None:
    # With psutil installed, loky takes 300 MB of growth for a leak and replaces the worker, which must then import
    # its libraries again. joblib 1.6 has no parameter or environment variable for this.
    process_executor._USE_PSUTIL = False


def _kill_workers() -> None:
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)

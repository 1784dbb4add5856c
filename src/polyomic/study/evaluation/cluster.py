"""Running a study's jobs on a Dask cluster."""

import warnings
from collections.abc import Generator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from polyomic.data.cohort import Cohort
from polyomic.events import CancellationToken, StudyCancelled, StudyMonitor
from polyomic.exceptions import InputError, SchedulerLostError, WorkerError
from polyomic.messages import Setting
from polyomic.parallel import RESUME_ADVICE, WORKER_KILLED_MESSAGE, Job, WorkerPool, watch_cancellation
from polyomic.study.config import ExecutionConfig
from polyomic.study.evaluation.plan import EvaluationPlan

if TYPE_CHECKING:
    from distributed import Client, Future

_CONNECTION_TIMEOUT_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class DaskWorkerPool(WorkerPool):
    """The workers of a Dask cluster. Jobs are sent without their cohort, which each worker fetches once."""

    client: Client
    cohort: Cohort
    remote_cohort: Future
    scheduler: str

    @property
    def n_workers(self) -> int:
        with _translate_cluster_errors(self.client, self.scheduler):
            return max(1, sum(self.client.nthreads().values()))

    def _run_jobs(self, jobs: list[Job]) -> Generator[tuple[int, Any]]:
        from distributed import as_completed

        with _translate_cluster_errors(self.client, self.scheduler):
            futures = []
            for job in jobs:
                job_without_cohort = _replace_cohort(job, self.cohort, None)
                futures.append(
                    self.client.submit(
                        _run_on_worker, job_without_cohort, self.remote_cohort, self.client.id, pure=False
                    )
                )
            with watch_cancellation(self.monitor.cancellation, partial(self._cancel_jobs, futures)):
                self._run_prefetch()
                # `with_results=True` would yield a cancellation as a result, and block forever on a failed transfer.
                for future in as_completed(futures, loop=self.client.loop):
                    yield future.result()

    def _cancel_jobs(self, futures: list[Future]) -> None:
        """Drop the queued jobs. Dask cannot interrupt a running one, which therefore stops before its next fit."""
        with suppress(SchedulerLostError), _translate_cluster_errors(self.client, self.scheduler):
            self.client.cancel(futures)
            self.client.run(_cancel_worker_token, self.client.id, on_error="ignore")


@contextmanager
def open_worker_pool(cohort: Cohort, config: ExecutionConfig, monitor: StudyMonitor) -> Generator[WorkerPool]:
    """Yield this machine's workers, or those of the cluster at `config.scheduler`, which receive `cohort`."""
    if config.scheduler is None:
        yield WorkerPool(config.jobs, monitor)
        return
    with _connect_to_scheduler(config.scheduler) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # Dask can recompute a task's result if its workers die, but cannot restore scattered data.
        with _translate_cluster_errors(client, config.scheduler):
            remote_cohort = client.submit(cohort.__getitem__, slice(None), pure=False)
        yield DaskWorkerPool(
            config.jobs, monitor, client=client, cohort=cohort, remote_cohort=remote_cohort, scheduler=config.scheduler
        )


def _connect_to_scheduler(address: str) -> Client:
    try:
        from distributed import Client

        return Client(address, timeout=_CONNECTION_TIMEOUT_SECONDS, set_as_default=False)
    except ImportError as error:
        raise InputError(
            t"{Setting('scheduler')} needs Dask. In polyomic's checkout, run: pip install '.[dask]'",
            code="missing_dependency",
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Check the address.",
            code="invalid_setting",
            setting="scheduler",
        ) from error


@contextmanager
def _translate_cluster_errors(client: Client, address: str) -> Generator[None]:
    """Raise WorkerError for a killed worker, and SchedulerLostError for a lost scheduler. A job's exception passes."""
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker as error:
        raise WorkerError(WORKER_KILLED_MESSAGE) from error
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise SchedulerLostError(
            t"Lost the Dask scheduler at {address}. Restart it and run again, or run without {Setting('scheduler')}: "
            t"{RESUME_ADVICE}",
            code="invalid_setting",
        ) from error


def _replace_cohort(job: Job, old_cohort: Cohort | None, new_cohort: Any) -> Job:
    """Return `job` with `new_cohort` in each plan among its arguments whose cohort is `old_cohort`."""
    arguments = tuple(
        replace(argument, cohort=new_cohort)
        if isinstance(argument, EvaluationPlan) and argument.cohort is old_cohort
        else argument
        for argument in job.arguments
    )
    return replace(job, arguments=arguments)


def _run_on_worker(job: Job, cohort: Cohort, client_id: str) -> tuple[int, Any]:
    try:
        with _get_worker_token(client_id).activate():
            return _replace_cohort(job, None, cohort).run()
    except StudyCancelled:  # the client has already dropped the job, and Dask would log an exception as a failure
        return job.index, None


@lru_cache
def _get_worker_token(client_id: str) -> CancellationToken:
    """Return the token that one study's jobs share in this worker process."""
    return CancellationToken()


def _cancel_worker_token(client_id: str) -> None:
    _get_worker_token(client_id).cancel()

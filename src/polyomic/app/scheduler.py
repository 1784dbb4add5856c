"""The app's jobs: previews and checks, which are cached on disk, and runs, whose progress is."""

import hashlib
import json
import time
from dataclasses import dataclass
from typing import Any

from polyomic import __version__
from polyomic.app.input_files import InputFile, list_input_files
from polyomic.app.job_queue import Job, JobQueue
from polyomic.app.settings import Settings
from polyomic.app.studies import RunRecord, Study, list_studies
from polyomic.app.workspace import Workspace, read_json, write_text_atomically

#: Pages poll once a second, so more frequent records of progress would not be seen.
_MIN_PROGRESS_INTERVAL_SECONDS = 0.25

#: What a worker returned, or None while it is waited for.
type Outcome = dict[str, Any] | None


class Scheduler:
    """A queue each for previews, checks and runs, so that none waits behind a slower kind of job."""

    def __init__(self, workspace: Workspace) -> None:
        directory = workspace.confine_input(workspace.state_directory)
        self._workspace = workspace
        self._previews = JobQueue(directory / "preview", reuses_worker=True)
        self._checks = JobQueue(directory / "check", reuses_worker=True)
        self._runs = JobQueue(directory / "run", reuses_worker=False)

    def resume_runs(self) -> None:
        """Queue the runs that were waiting or running when the app last ended, in their order."""
        runs = [(run, study) for study in list_studies(self._workspace) if (run := study.read_run()) and run.is_active]
        for run, study in sorted(runs, key=lambda item: item[0].queued_at):
            self._submit_run(study, RunRecord("queued", run.queued_at, is_resumed=run.status == "running"))

    def close(self) -> None:
        """Stop all workers. The records of unfinished runs stay active, so that they resume."""
        for queue in (self._runs, self._checks, self._previews):
            queue.close()

    def start_preview_worker(self) -> None:
        self._previews.start_worker()

    def fetch_previews(self, study: Study, settings: Settings) -> dict[InputFile, Outcome]:
        """Return each file's preview, and queue the missing ones."""
        requests = {}
        for file in list_input_files(settings):
            file_settings = _select_preview_settings(settings, file)
            key = _make_cache_key("preview", file.role, study.compute_fingerprint(file_settings))
            requests[file] = key, {"role": file.role, "settings": file_settings}
        outcomes = _fetch_outcomes(self._previews, study, "preview", dict(requests.values()))
        return {file: outcomes[key] for file, (key, _) in requests.items()}

    def fetch_check(self, study: Study, settings: Settings) -> Outcome:
        """Return the data check for `settings`, and queue it if it is missing."""
        key = _make_cache_key("check", study.compute_fingerprint(settings))
        return _fetch_outcomes(self._checks, study, "check", {key: {}})[key]

    def cancel_check(self, study: Study) -> None:
        """Drop a check that would read settings other than those of its key."""
        self._checks.cancel(lambda job: job.study_id == study.id)

    def start_run(self, study: Study) -> None:
        """Queue a run. The earlier results go at once, since its record will not describe them."""
        self.cancel_check(study)
        study.remove_results()
        self._submit_run(study, RunRecord("queued", time.time()))

    def count_runs_before(self, study: Study) -> int:
        return self._runs.count_jobs_before(study.id)

    def cancel_run(self, study: Study) -> None:
        self._runs.cancel(lambda job: job.study_id == study.id)
        run = study.read_run()
        if run is not None and run.is_active:
            run.status = "cancelled"
            study.write_run(run)

    def cancel_jobs(self, study: Study) -> None:
        for queue in (self._runs, self._checks, self._previews):
            queue.cancel(lambda job: job.study_id == study.id)

    def _submit_run(self, study: Study, run: RunRecord) -> None:
        study.write_run(run)
        # The key differs from that of a run that has written its final record, but has not yet left the queue.
        self._runs.submit(Job(study.id, f"run-{run.queued_at}", _RunHandler(study, run)))


def clear_cached_errors(study: Study) -> None:
    for path in study.list_cache_paths():
        if "error" in (read_json(path) or {}):
            path.unlink(missing_ok=True)


@dataclass(frozen=True)
class _CachingHandler:
    study: Study
    task: str
    key: str
    arguments: dict[str, Any]

    def start(self) -> dict[str, Any]:
        return _make_request(self.study, self.task, self.arguments)

    def handle_event(self, event: dict[str, Any]) -> None:
        pass

    def finish(self, outcome: dict[str, Any]) -> None:
        write_text_atomically(self.study.get_cache_path(self.key), json.dumps(outcome))


@dataclass
class _RunHandler:
    study: Study
    run: RunRecord
    last_write_time: float = 0.0

    def start(self) -> dict[str, Any]:
        self.study.remove_results()  # those of an interrupted run
        self.run.status = "running"
        self.run.fingerprint = self.study.compute_fingerprint(self.study.read_settings())
        self.study.write_run(self.run)
        return _make_request(self.study, "run", {})

    def handle_event(self, event: dict[str, Any]) -> None:
        if event["type"] == "Progress":
            self.run.progress = event
            is_recent = time.monotonic() - self.last_write_time < _MIN_PROGRESS_INTERVAL_SECONDS
            if is_recent and 0 < event["completed"] < event["total"]:
                return
        else:
            self.run.progress = None
            self.run.stages[event["stage"]] = event.get("seconds")
        self.last_write_time = time.monotonic()
        self.study.write_run(self.run)

    def finish(self, outcome: dict[str, Any]) -> None:
        self.run.status = "failed" if "error" in outcome else "finished"
        self.run.outcome = outcome
        self.study.write_run(self.run)


def _make_request(study: Study, task: str, arguments: dict[str, Any]) -> dict[str, Any]:
    return {"root": str(study.workspace.root), "study_id": study.id, "task": task, "arguments": arguments}


def _make_cache_key(task: str, *values: str) -> str:
    return f"{task}-{hashlib.sha256(json.dumps([__version__, *values]).encode()).hexdigest()[:20]}"


def _fetch_outcomes(
    queue: JobQueue, study: Study, task: str, arguments_by_key: dict[str, dict[str, Any]]
) -> dict[str, Outcome]:
    """Return the cached outcomes, queue the others, and drop the jobs and outcomes of earlier settings."""
    queue.cancel(lambda job: job.study_id == study.id and job.key not in arguments_by_key)
    for path in study.list_cache_paths():  # they hold data of files that may have been removed
        if path.stem.startswith(task) and path.stem not in arguments_by_key:
            path.unlink(missing_ok=True)
    outcomes = {key: read_json(study.get_cache_path(key)) for key in arguments_by_key}
    for key, arguments in arguments_by_key.items():
        if outcomes[key] is None:
            queue.submit(Job(study.id, key, _CachingHandler(study, task, key, arguments)))
    return outcomes


def _select_preview_settings(settings: Settings, file: InputFile) -> Settings:
    """Return the settings on which reading `file` depends, so that other changes keep its preview."""
    selected: Settings = {file.role: {file.view: file.path} if file.view else file.path}
    if file.layout_name is None:
        return selected
    view_names = settings.get("views", {})

    def is_relevant(name: str) -> bool:
        return name in ("samples", file.layout_name) or (file.role == "data" and name not in view_names)

    selected["layouts"] = {name: layout for name, layout in settings.get("layouts", {}).items() if is_relevant(name)}
    if file.role != "samples":
        selected["view_ids"] = {name: item for name, item in settings.get("view_ids", {}).items() if is_relevant(name)}
        names = ("samples", "id", "cell_type") if file.role == "data" else ("samples", "id")
        selected |= {name: settings[name] for name in names if name in settings}
        if "samples" not in settings and file.role == "views":
            selected = {"views": selected["views"], "layouts": selected["layouts"]}
    return selected

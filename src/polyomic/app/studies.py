"""A study's directory: an ordinary `study.toml` and `results`, its `uploads`, and the app's records in `.app`."""

import hashlib
import json
import os
import re
import secrets
import shutil
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import tomli_w
from pydantic import TypeAdapter, ValidationError

from polyomic.app.input_files import InputFile, list_input_files
from polyomic.app.settings import FILE_SETTINGS, Command, Settings, normalise_settings
from polyomic.app.workspace import (
    Workspace,
    iter_file_stats,
    join_without_links,
    link_or_copy_file,
    read_json,
    write_text_atomically,
)
from polyomic.exceptions import InputError
from polyomic.findings.output_directory import OUTPUT_MANIFEST_NAME, read_manifest

_STUDY_ID_PATTERN = re.compile(r"\w[\w .-]{0,99}")
_STATE_NAME, _UPLOADS_NAME, _RESULTS_NAME = ".app", "uploads", "results"
_STUDY_FILE_NAME, _PREDICTION_FILE_NAME = "study.toml", "prediction.toml"
_MODEL_FILE_NAME = "model.polyomic"


@dataclass(frozen=True)
class Metadata:
    """What the app knows about a study besides its settings."""

    name: str
    command: Command = "run"
    created_at: float = 0.0
    #: For `predict`, the views that the model reads.
    model_views: tuple[str, ...] = ()


@dataclass
class RunRecord:
    """The state of a study's latest run."""

    status: Literal["queued", "running", "finished", "failed", "cancelled"]
    queued_at: float
    #: That of the settings and files when the run started.
    fingerprint: str = ""
    is_resumed: bool = False
    #: Each stage that has started, with its seconds once it has finished.
    stages: dict[str, float | None] = field(default_factory=dict)
    #: The fields of the current stage's latest `Progress` event.
    progress: dict[str, Any] | None = None
    #: What the worker returned.
    outcome: dict[str, Any] = field(default_factory=dict)

    @property
    def is_active(self) -> bool:
        return self.status in ("queued", "running")


_METADATA_ADAPTER = TypeAdapter(Metadata)
_RUN_ADAPTER = TypeAdapter(RunRecord)


@dataclass(frozen=True)
class Study:
    """A study, or an application of a model, in `studies/ID`. Every path that it returns is inside the workspace."""

    workspace: Workspace
    id: str

    @cached_property
    def directory(self) -> Path:
        return join_without_links(self.workspace.studies_directory, self.id)

    @property
    def url(self) -> str:
        return f"/studies/{quote(self.id)}"

    @property
    def settings_path(self) -> Path:
        return self.get_path(_PREDICTION_FILE_NAME if self.metadata.command == "predict" else _STUDY_FILE_NAME)

    @property
    def uploads_directory(self) -> Path:
        return self.get_path(_UPLOADS_NAME)

    @property
    def results_directory(self) -> Path:
        return self.get_path(_RESULTS_NAME)

    @property
    def model_path(self) -> Path:
        """For `predict`, the study's own copy of the model."""
        return self.get_path(_MODEL_FILE_NAME)

    @cached_property
    def metadata(self) -> Metadata:
        try:
            return _METADATA_ADAPTER.validate_python(read_json(self.get_path(_STATE_NAME, "study.json")))
        except ValidationError:  # the app did not create this directory
            return Metadata(self.id)

    def get_path(self, *names: str) -> Path:
        return join_without_links(self.directory, *names)

    def get_cache_path(self, key: str) -> Path:
        return self.get_path(_STATE_NAME, f"{key}.json")

    def list_cache_paths(self) -> list[Path]:
        return [self.get_cache_path(path.stem) for path in self.get_path(_STATE_NAME).glob("*-*.json")]

    def write_metadata(self, metadata: Metadata) -> None:
        write_text_atomically(self.get_path(_STATE_NAME, "study.json"), _METADATA_ADAPTER.dump_json(metadata).decode())
        vars(self)["metadata"] = metadata

    def read_settings(self) -> Settings:
        """Return the settings, which may be incomplete or in conflict until the study runs."""
        try:
            settings = tomllib.loads(self.settings_path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {self.settings_path}: {error}.", code="unreadable_file") from error
        return normalise_settings(settings, self.settings_path.name)

    def write_settings(self, settings: Settings) -> None:
        write_text_atomically(self.settings_path, tomli_w.dumps(normalise_settings(settings, "the settings")))

    def read_run(self) -> RunRecord | None:
        try:
            return _RUN_ADAPTER.validate_python(read_json(self.get_path(_STATE_NAME, "run.json")))
        except ValidationError:
            return None

    def write_run(self, run: RunRecord) -> None:
        write_text_atomically(self.get_path(_STATE_NAME, "run.json"), json.dumps(vars(run)))

    def list_file_stats(self, file: InputFile) -> list[tuple[str, int, int]]:
        """Return `iter_file_stats` of `file`, or nothing if it is outside the workspace, which a worker reports."""
        path = self.directory / file.path
        return list(iter_file_stats(path)) if self.workspace.contains(path) else []

    def compute_fingerprint(self, settings: Settings) -> str:
        """Return a hash of the command, `settings`, and the sizes and modification times of the files in them."""
        stats = sorted(self.list_file_stats(file) for file in list_input_files(settings))
        content = json.dumps([self.metadata.command, settings, stats], sort_keys=True, default=str)
        return hashlib.sha256(content.encode()).hexdigest()[:20]

    def is_outdated(self, run: RunRecord | None) -> bool:
        """Return whether the settings or files have changed since `run` ended."""
        if run is None or run.is_active or not run.fingerprint:
            return False
        return run.fingerprint != self.compute_fingerprint(self.read_settings())

    def list_result_files(self) -> dict[str, Path]:
        """Return the files that a command wrote to `results`, by relative path."""
        self.workspace.confine_input(self.results_directory)
        paths = {name: self.results_directory / name for name in sorted(read_manifest(self.results_directory))}
        directory = self.results_directory.resolve()
        return {
            name: path for name, path in paths.items() if os.path.isfile(path) and directory in path.resolve().parents
        }

    def remove_results(self) -> None:
        """Remove the files of the last run, which may be another command's. The cached fits stay."""
        for path in self.list_result_files().values():
            path.unlink()
        (self.results_directory / OUTPUT_MANIFEST_NAME).unlink(missing_ok=True)

    def remove_unused_uploads(self, settings: Settings) -> None:
        used_paths = [Path(os.path.normpath(self.directory / file.path)) for file in list_input_files(settings)]
        for directory in self.uploads_directory.glob("[!.]*/"):
            if not any(path.is_relative_to(directory) for path in used_paths):
                _remove_path(directory)

    def copy(self) -> Study:
        """Return a new study with the same settings and its own links to the uploads, but without results."""
        settings = self.read_settings()
        self.workspace.confine_input(self.uploads_directory)
        study = create_study(self.workspace, replace(self.metadata, name=f"Copy of {self.metadata.name}"))
        for directory in self.uploads_directory.glob("[!.]*/"):
            destination = study.uploads_directory / directory.name
            shutil.copytree(directory, destination, copy_function=link_or_copy_file)
        if self.metadata.command == "predict":
            link_or_copy_file(self.model_path, study.model_path)

        def rebase_path(path: str) -> str:
            target = Path(os.path.normpath(self.directory / path))
            start = self.directory if target.is_relative_to(self.uploads_directory) else study.directory
            return target.relative_to(start, walk_up=True).as_posix() if target.drive == start.drive else path

        study.write_settings(map_file_paths(settings, rebase_path))
        return study

    def delete(self) -> None:
        """Remove what the app wrote. Any other file stays, and the directory with it."""
        names = [_STUDY_FILE_NAME, _UPLOADS_NAME, _RESULTS_NAME, _STATE_NAME]
        if self.get_path(_PREDICTION_FILE_NAME).exists():
            names = [_PREDICTION_FILE_NAME, _MODEL_FILE_NAME, *names]
        for name in names:
            _remove_path(self.directory / name)
        with suppress(OSError):
            self.directory.rmdir()


def create_study(workspace: Workspace, metadata: Metadata) -> Study:
    """Create a study without files or settings."""
    now = datetime.now()
    study = Study(workspace, f"{now:%Y-%m-%d}-{secrets.token_hex(4)}")
    study.directory.mkdir(mode=0o700)
    study.write_metadata(replace(metadata, created_at=now.timestamp()))
    study.write_settings({})
    return study


def find_study(workspace: Workspace, study_id: str) -> Study | None:
    """Return the study in `studies/study_id`, unless that is a link or holds no file of settings."""
    directory = workspace.studies_directory / study_id
    if not _STUDY_ID_PATTERN.fullmatch(study_id):
        return None
    has_settings = any(os.path.isfile(directory / name) for name in (_STUDY_FILE_NAME, _PREDICTION_FILE_NAME))
    state_paths = [directory / _STATE_NAME / name for name in ("study.json", "run.json")]
    return Study(workspace, study_id) if has_settings and all(path.resolve() == path for path in state_paths) else None


def list_studies(workspace: Workspace) -> list[Study]:
    """Return the studies, the newest first."""
    studies = filter(None, (find_study(workspace, path.name) for path in workspace.studies_directory.iterdir()))
    return sorted(studies, key=lambda study: (-study.metadata.created_at, study.id))


def map_file_paths(settings: Settings, convert_path: Callable[[str], str]) -> Settings:
    """Return `settings` with `convert_path` applied to each path."""

    def convert_value(value: Any) -> Any:
        if isinstance(value, dict):
            return {view: convert_path(path) for view, path in value.items()}
        return [convert_path(path) for path in value] if isinstance(value, list) else convert_path(value)

    return settings | {name: convert_value(settings[name]) for name in FILE_SETTINGS if name in settings}


def _remove_path(path: Path) -> None:
    """Remove a file, a link or a directory tree, without following any link."""
    if path.is_dir(follow_symlinks=False):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)

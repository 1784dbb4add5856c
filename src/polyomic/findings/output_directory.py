"""Transactional output: a command writes all its files or none, and replaces only those in its manifest."""

import hashlib
import json
import os
import tempfile
from collections.abc import Collection, Generator, Iterable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.messages import Setting
from polyomic.scratch import remove_abandoned_staging, reserve_staging_path

OUTPUT_MANIFEST_NAME = ".polyomic.json"
#: Left behind by a run that was killed before all its files were moved in.
_UNFINISHED_MARKER_NAME = ".unfinished"


class ManifestEntry(NamedTuple):
    """The command that wrote a file, and the file's checksum."""

    command: str
    #: None if the checksum is not known.
    sha256: str | None


@dataclass(frozen=True)
class OutputDirectory:
    """The directory into which `command` writes. The files in `input_paths` are never replaced."""

    path: Path
    command: str
    overwrite: bool
    input_paths: Collection[Path] = ()
    #: Files that are known to be this command's, in a directory whose manifest does not list them.
    unrecorded_files: Collection[str] = ()

    def check_writable(self, names: Iterable[str]) -> None:
        """Raise InputError if the directory is not writable, or if a file in `names` may not be replaced.

        Also removes the staging directories that killed commands left there.
        """
        directory = self.path.resolve()
        existing_ancestor = next(path for path in (directory, *directory.parents) if os.path.exists(path))
        for parent in {directory, directory.parent, existing_ancestor}:
            remove_abandoned_staging(parent)
        existing_names = [name for name in names if (self.path / name).exists()]
        if input_names := [name for name in existing_names if self._is_input(name)]:
            raise InputError(
                f"The input {format_list(input_names)} in {self.path} has the name of an output. "
                "Choose another directory.",
                code="output_conflict",
            )
        entries = self._read_command_entries()
        if foreign_names := [name for name in existing_names if name not in entries]:
            raise InputError(
                f"{self.path} holds {format_list(foreign_names)}, which `polyomic {self.command}` did not write, and "
                "so will not replace. Choose another directory, or move those files.",
                code="output_conflict",
            )
        if existing_names and not self.overwrite and not (self.path / _UNFINISHED_MARKER_NAME).exists():
            raise InputError(
                t"{self.path} already holds {format_list(existing_names)}. "
                t"Choose another directory, or add {Setting('overwrite', True)}.",
                code="output_conflict",
            )
        with self._translate_os_errors(), tempfile.TemporaryFile(dir=existing_ancestor):
            pass

    def is_replaceable(self, name: str) -> bool:
        """Return whether the file `name` is absent, or is unchanged since this command wrote it and is no input."""
        if not (self.path / name).exists():
            return True
        entry = self._read_command_entries().get(name)
        if entry is None or self._is_input(name):
            return False
        return entry.sha256 in (None, compute_file_sha256(self.path / name))

    @contextmanager
    def stage_files(
        self, outdated: Collection[str] = (), *, superseded: Collection[str] = (), is_final: bool = True
    ) -> Generator[Path]:
        """Yield an empty staging directory, whose files are moved to `path` once the block has succeeded.

        Parameters
        ----------
        outdated
            Files to remove if nothing replaces them, unless they were edited.
        superseded
            Files to remove even if they were edited, because a later transaction replaces them.
        is_final
            If False, the directory stays marked as unfinished, so that a killed command can be repeated without
            `overwrite`.
        """
        with self._create_temporary_directory() as stage:
            stage.mkdir()
            yield stage
            names = sorted(path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file())
            self.check_writable([*names, *superseded])
            new_entries = {name: ManifestEntry(self.command, compute_file_sha256(stage / name)) for name in names}
            if self.path.exists():
                stale = [name for name in outdated if name not in new_entries and self.is_replaceable(name)]
                self._commit_files(stage, new_entries, [*stale, *superseded])
            else:
                _write_manifest(stage, new_entries)
                (stage / _UNFINISHED_MARKER_NAME).touch()
                stage.rename(self.path)
            if is_final:
                self.mark_finished()

    def mark_finished(self) -> None:
        """Record that the output is complete, so that replacing it requires `overwrite`."""
        (self.path / _UNFINISHED_MARKER_NAME).unlink(missing_ok=True)

    def _commit_files(self, stage: Path, new_entries: dict[str, ManifestEntry], stale: list[str]) -> None:
        manifest = self._read_manifest()
        (self.path / _UNFINISHED_MARKER_NAME).touch()
        _write_manifest(self.path, manifest | dict.fromkeys(new_entries, ManifestEntry(self.command, None)))
        for name in stale:  # first, so that an earlier report never lies beside new tables
            (self.path / name).unlink(missing_ok=True)
        for name in new_entries:
            (self.path / name).parent.mkdir(exist_ok=True)
            (stage / name).replace(self.path / name)
        _write_manifest(self.path, {name: entry for name, entry in manifest.items() if name not in stale} | new_entries)

    def _read_manifest(self) -> dict[str, ManifestEntry]:
        recorded = read_manifest(self.path)
        if any(entry.command == self.command for entry in recorded.values()):
            return recorded
        present = (name for name in self.unrecorded_files if (self.path / name).exists())
        return dict.fromkeys(present, ManifestEntry(self.command, None)) | recorded

    def _read_command_entries(self) -> dict[str, ManifestEntry]:
        return {name: entry for name, entry in self._read_manifest().items() if entry.command == self.command}

    def _is_input(self, name: str) -> bool:
        return any(path.exists() and path.samefile(self.path / name) for path in self.input_paths)

    @contextmanager
    def _create_temporary_directory(self) -> Generator[Path]:
        """Yield a staging path on the same file system, so that moving a file out of it is atomic."""
        directory = self.path.resolve()
        with self._translate_os_errors():
            directory.parent.mkdir(parents=True, exist_ok=True)
            with reserve_staging_path(directory if directory.exists() else directory.parent) as stage:
                yield stage

    @contextmanager
    def _translate_os_errors(self) -> Generator[None]:
        try:
            yield
        except OSError as error:
            reason = error.strerror or error
            message = f"Cannot write to {self.path}: {reason}. Choose another directory."
            raise InputError(message, code="output_conflict") from error


def read_manifest(directory: Path) -> dict[str, ManifestEntry]:
    """Return the command and checksum of each output file in `directory`, or nothing if it has no valid manifest."""
    try:
        return {
            name: ManifestEntry(*entry)
            for name, entry in json.loads((directory / OUTPUT_MANIFEST_NAME).read_bytes()).items()
        }
    except OSError, ValueError, TypeError, AttributeError:
        return {}


def compute_file_sha256(path: Path) -> str:
    """Return the SHA-256 of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write_manifest(directory: Path, manifest: dict[str, ManifestEntry]) -> None:
    temporary_path = directory / f"{OUTPUT_MANIFEST_NAME}.partial"
    temporary_path.write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    temporary_path.replace(directory / OUTPUT_MANIFEST_NAME)

"""The app's directory, outside which nothing is read or written."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polyomic.exceptions import InputError

_STUDIES_NAME = "studies"
#: The label catalogues that are read beside a SAS data set.
_SIDECAR_PATTERN = "*.sas7bcat"


@dataclass(frozen=True)
class Workspace:
    """A directory with the user's files, and the app's own subdirectory `studies`. `root` is a resolved path."""

    root: Path

    @property
    def studies_directory(self) -> Path:
        return join_without_links(self.root, _STUDIES_NAME)

    @property
    def state_directory(self) -> Path:
        """The directory of the app's lock and its workers' temporary files."""
        return join_without_links(self.root, _STUDIES_NAME, ".app")

    def confine_path(self, path: Path) -> Path:
        """Return `path`, or raise InputError if it leads outside `root`, by ".." or through a symbolic link."""
        if not self.contains(path):
            raise InputError(
                f"{path.name!r} leads outside {self.root}, where the app reads and writes nothing. Upload the file, "
                "or move it into that directory.",
                code="unsupported",
            )
        return path

    def confine_input(self, path: Path) -> Path:
        """Apply `confine_path` to `path`, and to every file that reading it may open."""
        self.confine_path(path)
        for other_path in path.rglob("*") if path.is_dir() else path.parent.glob(_SIDECAR_PATTERN):
            if other_path.is_symlink() or other_path.is_junction():
                self.confine_path(other_path)
                if other_path.is_dir():  # a cycle of links would make this recursion endless
                    raise InputError(f"{other_path} is a link to a directory. Remove it.", code="unsupported")
        return path

    def contains(self, path: Path) -> bool:
        return "\0" not in str(path) and path.resolve().is_relative_to(self.root)

    def find_user_path(self, relative_path: str) -> Path:
        """Return a resolved file or directory of the user's. Those in `studies` are none, since they can be deleted."""
        path = self.confine_path(self.root / relative_path).resolve()
        if not self._is_user_path(path):
            raise InputError(f"There is no file {relative_path!r} to choose in {self.root}.", code="unreadable_file")
        return path

    def list_user_paths(self, directory: Path) -> list[Path]:
        """Return the visible entries of `directory` that `find_user_path` accepts, subdirectories first."""
        paths = [
            path
            for path in directory.iterdir()
            if path.name.isprintable() and not path.name.startswith(".") and self.contains(path)
        ]
        user_paths = (path for path in paths if self._is_user_path(path.resolve()))
        return sorted(user_paths, key=lambda path: (path.is_file(), path.name.casefold()))

    def _is_user_path(self, path: Path) -> bool:
        is_regular = os.path.isfile(path) or os.path.isdir(path)
        return is_regular and not path.is_relative_to(self.studies_directory)


def join_without_links(directory: Path, *names: str) -> Path:
    """Return a path of the app's own below the resolved `directory`, or raise InputError if a link leads elsewhere."""
    path = directory.joinpath(*names)
    if path.resolve() != path:
        raise InputError(f"{path} is a link, or lies below one. Replace it with its target.", code="unsupported")
    return path


def iter_file_stats(path: Path) -> Iterator[tuple[str, int, int]]:
    """Yield the relative path, size and modification time of the file `path`, or of each file below it."""
    for file in sorted(path.rglob("*")) if os.path.isdir(path) else [path]:
        if os.path.isfile(file):
            stat = file.stat()
            yield file.relative_to(path).as_posix(), stat.st_size, stat.st_mtime_ns


def link_or_copy_file(source: str | Path, destination: str | Path) -> None:
    """Create `destination` as a hard link, which needs no space and outlives `source`, or else as a copy."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


def read_json(path: Path) -> dict[str, Any] | None:
    """Return the object in `path`, or None if the file is absent or damaged."""
    try:
        content = json.loads(path.read_bytes())
    except OSError, ValueError:
        return None
    return content if isinstance(content, dict) else None


def write_text_atomically(path: Path, text: str) -> None:
    """Replace `path`, so that a reader or a crash never leaves part of `text`."""
    path.parent.mkdir(exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        temporary_path.write_text(text, encoding="utf-8")
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)

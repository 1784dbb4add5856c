"""Temporary directories beside an output, and the removal of those that a killed process left.

A process holds the lock `NAME.lock` for as long as the directory `NAME` exists. The operating system releases it
however the process ends, so a directory whose lock can be acquired is abandoned.
"""

import shutil
import uuid
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = ".polyomic-"
_STAGE_NAME = "stage"
_UUID_PATTERN = "[0-9a-f]" * 32


@contextmanager
def reserve_staging_path(parent: Path) -> Generator[Path]:
    """Yield an unused path in a hidden subdirectory of `parent`, from which a rename into `parent` is atomic."""
    directory = parent / f"{_PREFIX}{uuid.uuid4().hex}"
    parent.stat()  # raises if `parent` is missing, which FileLock would create
    lock_path = _get_lock_path(directory)
    lock = FileLock(lock_path, fallback_to_soft=False)
    try:
        with suppress(OSError):  # on a file system without locks, no other process can acquire it either
            lock.acquire()
        directory.mkdir()
        yield directory / _STAGE_NAME
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        lock.release()
        with suppress(OSError):
            lock_path.unlink()


def remove_abandoned_staging(parent: Path) -> None:
    """Remove the staging directories in `parent` that no process holds. Those that cannot be removed are skipped."""
    directories = {path.with_suffix("") for path in parent.glob(f"{_PREFIX}{_UUID_PATTERN}.lock")}
    for directory in directories | set(parent.glob(f"{_PREFIX}*/")):
        with suppress(OSError):  # which includes filelock.Timeout
            if not directory.is_symlink() and all(path.name == _STAGE_NAME for path in directory.glob("*")):
                lock_path = _get_lock_path(directory)
                with FileLock(lock_path, timeout=0, fallback_to_soft=False):
                    shutil.rmtree(directory, ignore_errors=True)
                    # While it is held: a process that has just created this file then locks a new one.
                    lock_path.unlink()
    # Release 0.2 staged model files and fits under these names.
    for path in parent.glob(f".{_UUID_PATTERN}.partial"):
        with suppress(OSError):
            path.unlink()


def _get_lock_path(directory: Path) -> Path:
    return directory.with_name(f"{directory.name}.lock")

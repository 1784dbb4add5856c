"""Zip archives of JSON and `.npy` members, written atomically and read within size limits."""

import json
import os
import zipfile
from collections.abc import Generator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from polyomic.exceptions import InputError, make_unreadable_file_error
from polyomic.scratch import remove_abandoned_staging, reserve_staging_path

#: The limit of the uncompressed size, which bounds the memory that opening a file can take.
MAX_ARCHIVE_BYTES = 16 << 30
#: A guard against zip bombs. Only JSON is compressed, and never by this ratio unless the file is small.
_MAX_COMPRESSION_RATIO = 100
_RATIO_EXEMPT_BYTES = 32 << 20


class Archive:
    """An open zip file. Members get a fixed timestamp, so that equal content gives equal bytes."""

    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file

    def write_json(self, name: str, value: Any) -> None:
        """Write `value` as the compressed member `name`."""
        self._file.writestr(zipfile.ZipInfo(name), json.dumps(value), zipfile.ZIP_DEFLATED)

    def read_json(self, name: str) -> Any:
        """Parse the JSON member `name`."""
        return json.loads(self._file.read(name))

    def write_array(self, name: str, array: np.ndarray) -> None:
        """Write `array` as the uncompressed member `name`."""
        with self._file.open(zipfile.ZipInfo(name), "w", force_zip64=True) as file:
            np.save(file, array, allow_pickle=False)

    def read_array(self, name: str) -> np.ndarray:
        """Read the member `name`, after checking its header against its size so as not to allocate more."""
        with self._file.open(name) as file:
            npy.read_magic(file)
            shape, _, dtype = npy.read_array_header_1_0(file)
            if file.tell() + prod(shape) * dtype.itemsize != self._file.getinfo(name).file_size:
                raise ValueError(f"the size of {name} does not match its header")
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)


@contextmanager
def create_archive(path: Path) -> Generator[Archive]:
    """Yield an archive for writing, which atomically replaces `path` if the block succeeds."""
    remove_abandoned_staging(path.parent)
    with reserve_staging_path(path.parent) as staging_path:
        with staging_path.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                yield Archive(archive)
                _check_uncompressed_size(archive, path)
            file.flush()
            os.fsync(file.fileno())
        staging_path.replace(path)


@contextmanager
def open_archive(path: Path) -> Generator[Archive]:
    """Yield the archive at `path` for reading. Any exception in the block is raised as an InputError on the file."""
    try:
        with zipfile.ZipFile(path) as archive:
            uncompressed_size = _check_uncompressed_size(archive, path)
            if uncompressed_size > max(_RATIO_EXEMPT_BYTES, _MAX_COMPRESSION_RATIO * path.stat().st_size):
                raise ValueError(f"the compression ratio exceeds {_MAX_COMPRESSION_RATIO}")
            yield Archive(archive)
    except InputError:
        raise
    except OSError as error:
        raise make_unreadable_file_error(path, error) from error
    except Exception as error:
        raise InputError(
            f"{path} is cut off, damaged or no polyomic model ({error!r}). Copy it again.", code="unreadable_file"
        ) from error


def _check_uncompressed_size(archive: zipfile.ZipFile, path: Path) -> int:
    """Return the uncompressed size in bytes, and raise InputError if it exceeds `MAX_ARCHIVE_BYTES`."""
    size = sum(entry.file_size for entry in archive.infolist())
    if size > MAX_ARCHIVE_BYTES:
        raise InputError(
            f"{path} takes {size >> 30} GiB; the limit is {MAX_ARCHIVE_BYTES >> 30} GiB. Select fewer features.",
            code="limit_exceeded",
        )
    return size

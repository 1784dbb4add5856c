"""Streaming a multipart upload to disk."""

import ntpath
import shutil
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers

from polyomic.exceptions import InputError

#: Those of an archive's content, which hold the largest accepted view as text.
MAX_UPLOAD_BYTES = 20 * 10**9
MAX_UPLOAD_FILES = 100_000
#: The limits of common file systems.
_MAX_NAME_BYTES = 255
_MAX_PATH_DEPTH = 32


async def receive_files(headers: Headers, body: AsyncIterator[bytes], directory: Path, max_bytes: int) -> None:
    """Write the files of a multipart `body` below `directory`, which the caller removes after an InputError."""
    boundary = parse_options_header(headers.get("content-type"))[1].get(b"boundary")
    if not boundary:
        raise InputError("The request holds no files.", code="invalid_input")
    declared_bytes = int(headers.get("content-length", 0))
    _check_upload_size(declared_bytes, max_bytes)
    directory.mkdir()
    if declared_bytes > shutil.disk_usage(directory).free:
        raise InputError("The disk has no room for these files. Free some space first.", code="limit_exceeded")
    writer = _PartWriter(boundary, directory)
    received_bytes = 0
    try:
        async for chunk in body:
            received_bytes += len(chunk)
            _check_upload_size(received_bytes, max_bytes)
            await run_in_threadpool(writer.parser.write, chunk)
    except FormParserError as error:
        raise InputError("The upload is malformed. Try again.", code="invalid_input") from error
    except OSError as error:
        raise InputError(f"Cannot store the upload: {error.strerror}.", code="output_conflict") from error
    finally:
        writer.close_file()
    if not writer.is_complete:
        raise InputError("The upload ended early. Try again.", code="invalid_input")
    if not writer.file_count:
        raise InputError("Choose at least one file.", code="invalid_input")


class _PartWriter:
    """The callbacks of a multipart parser, which write each part that has a file name."""

    def __init__(self, boundary: bytes, directory: Path) -> None:
        self.file_count = 0
        self.is_complete = False
        self._directory = directory
        self._header = bytearray()
        self._file: IO[bytes] | None = None
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_value": lambda data, start, end: self._header.extend(data[start:end]),
                "on_header_end": self._open_file,
                "on_part_data": self._write_data,
                "on_part_end": self.close_file,
                "on_end": self._mark_complete,
            },
        )

    def close_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def _open_file(self) -> None:
        name = parse_options_header(bytes(self._header))[1].get(b"filename")
        self._header.clear()
        if not name or self._file is not None:
            return
        self.file_count += 1
        if self.file_count > MAX_UPLOAD_FILES:
            raise InputError(f"An upload takes {MAX_UPLOAD_FILES:,} files at most.", code="limit_exceeded")
        path = self._directory.joinpath(*_split_file_name(name.decode(errors="replace")))
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("xb")

    def _write_data(self, data: bytes, start: int, end: int) -> None:
        if self._file is not None:
            self._file.write(data[start:end])

    def _mark_complete(self) -> None:
        self.is_complete = True


def _split_file_name(name: str) -> list[str]:
    """Return the components of a relative path, which a browser sends for the files of a directory."""
    components = name.split("/")
    if len(components) > _MAX_PATH_DEPTH or not all(map(_is_valid_component, components)):
        raise InputError(f"{name!r} cannot be a file's name. Rename the file.", code="invalid_input")
    return components


def _is_valid_component(name: str) -> bool:
    is_reserved = name in ("", ".", "..") or (sys.platform == "win32" and ntpath.isreserved(name))
    return not is_reserved and name.isprintable() and "\\" not in name and len(name.encode()) <= _MAX_NAME_BYTES


def _check_upload_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise InputError(
            f"An upload takes {max_bytes / 1e9:g} GB at most. Put larger files in the app's directory, and choose "
            "them from there.",
            code="limit_exceeded",
        )

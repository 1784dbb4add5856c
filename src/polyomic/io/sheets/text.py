"""Decompressing and decoding text files."""

import gzip
import io
import lzma
import zlib
from collections.abc import Generator, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO

import chardet

from polyomic.exceptions import InputError, make_unreadable_file_error
from polyomic.io.compression import open_decompressed

#: Small, since usually only the first lines are needed.
_CHUNK_SIZE_CHARACTERS = 2**14
#: chardet draws no evidence from later bytes.
_MAX_DETECTION_BYTES = 2**18
#: Unicode, and common Windows code pages. Western text is often mistaken for the omitted cp932, cp949 and Big5.
#: The last three share most Western letters with cp1252, and chardet then chooses cp1251 for fewer Western tables.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1252", "cp1251", "gb18030", "cp1254", "iso8859-1", "iso8859-3"),
)


def read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a text file, which may be compressed, without their line endings."""
    return TextFile(path).iter_lines()


class TextFile:
    """A text file, optionally compressed, whose lines can be streamed repeatedly. Its encoding is detected once."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        if encoding is None:
            with self._open_binary() as file:
                head = file.read(_MAX_DETECTION_BYTES + 1)  # The last byte tells chardet that the file continues.
            encoding = chardet.detect(head, max_bytes=_MAX_DETECTION_BYTES, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise InputError(f"{path} is not a text table. Save it as CSV or TSV.", code="unreadable_file")
        self.encoding = "utf-8" if encoding == "ascii" else encoding

    def iter_lines(self) -> Iterator[str]:
        """Yield the decoded lines, without their line endings."""
        with self.open() as stream:
            while chunk := self.read_chunk(stream, _CHUNK_SIZE_CHARACTERS):
                yield from chunk[:-1].split("\n")

    @contextmanager
    def open(self) -> Generator[TextIO]:
        """Open the decoded text, with universal newlines."""
        with self._open_binary() as file, io.TextIOWrapper(file, self.encoding) as stream:
            yield stream

    def read_chunk(self, stream: TextIO, n_characters: int) -> str:
        """Read `n_characters` and the rest of the line. The result ends in a newline, unless `stream` is exhausted."""
        chunk = stream.read(n_characters).removeprefix("\ufeff")
        chunk += stream.readline()
        if "\0" in chunk:
            raise InputError(f"{self.path} has null bytes. Copy or export it again.", code="unreadable_file")
        return chunk + "\n" if chunk and not chunk.endswith("\n") else chunk

    @contextmanager
    def _open_binary(self) -> Generator[IO[bytes]]:
        """Open the decompressed content. Errors in reading or decoding it become an `InputError`."""
        try:
            with open_decompressed(self.path) as file:
                yield file
        except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zstd.ZstdError) as error:
            message = f"{self.path} is cut off or damaged ({error}). Download or copy it again."
            raise InputError(message, code="unreadable_file") from error
        except OSError as error:
            raise make_unreadable_file_error(self.path, error) from error
        except UnicodeError as error:
            message = (
                f"{self.path} starts as {self.encoding} text, but continues otherwise ({error}). Save it as UTF-8."
            )
            raise InputError(message, code="unreadable_file") from error

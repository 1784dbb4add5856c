"""Opening a file through the decompressor that its first bytes call for."""

import re
from collections.abc import Generator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO

#: The magic numbers, by module of the standard library's package `compression`.
_MAGIC_PATTERNS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9]1AY&SY",
    "lzma": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd",
}


@contextmanager
def open_decompressed(path: Path) -> Generator[IO[bytes]]:
    """Open the content of `path`, which may be compressed with gzip, bzip2, xz or Zstandard."""
    with path.open("rb") as file:
        name = next((name for name, pattern in _MAGIC_PATTERNS.items() if re.match(pattern, file.peek())), None)
        yield file if name is None else import_module(f"compression.{name}").open(file)

"""Lazy access to the objects of an R file. Only what is asked for is converted, so other objects cannot interfere."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import chardet
import numpy as np

from polyomic.io.compression import open_decompressed
from polyomic.io.optional import require_dependency

R_SUFFIXES = (".rds", ".rda", ".rdata")
_NUMERIC_TYPES = ("LGL", "INT", "REAL")
#: The bits with which R marks a string's encoding. R reads "latin1" as Windows-1252.
_LATIN1_FLAG, _UTF8_FLAG = 4, 8
#: The native encodings of the C locale, in which non-ASCII strings are the unchanged bytes of their source.
_ASCII_ENCODINGS = ("ANSI_X3.4-1968", "US-ASCII", "ASCII")
#: An S4 object stores NULL in a slot as this symbol.
_NULL_SYMBOL = b"\x01NULL\x01"


@dataclass(frozen=True, eq=False)
class RValue:
    """An object in rdata's parse tree. NULL, and any absent attribute or element, is an `RValue` that is false."""

    node: Any = None
    #: The encoding of unmarked strings, which the format records only from R 3.6.
    native_encoding: str | None = None

    def __bool__(self) -> bool:
        return self.type not in ("NIL", "NILVALUE")

    @property
    def type(self) -> str:
        """The name of rdata's `RObjectType`, such as "REAL", "STR", "VEC" or "S4"."""
        return "NIL" if self.node is None else self.node.info.type.name

    @property
    def is_numeric(self) -> bool:
        return self.type in _NUMERIC_TYPES

    @property
    def is_atomic(self) -> bool:
        return self.is_numeric or self.type == "STR"

    @cached_property
    def classes(self) -> list[str]:
        return self.get_attribute("class").to_strings()

    @property
    def class_name(self) -> str:
        """The first class, or a description of an object without one, for messages."""
        descriptions = {"STR": "character", "VEC": "list", "CLO": "function", "ENV": "environment"}
        return next(iter(self.classes), descriptions.get(self.type, "numeric" if self.is_numeric else "unknown"))

    @cached_property
    def items(self) -> list[tuple[str, RValue]]:
        """The named elements of a list, pairlist, environment or `SimpleList`. An unnamed one is numbered from 1."""
        if self.type == "S4":
            return (self.get_attribute("listData") or self.get_attribute(".xData")).items
        if self.type == "ENV":
            frames = [self.node.value.frame, *(self.node.value.hash_table.value or ())]
            return sorted((item for frame in frames for item in self._iter_pairlist(frame)), key=lambda item: item[0])
        if self.type != "VEC":
            return list(self._iter_pairlist(self.node))
        names = self.get_attribute("names").to_strings() or [""] * len(self.node.value)
        elements = enumerate(zip(names, self.node.value, strict=True), 1)
        return [(name or str(number), self._wrap(node)) for number, (name, node) in elements]

    def get_attribute(self, *names: str) -> RValue:
        """Return the attribute or S4 slot `names[0]`, and of that the attribute `names[1]`, and so on."""
        value = self
        for name in names:
            value = value._attributes.get(name, NULL)
        return value

    def get_element(self, name: str) -> RValue:
        return next((value for key, value in self.items if key == name), NULL)

    def to_array(self) -> np.ndarray:
        """Return an atomic vector as a flat array: of `str` and None, of floats, or masked where an NA is no float."""
        if self.type == "STR":
            return np.array([self._decode(node) for node in self.node.value], dtype=object)
        return self.node.value if self.is_numeric else np.empty(0)

    def to_strings(self) -> list[str]:
        """Return a character or integer vector as text, with "" for NA."""
        return ["" if value is None else str(value) for value in self.to_array().tolist()]

    @cached_property
    def _attributes(self) -> dict[str, RValue]:
        return dict(self._iter_pairlist(self.node.attributes)) if self else {}

    def _iter_pairlist(self, node: Any) -> Iterator[tuple[str, RValue]]:
        while node is not None and node.info.type.name == "LIST":
            name = "" if node.tag is None else self._decode(_resolve_reference(node.tag).value)
            yield name or "", self._wrap(node.value[0])
            node = node.value[1]

    def _wrap(self, node: Any) -> RValue:
        node = _resolve_reference(node)
        is_null = node.info.type.name == "SYM" and node.value.value == _NULL_SYMBOL
        return NULL if is_null else RValue(node, self.native_encoding)

    def _decode(self, node: Any) -> str | None:
        """Decode a string. A byte that is invalid in its encoding stays as an escape, so distinct strings stay so."""
        if node.value is None:
            return None
        flags = node.info.gp
        encoding = "utf-8" if flags & _UTF8_FLAG else "cp1252" if flags & _LATIN1_FLAG else self.native_encoding
        if encoding is None and not node.value.isascii():
            encoding = chardet.detect(node.value, include_encodings=("utf-8", "cp1252"))["encoding"]
        return node.value.decode(encoding or "utf-8", "backslashreplace")


NULL = RValue()


def read_r_file(path: Path) -> RValue:
    """Return the object of an `.rds` file, or a workspace as a pairlist. The last file is cached."""
    with require_dependency("rdata", "rds", path), warnings.catch_warnings(action="ignore"):
        status = path.stat()
        return _parse_file(path.resolve(), status.st_mtime_ns, status.st_size)


def clear_r_file_cache() -> None:
    _parse_file.cache_clear()


@lru_cache(maxsize=1)
def _parse_file(path: Path, _modification_time: int, _size: int) -> RValue:
    from polyomic.io.r.parser import parse_r_stream

    with open_decompressed(path) as stream:
        content = parse_r_stream(stream)
    encoding = content.extra.encoding
    return RValue(content.object, None if encoding in _ASCII_ENCODINGS else encoding)


def _resolve_reference(node: Any) -> Any:
    return node if node.referenced_object is None else node.referenced_object

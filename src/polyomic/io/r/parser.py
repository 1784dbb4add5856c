"""rdata's parser, extended by the types that occur in Bioconductor's objects and in workspaces.

R Internals, section 1.8, describes the format. No code in a file is evaluated.
"""

import io
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import IO, Any

import numpy as np
from rdata.parser import DEFAULT_ALTREP_MAP, RData, RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._parser import BYTECODE_SPECIAL_SET, parse_r_object_info
from rdata.parser._xdr import ParserXDR

_XDR_HEADER_PATTERN = re.compile(rb"(RDX[23]\n)?X\n")
_CHAR, _RAW = RObjectType.CHAR.value, RObjectType.RAW.value
#: The type codes that rdata lacks, from R's `serialize.c`.
_PERSISTENT_NAME, _PACKAGE, _BASE_NAMESPACE, _UNBOUND_VALUE = 247, 248, 250, 252
_TYPE_MASK, _HAS_ATTRIBUTES_FLAG = 0xFF, 0x200
_BYTECODE_TYPE_CODES = frozenset(r_type.value for r_type in BYTECODE_SPECIAL_SET)
#: rdata takes two stack frames for each object of a workspace.
_RECURSION_LIMIT = 50_000
_get_shared_info = cache(parse_r_object_info)


def parse_r_stream(stream: IO[bytes]) -> RData:
    """Parse the decompressed content of an `.rds` or `.RData` file."""
    file = io.BufferedReader(stream)  # pyrefly: ignore[bad-specialization]
    recursion_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(recursion_limit, _RECURSION_LIMIT))
    try:
        if header := _XDR_HEADER_PATTERN.match(file.peek()):
            file.read(header.end())
            parser = _ExtendedParser(file)
            content = parser.parse_all()
            parser.check_complete()  # which also makes the decompressor verify its checksum
            return content
        return parse_data(file.read(), altrep_constructor_dict=_ALTREP_CONSTRUCTORS)
    finally:
        sys.setrecursionlimit(recursion_limit)


class _ExtendedParser(ParserXDR):
    """A parser of R's default format that streams `file`, and skips raw vectors and references to packages."""

    def __init__(self, file: Any) -> None:
        super().__init__(memoryview(b""), expand_altrep=True, altrep_constructor_dict=_ALTREP_CONSTRUCTORS)
        self.file = file
        self._pushed_back: list[int] = []

    def parse_int(self) -> int:
        if self._pushed_back:
            return self._pushed_back.pop()
        data = self.file.read(4)
        if len(data) < 4:
            raise EOFError("the file is cut off")
        return int.from_bytes(data, signed=True)

    def parse_R_object(
        self,
        reference_list: list[RObject] | None = None,
        bytecode_rep_list: list[RObject | None] | None = None,
        info_int: int | None = None,
    ) -> RObject:
        references = [] if reference_list is None else reference_list
        if info_int is not None and info_int in _BYTECODE_TYPE_CODES:
            return self._parse_bytecode_object(references, bytecode_rep_list, info_int)
        flags = self.parse_int()
        type_code = flags & _TYPE_MASK
        if type_code == _CHAR and not flags & _HAS_ATTRIBUTES_FLAG:
            # Strings are most of a file's objects, and the general method takes several times as long for each.
            length = self.parse_int()
            return RObject(_get_shared_info(flags), None if length < 0 else self.file.read(length), None)
        if type_code == _RAW:
            self.file.read(self.parse_int())
            attributes = self.parse_R_object(references) if flags & _HAS_ATTRIBUTES_FLAG else None
            return RObject(_get_shared_info(flags), None, attributes)
        if type_code in (_PACKAGE, _PERSISTENT_NAME):  # both are serialised as a namespace is
            flags = RObjectType.NAMESPACE.value
        elif type_code in (_BASE_NAMESPACE, _UNBOUND_VALUE):
            flags = RObjectType.BASEENV.value
        self._pushed_back.append(flags)
        # Even as a constant of byte code, such an object is serialised as it is anywhere else.
        return super().parse_R_object(references)

    def _parse_bytecode_object(
        self, references: list[RObject], repeated_objects: list[RObject | None] | None, type_code: int
    ) -> RObject:
        """Parse a call or pairlist in byte code. rdata knows only a call with attributes, which has the same layout."""
        replacements = {RObjectType.ATTRLIST.value: RObjectType.ATTRLANG.value}
        if type_code == RObjectType.BCREPDEF.value:
            index, defined_type_code = self.parse_int(), self.parse_int()
            self._pushed_back += [replacements.get(defined_type_code, defined_type_code), index]
        return super().parse_R_object(references, repeated_objects, replacements.get(type_code, type_code))


def _expand_deferred_strings(state: RObject) -> tuple[RObjectInfo, Sequence[RObject]]:
    """Expand the result of `as.character` on numbers, keeping NA missing."""
    numbers, options = state.value
    values = np.ma.masked_invalid(numbers.value) if numbers.value.dtype.kind == "f" else np.ma.array(numbers.value)
    filled_state = replace(state, value=(replace(numbers, value=values.filled(0)), options))
    info, strings = DEFAULT_ALTREP_MAP[b"deferred_string"](filled_state)
    for index in np.flatnonzero(np.ma.getmaskarray(values)):
        strings[index].value = None
    return info, strings


_ALTREP_CONSTRUCTORS = {
    **DEFAULT_ALTREP_MAP,
    b"deferred_string": _expand_deferred_strings,
    b"wrap_list": DEFAULT_ALTREP_MAP[b"wrap_string"],
}

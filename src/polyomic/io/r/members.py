"""The named objects in an R file, at any depth of lists."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from polyomic.exceptions import InputError
from polyomic.io.r.tables import convert_table, has_names, is_data_frame, is_table
from polyomic.io.r.values import RValue, read_r_file
from polyomic.io.sheets.frames import FrameSheet
from polyomic.io.sheets.sheet import Sheet

#: The classes of lists whose elements are data. Others, such as fitted models, are not searched.
_DATA_LIST_CLASSES = ("list", "AsIs", "SimpleList", "ExperimentList", "DGEList", "EList", "EListRaw")
_MAX_LISTED_OBJECTS = 5


class Member(NamedTuple):
    """An element of the list or workspace `parent`."""

    #: The names from the top of the file down to the element.
    keys: tuple[str, ...]
    value: RValue
    parent: RValue


def is_list(value: RValue) -> bool:
    """Return whether `value` is a workspace, or a list that may hold tables."""
    return value.type == "LIST" or (value.class_name in _DATA_LIST_CLASSES and not is_table(value))


def find_members(root: RValue) -> dict[str, Member]:
    """Return the members of `root` by name. A name that repeats is qualified as in R: `train$rna`."""
    members = [] if is_table(root) else list(_iter_members(root, ()))
    counts = Counter(member.keys[-1] for member in members)
    return {member.keys[-1] if counts[member.keys[-1]] == 1 else "$".join(member.keys): member for member in members}


def open_r_sheets(path: Path) -> list[Sheet]:
    """Open each data frame, and each matrix with row and column names, as a sheet."""
    root = read_r_file(path)
    values = {"": root} | {name: member.value for name, member in find_members(root).items()}
    sheets: list[Sheet] = []
    for name, value in values.items():
        if is_table(value):
            table = convert_table(value, str(path))
            if is_data_frame(value) or has_dimnames(table):
                sheets.append(FrameSheet.from_frame(path, name, table))
    if not sheets:
        raise make_no_table_error(path, root)
    return sheets


def has_dimnames(table: pd.DataFrame) -> bool:
    return all(map(has_names, table.axes))


def make_no_table_error(path: Path, value: RValue) -> InputError:
    """Return the error for an R object or list without a usable table."""

    def describe_object(element: RValue) -> str:
        return "a matrix" if is_table(element) and not element.classes else f"an object of class {element.class_name!r}"

    descriptions = [f"{name!r}, {describe_object(element)}" for name, element in value.items] if is_list(value) else []
    content = "; ".join(descriptions[:_MAX_LISTED_OBJECTS]) or describe_object(value)
    return InputError(
        f"{path} holds no data frame, no matrix with row and column names, and no supported Bioconductor object, but "
        f"{content}. In R, put the values in a matrix, name its samples and features with dimnames, and use saveRDS.",
        code="unsupported",
    )


def _iter_members(parent: RValue, parent_keys: tuple[str, ...]) -> Iterator[Member]:
    for name, value in parent.items:
        keys = (*parent_keys, name)
        yield Member(keys, value, parent)
        if is_list(value):
            yield from _iter_members(value, keys)

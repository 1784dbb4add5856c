"""Finding the object of an `.rds` or `.RData` file that holds the cohort."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from polyomic.exceptions import make_unknown_name_error
from polyomic.formatting import format_list
from polyomic.io.containers.base import (
    DEFAULT_VIEW_NAME,
    Container,
    build_sample_table,
    find_name,
    make_selection_error,
)
from polyomic.io.containers.bioconductor import find_experiment
from polyomic.io.containers.multi_assay import is_multi_assay_experiment, open_multi_assay_experiment
from polyomic.io.containers.r_list import is_vector, open_r_list
from polyomic.io.options import ReadContext
from polyomic.io.r.members import Member, find_members, is_list, make_no_table_error
from polyomic.io.r.tables import is_table
from polyomic.io.r.values import RValue, read_r_file


def open_r_file(path: Path, context: ReadContext) -> Container | None:
    """Return the object that the option `sheet` or the view's name selects, or else the only one with data.

    Return None if the file's tables are to be read as a workbook's sheets.
    """
    root = read_r_file(path)
    members = find_members(root)
    member = _find_requested_member(path, members, context)
    if member is None:
        return _open_object(path, root, members, context)
    if _is_plain_table(member.value):
        if context.view_name == "samples":
            return None
        return open_r_list(path, _get_list_elements(member.parent), member.keys[-1], context)
    container = _open_object(path, member.value, members, context)
    if container is None:
        raise make_no_table_error(path, member.value)
    return replace(container, notes=[f"the object {member.keys[-1]!r}", *container.notes])


def _find_requested_member(path: Path, members: Mapping[str, Member], context: ReadContext) -> Member | None:
    data_members = {name: member for name, member in members.items() if _has_data(member.value)}
    requested_name = context.options.sheet
    if requested_name is None:
        # A table is matched to the view's name later, among the views of its list.
        objects = [name for name, member in data_members.items() if not _is_plain_table(member.value)]
        return data_members.get(find_name(context.view_name, objects) or "")
    name = find_name(requested_name, data_members)
    if name is None:
        raise make_unknown_name_error(f"In {path} there is no object", requested_name, data_members, setting="layouts")
    return data_members[name]


def _open_object(path: Path, value: RValue, members: Mapping[str, Member], context: ReadContext) -> Container | None:
    """Open `value`, descending through the lists that hold only one element with data."""
    outer_elements: dict[str, RValue] = {}
    while not _is_bioconductor_object(value) and not is_table(value):
        data_elements = [element for _, element in value.items if _has_data(element)]
        if all(map(_is_plain_table, data_elements)):
            return open_r_list(path, outer_elements | _get_list_elements(value), None, context)
        if len(data_elements) > 1:
            names = [name for name, member in members.items() if member.parent is value and _has_data(member.value)]
            raise make_selection_error(str(path), "objects", names, "sheet", context)
        outer_elements |= {name: element for name, element in value.items if element is not data_elements[0]}
        (value,) = data_elements
    if is_multi_assay_experiment(value):
        container = open_multi_assay_experiment(path, value)
    elif experiment := find_experiment(value):
        container = Container(
            path=path,
            view_readers={DEFAULT_VIEW_NAME: partial(experiment.read_view, str(path))},
            sample_table=build_sample_table(experiment.read_sample_annotation(str(path))),
        )
    else:
        return None
    return replace(container, notes=[f"did not read {format_list(outer_elements)}"]) if outer_elements else container


def _get_list_elements(value: RValue) -> dict[str, RValue]:
    """Return the elements of a list by name. A list of vectors among them is replaced by those vectors."""
    elements = dict(value.items)
    for name, element in value.items:
        vectors = dict(element.items) if is_list(element) else {}
        if vectors and all(map(is_vector, vectors.values())) and elements.keys().isdisjoint(vectors):
            del elements[name]
            elements |= vectors
    return elements


def _is_bioconductor_object(value: RValue) -> bool:
    return is_multi_assay_experiment(value) or find_experiment(value) is not None


def _is_plain_table(value: RValue) -> bool:
    return is_table(value) and not _is_bioconductor_object(value)


def _has_data(value: RValue) -> bool:
    """Return whether `value` is a table or a supported object, or is a list that holds one."""
    if is_table(value) or _is_bioconductor_object(value):
        return True
    return is_list(value) and any(_has_data(element) for _, element in value.items)

"""Selecting and reading the views of a container."""

from collections.abc import Callable

from polyomic.exceptions import InputError
from polyomic.io.containers.base import Container, find_name, make_selection_error, select_names
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView
from polyomic.io.views import resolve_samples


def read_container_views(
    container: Container, context: ReadContext, get_context: Callable[[str], ReadContext]
) -> tuple[dict[str, ParsedView], list[str]]:
    """Return the views by name, and phrases on what was not read.

    A named view is the only one, or the one that its name or the option `view` selects. The `data` file gives all
    views, or those that `view` lists, and `get_context` returns the context for each.
    """
    readers = container.view_readers
    names = _select_view_names(container, context)
    if context.view_name:
        if len(names) > 1:
            raise make_selection_error(str(container.path), "views", names, "view", context)
        return {context.view_name: resolve_samples(readers[names[0]](context), context)}, list(container.notes)
    views, errors = {}, {}
    for name in names:
        view_context = get_context(name)
        try:
            views[name] = resolve_samples(readers[name](view_context), view_context)
        except InputError as error:
            if error.code != "unsupported" or context.options.view is not None:
                raise
            errors[name] = error
    if not views:
        raise next(iter(errors.values()))
    # The report shows the notes, and must not show a path.
    reasons = {name: str(error).replace(str(container.path), "the file").rstrip(".") for name, error in errors.items()}
    return views, [*container.notes, *(f"could not read {name!r} ({reason})" for name, reason in reasons.items())]


def _select_view_names(container: Container, context: ReadContext) -> list[str]:
    names = list(container.view_readers)
    if not names:
        raise InputError(f"{container.path} holds no assay. Add one, and save it again.", code="insufficient_data")
    if context.options.view is None:
        matching_name = find_name(context.view_name, names) if context.view_name else None
        return names if matching_name is None else [matching_name]
    return select_names(context.options.view, names, str(container.path))

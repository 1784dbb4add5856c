"""A study's input files, as entries of its settings: adding, reassigning and removing them."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import count
from pathlib import PurePosixPath

from polyomic.app.settings import FILE_SETTINGS, Settings
from polyomic.exceptions import InputError
from polyomic.io.containers.base import is_sample_table_name
from polyomic.io.r.values import R_SUFFIXES
from polyomic.io.sheets.sheet import normalise_name

_COHORT_SUFFIXES = (*R_SUFFIXES, ".h5ad", ".h5mu")
#: The settings that map a view's name to a path.
_NAMED_ROLES = ("views", "annotations")
#: The keys of `layouts` that are no views, and the name of the clinical block.
_RESERVED_VIEW_NAMES = ("samples", "data", "covariates")
#: The tables of settings whose keys are not views.
_NON_VIEW_TABLES = ("parameters", "versions", "checksums", "inferred")


@dataclass(frozen=True)
class InputFile:
    """A file or directory, relative to the study's directory. `role` is its setting, and `view` its key there."""

    role: str
    path: str
    view: str = ""

    @property
    def id(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:12]

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def layout_name(self) -> str | None:
        """The file's key in `layouts`, if it can have one."""
        return {"views": self.view, "samples": "samples", "data": "data"}.get(self.role)


def list_input_files(settings: Settings) -> list[InputFile]:
    files = []
    for role in FILE_SETTINGS:
        value = settings.get(role, [])
        if isinstance(value, dict):
            files += [InputFile(role, str(path), view) for view, path in value.items()]
        else:
            files += [InputFile(role, str(path)) for path in (value if isinstance(value, list) else [value])]
    return files


def add_input_file(settings: Settings, path: str, roles: Collection[str], model_views: Collection[str]) -> None:
    """Add `path` in the one of `roles` that its name suggests. A view takes the matching one of `model_views`."""
    name = PurePosixPath(path).name.lower()
    stem = name.partition(".")[0]
    if name.endswith((".gmt", ".gmt.gz")):
        role = "gene_sets"
    elif any(map(is_sample_table_name, re.split(r"[\W_]+", stem))) or name.endswith(".cls"):
        role = "samples"
    else:
        role = "data" if name.endswith(_COHORT_SUFFIXES) else "views"
    if role not in roles or isinstance(settings.get(role), str):
        role = "views"
    view = _choose_view_name(settings, path, model_views) if role == "views" else ""
    _insert_file(settings, InputFile(role, path, view))


def reassign_input_file(settings: Settings, file: InputFile, role: str, view: str) -> None:
    """Give `file` another role or view. The file that had a role for one file only becomes a view."""
    view = view.strip() if role in _NAMED_ROLES else ""
    if role == "views" and not view:
        view = _choose_view_name(settings, file.path)
    elif role == "annotations" and file.role != role and view in ("", file.view):
        names = [name for name in settings.get("views", {}) if name not in (file.view, *settings.get(role, {}))]
        view = _match_view_name(file.path, names) or next(iter(names), view)
    new_file = replace(file, role=role, view=view)
    if new_file == file:
        return
    if role in _NAMED_ROLES:
        _validate_view_name(settings, new_file)
    layout = settings.get("layouts", {}).pop(file.layout_name, None)
    _delete_file(settings, file)
    if file.role == role == "views":
        for table in _list_view_tables(settings):
            if file.view in table:
                table[view] = table.pop(file.view)
    if isinstance(displaced_path := settings.get(role), str):
        settings.get("layouts", {}).pop(role, None)
        _insert_file(settings, InputFile("views", displaced_path, _choose_view_name(settings, displaced_path)))
    _insert_file(settings, new_file)
    if layout and new_file.layout_name:
        settings.setdefault("layouts", {})[new_file.layout_name] = layout
    _drop_settings_of_absent_views(settings, file, kept_file=new_file)


def remove_input_file(settings: Settings, file: InputFile) -> None:
    """Remove `file`, and the settings of its views."""
    _delete_file(settings, file)
    settings.get("layouts", {}).pop(file.layout_name, None)
    _drop_settings_of_absent_views(settings, file)


def _insert_file(settings: Settings, file: InputFile) -> None:
    if file.role in _NAMED_ROLES:
        settings.setdefault(file.role, {})[file.view] = file.path
    elif file.role == "gene_sets":
        settings["gene_sets"] = list(dict.fromkeys([*settings.get("gene_sets", []), file.path]))
    else:
        settings[file.role] = file.path


def _delete_file(settings: Settings, file: InputFile) -> None:
    if file.role in _NAMED_ROLES:
        del settings[file.role][file.view]
    elif file.role == "gene_sets":
        settings["gene_sets"].remove(file.path)
    else:
        del settings[file.role]


def _list_view_tables(settings: Settings) -> list[dict[str, object]]:
    return [value for name, value in settings.items() if isinstance(value, dict) and name not in _NON_VIEW_TABLES]


def _drop_settings_of_absent_views(settings: Settings, file: InputFile, kept_file: InputFile | None = None) -> None:
    """Drop what was set for the views of `file`, which has lost its role. Those of `data` are all other views."""
    remaining_names = {*settings.get("views", {}), "samples", kept_file.view if kept_file else None}
    for table in _list_view_tables(settings):
        names = {"views": {file.view}, "data": set(table)}.get(file.role, set())
        for name in names - remaining_names:
            table.pop(name, None)


def _match_view_name(path: str, names: Collection[str]) -> str | None:
    """Return the longest of `names` in the file's name, or else the only one."""
    matches = [name for name in names if normalise_name(name) in normalise_name(PurePosixPath(path).name)]
    return max(matches or names, key=len) if matches or len(names) == 1 else None


def _choose_view_name(settings: Settings, path: str, model_views: Collection[str] = ()) -> str:
    stem = PurePosixPath(path).name.partition(".")[0]
    used_names = {*settings.get("views", {}), *_RESERVED_VIEW_NAMES}
    unused_views = [view for view in model_views if view not in used_names]
    if match := _match_view_name(path, unused_views):
        return match
    name = re.sub(r"[^\w-]+", "_", stem).strip("_") or "view"
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in used_names)


def _validate_view_name(settings: Settings, file: InputFile) -> None:
    # The command line separates a view's name from its value by "=".
    if not file.view or "=" in file.view or not file.view.isprintable() or file.view in _RESERVED_VIEW_NAMES:
        raise InputError(f"{file.view!r} cannot name a view. Give a short name, such as 'rna'.", code="invalid_setting")
    if file.view in settings.get(file.role, {}):
        raise InputError(
            f"Another file has this role for the view {file.view!r}. Give another name.", code="conflicting_settings"
        )

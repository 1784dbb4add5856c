"""The settings in a message, as the labels of the app's fields and as buttons that set them."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from starlette.datastructures import FormData

from polyomic.app.message_parts import MessageParts
from polyomic.app.settings import FILE_SETTINGS, Settings
from polyomic.exceptions import InputError
from polyomic.setting_syntax import PLACEHOLDERS, Change, format_fields, format_setting_label

#: With more candidates, a text input suggests them.
_MAX_BUTTONS = 12


@dataclass(frozen=True)
class Choice:
    """A button that applies `changes` and the values of `inputs`, or else a link to a field."""

    label: str
    changes: list[Change] = field(default_factory=list)
    #: The keys of each value that the user must type, with its label.
    inputs: list[tuple[list[str], str]] = field(default_factory=list)
    suggestions: list[str] = field(default_factory=list)
    #: Relative to the study.
    link: str | None = None


def format_setting_part(part: dict[str, Any]) -> str:
    """Return a setting of a message as its fields' labels, with their values."""
    return format_fields(part["name"], part["changes"])


def list_choices(parts: MessageParts, editable_names: Collection[str]) -> Iterator[Choice]:
    """Yield what the user can do about each setting of a message."""
    for preceding_text, part in _join_settings(parts):
        name, changes = part["name"], part["changes"]
        open_keys = [keys for keys, value in changes if value in PLACEHOLDERS]
        fixed_changes = [(keys, value) for keys, value in changes if value not in PLACEHOLDERS]
        if name in FILE_SETTINGS or (name == "layouts" and not changes):
            yield Choice("Go to the files", link="files")
        elif name not in editable_names:
            continue
        elif not changes:
            yield Choice(f"Go to {format_setting_label([name])}", link=f"question#field-{name}")
        elif len(open_keys) == 1 and 0 < len(part["choices"]) <= _MAX_BUTTONS:
            for value in part["choices"]:
                yield Choice(f"{format_setting_label(open_keys[0])}: {value}", [*fixed_changes, (open_keys[0], value)])
        elif open_keys:
            inputs = [(keys, format_setting_label(keys)) for keys in open_keys]
            yield Choice("Apply", fixed_changes, inputs, part["choices"])
        elif preceding_text.lower().endswith(("remove ", "omit ")):
            yield Choice(f"Remove {format_setting_part(part)}", [(keys, None) for keys, _ in changes])
        else:
            yield Choice(format_setting_part(part), fixed_changes)


def _join_settings(parts: MessageParts) -> list[tuple[str, dict[str, Any]]]:
    """Return each setting with the text before it. Values that a message asks for together become one."""
    settings: list[tuple[str, dict[str, Any]]] = []
    for text, part in pairwise(["", *parts]):
        if isinstance(part, dict):
            if settings and text in (" ", " and ") and part["changes"] and (previous := settings[-1][1])["changes"]:
                settings[-1] = settings[-1][0], previous | {"changes": previous["changes"] + part["changes"]}
            else:
                settings.append((str(text), part))
    return settings


def parse_changes(form: FormData, editable_names: Collection[str]) -> list[Change]:
    """Return the changes in the fields `changes*`, which hold lists of them, and `input:KEYS`, which hold one value."""
    changes: list[Change] = []
    try:
        for name, text in form.multi_items():
            if name.startswith("changes") and text:
                changes += [(keys, value) for keys, value in json.loads(str(text))]
            elif name.startswith("input:") and text:
                changes.append((json.loads(name.removeprefix("input:")), str(text).strip()))
        is_valid = all(keys[0] in editable_names and all(map(str.isprintable, keys)) for keys, _ in changes)
    except ValueError, TypeError, LookupError:
        is_valid = False
    if not is_valid:
        raise InputError("The request names no setting that can be changed here.", code="invalid_setting")
    return changes


def apply_changes(settings: Settings, changes: list[Change]) -> None:
    """Apply `changes` in place. Several lists for one setting, from several answers, are joined."""
    new_lists: dict[str, list[Any]] = {}
    for keys, value in changes:
        table = settings
        for key in keys[:-1]:
            if not isinstance(table.get(key), dict):
                table[key] = {}
            table = table[key]
        if isinstance(value, list) and len(keys) == 1:
            value = new_lists[keys[0]] = list(dict.fromkeys(map(str, [*new_lists.get(keys[0], []), *value])))
        table[keys[-1]] = value
    if "traits" in new_lists and isinstance(settings.get("confounders"), list):
        settings["confounders"] = [name for name in settings["confounders"] if name not in new_lists["traits"]]

"""Messages as JSON: a list of strings and settings, which passes from a worker to the server and to disk."""

import re
from collections.abc import Iterable
from typing import Any

from polyomic.messages import Message, Placeholder, Setting
from polyomic.setting_syntax import list_changes

#: A setting is a dict with its `name`, its `changes` as pairs of a path of keys and a value, and any `choices`.
type MessageParts = list[str | dict[str, Any]]


def encode_message(message: str, quoted_messages: Iterable[str] = ()) -> MessageParts:
    """Return the parts of `message`. Plain text gets back the settings of the `quoted_messages` that it contains."""
    settings = {
        str(setting): setting
        for quoted_message in quoted_messages
        if isinstance(quoted_message, Message)
        for setting in quoted_message.settings
    }
    if isinstance(message, Message):
        parts = message.parts
    else:
        parts = [settings.get(text, text) for text in re.split(r"(`[^`]+`)", message)]
    return [encode_setting(part) if isinstance(part, Setting) else str(part) for part in parts if part != ""]


def encode_setting(setting: Setting) -> dict[str, Any]:
    changes = list_changes(setting)
    choices = [choice for _, value in changes if isinstance(value, Placeholder) for choice in value.choices]
    return {"name": setting.name, "changes": changes, "choices": choices}

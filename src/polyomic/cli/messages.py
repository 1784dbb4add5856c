"""Rendering the library's messages with settings spelled as command-line options."""

from collections.abc import Iterable

from polyomic.messages import Message
from polyomic.setting_syntax import format_option


def render_message(message: str, quoted_messages: Iterable[str] = ()) -> str:
    """Return `message` with any settings that it refers to spelled as options.

    A plain string has lost its references. If it was built from messages, such as a summary from notes, pass those as
    `quoted_messages` to have their settings respelled.
    """
    if isinstance(message, Message):
        return message.render(format_option)
    for quoted_message in quoted_messages:
        if isinstance(quoted_message, Message):
            for setting in quoted_message.settings:
                message = message.replace(str(setting), format_option(setting))
    return message


def render_exception(error: BaseException) -> str:
    """Return the message of an exception or warning, with settings spelled as options."""
    if len(error.args) == 1 and isinstance(error.args[0], Message):
        return render_message(error.args[0])
    return str(error)

"""Notes: what a command did to the data, or found in them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from string.templatelib import Template
from typing import Any, Self

from polyomic.formatting import format_list
from polyomic.messages import Message, Setting

#: The name and value of each `Setting` of a text, by its spelling there.
type EncodedSettings = Mapping[str, Sequence[Any]]


def encode_settings(*messages: Message) -> EncodedSettings:
    """Return the settings that `messages` refer to, as plain values."""
    return {str(setting): [setting.name, setting.value] for message in messages for setting in message.settings}


def restore_settings(text: str | Template, settings: EncodedSettings | None) -> Message:
    """Return `text` as a message, with a reference in place of the spelling of each of the encoded `settings`."""
    if not settings:
        return Message(text)
    parts = re.split(f"({'|'.join(map(re.escape, settings))})", Message(text))
    return Message(*(Setting(*settings[part]) if part in settings else part for part in parts if part))


class Note(Message):
    """A message with a topic and the samples that it concerns.

    As a string it lists the first few samples. Reports show `public_text` or `anonymous_text`, which list none.

    Attributes
    ----------
    text : str
    topic : str
        A category, such as "left out" or "duplicates".
    samples : list of str
    public_text : str
        `text` without single patients' values and small counts.
    anonymous_text : str
        `public_text` without the levels of a column, for when that column identifies people.
    column : str or None
        The covariate whose levels `anonymous_text` omits. None if it omits the labels of the outer folds, or nothing.
    """

    text: Message
    topic: str
    samples: list[str]
    public_text: Message
    anonymous_text: Message
    column: str | None

    def __new__(
        cls,
        text: str | Template,
        topic: str,
        samples: Iterable[str] = (),
        public_text: str | Template | None = None,
        anonymous_text: str | Template | None = None,
        column: str | None = None,
        settings: EncodedSettings | None = None,
    ) -> Self:
        text = restore_settings(text, settings)
        samples = list(samples)
        parts = list(text.parts)
        if samples:
            if isinstance(parts[-1], str):
                parts[-1] = parts[-1].removesuffix(".")
            parts.append(f": {format_list(samples, 3)}.")
        note = super().__new__(cls, *parts)
        note.text = text
        note.topic = topic
        note.samples = samples
        note.public_text = text if public_text is None else restore_settings(public_text, settings)
        note.anonymous_text = note.public_text if anonymous_text is None else restore_settings(anonymous_text, settings)
        note.column = column
        return note

    def __reduce__(self) -> tuple[Any, ...]:
        return Note, (self.text, self.topic, self.samples, self.public_text, self.anonymous_text, self.column)

    def to_dict(self) -> dict[str, Any]:
        """Return the constructor's arguments as plain values, as `summary.json` stores them, without the defaults."""
        arguments: dict[str, Any] = {"text": str(self.text), "topic": self.topic, "samples": self.samples}
        if self.public_text != self.text:
            arguments["public_text"] = str(self.public_text)
        if self.anonymous_text != self.public_text:
            arguments |= {"anonymous_text": str(self.anonymous_text), "column": self.column}
        if settings := encode_settings(self.text, self.public_text, self.anonymous_text):
            arguments["settings"] = settings
        return arguments

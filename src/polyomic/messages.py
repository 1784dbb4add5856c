"""Messages that refer to settings without depending on how an interface spells them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Any, Self


@dataclass(frozen=True)
class Setting:
    """A reference to a setting, for use in a message.

    Parameters
    ----------
    name : str
        The Python keyword, which is also the key in `study.toml`.
    value : optional
        The value that the message recommends. A setting for one view has a dict, such as `{"rna": "counts"}`.
    """

    name: str
    value: Any = None

    def __str__(self) -> str:
        return f"`{self.name}`" if self.value is None else f"`{self.name}={self.value!r}`"


class Placeholder(str):
    """A word such as "NAME" in a `Setting`'s value, which the user replaces by one of `choices`."""

    choices: tuple[str, ...]

    def __new__(cls, text: str, choices: Iterable[str] = ()) -> Self:
        placeholder = super().__new__(cls, text)
        placeholder.choices = tuple(choices)
        return placeholder


class Message(str):
    """A string that keeps its `Setting` references, so that each interface can render them in its own syntax.

    The string itself uses Python's syntax. Combine messages in a t-string: `+` and f-strings drop the references.

    Examples
    --------
    >>> message = Message(t"Set {Setting('folds', 4)}.")
    >>> message, message.render(lambda setting: f"--{setting.name} {setting.value}")
    ('Set `folds=4`.', 'Set --folds 4.')
    """

    parts: tuple[str | Setting, ...]

    def __new__(cls, *content: str | Setting | Template) -> Self:
        parts = tuple(part for item in content for part in _flatten_parts(item))
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, self.parts

    @property
    def settings(self) -> list[Setting]:
        return [part for part in self.parts if isinstance(part, Setting)]

    def render(self, format_setting: Callable[[Setting], str]) -> str:
        """Return the text with each setting formatted by `format_setting`."""
        return "".join(format_setting(part) if isinstance(part, Setting) else part for part in self.parts)


def _flatten_parts(content: str | Setting | Template) -> Iterator[str | Setting]:
    if isinstance(content, Message):
        yield from content.parts
    elif not isinstance(content, Template):
        yield content
    else:
        for item in content:
            if isinstance(item, str):
                yield item
            elif isinstance(item.value, Setting | Message | Template):
                yield from _flatten_parts(item.value)
            else:
                yield format(convert(item.value, item.conversion), item.format_spec)

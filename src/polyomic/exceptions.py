"""Exception and warning classes."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from string.templatelib import Template
from typing import Literal

from polyomic.formatting import format_list
from polyomic.messages import Message

type ErrorCode = Literal[
    "invalid_input",
    "invalid_setting",
    "missing_setting",
    "conflicting_settings",
    "unknown_name",
    "unreadable_file",
    "ambiguous_input",
    "id_mismatch",
    "insufficient_data",
    "limit_exceeded",
    "unsupported",
    "model_mismatch",
    "output_conflict",
    "missing_dependency",
]


class InputError(ValueError):
    """An error in the data or the settings. The message names the value and the remedy.

    Attributes
    ----------
    message : str
        The text, with settings in Python's syntax. The command line renders them as options.
    code : str
        The category, such as "unknown_name", "ambiguous_input" or "insufficient_data".
    setting : str or None
        The keyword, and key of `study.toml`, that is at fault or that resolves the error. By default it is the first
        one that the message refers to.

    Examples
    --------
    >>> try:
    ...     polyomic.simulate(60).cohort(outcome="lable")
    ... except polyomic.InputError as error:
    ...     error.code, "Did you mean 'label'?" in str(error)
    ('unknown_name', True)
    """

    def __init__(
        self, message: str | Template, *, code: ErrorCode = "invalid_input", setting: str | None = None
    ) -> None:
        self.message = Message(message)
        self.code = code
        self.setting = setting or next((reference.name for reference in self.message.settings), None)
        super().__init__(self.message)


class SchedulerLostError(InputError):
    """The connection to the Dask scheduler was lost. The study can be resumed."""


class WorkerError(RuntimeError):
    """A worker process was killed, usually for lack of memory. The study can be resumed."""


class ReportError(RuntimeError):
    """A page could not be written. The tables and models are saved."""


class OutputWarning(UserWarning):
    """A figure or an optional stage of a study failed. The rest of the output is complete."""


class NewBatchWarning(UserWarning):
    """Some samples are of a batch that training did not see, and are left uncorrected."""


def make_unknown_name_error(
    prefix: str | Template, name: object, choices: Iterable[object], *, setting: str | None = None
) -> InputError:
    """Return the error for a `name` that is not among `choices`, suggesting the closest match.

    `prefix` starts the sentence that ends with the name, as in "There is no model".
    """
    names = [str(choice) for choice in choices]
    hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(str(name), names, n=1))
    message = t"{prefix} {str(name)!r}.{hint} Choose from {format_list(names, 30)}."
    return InputError(message, code="unknown_name", setting=setting)


def make_unreadable_file_error(path: object, error: OSError) -> InputError:
    """Return the error for an input `path` that the operating system cannot open."""
    return InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.", code="unreadable_file")


def format_exception(error: BaseException) -> str:
    """Return the class name and the message of `error`, as in the last line of a traceback."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def redact_error_message(message: str) -> str:
    """Return the first line of `message` for a report, without the parts that may be sample IDs or measurements.

    Those are quoted text, lists and words with a digit.
    """
    return re.sub(r"""(?<!\w)['"].*['"]|[\[{].*|\S*\d\S*""", "…", message.partition("\n")[0])

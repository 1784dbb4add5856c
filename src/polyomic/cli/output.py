"""Terminal output: progress, notes, warnings, errors and summaries, with settings spelled as options."""

import logging
import sys
import warnings
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from polyomic.cli.messages import render_exception, render_message
from polyomic.events import Event, NoteAdded, StudyMonitor
from polyomic.exceptions import InputError, OutputWarning, ReportError, WorkerError
from polyomic.messages import Message
from polyomic.notes import Note
from polyomic.report import FAILED_STAGE_TOPIC

if TYPE_CHECKING:
    from polyomic.study.result import Result

_FAILURE_EXIT_STATUS = 1
_INPUT_ERROR_EXIT_STATUS = 2
#: There is a note for each view, and cell types can make dozens of views.
_MAX_READING_NOTES = 6
#: The topics of the notes that are left to the report. The summary condenses the first three, and prints the next two
#: as conclusions. A failed stage has an OutputWarning, with the unredacted cause.
_OMITTED_TOPICS = (
    *("preprocessing", "covariate", "confounder", "no score", "model file"),
    *("identity", "genes", FAILED_STAGE_TOPIC),
)


def print_messages(messages: Iterable[str], *, quoted_messages: Sequence[str] = (), to_stderr: bool = False) -> None:
    """Print each message on its own line. See `render_message` for `quoted_messages`."""
    for message in messages:
        typer.echo(render_message(message, quoted_messages), err=to_stderr)


class TerminalSummary:
    """A listener that prints what was read and the warnings as they come, and then a result's summary.

    Notes go to standard error. No line is printed twice.
    """

    def __init__(self) -> None:
        self._printed_lines: set[str] = set()
        self._n_reading_notes = 0
        #: The notes that a summary's lines may quote.
        self._notes: list[Note] = []

    def handle_event(self, event: Event) -> None:
        if not isinstance(event, NoteAdded):
            return
        note = event.note
        self._notes.append(note)
        if event.is_warning:
            if note.topic != "confounder":  # the summary merges those
                self._print_line(Message("Warning: ", note))
        elif note.topic == "reading":
            self._n_reading_notes += 1
            if self._n_reading_notes <= _MAX_READING_NOTES:
                self._print_line(note, to_stderr=True)
            else:
                self._print_line("The report lists what else was read.", to_stderr=True)
        elif note.topic not in _OMITTED_TOPICS:
            self._print_line(note, to_stderr=True)

    def print_lines(self, lines: Iterable[str], flags: Iterable[Note] = ()) -> None:
        """Print the data check's `flags` and then `lines`, without those that were printed as events."""
        for flag in flags:
            self.handle_event(NoteAdded(flag, is_warning=True))
        for line in lines:
            self._print_line(line)

    def _print_line(self, line: str, *, to_stderr: bool = False) -> None:
        if line not in self._printed_lines:
            print_messages([line], quoted_messages=self._notes, to_stderr=to_stderr)
        if line:
            self._printed_lines.add(line)


def print_study_summary(terminal: TerminalSummary, result: Result, output_directory: Path) -> None:
    """Print a study's summary, and exit with status 1 if an optional stage failed."""
    from polyomic.cli.summaries import summarise_study

    terminal.print_lines(summarise_study(result, output_directory), result.check.flags)
    failure_notes = result.get_notes(FAILED_STAGE_TOPIC)
    if failure_notes:
        failures = " ".join(map(render_message, failure_notes))
        print_messages([f"Error: {failures} All other results are saved in {output_directory}."], to_stderr=True)
        raise typer.Exit(_FAILURE_EXIT_STATUS)


@contextmanager
def open_terminal_monitor(terminal: TerminalSummary) -> Generator[StudyMonitor]:
    """Yield a monitor that sends events to `terminal` and, if standard error is interactive, to progress bars."""
    if not sys.stderr.isatty():
        yield StudyMonitor([terminal])
        return
    from polyomic.terminal import ProgressBarListener  # rich imports slowly

    with ProgressBarListener(is_transient=True) as progress_bars:
        yield StudyMonitor([progress_bars, terminal])


@contextmanager
def handle_cli_errors() -> Generator[None]:
    """Print log records and warnings, and turn an expected exception into one line and an exit status.

    The status is 2 for an error in the input, and 1 for a failed page or a killed worker.
    """
    try:
        with _print_log_records(), _print_warnings():
            yield
    except (InputError, ReportError, WorkerError) as error:
        print_messages([f"Error: {render_exception(error)}"], to_stderr=True)
        raise typer.Exit(_INPUT_ERROR_EXIT_STATUS if isinstance(error, InputError) else _FAILURE_EXIT_STATUS) from error


class _TerminalLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        quoted_messages = [part for part in (record.msg, *(record.args or ())) if isinstance(part, Message)]
        print_messages([self.format(record)], quoted_messages=quoted_messages, to_stderr=True)


@contextmanager
def _print_log_records() -> Generator[None]:
    logger = logging.getLogger("polyomic")
    handler = _TerminalLogHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def _print_warnings() -> Generator[None]:
    """Print an OutputWarning as one line, and other warnings in Python's format."""
    default_show_warning = warnings.showwarning

    def show_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
        text = render_exception(message) if isinstance(message, Warning) else render_message(message)
        if isinstance(message, OutputWarning):
            print_messages([f"Warning: {text}"], to_stderr=True)
        else:
            default_show_warning(text, *args, **kwargs)

    warnings.showwarning = show_warning
    try:
        yield
    finally:
        warnings.showwarning = default_show_warning

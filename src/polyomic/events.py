"""Progress events of a study, their listeners, and cancellation."""

import logging
import threading
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol

from polyomic.notes import Note

logger = logging.getLogger("polyomic")


@dataclass(frozen=True)
class StageStarted:
    """The start of a stage of a study, such as "planning" or "fitting"."""

    stage: str


@dataclass(frozen=True)
class StageFinished:
    """The end of a stage, with its wall-clock duration. An exception that ends the study sends no such event."""

    stage: str
    seconds: float


@dataclass(frozen=True)
class Progress:
    """The state of a batch of jobs. It is sent with `completed=0` first, and again after each job."""

    title: str
    completed: int
    total: int


@dataclass(frozen=True)
class NoteAdded:
    """A note on the study or, if `is_warning`, a flag of the data check."""

    note: Note
    is_warning: bool = False


type Event = StageStarted | StageFinished | Progress | NoteAdded


class Listener(Protocol):
    """A receiver of events."""

    def handle_event(self, event: Event, /) -> None:
        """Process one event. It is called in the thread that runs the study, which waits for it."""


class LoggingListener:
    """A listener that logs notes and warnings to the logger "polyomic"."""

    def handle_event(self, event: Event) -> None:
        if not isinstance(event, NoteAdded):
            return
        if event.is_warning:
            logger.warning("Warning: %s", event.note)
        else:
            logger.info(event.note)


class StudyCancelled(BaseException):
    """The study's `CancellationToken` was cancelled.

    Like KeyboardInterrupt, it is no `Exception`, so the handlers that isolate a failing model or stage let it pass.
    """


class CancellationToken:
    """A thread-safe request to stop a study. A cancelled token stays cancelled."""

    def __init__(self) -> None:
        self._cancelled = threading.Event()

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled.is_set()

    def cancel(self) -> None:
        """Request the study to stop, and return at once."""
        self._cancelled.set()

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise StudyCancelled("The study was cancelled.")

    @contextmanager
    def activate(self) -> Generator[None]:
        """Make this the token that `check_cancellation` tests in the current thread."""
        reset_token = _active_token.set(self)
        try:
            yield
        finally:
            _active_token.reset(reset_token)


_active_token: ContextVar[CancellationToken | None] = ContextVar("active_cancellation_token", default=None)


def check_cancellation() -> None:
    """Raise StudyCancelled if the active token is cancelled. Jobs call this where their process cannot be killed."""
    token = _active_token.get()
    if token is not None:
        token.raise_if_cancelled()


@dataclass(frozen=True)
class StudyMonitor:
    """The listeners and the cancellation token of one study."""

    listeners: Sequence[Listener] = ()
    cancellation: CancellationToken = field(default_factory=CancellationToken)

    def emit_event(self, event: Event) -> None:
        for listener in self.listeners:
            listener.handle_event(event)

    def emit_notes(self, notes: Iterable[Note], *, is_warning: bool = False) -> None:
        for note in notes:
            self.emit_event(NoteAdded(note, is_warning))

    @contextmanager
    def track_stage(self, stage: str) -> Generator[None]:
        """Emit the start and the end of `stage`, and check for cancellation before it."""
        self.cancellation.raise_if_cancelled()
        self.emit_event(StageStarted(stage))
        start_time = time.perf_counter()
        with self.cancellation.activate():
            yield
        self.emit_event(StageFinished(stage, time.perf_counter() - start_time))

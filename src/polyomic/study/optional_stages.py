"""Isolation of the stages after fitting, whose failure must not lose a study's scores and models."""

import warnings
from collections.abc import Generator
from contextlib import contextmanager

from polyomic.events import StudyMonitor
from polyomic.exceptions import (
    InputError,
    OutputWarning,
    SchedulerLostError,
    WorkerError,
    format_exception,
    redact_error_message,
)
from polyomic.messages import Message
from polyomic.notes import Note
from polyomic.report import FAILED_STAGE_TOPIC


@contextmanager
def track_optional_stage(stage: str, monitor: StudyMonitor, notes: list[Note]) -> Generator[None]:
    """Emit the events of `stage`, and turn an exception in it into an OutputWarning and an entry in `notes`.

    A lost worker or scheduler still ends the study, because resuming it gives the complete result.
    """
    with monitor.track_stage(stage):
        try:
            yield
        except WorkerError, SchedulerLostError:
            raise
        except Exception as error:
            summary = f"The {stage} failed, so its results are missing"
            reason = format_exception(error)
            note = Note(f"{summary} ({redact_error_message(reason)}).", FAILED_STAGE_TOPIC)
            notes.append(note)
            monitor.emit_notes([note])
            if isinstance(error, InputError):
                reason = Message(t"{type(error).__name__}: {error.message}")
            warnings.warn(OutputWarning(Message(t"{summary} ({reason}).")), stacklevel=1)

"""Progress bars on standard error."""

from typing import Self

import rich.progress
from rich.console import Console

from polyomic.events import Event, Progress


class ProgressBarListener:
    """A listener that draws one bar for each batch of jobs.

    Use it as a context manager, which restores the cursor if an exception interrupts a bar. If `is_transient`, each
    bar is erased when it ends.
    """

    def __init__(self, *, is_transient: bool = False) -> None:
        self._is_transient = is_transient
        self._display: rich.progress.Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._stop_display()

    def handle_event(self, event: Event) -> None:
        if not isinstance(event, Progress):
            self._stop_display()  # an optional stage may have failed in the middle of a bar
            return
        if self._display is None:
            self._display = _start_display(event.title, event.total, is_transient=self._is_transient)
        self._display.update(self._display.task_ids[0], completed=event.completed)
        if event.completed == event.total:
            self._stop_display()

    def _stop_display(self) -> None:
        if self._display is not None:
            self._display.stop()
            self._display = None


def _start_display(title: str, total: int, *, is_transient: bool) -> rich.progress.Progress:
    console = Console(stderr=True)
    display = rich.progress.Progress(
        rich.progress.SpinnerColumn("line" if console.options.ascii_only else "dots"),
        "{task.description}",
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeElapsedColumn(),
        console=console,
        transient=is_transient,
    )
    display.add_task(title, total=total)
    display.start()
    return display

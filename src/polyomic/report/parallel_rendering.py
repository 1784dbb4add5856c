"""Rendering a study's figures in worker processes."""

from collections.abc import Callable

from polyomic.findings.study import Findings
from polyomic.parallel import WorkerPool
from polyomic.report import RenderedFigure

#: Each worker needs a copy of the findings, and a report has only about thirty panels.
_MAX_RENDER_WORKERS = 4


def render_figures_in_parallel(
    findings: Findings, jobs: int | None, prefetch: Callable[[], object] | None = None
) -> list[RenderedFigure]:
    """Render the panels of a study's report, in no particular order. `prefetch` is that of `WorkerPool`."""
    workers = WorkerPool(jobs, prefetch=prefetch)
    n_chunks = min(_MAX_RENDER_WORKERS, workers.n_workers)
    arguments = [(findings, slice(start, None, n_chunks)) for start in range(n_chunks)]
    return [panel for chunk in workers.map("Drawing", _render_chunk, arguments) for panel in chunk]


def _render_chunk(findings: Findings, panel_slice: slice) -> list[RenderedFigure]:
    from polyomic.report.figures import render_study_figures  # only a worker needs matplotlib

    return render_study_figures(findings, panel_slice)

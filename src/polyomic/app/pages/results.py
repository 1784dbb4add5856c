"""The last step: running a study, its results, and applying its models."""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from fastapi import APIRouter, HTTPException
from starlette.responses import FileResponse, HTMLResponse, Response, StreamingResponse

from polyomic.app.choices import apply_changes, parse_changes
from polyomic.app.context import AppContext, ContextParameter, FormParameter, StudyParameter, require_inactive
from polyomic.app.guards import REPORT_POLICY
from polyomic.app.rendering import redirect_to_step, render_study_page
from polyomic.app.settings import Settings
from polyomic.app.studies import Metadata, Study, create_study, map_file_paths
from polyomic.app.workspace import link_or_copy_file

_OUTDATED_PREFIX = "outdated-"
_OUTDATED_BANNER = (
    b'<main><p class="box warnings verdict" role="alert">Outdated: the settings or files of this study have changed '
    b"since this report was made.</p>"
)
_ARCHIVE_CHUNK_BYTES = 2**20

router = APIRouter(prefix="/studies/{study_id}")


@router.get("/results")
def show_results(context: ContextParameter, study: StudyParameter) -> Response:
    settings, run = study.read_settings(), study.read_run()
    files = {} if run is None or run.is_active else study.list_result_files()
    return render_study_page(
        context,
        study,
        "results",
        settings,
        is_outdated=study.is_outdated(run),
        queue_position=context.scheduler.count_runs_before(study),
        file_sizes={name: path.stat().st_size for name, path in files.items()},
        command=_format_command(context, study, settings),
    )


@router.post("/run")
def start_run(context: ContextParameter, study: StudyParameter, form: FormParameter) -> Response:
    """Queue the study, with any answers to the check's questions that were not yet saved."""
    with context.lock:
        run = study.read_run()
        if run is None or not run.is_active:  # a double click starts one run
            if changes := parse_changes(form, context.list_editable_settings(study)):
                with context.edit_settings(study) as settings:
                    apply_changes(settings, changes)
            context.scheduler.start_run(study)
    return redirect_to_step(study, "results")


@router.post("/cancel")
def cancel_run(context: ContextParameter, study: StudyParameter) -> Response:
    with context.lock:
        context.scheduler.cancel_run(study)
    return redirect_to_step(study, "results")


@router.get("/results/{name:path}")
def get_result_file(study: StudyParameter, name: str) -> Response:
    path = _list_available_files(study).get(name)
    if path is None:
        raise HTTPException(404, f"The results have no file {name!r}.")
    is_outdated = study.is_outdated(study.read_run())
    if path.suffix == ".html":
        page = path.read_bytes().replace(b"<main>", _OUTDATED_BANNER, 1 if is_outdated else 0)
        return HTMLResponse(page, headers={"Content-Security-Policy": REPORT_POLICY})
    file_name = _OUTDATED_PREFIX * is_outdated + path.name
    return FileResponse(path, media_type="application/octet-stream", filename=file_name)


@router.get("/results.zip")
def get_result_archive(study: StudyParameter) -> Response:
    name = re.sub(r"\W+", "-", study.metadata.name, flags=re.ASCII).strip("-") or "results"
    name = _OUTDATED_PREFIX * study.is_outdated(study.read_run()) + name
    headers = {"Content-Disposition": f'attachment; filename="{name}.zip"'}
    chunks = _iter_archive_chunks(_list_available_files(study), name)
    return StreamingResponse(chunks, media_type="application/zip", headers=headers)


@router.post("/apply")
def apply_model(context: ContextParameter, study: StudyParameter, form: FormParameter) -> Response:
    """Create a study of the command `predict`, with its own copy of the model, which outlives `study`."""
    with context.lock:
        name, run = str(form.get("model")), study.read_run()
        path = _list_available_files(study).get(name)
        if run is None or path is None or name not in run.outcome.get("models", {}):
            raise HTTPException(404, f"The results have no model {name!r}.")
        title = f"{study.metadata.name}: {_OUTDATED_PREFIX * study.is_outdated(run)}{path.stem} on new samples"
        application = create_study(context.workspace, Metadata(title, "predict", 0, tuple(run.outcome["models"][name])))
        link_or_copy_file(path, application.model_path)
    return redirect_to_step(application, "files")


def _list_available_files(study: Study) -> dict[str, Path]:
    require_inactive(study)
    return {} if study.read_run() is None else study.list_result_files()


def _format_command(context: AppContext, study: Study, settings: Settings) -> str:
    """Return the command that repeats `study` into a new directory."""
    command, options = study.metadata.command, {"out": f"{study.id}-repeat"}
    if command != "predict":
        return context.command_line.format_command(command, study.settings_path, options)
    settings = map_file_paths(settings, lambda path: str((study.directory / path).resolve()))
    return context.command_line.format_command(command, study.model_path, settings | options)


class _ChunkBuffer(io.RawIOBase):
    """An unseekable stream, to which zipfile writes an archive from front to back."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def write(self, data: bytes, /) -> int:  # pyrefly: ignore[bad-override]
        self.chunks.append(data)
        return len(data)

    def pop_bytes(self) -> bytes:
        chunks, self.chunks = self.chunks, []
        return b"".join(chunks)


def _iter_archive_chunks(files: Mapping[str, Path], directory_name: str) -> Iterator[bytes]:
    buffer = _ChunkBuffer()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, path in files.items():
            info = zipfile.ZipInfo.from_file(path, f"{directory_name}/{name}", strict_timestamps=False)
            info.compress_type = zipfile.ZIP_DEFLATED
            with path.open("rb") as source, archive.open(info, "w") as member:
                while chunk := source.read(_ARCHIVE_CHUNK_BYTES):
                    member.write(chunk)
                    yield buffer.pop_bytes()
    yield buffer.pop_bytes()

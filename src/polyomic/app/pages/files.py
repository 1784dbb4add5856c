"""The first step: adding files, and seeing how each is read."""

import os
import secrets
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from polyomic.app import uploads
from polyomic.app.context import AppContext, ContextParameter, FormParameter, StudyParameter, require_inactive
from polyomic.app.forms import build_layout_controls, parse_layout_form
from polyomic.app.input_files import (
    InputFile,
    add_input_file,
    list_input_files,
    reassign_input_file,
    remove_input_file,
)
from polyomic.app.rendering import redirect_to_step, render_study_page
from polyomic.app.settings import Settings
from polyomic.app.studies import Study
from polyomic.exceptions import InputError
from polyomic.scratch import reserve_staging_path
from polyomic.setting_syntax import ROLE_LABELS

#: More entries would make a page too slow. A directory with more is usually one view.
_MAX_LISTED_ENTRIES = 500
#: Each file becomes a view, and is read by itself. More files are one for each sample.
_MAX_ADDED_FILES = 40

router = APIRouter(prefix="/studies/{study_id}")


@router.get("/files")
def show_files(context: ContextParameter, study: StudyParameter) -> Response:
    settings = study.read_settings()
    context.scheduler.start_preview_worker()
    previews = context.scheduler.fetch_previews(study, settings)
    return render_study_page(
        context,
        study,
        "files",
        settings,
        previews=previews,
        sizes={file: [size for _, size, _ in study.list_file_stats(file)] for file in previews},
        roles=_list_roles(context, study),
        build_layout_controls=build_layout_controls,
        max_upload_bytes=uploads.MAX_UPLOAD_BYTES,
    )


@router.post("/uploads")
async def upload_files(context: ContextParameter, study: StudyParameter, request: Request) -> Response:
    require_inactive(study)
    with reserve_staging_path(context.workspace.state_directory) as staging_directory:
        try:
            await uploads.receive_files(request.headers, request.stream(), staging_directory, uploads.MAX_UPLOAD_BYTES)
        except ClientDisconnect:
            return Response(status_code=400)
        await run_in_threadpool(_commit_upload, context, study, staging_directory)
    return redirect_to_step(study, "files")


@router.get("/browse")
def show_directory(context: ContextParameter, study: StudyParameter, path: str = "") -> Response:
    workspace = context.workspace
    directory = workspace.find_user_path(path)
    if not directory.is_dir():
        raise HTTPException(404, f"{path!r} is no directory.")
    paths = workspace.list_user_paths(directory)
    entries = [
        (entry.name, entry.relative_to(workspace.root).as_posix(), None if entry.is_dir() else entry.stat().st_size)
        for entry in paths[:_MAX_LISTED_ENTRIES]
    ]
    variables = {"root": workspace.root, "parts": directory.relative_to(workspace.root).parts, "entries": entries}
    return render_study_page(context, study, "files", {}, "browse.html", entry_count=len(paths), **variables)


@router.post("/browse")
def choose_files(context: ContextParameter, study: StudyParameter, form: FormParameter) -> Response:
    workspace = context.workspace
    paths = [workspace.confine_input(workspace.find_user_path(str(path))) for path in form.getlist("path")]
    if workspace.root in paths:
        raise InputError("The app's whole directory cannot be one view. Choose files in it.", code="invalid_input")
    with context.edit_settings(study) as settings:
        _add_paths(context, study, settings, paths)
    return redirect_to_step(study, "files")


@router.post("/files/{file_id}/role")
def set_file_role(context: ContextParameter, study: StudyParameter, file_id: str, form: FormParameter) -> Response:
    role = str(form.get("role"))
    if role not in _list_roles(context, study):
        raise HTTPException(400, f"This study takes no file in the role {role!r}.")
    with context.edit_settings(study) as settings:
        reassign_input_file(settings, _find_file(settings, file_id), role, str(form.get("view", "")))
    return redirect_to_step(study, "files")


@router.post("/files/{file_id}/layout")
def set_file_layout(context: ContextParameter, study: StudyParameter, file_id: str, form: FormParameter) -> Response:
    with context.edit_settings(study) as settings:
        layout_name = str(form.get("layout_name") or _find_file(settings, file_id).layout_name)
        settings.setdefault("layouts", {})[layout_name] = parse_layout_form(form)
    return redirect_to_step(study, f"files#file-{file_id}")


@router.post("/files/{file_id}/duplicate")
def duplicate_file(context: ContextParameter, study: StudyParameter, file_id: str) -> Response:
    with context.edit_settings(study) as settings:
        add_input_file(settings, _find_file(settings, file_id).path, ["views"], study.metadata.model_views)
    return redirect_to_step(study, "files")


@router.post("/files/{file_id}/split")
def split_directory(context: ContextParameter, study: StudyParameter, file_id: str) -> Response:
    """Replace a directory that holds a cohort's tables, and so is no view, by its files."""
    with context.edit_settings(study) as settings:
        file = _find_file(settings, file_id)
        directory = context.workspace.confine_input(study.directory / file.path)
        remove_input_file(settings, file)
        _add_paths(context, study, settings, sorted(filter(Path.is_file, directory.glob("[!.]*"))))
    return redirect_to_step(study, "files")


@router.post("/files/{file_id}/remove")
def remove_file(context: ContextParameter, study: StudyParameter, file_id: str) -> Response:
    with context.lock:
        with context.edit_settings(study) as settings:
            remove_input_file(settings, _find_file(settings, file_id))
        study.remove_unused_uploads(settings)
    return redirect_to_step(study, "files")


def _commit_upload(context: AppContext, study: Study, staging_directory: Path) -> None:
    """Move each file or directory to a directory of its own in `uploads`, so that equal names do not collide."""
    sources = sorted(staging_directory.iterdir())
    with context.edit_settings(study) as settings:
        destinations = [study.uploads_directory / secrets.token_hex(4) / source.name for source in sources]
        _add_paths(context, study, settings, destinations)
        for source, destination in zip(sources, destinations, strict=True):
            destination.parent.mkdir(parents=True)
            source.rename(destination)


def _add_paths(context: AppContext, study: Study, settings: Settings, paths: list[Path]) -> None:
    if len(paths) > _MAX_ADDED_FILES:
        raise InputError(
            f"These are {len(paths):,} files, and each would be a view. If each holds one sample, add their directory.",
            code="limit_exceeded",
        )
    for path in paths:
        relative_path = Path(os.path.relpath(path, study.directory)).as_posix()
        add_input_file(settings, relative_path, _list_roles(context, study), study.metadata.model_views)


def _list_roles(context: AppContext, study: Study) -> list[str]:
    return [role for role in ROLE_LABELS if role in context.command_line.options[study.metadata.command]]


def _find_file(settings: Settings, file_id: str) -> InputFile:
    for file in list_input_files(settings):
        if file.id == file_id:
            return file
    raise HTTPException(404, "The study no longer has this file. Go back, and reload the page.")

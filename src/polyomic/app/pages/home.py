"""The list of studies: creating, copying, renaming and deleting them."""

from dataclasses import replace

from fastapi import APIRouter
from starlette.responses import RedirectResponse, Response

from polyomic.app.context import ContextParameter, FormParameter, StudyParameter
from polyomic.app.rendering import redirect_to_step, render_page, render_study_page
from polyomic.app.studies import Metadata, Study, create_study, list_studies
from polyomic.data.simulate import simulate
from polyomic.exceptions import InputError
from polyomic.study.demo_cohort import build_demo_settings, write_demo_files

_MAX_NAME_LENGTH = 120

router = APIRouter()


@router.get("/")
def show_studies(context: ContextParameter) -> Response:
    studies = [(study, _get_status(study)) for study in list_studies(context.workspace)]
    return render_page("home.html", studies=studies, root=context.workspace.root)


@router.post("/studies")
def add_study(context: ContextParameter, form: FormParameter) -> Response:
    study = create_study(context.workspace, Metadata(_parse_name(form.get("name", ""))))
    return redirect_to_step(study, "files")


@router.post("/demo")
def start_demo(context: ContextParameter) -> Response:
    study = create_study(context.workspace, Metadata("Demo: a simulated cohort"))
    simulation = simulate(random_state=0)
    directory = study.uploads_directory / "demo"
    directory.mkdir(parents=True)
    write_demo_files(simulation, directory)
    study.write_settings(build_demo_settings(simulation, directory.relative_to(study.directory)))
    context.scheduler.start_run(study)
    return redirect_to_step(study, "results")


@router.get("/studies/{study_id}")
def open_study(study: StudyParameter) -> Response:
    return redirect_to_step(study, "files" if study.read_run() is None else "results")


@router.get("/studies/{study_id}/manage")
def show_management(context: ContextParameter, study: StudyParameter) -> Response:
    return render_study_page(context, study, "manage", {})


@router.post("/studies/{study_id}/rename")
def rename_study(study: StudyParameter, form: FormParameter) -> Response:
    study.write_metadata(replace(study.metadata, name=_parse_name(form.get("name", ""))))
    return redirect_to_step(study, "manage")


@router.post("/studies/{study_id}/copy")
def copy_study(context: ContextParameter, study: StudyParameter) -> Response:
    with context.lock:
        return redirect_to_step(study.copy(), "question")


@router.get("/studies/{study_id}/delete")
def confirm_deletion(context: ContextParameter, study: StudyParameter) -> Response:
    return render_study_page(context, study, "manage", {}, "delete.html")


@router.post("/studies/{study_id}/delete")
def delete_study(context: ContextParameter, study: StudyParameter) -> Response:
    with context.lock:
        context.scheduler.cancel_jobs(study)
        study.delete()
    return RedirectResponse("/", 303)


def _parse_name(value: object) -> str:
    return " ".join(str(value).split())[:_MAX_NAME_LENGTH] or "Untitled study"


def _get_status(study: Study) -> str:
    run = study.read_run()
    try:
        study.read_settings()
        if run is not None and study.is_outdated(run):
            return "outdated" if run.status == "finished" else "draft"
    except InputError, OSError:
        return "unreadable"
    return "draft" if run is None else run.status

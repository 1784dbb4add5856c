"""The third step: the data check and its questions."""

from fastapi import APIRouter
from starlette.responses import Response

from polyomic.app.context import ContextParameter, FormParameter, StudyParameter
from polyomic.app.rendering import redirect_to_step, render_study_page
from polyomic.app.scheduler import clear_cached_errors

router = APIRouter(prefix="/studies/{study_id}")


@router.get("/check")
def show_check(context: ContextParameter, study: StudyParameter) -> Response:
    if study.metadata.command == "predict":
        return redirect_to_step(study, "question")
    settings = study.read_settings()
    has_views = "views" in settings or "data" in settings
    check = context.scheduler.fetch_check(study, settings) if has_views else None
    return render_study_page(context, study, "check", settings, check=check, has_views=has_views)


@router.post("/retry")
def retry_failed_jobs(study: StudyParameter, form: FormParameter) -> Response:
    """Repeat the previews and checks that failed, as for lack of memory or of a package."""
    clear_cached_errors(study)
    return redirect_to_step(study, "check" if form.get("step") == "check" else "files")

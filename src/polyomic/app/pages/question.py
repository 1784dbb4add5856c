"""The second step: the command and its settings."""

from dataclasses import replace
from typing import cast

from fastapi import APIRouter
from starlette.responses import Response

from polyomic.app import forms
from polyomic.app.choices import apply_changes, parse_changes
from polyomic.app.context import AppContext, ContextParameter, FormParameter, StudyParameter
from polyomic.app.input_files import InputFile
from polyomic.app.rendering import redirect_to_step, render_study_page
from polyomic.app.scheduler import Outcome
from polyomic.app.settings import Command, Settings, find_settings_error
from polyomic.app.studies import Study

_STUDY_COMMANDS = ("run", "markers", "explore")
_STEPS = ("files", "question", "check", "results")

router = APIRouter(prefix="/studies/{study_id}")


@router.get("/question")
def show_question(context: ContextParameter, study: StudyParameter) -> Response:
    settings, command = study.read_settings(), study.metadata.command
    previews = context.scheduler.fetch_previews(study, settings)
    cohort = _summarise_cohort(previews)
    return render_study_page(
        context,
        study,
        "question",
        settings,
        previews=previews,
        cohort=cohort,
        sections=forms.build_form(command, context.command_line, settings, cohort),
        error=find_settings_error(command, settings),
        forms=forms,
    )


@router.post("/question")
def save_question(context: ContextParameter, study: StudyParameter, form: FormParameter) -> Response:
    """Save the form even if it is incomplete, so that a reload loses nothing. Only valid settings lead on."""
    with context.edit_settings(study) as settings:
        new_settings = forms.parse_form(form, study.metadata.command, context.command_line, settings)
        settings.clear()
        settings |= new_settings
        if form.get("command") in _STUDY_COMMANDS and study.metadata.command in _STUDY_COMMANDS:
            _switch_command(context, study, settings, cast(Command, form["command"]))
    if "continue" not in form or find_settings_error(study.metadata.command, settings):
        return redirect_to_step(study, "question")
    if study.metadata.command != "predict":
        return redirect_to_step(study, "check")
    context.scheduler.start_run(study)
    return redirect_to_step(study, "results")


@router.post("/settings")
def change_settings(context: ContextParameter, study: StudyParameter, form: FormParameter) -> Response:
    """Apply the choices of a message, or the answers to the check's questions."""
    with context.edit_settings(study) as settings:
        apply_changes(settings, parse_changes(form, context.list_editable_settings(study)))
    return redirect_to_step(study, str(form["step"]) if form.get("step") in _STEPS else "question")


def _switch_command(context: AppContext, study: Study, settings: Settings, command: Command) -> None:
    """Drop the settings that `command` would ignore. Its files stay."""
    if command != study.metadata.command:
        kept_names = context.command_line.options[command].keys() - {"select"}  # its values differ by command
        for name in set(context.list_editable_settings(study)) - kept_names:
            settings.pop(name, None)
        study.write_metadata(replace(study.metadata, command=command))


def _summarise_cohort(previews: dict[InputFile, Outcome]) -> forms.CohortSummary:
    outcomes = {role: [] for role in ("samples", "data", "views")}
    view_names = []
    for file, outcome in previews.items():
        if file.role in outcomes and outcome is not None:
            outcomes[file.role].append(outcome)
            view_names += [view["name"] for view in outcome.get("views", ())] or [file.view] * bool(file.view)
    cohort_outcomes = [*outcomes["data"], *outcomes["views"]]
    # A view's columns are those of its samples only, but are right way round if the sample table is transposed.
    columns = next((outcome["columns"] for outcome in cohort_outcomes if outcome.get("columns")), [])
    table_columns = next((outcome.get("columns", []) for outcome in outcomes["samples"]), [])
    if len({column["name"] for column in table_columns} - {column["name"] for column in columns}) <= 1 or not columns:
        columns = list({column["name"]: column for column in [*columns, *table_columns]}.values())
    sample_ids = sorted({sample_id for outcome in cohort_outcomes for sample_id in outcome.get("sample_ids", ())})
    return forms.CohortSummary(columns, view_names, sample_ids, has_unlisted_columns=not table_columns)

"""The data check of a study, as the questions, messages, tables and figures of its page."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from polyomic import plot
from polyomic.app.message_parts import encode_message, encode_setting
from polyomic.app.studies import Study
from polyomic.app.tasks.confinement import read_confined_config
from polyomic.findings.assumptions import UNDECIDED, VALUE_LABELS, VALUE_QUESTIONS, build_question, list_assumptions
from polyomic.findings.study import NO_SCORE_TOPIC, Check, Findings, build_empty_score_fields
from polyomic.report.rendering import make_panels, render_figures
from polyomic.study.inputs import read_exploration_cohort, read_study_cohort
from polyomic.study.workflow import check_study

_MAX_LISTED_MISMATCHES = 200
_SUBJECT_TOPICS = ("subjects", "duplicates")


def review_study(study: Study, send_event: Callable[..., None]) -> dict[str, Any]:
    """Run the data check, as `polyomic check` does."""
    command = study.metadata.command
    config = read_confined_config(study)
    if command == "explore":
        cohort = read_exploration_cohort(config)
    else:
        cohort = read_study_cohort(config)
        cohort.get_outcome()
    check, _ = check_study(cohort, config)
    messages: dict[str, list[dict[str, Any]]] = {"design": [], "identity": [], "subjects": [], "other": []}
    for note, is_warning in [*((flag, True) for flag in check.flags), *((note, False) for note in check.notes)]:
        if note.topic != NO_SCORE_TOPIC or command == "run":
            section = "subjects" if note.topic in _SUBJECT_TOPICS else note.topic
            section = "design" if note.topic in ("cohort", NO_SCORE_TOPIC) else section
            messages.get(section, messages["other"]).append({"parts": encode_message(note), "is_warning": is_warning})
    return {
        "questions": list(_list_questions(check)),
        "messages": messages,
        "views": _to_rows(check.views.reset_index(names="View")),
        "identity": _to_rows(check.identity[:_MAX_LISTED_MISMATCHES]),
        "assumptions": check.assumptions.fillna("").to_dict("records"),
        "figures": _render_principal_components(check),
    }


def _list_questions(check: Check) -> Iterator[dict[str, Any]]:
    """Yield a question for each inferred assumption that changes the result."""
    # The reason for the positive class is recorded only in its note.
    positive_reason = "".join(f"{note.partition(';')[0]}." for note in check.notes if note.topic == "positive class")
    for assumption in list_assumptions(check.assumptions.fillna("")):
        # A value changes the direction or the meaning of every result, so it is always asked for.
        is_relevant = assumption.changes_result or (assumption.setting in VALUE_QUESTIONS and assumption.alternative)
        if (
            assumption.source == "inferred"
            and is_relevant
            and (question := build_question(assumption, check.assumptions))
        ):
            text, evidence, answers = question
            yield {
                "text": text,
                "evidence": positive_reason if assumption.setting == "positive" else evidence,
                "setting": assumption.setting,
                "is_undecided": assumption.value == UNDECIDED,
                "assumed": VALUE_LABELS.get(assumption.value, assumption.value),
                "answers": {label: encode_setting(setting)["changes"] for label, setting in answers.items()},
            }


def _render_principal_components(check: Check) -> list[dict[str, Any]]:
    findings = Findings(**build_empty_score_fields(), command="markers", tables={}, check=check, notes=[], settings={})
    views = check.principal_components["view"].unique()
    panels = make_panels(plot.principal_components, findings, zip(views))
    return [vars(figure) for figure in render_figures([("principal_components", panels)])]


def _to_rows(table: pd.DataFrame) -> list[list[str]]:
    header = [name.replace("_", " ").capitalize() for name in table.columns]
    return [header, *table.astype(object).fillna("").astype(str).to_numpy().tolist()]

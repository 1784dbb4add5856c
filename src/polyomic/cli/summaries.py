"""The lines that each command prints when it has finished: the assumptions that matter, the result and the next step.

The report has all other notes and conclusions.
"""

import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from polyomic.findings.assumptions import describe_open_assumptions, list_assumptions
from polyomic.findings.labels import format_confounder_name
from polyomic.findings.study import NO_FLAGS_MESSAGE, Check, Findings
from polyomic.formatting import join_words
from polyomic.messages import Message, Setting
from polyomic.notes import Note
from polyomic.registry import format_candidate_name

if TYPE_CHECKING:
    from polyomic.study.exploration import Exploration
    from polyomic.study.prediction import Prediction
    from polyomic.study.projection import Projection

#: A phrase names at most this many views, of which cell types can make dozens.
_MAX_NAMED_VIEWS = 6
#: More would not fit on one screen, and are only in predictions.csv.
_MAX_PRINTED_PREDICTIONS = 5
_PRINTED_COLUMN_PATTERN = "^(sample_id|prediction|low|high|p_.*|risk_group|decision|benefit)$"


def summarise_study(findings: Findings, directory: Path) -> Iterator[str]:
    """Yield the lines of `run`, `markers` and `demo`, whose result is saved in `directory`."""
    from polyomic.report.conclusions import format_brief_conclusions
    from polyomic.report.recommendations import list_recommendations

    yield from _describe_inferred_types(findings.check)
    yield from _describe_confounders(findings.check)
    yield ""
    yield from format_brief_conclusions(findings)
    if findings.has_scores:
        yield from _list_scores(findings)
    yield from describe_open_assumptions(findings.check.assumptions, findings.markers)
    yield ""
    yield Message("Next: ", list_recommendations(findings)[0])
    yield f"Report: {directory / 'report.html'}"


def summarise_check(check: Check, study_file: Path | None) -> Iterator[str]:
    """Yield the lines of `check`. It has no report, so they include every note."""
    yield from (note for note in check.notes if note.topic != "confounder")
    yield ""
    yield from _describe_confounders(check)
    yield from (Message("Warning: ", flag) for flag in check.flags if flag.topic != "confounder")
    if not check.flags:
        yield NO_FLAGS_MESSAGE
    yield from describe_open_assumptions(check.assumptions)
    yield ""
    # Only a cohort with an outcome has groups of samples.
    command = "explore" if check.labels == ["sample"] else "run"
    if study_file is None:
        yield f"Next: if this is right, give the same options to polyomic {command}, with --out DIR."
    else:
        yield f"Next: if this is right, polyomic {command} {shlex.quote(str(study_file))} --out DIR"
        yield f"Settings: {study_file}"


def summarise_exploration(exploration: Exploration, directory: Path) -> Iterator[str]:
    """Yield the lines of `explore`, whose result is saved in `directory`."""
    yield from _describe_inferred_types(exploration.check)
    yield ""
    yield from exploration.answers()
    yield ""
    subtype_model = directory / "subtypes.polyomic"
    if subtype_model.exists():
        yield f"Next: confirm the subtypes in another cohort, with polyomic predict {shlex.quote(str(subtype_model))}"
    else:
        yield "Next: to test the features against an outcome, use polyomic markers or polyomic run."
    yield f"Report: {directory / 'report.html'}"


def describe_new_cohort(notes: Iterable[Note]) -> Iterator[str]:
    """Yield the `notes` of `predict`. Each says what was read, or how the cohort differs from training."""
    from polyomic.report.prediction import WARNING_TOPICS

    for note in notes:
        yield Message("Warning: ", note) if note.topic in WARNING_TOPICS else note


def summarise_projection(projection: Projection, directory: Path) -> Iterator[str]:
    """Yield the lines of `predict` with an exploration's model."""
    name = projection.about["model"]
    yield from ("", *projection.answers(), "")
    yield f"Report: {directory / 'report.html'}"
    yield f"{name.capitalize()}: {directory / name}.csv"


def summarise_prediction(prediction: Prediction, directory: Path) -> Iterator[str]:
    """Yield the lines of `predict` with a model of an outcome."""
    from polyomic.report.patient_pages import assign_page_names

    yield ""
    if len(prediction.predictions) <= _MAX_PRINTED_PREDICTIONS:
        yield prediction.predictions.filter(regex=_PRINTED_COLUMN_PATTERN).to_string(
            index=False, float_format="{:.3g}".format
        )
    yield from (*prediction.answers(), "")
    if prediction.recalibrated is not None:
        yield f"Next: validate {directory / 'recalibrated.polyomic'} on other samples from this site."
    elif prediction.scores is not None:
        from polyomic.report.validation import recommend_next_step

        yield Message("Next: ", recommend_next_step(prediction))
    elif not prediction.patients:
        yield Message(t"Next: {Setting('patients', 'ID')} explains a sample's result, with the model's accuracy.")
    yield f"Report: {directory / 'report.html'}"
    for sample_id, page_name in assign_page_names(prediction.patients).items():
        yield f"Page for {sample_id!r}: {directory / page_name}"
    yield f"Predictions: {directory / 'predictions.csv'}"


def _describe_inferred_types(check: Check) -> Iterator[str]:
    """Yield a line on the assay types, and one on the covariates' types, that the user did not state."""
    subjects: dict[str, dict[str, list[str]]] = {"kinds": {}, "categorical": {}}
    for assumption in list_assumptions(check.assumptions):
        if assumption.setting in subjects and assumption.source != "user":
            subjects[assumption.setting].setdefault(assumption.value, []).append(assumption.subject)
    assay_types = [
        f"{join_words(views) if len(views) <= _MAX_NAMED_VIEWS else f'{len(views)} views'} "
        + ("as given" if assay_type == "none" else f"as {assay_type}")
        for assay_type, views in subjects["kinds"].items()
    ]
    if assay_types:
        yield Message(t"Values taken: {'; '.join(assay_types)}. {Setting('kinds')} overrides that.")
    if covariate_types := [f"{join_words(names)} as {value}" for value, names in subjects["categorical"].items()]:
        text = f"Covariates taken: {'; '.join(covariate_types)}."
        has_numbers = "numbers" in subjects["categorical"]
        yield Message(t"{text} {Setting('categorical')} marks numbers that are codes.") if has_numbers else text


def _describe_confounders(check: Check) -> Iterator[str]:
    """Yield a line on the confounders of each severity that are adjusted for, and any other warning on confounders."""
    names: dict[str, list[str]] = {"warning": [], "info": []}
    for issue in check.issues:
        if issue.code == "confounder" and issue.details["is_separable"]:
            names[issue.severity].append(format_confounder_name(str(issue.subject)))
        elif issue.severity == "warning" and (note := issue.to_note()).topic == "confounder":
            yield Message("Warning: ", note)
    if names["warning"]:
        yield Message(
            t"Warning: The outcome is associated with {join_words(names['warning'])}. "
            t"Verdicts and markers are adjusted for that; {Setting('confounders')} overrides it."
        )
    if names["info"]:
        yield f"As a precaution, verdicts and markers are adjusted for {join_words(names['info'])}."


def _list_scores(findings: Findings) -> Iterator[str]:
    """Yield a line with the score of each model, and one with that of each view, where there are several."""
    rows = findings.primary.dropna(subset="value")
    is_view = rows["model"].str.startswith("view:")
    model_scores = rows["value"][~is_view & ~rows["model"].isin(["selected", "covariates"])]
    view_scores = rows["value"][is_view].rename(lambda name: name.removeprefix("view:"))
    title = findings.primary_metric.title
    if len(model_scores) > 1:
        final_model = format_candidate_name(**findings.chosen)
        yield f"{title} by model: {_format_scores(model_scores)}. The final model is {final_model}."
    if len(view_scores) > 1:
        top_scores = view_scores.nlargest(_MAX_NAMED_VIEWS)
        scope = "single view, with the covariates" if findings.settings["covariates"] else "single view"
        yield f"{title} by {scope}: {_format_scores(top_scores)}{', …' if len(top_scores) < len(view_scores) else '.'}"


def _format_scores(scores: pd.Series) -> str:
    return ", ".join(f"{name} {score:z.3f}" for name, score in scores.items())

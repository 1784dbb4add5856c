"""The conclusions and the report of an external validation."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyomic.findings.prediction import CONFOUNDING_TOPIC, Predicted
from polyomic.findings.suppression import ALL_SAMPLES
from polyomic.formatting import format_count, join_words
from polyomic.messages import Message, Setting
from polyomic.report import clinical
from polyomic.report.added_value import AddedValue
from polyomic.report.cells import format_differences, format_estimates, format_numbers, label_interval
from polyomic.report.pages import render_template, write_page
from polyomic.report.recommendations import recommend_for_treatment
from polyomic.report.summary import (
    ReportSummary,
    ScoreAxis,
    Status,
    build_treatment_summary,
    combine_verdicts,
    describe_clinical_performance,
    describe_cohort,
    explain_metric,
)
from polyomic.report.treatment import format_treatment_conclusions

#: If the primary metric's interval is wider, the report warns that a large loss is not ruled out. A heuristic: a lower
#: value would add the warning to more validations.
_MAX_CONCLUSIVE_INTERVAL_WIDTH = 0.3
_CUTOFF_METRICS = ["sensitivity", "specificity"]


def format_validation_conclusions(predicted: Predicted) -> list[str]:
    """Return the conclusions on a cohort with outcomes, a sentence or two each."""
    if predicted.is_apparent:
        return [
            "This is no validation: the model was fitted to these very samples. "
            f"On them {_format_score(predicted)}, which is optimistic (apparent performance)."
        ]
    return [
        *format_treatment_conclusions(predicted),
        _describe_verdict(predicted),
        *predicted.get_notes(CONFOUNDING_TOPIC),
        *_describe_performance(predicted),
        *predicted.get_notes("recognition"),
        *predicted.get_notes("untestable"),
    ]


def recommend_next_step(predicted: Predicted) -> str:
    """Return what to do after this validation."""
    if predicted.is_apparent:
        return "Validate the model on samples that it was not fitted to."
    if predicted.has_table("treatment"):
        return recommend_for_treatment(predicted)
    status = _get_status(predicted)
    if status == "confounded":
        return f"Validate the model on samples whose outcome is not associated with {predicted.confounder_label}."
    if predicted.validation_verdict != "yes":
        return "Do not rely on the model here. A larger cohort would narrow the confidence interval."
    if status != "yes":
        return f"For now, rely on {predicted.covariate_label}: the omics were not shown to add information here."
    if _list_calibration_biases(predicted):
        return Message(t"Before any use here, correct its calibration with {Setting('recalibrate', True)}.")
    return "Before any use in care, judge whether its errors are acceptable here (Predictions, in the report)."


def write_validation_report(predicted: Predicted, context: Mapping[str, Any], directory: Path) -> None:
    """Write `report.html` and its figures into `directory`. `context` is that of every prediction's report."""
    from polyomic.report.figures import render_validation_figures  # matplotlib loads slowly

    has_summary = not predicted.is_apparent and pd.notna(predicted.get_scores()["value"].iloc[0])
    figures = render_validation_figures(predicted)
    page = render_template(
        "validation.html",
        figures=figures,
        is_study=False,
        score_table=_format_score_table(predicted),
        confounder_table=_format_confounder_table(predicted),
        summary=_build_summary(predicted) if has_summary else None,
        **context,
    )
    write_page(page, figures, directory)


def _build_summary(predicted: Predicted) -> ReportSummary:
    """Return the first screen for a cohort that the model was not fitted to."""
    samples = predicted.scored_samples
    model = f"a model from {format_count(predicted.about['n_samples'], 'other sample')}"
    if predicted.has_table("treatment"):
        return build_treatment_summary(predicted, samples, f"the prediction of {model}", [])
    labels = {
        predicted.headline: "The model, in this cohort",
        "covariates": f"{predicted.covariate_label} alone, in this cohort",
        "development": "The model, in development",
    }
    status = _get_status(predicted)
    key_results = list(_describe_performance(predicted))
    if status == "yes" and predicted.has_table("risk_groups"):
        key_results += describe_clinical_performance(predicted)
    objective = predicted.presentation.describe_objective(samples)
    kind = "a confounded validation" if predicted.validation_verdict == "confounded" else "a validation"
    return ReportSummary(
        title=f"{objective}: {kind} in {format_count(len(samples), 'new sample')}",
        question=f"{describe_cohort(predicted, samples)} We asked how well {model} predicts that.",
        verdict=" ".join([_describe_verdict(predicted), *predicted.get_notes(CONFOUNDING_TOPIC)]),
        status=status,
        axis=ScoreAxis(
            predicted.primary.dropna(subset="value").rename(index=labels), predicted.primary_metric.chance_level
        ),
        explanation=f"{explain_metric(predicted, samples)} The model was fixed beforehand (external validation).",
        key_results=key_results,
        recommendations=[recommend_next_step(predicted)],
    )


def _get_status(predicted: Predicted) -> Status:
    verdicts = predicted.get_scores().iloc[0].reindex(["beats_chance", "beats_covariates"])
    return combine_verdicts(verdicts.dropna().tolist())


def _format_score(predicted: Predicted) -> str:
    estimate = label_interval(format_estimates(predicted.get_scores()).iloc[0]) or "undefined"
    return f"{predicted.primary_metric.title} is {estimate}"


def _format_score_table(predicted: Predicted) -> pd.DataFrame:
    """Return each metric, including sensitivity and specificity, in this cohort and in development."""
    rows = predicted.get_scores().set_index("metric")
    estimates = predicted.validation_estimates.filter([*rows.index, *_CUTOFF_METRICS], axis=0)
    table = format_estimates(estimates).to_frame("This cohort")
    if len(predicted.development_estimates):
        table["In development"] = format_estimates(predicted.development_estimates)
    if "covariates" in rows:
        table["The covariates alone"] = format_numbers(rows["covariates"], ".3f")
        table["Gain over them"] = format_differences(rows)
    return table.rename(index=lambda name: clinical.get_metric_title(predicted, name)).fillna("")


def _format_confounder_table(predicted: Predicted) -> pd.DataFrame | None:
    """Return the rows of Table 1 on the confounders, by outcome, if they overturn a verdict and may be shown."""
    if _get_status(predicted) != "confounded":
        return None
    rows = predicted.tables["table_one"]
    rows = rows[rows["characteristic"].isin(predicted.confounders) & (rows["group"] != ALL_SAMPLES)]
    labels = rows["characteristic"] + ": " + rows["level"]
    return rows["value"].groupby([labels, rows["group"]], sort=False).first().unstack(sort=False) if len(rows) else None


def _describe_verdict(predicted: Predicted) -> str:
    score = _format_score(predicted)
    if predicted.validation_verdict == "confounded":
        cause = predicted.confounder_label
        return f"This cohort cannot validate the model: {score}, but that cannot be told from {cause}."
    if predicted.validation_verdict == "yes":
        return f"The model predicts this cohort better than chance: {score}."
    return f"The model was not shown to predict this cohort better than chance: {score}."


def _describe_performance(predicted: Predicted) -> Iterator[str]:
    """Yield the sentences that follow the verdict."""
    yield from _describe_score_change(predicted)
    for note in predicted.get_notes("in_training"):
        yield f"The scores leave out the {format_count(len(note.samples), 'sample')} that it was fitted to."
    row = predicted.get_scores().iloc[0]
    if pd.notna(row.get("beats_covariates")):
        added_value = AddedValue.from_row(predicted, row, row["beats_covariates"], row["p_verdict"])
        yield added_value.describe("The omics", predicted.confounder_label)
    yield from clinical.format_clinical_conclusions(predicted)
    yield from _describe_cutoff_changes(predicted)
    if predicted.validation_verdict != "confounded":
        yield from _describe_calibration(predicted)
    yield from clinical.format_subgroup_conclusions(predicted)


def _pair_with_development(predicted: Predicted, metrics: list[str]) -> Iterator[tuple[str, pd.Series, pd.Series]]:
    """Yield each of `metrics` that has an interval both in development and in this cohort, with those estimates."""
    before, after = predicted.development_estimates.dropna(), predicted.validation_estimates.dropna()
    for name in metrics:
        if name in before.index and name in after.index:
            yield name, before.T[name], after.T[name]


def _is_significant_change(before: pd.Series, after: pd.Series) -> bool:
    """Compare two independent estimates by the method of variance estimates recovery (MOVER), from their intervals."""
    lower, higher = sorted((before, after), key=lambda estimate: estimate["value"])
    margin = np.hypot(higher["value"] - higher["low"], lower["high"] - lower["value"])
    return higher["value"] - lower["value"] > margin


def _describe_score_change(predicted: Predicted) -> Iterator[str]:
    for _, before, after in _pair_with_development(predicted, list(predicted.metrics)[:1]):
        caveat = ""
        if _is_significant_change(before, after):
            relation = "is lower than" if after["value"] < before["value"] else "is higher than"
        else:
            relation = "was not shown to differ from"
            if after["high"] - after["low"] > _MAX_CONCLUSIVE_INTERVAL_WIDTH:
                caveat = " This cohort is too small to rule out a large loss."
        estimate = label_interval(format_estimates(before.to_frame().T).item())
        yield f"The {predicted.primary_metric.title} {relation} its {estimate} in development.{caveat}"


def _describe_cutoff_changes(predicted: Predicted) -> Iterator[str]:
    """Yield a sentence on how sensitivity and specificity differ from those in development."""
    phrases = []
    for name, before, after in _pair_with_development(predicted, _CUTOFF_METRICS):
        start, end = f"{before['value']:.0%}", f"{after['value']:.0%}"
        if start == end:
            phrases.append(f"{name} stays at {end}")
            continue
        verb = "falls" if after["value"] < before["value"] else "rises"
        test = "statistically significant" if _is_significant_change(before, after) else "not statistically significant"
        phrases.append(f"{name} {verb} from {start} to {end} ({test})")
    if phrases:
        yield f"Compared with development, {', and '.join(phrases)}."


def _list_calibration_biases(predicted: Predicted) -> list[str]:
    """Return the ways in which the calibration's intercept and slope differ significantly from 0 and 1."""
    line = predicted.validation_estimates.reindex(["calibration_intercept", "calibration_slope"])
    (intercept_low, intercept_high), (slope_low, slope_high) = line[["low", "high"]].to_numpy()
    is_shown = {
        "too high": intercept_high < 0,
        "too low": intercept_low > 0,
        "too extreme": slope_high < 1,
        "too moderate": slope_low > 1,
    }
    return [bias for bias in is_shown if is_shown[bias]]


def _describe_calibration(predicted: Predicted) -> Iterator[str]:
    if not predicted.has_table("decisions"):
        return
    estimates = format_estimates(predicted.validation_estimates).map(label_interval).replace("", "undefined")
    line = f"calibration intercept {estimates['calibration_intercept']}, slope {estimates['calibration_slope']}"
    if biases := join_words(_list_calibration_biases(predicted)):
        remedy = t"{Setting('recalibrate', True)} writes a model for this site."
        yield Message(t"Its predictions are {biases} here: {line}. {remedy}")
    else:
        yield f"It was not shown to be miscalibrated: {line}."

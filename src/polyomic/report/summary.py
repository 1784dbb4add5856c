"""The first screen of a report, for non-statisticians: the question, the verdict and the recommendations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import floor
from typing import Literal

import pandas as pd

from polyomic.findings.assumptions import describe_open_assumptions
from polyomic.findings.labels import MAX_LISTED_NAMES
from polyomic.findings.study import NO_SCORE_TOPIC, Findings, ScoredResult, index_by_model_name
from polyomic.findings.treatment import TreatmentLabels
from polyomic.formatting import format_count, join_words
from polyomic.messages import Message
from polyomic.report.conclusions import (
    describe_added_value,
    describe_score,
    describe_trial_markers,
    format_score_scope,
    get_primary_verdicts,
)
from polyomic.report.markers import (
    count_markers,
    count_withheld_features,
    describe_contrasts,
    describe_gene_sets,
    describe_marker_count,
    describe_power,
    describe_tests,
)
from polyomic.report.pathways import describe_pathway_markers
from polyomic.report.recommendations import list_recommendations, recommend_for_treatment
from polyomic.report.treatment import (
    describe_effects,
    describe_randomisation,
    describe_variation,
    format_tested_quantity,
    get_variation_verdict,
)

type Status = Literal["yes", "not shown", "confounded"]

_MAX_NAMED_MARKERS = 3
_CROSS_VALIDATION_NOTE = "Each sample was predicted by a model that had not seen it (cross-validation)."


@dataclass(frozen=True)
class ScoreAxis:
    """Scores on an axis that ends at 1, the perfect score."""

    #: `value`, `low` and `high`, indexed by label. The first row is the primary model's.
    rows: pd.DataFrame
    chance: float

    @property
    def lower_limit(self) -> float:
        """The lowest bound, rounded down to a multiple of 0.05, and kept from 0.05 to 0.5 below chance."""
        lowest = self.rows[["value", "low"]].min().min()
        return max(self.chance - 0.5, min(self.chance - 0.05, floor(20 * lowest) / 20))

    def format_position(self, score: float) -> str:
        """Return the position of `score` as a CSS percentage."""
        fraction = (score - self.lower_limit) / (1 - self.lower_limit)
        return f"{max(0, min(1, fraction)):.1%}"


@dataclass(frozen=True)
class ReportSummary:
    """The content of the template `summary.html`."""

    title: str
    question: str
    verdict: str
    status: Status
    #: None for a result without scores.
    axis: ScoreAxis | None
    #: What the verdict rests on: the metric, or else the tests.
    explanation: str
    key_results: list[str]
    recommendations: list[str]
    #: The assumptions that change the result, and that only the user can decide.
    open_questions: Sequence[str] = ()


def build_study_summary(study: Findings) -> ReportSummary:
    """Return the first screen of a study's report."""
    if not study.has_scores:
        return _build_marker_summary(study)
    summary = _build_score_summary(study)
    if not study.has_table("treatment"):
        return summary
    samples = index_by_model_name(study.scored_samples).loc[[study.headline]]
    treatment_summary = build_treatment_summary(study, samples, _format_features(study), describe_trial_markers(study))
    return replace(
        treatment_summary,
        title=study.settings["title"] or treatment_summary.title,
        explanation=f"{treatment_summary.explanation} {_CROSS_VALIDATION_NOTE}",
        key_results=[*treatment_summary.key_results, f"On prognosis: {summary.verdict}"],
        recommendations=summary.recommendations,
        open_questions=summary.open_questions,
    )


def _build_score_summary(study: Findings) -> ReportSummary:
    covariates = study.covariate_label
    samples = index_by_model_name(study.scored_samples).loc[[study.headline]]
    verdicts = get_primary_verdicts(study)
    status = combine_verdicts(verdicts)
    labels = {study.headline: "The omics"}
    if covariates:
        labels = {study.headline: f"The omics with {covariates}", "covariates": f"{covariates} alone"}
    objective = study.presentation.describe_objective(samples)
    adjustment = f", beyond {covariates} (covariates)" if covariates else ""

    is_on_added_value = bool(covariates) and verdicts[0] == "yes"
    scope = format_score_scope(study) if is_on_added_value else ""  # the verdict on the score states it itself
    scope_note = f" Scores are computed{scope}." if scope else ""

    key_results = [describe_added_value(study)] if covariates and not is_on_added_value else []
    if status == "yes":
        key_results += describe_clinical_performance(study)
    if study.markers is not None:
        key_results.append(" ".join([describe_marker_count(study), *_name_top_markers(study)]))
    if status != "confounded":
        key_results += [*describe_power(study), *describe_contrasts(study), *describe_pathway_markers(study)]
    if status == "yes" and study.has_table("panels"):
        key_results.append(_describe_panel(study))
    return ReportSummary(
        title=study.settings["title"]
        or f"{objective} by {_format_views(study)}, in {format_count(len(samples), 'sample')}",
        question=(
            f"{describe_cohort(study, samples)} We asked how well {_format_features(study)} predict that{adjustment}."
        ),
        verdict=describe_added_value(study) if is_on_added_value else describe_score(study),
        status=status,
        axis=ScoreAxis(study.primary.loc[list(labels)].rename(index=labels), study.primary_metric.chance_level),
        explanation=f"{explain_metric(study, samples)} {_CROSS_VALIDATION_NOTE}{scope_note}",
        key_results=key_results,
        recommendations=list_recommendations(study),
        open_questions=describe_open_assumptions(study.check.assumptions, study.markers),
    )


def build_treatment_summary(
    result: ScoredResult, samples: pd.DataFrame, source: str, marker_sentences: list[str]
) -> ReportSummary:
    """Return the first screen of a study or a validation with arms. The effect may vary with `source`."""
    labels = TreatmentLabels.from_result(result)
    n_control, n_treated = result.tables["treatment_effects"][["n_control", "n_treated"]].iloc[0]
    status = combine_verdicts([get_variation_verdict(result)])
    return ReportSummary(
        title=f"The effect of {labels.treated} against {labels.control}, in {n_control + n_treated:,} samples",
        question=(
            f"{describe_cohort(result, samples)} The arms are {labels.treated} ({n_treated:,}) and {labels.control} "
            f"({n_control:,}). We asked whether the treatment's effect on {format_tested_quantity(labels)} varies with "
            f"{source}."
        ),
        verdict=describe_variation(result),
        status=status,
        axis=None,
        explanation=describe_randomisation(result),
        key_results=[*describe_effects(result), *marker_sentences],
        recommendations=[recommend_for_treatment(result)],
    )


def _build_marker_summary(study: Findings) -> ReportSummary:
    """Return the first screen of a report without scores. With arms, its verdict is on the predictive markers."""
    settings = study.settings
    outcome = "survival" if settings["time"] else settings["outcome"]
    adjustment = f", adjusting for {study.covariate_label} (covariates)" if settings["covariates"] else ""
    verdict, key_results = describe_marker_count(study), _name_top_markers(study)
    has_discovery = count_markers(study) > 0
    if n_withheld := count_withheld_features(study):
        verdict += f" For {format_count(n_withheld, 'other feature')}, that depends on an assumption."
    if trial_sentences := describe_trial_markers(study):
        verdict, *key_results = *trial_sentences, *key_results
        has_discovery = study.contrast_summary.query("is_interaction")["n_significant"].any()
    return ReportSummary(
        title=settings["title"]
        or f"Markers of {outcome} in {_format_views(study)}, in {format_count(study.n_samples, 'sample')}",
        question=(
            f"{' '.join(study.get_notes('cohort'))} We asked which of {_format_features(study)} are associated with "
            f"it{adjustment}."
        ),
        verdict=verdict,
        status="yes" if has_discovery else "not shown",
        axis=None,
        explanation=Message(*(t"{text} " for text in (*describe_tests(study), *study.get_notes(NO_SCORE_TOPIC)))),
        key_results=[
            *key_results,
            *describe_power(study),
            *describe_contrasts(study),
            *describe_pathway_markers(study),
            *describe_gene_sets(study),
        ],
        recommendations=list_recommendations(study),
        open_questions=describe_open_assumptions(study.check.assumptions, study.markers),
    )


def _format_views(study: Findings) -> str:
    views = study.check.view_statistics.index
    return join_words(views) if len(views) <= MAX_LISTED_NAMES else f"{len(views)} omics tables"


def _format_features(study: Findings) -> str:
    return f"{format_count(study.n_features, 'omics measurement')} (features) of {_format_views(study)}"


def _name_top_markers(study: Findings) -> list[str]:
    """Return a sentence on the most significant markers, if there are any."""
    markers = study.tables["markers"].query("is_marker == True").nsmallest(_MAX_NAMED_MARKERS, "p_value")
    if markers.empty:
        return []
    names = markers["feature"]
    if "genes" in markers:
        names = names + (" (" + markers["genes"] + ")").fillna("")
    return [f"The most significant {'is' if len(names) == 1 else 'are'} {join_words(names)}."]


def combine_verdicts(verdicts: list[str]) -> Status:
    if set(verdicts) == {"yes"}:
        return "yes"
    return "confounded" if "confounded" in verdicts else "not shown"


def describe_cohort(result: ScoredResult, samples: pd.DataFrame) -> str:
    cohort_size = format_count(len(samples), "sample")
    if result.has_table("table_one"):
        subject_counts = result.tables["table_one"].query("characteristic == 'subjects'")["value"]
        if len(subject_counts):
            cohort_size += f" from {subject_counts.iloc[0]} subjects"
    text = result.presentation.describe_outcomes(samples, cohort_size)
    if "sampling_weight" in samples:
        text += " The samples are weighted, so the results are those of the population that they were drawn from."
    if "entry" in samples:
        text += " Each is at risk only from its entry, and risks run from the start of the time scale."
    return text


def explain_metric(result: ScoredResult, samples: pd.DataFrame) -> str:
    return f"The score, {result.primary_metric.title}, is {result.presentation.explain_primary_metric(samples)}."


def describe_clinical_performance(result: ScoredResult) -> Iterator[str]:
    """Yield the risk groups' event rates, or sensitivity and specificity, beside those of the covariates alone."""
    if not result.has_table("decisions"):
        return
    if result.has_table("risk_groups"):
        rates = result.tables["risk_groups"].pivot(index="model", columns="group", values="observed")
        rates = rates.reindex(columns=["high risk", "low risk"])
        prefix = f"By {result.horizon_label}, the event had occurred in"
        template = "{} of the high-risk group, and in {} of the low-risk group (cumulative incidence)."
    else:
        rates = result.tables["decisions"].pivot(index="model", columns="metric", values="value")
        rates = rates.reindex(columns=["sensitivity", "specificity"])
        prefix = f"As a test for {result.positive_class}, it finds"
        template = "{} of those who have it (sensitivity), and clears {} of those who do not (specificity)."
    percentages = {model: [f"{rate:.0%}" for rate in row] for model, row in rates.dropna().T.items()}
    if result.headline in percentages:
        text = f"{prefix} {template.format(*percentages[result.headline])}"
        if result.settings["covariates"] and "covariates" in percentages:
            text += f" Without the omics, that is {join_words(percentages['covariates'])}."
        yield text


def _describe_panel(study: Findings) -> str:
    """Return the panel's size and score, with the covariates and reference features that it also needs."""
    panel = study.tables["panels"].query("is_chosen").iloc[0]
    n_references = study.tables["panel_features"]["is_reference"].sum() if study.has_table("panel_features") else 0
    extra_inputs = list(study.settings["covariates"])
    if n_references:
        extra_inputs.append(f"{n_references} more for reference")
    clause = f", with {join_words(extra_inputs)}," if extra_inputs else ""
    return f"A panel of only {format_count(panel['size'], 'measurement')}{clause} scores about {panel['value']:.2f}."

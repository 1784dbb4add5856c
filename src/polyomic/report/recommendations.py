"""What to do next, derived from a study's verdicts, effect sizes and intervals."""

from collections.abc import Iterator

import pandas as pd

from polyomic.findings.labels import join_names
from polyomic.findings.study import Findings, ScoredResult
from polyomic.formatting import format_count, join_words
from polyomic.messages import Message, Setting
from polyomic.report.added_value import AddedValue, classify_gain, get_gain_limits
from polyomic.report.conclusions import (
    format_suspected_confounders,
    get_added_value,
    get_best_view,
    has_predictive_omics,
    is_better_than_chance,
    is_confounded,
)
from polyomic.report.markers import count_markers, count_withheld_features
from polyomic.report.tables import get_overall_gains, get_view_added_values, list_supported_views
from polyomic.report.treatment import get_variation_verdict, is_randomised

#: The next three are fractions of the range from chance to a perfect score.
#: An AUC of 0.7, below which Hosmer and Lemeshow (Applied Logistic Regression) do not call discrimination acceptable.
_MIN_USEFUL_SCORE = 0.4
#: An AUC's interval of over 0.2 spans more than two of their grades.
_MAX_INTERVAL_WIDTH = 0.4
#: A panel may lose 0.02 of AUC, which is well within the standard error of most studies' scores. A heuristic.
_MAX_PANEL_LOSS = 0.04
#: The half-width of a 95% interval, over the difference that it detects with 80% power: 1.96 / (1.96 + 0.84).
_HALF_WIDTH_AT_POWER = 0.7
#: By the code of a warning that may invalidate every result, what to do about it. `{}` is the warning's subject.
_WARNING_REMEDIES = {
    "row_shift": "correct the shifted sample IDs of {}",
    "feature_leakage": "check that no feature of {} was derived from the outcome (data leakage)",
    "covariate_leakage": "check that the covariate {} was not derived from the outcome (data leakage)",
    "technical_replicates": "check that the samples are biological replicates, and not technical ones",
}
_VALIDATION_ADVICE = "Test the model on patients from another centre (external validation), before any use in care."


def list_recommendations(findings: Findings) -> list[str]:
    """Return the next steps, starting with the most important. There is always at least one."""
    steps = list(_recommend_for_warnings(findings))
    if findings.has_table("treatment"):
        return [*steps, recommend_for_treatment(findings)]
    if not findings.has_scores:
        return [*steps, *_recommend_for_marker_search(findings)]
    if is_confounded(findings):
        return [*steps, _recommend_for_confounding(findings)]
    if not is_better_than_chance(findings):
        steps.append(_recommend_for_null_score(findings))
    elif findings.settings["covariates"]:
        steps.append(_recommend_for_added_value(findings, get_added_value(findings)))
    else:
        steps.append(_recommend_for_score(findings))
    if has_predictive_omics(findings):
        steps += _recommend_assays(findings)
    return [*steps, *_recommend_for_markers(findings)]


def recommend_for_treatment(result: ScoredResult) -> str:
    """Return the next step after a study or a validation with arms."""
    verdict = get_variation_verdict(result)
    if verdict == "confounded":
        return "Keep each subject's samples in one fold, and run the study again."
    if verdict != "yes":
        return "Do not choose a treatment by these measurements. A larger trial would tell more."
    if not isinstance(result, Findings) and is_randomised(result):
        return "Before any use in care, weigh the absolute changes under Treatment against harms and costs."
    return "Validate the predicted effect in a new randomised trial, before any use in care."


def _recommend_for_warnings(findings: Findings) -> Iterator[str]:
    remedies = dict.fromkeys(
        _WARNING_REMEDIES[issue.code].format(issue.subject)
        for issue in findings.check.warnings
        if issue.code in _WARNING_REMEDIES
    )
    if remedies:
        yield f"First {join_words(remedies)}. Every result depends on that."


def _recommend_for_confounding(findings: Findings) -> str:
    if any(issue.code == "subject_leakage" for issue in findings.check.warnings):
        return Message(
            t"Do not use the model. Give {Setting('folds', 5)}, which keeps each subject's samples in one fold, and "
            t"run the study again."
        )
    return (
        f"Do not use the model. Study samples in which the outcome is not associated with "
        f"{format_suspected_confounders(findings)} (a balanced design). More samples of this design will not help."
    )


def _recommend_for_null_score(findings: Findings) -> str:
    title, high = findings.primary_metric.title, findings.primary["high"][findings.headline]
    if high < _get_min_useful_score(findings):
        return (
            f"Do not use the model. Its {title} is at most {high:z.2f}, too low to be useful. "
            "Try other assays or another outcome before more samples."
        )
    return f"Do not use the model. Its {title} may still be as high as {high:.2f}. {_describe_larger_cohort(findings)}"


def _recommend_for_score(findings: Findings) -> str:
    """Return the next step for a model that beats chance, in a study without covariates."""
    metric = findings.primary_metric
    value, low, high = findings.primary.loc[[findings.headline], ["value", "low", "high"]].iloc[0]
    min_useful_score = _get_min_useful_score(findings)
    if high - low > _MAX_INTERVAL_WIDTH * (1 - metric.chance_level) and low < min_useful_score < high:
        return (
            f"Add samples before a validation: {metric.title} may lie anywhere from {low:z.2f} to {high:.2f}. "
            f"{_describe_larger_cohort(findings)}"
        )
    if value < min_useful_score:
        return (
            f"Do not use the model for single patients: its {metric.title} of {value:.2f} is weak. "
            "Use it to form hypotheses, and seek more informative assays."
        )
    return Message(t"{_VALIDATION_ADVICE} To learn whether it adds to clinical data, give {Setting('covariates')}.")


def _recommend_for_added_value(findings: Findings, added_value: AddedValue) -> str:
    covariates, gain = added_value.reference, f"{added_value.gain:+z.3f}"
    if added_value.verdict == "yes" and added_value.has_positive_interval:
        if added_value.size in ("moderate", "large"):
            return f"A gain of {gain} is worth pursuing. {_VALIDATION_ADVICE}"
        return (
            f"Weigh the assays' cost against a gain of only {gain}, which will change few decisions. "
            "Validate the model in another cohort only if that is worth it."
        )
    advice = f"For now, rely on {covariates}."
    if classify_gain(added_value.metric, added_value.high) in ("negligible", "small"):
        return f"{advice} The omics would add at most {added_value.high:+z.3f}, so more samples will change little."
    # An estimate near 0 would ask for an unlimited number of samples.
    target_gain = max(added_value.gain, get_gain_limits(added_value.metric)["small"] / 2)
    n_samples = _estimate_sample_count(
        findings, added_value.high - added_value.low, 2 * _HALF_WIDTH_AT_POWER * target_gain
    )
    if not n_samples > findings.n_samples:
        return f"{advice} Test the added value again in an independent cohort."
    return f"{advice} To confirm a gain of {target_gain:+.3f} takes about {n_samples:,.0f} such samples (80% power)."


def _recommend_assays(findings: Findings) -> Iterator[str]:
    """Yield the cheaper assay that would do, which is the panel or else one view, and the views that earn nothing."""
    title, score = findings.primary_metric.title, findings.primary["value"][findings.headline]
    kept_views = set()
    if (panel := _find_sufficient_panel(findings)) is not None:
        yield (
            f"In further work, measure the panel of {panel['size']} by a targeted assay: it does about as well as the "
            f"full model ({title} {panel['value']:.3f} against {score:.3f})."
        )
        if findings.has_table("panel_features"):
            kept_views = set(findings.tables["panel_features"]["view"])
    elif (view := _find_sufficient_view(findings)) is not None:
        yield (
            f"In further work, consider measuring only {view}: it does about as well as all the assays "
            f"({title} {findings.primary['value'][f'view:{view}']:.3f} against {score:.3f})."
        )
        return
    gains = {view: gain for view, gain in _find_redundant_views(findings).items() if view not in kept_views}
    if gains:
        yield (
            f"Consider leaving out {join_names(gains)}: no added value was shown, and the gain in {title} is at most "
            f"{max(gains.values()):+z.3f}."
        )


def _find_sufficient_panel(findings: Findings) -> pd.Series | None:
    """Return the chosen row of `panels`, if its verdicts hold and it scores about as well as the primary model."""
    if not findings.has_table("panels"):
        return None
    panel = findings.tables["panels"].query("is_chosen").iloc[0]
    loss = findings.primary["value"][findings.headline] - panel["value"]
    is_supported = panel["beats_chance"] == panel["beats_covariates"] == "yes"
    return panel if is_supported and loss <= _MAX_PANEL_LOSS * (1 - findings.primary_metric.chance_level) else None


def _find_sufficient_view(findings: Findings) -> str | None:
    """Return the best view, if no other was shown to add to it and their gain is at most small."""
    best_view = get_best_view(findings)
    if best_view not in list_supported_views(findings, "covariates"):
        return None
    max_gain = get_overall_gains(findings)["difference_high"][f"view:{best_view}"]
    is_sufficient = set(list_supported_views(findings, "other views")) <= {best_view}
    return best_view if is_sufficient and max_gain < get_gain_limits(findings.primary_metric)["small"] else None


def _find_redundant_views(findings: Findings) -> dict[str, float]:
    """Return the upper limit of the gain of each view that no test supports, and whose gain is at most small."""
    supported_views = {*list_supported_views(findings, "covariates"), *list_supported_views(findings, "other views")}
    max_gain = get_gain_limits(findings.primary_metric)["small"]
    return {
        view: added_value.high
        for view, added_value in get_view_added_values(findings, "covariates").items()
        if supported_views and view not in supported_views and added_value.high < max_gain
    }


def _recommend_for_marker_search(findings: Findings) -> Iterator[str]:
    if steps := list(_recommend_for_markers(findings)):
        yield from steps
    elif findings.contrast_summary["n_significant"].any():
        yield "Confirm the features under Contrasts in independent samples, by another assay."
    else:
        yield "Do not conclude that there is no effect. Smaller effects need more independent samples."


def _recommend_for_markers(findings: Findings) -> Iterator[str]:
    n_markers, n_withheld = count_markers(findings), count_withheld_features(findings)
    if n_withheld > n_markers:
        yield (
            f"Settle the open assumptions and run again: they decide {format_count(n_withheld, 'candidate marker')}."
        )
    elif n_markers:
        subject = "the marker" if n_markers == 1 else "the markers"
        yield f"Confirm {subject} in independent samples, by another assay. Association is not causation."


def _describe_larger_cohort(findings: Findings) -> str:
    metric = findings.primary_metric
    low, high = findings.primary.loc[[findings.headline], ["low", "high"]].iloc[0]
    half_width = min(_MAX_INTERVAL_WIDTH * (1 - metric.chance_level), high - low) / 4
    n_samples = _estimate_sample_count(findings, high - low, 2 * half_width)
    return f"About {n_samples:,.0f} such samples would narrow its confidence interval to ±{half_width:.2f}."


def _get_min_useful_score(findings: Findings) -> float:
    chance = findings.primary_metric.chance_level
    return chance + _MIN_USEFUL_SCORE * (1 - chance)


def _estimate_sample_count(findings: Findings, width: float, target_width: float) -> float:
    """Return the sample size, to two digits, that narrows an interval from `width` to `target_width` as 1/√n."""
    return float(f"{findings.n_samples * (width / target_width) ** 2:.2g}")

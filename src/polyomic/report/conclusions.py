"""A study's conclusions as sentences. A claim that was not shown is never stated to be false."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from polyomic.findings.assumptions import describe_open_assumptions
from polyomic.findings.labels import format_confounder_name, join_names
from polyomic.findings.study import NO_SCORE_TOPIC, Findings, index_by_model_name
from polyomic.formatting import format_count, join_words
from polyomic.registry import format_candidate_name
from polyomic.report.added_value import AddedValue
from polyomic.report.cells import format_differences, format_estimates, format_p_value, format_with_interval
from polyomic.report.clinical import describe_model_caveats, format_clinical_conclusions, format_subgroup_conclusions
from polyomic.report.integration import describe_integration
from polyomic.report.markers import (
    count_enriched_gene_sets,
    count_markers,
    count_withheld_features,
    describe_contrasts,
    describe_gene_sets,
    describe_marker_count,
    describe_power,
    describe_tests,
)
from polyomic.report.pathways import describe_pathway_markers
from polyomic.report.tables import get_overall_gains, get_stratified_scores, get_view_added_values, list_supported_views
from polyomic.report.treatment import (
    describe_effects,
    describe_predictive_markers,
    describe_variation,
    format_treatment_conclusions,
    has_arm_contrasts,
)
from polyomic.stats.multitest import MAX_Q_VALUE, SIGNIFICANCE_LEVEL

_MAX_LISTED_CONFOUNDERS = 3


def format_conclusions(findings: Findings) -> list[str]:
    """Return the conclusions that `Result.answers` and the report give, a sentence or two each."""
    if not findings.has_scores:
        return [
            *describe_trial_markers(findings),
            *findings.get_notes(NO_SCORE_TOPIC),
            *_describe_marker_search(findings),
            *describe_tests(findings),
        ]
    sentences = [*format_treatment_conclusions(findings), *describe_trial_markers(findings)]
    if findings.has_table("treatment"):
        sentences.append("The rest is about prognosis, with the arm as a covariate.")
    elif _is_null_result(findings):
        sentences.append("Nothing was found in the omics.")
    sentences += _describe_scores(findings)
    sentences += _describe_views(findings)
    sentences += _describe_sites(findings)
    sentences.append(_describe_final_model(findings))
    sentences += findings.get_notes("model file")
    if is_better_than_chance(findings):
        sentences += format_clinical_conclusions(findings)
    sentences += format_subgroup_conclusions(findings)
    sentences += _describe_marker_search(findings)
    sentences += _describe_learning_curve(findings)
    sentences += _describe_permutation_test(findings)
    sentences += _describe_failed_models(findings)
    return sentences


def format_brief_conclusions(findings: Findings) -> list[str]:
    """Return those sentences of `format_conclusions` that state the result or qualify it."""
    marker_count = [] if findings.markers is None else [describe_marker_count(findings)]
    if not findings.has_scores:
        details = [*describe_power(findings), *describe_contrasts(findings), *describe_gene_sets(findings)]
        return [*describe_trial_markers(findings), *findings.get_notes(NO_SCORE_TOPIC), *marker_count, *details]
    if findings.has_table("treatment"):
        sentences = [describe_variation(findings), *describe_effects(findings), *describe_trial_markers(findings)]
    else:
        sentences = [describe_score(findings), *filter(None, [describe_added_value(findings)]), *marker_count]
        if is_better_than_chance(findings):
            sentences += describe_model_caveats(findings)
    return [*sentences, *findings.get_notes("model file"), *_describe_failed_models(findings)]


def describe_score(findings: Findings) -> str:
    """Return the verdict against chance, with the primary model's score."""
    estimate = findings.primary.loc[[findings.headline], ["value", "low", "high"]].iloc[0].tolist()
    score = f"{findings.primary_metric.title} is {format_with_interval(estimate)}{format_score_scope(findings)}"
    cause = format_suspected_confounders(findings)
    return {
        "yes": f"The outcome is predicted better than chance: {score}.",
        "not shown": f"The outcome was not shown to be predicted better than chance: {score}.",
        "confounded": f"The result is confounded: {score}, but that cannot be told from {cause}.",
    }[get_primary_verdicts(findings)[0]]


def describe_added_value(findings: Findings) -> str:
    """Return the verdict on adding to the covariates, with the size of the gain. Without covariates, return ""."""
    if not findings.settings["covariates"]:
        return ""
    return get_added_value(findings).describe("The omics", format_suspected_confounders(findings))


def describe_panel_added_value(findings: Findings) -> str:
    """Return the chosen panel's verdict on adding to the covariates, with its gain. Without one, return ""."""
    panel = findings.tables["panels"].query("is_chosen").iloc[0]
    if not findings.settings["covariates"] or pd.isna(panel["beats_covariates"]):
        return ""
    added_value = AddedValue.from_row(findings, panel, panel["beats_covariates"], np.nan)
    return added_value.describe("The panel", format_suspected_confounders(findings), is_plural=False)


def get_added_value(findings: Findings) -> AddedValue:
    """Return the primary model's verdict against the covariates, and its gain over them."""
    tests = findings.tables["added_value"].iloc[0] if findings.has_table("added_value") else {}
    gain = get_overall_gains(findings).reindex(["covariates"]).iloc[0]
    return AddedValue.from_row(findings, gain, get_primary_verdicts(findings)[-1], tests.get("p_verdict", np.nan))


def get_best_view(findings: Findings) -> str | None:
    """Return the view with the highest score by itself, or None if fewer than two views have a score."""
    scores = findings.primary
    view_scores = scores["value"][scores["model"].str.startswith("view:")]
    return str(view_scores.idxmax()).removeprefix("view:") if view_scores.count() > 1 else None


def describe_trial_markers(findings: Findings) -> list[str]:
    """Return the sentences on predictive and prognostic markers, and what a search for markers alone leaves out."""
    if not has_arm_contrasts(findings) or is_confounded(findings):
        return []
    sentences = list(describe_predictive_markers(findings))
    if not findings.has_scores:
        sentences.append("The treatment's effect and the check of its randomisation need cross-validation, from `run`.")
    return sentences


def get_primary_verdicts(findings: Findings) -> list[str]:
    """Return the primary model's verdict against chance and, if there are covariates, its verdict against them."""
    columns = ["beats_chance", "beats_covariates"] if findings.settings["covariates"] else ["beats_chance"]
    return findings.primary.loc[[findings.headline], columns].iloc[0].tolist()


def is_better_than_chance(findings: Findings) -> bool:
    """Return whether the primary model was shown to beat chance."""
    return get_primary_verdicts(findings)[0] == "yes"


def has_predictive_omics(findings: Findings) -> bool:
    """Return whether the primary model was shown to beat both chance and any covariates."""
    return set(get_primary_verdicts(findings)) == {"yes"}


def is_confounded(findings: Findings) -> bool:
    """Return whether a verdict of the primary model fails only after adjusting for the confounders."""
    return findings.has_scores and "confounded" in get_primary_verdicts(findings)


def format_score_scope(findings: Findings) -> str:
    """Return the words, after a space, that say within which technical columns a score is. Without any, return ""."""
    columns = join_words(findings.standardised_columns)
    return f" {findings.presentation.describe_standardisation(columns)}" if columns else ""


def format_confounder_list(findings: Findings) -> str:
    """Return the display names of all confounders, as one phrase."""
    return join_words(map(format_confounder_name, findings.check.confounders))


def format_suspected_confounders(findings: Findings) -> str:
    """Return the likely causes of a confounded verdict, as one phrase."""
    names = join_words(map(format_confounder_name, _get_suspected_confounders(findings)))
    return names or "the subjects that the folds share"


def _get_suspected_confounders(findings: Findings) -> list[str]:
    """Return the confounders that are significantly associated with the outcome or, if none is, all of them."""
    confounders = findings.check.confounders
    return [name for name, is_significant in confounders.items() if is_significant] or list(confounders)


def _is_null_result(findings: Findings) -> bool:
    """Return whether markers were sought, and no model, view, marker or gene set showed anything."""
    return findings.markers is not None and not (
        has_predictive_omics(findings)
        or is_confounded(findings)
        or count_markers(findings)
        or count_withheld_features(findings)
        or count_enriched_gene_sets(findings)
        or findings.contrast_summary["n_significant"].any()
        or list_supported_views(findings, "covariates")
    )


def _describe_scores(findings: Findings) -> Iterator[str]:
    yield describe_score(findings)
    if findings.has_table("confounders") and (is_confounded(findings) or any(findings.check.confounders.values())):
        yield from _describe_stratified_scores(findings)
    if sentence := describe_added_value(findings):
        yield sentence


def _describe_stratified_scores(findings: Findings) -> Iterator[str]:
    names = [name for name in _get_suspected_confounders(findings) if name not in findings.standardised_columns]
    if not names:
        return
    scores = format_estimates(get_stratified_scores(findings).loc[names[:_MAX_LISTED_CONFOUNDERS]])
    phrases = [f"{score or 'undefined'} for {format_confounder_name(str(name))}" for name, score in scores.items()]
    yield f"Stratified by a confounder, {findings.primary_metric.title} is {join_words(phrases)}."


def _describe_views(findings: Findings) -> Iterator[str]:
    best_view = get_best_view(findings)
    if best_view is None or is_confounded(findings):
        return
    if list_supported_views(findings, "covariates"):
        yield _describe_view_verdicts(findings)
    gain = get_overall_gains(findings).loc[[f"view:{best_view}"], ["difference", "difference_low", "difference_high"]]
    verdict = "beats" if gain["difference_low"].item() > 0 else "was not shown to beat"
    yield (
        f"Combining views {verdict} the best single one, {best_view}: "
        f"the gain in {findings.primary_metric.title} is {format_with_interval(gain.iloc[0].tolist(), '+')}."
    )


def _describe_view_verdicts(findings: Findings) -> str:
    added_values = get_view_added_values(findings, "covariates")
    claim, phrases = "predict the outcome", list_supported_views(findings, "covariates")
    if findings.settings["covariates"]:
        claim = "add information to the covariates"
        phrases = [
            f"{view} (its gain of {added_values[view].gain:+z.3f} is {added_values[view].format_size()})"
            for view in phrases
        ]
    sentences = [f"Views that by themselves {claim}: {join_names(phrases)}."]
    for verdict, template in {
        "not shown": "That was not shown of {}.",
        "confounded": "It is confounded for {}.",
    }.items():
        if views := [view for view, added_value in added_values.items() if added_value.verdict == verdict]:
            sentences.append(template.format(join_names(views)))
    if views := list_supported_views(findings, "other views"):
        sentences.append(f"Information beyond all other views comes from {join_names(views)}.")
    else:
        sentences.append("None was shown to add to all the others.")
    return " ".join(sentences)


def _describe_sites(findings: Findings) -> Iterator[str]:
    if not findings.has_table("sites"):
        return
    sites = findings.tables["sites"]
    test = sites.iloc[0]  # every row repeats the test of heterogeneity
    n_unscored = sites["value"].isna().sum()
    text = f"Each of the {len(sites)} sites was predicted by a model trained on the others"
    text += f"; {n_unscored} are too small or uniform to score." if n_unscored else "."
    if pd.notna(test["p_differ"]):
        verdict = "differs" if test["p_differ"] < SIGNIFICANCE_LEVEL else "was not shown to differ"
        heterogeneity = f"I² = {test['i_squared']:.0%}, {format_p_value(test['p_differ'])}"
        text += f" {findings.primary_metric.title} {verdict} between them ({heterogeneity})."
    yield text


def _describe_final_model(findings: Findings) -> str:
    name = format_candidate_name(**findings.chosen)
    refusal = f"No {'prognostic ' if findings.has_table('treatment') else ''}model can be recommended."
    if is_confounded(findings):
        return f"{refusal} The final model, {name}, may have learned a confounder and not biology."
    if not is_better_than_chance(findings):
        return f"{refusal} The final model, {name}, was not shown to beat chance."
    if not has_predictive_omics(findings):
        return f"The final model is {name}. It was not shown to beat the covariates alone."
    if findings.headline != "selected":
        return f"The final model is {name}, the only one compared."
    has_significant_pair = (findings.select_primary_metric(findings.pairs)["p_holm"] < SIGNIFICANCE_LEVEL).any()
    caveat = "" if has_significant_pair else " No model was shown to beat another."
    return f"The final model is {name}, which inner cross-validation on all samples picks.{caveat}"


def _describe_marker_search(findings: Findings) -> Iterator[str]:
    yield from _describe_markers(findings)
    yield from describe_open_assumptions(findings.check.assumptions, findings.markers)
    if not is_confounded(findings):
        yield from describe_power(findings)
        yield from describe_contrasts(findings)
        yield from describe_pathway_markers(findings)
        yield from describe_gene_sets(findings)
        yield from describe_integration(findings)


def _describe_markers(findings: Findings) -> Iterator[str]:
    features = findings.markers
    if features is None:
        return
    yield describe_marker_count(findings)
    n_withheld = count_withheld_features(findings)
    if n_withheld and is_confounded(findings):
        yield (
            f"A confounded study claims no marker; depends_on in markers.csv lists "
            f"{format_count(n_withheld, 'candidate')}."
        )
    is_removed = (features["q_unadjusted"] < MAX_Q_VALUE) & (features["q_value"] >= MAX_Q_VALUE)
    n_confounded = (is_removed & features["depends_on"].isna()).sum()
    if findings.check.confounders and n_confounded > count_markers(findings):
        yield (
            f"Without any adjustment, {format_count(n_confounded, 'other feature')} would be "
            "significant (q_unadjusted in markers.csv)."
        )


def _describe_learning_curve(findings: Findings) -> Iterator[str]:
    if not findings.has_table("learning_curve"):
        return
    half_size = findings.tables["learning_curve"].query("share == 0.5")
    if len(half_size):
        is_rising = half_size["difference_low"].item() > 0
        verdict = "More samples should help" if is_rising else "Whether more samples would help is open"
        gain = format_differences(half_size).item()
        yield f"{verdict}: the last doubling of the training set moved {findings.primary_metric.title} by {gain}."
    sizes = findings.tables["validation_sizes"].set_index("width")["n_samples"].to_dict()
    yield f"A validation needs about {sizes[0.2]:,} such samples for an interval 0.2 wide, and {sizes[0.1]:,} for 0.1."


def _describe_permutation_test(findings: Findings) -> Iterator[str]:
    if not findings.has_table("permutation"):
        return
    test = findings.select_primary_metric(index_by_model_name(findings.tables["permutation"])).iloc[0]
    caveat = " Shuffling cannot tell biology from a confounder." if is_confounded(findings) else ""
    yield (
        f"Permutation test: on {test['n_permutations']:,} shuffled outcomes, {test.name} averaged "
        f"{test['chance_mean']:.3f} against its real {test['value']:.3f} ({format_p_value(test['p_value'])}).{caveat}"
    )


def _describe_failed_models(findings: Findings) -> Iterator[str]:
    names = index_by_model_name(findings.scores.query("status == 'failed'")).index.unique()
    if len(names):
        yield f"Failed, and so without scores: {', '.join(names)}. The notes give the cause."

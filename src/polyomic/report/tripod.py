"""The TRIPOD+AI checklist of a study or a validation, with the answers that its results give."""

from typing import NamedTuple

import pandas as pd

from polyomic.findings.labels import format_confounder_name
from polyomic.findings.participant_flow import format_size_range, get_stage_counts
from polyomic.findings.prediction import Predicted
from polyomic.findings.study import BaseResult, Findings, ScoredResult
from polyomic.findings.suppression import ALL_SAMPLES, QUARTILES
from polyomic.formatting import format_count, join_words
from polyomic.registry import METHODS, format_candidate_name
from polyomic.report import clinical, conclusions, methods
from polyomic.report.cells import format_estimates, format_p_value
from polyomic.report.tripod_items import CHECKLIST_ITEMS

CHECKLIST_DEFINITIONS = {
    "Item": "The item's number in TRIPOD+AI.",
    "Topic": "The item's topic.",
    "What to report": "A paraphrase of the item. Check the manuscript against the published wording.",
    "Status": "`Answered` by this analysis, `Partly answered`, left `For the authors`, or `Not applicable`.",
    "Answer": "What the analysis supplies, and what the authors have to add.",
}


class _Answer(NamedTuple):
    text: str
    #: What completes "Authors to add: …", if `text` is not the whole answer.
    remainder: str = ""


def build_checklist(result: BaseResult) -> pd.DataFrame | None:
    """Return a row for each item, or None if `result` neither develops nor validates a prediction model."""
    if isinstance(result, Findings) and result.has_scores:
        answers = _answer_shared_items(result) | _answer_development_items(result)
        excluded_scope, reason = "E", "It is for an external validation."
    elif isinstance(result, Predicted) and result.scores is not None and not result.is_apparent:
        answers = _answer_shared_items(result) | _answer_validation_items(result)
        excluded_scope, reason = "D", "It is for the model's development: see that study's checklist."
    else:
        return None
    rows = []
    for item in CHECKLIST_ITEMS:
        answer = answers.get(item.number)
        if item.scope == excluded_scope:
            status, text = "Not applicable", reason
        elif answer is None:
            status, text = "For the authors", ""
        elif answer.remainder:
            status, text = "Partly answered", f"{answer.text} Authors to add: {answer.remainder}."
        else:
            status, text = "Answered", answer.text
        rows.append((item.number, item.topic, item.request, status, text))
    return pd.DataFrame(rows, columns=list(CHECKLIST_DEFINITIONS))


def _answer_shared_items(result: ScoredResult) -> dict[str, _Answer]:
    settings = result.settings
    horizon = (
        f" The horizon is {result.horizon_label}." if settings["task"] == "survival" and settings["horizon"] else ""
    )
    competing = f" The value {settings['competing']} is a competing event." if settings["competing"] else ""
    plots = ["calibration plots", *(["ROC, precision-recall and decision curves"] * result.has_table("thresholds"))]
    answers = {
        "8a": _Answer(
            f"The outcome is {methods.format_outcome(result)}.{horizon}{competing}",
            "its clinical definition, rationale and assessment",
        ),
        "12e": _Answer(
            f"{methods.format_metrics(result)}, of which the first is primary, with 95% confidence intervals; "
            f"{'; '.join(plots)}. Any comparison of models is by paired differences on the same samples.",
            "why these suit the intended use",
        ),
        "23a": _describe_performance(result),
    }
    if result.has_table("participant_flow"):
        samples = methods.format_analysed_samples(result)
        answers["10"] = _Answer(
            f"All eligible data were analysed: {samples}.", "why that suffices, and any calculation"
        )
        answers["20a"] = _Answer(
            f"{methods.describe_flow(result)}{_describe_follow_up(result)} See the participant flow diagram.",
            "anyone excluded before the input files were made",
        )
    if result.has_table("table_one"):
        answers["20b"] = _Answer(
            "The table of cohort characteristics gives the covariates and each view's coverage by outcome.",
            "key dates, and the characteristics that were not covariates",
        )
    if result.has_table("treatment"):
        answers["6c"] = _Answer(
            f"The arms in the column {settings['treatment']} are compared, overall and by predicted benefit.",
            "the treatments themselves, and their allocation",
        )
    if result.has_table("subgroups"):
        columns = join_words(result.tables["subgroups"]["column"].unique())
        answers["14"] = _Answer(
            f"Performance and calibration were compared between the levels of {columns}.",
            "why these groups matter, and any other measure",
        )
    return answers


def _answer_development_items(findings: Findings) -> dict[str, _Answer]:
    settings = findings.settings
    outcome, resampling = methods.format_outcome(findings), methods.format_resampling(findings)
    covariates = join_words(settings["covariates"])
    model_names = findings.costs["model"].unique()
    models = join_words(METHODS[name].display_name if name in METHODS else name for name in model_names)
    selectors = [name for name in settings["select"] if name != "none"]
    selection = f" Feature selection ({join_words(selectors)}) was repeated in each training fold." if selectors else ""
    views = findings.check.views
    missing_values = join_words(f"{fraction} in {view}" for view, fraction in views["Missing values"].items())
    warnings = [issue.format_summary() for issue in findings.check.warnings]
    answers = {
        "1": _Answer(f"This is the development of a multivariable model that predicts {outcome}.", "the population"),
        "4": _Answer(f"Development and internal validation of a model that predicts {outcome}.", "the clinical aim"),
        "7": _Answer(
            "Every sample had the same quality control. Filtering, normalisation, imputation and standardisation "
            "were fitted within each training fold. The report's data check gives each view's steps.",
            "all processing before the input files",
        ),
        "9a": _Answer(
            "All features of the input files were candidates, except those that were constant or missing in over "
            f"{settings['max_missing']:.0%} of a training fold.{selection}",
            "why these assays and covariates, and any earlier filtering",
        ),
        "9b": _Answer(
            f"Views: {methods.format_views(findings)}. Covariates: {covariates or 'none'}.",
            "the assays, when the samples were taken, and any blinding",
        ),
        "11": _Answer(
            "Missing values were imputed once, from the training fold. Samples that lacked a view were kept, and "
            f"item 20a gives the exclusions. Among the samples with a view, the missing values were {missing_values}."
        ),
        "12a": _Answer(f"All samples served both to fit the final model and for {resampling}."),
        "12b": _Answer(
            "Each view was transformed according to its assay type, and standardised. The report's methods and data "
            "check give the transformations, and the functional form of any covariates."
        ),
        "12c": _Answer(
            f"Models: {models}. Hyperparameters were tuned on {methods.format_tuning_data(findings)}. Internal "
            f"validation was by {resampling}.",
            "why these types of model",
        ),
        "15": _Answer(findings.presentation.model_output + _describe_threshold(findings)),
        "16": _Answer("They do not differ: the validation is internal, on held-out folds of one cohort."),
        "18f": _Answer(
            f"The analysis used polyomic {settings['versions']['polyomic']}, which is open source. study.toml has the "
            "settings that repeat it.",
            "where study.toml and any other code are deposited",
        ),
        "22": _describe_model_files(findings),
        "26": _Answer(
            " ".join(["The validation is internal only.", *warnings]), "the other limitations, and their effects"
        ),
        "27a": _Answer(
            "polyomic predict imputes missing values, accepts a sample that lacks a view, flags one that is unlike the "
            "training set, and rejects a view on another scale.",
            "the laboratory's own quality criteria",
        ),
    }
    if findings.presentation.has_classes:
        exception = " MOGONET weights its classes equally." * ("mogonet" in model_names)
        population = "the weighted population" if settings.get("weights") else "this cohort"
        answers["13"] = _Answer(f"No class was resampled.{exception} Probabilities are calibrated to {population}.")
    else:
        answers["13"] = _Answer("No sample was resampled, and no correction for imbalance was used.")
    if findings.has_table("participant_flow"):
        n_samples = get_stage_counts(findings, "analysed").item()
        fold_sizes = get_stage_counts(findings, "fold")
        answers["21"] = _Answer(
            f"Final model and pooled evaluation: {methods.format_analysed_samples(findings)}. Each of "
            f"{len(fold_sizes)} folds held out {format_size_range(fold_sizes)} samples, and was fitted and tuned on "
            f"the other {format_size_range(n_samples - fold_sizes)}."
        )
    return answers | _describe_clusters(findings)


def _answer_validation_items(predicted: Predicted) -> dict[str, _Answer]:
    outcome = methods.format_outcome(predicted)
    n_training = format_count(predicted.about["n_samples"], "sample")
    updating = "The model was evaluated as it was developed."
    if "recalibrated_on" in predicted.about:
        updating = f"The model had been recalibrated on {format_count(predicted.about['recalibrated_on'], 'sample')}."
    confounders = join_words(map(format_confounder_name, predicted.confounders))
    answers = {
        "1": _Answer(f"This is the evaluation of a multivariable model that predicts {outcome}.", "the population"),
        "4": _Answer(f"External validation of a model that predicts {outcome}.", "the clinical aim"),
        "7": _Answer(
            "Every sample had the model's own preprocessing, and each view's scale was checked against training.",
            "all processing before the input files",
        ),
        "9b": _Answer(
            f"The features are the model's. Covariates: {join_words(predicted.settings['covariates']) or 'none'}.",
            "the assays, when the samples were taken, and any blinding",
        ),
        "11": _Answer(
            "Missing values and features were imputed as in development. Samples that lacked a view were kept, and "
            "item 20a gives the exclusions.",
            "the amount of missing data",
        ),
        "12f": _Answer(updating, "any recalibration to this cohort that you report"),
        "12g": _Answer(
            " ".join([f"polyomic predict applied the saved model {predicted.headline}.", *predicted.get_notes("scale")])
        ),
        "13": _Answer("No sample was resampled."),
        "16": _Answer(f"The model was developed on {n_training}.", "the differences in setting, criteria and assays"),
        "24": _Answer("No performance here is after a recalibration to this cohort.", "any updated model"),
    }
    if predicted.has_table("participant_flow"):
        samples = methods.format_analysed_samples(predicted)
        answers["21"] = _Answer(f"Development: {n_training}. Evaluation: {samples}.", "the events in development")
    if confounders:
        answers["26"] = _Answer(f"The outcome is associated with {confounders}.", "the other limitations")
    return answers


def _describe_performance(result: ScoredResult) -> _Answer:
    estimate = format_estimates(result.primary)[result.headline] or "undefined"
    if isinstance(result, Findings):
        scope = f"{conclusions.format_score_scope(result)}, by internal validation"
        is_confounded = conclusions.is_confounded(result)
    else:
        assert isinstance(result, Predicted)
        scope, is_confounded = ", in this cohort", result.get_scores()["beats_chance"].iloc[0] == "confounded"
    sentences = [f"{result.primary_metric.title} (95% CI) is {estimate}{scope}."]
    if is_confounded:
        sentences.append("The result is confounded.")
    sentences += ["The supplementary tables have every metric.", *clinical.format_subgroup_conclusions(result)]
    return _Answer(" ".join(sentences), "" if result.has_table("subgroups") else "the performance in key subgroups")


def _describe_follow_up(result: ScoredResult) -> str:
    """Return a sentence on the follow-up time from Table 1, with a leading space, or "" if that has none."""
    if not result.has_table("table_one"):
        return ""
    rows = result.tables["table_one"]
    is_time = (rows["characteristic"] == result.settings["time"]) & (rows["level"] == QUARTILES)
    values = rows["value"][is_time & (rows["group"] == ALL_SAMPLES) & ~rows["is_suppressed"]]
    return "".join(f" The median (quartiles) of {result.settings['time']} is {value}." for value in values)


def _describe_threshold(findings: Findings) -> str:
    if not findings.has_table("thresholds"):
        return ""
    return f" The threshold is {clinical.format_cutoff_rule(findings)}; no held-out sample helped to set it."


def _describe_model_files(findings: Findings) -> _Answer:
    chosen = format_candidate_name(**findings.chosen)
    saved = None if findings.saved is None else format_candidate_name(**findings.saved)
    sentences = [f"The final model is {chosen}."]
    if saved is not None:
        sentences.append(f"polyomic predict applies model.polyomic, which holds {'it' if saved == chosen else saved}.")
    if findings.has_table("signature"):
        sentences.append("The supplementary tables give the panel's formula.")
    return _Answer(" ".join(sentences), "where the model is deposited, and its terms of use")


def _describe_clusters(findings: Findings) -> dict[str, _Answer]:
    """Answer the items on heterogeneity, if sites were held out or technical columns were modelled."""
    sentences = []
    answers = {"23b": _Answer("It was not estimated by holding out sites.", "whether the cohort has several centres")}
    if columns := findings.standardised_columns:
        sentences.append(f"The levels of {join_words(columns)} were random effects, and performance is within them.")
    if findings.has_table("sites"):
        sentences.append("Each site was held out in turn, and heterogeneity was assessed by Cochran's test and I².")
        sites = findings.select_primary_metric(findings.tables["sites"]).dropna(subset="p_differ")
        if len(sites):
            p_value, i_squared = sites[["p_differ", "i_squared"]].iloc[0]
            answers["23b"] = _Answer(
                f"Between sites, I² of {findings.primary_metric.title} is {i_squared:.0%} ({format_p_value(p_value)})."
            )
    if sentences:
        answers["12d"] = _Answer(" ".join(sentences))
    return answers

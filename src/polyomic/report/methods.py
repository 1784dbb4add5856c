"""The phrases on a study's design, which its methods paragraph, checklist and flow diagram share."""

import pandas as pd

from polyomic.findings.exploration import Explored
from polyomic.findings.participant_flow import get_stage_counts
from polyomic.findings.study import BaseResult, Findings, ScoredResult
from polyomic.formatting import format_count, join_words


def format_views(findings: Findings | Explored) -> str:
    """Return a phrase such as "rna (2,000 features) and protein (150 features)"."""
    counts = findings.check.view_statistics["n_features"]
    phrase = join_words(f"{view} ({format_count(count, 'feature')})" for view, count in counts.items())
    cell_type = findings.settings.get("cell_type")
    if not cell_type:
        return phrase
    keys = [findings.settings["id"], *([] if cell_type.lower() == "none" else [cell_type])]
    return f"{phrase}, with cells aggregated to pseudobulks by {join_words(map(str, keys))}"


def format_outcome(result: ScoredResult) -> str:
    """Return the outcome's name, with its columns if it is a time to an event."""
    settings = result.settings
    if not settings["time"]:
        return settings["outcome"]
    name = f"survival beyond {result.format_time(time)}" if (time := settings["survival_groups"]) else "survival"
    entry = f", with delayed entry at {settings['entry']}" if settings.get("entry") else ""
    return f"{name} (the columns {settings['time']} and {settings['event']}{entry})"


def format_resampling(findings: Findings) -> str:
    """Return the outer cross-validation, as a phrase that completes "Performance was estimated by …"."""
    settings = findings.settings
    if findings.has_table("sites"):
        scheme = f"leave-one-site-out cross-validation over the column {settings['folds']}"
    elif isinstance(settings["folds"], str):
        scheme = f"cross-validation on the predefined folds of the column {settings['folds']}"
    else:
        repeats = f", repeated {settings['repeats']} times" if settings["repeats"] > 1 else ""
        scheme = f"stratified {settings['folds']}-fold cross-validation{repeats}"
    if grouping := format_grouping(findings):
        return f"{scheme}, with {grouping} kept in one fold"
    return scheme


def format_grouping(findings: Findings) -> str:
    """Return the samples that are not independent, as in "samples of the same subject", or "" if all are."""
    group = findings.settings["group"]
    if group and group.lower() != "none":
        return f"samples of the same {group}"
    return f"samples that {findings.check.subjects}" if findings.check.subjects else ""


def format_tuning_data(findings: Findings) -> str:
    """Return the samples on which hyperparameters are tuned."""
    if findings.settings["protocol"] == "holdout":
        return "a validation quarter of each training fold, on which classifiers were chosen by MCC"
    return "an inner cross-validation of each training fold"


def format_metrics(result: ScoredResult) -> str:
    """Return the titles of the task's metrics, starting with the primary one."""
    return join_words(metric.title for metric in result.metrics.values())


def format_analysed_samples(result: BaseResult) -> str:
    """Return a phrase such as "150 samples from 53 subjects (case: 70; control: 80)"."""
    phrase = format_count(get_stage_counts(result, "analysed").item(), "sample")
    for n_subjects in get_stage_counts(result, "subjects"):
        phrase += f" from {format_count(n_subjects, 'subject')}"
    group_sizes = get_stage_counts(result, "group")
    return f"{phrase} ({format_counts(group_sizes)})" if len(group_sizes) else phrase


def describe_flow(result: BaseResult) -> str:
    """Return the numbers of samples read, excluded and analysed, in a sentence or two."""
    exclusions = get_stage_counts(result, "excluded")
    analysed = f"The analysis has {format_analysed_samples(result)}."
    if exclusions.empty:
        return f"No sample was excluded. {analysed}"
    reasons = format_counts(exclusions)
    n_excluded = exclusions.sum()
    return (
        f"Of {format_count(get_stage_counts(result, 'read').item(), 'sample')} read, {n_excluded:,} "
        f"{'was' if n_excluded == 1 else 'were'} excluded ({reasons}). {analysed}"
    )


def format_counts(counts: pd.Series) -> str:
    """Return a phrase such as "case: 70; control: 80"."""
    return "; ".join(f"{label}: {count:,}" for label, count in counts.items())

"""What a patient's page says of the model: its validation status, its accuracy and the prevalence that it assumes."""

from collections.abc import Iterator

import pandas as pd

from polyomic.findings.prediction import Patient, Predicted
from polyomic.formatting import format_count
from polyomic.report.cells import format_estimates, format_intervals
from polyomic.report.clinical import get_metric_title

#: The metrics of a test at its cut-off, each with its meaning.
_TEST_METRICS = {
    "sensitivity": "cases that test positive",
    "specificity": "non-cases that test negative",
    "ppv": "positive results that are right",
    "npv": "negative results that are right",
}
_NO_EXTERNAL_VALIDATION = "Not validated externally."


def describe_validation_status(predicted: Predicted) -> tuple[str, str]:
    """Return the model's validation status as a short statement, and the sentence that explains it."""
    sample_count = format_count(len(predicted.scored_samples), "sample")
    match predicted.validation_verdict:
        case "yes":
            return "Validated externally.", f"It predicts this cohort of {sample_count} better than chance."
        case "not shown":
            return "Not confirmed externally.", f"In this cohort of {sample_count} it was not shown to beat chance."
        case "confounded":
            cause = predicted.confounder_label
            return _NO_EXTERNAL_VALIDATION, f"This cohort validates nothing: its outcome is confounded with {cause}."
    if "recalibrated_on" in predicted.about:
        cohort = f"the cohort of {predicted.about['recalibrated_on']:,} samples that it was then recalibrated to"
        match predicted.about.get("validation_verdict"):
            case "yes":
                return "Validated externally.", f"It beat chance in {cohort}. The new calibration is untested."
            case "not shown" | "confounded":
                return "Not confirmed externally.", f"Its validation failed in {cohort}."
        return _NO_EXTERNAL_VALIDATION, "The model was recalibrated, and its file records no test on new samples."
    if predicted.development_estimates.empty:
        return "Not validated.", "The model file records neither a cross-validation nor an external validation."
    return _NO_EXTERNAL_VALIDATION, "The model file records only internal cross-validation, which may be optimistic."


def describe_study_verdicts(predicted: Predicted) -> Iterator[str]:
    """Yield a warning if the study that fitted the model did not support it. Older model files do not say."""
    verdicts = predicted.about.get("study_verdicts", ["yes"])
    if "confounded" in verdicts:
        yield "The model's own study was confounded, so the prediction may reflect a batch or site and not biology."
    elif verdicts[0] != "yes":
        yield "In its own study, the model was not shown to predict better than chance."


def format_accuracy_table(predicted: Predicted) -> pd.DataFrame:
    """Return metrics × cohorts, indexed by each metric's title and meaning. It is empty if no accuracy is known.

    The cohorts are that of development and, if it validates the model, the predicted one.
    """
    estimates = {f"Cross-validation, {predicted.about['n_samples']:,} samples": predicted.development_estimates}
    if predicted.validation_verdict in ("yes", "not shown"):
        estimates[f"This cohort, {len(predicted.scored_samples):,} samples"] = predicted.validation_estimates
    columns = {}
    for title, rows in estimates.items():
        test_rows = rows.filter(list(_TEST_METRICS), axis=0)
        # Without a cut-off, the task's second metric, such as a regression error, replaces them.
        score_rows = rows.filter(list(predicted.metrics)[: 1 if len(test_rows) else 2], axis=0)
        if len(score_rows):
            columns[title] = dict(format_intervals(test_rows, ".0%")) | dict(format_estimates(score_rows))
    table = pd.DataFrame(columns).fillna("")
    labels = [(get_metric_title(predicted, name), _TEST_METRICS.get(name, "")) for name in table.index]
    return table.set_axis(pd.Index(labels, tupleize_cols=False))


def describe_prevalence(predicted: Predicted, patient: Patient) -> Iterator[str]:
    """Yield sentences on the population that the prediction assumes, and its value at any requested prevalence."""
    assumed = patient.mean_prediction
    cohort = predicted.reference_cohort_label
    if assumed is None:
        yield "The prediction assumes a population like the training cohort, which the model file does not describe."
        return
    mean = patient.format_value(assumed)
    if not patient.is_probability:
        yield f"The prediction assumes a population like the {cohort}, whose mean prediction is {mean}."
        return
    yield f"The prediction assumes a prevalence of about {mean}, the mean {patient.description} in the {cohort}."
    prevalence = predicted.settings["prevalence"]
    if prevalence is None:
        yield "Where the prevalence is lower, the true probability and the positive predictive value are lower too."
    else:
        # Bayes' theorem, with a likelihood ratio that does not depend on the prevalence.
        case_weight = patient.value * prevalence / assumed
        control_weight = (1 - patient.value) * (1 - prevalence) / (1 - assumed)
        probability = patient.format_value(case_weight / (case_weight + control_weight))
        yield f"At a prevalence of {100 * prevalence:g}%, this sample's probability would be {probability}."

"""The sentences and tables on a treatment's effect, which the reports of a study and of a validation share.

They speak of an effect, and not of a benefit, since a raised outcome may be a harm.
"""

from collections.abc import Iterator

import pandas as pd

from polyomic.findings.labels import format_probability, join_names
from polyomic.findings.prediction import Patient
from polyomic.findings.study import Findings, ScoredResult
from polyomic.findings.suppression import ALL_SAMPLES
from polyomic.findings.treatment import TreatmentLabels
from polyomic.formatting import format_count, join_words
from polyomic.report.cells import format_intervals, format_numbers, format_p_value, format_p_values, label_interval
from polyomic.report.markers import count_markers
from polyomic.stats.multitest import MAX_Q_VALUE, compute_holm_p_values

_EFFECT_COLUMNS = ["effect", "effect_low", "effect_high"]
_BENEFIT_COLUMNS = ["benefit", "benefit_low", "benefit_high"]


def get_variation_verdict(result: ScoredResult) -> str:
    """Return the verdict on `benefit_varies`."""
    return _get_test(result, "benefit_varies")["verdict"]


def is_randomised(result: ScoredResult) -> bool:
    """Return whether no test of `arm_balance` found a difference between the arms."""
    return not result.tables["arm_balance"]["is_imbalanced"].any()


def format_treatment_conclusions(result: ScoredResult) -> list[str]:
    """Return the sentences on the variation of the effect, its average and the randomisation, if there are arms."""
    if not result.has_table("treatment"):
        return []
    return [describe_variation(result), *describe_effects(result), describe_randomisation(result)]


def describe_variation(result: ScoredResult) -> str:
    """Return the verdict on `benefit_varies`, with its scale and what it is adjusted for."""
    labels = TreatmentLabels.from_result(result)
    test = _get_test(result, "benefit_varies")
    subject = f"The {'' if is_randomised(result) else 'apparent '}effect of {labels.treated} against {labels.control}"
    source = "the measurements" if isinstance(result, Findings) else "the model's prediction"
    covariates = list_other_covariates(result)
    scope = f"{source}{f', beyond {join_words(covariates)},' if covariates else ''} as {labels.effect_with_article}"
    p_value = format_p_value(test["p_value"])
    return {
        "yes": f"{subject} varies with {scope} ({p_value}).",
        "not shown": f"{subject} was not shown to vary with {scope} ({p_value}), which does not rule it out.",
        "confounded": f"{subject} seems to vary with {source}, but that may come from subjects that the folds share.",
    }[test["verdict"]]


def format_tested_quantity(labels: TreatmentLabels) -> str:
    """Return what `labels.effect` compares. A hazard ratio is over the whole follow-up, and not at the horizon."""
    return "the hazard of the event" if _is_hazard_ratio(labels) else labels.quantity


def describe_effects(result: ScoredResult) -> Iterator[str]:
    """Yield the effect in the outer thirds, if it was shown to vary, and the average effect."""
    labels = TreatmentLabels.from_result(result)
    rows = result.tables["treatment_effects"].set_index("group")
    effects = format_intervals(rows[_EFFECT_COLUMNS], ".3g").replace("", "undefined").map(label_interval)
    measure = f"{labels.effect} over the whole follow-up" if _is_hazard_ratio(labels) else labels.effect
    if get_variation_verdict(result) == "yes" and len(rows) > 1:
        highest, lowest = rows.index[-1], rows.index[1]
        yield (
            f"With the samples ranked by the predicted rise in {labels.quantity}, the {measure} is {effects[highest]} "
            f"in the {highest}, and {effects[lowest]} in the {lowest}."
        )
    test = _get_test(result, "average_effect")
    is_raised = (test["z"] > 0) != _is_hazard_ratio(labels)  # a positive z is a rise in survival
    if test["verdict"] != "yes":
        claim = "was not shown to change"
    elif is_randomised(result):
        claim = "raises" if is_raised else "lowers"
    else:
        claim = f"is associated with {'a rise' if is_raised else 'a fall'} in"
    text = (
        f"On average, {labels.treated} {claim} {format_tested_quantity(labels)} ({format_p_value(test['p_value'])}): "
        f"the adjusted {measure} is {effects[ALL_SAMPLES]}."
    )
    control, treated = rows.loc[[ALL_SAMPLES], ["observed_control", "observed_treated"]].iloc[0]
    if pd.notna(control) and pd.notna(treated):
        format_spec = ".0%" if labels.is_probability else ".3g"
        text += (
            f" {'Observed' if is_randomised(result) else 'With overlap weights'}, {labels.expected} is "
            f"{treated:{format_spec}} with {labels.treated} and {control:{format_spec}} with {labels.control}."
        )
    yield text


def describe_randomisation(result: ScoredResult) -> str:
    """Return whether the arms look randomised, and what follows if they do not."""
    balance = result.tables["arm_balance"]
    if is_randomised(result):
        return f"The arms look randomised: they were not shown to differ in {join_names(balance['subject'])}."
    return (
        f"The arms do not look randomised: they differ in {join_names(balance['subject'][balance['is_imbalanced']])}. "
        "Unmeasured causes may account for any effect."
    )


def list_predictive_markers(findings: Findings) -> pd.DataFrame:
    """Return the rows of `contrasts` whose interaction with the arm is significant, each feature once, by p-value."""
    rows = findings.tables["contrasts"]
    names = findings.contrast_summary.query("is_interaction").index
    rows = rows[rows["contrast"].isin(names) & (rows["q_value"] < MAX_Q_VALUE)]
    return rows.sort_values("p_value", kind="stable").drop_duplicates(["view", "feature"])


def has_arm_contrasts(findings: Findings) -> bool:
    """Return whether the study tested each feature's interaction with a treatment."""
    return bool(findings.settings.get("treatment")) and findings.has_table("contrasts")


def describe_predictive_markers(findings: Findings) -> Iterator[str]:
    """Yield a sentence on the features whose association differs between the arms, and one on the prognostic ones."""
    if not has_arm_contrasts(findings):
        return
    treatment = findings.settings["treatment"]
    predictive = list_predictive_markers(findings)
    if not findings.contrast_summary["is_interaction"].any():
        yield f"Predictive markers could not be tested: the arms in {treatment} have too few samples of each outcome."
    elif predictive.empty:
        yield f"No single feature was shown to be a predictive marker, whose effect differs by {treatment}."
    else:
        yield (
            f"Predictive markers, whose association with the outcome differs by {treatment} at FDR < {MAX_Q_VALUE}: "
            f"{join_names(predictive['feature'])}."
        )
    if n_markers := count_markers(findings):
        yield f"Over both arms, the data support {format_count(n_markers, 'prognostic marker')}."


def describe_patient_effect(result: ScoredResult, patient: Patient) -> Iterator[str]:
    """Yield a patient's expected outcome under each arm, if the model is a trial's."""
    prediction = patient.prediction
    if "benefit" not in prediction:
        return
    labels = TreatmentLabels.from_result(result)
    format_value = format_probability if labels.is_probability else "{:.3g}".format
    change = f"{abs(prediction['benefit']):.3g}"
    if labels.is_probability:
        change = f"{100 * abs(prediction['benefit']):.0f} percentage points"
    yield (
        f"With {labels.treated}, {labels.expected} is predicted to be {format_value(prediction['expected_treated'])}, "
        f"and with {labels.control} {format_value(prediction['expected_control'])}: {labels.quantity} is "
        f"{'higher' if prediction['benefit'] > 0 else 'lower'} by {change} with {labels.treated}."
    )


def list_other_covariates(result: ScoredResult) -> list[str]:
    """Return the covariates other than the arm."""
    return [name for name in result.settings["covariates"] if name != result.settings["treatment"]]


def format_effect_table(result: ScoredResult) -> pd.DataFrame:
    """Return the arms' sizes and outcomes, and the effects, in all samples and in each third."""
    labels = TreatmentLabels.from_result(result)
    rows = result.tables["treatment_effects"].set_index("group")
    level_format, change_format = (".0%", "+z.0%") if labels.is_probability else (".3g", "+z.3g")
    columns = {}
    for prefix, title, format_spec in (("n", "Samples", ",.0f"), ("observed", "Outcome", level_format)):
        columns[f"{title}, {labels.control}"] = format_numbers(rows[f"{prefix}_control"], format_spec)
        columns[f"{title}, {labels.treated}"] = format_numbers(rows[f"{prefix}_treated"], format_spec)
    # In survival, the outcome's columns are risks, whereas a positive benefit is a rise in survival.
    change = "change" if labels.expected == labels.quantity else "change in survival"
    columns[f"Predicted {change}"] = format_numbers(rows["predicted_benefit"], change_format)
    columns[f"Observed {change} (95% CI)"] = format_intervals(rows[_BENEFIT_COLUMNS], change_format)
    columns[f"Adjusted {labels.effect} (95% CI)"] = format_intervals(rows[_EFFECT_COLUMNS], ".3g")
    return pd.DataFrame(columns)


def format_balance_table(result: ScoredResult) -> pd.DataFrame:
    """Return the test of each covariate, each technical column and the omics against the arm."""
    rows = result.tables["arm_balance"].set_index("subject")
    holm_p_values = pd.Series(compute_holm_p_values(rows["p_value"].to_numpy()), rows.index)
    columns = {
        "Holm-adjusted p": format_p_values(holm_p_values),
        "Imbalanced at the 1% level": rows["is_imbalanced"].map({True: "yes", False: "no"}),
    }
    return pd.DataFrame(columns)


def _get_test(result: ScoredResult, question: str) -> pd.Series:
    table = result.tables["treatment"]
    return table[table["question"] == question].iloc[0]


def _is_hazard_ratio(labels: TreatmentLabels) -> bool:
    return labels.effect.endswith("hazard ratio")

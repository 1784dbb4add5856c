"""A study's tables for display: titled, rounded, and with intervals in brackets."""

import numpy as np
import pandas as pd

from polyomic.findings.issues import MIN_DISPLAYED_P_VALUE
from polyomic.findings.labels import format_confounder_name
from polyomic.findings.study import Findings, index_by_model_name
from polyomic.messages import Message, Setting
from polyomic.registry import format_candidate_name
from polyomic.report.added_value import AddedValue
from polyomic.report.cells import format_differences, format_estimates, format_numbers, format_p_value, format_p_values


def get_primary_model_gains(findings: Findings) -> pd.DataFrame:
    """Return the primary model's rows of `comparisons` in the primary metric, indexed by reference."""
    rows = index_by_model_name(findings.comparisons).loc[[findings.headline]]
    return findings.select_primary_metric(rows).set_index("reference")


def get_overall_gains(findings: Findings) -> pd.DataFrame:
    """Return the rows of `get_primary_model_gains` that are computed on all samples."""
    return get_primary_model_gains(findings).query("samples == 'all'")


def get_stratified_scores(findings: Findings) -> pd.DataFrame:
    """Return the primary model's score within the levels of each confounder, indexed by confounder."""
    return index_by_model_name(findings.tables["confounders"]).loc[[findings.headline]].set_index("confounder")


def select_view_tests(findings: Findings) -> pd.DataFrame:
    """Return the rows of `added_value` that test a single view."""
    rows = findings.tables["added_value"]
    return rows[rows["model"].str.startswith("view:")]


def get_view_added_values(findings: Findings, beyond: str) -> dict[str, AddedValue]:
    """Return what each view adds to `beyond`, which is "covariates" or "other views"."""
    return {
        str(view): AddedValue.from_row(findings, row, row["verdict"], row["p_verdict"])
        for view, row in _get_view_tests(findings, beyond).T.items()
    }


def list_supported_views(findings: Findings, beyond: str) -> list[str]:
    """Return the views that were shown to add to `beyond`."""
    return [
        view for view, added_value in get_view_added_values(findings, beyond).items() if added_value.verdict == "yes"
    ]


def _get_view_tests(findings: Findings, beyond: str) -> pd.DataFrame:
    """Return each view's row of `added_value` for `beyond`, indexed by view. Older results have no `p_verdict`."""
    if not findings.has_table("added_value"):
        return pd.DataFrame()
    rows = select_view_tests(findings)
    rows = rows[rows["beyond"] == beyond]
    return rows.assign(p_verdict=rows.get("p_verdict", np.nan)).set_axis(
        rows["model"].str.removeprefix("view:").tolist()
    )


def _format_verdicts(tests: pd.DataFrame) -> pd.Series:
    """Return each verdict with the p-value that decides it, as in "yes (p = 0.038)"."""
    p_values = tests["p_verdict"].map(lambda p_value: f" ({format_p_value(p_value)})" if pd.notna(p_value) else "")
    return tests["verdict"] + p_values


def format_overview_table(findings: Findings) -> pd.DataFrame:
    """Return each model's primary metric and its difference from the best reference, named as in `scores.csv`."""
    rows = findings.primary.rename(index={} if findings.settings["covariates"] else {"covariates": "base rate"})
    reference = rows["reference"].dropna().iloc[0]
    if reference not in rows.index:
        reference = "base rate"
    columns = {
        f"{findings.primary_metric.title} (95% CI)": format_estimates(rows),
        f"Gain over {reference}": format_differences(rows),
    }
    return pd.DataFrame(columns)


def format_score_table(findings: Findings) -> pd.DataFrame:
    """Return models × metrics."""
    rows = index_by_model_name(findings.scores.query("status == 'ok'"))
    columns = {
        metric.title: format_estimates(rows[rows["metric"] == name]) for name, metric in findings.metrics.items()
    }
    return pd.DataFrame(columns).rename(index=findings.format_model_label)


def format_pairwise_table(findings: Findings) -> pd.DataFrame:
    """Return the first model's gain over each of the others."""
    rows = findings.select_primary_metric(index_by_model_name(findings.pairs).loc[[findings.primary.index[0]]])
    rows = rows.set_axis(list(map(format_candidate_name, rows["rival"], rows["rival_selector"], strict=True)))
    columns = {
        "Difference (95% CI)": format_differences(rows),
        "Unadjusted p": format_p_values(rows["p_value"]),
        "Holm-adjusted p": format_p_values(rows["p_holm"]),
    }
    return pd.DataFrame(columns)


def format_verdict_table(findings: Findings) -> pd.DataFrame:
    """Return each model's score, verdicts and cost."""
    costs = index_by_model_name(findings.costs)
    rows = findings.primary.loc[costs.index]
    columns = {
        findings.primary_metric.title: format_numbers(rows["value"], ".3f"),
        "Beats chance": rows["beats_chance"],
    }
    if findings.settings["covariates"]:
        columns["Adds information to the covariates"] = rows["beats_covariates"]
    columns["Seconds per fold"] = format_numbers(costs["seconds"], ".1f")
    columns["Features per fold (mean)"] = format_numbers(costs["n_features"], ",.0f")
    return pd.DataFrame(columns)


def format_confounder_table(findings: Findings) -> pd.DataFrame:
    """Return each confounder's association with the outcome, and the primary model's score within its levels."""
    rows = get_stratified_scores(findings)
    scores = format_estimates(rows).mask(rows["value"].isna(), "no comparable pair in a stratum")
    columns = {
        "Strata": format_numbers(rows["n_levels"], ",.0f"),
        "Association with the outcome, p": format_p_values(rows["p_tie"].clip(lower=MIN_DISPLAYED_P_VALUE)),
        f"Stratified {findings.primary_metric.title} (95% CI)": scores,
    }
    return pd.DataFrame(columns).rename(index=format_confounder_name)


def format_assumption_table(assumptions: pd.DataFrame) -> pd.DataFrame:
    """Return each choice about a view or a column, with its source and the setting that states it."""
    table = assumptions.assign(
        setting=pd.Series([Message(Setting(name)) for name in assumptions["setting"]], assumptions.index, object),
        changes_result=assumptions["changes_result"].map({True: "yes", False: "no"}),
    )
    return table.set_index("subject").fillna("").rename(columns=lambda name: name.replace("_", " ").capitalize())


def format_reference_table(findings: Findings) -> pd.DataFrame:
    """Return each reference's score and number of markers, and the primary model's gain over it."""
    table = pd.DataFrame({"Gain, all samples": format_differences(get_overall_gains(findings))})
    table.insert(0, findings.primary_metric.title, format_estimates(findings.primary))
    subset_gains = get_primary_model_gains(findings).query("samples != 'all'")
    if len(subset_gains):
        table["Samples with the view"] = format_numbers(subset_gains["n_samples"], ",.0f")
        table["Gain, those samples"] = format_differences(subset_gains)
    if findings.markers is not None:
        marker_counts = findings.markers.groupby("view")["is_marker"].sum()
        table["Markers"] = format_numbers(marker_counts.add_prefix("view:"), ",.0f")
    return table.fillna("").rename(index=findings.format_model_label)


def format_view_test_table(findings: Findings) -> pd.DataFrame:
    """Return whether each view adds to the covariates, by how much, and whether it adds to the other views too."""
    marginal_tests = _get_view_tests(findings, "covariates")
    title = findings.primary_metric.title
    if findings.settings["covariates"]:
        added_values = get_view_added_values(findings, "covariates")
        columns = {
            "Adds information to the covariates": _format_verdicts(marginal_tests),
            f"Gain in {title} (95% CI)": format_differences(marginal_tests),
            "The gain is": pd.Series({view: added_value.format_size() for view, added_value in added_values.items()}),
        }
    else:
        columns = {
            "Beats chance": _format_verdicts(marginal_tests),
            f"Gain in {title} over the base rate (95% CI)": format_differences(marginal_tests),
        }
    if len(conditional_tests := _get_view_tests(findings, "other views")):
        columns["Adds information to the other views"] = _format_verdicts(conditional_tests)
    return pd.DataFrame(columns)


def format_view_gain_table(findings: Findings) -> pd.DataFrame:
    """Return each view's gain when added last, and averaged over all orders."""
    gains = findings.select_primary_metric(findings.tables["view_gains"]).set_index("view")
    return pd.DataFrame(
        {f"Added {order}": format_estimates(rows, "+") for order, rows in gains.groupby("added", sort=False)}
    )


def format_validation_size_table(findings: Findings) -> pd.DataFrame:
    """Return the sample size that a validation needs for each interval width."""
    sizes = findings.tables["validation_sizes"].set_index("width")["n_samples"]
    return format_numbers(sizes, ",.0f").to_frame("Samples")


def format_selector_table(findings: Findings) -> pd.DataFrame:
    """Return the number and quality of the features that each selector kept."""
    rows = findings.tables["selectors"].set_index("selector")
    columns = {
        "Features kept": format_numbers(rows["n_features"], ",.0f"),
        "Significant when held out": format_numbers(rows["share_significant"], ".0%"),
        "KL divergence of t-SNE": format_numbers(rows["kl_divergence"], ".2f"),
    }
    return pd.DataFrame(columns)

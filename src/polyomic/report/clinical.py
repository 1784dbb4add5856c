"""The sentences and tables on clinical use, which the reports of a study and of a validation share."""

from collections.abc import Iterator

import pandas as pd

from polyomic.findings.study import BaseResult, ScoredResult
from polyomic.report.cells import (
    format_estimates,
    format_intervals,
    format_numbers,
    format_p_value,
    format_p_values,
    label_interval,
)
from polyomic.stats.metrics import DECISION_METRICS
from polyomic.stats.metrics.thresholds import CutoffRule
from polyomic.stats.multitest import SIGNIFICANCE_LEVEL


def get_metric_title(result: ScoredResult, name: str) -> str:
    """Return the display name of a metric of the task, or of a decision metric."""
    return (result.metrics | DECISION_METRICS)[name].title


def get_primary_decision_metrics(result: ScoredResult) -> pd.DataFrame:
    """Return the primary model's rows of `decisions`, indexed by metric."""
    rows = result.tables["decisions"]
    return rows[rows["model"] == result.headline].set_index("metric")


def format_clinical_conclusions(result: ScoredResult) -> Iterator[str]:
    """Yield sentences on sensitivity and specificity, interval coverage and non-proportional hazards."""
    if not result.has_table("decisions"):
        return
    rows = get_primary_decision_metrics(result)
    percentages = format_intervals(rows[["value", "low", "high"]], ".0%").map(label_interval)
    if rows["value"].reindex(["sensitivity", "specificity"]).notna().all():
        yield (
            f"As a test for {result.presentation.test_condition}, at a cut-off of {rows['cutoff'].iloc[0]:.2g}, "
            f"its sensitivity is {percentages['sensitivity']} and its specificity {percentages['specificity']}."
        )
    if "coverage" in percentages:
        yield f"Its 90% prediction intervals cover {percentages['coverage']} of the outcomes."
    yield from _describe_non_proportional_hazards(result)


def describe_model_caveats(result: ScoredResult) -> Iterator[str]:
    """Yield a sentence on non-proportional hazards, and on each subgroup column whose levels were shown to differ."""
    yield from _describe_non_proportional_hazards(result)
    yield from (sentence for sentence, is_significant in _list_subgroup_conclusions(result) if is_significant)


def format_subgroup_conclusions(result: ScoredResult) -> list[str]:
    """Return a sentence for each subgroup column, with Bonferroni's adjustment over its metrics."""
    return [sentence for sentence, _ in _list_subgroup_conclusions(result)]


def format_cutoff_rule(result: ScoredResult) -> str:
    """Return the words that complete "The cut-off is …"."""
    return CutoffRule.from_setting(result.settings["cutoff"]).format_description()


def format_decision_table(result: ScoredResult) -> pd.DataFrame:
    """Return the cut-off and the decision metrics of the primary model, the panel and the covariates."""
    rows = result.tables["decisions"].set_index("metric")
    models = [
        name
        for name in rows["model"].unique()
        if name in (result.headline, "covariates") or name.startswith("panel of")
    ]
    table = pd.DataFrame({name: format_estimates(rows[rows["model"] == name]) for name in models})
    prevalence = f"a prevalence of {result.settings['prevalence'] or 0:g}"
    titles = {name: DECISION_METRICS[name].title.replace("the given prevalence", prevalence) for name in rows.index}
    table = table.reindex(list(titles)).rename(index=titles)
    cutoffs = format_numbers(rows.groupby("model")["cutoff"].first()[models].dropna(), ".3g")
    cutoff_row = cutoffs.to_frame("Cut-off").T.dropna(how="all")
    return pd.concat([cutoff_row, table]).fillna("").rename(columns=result.format_model_label)


def format_subgroup_table(result: ScoredResult) -> pd.DataFrame:
    """Return the size and the metrics of each level of each subgroup column."""
    rows = result.tables["subgroups"]
    rows = rows.set_axis(rows["column"] + ": " + rows["level"].astype(str))
    table = format_numbers(rows["n_samples"].groupby(level=0, sort=False).first(), ",.0f").to_frame("Samples")
    for metric, metric_rows in rows.groupby("metric", sort=False):
        table[get_metric_title(result, str(metric))] = format_estimates(metric_rows)
    return table.fillna("")


def format_heterogeneity_table(result: ScoredResult) -> pd.DataFrame:
    """Return subgroup columns × metrics: the adjusted p-values of the tests of heterogeneity."""
    p_values = _get_heterogeneity_p_values(result)
    return pd.DataFrame({title: format_p_values(column) for title, column in p_values.items()})


def format_cox_table(result: ScoredResult) -> pd.DataFrame:
    """Return each term's multivariable and univariable hazard ratio."""
    rows = result.tables["cox"].set_index("term")
    columns = {"Contrast": rows["contrast"]}
    for title, suffix in (("Multivariable", ""), ("Univariable", "_alone")):
        ratios = rows[[f"{name}{suffix}" for name in ("hazard_ratio", "low", "high")]]
        columns[f"{title} HR (95% CI)"] = format_intervals(ratios, ".3g")
        columns[f"{title} p"] = format_p_values(rows[f"p_value{suffix}"])
    return pd.DataFrame(columns)


def format_risk_group_table(result: ScoredResult) -> pd.DataFrame:
    """Return the size, and the predicted and observed event rate, of each of the primary model's risk groups."""
    rows = result.tables["risk_groups"]
    rows = rows[rows["model"] == result.headline].set_index("group")
    columns = {
        "Samples": format_numbers(rows["n_samples"], ",.0f"),
        "Events, whole follow-up": format_numbers(rows["n_events"], ",.0f"),
        f"Predicted risk by {result.horizon_label}": format_numbers(rows["predicted"], ".0%"),
        f"Observed risk by {result.horizon_label}": format_numbers(rows["observed"], ".0%"),
    }
    return pd.DataFrame(columns)


def format_table_one(result: BaseResult, name: str = "table_one") -> pd.DataFrame:
    """Return the long-format table `name` as characteristics × groups."""
    rows = result.tables[name].fillna("")
    row_labels = rows["characteristic"] + ", " + rows["level"]
    return rows["value"].groupby([row_labels, rows["group"]], sort=False).first().unstack(sort=False)


def _describe_non_proportional_hazards(result: ScoredResult) -> Iterator[str]:
    if not result.has_table("proportional_hazards"):
        return
    test = result.tables["proportional_hazards"].iloc[0]
    if test["p_value"] < SIGNIFICANCE_LEVEL:
        yield (
            f"The model's hazards are not proportional ({format_p_value(test['p_value'])}): the hazard ratio per "
            f"standard deviation of risk is {test['early_ratio']:.2f} until {result.format_time(test['split'])}, and "
            f"{test['late_ratio']:.2f} later. Check its calibration at {result.horizon_label}."
        )


def _list_subgroup_conclusions(result: ScoredResult) -> Iterator[tuple[str, bool]]:
    """Yield each subgroup column's sentence, and whether its levels were shown to differ."""
    if not result.has_table("subgroups"):
        return
    for column, p_values in _get_heterogeneity_p_values(result).T.items():
        if not p_values.count():
            yield f"The levels of {column} are too small to compare.", False
        elif p_values.min() < SIGNIFICANCE_LEVEL:
            yield f"{p_values.idxmin()} differs by {column} ({format_p_value(p_values.min())}).", True
        else:
            yield f"Neither {result.primary_metric.title} nor calibration was shown to differ by {column}.", False


def _get_heterogeneity_p_values(result: ScoredResult) -> pd.DataFrame:
    """Return subgroup columns × metrics: the p-values, with Bonferroni's adjustment over each column's metrics."""
    p_values = result.tables["subgroups"].groupby(["column", "metric"], sort=False)["p_differ"].first()
    p_values = (p_values * p_values.groupby("column").transform("count")).clip(upper=1)
    return p_values.unstack(sort=False).rename(columns=lambda name: get_metric_title(result, name))

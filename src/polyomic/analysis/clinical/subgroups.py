"""Performance within the levels of a sample column, and its heterogeneity between the levels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from polyomic.data.cohort import Cohort
from polyomic.data.column_names import is_categorical_header
from polyomic.data.covariates import MAX_COVARIATE_LEVELS, parse_categories
from polyomic.data.quantities import is_quantity_column, parse_quantities
from polyomic.exceptions import InputError
from polyomic.messages import Setting
from polyomic.stats.metrics import DECISION_METRICS
from polyomic.stats.metrics.scored_predictions import ScoredPredictions

#: A number with more distinct values is cut into tertiles. Heuristic: stages and grades have fewer.
_MAX_NUMERIC_LEVELS = 10
#: Heuristic: with fewer cases or events, the slope and intercept of a calibration line are nearly undetermined.
_MIN_CALIBRATION_CASES = 5
#: Of a metric or its standard error, summed in float64.
_ROUNDING_ERROR = 1e-12
_LEVEL_COLUMNS = ["level", "n_samples", "metric", "value", "low", "high", "weight"]


def assign_subgroups(cohort: Cohort, name: str) -> pd.Series:
    """Return each sample's level of the column `name` as a categorical. A continuous column is cut into tertiles."""
    column = cohort.get_column(name)
    roles = cohort.roles
    remedy = t"Remove it from {Setting('subgroups')}."
    if roles.is_outcome(name):
        raise InputError(
            t"Column {column.name!r} is the outcome, so it cannot make subgroups. {remedy}", code="invalid_setting"
        )
    labels = parse_categories(column)
    n_levels = labels.nunique()
    is_categorical = is_categorical_header(name) or name.casefold() in map(str.casefold, roles.categorical)
    if n_levels > _MAX_NUMERIC_LEVELS and is_quantity_column(column) and not is_categorical:
        return _cut_into_tertiles(parse_quantities(column))
    if n_levels == 0:
        raise InputError(
            t"Column {column.name!r} has no values, so it cannot make subgroups. {remedy}", code="insufficient_data"
        )
    if n_levels > MAX_COVARIATE_LEVELS:
        raise InputError(
            t"Column {column.name!r} has {n_levels:,} levels; the limit is {MAX_COVARIATE_LEVELS}. {remedy}",
            code="limit_exceeded",
        )
    return labels.astype("category")


def build_subgroup_table(scored: ScoredPredictions, cohort: Cohort, columns: Sequence[str]) -> pd.DataFrame:
    """Return the primary metric and the calibration within each level of each of `columns`."""
    if "fold" in scored.table:
        # A level has too few samples to compare them only within folds.
        scored = replace(scored, table=scored.table.assign(fold=0))
    tables = {name: score_by_level(scored, assign_subgroups(cohort, name), with_calibration=True) for name in columns}
    return pd.concat(tables, names=["column", None]).reset_index("column").reset_index(drop=True)


def score_by_level(scored: ScoredPredictions, levels: pd.Series, *, with_calibration: bool) -> pd.DataFrame:
    """Return a row for each level and metric, with its confidence interval.

    `levels` is categorical, with a value for each sample. `weight` is a level's fraction of the information, and
    `p_differ` and `i_squared` describe a metric's heterogeneity over the levels.
    """
    rows = []
    for level in levels.cat.categories:
        level_mask = (levels == level).to_numpy()
        for row in _score_level(scored.select_samples(level_mask), with_calibration=with_calibration):
            rows.append({"level": level, "n_samples": level_mask.sum()} | row)
    table = pd.DataFrame(rows, columns=[*_LEVEL_COLUMNS, "standard_error", "group_count"])
    heterogeneity = {metric: _compute_heterogeneity(metric_rows) for metric, metric_rows in table.groupby("metric")}
    table["weight"] /= table.drop_duplicates("level")["weight"].sum() or 1
    heterogeneity_table = pd.DataFrame.from_dict(heterogeneity, "index", columns=["p_differ", "i_squared"])
    return table[_LEVEL_COLUMNS].join(heterogeneity_table, on="metric")


def _cut_into_tertiles(values: pd.Series) -> pd.Series:
    """Bin `values`, and name each bin by its observed range. Ties can leave fewer than three bins."""
    cut_points = values.quantile([1 / 3, 2 / 3], interpolation="lower").to_numpy()
    ranges = values.groupby(np.searchsorted(cut_points, values.fillna(0))).agg(["min", "max"]).dropna()
    names = [f"{low:g} to {high:g}" for low, high in ranges.to_numpy()]
    return pd.cut(values, [-np.inf, *ranges["max"]], labels=names)


def _score_level(scored: ScoredPredictions, *, with_calibration: bool) -> Iterator[dict[str, object]]:
    """Yield a row for the primary metric of one level's predictions, and for its calibration if it has enough cases."""
    scorer = scored.scorer
    variance = scored.cluster_variance
    primary_statistic = scored.metric_statistics[scorer.primary_metric]
    statistics = {scorer.primary_metric: primary_statistic}
    if with_calibration and variance.count_effective_groups(primary_statistic) >= _MIN_CALIBRATION_CASES:
        statistics |= scorer.compute_calibration_metrics(scored.table)
    information = scorer.compute_fold_weight(scorer.get_outcome(scored.select_first_repeat().table))
    for metric, statistic in statistics.items():
        if metric == scorer.primary_metric:
            estimate = scored.estimate_metric()
        else:
            estimate = variance.estimate_metric(statistic, DECISION_METRICS[metric])
        yield {
            "metric": metric,
            **estimate.to_interval_columns(),
            "weight": information,
            "standard_error": variance.remove_inflation().compute_standard_error(statistic),
            "group_count": variance.count_effective_groups(statistic),
        }


def _compute_heterogeneity(levels: pd.DataFrame) -> tuple[float, float]:
    """Return the p-value of Cochran's Q, and Higgins and Thompson's I², from one metric's row for each level.

    The variances are estimates, so Q is referred to the F distribution. A level whose metric rests on one group has no
    standard error, and is left out.
    """
    levels = levels[levels["value"].notna() & (levels["weight"] > 0) & (levels["group_count"] > 1)]
    if len(levels) < 2:
        return np.nan, np.nan
    if np.ptp(levels["value"]) < _ROUNDING_ERROR:
        return 1.0, 0.0
    level_degrees_of_freedom = levels["group_count"] - 1
    variance = levels["standard_error"] ** 2 * levels["group_count"] / level_degrees_of_freedom
    if variance.max() < _ROUNDING_ERROR**2:
        return np.nan, np.nan
    # A small level can have a perfect score and no variance by chance, so the pooled variance is its floor.
    pooled_variance = np.average(variance * levels["weight"], weights=levels["weight"])
    precision = 1 / np.maximum(variance, pooled_variance / levels["weight"])
    q_statistic = precision @ (levels["value"] - np.average(levels["value"], weights=precision)) ** 2
    degrees_of_freedom = len(levels) - 1
    p_value = scipy.special.fdtrc(degrees_of_freedom, level_degrees_of_freedom.sum(), q_statistic / degrees_of_freedom)
    return float(p_value), 1 - degrees_of_freedom / max(q_statistic, degrees_of_freedom)

"""The sample columns and per-view quality metrics against which factors and subtypes are tested."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from polyomic.analysis.size_factors import build_normalised_view
from polyomic.data.cohort import Cohort
from polyomic.data.column_names import is_id_header, is_subject_header, is_technical_header
from polyomic.data.columns import to_text
from polyomic.data.covariates import MAX_COVARIATE_LEVELS, parse_categories, read_covariate
from polyomic.data.follow_up_time import list_outcome_columns
from polyomic.data.roles import Roles
from polyomic.data.view import View
from polyomic.exceptions import InputError
from polyomic.preprocessing.view_pipeline import ViewPipeline
from polyomic.stats.design import Design
from polyomic.stats.tasks.regression import RegressionTask

type ColumnCategory = Literal["clinical", "technical", "subject"]

#: In log2 units. Heuristic: totals that all lie within 7% of each other were normalised, and do not show depth.
_MIN_LOG_TOTAL_RANGE = 0.1


class SampleMetadata(NamedTuple):
    """The samples' columns, and the category of each."""

    #: Samples × columns, of floats or text.
    table: pd.DataFrame
    categories: dict[str, ColumnCategory]


def build_sample_metadata(cohort: Cohort, pipelines: Mapping[str, ViewPipeline], follow_up: Roles) -> SampleMetadata:
    """Parse the sample table, and add the quality metrics of each view in `pipelines`.

    The columns of `follow_up`, sample identifiers, constant columns and those without a unique name are left out.
    """
    categorical_names = {name.casefold() for name in cohort.roles.categorical}
    follow_up_columns = [*list_outcome_columns(None, follow_up.time, follow_up.event), follow_up.entry or ""]
    excluded_names = {"", "sample_id", *map(str.casefold, follow_up_columns)}
    unique_names = cohort.samples.columns.map(to_text).drop_duplicates(keep=False)
    columns: dict[str, pd.Series] = {}
    categories: dict[str, ColumnCategory] = {}
    for name in sorted(name for name in unique_names if name.casefold() not in excluded_names):
        values = _parse_column(name, cohort.get_column(name), categorical=name.casefold() in categorical_names)
        if not _is_sample_identifier(name, values):
            columns[name] = values
            categories[name] = _categorise_column(name, values, cohort)
    for view_name, pipeline in pipelines.items():
        quality_metrics = _compute_quality_metrics(cohort.views[view_name], pipeline).set_axis(cohort.sample_ids)
        # These are the names that the data check gives to the same confounders.
        columns |= {f"{metric}:{view_name}": values for metric, values in quality_metrics.items()}
    columns = {name: values for name, values in columns.items() if values.nunique() > 1}
    return SampleMetadata(
        pd.DataFrame(columns, cohort.sample_ids), {name: categories.get(name, "technical") for name in columns}
    )


def _parse_column(name: str, column: pd.Series, *, categorical: bool) -> pd.Series:
    """Parse `column` as a covariate or, if it is not a valid one, as its most frequent levels."""
    try:
        return read_covariate(name, column, categorical=categorical)[0]
    except InputError:
        # Examples are hundreds of cages, and batch codes that look like dates.
        labels = parse_categories(column)
        frequent_levels = labels.value_counts().sort_index().nlargest(MAX_COVARIATE_LEVELS).index
        return labels.where(labels.isin(frequent_levels), None)


def _is_sample_identifier(name: str, values: pd.Series) -> bool:
    return (values.dtype != float or is_id_header(name)) and values.dropna().is_unique


def _categorise_column(name: str, values: pd.Series, cohort: Cohort) -> ColumnCategory:
    if is_technical_header(name) or cohort.roles.is_batch(name):
        return "technical"
    matches_groups = np.array_equal(pd.factorize(values)[0], pd.factorize(cohort.groups)[0]) and not values.is_unique
    return "subject" if is_subject_header(name) or is_id_header(name) or matches_groups else "clinical"


def _compute_quality_metrics(view: View, pipeline: ViewPipeline) -> pd.DataFrame:
    """Return each sample's presence, its fractions of detected and of missing values, and its log depth."""
    table = pd.DataFrame({"absent": np.where(view.present_mask, "measured", "absent")}, dtype=object)
    n_present = view.present_mask.sum()
    if n_present < 2:
        return table
    # No feature is associated with a constant outcome, so the choice of reference features is not affected by one.
    null_design = Design.fit(RegressionTask(np.arange(2)), np.zeros((n_present, 1)), np.arange(n_present))
    normalised = build_normalised_view(view, pipeline, null_design)
    has_depth = normalised.log_total is not None and np.ptp(normalised.log_total) > _MIN_LOG_TOTAL_RANGE
    metrics = {
        "detected": 1 - normalised.undetected_mask.mean(axis=1),
        "gaps": np.isnan(normalised.values).mean(axis=1),
        "depth": normalised.log_depth if has_depth else None,
    }
    return table.join(pd.DataFrame(metrics, np.flatnonzero(view.present_mask), dtype=float).round(4))

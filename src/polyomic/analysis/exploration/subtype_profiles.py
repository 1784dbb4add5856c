"""The subtypes' defining features, and their comparison with the samples' columns and survival.

Subtype labels are numbered from 1, and 0 marks an unassigned sample.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import scipy

from polyomic.analysis.clinical.table_one import describe_columns
from polyomic.analysis.exploration.associations import build_association_table
from polyomic.analysis.exploration.follow_up import SurvivalData
from polyomic.analysis.exploration.metadata import SampleMetadata
from polyomic.data.identifiers import MIN_CELL_SIZE, is_identifier
from polyomic.data.view import View
from polyomic.findings.suppression import ALL_SAMPLES, TABLE_ONE_COLUMNS
from polyomic.stats.cox import CoxModel
from polyomic.stats.metrics.survival import compute_survival_curve
from polyomic.stats.survival import FollowUp
from polyomic.stats.tasks.survival import SurvivalTask

#: Both inside and outside a subtype. Heuristic: the noisy means of fewer samples would top the ranking.
_MIN_OBSERVED_SAMPLES = 5
#: A display limit.
_MAX_DEFINING_FEATURES = 20


def find_defining_features(labels: np.ndarray, views: Mapping[str, View]) -> pd.DataFrame:
    """Return each view's features whose mean differs most between a subtype and the others, in standard deviations.

    There are no p-values, since the subtypes were derived from these features.
    """
    tables = []
    for name, view in views.items():
        is_observed = np.repeat(view.present_mask[:, None], len(view.features), axis=1)
        if view.imputed_mask is not None:
            is_observed &= ~view.imputed_mask
        observed_values = view.values * is_observed
        for subtype in range(1, labels.max() + 1):
            indicators = np.array([labels == subtype, (labels != subtype) & (labels > 0)], np.float32)
            counts = indicators @ is_observed
            subtype_means, other_means = indicators @ observed_values / np.maximum(counts, 1)
            differences = pd.Series(subtype_means - other_means, view.features)
            differences = differences[counts.min(axis=0) >= _MIN_OBSERVED_SAMPLES]
            largest = differences[differences.abs().nlargest(_MAX_DEFINING_FEATURES).index]
            tables.append(
                pd.DataFrame(
                    {"subtype": subtype, "view": name, "feature": largest.index, "difference": largest.to_numpy(float)}
                )
            )
    table = pd.concat(tables, ignore_index=True)
    table = table.sort_values("difference", key=lambda column: -column.abs(), kind="stable")
    return table.sort_values("subtype", kind="stable", ignore_index=True)


def to_nullable_labels(labels: np.ndarray) -> pd.arrays.IntegerArray:
    """Return `labels` with a missing value for each unassigned sample."""
    return pd.arrays.IntegerArray(labels.astype(np.int64), labels == 0)


def compare_subtypes(
    labels: np.ndarray,
    metadata: SampleMetadata,
    groups: np.ndarray,
    subjects: np.ndarray,
    survival: SurvivalData | None,
) -> dict[str, pd.DataFrame]:
    """Return by name the tables that compare the subtypes with the metadata columns and with survival.

    `groups` has a code for each independent unit of the tests, and `subjects` one for each person.
    """
    subtypes = pd.Series(to_nullable_labels(labels), metadata.table.index, name="subtype")
    # One small subtype can coincide with a batch that explains little of the whole partition.
    indicators = pd.DataFrame({subtype: subtypes == subtype for subtype in np.unique(labels[labels > 0])})
    memberships = build_association_table(indicators, metadata, groups, None)
    tables = {
        "subtype_associations": build_association_table(subtypes.to_frame(), metadata, groups, survival).drop(
            columns="factor"
        ),
        "subtype_memberships": memberships.rename(columns={"factor": "subtype"}),
        "subtype_table": _build_subtype_table(labels, metadata, subjects),
    }
    if survival is not None and _list_followed_subtypes(labels, survival).size:
        tables["subtype_curves"] = _compute_survival_curves(labels, survival)
        tables["subtype_hazard_ratios"] = _estimate_hazard_ratios(labels, survival, groups)
    return tables


def _build_subtype_table(labels: np.ndarray, metadata: SampleMetadata, subjects: np.ndarray) -> pd.DataFrame:
    """Describe the metadata columns by subtype, in the form of Table 1. `subjects` has a code for each sample."""
    columns = {
        name: metadata.table[name]
        for name, category in metadata.categories.items()
        if category != "subject" and not is_identifier(name, metadata.table[name], subjects)
    }
    masks = {f"subtype {subtype}": labels == subtype for subtype in np.unique(labels[labels > 0])}
    tables = list(describe_columns(columns, {ALL_SAMPLES: labels > 0} | masks, subjects))
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=TABLE_ONE_COLUMNS)
    return table[table["group"] != ALL_SAMPLES]


def _list_followed_subtypes(labels: np.ndarray, survival: SurvivalData) -> np.ndarray:
    """Return the subtypes with follow-up of at least `MIN_CELL_SIZE` samples."""
    return np.flatnonzero(np.bincount(labels[survival.observed_mask])[1:] >= MIN_CELL_SIZE) + 1


def _compute_survival_curves(labels: np.ndarray, survival: SurvivalData) -> pd.DataFrame:
    """Return the Kaplan-Meier curve of each subtype that has enough follow-up."""
    subtypes = _list_followed_subtypes(labels, survival)
    labels = labels[survival.observed_mask]
    curves = (
        compute_survival_curve(
            FollowUp.from_outcome(survival.y[labels == subtype]), survival.select_weights(labels == subtype)
        ).assign(curve=f"subtype {subtype}")
        for subtype in subtypes
    )
    return pd.concat(curves, ignore_index=True)


def _estimate_hazard_ratios(labels: np.ndarray, survival: SurvivalData, groups: np.ndarray) -> pd.DataFrame:
    """Return each subtype's hazard ratio against the first, with a 95% interval, by unadjusted Cox regression.

    A subtype without enough follow-up, or without an event, is left out.
    """
    followed_subtypes = _list_followed_subtypes(labels, survival)
    labels = labels[survival.observed_mask]
    subtypes = np.intersect1d(followed_subtypes, labels[survival.y["event"]])
    if len(subtypes) < 2:
        return pd.DataFrame(columns=["subtype", "reference", "hazard_ratio", "low", "high"])
    is_included = np.isin(labels, subtypes)
    y = survival.y[is_included]
    indicators = (labels[is_included, None] == subtypes[1:]).astype(float)
    model = CoxModel.from_target(
        SurvivalTask(y).encode_target(y), indicators, survival.select_weights(is_included)
    ).fit()
    group_codes = np.unique(groups[survival.observed_mask][is_included], return_inverse=True)[1]
    margins = scipy.special.ndtri(0.975) * model.compute_standard_errors(group_codes)
    low, estimate, high = np.exp(model.coefficients + np.outer([-1, 0, 1], margins))
    return pd.DataFrame(
        {"subtype": subtypes[1:], "reference": subtypes[0], "hazard_ratio": estimate, "low": low, "high": high}
    )

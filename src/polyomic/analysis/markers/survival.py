"""Univariate prognostic statistics of the top markers: group comparisons, hazard ratios and survival curves.

The markers were selected on the same samples, so these p-values are descriptive and not confirmatory.
"""

import numpy as np
import pandas as pd

from polyomic.analysis.markers.log_ratios import estimate_log_ratios
from polyomic.stats.design import Design, compute_wald_degrees_of_freedom
from polyomic.stats.metrics.binary import compute_roc_points, count_case_control_pairs
from polyomic.stats.metrics.survival import SurvivalScorer, compute_survival_curve
from polyomic.stats.permutation_bound import bound_p_values
from polyomic.stats.rank_tests import run_rank_tests
from polyomic.stats.survival import FollowUp
from polyomic.stats.tasks.classification import ClassificationTask
from polyomic.stats.tasks.survival import SurvivalTask
from polyomic.stats.wald import compute_confidence_bounds, compute_wald_p_values, exponentiate_log_ratios


def compare_outcome_groups(values: pd.DataFrame, labels: np.ndarray, design: Design) -> pd.DataFrame:
    """Return each feature's outcome `group` that differs most from the rest, and its Mann-Whitney p-value.

    `values` is samples × features, and `labels` has each sample's outcome group. The test adjusts for the covariates
    and repeated subjects of `design`.
    """
    positive = design.task.positive
    if positive is None or str(positive) not in labels:
        positive = next((label for label in ("event", "upper half") if label in labels), None)
    # A task needs two classes, and the samples that have a view may all be in one group.
    task = ClassificationTask(labels if len(set(labels)) > 1 else np.append(labels, "other"), positive)
    design = Design.fit(
        task, task.encode_target(labels), design.groups, design.covariates, design.sampling_weights
    ).detect_pairing()
    p_values = run_rank_tests(values.to_numpy(np.float32), design).p_value
    tested_groups = task.classes[list(task.get_tested_outputs().values())]
    return pd.DataFrame(
        {"group": tested_groups[p_values.argmin(axis=0)], "mann_whitney_p": p_values.min(axis=0)}, values.columns
    )


def estimate_marker_hazard_ratios(values: pd.DataFrame, y: np.ndarray, design: Design) -> pd.DataFrame:
    """Return each feature's Cox hazard ratio with its interval and Wald test, and the log-rank test of a median split.

    `values` is samples × features, standardised, so a ratio is for one standard deviation. `y` is a survival outcome.
    Only the covariates, groups and weights of `design` are used, so its own outcome may be of any task.
    """
    task = SurvivalTask(y)
    design = Design.fit(task, task.encode_target(y), design.groups, design.covariates, design.sampling_weights)
    log_ratios, standard_errors = estimate_log_ratios(values.to_numpy(float), 0, design)
    degrees_of_freedom = compute_wald_degrees_of_freedom(design.unit_design.groups)
    log_bounds = compute_confidence_bounds(log_ratios, standard_errors, degrees_of_freedom)
    bounds = exponentiate_log_ratios(log_bounds)
    wald_p = compute_wald_p_values(log_ratios, standard_errors, degrees_of_freedom)
    is_upper_half = values.apply(lambda column: _split_at_median(column)[1]).astype(float).where(values.notna())
    return pd.DataFrame(bounds.T, values.columns, ["hazard_ratio", "low", "high"]).assign(
        cox_p=bound_p_values(wald_p, values.to_numpy(float), design.null_scores[:, 0], design.groups),
        logrank_p=run_rank_tests(is_upper_half.to_numpy(np.float32), design).p_value[0],
    )


def compute_marker_survival_curves(
    values: pd.DataFrame, y: np.ndarray, weights: np.ndarray | None = None
) -> pd.DataFrame:
    """Return the Kaplan-Meier curves below and above the median of each column of samples × (view, feature)."""
    tables = []
    for index, (view, feature) in enumerate(values.columns.tolist()):
        for name, half_mask in zip(("low", "high"), _split_at_median(values.iloc[:, index]), strict=True):
            if half_mask.any():
                half_weights = None if weights is None else weights[half_mask]
                curve = compute_survival_curve(FollowUp.from_outcome(y[half_mask]), half_weights)
                tables.append(pd.DataFrame({"view": view, "feature": feature, "curve": name, **curve}))
    return pd.concat(tables, ignore_index=True)


def compute_time_dependent_roc(
    risk: np.ndarray, y: np.ndarray, horizon: float, weights: np.ndarray | None = None
) -> pd.DataFrame:
    """Return the cumulative/dynamic ROC curve of `risk` at `horizon`, with inverse probability of censoring weights.

    The table is empty if there are no cases or no controls at the horizon. `weights` are sampling weights.
    """
    task = SurvivalTask(y)
    scorer = SurvivalScorer.from_outcome(task.fit_link(risk[:, None], task.encode_target(y)), y).reweight(y, weights)
    (case_weights,), (control_weights,) = scorer.compute_ipcw_weights(FollowUp.from_outcome(y), np.array([horizon]))
    if weights is not None:
        case_weights, control_weights = case_weights * weights, control_weights * weights
    if not (case_weights.any() and control_weights.any()):
        return pd.DataFrame(columns=["horizon", "auc", "x", "y"], dtype=float)
    concordant_pairs, all_pairs = count_case_control_pairs(risk, case_weights, control_weights).sum(axis=1)
    false_positive_rate, true_positive_rate = compute_roc_points(risk, case_weights, control_weights)
    return pd.DataFrame(
        {"horizon": horizon, "auc": concordant_pairs / all_pairs, "x": false_positive_rate, "y": true_positive_rate}
    )


def _split_at_median(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the lower and upper half. The median is in the lower half, unless it is the maximum."""
    median = column.median()
    is_upper = column > median if (column > median).any() else column >= median
    return (column.notna() & ~is_upper).to_numpy(), is_upper.to_numpy()

"""The data check: finding what would invalidate a study's scores, and grouping or adjusting for it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from polyomic.analysis.normalisation_choice import NormalisationChoice, choose_normalisation
from polyomic.analysis.qc.assumptions import (
    describe_grouping,
    list_column_assumptions,
    list_outcome_assumptions,
    list_view_assumptions,
    list_view_confounder_assumptions,
)
from polyomic.analysis.qc.confounders import Confounder, collect_confounders
from polyomic.analysis.qc.confounders.columns import assign_column_roles
from polyomic.analysis.qc.grouping import group_related_samples
from polyomic.analysis.qc.identity.check import check_identity
from polyomic.analysis.qc.identity.view_pca import ViewPCA
from polyomic.analysis.qc.sampling import describe_sampling_design, list_sampling_assumptions
from polyomic.arrays import centre_and_normalise_columns
from polyomic.data.cohort import Cohort, check_sample_limit
from polyomic.data.identifiers import check_model_columns
from polyomic.data.roles import Roles
from polyomic.data.view import View
from polyomic.findings.assumptions import build_assumption_table
from polyomic.findings.issues import Issue
from polyomic.findings.study import Check
from polyomic.formatting import format_count
from polyomic.notes import Note
from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.preprocessing.base_preprocessor import BasePreprocessor
from polyomic.preprocessing.choices import PreprocessingChoice
from polyomic.stats.design import Design
from polyomic.stats.splitting import assign_folds
from polyomic.stats.tasks import make_task
from polyomic.threads import limit_threads

#: A covariate is flagged if its cross-validated predictions correlate this much with the outcome. A heuristic: a lower
#: value would flag strong but legitimate predictors.
_COVARIATE_LEAKAGE_CORRELATION = 0.9
#: The same heuristic for a feature. It is stricter, as the correlation is the in-sample maximum over many features.
_FEATURE_LEAKAGE_CORRELATION = 0.97
#: With fewer samples, one of many features can reach that correlation by chance. A heuristic.
_MIN_LEAKAGE_CHECK_SAMPLES = 20
_N_LEAKAGE_FOLDS = 5


@dataclass(frozen=True)
class DataCheckResult[P: BasePreprocessor]:
    """The data check, and what a study takes from it.

    Attributes
    ----------
    cohort
        Sorted by sample ID, with repeated subjects and duplicates grouped.
    preprocessor
        Unfitted, with each view's assay type resolved.
    confounders
        What verdicts and markers are to be adjusted for.
    abundance_confounders
        The cell types' cell counts, which only the tests of each type's own features are adjusted for.
    normalisation
        By view, whether its tests remove the size factors. It is empty without an outcome.
    balanced_columns
        The design matrix of each technical column that is no confounder. It can still correlate two views.
    """

    check: Check
    cohort: Cohort
    preprocessor: P
    confounders: list[Confounder]
    abundance_confounders: list[Confounder]
    normalisation: dict[str, NormalisationChoice]
    balanced_columns: list[np.ndarray]


def check(cohort: Cohort, preprocessor: BasePreprocessor | None = None) -> Check:
    """Describe a cohort, and flag swaps, duplicates, repeated subjects, confounders and outcome leakage.

    Parameters
    ----------
    cohort : Cohort
        It needs no outcome.
    preprocessor : Preprocessor, optional
        To state the views' kinds.

    Returns
    -------
    Check
        With a record of each finding in `issues`, the text of the warnings in `flags`, a row for each view in `views`,
        one for each mismatched sample in `identity`, and one for each choice about the data in `assumptions`.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.check(cohort).views.index.tolist()
    ['metabolites', 'methylation', 'mrna', 'protein']
    """
    return run_data_check(cohort, preprocessor or BasePreprocessor()).check


@limit_threads()
def run_data_check[P: BasePreprocessor](cohort: Cohort, preprocessor: P) -> DataCheckResult[P]:
    """Preprocess all samples of `cohort`, and check them."""
    check_sample_limit(cohort)
    cohort = cohort.sort_by_id()
    choices = preprocessor.describe_choices(cohort)
    preprocessor = preprocessor.resolve_config(cohort)
    return run_data_check_on_prepared(cohort, preprocessor.fit_transform(cohort).views, preprocessor, choices)


def run_data_check_on_prepared[P: BasePreprocessor](
    cohort: Cohort, prepared: dict[str, View], preprocessor: P, choices: Sequence[PreprocessingChoice]
) -> DataCheckResult[P]:
    """Check a `cohort` that is sorted by ID, given the fitted `preprocessor`, its `choices` and its output."""
    design = None
    if cohort.y is not None:
        task = make_task(cohort.y, cohort.task, Roles(order=cohort.roles.order))
        design = Design.fit(task, task.encode_target(cohort.get_outcome()), cohort.groups, weights=cohort.weights)
    cohort, grouping_reason, grouping_issues = group_related_samples(cohort, prepared, design)
    check_model_columns(cohort)
    view_pcas = {
        name: ViewPCA.fit(replace(view, source_rows=cohort.views[name].source_rows)) for name, view in prepared.items()
    }
    identity = check_identity(cohort, view_pcas)
    issues = [*identity.warnings, *grouping_issues, *_check_singleton_batches(cohort)]

    description = format_count(len(cohort), "sample")
    labels = np.full(len(cohort), "sample")
    confounders, abundances, column_roles, normalisation = [], [], [], {}
    if design is not None:
        y = cohort.get_outcome()
        design = replace(design, groups=_encode_groups(cohort))
        description += f"; the outcome is {design.task.fit_null_link(y).describe_outcome(y)}"
        labels = design.task.assign_group_labels(y)
        pipelines = preprocessor.build_pipelines(cohort)
        for name, pipeline in pipelines.items():
            view = cohort.views[name]
            if view.present_mask.any():
                normalisation[name] = choose_normalisation(view, pipeline, design.take(view.present_mask))
        column_roles = assign_column_roles(cohort, design, prepared)
        confounders = collect_confounders(cohort, design, column_roles, pipelines, normalisation)
        abundances = [confounder for confounder in confounders if confounder.role == "abundance"]
        confounders = [confounder for confounder in confounders if confounder not in abundances]
        issues += _list_confounder_issues(confounders, design)
        issues += [*_check_covariate_leakage(cohort, design), *_check_feature_leakage(prepared, design)]
    issues.append(identity.coverage)

    presence = pd.DataFrame({name: cohort.views[name].present_mask for name in prepared}).astype(int)
    samples = pd.DataFrame({"sample_id": cohort.sample_ids, "outcome": labels})
    result = Check(
        view_statistics=pd.DataFrame(
            [_compute_view_statistics(cohort.views[name]) for name in prepared], index=list(prepared)
        ),
        overlap=presence.T @ presence,
        principal_components=pd.concat(
            [_build_pca_table(view_pca, samples.assign(view=name)) for name, view_pca in view_pcas.items()]
        ),
        identity=identity.table,
        assumptions=build_assumption_table(
            [
                *list_view_assumptions(choices, normalisation),
                *list_outcome_assumptions(cohort),
                *(() if design is None else list_sampling_assumptions(cohort, design.task)),
                describe_grouping(cohort, grouping_issues),
                *list_column_assumptions(column_roles),
                *list_view_confounder_assumptions([*confounders, *abundances]),
            ]
        ),
        labels=["sample"] if design is None else design.task.list_group_labels(cohort.get_outcome()),
        issues=issues,
        notes=[
            Note(f"{description}.", "cohort"),
            *cohort.notes,
            *(() if design is None else describe_sampling_design(cohort)),
            *(Note(text, "preprocessing") for text in preprocessor.notes_),
            *(issue.to_note() for issue in issues if issue.severity == "info"),
        ],
        flags=[issue.to_note() for issue in issues if issue.severity == "warning"],
        subjects=grouping_reason,
        confounders={confounder.name: confounder.is_significant for confounder in confounders},
    )
    balanced_columns = [role.balanced_columns for role in column_roles if role.balanced_columns is not None]
    return DataCheckResult(
        result, cohort, replace(preprocessor), confounders, abundances, normalisation, balanced_columns
    )


def _encode_groups(cohort: Cohort) -> np.ndarray:
    return np.unique(cohort.groups, return_inverse=True)[1]


def _list_confounder_issues(confounders: Sequence[Confounder], design: Design) -> list[Issue]:
    """Return an issue for each decided confounder and each detection rate, and one for all undecided columns."""
    issues = [
        _make_confounder_issue(confounder, design)
        for confounder in confounders
        if confounder.is_detection or not confounder.is_undecided
    ]
    if columns := [confounder for confounder in confounders if confounder.is_undecided and confounder.view is None]:
        severity = "warning" if any(column.is_significant for column in columns) else "info"
        details = {"columns": [column.name for column in columns]}
        issues.append(Issue("undecided_columns", severity, action="adjusted", setting="confounders", details=details))
    return issues


def _make_confounder_issue(confounder: Confounder, design: Design) -> Issue:
    is_separable = not confounder.is_significant or design.adjust_for([confounder.columns]).is_testable.any()
    return Issue(
        "confounder",
        "warning" if confounder.is_significant else "info",
        subject=confounder.name,
        statistics={"p_value": float(confounder.reported_p_value)},
        action="adjusted",
        setting="confounders",
        details={"is_separable": bool(is_separable)},
    )


def _check_singleton_batches(cohort: Cohort) -> Iterator[Issue]:
    """Yield an issue for each view with a batch of one group, which training lacks when that group is held out."""
    for view in cohort.batches.columns:
        batches = cohort.batches[view]
        n_groups_in_batch = pd.Series(cohort.groups, index=batches.index).groupby(batches).transform("nunique")
        # A sample without a batch has a missing count, and is included.
        n_samples = np.count_nonzero(~(n_groups_in_batch > 1) & cohort.views[view].present_mask)
        if n_samples:
            statistics = {"n_samples": int(n_samples)}
            yield Issue("singleton_batch", "info", subject=view, statistics=statistics, setting="batch")


def _check_covariate_leakage(cohort: Cohort, design: Design) -> Iterator[Issue]:
    """Yield an issue for each covariate that predicts the outcome almost exactly, in cross-validation."""
    strata = design.task.assign_strata(cohort.get_outcome())
    fold_ids = assign_folds(strata, cohort.groups, _N_LEAKAGE_FOLDS, np.random.default_rng(0))
    if not fold_ids.any():
        return
    outcome = design.task.select_outcome_columns(design.target)
    target = centre_and_normalise_columns(outcome)
    for name in cohort.covariates.columns:
        linear_encoder = CovariateNode.fit(cohort.covariates[[name]]).scale_hinge_terms(0)
        X = linear_encoder.build_design_matrix(cohort.covariates)
        predictions = _predict_held_out_by_ridge(X, outcome, fold_ids)
        correlation = (centre_and_normalise_columns(predictions) * target).sum(axis=0).max()
        if correlation >= _COVARIATE_LEAKAGE_CORRELATION:
            statistics = {"correlation": float(correlation)}
            yield Issue("covariate_leakage", "warning", subject=name, statistics=statistics, setting="covariates")


def _predict_held_out_by_ridge(X: np.ndarray, target: np.ndarray, fold_ids: np.ndarray) -> np.ndarray:
    """Return each fold's predictions by a ridge regression on the other folds, with an intercept and a penalty of 1."""
    predictions = np.empty(target.shape)
    for fold_id in np.unique(fold_ids):
        train_mask = fold_ids != fold_id
        centred = X - X[train_mask].mean(axis=0)
        X_train = centred[train_mask]
        weights = np.linalg.solve(X_train.T @ X_train + np.eye(X.shape[1]), X_train.T @ target[train_mask])
        predictions[~train_mask] = centred[~train_mask] @ weights + target[train_mask].mean(axis=0)
    return predictions


def _check_feature_leakage(views: Mapping[str, View], design: Design) -> Iterator[Issue]:
    """Yield an issue for each view with features that correlate almost perfectly with the outcome."""
    for name, view in views.items():
        if view.present_mask.sum() < _MIN_LEAKAGE_CHECK_SAMPLES:
            continue
        target = centre_and_normalise_columns(design.task.select_outcome_columns(design.target[view.present_mask]))
        correlations = np.abs(target.T @ centre_and_normalise_columns(view.values[view.present_mask])).max(axis=0)
        is_leaking = correlations >= _FEATURE_LEAKAGE_CORRELATION
        if is_leaking.any():
            yield Issue(
                "feature_leakage",
                "warning",
                subject=name,
                statistics={"correlation": float(correlations[is_leaking].max())},
                details={"features": view.features[is_leaking].tolist()},
            )


def _compute_view_statistics(view: View) -> dict[str, float]:
    """Return a row of `Check.view_statistics`. The fractions are over the samples that have the view."""
    n_samples = int(view.present_mask.sum())
    n_cells = max(1, n_samples * len(view.features))
    is_present = view.present_mask[:, None]
    n_undetected = 0 if view.undetected_mask is None else view.undetected_mask.sum(where=is_present)
    return {
        "n_samples": n_samples,
        "n_features": len(view.features),
        "missing_fraction": (np.isnan(view.values).sum(where=is_present) - n_undetected) / n_cells,
        "zero_fraction": ((view.values == 0).sum(where=is_present) + n_undetected) / n_cells,
    }


def _build_pca_table(view_pca: ViewPCA, samples: pd.DataFrame) -> pd.DataFrame:
    """Return `samples` with their first two principal components, or no rows if the view has fewer."""
    if len(view_pca.explained_variance_ratio) < 2:
        return samples[:0].assign(x=0.0, y=0.0, x_r2=0.0, y_r2=0.0)
    x, y = (view_pca.components * view_pca.standard_deviations)[view_pca.present_mask, :2].T.astype(float).round(3)
    x_r2, y_r2 = view_pca.explained_variance_ratio[:2].astype(float).round(4)
    return samples[view_pca.present_mask].assign(x=x, y=y, x_r2=x_r2, y_r2=y_r2)

"""The models that carry an exploration to another cohort: the classifier of its subtypes, and its factors."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax

from polyomic.data.cohort import Cohort
from polyomic.data.identifiers import MIN_CELL_SIZE
from polyomic.data.roles import Roles
from polyomic.events import check_cancellation
from polyomic.models.core.training_set import TrainingSet
from polyomic.models.linear import Linear
from polyomic.parameters import serialise_estimator
from polyomic.predictor.fingerprints import Fingerprints
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.linear import LinearNode, VoteNode, build_constant_node, fuse_linear_nodes
from polyomic.predictor.nodes.preprocessing import ImputationMethod, ViewTransform
from polyomic.predictor.predictor import Predictor
from polyomic.predictor.training_summary import (
    TrainingSummary,
    ViewProfile,
    compute_score_quantiles,
    transform_feature_subsample,
)
from polyomic.preprocessing.preprocessor import Preprocessor
from polyomic.stats.tasks.links import Link, RegressionLink

#: Limits the time of a fit, which is cubic in the samples if the views are wide.
_MAX_CLASSIFIER_SAMPLES = 3000
#: The L2 penalty of the views' log weights. Heuristic: it equals a standard normal prior.
_LOG_WEIGHT_PENALTY = 1.0


class SubtypeClassifier(NamedTuple):
    """A classifier of the subtypes, with its cross-validated agreement with them."""

    predictor: Predictor
    #: `view`, `n_samples` and `agreement`: first with all views, where `view` is missing, then with each view alone.
    agreement_by_view: pd.DataFrame
    #: With all views, by subtype.
    agreement_by_subtype: pd.Series


def fit_subtype_classifier(
    cohort: Cohort, labels: np.ndarray, views: Sequence[str], preprocessor: Preprocessor, seed: int
) -> SubtypeClassifier | None:
    """Fit `Linear` to each of `views` by itself, and pool the log odds of the views that a sample has.

    One model of all views would leave a cohort with fewer views to the intercept, and so to the largest subtype.
    `cohort` is sorted by ID, and its `labels` are 0 where there is no subtype. A subtype of fewer than `MIN_CELL_SIZE`
    subjects is left out, since its weights would disclose their values. Without two others, return None.
    """
    rows = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(labels))[:_MAX_CLASSIFIER_SAMPLES])
    subject_counts = pd.Series(cohort.groups[rows]).groupby(labels[rows]).nunique()
    subtypes = subject_counts.index[subject_counts >= MIN_CELL_SIZE]
    if len(subtypes) < 2:
        return None
    rows = rows[np.isin(labels[rows], subtypes)]
    training_cohort = copy.copy(cohort[rows])
    training_cohort.covariates = training_cohort.covariates[[]]
    training_cohort.weights = None
    training_cohort.roles = Roles(group=cohort.roles.group, batch=cohort.roles.batch)
    # Imputation from nearest neighbours would store the training samples.
    impute: dict[str, ImputationMethod] = {
        view: "mean" if method == "knn" else method for view, method in (preprocessor.impute or {}).items()
    }
    preprocessor = replace(preprocessor, impute=impute)
    # The classifier has to reproduce the subtypes even where they follow a site, so it has no nuisance terms.
    data = TrainingSet(
        training_cohort,
        labels[rows],
        task="classification",
        preprocessor=preprocessor,
        random_state=seed,
        nuisance_columns=(),
    )
    views = [view for view in views if view in data.blocks and data.blocks[view].has_nonzero_values]
    log_prior = np.log(data.target.mean(axis=0)).astype(np.float32)
    identity = np.eye(len(subtypes), dtype=np.float32)
    view_nodes: list[Node] = []
    held_out_evidence = []
    for view in views:
        check_cancellation()
        fit = Linear().fit_calibrated(data.select_views([view]))
        view_nodes.append(fuse_linear_nodes(LinearNode.from_weights({fit.score_node: identity}, -log_prior)))
        held_out_evidence.append(fit.held_out_scores - log_prior)
    present_masks = training_cohort.view_mask[views].to_numpy().T
    evidence = np.array(held_out_evidence) * present_masks[:, :, None]

    view_weights, sum_fraction, held_out_scores = _fit_pooling(evidence, present_masks, log_prior, data.target)
    mean_node = VoteNode(tuple(view_nodes), view_weights, is_mean=True)
    sum_node = VoteNode(tuple(view_nodes), np.ones(len(views)))
    pooling_weights: dict[Node, np.ndarray] = {
        mean_node: (1 - sum_fraction) * identity,
        sum_node: sum_fraction * identity,
    }
    link = data.task.fit_link(held_out_scores, data.target)
    about = {
        "model": "subtypes",
        "selector": "none",
        "parameters": serialise_estimator(Linear(preprocessor=preprocessor, random_state=seed)),
        "task": data.task.name,
    }
    predictor = Predictor(LinearNode.from_weights(pooling_weights, log_prior), link, about=about).fuse_row_space_nodes()
    summary = _summarise_training(
        predictor, cohort, labels, log_prior, link, compute_score_quantiles(held_out_scores, link)
    )

    is_correct = link.predict(held_out_scores) == data.y
    agreement_rows: list[tuple[str | None, int, float]] = [(None, len(rows), is_correct.mean())]
    for view, view_evidence, present_mask in zip(views, evidence, present_masks, strict=True):
        is_view_correct = (link.predict(log_prior + view_evidence) == data.y)[present_mask]
        agreement_rows.append((view, len(is_view_correct), is_view_correct.mean()))
    return SubtypeClassifier(
        replace(predictor, development=summary),
        pd.DataFrame(agreement_rows, columns=["view", "n_samples", "agreement"]),
        pd.Series(is_correct).groupby(data.y).mean(),
    )


def add_factor_summary(
    predictor: Predictor, cohort: Cohort, factors: pd.DataFrame, labels: np.ndarray, metadata: Mapping[str, Any]
) -> Predictor:
    """Return the `predictor` of `factors` with `metadata`, and the statistics against which a new cohort is checked.

    A new cohort may differ as much as the subtypes in `labels` do or, without any, the first factor's tertiles.
    """
    strata = labels if labels.max() > 1 else np.ceil(3 * factors.iloc[:, 0].rank(pct=True).to_numpy())
    # Without views a factor is at its mean, 0, on a scale of standard deviations.
    summary = _summarise_training(
        predictor, cohort, strata, np.zeros(1, np.float32), RegressionLink(0.0, 1.0), np.zeros((0, 1), np.float32)
    )
    return replace(predictor, development=summary, about={**predictor.about, **metadata})


def _fit_pooling(
    evidence: np.ndarray, present_masks: np.ndarray, log_prior: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """Fit a mixture of the sum and a weighted mean of the views' `evidence`, by the cross-entropy with `target`.

    The sum suits independent views, and the mean redundant ones. For a sample with one view, both are that view's
    calibrated evidence. `evidence` is views × samples × subtypes, in log odds against `log_prior`, and 0 for an absent
    view. Return the weights of the mean, the fraction of the sum, and the pooled scores.
    """
    total_evidence = evidence.sum(axis=0)

    def compute_scores(parameters: np.ndarray) -> np.ndarray:
        weights = np.exp(parameters[1:, None]) * present_masks
        mean_evidence = np.einsum("vs,vsk->sk", weights / np.maximum(weights.sum(axis=0), 1e-12), evidence)
        return log_prior + parameters[0] * total_evidence + (1 - parameters[0]) * mean_evidence

    def compute_loss(parameters: np.ndarray) -> float:
        log_likelihood = (log_softmax(compute_scores(parameters), axis=1) * target).sum()
        return _LOG_WEIGHT_PENALTY * parameters[1:] @ parameters[1:] / 2 - log_likelihood

    bounds = [(0, 1)] + [(-10, 10)] * len(evidence)
    parameters = minimize(compute_loss, np.zeros(len(bounds)), method="L-BFGS-B", bounds=bounds).x
    return np.exp(parameters[1:]), float(parameters[0]), compute_scores(parameters)


def _summarise_training(
    predictor: Predictor, cohort: Cohort, strata: np.ndarray, null_scores: np.ndarray, link: Link, quantiles: np.ndarray
) -> TrainingSummary:
    return TrainingSummary(
        covariate_score_node=build_constant_node(null_scores),
        covariate_link=link,
        quantiles=quantiles,
        profiles={
            transform.view: ViewProfile.from_view(transform_feature_subsample(transform, cohort), strata)
            for transform in predictor.find_nodes(ViewTransform)
        },
        fingerprints=Fingerprints.from_cohort(cohort, predictor.needed_features()),
    )

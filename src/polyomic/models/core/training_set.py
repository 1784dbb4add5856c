"""Supervised training data: preprocessed views with the outcome, the covariate model and feature selection."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from polyomic.data.cohort import Cohort
from polyomic.data.technical_levels import encode_technical_levels, list_nuisance_columns
from polyomic.models.core.folds import Fold, PreprocessedSet, ViewBlock, make_lazy_gram
from polyomic.models.core.pathway_blocks import score_pathways
from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.preprocessing.covariate_model import CovariateModel
from polyomic.preprocessing.preprocessor import Preprocessor
from polyomic.selection import Selector, split_pathway_step
from polyomic.selection.base import SelectionTarget
from polyomic.stats.case_mix import CaseMix
from polyomic.stats.glm import build_covariate_penalty
from polyomic.stats.metrics.classification import compute_mcc
from polyomic.stats.nuisance import NuisanceTerms, compute_null_residuals
from polyomic.stats.nuisance_removal import FeatureAdjustment
from polyomic.stats.sampling_weights import scale_weights
from polyomic.stats.splitting import assign_folds
from polyomic.stats.tasks import Task, make_task

#: The fraction of each class, or of the events, that every inner fold of whole sites must keep for training.
#: Heuristic: a lower value keeps sites whole more often, but allows folds with hardly any samples of a class.
_MIN_TRAIN_STRATUM_FRACTION = 0.25
#: Added to each working weight, as a fraction of their mean. It bounds the working response of a sample whose
#: probability under the covariate model is near 0 or 1. Heuristic: a larger value shortens the Newton step.
RELATIVE_WEIGHT_FLOOR = 0.1
#: MCC takes few distinct values, so the correlation is added with this small weight to break ties.
_MCC_TIE_BREAK_WEIGHT = 1e-3


@dataclass(frozen=True)
class WorkingResiduals:
    """The weighted least-squares problem of one Newton (IRLS) step from the covariates and the nuisance terms."""

    covariate_model: CovariateModel
    nuisance_terms: NuisanceTerms
    #: What the technical columns add to the covariate model's scores, of shape (n_samples, n_outputs).
    nuisance_scores: np.ndarray
    #: Observed minus expected, of shape (n_samples, n_outputs). 0 for excluded samples.
    residuals: np.ndarray
    #: The working weights, of shape (n_samples,). 0 for excluded samples.
    weights: np.ndarray

    @cached_property
    def offset(self) -> np.ndarray:
        """The scores that the omics add to, of shape (n_samples, n_outputs)."""
        return self.covariate_model.scores + self.nuisance_scores

    @cached_property
    def response(self) -> np.ndarray:
        """The working response `residuals / weights`, of shape (n_samples, n_outputs)."""
        return self.residuals / np.where(self.weights > 0, self.weights, 1)[:, None]


@dataclass(eq=False)
class InnerFold(Fold):
    """A fold whose selector, covariate model and nuisance terms were fitted to its training samples alone.

    If it has nuisance terms, the training rows of its blocks are adjusted for them. The held-out rows never are.
    """

    working_residuals: WorkingResiduals


class TrainingSet(PreprocessedSet[InnerFold]):
    """The training data that all models of one outer fold share.

    Parameters
    ----------
    cohort, y
        As `X` and `y` of `Model.fit`.
    task, preprocessor, selector, random_state, cutoff, horizon
        As for `Model`.
    holdout : bool
        Use a single inner fold, and tune classifiers by the Matthews correlation coefficient (MCC).
    device : str
        The torch device that computes Gram matrices.
    sites : ndarray of shape (n_samples,), optional
        Each sample's site, in order of sample ID. The inner folds keep sites whole where possible.
    nuisance_columns : list of str, optional
        The technical columns that no model may learn the outcome from. By default, those of `cohort`.
    """

    def __init__(
        self,
        cohort: Cohort,
        y: Any = None,
        *,
        task: str | None = None,
        preprocessor: Preprocessor | None = None,
        selector: Selector | None = None,
        random_state: int | None = 0,
        holdout: bool = False,
        device: str = "cpu",
        cutoff: str | float | None = None,
        horizon: float | None = None,
        sites: np.ndarray | None = None,
        nuisance_columns: Sequence[str] | None = None,
    ) -> None:
        cohort = cohort.prepare_for_fit(y)
        self.y = cohort.get_outcome()
        self.task: Task = make_task(self.y, task or cohort.task, cohort.roles if cohort.task else None, horizon)
        self.cutoff = cutoff
        self._sites = sites
        self.is_split_by_site = False
        self.target = self.task.encode_target(self.y)
        #: The learners ignore these sampling weights, and the calibration uses them.
        self.loss_weights: np.ndarray | None = None
        if cohort.weights is not None:
            self.target = self.task.reweight_target(self.target, cohort.weights)
            self.loss_weights = scale_weights(self.task, self.target, cohort.weights)
        self.selector = selector
        super().__init__(cohort, preprocessor or Preprocessor(), random_state, holdout, device)
        #: Has every hinge term at full scale, and so does not depend on the outcome.
        self.covariate_node = CovariateNode.fit(cohort.covariates)
        self.covariate_design = self.covariate_node.build_design_matrix(cohort.covariates)
        if nuisance_columns is None:
            nuisance_columns = list_nuisance_columns(cohort)
        self._technical_levels = encode_technical_levels(cohort, nuisance_columns)
        full_residuals = self._compute_working_residuals(self.all_samples_mask)
        #: Has the intercept first, and the hinge terms scaled as far as the outcome supports them.
        self.fitted_covariate_design = full_residuals.covariate_model.design
        #: Restricted to the validation samples.
        self.working_residuals = replace(
            full_residuals,
            residuals=full_residuals.residuals * self.validation_mask[:, None],
            weights=full_residuals.weights * self.validation_mask,
        )
        self.nuisance_terms = full_residuals.nuisance_terms
        self.case_mix = CaseMix.fit(self.task, self.target, self.nuisance_terms.levels, cohort.weights)

    def weight_samples(self, mask: np.ndarray) -> np.ndarray:
        """Return `mask` times any `loss_weights`, as the weights of a fit that must hold in the population."""
        return mask if self.loss_weights is None else mask * self.loss_weights

    def replace_preprocessing(self, preprocessor: Preprocessor, selector: Selector | None) -> Self:
        """Return a training set with the same samples, views and splits, but this preprocessor and selector."""
        if preprocessor is self.preprocessor and selector is self.selector:
            return self
        stale_attributes = ["folds", "full_fold"]
        if preprocessor is not self.preprocessor:
            stale_attributes.append("blocks")
        updated = self._copy_without_cached(*stale_attributes)
        updated.preprocessor = preprocessor
        updated.selector = selector
        view_names = self._get_view_names()
        if "blocks" not in vars(updated) and self.cohort.views.keys() != view_names:
            # Preprocessing again restores every view of the cohort, which would undo `select_views`.
            updated.blocks = {name: block for name, block in updated.blocks.items() if name in view_names}
        return updated

    def rebuild_fold(self, fold: InnerFold, blocks: dict[str, ViewBlock]) -> InnerFold:
        """Return `fold` as it would be if the preprocessed views were `blocks`."""
        updated = self._copy_without_cached("folds", "full_fold")
        updated.blocks = blocks
        return updated._build_fold(fold.train_mask, fold.seed)

    def select_views(self, views: Iterable[str]) -> Self:
        """Return a training set with only `views`, which shares this one's folds and caches."""
        names = sorted(views)
        subset = self._copy_without_cached("full_fold")
        if not names:
            # Nothing is tuned, so the covariate model can use all samples.
            subset.validation_mask = self.all_samples_mask
        subset.blocks = {name: self.blocks[name] for name in names}
        if names or "folds" in vars(self):  # else building this set's folds would preprocess views for nothing
            subset.folds = [
                replace(fold, blocks={name: fold.blocks[name] for name in names if name in fold.blocks})
                for fold in self.folds
            ]
        return subset

    def compute_validation_score(self, scores: np.ndarray) -> float:
        """Return the tuning criterion of out-of-fold `scores` of shape (n_samples, n_outputs). Higher is better.

        It is their weighted correlation with the working response, or the MCC for classification with `holdout`.
        Neither depends on the scale of `scores`.
        """
        weights = self.working_residuals.weights
        residuals = self.working_residuals.residuals
        centred = scores - weights.dot(scores) / weights.sum()
        squared_norms = np.vdot(weights[:, None] * centred, centred) * np.vdot(
            residuals, self.working_residuals.response
        )
        correlation = float(np.vdot(centred, residuals) / max(squared_norms**0.5, 1e-12))
        if self.holdout and self.task.has_class_scores:
            predicted = np.eye(self.task.n_outputs)[centred[self.validation_mask].argmax(axis=1)]
            sample_weights = self.case_mix.select_columns(self.validation_mask).get("weight", 1.0)
            mcc = float(compute_mcc(self.target[self.validation_mask].T, predicted.T, sample_weights).value)
            return mcc + _MCC_TIE_BREAK_WEIGHT * correlation
        return correlation

    def _get_view_names(self) -> set[str]:
        """Return the names of the views in use, without triggering preprocessing."""
        return set(vars(self).get("blocks", self.cohort.views))

    def _copy_without_cached(self, *property_names: str) -> Self:
        """Return a shallow copy that recomputes the named cached properties."""
        duplicate = copy.copy(self)
        for name in property_names:
            vars(duplicate).pop(name, None)
        return duplicate

    def _get_strata(self) -> np.ndarray:
        return self.task.assign_strata(self.y)

    def _assign_folds(self, n_folds: int) -> np.ndarray:
        """Split by site, unless that leaves a fold too few training samples of a required stratum."""
        if self._sites is not None:
            n_site_folds = min(n_folds, len(np.unique(self._sites)))
            fold_ids = assign_folds(self._get_strata(), self._sites, n_site_folds, np.random.default_rng(self.seed))
            stratum_masks = np.array(list(self.task.get_required_strata(self.y).values()))
            train_counts = np.array(
                [stratum_masks[:, fold_ids != fold_id].sum(axis=1) for fold_id in np.unique(fold_ids)]
            )
            if (train_counts >= _MIN_TRAIN_STRATUM_FRACTION * stratum_masks.sum(axis=1)).all():
                self.is_split_by_site = True
                return fold_ids
        return super()._assign_folds(n_folds)

    def _build_fold(self, train_mask: np.ndarray, seed: int) -> InnerFold:
        working_residuals = self._compute_working_residuals(train_mask)
        nuisance_scores = working_residuals.nuisance_scores if working_residuals.nuisance_terms else None
        blocks = {}
        for name, block in self._iter_usable_blocks(train_mask):
            selected = self._apply_selector(block, nuisance_scores, seed)
            if selected.has_nonzero_values:
                blocks[name] = self._remove_nuisance(selected, nuisance_scores, seed)
        return InnerFold(train_mask, blocks, seed, working_residuals)

    def _remove_nuisance(self, block: ViewBlock, nuisance_scores: np.ndarray | None, seed: int) -> ViewBlock:
        """Return `block` with its training rows adjusted for `nuisance_scores`, if there are any."""
        if nuisance_scores is None:
            return block
        adjustment = FeatureAdjustment.fit(block.values, block.train_mask, nuisance_scores)
        # A level can itself shift a number or a hazard, so the technical part of its features' shift is not identified.
        if self.task.has_class_scores:
            residuals = compute_null_residuals(self.task, self.target)
            adjustment = adjustment.reassign_artefact(
                block.values, block.train_mask, residuals, np.random.default_rng(seed)
            )
        view = replace(block.view, values=adjustment.adjust_values(block.values))
        get_gram = cache(lambda: adjustment.adjust_gram(block.get_gram(), block.values))
        return ViewBlock(view, block.node, block.train_mask, get_gram)

    def _apply_selector(self, block: ViewBlock, nuisance_scores: np.ndarray | None, seed: int) -> ViewBlock:
        """Fit the selector to the training samples of `block`, and return the reduced block."""
        pathways, selector = split_pathway_step(self.selector)
        block = score_pathways(pathways, block, self)
        if selector is None:
            return block
        selection_target = SelectionTarget(self.y, self.task, self.groups, np.random.default_rng(seed), nuisance_scores)
        selector = selector.fit_view_clone(block.view, block.train_mask, selection_target)
        view = selector.transform_view(block.view)
        return ViewBlock(view, selector.to_node(block.node), block.train_mask, make_lazy_gram(view, "cpu"))

    def _compute_working_residuals(self, train_mask: np.ndarray) -> WorkingResiduals:
        """Fit the covariates and nuisance terms to the samples in `train_mask`, and linearise the loss there."""
        model = CovariateModel.fit(self.task, self.target, train_mask, self.covariate_node, self.covariate_design)
        terms = NuisanceTerms.fit(self.task, self.target, train_mask, model.design, self._technical_levels)
        nuisance_scores = np.zeros((len(train_mask), self.task.n_outputs))
        if terms:
            penalty = build_covariate_penalty(model.design)
            coefficients, nuisance_scores = terms.fit_adjusted(
                self.task, self.target, train_mask, model.design, penalty
            )
            model = replace(model, coefficients=coefficients)
        offset = model.scores + nuisance_scores
        curvature = self.task.compute_curvature(offset, self.target, train_mask)
        weights = (curvature + RELATIVE_WEIGHT_FLOOR * curvature[train_mask].mean() + 1e-9) * train_mask
        _, gradient = self.task.compute_loss_and_gradient(offset, self.target, train_mask)
        return WorkingResiduals(model, terms, nuisance_scores, -gradient, weights)

"""The base class of feature selectors, which fit one array or each view of a cohort, and their composition."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from polyomic.data.cohort import Cohort
from polyomic.data.technical_levels import encode_technical_levels, list_nuisance_columns
from polyomic.data.view import View
from polyomic.exceptions import InputError
from polyomic.parameters import check_parameters, define_estimator
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.linear import SelectNode
from polyomic.stats.glm import build_covariate_penalty, fit_glm
from polyomic.stats.nuisance import compute_null_residuals, fit_level_effects
from polyomic.stats.nuisance_removal import FeatureAdjustment
from polyomic.stats.splitting import assign_folds
from polyomic.stats.tasks import Task, make_task
from polyomic.stats.tasks.classification import ClassificationTask

#: Selectors use up to three inner folds, each of which must leave several groups to train on.
_MIN_GROUPS = 4


class InputNames(NamedTuple):
    """The names of the columns to which a selector is fitted."""

    #: Empty for an array.
    view: str
    features: pd.Index
    #: Each feature's gene, if the view's file states it.
    genes: pd.Series | None = None


@dataclass(frozen=True)
class SelectionTarget:
    """The outcome, sample groups and random generator with which a selector is fitted."""

    y: np.ndarray
    task: Task
    groups: np.ndarray
    rng: np.random.Generator
    #: The effect of each sample's technical levels on the outcome, of shape (n_samples, n_outputs), if they have one.
    nuisance_scores: np.ndarray | None = None
    #: None unless the columns are all of a view's features, and so after the first step of a chain.
    inputs: InputNames | None = field(default=None, kw_only=True)

    def take_rows(self, rows: np.ndarray) -> SelectionTarget:
        """Return the target of `rows`, which shares this one's generator."""
        nuisance_scores = None if self.nuisance_scores is None else self.nuisance_scores[rows]
        return replace(self, y=self.y[rows], groups=self.groups[rows], nuisance_scores=nuisance_scores)

    def remove_nuisance(self, values: np.ndarray) -> np.ndarray:
        """Return the complete `values`, of shape (n_samples, n_columns), with `nuisance_scores` regressed out."""
        if self.nuisance_scores is None:
            return values
        all_samples_mask = np.ones(len(values), dtype=bool)
        return FeatureAdjustment.fit(values, all_samples_mask, self.nuisance_scores).adjust_values(values)

    def assign_contrast_groups(self) -> np.ndarray:
        """Return the task's contrast groups, with -1 for random samples so that all levels have the same case mix.

        This serves tests of whole distributions, which regressing out a shift would distort at tied values.
        """
        contrast_groups = self.task.assign_contrast_groups(self.y)
        if self.nuisance_scores is None:
            return contrast_groups
        is_labelled = contrast_groups >= 0
        memberships = contrast_groups[:, None] == np.unique(contrast_groups[is_labelled])
        if memberships.shape[1] < 2:
            return contrast_groups
        # The retention probability undoes the log-odds by which the sample's levels favour its group.
        design = np.column_stack([np.ones(len(self.y)), self.nuisance_scores - self.nuisance_scores.mean(axis=0)])
        task = ClassificationTask(contrast_groups[is_labelled])
        coefficients = fit_glm(task, memberships.astype(float), is_labelled, design, build_covariate_penalty(design))
        log_odds = design[:, 1:] @ coefficients[1:]
        retention_probabilities = np.exp(log_odds.min(axis=1) - (log_odds * memberships).sum(axis=1))
        return np.where(self.rng.random(len(self.y)) < retention_probabilities, contrast_groups, -1)

    def is_learnable(self) -> bool:
        """Return whether the outcome varies, and there are enough groups for inner folds."""
        return len(np.unique(self.groups)) >= _MIN_GROUPS and bool(self.compute_residuals().any())

    def compute_residuals(self) -> np.ndarray:
        """Return the null model's residuals: centred one-hot classes, centred values or martingale residuals.

        The shape is (n_samples, n_columns). Constant columns are dropped, and so is the second of two classes.
        """
        residuals = self.remove_nuisance(compute_null_residuals(self.task, self.task.encode_target(self.y)))
        residuals = residuals[:, np.ptp(residuals, axis=0) > 1e-9]
        return residuals[:, :1] if residuals.shape[1] == 2 else residuals

    def assign_folds(self, n_folds: int) -> np.ndarray:
        """Return each sample's fold, stratified by outcome, with each group in one fold."""
        return assign_folds(self.task.assign_strata(self.y), self.groups, n_folds, self.rng)


class _ArrayTransformer(TransformerMixin, BaseEstimator):
    """The array path of `Selector.transform`, apart so that `set_output` wraps it but never wraps a `Cohort`."""

    def transform(self, X: Any) -> Any:
        return self.transform_array(self._validate_array(X, reset=False))

    def transform_array(self, values: np.ndarray) -> np.ndarray:
        """Transform `values`, of shape (n_samples, n_features), without validating them."""
        return values.compress(self.support_, axis=1)

    def _validate_array(self, X: Any, *, reset: bool) -> np.ndarray:
        return validate_data(
            self,
            X,
            reset=reset,
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan",
            ensure_min_samples=2 if reset else 1,
        )


@define_estimator
class Selector(_ArrayTransformer, auto_wrap_output_keys=None):
    """A transformer that keeps some features of an array, or of each view of a `Cohort`.

    Missing values are allowed, and it may keep no feature. Pass it to a model as `selector=`: in a `Pipeline`
    it is not refitted in the model's inner folds, which makes the probabilities overconfident.

    Parameters
    ----------
    task : {"classification", "ordinal", "regression", "survival"}, optional
        By default it is inferred from `y`.
    random_state : int or None
    """

    _: KW_ONLY
    task: str | None = None
    random_state: int | None = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Select the features.

        Parameters
        ----------
        X : Cohort, or array of shape (n_samples, n_features)
        y : array of shape (n_samples,), optional
            By default the cohort's outcome.

        Returns
        -------
        Selector
            The fitted selector.
        """
        if not isinstance(X, Cohort):
            values = self._validate_array(X, reset=True)
            y = np.asarray(y)
            if y.shape != (len(values),):
                raise InputError(
                    f"X has {len(values)} samples, so y must have shape ({len(values)},), not {y.shape}.",
                    code="invalid_input",
                )
            names = InputNames("", pd.Index(list(self._get_input_features()), dtype=object))
            self.validate_inputs([names])
            rng = np.random.default_rng(self.random_state)
            target = SelectionTarget(y, make_task(y, self.task), np.arange(len(y)), rng, inputs=names)
            return self.fit_array(values, target)
        inputs = {name: InputNames(name, view.features.sort_values(), view.genes) for name, view in X.views.items()}
        self.validate_inputs(list(inputs.values()))
        cohort = X.prepare_for_fit(y)
        y = cohort.get_outcome()
        task = make_task(y, self.task or cohort.task, cohort.roles if cohort.task else None)
        levels = encode_technical_levels(cohort, list_nuisance_columns(cohort))
        nuisance_terms, fit = fit_level_effects(task, task.encode_target(y), levels)
        self.by_view_ = {}
        for name, view in sorted(cohort.views.items()):
            rng = np.random.default_rng(self.random_state)
            target = SelectionTarget(y, task, cohort.groups, rng, fit.nuisance_scores if nuisance_terms else None)
            self.by_view_[name] = self.fit_view_clone(view, view.present_mask, replace(target, inputs=inputs[name]))
        return self

    def validate_inputs(self, inputs: Sequence[InputNames]) -> None:
        """Raise InputError if a parameter is invalid, or the selector cannot serve the views `inputs`."""
        check_parameters(self)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Select the features, and reduce `X` to them."""
        return self.fit(X, y).transform(X)

    def transform(self, X: Any) -> Any:
        """Reduce `X` to the selected features.

        Parameters
        ----------
        X : Cohort, or array of shape (n_samples, n_features)

        Returns
        -------
        Cohort, or array of shape (n_samples, n_selected)
        """
        check_is_fitted(self)
        if not isinstance(X, Cohort):
            return super().transform(X)
        return X.replace_views(
            {
                name: selector.transform_view(X.views[name])
                for name, selector in self.by_view_.items()
                if name in X.views
            }
        )

    def get_support(self, indices: bool = False) -> np.ndarray:
        """Return the selected columns of the array. After fitting a cohort, call this on `by_view_[name]`.

        Parameters
        ----------
        indices : bool
            Whether to return their indices in place of a mask.

        Returns
        -------
        ndarray of shape (n_features,) or (n_selected,)
        """
        check_is_fitted(self, "support_")
        return np.flatnonzero(self.support_) if indices else self.support_

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns. `input_features` defaults to the names seen in `fit`."""
        if input_features is None:
            input_features = self._get_input_features()
        return self.transform_feature_names(np.asarray(input_features, dtype=object))

    def fit_view_clone(self, view: View, train_mask: np.ndarray, target: SelectionTarget) -> Self:
        """Return a clone fitted to the samples of `view` in `train_mask`, with the features sorted by name."""
        fitted = clone(self)
        features = view.features.sort_values()
        fitted.feature_names_in_ = features.to_numpy()
        return fitted.fit_array(view.take(train_mask).select_observed(features), target.take_rows(train_mask))

    def transform_view(self, view: View) -> View:
        """Transform `view`, matching its features by name. A sample that lacks the view gets a row of zeros."""
        values = self.transform_array(view.select_features(pd.Index(self.feature_names_in_, dtype=object)))
        values[~view.present_mask] = 0
        return View(values, pd.Index(self.get_feature_names_out(), dtype=object), view.present_mask)

    def fit_array(self, values: np.ndarray, target: SelectionTarget) -> Self:
        """Fit to `values`, of shape (n_samples, n_features), without validating them."""
        self.n_features_in_ = values.shape[1]
        self.support_ = np.zeros(values.shape[1], dtype=bool)
        if values.shape[1] and target.is_learnable():
            self.support_[self._select_features(values, target)] = True
        return self

    def transform_feature_names(self, features: np.ndarray) -> np.ndarray:
        """Return the output names for the input names `features`."""
        return features[self.support_]

    def to_node(self, source: Node) -> Node:
        """Return the predictor node that applies the fitted selector to `source`."""
        return SelectNode((source,), (np.flatnonzero(self.support_),))

    def _get_input_features(self) -> Sequence[str]:
        return getattr(self, "feature_names_in_", [f"x{column}" for column in range(self.n_features_in_)])

    def _select_features(self, values: np.ndarray, target: SelectionTarget) -> np.ndarray:
        """Return the columns of `values` to keep, as indices or a mask."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@define_estimator
class Chain(Selector):
    """Apply selectors in sequence, each to the output of the previous one.

    Parameters
    ----------
    steps : list of Selector

    Examples
    --------
    >>> simulation = polyomic.simulate(60)
    >>> rna, label = simulation.views["mrna"], simulation.samples["label"]
    >>> polyomic.Chain([polyomic.ANOVA(0.1), polyomic.PCA(5)]).fit_transform(rna, label).shape
    (60, 5)
    """

    steps: Sequence[Selector] = ()

    def validate_inputs(self, inputs: Sequence[InputNames]) -> None:
        super().validate_inputs(inputs)
        for step in self.steps:
            step.validate_inputs(inputs)

    def fit_array(self, values: np.ndarray, target: SelectionTarget) -> Self:
        self.n_features_in_ = values.shape[1]
        self.steps_ = []
        for step in self.steps:
            self.steps_.append(clone(step).fit_array(values, target))
            values = self.steps_[-1].transform_array(values)
            target = replace(target, inputs=None)
        # An input column is supported if its index survives as a feature name. None does after PCA or Pathways.
        columns = np.arange(self.n_features_in_).astype(object)
        self.support_ = pd.Index(columns).isin(self.transform_feature_names(columns))
        return self

    def transform_array(self, values: np.ndarray) -> np.ndarray:
        for step in self.steps_:
            values = step.transform_array(values)
        return values

    def transform_feature_names(self, features: np.ndarray) -> np.ndarray:
        for step in self.steps_:
            features = step.transform_feature_names(features)
        return features

    def to_node(self, source: Node) -> Node:
        for step in self.steps_:
            source = step.to_node(source)
        return source

"""The null model of association tests: the outcome given covariates, confounders and repeated subjects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import scipy

from polyomic.arrays import normalise_columns
from polyomic.stats.glm import build_covariate_penalty, fit_glm
from polyomic.stats.permutation_bound import compute_design_log_bound, compute_null_scores, encode_outcome
from polyomic.stats.pillai import compute_pillai_p_value
from polyomic.stats.sampling_weights import compute_test_weights
from polyomic.stats.tasks import Task

#: A heuristic (docs/check.md): an output is not tested if the confounders leave less of its variance than this many
#: groups hold, since the test would rest on those few. In small cohorts the second limit applies instead.
_MIN_EFFECTIVE_SAMPLES = 10
_SUFFICIENT_RESIDUAL_FRACTION = 0.5
#: The fraction of a column's variance that must lie within groups for a paired contrast (docs/markers.md). It is a
#: heuristic: pairing removes differences between subjects, but discards the variance between groups.
_MIN_WITHIN_GROUP_VARIANCE_FRACTION = 0.3
#: A heuristic, relative to the mean weight. Residuals are divided by the weights, and without a floor a sample that
#: the covariates predict almost surely could dominate.
_WEIGHT_FLOOR = 0.1
_MAX_PROJECTION_ITERATIONS = 200
_PROJECTION_TOLERANCE = 1e-8
#: A sandwich variance is reliable from about this many groups (Cameron and Miller 2015).
_MIN_ASYMPTOTIC_GROUP_COUNT = 50


@dataclass(frozen=True, eq=False)
class Design:
    """A fitted model of the outcome on the covariates, against whose residuals features are tested.

    Attributes
    ----------
    task : Task
    target : ndarray of shape (n_samples, n_target_columns)
    covariates : ndarray of shape (n_samples, n_columns)
        The design matrix, with the intercept first and including any confounders.
    groups : ndarray of shape (n_samples,)
        Group codes, from 0 to `n_groups - 1`.
    offset : ndarray of shape (n_samples, n_outputs)
        The covariate model's scores.
    response_residuals : ndarray of shape (n_samples, n_outputs)
        The negative gradient of the loss at `offset`, which includes any `test_weights` as a factor. For survival,
        these are martingale residuals.
    working_weights : ndarray of shape (n_samples,)
        The residual's variance under that model, relative to its mean. Projections are weighted by it.
    is_testable : ndarray of shape (n_outputs,)
        Whether the confounders leave enough of each output's variance to test.
    is_paired : bool
        Whether each group has a separate intercept.
    sampling_weights, test_weights : ndarray of shape (n_samples,), or None
        The cohort's weights, and those of the loss, from `compute_test_weights`.
    """

    task: Task
    target: np.ndarray
    covariates: np.ndarray
    groups: np.ndarray
    offset: np.ndarray
    response_residuals: np.ndarray
    working_weights: np.ndarray
    is_testable: np.ndarray
    is_paired: bool = False
    sampling_weights: np.ndarray | None = None
    test_weights: np.ndarray | None = None

    @classmethod
    def fit(
        cls,
        task: Task,
        target: np.ndarray,
        groups: np.ndarray,
        covariates: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> Self:
        """Fit the model of `target` on `covariates`, by default only an intercept, under any sampling `weights`."""
        n_samples = len(target)
        all_samples = np.ones(n_samples, dtype=bool)
        if covariates is None:
            covariates = np.ones((n_samples, 1))
        test_weights = compute_test_weights(task, target, weights)
        loss_weights = all_samples
        if test_weights is not None:
            target, loss_weights = task.reweight_target(target, test_weights), test_weights
        offset = covariates @ fit_glm(task, target, loss_weights, covariates, build_covariate_penalty(covariates))
        has_covariates = covariates.shape[1] > 1
        curvature = task.compute_curvature(offset, target, all_samples) if has_covariates else np.ones(n_samples)
        return cls(
            task,
            target,
            covariates,
            groups=np.unique(groups, return_inverse=True)[1],
            offset=offset,
            response_residuals=-task.compute_loss_and_gradient(offset, target, loss_weights)[1],
            working_weights=(curvature / max(curvature.mean(), 1e-12) + _WEIGHT_FLOOR) / (1 + _WEIGHT_FLOOR),
            is_testable=np.ones(task.n_outputs, dtype=bool),
            sampling_weights=weights,
            test_weights=test_weights,
        )

    def adjust_for(self, confounders: Sequence[np.ndarray]) -> Design:
        """Return the design refitted with `confounders`, each of shape (n_samples, k), as further covariates."""
        if not confounders:
            return self
        covariates = np.hstack([self.covariates, *confounders])
        adjusted = Design.fit(self.task, self.target, self.groups, covariates, self.sampling_weights)
        residual_fraction = adjusted.residual_sum_of_squares / np.maximum(self.residual_sum_of_squares, 1e-12)
        min_fraction = min(_SUFFICIENT_RESIDUAL_FRACTION, _MIN_EFFECTIVE_SAMPLES / self.n_groups)
        is_testable = self.is_testable & (residual_fraction > min_fraction)
        return replace(adjusted, is_testable=is_testable, is_paired=self.is_paired)

    def take(self, rows: np.ndarray) -> Design:
        """Return the design of the samples that `rows` selects, without refitting."""
        return replace(
            self,
            target=self.target[rows],
            covariates=self.covariates[rows],
            groups=np.unique(self.groups[rows], return_inverse=True)[1],
            offset=self.offset[rows],
            response_residuals=self.response_residuals[rows],
            working_weights=self.working_weights[rows],
            sampling_weights=None if self.sampling_weights is None else self.sampling_weights[rows],
            test_weights=None if self.test_weights is None else self.test_weights[rows],
        )

    def detect_pairing(self) -> Design:
        """Return a paired design if the task supports one and the outcome varies enough within groups."""
        if not self.task.supports_pairing:
            return self
        return replace(self, is_paired=self.is_outcome_within_groups)

    @cached_property
    def unweighted(self) -> Design:
        """The design without the loss's curvature, for quantities whose variance does not follow the outcome's."""
        return replace(self, working_weights=self.loss_weights)

    @property
    def loss_weights(self) -> np.ndarray:
        """`test_weights`, or ones if there are none."""
        return np.ones(len(self.target)) if self.test_weights is None else self.test_weights

    @cached_property
    def unit_design(self) -> Design:
        """The design with a row for each group if every group has a single outcome, and else this design."""
        if not self.has_repeats or (pd.DataFrame(self.target).groupby(self.groups).nunique() > 1).any(axis=None):
            return self
        first_rows = np.unique(self.groups, return_index=True)[1]
        return replace(
            self.take(first_rows),
            covariates=self.compute_group_means(self.covariates),
            offset=self.compute_group_means(self.offset),
            response_residuals=self.compute_group_means(self.response_residuals),
            working_weights=self.compute_group_means(self.working_weights),
            is_paired=False,
            test_weights=None if self.test_weights is None else self.compute_group_means(self.test_weights),
        )

    @cached_property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def has_repeats(self) -> bool:
        """Whether any group has several samples."""
        return self.n_groups < len(self.groups)

    @property
    def needs_robust_variance(self) -> bool:
        """Whether a model-based variance is invalid, because of repeats or weights."""
        return self.has_repeats or self.test_weights is not None

    @property
    def is_exchangeable(self) -> bool:
        """Whether the samples are exchangeable under the null hypothesis: without covariates, repeats or weights."""
        return self.covariate_basis.shape[1] == 0 and not self.needs_robust_variance

    @cached_property
    def is_outcome_within_groups(self) -> bool:
        """Whether enough of the residual variance lies within groups for a paired contrast."""
        deviations = self.adjusted_residuals - self.compute_group_means(self.adjusted_residuals)[self.groups]
        return is_paired_contrast((deviations**2).sum(), self.residual_sum_of_squares.sum())

    @cached_property
    def group_indicators(self) -> scipy.sparse.csr_array:
        """The membership matrix, of shape (n_groups, n_samples)."""
        sample_indices = np.arange(len(self.groups))
        return scipy.sparse.csr_array((np.ones(len(sample_indices), np.float32), (self.groups, sample_indices)))

    @cached_property
    def sqrt_weights(self) -> np.ndarray:
        """The square roots of `working_weights`, of shape (n_samples, 1)."""
        return np.sqrt(self.working_weights, dtype=np.float32)[:, None]

    @cached_property
    def covariate_basis(self) -> np.ndarray:
        """An orthonormal basis of the weighted covariates, orthogonal to the intercepts."""
        centred = self._centre_columns(self.covariates * self.sqrt_weights, np.ones(self.covariates.shape, dtype=bool))
        return compute_orthonormal_basis(centred).astype(np.float32)

    @cached_property
    def weighted_residuals(self) -> np.ndarray:
        """`adjusted_residuals` divided by `sqrt_weights`, so that they pair with the result of `residualise`."""
        return self.residualise(self.response_residuals / self.working_weights[:, None])

    @property
    def adjusted_residuals(self) -> np.ndarray:
        """The response residuals, made orthogonal to the covariates and intercepts: (n_samples, n_outputs)."""
        return self.weighted_residuals * self.sqrt_weights

    @property
    def residual_sum_of_squares(self) -> np.ndarray:
        """The sum of squares of `adjusted_residuals`, for each output."""
        return (self.adjusted_residuals**2).sum(axis=0)

    @cached_property
    def null_scores(self) -> np.ndarray:
        """Scores of shape (n_samples, n_outputs) with the outcome's order and ties, ignoring the covariates."""
        return compute_null_scores(self.task, self.target)

    @cached_property
    def log_p_value_bound(self) -> float:
        """The log of the smallest two-sided p-value that permuting the outcome can give."""
        return compute_design_log_bound(encode_outcome(self.task, self.target), self.groups)

    def compute_group_means(self, X: np.ndarray) -> np.ndarray:
        """Return the mean of the rows of `X` in each group, ignoring NaN."""
        is_observed = compute_observed_mask(X)
        counts = self.group_indicators @ is_observed.astype(np.float32)
        sums = self.group_indicators @ (X if is_observed.all() else np.where(is_observed, X, 0))
        return sums / np.where(counts > 0, counts, np.nan)

    def average_by_unit(self, X: np.ndarray) -> np.ndarray:
        """Return `X` with a row for each row of `unit_design`."""
        return X if self.unit_design is self else self.compute_group_means(X)

    def residualise(self, X: np.ndarray, tolerance: float = _PROJECTION_TOLERANCE) -> np.ndarray:
        """Return the weighted least-squares residuals of each column of `X` on the covariates, times `sqrt_weights`.

        Each column is regressed on its observed samples. Its missing entries are 0 in the result. With those, the
        iteration stops when a step removes less than the fraction `tolerance` of the sum of squares.
        """
        is_observed = compute_observed_mask(X)
        is_complete = bool(is_observed.all())
        weighted = X * self.sqrt_weights
        residuals = self._centre_columns(weighted if is_complete else np.where(is_observed, weighted, 0), is_observed)
        basis = self.covariate_basis
        if not basis.shape[1]:
            return residuals
        residuals -= basis @ (basis.T @ residuals)
        if is_complete:
            return residuals
        residuals *= is_observed
        # Alternately projecting and zeroing the missing entries converges to the regression that omits them.
        columns = np.arange(X.shape[1])
        active = residuals
        is_unconverged = ~is_observed.all(axis=0)
        for _ in range(_MAX_PROJECTION_ITERATIONS):
            if not is_unconverged.all():
                residuals[:, columns] = active
                columns = columns[is_unconverged]
                active, is_observed = (array.compress(is_unconverged, axis=1) for array in (active, is_observed))
            if not len(columns):
                break
            active = self._centre_columns(active, is_observed)
            coefficients = basis.T @ active
            is_unconverged = (coefficients**2).sum(axis=0) > tolerance * np.einsum("ij,ij->j", active, active)
            active -= basis @ coefficients
            active *= is_observed
        residuals[:, columns] = active
        return residuals

    def compute_association_p_value(self, X: np.ndarray) -> float:
        """Test the columns of `X` jointly against the outcome, by the chi-squared approximation to Pillai's trace.

        For two categorical variables, that is the chi-squared test of independence.
        """
        x_basis = compute_orthonormal_basis(self.unit_design.residualise(self.average_by_unit(X)))
        y_basis = compute_orthonormal_basis(self.unit_design.weighted_residuals)
        return compute_pillai_p_value(x_basis, y_basis, len(y_basis) - 1)

    def compute_z_scores(self, X: np.ndarray) -> np.ndarray:
        """Return √n times the partial correlations, of shape (n_outputs, n_columns). They serve only for screening."""
        y_normalised = normalise_columns(self.unit_design.weighted_residuals)
        x_normalised = normalise_columns(self.unit_design.residualise(self.average_by_unit(X)))
        return np.sqrt(len(y_normalised)) * y_normalised.T @ x_normalised

    def _centre_columns(self, weighted: np.ndarray, is_observed: np.ndarray) -> np.ndarray:
        """Project the intercepts out of columns that are multiplied by `sqrt_weights`, and 0 where not observed."""
        sqrt_weights = self.sqrt_weights * is_observed
        if self.is_paired:
            sums = self.group_indicators @ (weighted * sqrt_weights)
            group_means = sums / np.maximum(self.group_indicators @ sqrt_weights**2, 1e-12)
            return weighted - group_means[self.groups] * sqrt_weights
        means = (self.sqrt_weights.T @ weighted) / np.maximum(self.sqrt_weights.T @ sqrt_weights, 1e-12)
        return weighted - means * sqrt_weights


def compute_observed_mask(X: np.ndarray) -> np.ndarray:
    """Return the mask of the entries of `X` that are not NaN. If all are, it has one column, which broadcasts."""
    is_missing = np.isnan(X)
    return ~is_missing if is_missing.any() or X.ndim == 1 else np.ones((len(X), 1), dtype=bool)


def is_paired_contrast(within_group_variance: np.floating, total_variance: np.floating) -> bool:
    """Return whether a variable is to be contrasted within groups. Sums of squares may replace both variances."""
    return bool(within_group_variance > _MIN_WITHIN_GROUP_VARIANCE_FRACTION * total_variance)


def compute_wald_degrees_of_freedom(groups: np.ndarray) -> float:
    """Return a Wald test's degrees of freedom: `n_groups - 1` for a sandwich variance of few groups, else infinity."""
    n_groups = len(pd.unique(groups))
    return n_groups - 1 if n_groups < min(len(groups), _MIN_ASYMPTOTIC_GROUP_COUNT) else np.inf


def compute_orthonormal_basis(X: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the column space of `X`, omitting directions within float32's rounding error."""
    is_nonzero = np.abs(X).max(axis=0, initial=0) > 1e-6
    return scipy.linalg.orth(X[:, is_nonzero].astype(float), rcond=1e-5) if is_nonzero.any() else X[:, :0]

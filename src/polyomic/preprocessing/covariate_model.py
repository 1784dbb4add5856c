"""The covariates-only model, with each numeric covariate's spline shrunk towards a line by empirical Bayes."""

from dataclasses import dataclass

import numpy as np

from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.stats.glm import build_covariate_penalty, fit_glm
from polyomic.stats.tasks import Task

#: Candidate prior standard deviations of the change in a standardised slope at a knot, from negligible to very large.
_HINGE_PRIOR_SDS = np.geomspace(0.1, 3, 8)
#: A heuristic: the log Bayes factor that a spline needs over a line. A higher one misses more non-linear effects,
#: which the omics could then claim, and a lower one adds variance.
_MIN_LOG_BAYES_FACTOR = 0.5


@dataclass(frozen=True)
class CovariateModel:
    """A penalised logistic, linear or Cox regression on the covariates."""

    #: The encoding of the covariates, with the selected scales of the hinge columns.
    node: CovariateNode
    #: Shape (n_samples, 1 + node.n_columns): the intercept and the output of `node`, for all samples.
    design: np.ndarray
    #: Shape (1 + node.n_columns, n_outputs).
    coefficients: np.ndarray

    @classmethod
    def fit(
        cls, task: Task, target: np.ndarray, train_mask: np.ndarray, node: CovariateNode, design: np.ndarray
    ) -> CovariateModel:
        """Select the scale of each spline's hinge columns, and fit the model to the samples in `train_mask`.

        `node` and its design matrix `design` must have unscaled hinge columns.
        """

        def fit_with_hinge_scales(hinge_scales: np.ndarray) -> CovariateModel:
            scaled_design = design * np.concatenate([[1], np.where(node.is_hinge, hinge_scales, 1)])
            coefficients = fit_glm(task, target, train_mask, scaled_design, build_covariate_penalty(scaled_design))
            return cls(node.scale_hinge_terms(hinge_scales), scaled_design, coefficients)

        hinge_scales = np.zeros(node.n_columns)
        linear_model = fit_with_hinge_scales(hinge_scales)
        if not node.is_hinge.any():
            return linear_model

        # Form the weighted least-squares problem of one Newton step, and project the linear terms out of it.
        scores = linear_model.scores
        sqrt_weights = np.sqrt(task.compute_curvature(scores, target, train_mask).clip(1e-12))[train_mask, None]
        residuals = -task.compute_loss_and_gradient(scores, target, train_mask)[1][train_mask] / sqrt_weights
        augmented = np.hstack([design[train_mask] * sqrt_weights, residuals])
        linear_design = linear_model.design[train_mask] * sqrt_weights
        augmented -= linear_design @ np.linalg.lstsq(linear_design, augmented)[0]
        columns, residuals = np.hsplit(augmented[:, 1:], [node.n_columns])
        dispersion = max(np.mean(residuals**2), 1e-9) if task.has_dispersion else 1

        for name in node.splines:
            hinge_mask = node.is_hinge & (np.array(node.column_covariates) == name)
            hinge_scales[hinge_mask] = _select_prior_sd(columns[:, hinge_mask], residuals / dispersion**0.5)
        return fit_with_hinge_scales(hinge_scales) if hinge_scales.any() else linear_model

    @property
    def scores(self) -> np.ndarray:
        """The linear predictor of all samples, with shape (n_samples, n_outputs)."""
        return self.design @ self.coefficients


def _select_prior_sd(hinge_columns: np.ndarray, residuals: np.ndarray) -> float:
    """Return the prior SD that maximises the marginal likelihood of `residuals`, or 0 if none beats a line enough."""
    eigenvalues, eigenvectors = np.linalg.eigh(hinge_columns.T @ hinge_columns)
    squared_scores = ((eigenvectors.T @ hinge_columns.T @ residuals) ** 2).sum(axis=1)
    n_free_outputs = max(1, residuals.shape[1] - 1)
    prior_variances = _HINGE_PRIOR_SDS[:, None] ** 2
    fit_terms = squared_scores / (eigenvalues + 1 / prior_variances)
    complexity_terms = n_free_outputs * np.log1p(prior_variances * eigenvalues)
    log_bayes_factors = (fit_terms - complexity_terms).sum(axis=1) / 2
    return _HINGE_PRIOR_SDS[log_bayes_factors.argmax()] if log_bayes_factors.max() > _MIN_LOG_BAYES_FACTOR else 0.0

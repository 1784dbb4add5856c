"""Calibration of out-of-fold omics scores, jointly with covariates and nuisance terms: every model's last step."""

import numpy as np

from polyomic.models.core.training_set import TrainingSet
from polyomic.stats.glm import build_covariate_penalty, fit_common_slope
from polyomic.stats.nuisance_removal import FeatureAdjustment

# Slopes and penalties refer to omics scores with a standard deviation of 1.

#: Without evidence of an association, the omics scores still rank the samples but barely change a probability.
_MIN_SLOPE = 1e-4
#: Heuristic bound on the slope where the classes are separable.
_MAX_SLOPE = 20
#: A weak L2 penalty, which keeps the slope finite. Heuristic: it equals a normal prior with variance 10.
_SLOPE_PENALTY = 0.1
#: The L2 penalty of the n_classes² correction terms. Heuristic: a lower value overfits small cohorts.
_MIXING_PENALTY = 3.0
#: Scores with a smaller standard deviation are treated as constant.
_MIN_SCORE_SD = 1e-9


class ScoreCalibration:
    """The generalised linear model `covariates @ covariate_coefficients + omics @ mixing_matrix`.

    The training set's nuisance terms are fitted beside it, and then left out. The fit is under any sampling weights.

    Parameters
    ----------
    data : TrainingSet
    held_out_scores : ndarray of shape (n_samples, n_outputs), or None
        The out-of-fold omics scores.

    Attributes
    ----------
    mixing_matrix : ndarray of shape (n_outputs, n_outputs)
        A non-negative slope times the identity. With more than two classes it also has a penalised correction, by
        which each class's score can depend on the others'. Without `held_out_scores` it is the identity.
    covariate_coefficients : ndarray of shape (n_design_columns, n_outputs)
        With the intercept first.
    scores : ndarray of shape (n_samples, n_outputs)
        The training samples' calibrated scores.
    loss : float
        The mean loss of `scores` and the nuisance terms over the validation samples. Without `held_out_scores` it is
        infinite.
    """

    def __init__(self, data: TrainingSet, held_out_scores: np.ndarray | None) -> None:
        if held_out_scores is None:
            omics_scores = np.zeros_like(data.working_residuals.offset)
            self.mixing_matrix = np.eye(omics_scores.shape[1])
        else:
            self.mixing_matrix = _fit_mixing_matrix(data, held_out_scores)
            omics_scores = held_out_scores @ self.mixing_matrix
        design = data.fitted_covariate_design
        weights = data.weight_samples(data.validation_mask)
        self.covariate_coefficients, nuisance_scores = data.nuisance_terms.fit_adjusted(
            data.task, data.target, weights, design, build_covariate_penalty(design), omics_scores
        )
        self.scores = design @ self.covariate_coefficients + omics_scores
        total_loss, _ = data.task.compute_loss_and_gradient(self.scores + nuisance_scores, data.target, weights)
        self.loss = np.inf if held_out_scores is None else float(total_loss / weights.sum())


def _fit_mixing_matrix(data: TrainingSet, held_out_scores: np.ndarray) -> np.ndarray:
    """Return the shrunken map from uncalibrated to calibrated omics scores, of shape (n_outputs, n_outputs)."""
    n_outputs = held_out_scores.shape[1]
    identity = np.eye(n_outputs)
    centred = held_out_scores - held_out_scores[data.validation_mask].mean(axis=0)
    sd = np.sqrt((centred[data.validation_mask] ** 2).mean())
    if sd < _MIN_SCORE_SD:
        return _MIN_SLOPE * identity
    standardised = centred / sd
    shrinkage_factor = _compute_shrinkage_factor(data, standardised)
    if shrinkage_factor == 0:
        return _MIN_SLOPE * identity / sd
    mixing_matrix = identity * _fit_slope(data, standardised)
    if n_outputs > 2:
        covariate_design = data.fitted_covariate_design
        design = np.hstack([covariate_design, standardised])
        penalty = np.append(build_covariate_penalty(covariate_design), np.full(n_outputs, _MIXING_PENALTY))
        offset = standardised @ mixing_matrix
        coefficients, _ = data.nuisance_terms.fit_adjusted(
            data.task, data.target, data.weight_samples(data.validation_mask), design, penalty, offset
        )
        mixing_matrix += shrinkage_factor * coefficients[-n_outputs:]
    return (shrinkage_factor * mixing_matrix + _MIN_SLOPE * identity) / sd


def _fit_slope(data: TrainingSet, scores: np.ndarray) -> float:
    """Fit one slope for all outputs of the standardised `scores`, jointly with the other terms."""
    covariate_design = data.fitted_covariate_design
    design, penalty = data.nuisance_terms.extend_design(covariate_design, build_covariate_penalty(covariate_design))
    weights = data.weight_samples(data.validation_mask)
    slope = fit_common_slope(data.task, data.target, weights, design, penalty, scores, _SLOPE_PENALTY)
    return float(np.clip(slope, 0, _MAX_SLOPE))


def _compute_shrinkage_factor(data: TrainingSet, scores: np.ndarray) -> float:
    """Return the positive-part James-Stein factor 1 − 1/z², or 0 for a negative association.

    z is the score statistic of the slope, with a cluster-robust variance over `data.groups`.
    """
    if data.nuisance_terms:
        nuisance_scores = data.working_residuals.nuisance_scores
        scores = FeatureAdjustment.fit(scores, data.validation_mask, nuisance_scores).adjust_values(scores)
    group_contributions = np.bincount(data.groups, (data.working_residuals.residuals * scores).sum(axis=1))
    z_squared = max(group_contributions.sum(), 0) ** 2 / max((group_contributions**2).sum(), 1e-12)
    return 1 - 1 / max(z_squared, 1)

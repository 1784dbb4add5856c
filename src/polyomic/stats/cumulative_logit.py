"""The likelihood of the proportional-odds model (McCullagh 1980), with its thresholds profiled out.

The model is P(level ≤ k) = expit(threshold[k] − score). As a Cox model's baseline hazard does, the thresholds absorb
any shift of the scores, so a solver needs to know only the scores.
"""

from typing import NamedTuple

import numpy as np
import scipy

#: A level without samples gets this many at the mean score, as in Jeffreys' prior. That keeps its thresholds finite.
_ABSENT_LEVEL_PSEUDO_COUNT = 0.5
#: Centred scores are clipped to this, so that no probability underflows.
_MAX_ABS_SCORE = 300
#: The variance of the standard logistic distribution.
_LOGISTIC_VARIANCE = np.pi**2 / 3
_MAX_ITERATIONS = 60
#: Of the last Newton step, in logits. It leaves an error of about its square, which finite differences tolerate.
_STEP_TOLERANCE = 1e-4
#: An increase of the loss by less than this fraction is rounding error.
_LOSS_TOLERANCE = 1e-12
#: A step may close at most this fraction of the distance between two thresholds.
_MAX_GAP_SHRINKAGE = 0.9
#: Relative to the total weight. It keeps the Hessian invertible where the scores separate the levels.
_HESSIAN_JITTER = 1e-10


class ProfileFit(NamedTuple):
    """The thresholds that minimise the loss at given scores, with that loss and its gradient."""

    #: Ascending, of shape (..., n_levels - 1).
    thresholds: np.ndarray
    #: The weighted negative log-likelihood, of shape (...).
    loss: np.ndarray
    #: With respect to the scores, of shape (..., n_samples).
    gradient: np.ndarray


def compute_level_probabilities(thresholds: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the probabilities of shape (n_samples, n_levels), given `scores` of shape (n_samples,)."""
    return np.diff(scipy.special.expit(thresholds - scores[:, None]), axis=1, prepend=0, append=1)


class _NewtonStep(NamedTuple):
    """The mean loss at some thresholds, and their next step."""

    #: Of shape (..., 1), as is the first-order `decrease` by the step.
    loss: np.ndarray
    step: np.ndarray
    decrease: np.ndarray
    #: Of shape (..., n_samples + n_levels): the gradient with respect to the scores, and its negative derivatives
    #: with respect to each sample's upper and lower threshold.
    gradient: np.ndarray
    upper_curvature: np.ndarray
    lower_curvature: np.ndarray


class ProfileLikelihood:
    """The loss of fixed levels and weights as a function of the scores. Each fit warm-starts the next.

    Between the thresholds a < b, the probability is expit(score − a) · expit(b − score) · (1 − exp(a − b)). That
    product does not cancel in the tails, and its last factor is common to the samples of a level.

    Parameters
    ----------
    codes : ndarray of shape (n_samples,)
        Each sample's level, from 0 to `n_levels - 1`.
    weights : ndarray of shape (..., n_samples)
        A boolean mask or sample weights. Leading axes stack several models.
    n_levels : int
    """

    def __init__(self, codes: np.ndarray, weights: np.ndarray, n_levels: int) -> None:
        self._total_weights = weights.sum(axis=-1, keepdims=True, dtype=float)
        self._proportions = weights / np.where(self._total_weights > 0, self._total_weights, 1)
        # A pseudo-sample of each level follows the samples. It has a weight only if its level is absent.
        self._codes = np.append(codes, np.arange(n_levels))
        indicators = np.eye(n_levels)[self._codes]
        mean_weights = 1 / np.maximum(np.count_nonzero(weights, axis=-1, keepdims=True), 1)
        is_absent = self._proportions @ indicators[: len(codes)] == 0
        pseudo_weights = is_absent * _ABSENT_LEVEL_PSEUDO_COUNT * mean_weights
        self._weights = np.concatenate([self._proportions, pseudo_weights], axis=-1)
        level_weights = self._weights @ indicators
        self._middle_weights = level_weights[..., 1:-1]
        self._upper_indicators, self._lower_indicators = indicators[:, :-1].copy(), indicators[:, 1:].copy()
        self._identity = np.eye(n_levels - 1)
        #: Maps the thresholds to the gaps between them.
        self._differences = np.diff(self._identity, axis=1)
        cumulative_weights = level_weights.cumsum(axis=-1)
        self._marginal_thresholds = scipy.special.logit(cumulative_weights[..., :-1] / cumulative_weights[..., -1:])

    def fit(self, scores: np.ndarray) -> ProfileFit:
        """Minimise the loss at `scores`, of shape (..., n_samples), by Newton's method with step halving."""
        n_samples = scores.shape[-1]
        mean_scores = np.vecdot(self._proportions, scores)[..., None]
        centred = np.zeros((*mean_scores.shape[:-1], len(self._codes)))
        centred[..., :n_samples] = scores - mean_scores
        centred = centred.clip(-_MAX_ABS_SCORE, _MAX_ABS_SCORE)
        odds_ratios = np.exp(centred)
        # The spread of the scores attenuates the marginal log-odds by about this factor.
        attenuation = np.sqrt(1 + np.vecdot(self._weights, centred**2)[..., None] / _LOGISTIC_VARIANCE)

        thresholds = best_thresholds = attenuation * self._marginal_thresholds
        newton = self._compute_newton_step(thresholds, odds_ratios)
        best_loss, step = newton.loss, newton.step
        for _ in range(_MAX_ITERATIONS):
            if np.abs(newton.step).max(initial=0) < _STEP_TOLERANCE:
                break
            thresholds = best_thresholds + step
            newton = self._compute_newton_step(thresholds, odds_ratios)
            is_accepted = newton.loss <= best_loss * (1 + _LOSS_TOLERANCE)
            best_thresholds = np.where(is_accepted, thresholds, best_thresholds)
            best_loss = np.minimum(newton.loss, best_loss)
            step = np.where(is_accepted, newton.step, step / 2)

        # The last step is small enough for a Taylor expansion to replace another evaluation.
        is_converged = np.abs(newton.step).max(axis=-1, keepdims=True) < _STEP_TOLERANCE
        step = newton.step * is_converged
        thresholds = thresholds + step
        loss = newton.loss - is_converged * newton.decrease / 2
        gradient = newton.gradient - newton.upper_curvature * (step @ self._upper_indicators.T)
        gradient = (gradient - newton.lower_curvature * (step @ self._lower_indicators.T))[..., :n_samples]
        # The pseudo-samples move with the mean score, and their gradient cancels the sum of the others'.
        gradient -= self._proportions * gradient.sum(axis=-1, keepdims=True)
        self._marginal_thresholds = thresholds / attenuation
        total_weights = self._total_weights
        return ProfileFit(thresholds + mean_scores, (loss * total_weights)[..., 0], gradient * total_weights)

    def _compute_newton_step(self, thresholds: np.ndarray, odds_ratios: np.ndarray) -> _NewtonStep:
        """Evaluate the loss at `thresholds`. `odds_ratios` are the exponentials of the centred scores."""
        odds = np.exp(np.minimum(np.maximum(thresholds, -_MAX_ABS_SCORE), _MAX_ABS_SCORE))
        # The probabilities of a level at or below each sample's own, and at or above it.
        at_most = 1 / (1 + (1 / odds) @ self._upper_indicators.T * odds_ratios)
        at_least = 1 / (1 + odds @ self._lower_indicators.T / odds_ratios)
        gaps = thresholds @ self._differences
        gap_factors = -np.expm1(-gaps)
        log_likelihood = np.vecdot(self._weights, np.log(at_most * at_least))
        log_likelihood += np.vecdot(self._middle_weights, np.log(gap_factors))

        above, below = self._weights * (1 - at_most), self._weights * (1 - at_least)
        upper_curvature, lower_curvature = above * at_most, below * at_least
        gap_slopes = self._middle_weights * (1 / gap_factors - 1)
        descent = above @ self._upper_indicators - below @ self._lower_indicators + gap_slopes @ self._differences.T
        diagonal = upper_curvature @ self._upper_indicators + lower_curvature @ self._lower_indicators
        hessian = self._differences * (gap_slopes / gap_factors)[..., None, :] @ self._differences.T
        hessian += (diagonal + _HESSIAN_JITTER)[..., None] * self._identity
        step = np.linalg.solve(hessian, descent[..., None])[..., 0]
        gap_change = (step @ self._differences / gaps).min(axis=-1, keepdims=True, initial=-_MAX_GAP_SHRINKAGE)
        step *= -_MAX_GAP_SHRINKAGE / gap_change
        decrease = np.vecdot(descent, step)[..., None]
        return _NewtonStep(-log_likelihood[..., None], step, decrease, above - below, upper_curvature, lower_curvature)

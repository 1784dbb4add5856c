"""Technical columns as random effects in a generalised linear model, with variances chosen by empirical Bayes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from polyomic.stats.glm import DesignMatrix, build_covariate_penalty, fit_glm
from polyomic.stats.tasks import Task

#: Each sample's level as an integer code from 0, by column name.
type LevelCodes = Mapping[str, np.ndarray]

#: Candidate prior standard deviations of a level's effect: in logits, log hazards or residual standard deviations.
_PRIOR_SDS = np.geomspace(0.02, 5, 17)
#: The log Bayes factor that a column needs to enter a model. A column that is unrelated to the outcome reaches it in
#: under one training set of ten. A higher one leaves more of a weak association for the omics to learn.
_MIN_LOG_BAYES_FACTOR = 0.5
#: A column determines the outcome if it leaves less than this fraction of its variance, ...
_MAX_DETERMINED_VARIANCE_FRACTION = 0.2
#: ... in fewer than this many samples. Eight are the fewest with which a cross-validated score test can reach z = 2.
_MIN_DISCORDANT_SAMPLES = 8
_ROUNDING_ERROR = 1e-12
#: Up to this many elements, a dense matrix of indicators is faster than the overhead of a sparse one.
_MAX_DENSE_SIZE = 100_000


class AdjustedFit(NamedTuple):
    """A model that was fitted together with nuisance terms."""

    #: Of shape (n_columns, n_outputs). The intercept, which comes first, is that of a level with the average case mix.
    coefficients: np.ndarray
    #: What each sample's levels add to the scores, of shape (n_samples, n_outputs).
    nuisance_scores: np.ndarray


@dataclass(frozen=True, eq=False)
class NuisanceTerms:
    """The technical columns that are associated with the outcome. Without any, it is false."""

    levels: LevelCodes
    #: By column, the prior standard deviation of its levels' effects.
    prior_sds: Mapping[str, float]

    @classmethod
    def fit(
        cls,
        task: Task,
        target: np.ndarray,
        mask: np.ndarray,
        design: np.ndarray,
        levels: LevelCodes,
        *,
        min_log_bayes_factor: float = _MIN_LOG_BAYES_FACTOR,
    ) -> NuisanceTerms:
        """Choose the columns of `levels` that add to the covariates, and their variances, on the samples in `mask`.

        `mask` may also hold the samples' weights.

        `design` holds the intercept and the covariates. A column that determines the outcome is left out, since no
        other term could be fitted beside it.
        """
        prior_sds = {}
        if levels:
            rows = mask > 0
            scores = (design @ fit_glm(task, target, mask, design, build_covariate_penalty(design)))[rows]
            for name, codes in levels.items():
                if determines_outcome(task, target[rows], codes[rows]):
                    continue
                log_bayes_factors = _compute_log_bayes_factors(
                    task, target[rows], design[rows], scores, codes[rows], mask[rows].astype(float)
                )
                if log_bayes_factors.max() > min_log_bayes_factor:
                    prior_sds[name] = float(_PRIOR_SDS[log_bayes_factors.argmax()])
        return cls({name: levels[name] for name in prior_sds}, prior_sds)

    def __bool__(self) -> bool:
        return bool(self.levels)

    def extend_design(self, design: np.ndarray, penalty: np.ndarray) -> tuple[DesignMatrix, np.ndarray]:
        """Append an indicator of each level to `design`, and its prior precision to `penalty`."""
        if not self:
            return design, penalty
        level_counts = [codes.max() + 1 for codes in self.levels.values()]
        penalty = np.append(penalty, np.repeat([sd**-2 for sd in self.prior_sds.values()], level_counts))
        dense_blocks = [block for block in self._indicators if isinstance(block, np.ndarray)]
        if len(dense_blocks) == len(self._indicators):
            return np.hstack([design, *dense_blocks]), penalty
        return scipy.sparse.hstack(list(map(scipy.sparse.csr_array, [design, *self._indicators])), "csr"), penalty

    @cached_property
    def _indicators(self) -> list[DesignMatrix]:
        return [_encode_indicators(codes) for codes in self.levels.values()]

    def fit_adjusted(
        self,
        task: Task,
        target: np.ndarray,
        mask: np.ndarray,
        design: np.ndarray,
        penalty: np.ndarray,
        offset: np.ndarray | float = 0.0,
    ) -> AdjustedFit:
        """Fit `design`, whose first column is the intercept, beside these terms. The arguments are those of `fit_glm`.

        The intercept is then refitted without them, so that predictions that ignore the levels are right on average.
        """
        extended_design, extended_penalty = self.extend_design(design, penalty)
        all_coefficients = fit_glm(task, target, mask, extended_design, extended_penalty, offset=offset)
        if not self:
            return AdjustedFit(all_coefficients, np.zeros((len(design), task.n_outputs)))
        coefficients = all_coefficients[: design.shape[1]].copy()
        scores = offset + design @ coefficients
        coefficients[:1] += fit_glm(task, target, mask, design[:, :1], penalty[:1], offset=scores)
        return AdjustedFit(coefficients, extended_design @ all_coefficients - design @ coefficients)


def fit_level_effects(
    task: Task,
    target: np.ndarray,
    levels: LevelCodes,
    weights: np.ndarray | None = None,
    *,
    min_log_bayes_factor: float = _MIN_LOG_BAYES_FACTOR,
) -> tuple[NuisanceTerms, AdjustedFit]:
    """Fit a model of the outcome on `levels` alone, under any sample `weights`."""
    intercept = np.ones((len(target), 1))
    mask = np.ones(len(target)) if weights is None else weights
    terms = NuisanceTerms.fit(task, target, mask, intercept, levels, min_log_bayes_factor=min_log_bayes_factor)
    return terms, terms.fit_adjusted(task, target, mask, intercept, build_covariate_penalty(intercept))


def compute_null_residuals(task: Task, target: np.ndarray) -> np.ndarray:
    """Return centred one-hot classes, centred values or martingale residuals, of shape (n_samples, n_outputs)."""
    gradient = task.compute_loss_and_gradient(np.zeros((len(target), task.n_outputs)), target, np.ones(len(target)))[1]
    return gradient.mean(axis=0) - gradient


def determines_outcome(task: Task, target: np.ndarray, codes: np.ndarray) -> bool:
    """Return whether the outcome varies so little within the levels `codes` that nothing can be learned there."""
    residuals = compute_null_residuals(task, target)
    sizes = np.bincount(codes)
    within_degrees_of_freedom = len(codes) - np.count_nonzero(sizes)
    if not within_degrees_of_freedom:
        return True
    level_means = _encode_indicators(codes).T @ residuals / np.maximum(sizes, 1)[:, None]
    squares = ((residuals - level_means[codes]) ** 2).sum(axis=1)
    total_variance = (residuals**2).sum() / (len(codes) - 1)
    if squares.sum() > _MAX_DETERMINED_VARIANCE_FRACTION * total_variance * within_degrees_of_freedom:
        return False
    # Kish's effective count, which for classes is about the number of samples outside their level's main class.
    return bool(squares.sum() ** 2 < _MIN_DISCORDANT_SAMPLES * (squares**2).sum() + _ROUNDING_ERROR)


def _encode_indicators(codes: np.ndarray) -> DesignMatrix:
    """Return the one-hot encoding of `codes`, of shape (n_samples, n_levels)."""
    n_levels = codes.max() + 1
    if len(codes) * n_levels <= _MAX_DENSE_SIZE:
        return (codes[:, None] == np.arange(n_levels)).astype(float)
    return scipy.sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))


def _compute_log_bayes_factors(
    task: Task,
    target: np.ndarray,
    design: np.ndarray,
    scores: np.ndarray,
    codes: np.ndarray,
    sample_weights: np.ndarray,
) -> np.ndarray:
    """Return the log Bayes factor of a random effect of `codes` at each of `_PRIOR_SDS`, against none.

    It is the restricted likelihood of one Newton step from `scores`, the fit of `design`. The indicators are
    orthogonal, so by the Woodbury identity the cost is linear in the number of levels.
    """
    weights = task.compute_curvature(scores, target, sample_weights)
    residuals = -task.compute_loss_and_gradient(scores, target, sample_weights)[1]
    indicators = _encode_indicators(codes).T
    level_scores = indicators @ residuals
    level_information = indicators @ weights
    cross_information = indicators @ (design * weights[:, None])
    covariate_information = design.T * weights @ design + np.diag(build_covariate_penalty(design))
    n_free_outputs = max(1, task.n_outputs - 1)

    # The first axis runs over the prior standard deviations.
    prior_variances = _PRIOR_SDS[:, None] ** 2
    variances = 1 / (level_information + 1 / prior_variances)
    weighted_information = cross_information.T * variances[:, None]
    schur_complements = covariate_information - weighted_information @ cross_information
    cross_scores = weighted_information @ level_scores
    fits = variances @ (level_scores**2).sum(axis=1)
    fits += (cross_scores * np.linalg.solve(schur_complements, cross_scores)).sum(axis=(1, 2))
    if task.has_dispersion:
        residual_fractions = 1 - fits / max((residuals**2 / sample_weights[:, None]).sum(), _ROUNDING_ERROR)
        fits = -(len(target) - design.shape[1]) * np.log(np.maximum(residual_fractions, _ROUNDING_ERROR))
    log_determinant_ratios = np.linalg.slogdet(schur_complements)[1] - np.linalg.slogdet(covariate_information)[1]
    complexities = np.log1p(prior_variances * level_information).sum(axis=1) + log_determinant_ratios
    return (fits - n_free_outputs * complexities) / 2

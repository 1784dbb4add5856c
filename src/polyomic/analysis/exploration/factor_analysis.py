"""Group factor analysis by variational expectation-maximisation (EM).

Each view is modelled as factors × loadings plus isotropic noise, with one prior variance of the loadings for each view
and factor (automatic relevance determination). An iteration multiplies each view by a few columns twice, so no matrix
of samples² or features² is formed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import null_space, polar
from sklearn.utils.extmath import randomized_svd

from polyomic.data.view import View

# The thresholds are heuristics. benchmarks/exploring.py measures how well they recover planted factors.

#: Limits the time of a fit whose number of factors is not given.
MAX_AUTO_FACTORS = 25
#: In such a fit, a factor must explain this fraction of some view's variance. Less keeps more faint factors.
MIN_EXPLAINED_VARIANCE_RATIO = 0.02
#: Until the factors are selected, a factor has no loadings in a view of which it explains less. A wide view would
#: otherwise attract every factor in which it has a faint part, and a narrow view's own factors would be lost.
_MIN_ACTIVE_VARIANCE_RATIO = MIN_EXPLAINED_VARIANCE_RATIO / 4
#: Keeps the likelihood finite where the factors fit a view exactly.
_MIN_NOISE_FRACTION = 0.01

#: A feature or factor whose variance lies in fewer samples is dropped: its loadings would disclose their values.
_MIN_EFFECTIVE_SAMPLES = 5
#: A sample with a higher leverage has a direction of the factor space to itself, which is removed for the same reason.
_MAX_LEVERAGE = 0.75
#: A sample's norm is clipped to this multiple of the norms' upper quartile, which limits an outlier's influence.
_MAX_SAMPLE_NORM_RATIO = 2
#: In standard deviations. Scores are clipped so that one sample cannot set a factor's scale.
_MAX_ABS_FACTOR_SCORE = 6

#: An eigenvalue of the components' correlation matrix, for a factor to start from it. Two components that correlate by
#: more than 0.8 are merged.
_MIN_DISTINCT_EIGENVALUE = 0.2
#: The correlation of two components with fewer samples in common is too noisy, and is taken as 0.
_MIN_OVERLAPPING_SAMPLES = 10
#: The margin above the Marchenko-Pastur edge: a factor, and a multiple of the Tracy-Widom scale. More loses weak
#: factors, and less admits noise.
_NOISE_EDGE_FACTOR = 1.05
_NOISE_EDGE_SCALE_MULTIPLE = 3

#: Limits on time.
_N_EM_ITERATIONS = 12
_MAX_ROTATION_ITERATIONS = 200
_ROTATION_TOLERANCE = 1e-3
_MAX_ROTATION_FEATURES = 2000
_MAX_REDUNDANCY_SAMPLES = 200


@dataclass
class FactorBlock:
    """One view's data and parameters during a fit."""

    #: `rows` × `columns`, centred. Missing values hold the model's current reconstruction.
    values: np.ndarray
    #: The indices of the samples that have the view.
    rows: np.ndarray
    #: The indices of the features that vary in enough samples.
    columns: np.ndarray
    missing_mask: np.ndarray | None
    #: The mean square of the observed values.
    variance: float
    noise_variance: float = 1.0
    #: The factor by which the view is down-weighted, since its features' noise is correlated.
    redundancy: float = 1.0
    #: The fraction of `variance` that a factor must explain to have loadings in this view.
    min_variance_ratio: float = 0.0
    #: Features × factors: the posterior mean.
    loadings: np.ndarray = field(init=False)
    #: Factors × factors: the posterior covariance of a feature's loadings.
    loading_covariance: np.ndarray = field(init=False)
    #: Factors × factors: the expected sums of squares and products of the factors over `rows`.
    factor_moments: np.ndarray = field(init=False)

    @classmethod
    def from_view(cls, view: View) -> FactorBlock:
        """Build the block of a preprocessed view, without its rare features and with outlying samples shrunk."""
        rows = np.flatnonzero(view.present_mask)
        values = view.values[rows]
        columns = np.flatnonzero(_has_enough_effective_samples(values))
        values = values.take(columns, axis=1)
        if not values.size:
            return cls(values, rows, columns, missing_mask=None, variance=1.0)
        missing_mask = None if view.imputed_mask is None else view.imputed_mask[rows].take(columns, axis=1)
        norms = np.maximum(np.linalg.norm(values, axis=1), 1e-6)
        values *= np.minimum(1, _MAX_SAMPLE_NORM_RATIO * np.quantile(norms, 0.75) / norms)[:, None]
        values -= values.mean(axis=0)
        n_observed = values.size - (0 if missing_mask is None else np.count_nonzero(missing_mask))
        variance = float(np.vecdot(values, values).sum(dtype=float) / n_observed)
        return cls(values, rows, columns, missing_mask, variance)

    @property
    def explained_variance_ratio(self) -> np.ndarray:
        """The fraction of the view's variance that each factor explains."""
        mean_squared_loadings = (self.loadings**2).mean(axis=0) + self.loading_covariance.diagonal()
        return mean_squared_loadings * self.factor_moments.diagonal() / len(self.rows) / self.variance

    @property
    def precision(self) -> np.ndarray:
        """Factors × factors: the view's contribution to the posterior precision of a sample's factors."""
        loading_moments = self.loadings.T @ self.loadings + len(self.loadings) * self.loading_covariance
        return loading_moments / self.effective_noise_variance

    @property
    def effective_noise_variance(self) -> float:
        """The noise variance by which the view is weighted against the others."""
        return self.noise_variance * self.redundancy

    def update_loadings(self, factors: np.ndarray, factor_covariance: np.ndarray) -> None:
        """Run the M step: update the loadings, the noise variance and the imputed values.

        `factors` is `rows` × factors, and `factor_covariance` is the sum of their posterior covariances. The prior
        variance of a factor's loadings is an empirical Bayes estimate, so an inactive factor's loadings shrink to 0.
        """
        self.factor_moments = factors.T @ factors + factor_covariance
        cross_products = factors.T.astype(np.float32) @ self.values
        inverse_moments = np.linalg.inv(self.factor_moments)
        least_squares_loadings = inverse_moments.astype(np.float32) @ cross_products
        prior_variance = (least_squares_loadings**2).mean(axis=1) - self.noise_variance * inverse_moments.diagonal()
        prior_variance[prior_variance < self.min_variance_ratio * self.variance] = 0
        prior_precision = np.diag(1 / prior_variance.clip(1e-9, self.variance))
        self.loading_covariance = np.linalg.inv(self.factor_moments / self.noise_variance + prior_precision)
        shrunk_loadings = (self.loading_covariance / self.noise_variance).astype(np.float32) @ cross_products
        self.loadings = shrunk_loadings.T
        residual_variance = self.variance - np.vecdot(shrunk_loadings, cross_products).sum() / self.values.size
        self.noise_variance = float(max(residual_variance, _MIN_NOISE_FRACTION * self.variance))
        if self.missing_mask is not None:
            np.copyto(self.values, factors.astype(np.float32) @ shrunk_loadings, where=self.missing_mask)


def fit_factors(blocks: Sequence[FactorBlock], n_samples: int, n_factors: int | None, seed: int | None) -> None:
    """Fit the loadings and noise variances of `blocks` in place. With `n_factors=None`, select the factors too.

    The factors are sorted by explained variance, and signed so that their largest loadings tend to be positive.
    """
    factors = _initialise_factors(blocks, n_samples, n_factors, seed)
    for block in blocks:
        block.min_variance_ratio = 0 if n_factors else _MIN_ACTIVE_VARIANCE_RATIO
        block.update_loadings(factors[block.rows], np.eye(factors.shape[1]))
    factors = _run_em(blocks, factors)
    if n_factors is None:
        factors = _prune_factors(blocks, factors)
    if factors.size:
        # Once the factors are fixed, faint loadings can no longer distort them.
        for block in blocks:
            block.min_variance_ratio = 0
        _run_em_step(blocks, n_samples)
    order = np.argsort(-np.sum([block.explained_variance_ratio for block in blocks], axis=0), kind="stable")
    third_moments = np.sum([(block.loadings**3).mean(axis=0) for block in blocks], axis=0)
    _transform_factor_basis(blocks, np.diag(np.where(third_moments < 0, -1, 1))[:, order])


def _initialise_factors(
    blocks: Sequence[FactorBlock], n_samples: int, n_factors: int | None, seed: int | None
) -> np.ndarray:
    """Return initial factors, samples × factors, from the SVD of the views' principal components.

    Each view is decomposed separately, since a wide view's noise would mask a narrow view's components.
    """
    components = np.hstack([_initialise_block(block, n_samples, n_factors, seed) for block in blocks])
    if not n_factors:
        components = _merge_similar_components(components)
    left_vectors, singular_values, _ = np.linalg.svd(components, full_matrices=False)
    n_initial = n_factors or min(MAX_AUTO_FACTORS, n_samples // 3, np.count_nonzero(singular_values > 1e-6))
    return left_vectors[:, :n_initial] * np.sqrt(n_samples)


def _initialise_block(block: FactorBlock, n_samples: int, n_factors: int | None, seed: int | None) -> np.ndarray:
    """Set the block's noise variance and redundancy by PCA, and return its component scores in units of the noise.

    The scores have a row for each of the `n_samples`, which is 0 for a sample without the view.
    """
    n_components = min(n_factors or MAX_AUTO_FACTORS, *block.values.shape)
    u, singular_values, vt = randomized_svd(block.values, n_components, n_iter=2, random_state=seed)
    variance_ratios = singular_values**2 / (block.variance * block.values.size)
    if n_factors is None:
        n_components = _count_components_above_noise(variance_ratios, *block.values.shape)
    block.noise_variance = block.variance * max(1 - variance_ratios[:n_components].sum(), _MIN_NOISE_FRACTION)

    component_scores = u[:, :n_components] * singular_values[:n_components]
    subsample = slice(None, None, len(u) // _MAX_REDUNDANCY_SAMPLES + 1)
    residuals = block.values[subsample] - component_scores[subsample] @ vt[:n_components]
    block.redundancy = _estimate_redundancy(residuals, u[subsample, :n_components])

    scaled_scores = np.zeros((n_samples, n_components))
    scaled_scores[block.rows] = component_scores / np.sqrt(block.effective_noise_variance)
    return scaled_scores


def _count_components_above_noise(variance_ratios: np.ndarray, n_samples: int, n_features: int) -> int:
    """Count the leading components that each exceed the largest that the remaining variance would give as noise."""
    indices = np.arange(min(len(variance_ratios), min(n_samples, n_features) // 2))
    remaining_ratios = 1 - (np.cumsum(variance_ratios) - variance_ratios)[indices]
    noise_ratios = remaining_ratios * _compute_marchenko_pastur_edge(n_samples - indices, n_features - indices)
    is_above_noise = variance_ratios[indices] > np.maximum(noise_ratios, MIN_EXPLAINED_VARIANCE_RATIO)
    return int(np.cumprod(is_above_noise).sum())


def _compute_marchenko_pastur_edge(n_samples: np.ndarray | int, n_features: np.ndarray | int) -> np.ndarray:
    """Return the fraction of variance that the first principal component of white noise rarely exceeds.

    The centre and scale are those of the largest eigenvalue's Tracy-Widom distribution (Johnstone 2001).
    """
    root_sum = np.sqrt(n_samples) + np.sqrt(n_features)
    scale = root_sum * (1 / np.sqrt(n_samples) + 1 / np.sqrt(n_features)) ** (1 / 3)
    return (_NOISE_EDGE_FACTOR * root_sum**2 + _NOISE_EDGE_SCALE_MULTIPLE * scale) / ((n_samples - 1) * n_features)


def _estimate_redundancy(residuals: np.ndarray, removed_vectors: np.ndarray) -> float:
    """Return the square root of the ratio of a view's features to its effective number of independent features.

    `residuals` is samples × features after the left singular vectors `removed_vectors` were projected out. The square
    root is a compromise (docs/benchmarks.md): without a correction a wide view attracts every factor, and with the full
    ratio too little of it is explained.
    """
    unit_rows = residuals / np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-6)
    # Projecting components out correlates the samples' residuals by itself, and adding this term cancels that.
    correction = removed_vectors / np.sqrt(np.maximum(1 - np.vecdot(removed_vectors, removed_vectors), 0.1))[:, None]
    cosines = (unit_rows @ unit_rows.T + correction @ correction.T)[np.triu_indices(len(unit_rows), 1)]
    # The cosine of two samples has a variance of 1 over the effective number of features.
    return max(1.0, float(cosines.var()) * unit_rows.shape[1]) ** 0.5


def _merge_similar_components(components: np.ndarray) -> np.ndarray:
    """Project out the differences between components that agree in the samples that have both their views.

    Two components that differ only in which samples lack them would otherwise split one factor in two.
    """
    is_observed = (components != 0).astype(float)
    pairwise_squares = (components**2).T @ is_observed
    n_overlapping = is_observed.T @ is_observed
    correlations = components.T @ components / np.sqrt(np.maximum(pairwise_squares * pairwise_squares.T, 1e-12))
    eigenvalues, eigenvectors = np.linalg.eigh(correlations * (n_overlapping >= _MIN_OVERLAPPING_SAMPLES))
    norms = np.linalg.norm(components, axis=0)
    distinct_axes = eigenvectors[:, eigenvalues > _MIN_DISTINCT_EIGENVALUE]
    return components / norms @ distinct_axes @ distinct_axes.T * norms


def _run_em(blocks: Sequence[FactorBlock], factors: np.ndarray) -> np.ndarray:
    """Run the EM iterations, with a rotation at the start and halfway, and return the new factors."""
    if not factors.size:
        return factors
    for iteration in range(_N_EM_ITERATIONS):
        if iteration in (0, _N_EM_ITERATIONS // 2):
            _transform_factor_basis(blocks, _compute_quartimax_rotation(blocks))
        factors = _run_em_step(blocks, len(factors))
    return factors


def _run_em_step(blocks: Sequence[FactorBlock], n_samples: int) -> np.ndarray:
    """Run one E step and one M step, and return the factors' posterior means, samples × factors."""
    n_factors = blocks[0].loadings.shape[1]
    has_view = np.zeros((n_samples, len(blocks)), dtype=bool)
    projections = np.zeros((n_samples, n_factors))
    for index, block in enumerate(blocks):
        has_view[block.rows, index] = True
        projections[block.rows] += block.values @ block.loadings / block.effective_noise_variance
    # Samples with the same pattern of views have the same posterior covariance.
    patterns, pattern_indices, pattern_counts = np.unique(has_view, axis=0, return_inverse=True, return_counts=True)
    precisions = np.array([block.precision for block in blocks])
    covariances = np.linalg.inv(np.eye(n_factors) + np.tensordot(patterns, precisions, 1))
    factors = np.empty_like(projections)
    for index, covariance in enumerate(covariances):
        pattern_mask = pattern_indices == index
        factors[pattern_mask] = projections[pattern_mask] @ covariance
    factors = factors.clip(-_MAX_ABS_FACTOR_SCORE, _MAX_ABS_FACTOR_SCORE)

    # Parameter expansion: without whitening, the factors would take thousands of iterations to reach unit variance.
    second_moments = (factors.T @ factors + np.tensordot(pattern_counts, covariances, 1)) / n_samples
    eigenvalues, eigenvectors = np.linalg.eigh(second_moments)
    whitening = eigenvectors / np.sqrt(eigenvalues) @ eigenvectors.T
    for block, pattern_has_view in zip(blocks, patterns.T, strict=True):
        factor_covariance = whitening @ np.tensordot(pattern_counts * pattern_has_view, covariances, 1) @ whitening
        block.update_loadings(factors[block.rows] @ whitening, factor_covariance)
    return factors @ whitening


def _compute_quartimax_rotation(blocks: Sequence[FactorBlock]) -> np.ndarray:
    """Return the quartimax rotation, which makes each factor sparse in views and features. Views weigh equally."""
    weighted_loadings = []
    for block in blocks:
        subsample = block.loadings[:: len(block.columns) // _MAX_ROTATION_FEATURES + 1]
        weighted_loadings.append(subsample / (len(subsample) * block.variance**2) ** 0.25)
    loadings = np.vstack(weighted_loadings)
    rotation = np.eye(loadings.shape[1], dtype=np.float32)
    for _ in range(_MAX_ROTATION_ITERATIONS):
        previous_rotation = rotation
        rotated = loadings @ rotation
        rotation = polar(loadings.T @ (rotated * rotated * rotated) + 1e-12 * rotation)[0]
        if np.abs(rotation - previous_rotation).max() < _ROTATION_TOLERANCE:
            break
    return rotation


def _prune_factors(blocks: Sequence[FactorBlock], factors: np.ndarray) -> np.ndarray:
    """Drop factors and refit until all that remain qualify, and return those."""
    while True:
        basis = _compute_retained_basis(blocks, factors)
        if basis.shape[1] == factors.shape[1]:
            return factors
        _transform_factor_basis(blocks, basis)
        factors = _run_em(blocks, factors @ basis)


def _compute_retained_basis(blocks: Sequence[FactorBlock], factors: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis, factors × retained factors, of the subspace to keep."""
    leverage = np.vecdot(factors, factors) / len(factors)
    # One sample's direction is removed first, since the rotation may have spread it over real factors.
    if leverage.max() > _MAX_LEVERAGE:
        return null_space(factors[[leverage.argmax()]])
    is_above_noise = np.any([_is_above_noise(block) for block in blocks], axis=0)
    return np.eye(factors.shape[1])[:, is_above_noise & _has_enough_effective_samples(factors)]


def _is_above_noise(block: FactorBlock) -> np.ndarray:
    """Return whether each factor explains enough of the view, and more than noise could."""
    noise_ratio = block.noise_variance / block.variance * _compute_marchenko_pastur_edge(*block.values.shape)
    return block.explained_variance_ratio > max(MIN_EXPLAINED_VARIANCE_RATIO, noise_ratio - 1 / len(block.rows))


def _has_enough_effective_samples(values: np.ndarray) -> np.ndarray:
    """Return whether each column's sum of squares is spread over enough samples, by Kish's effective sample size."""
    squares = values**2
    effective_sizes = squares.sum(axis=0) ** 2 / np.maximum(np.einsum("ij,ij->j", squares, squares), 1e-12)
    return effective_sizes > min(_MIN_EFFECTIVE_SAMPLES, len(values) / 10)


def _transform_factor_basis(blocks: Sequence[FactorBlock], basis: np.ndarray) -> None:
    """Express each block's parameters in the orthonormal `basis`, old factors × new factors."""
    for block in blocks:
        block.loadings = block.loadings @ basis.astype(np.float32)
        block.loading_covariance = basis.T @ block.loading_covariance @ basis
        block.factor_moments = basis.T @ block.factor_moments @ basis

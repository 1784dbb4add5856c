"""Sparse multi-block partial least squares (PLS), as mixOmics' `block.splsda` computes it for DIABLO.

No block is copied. Deflation is a projection in sample space, so it is applied to the vectors that multiply a block.
Several sparsity settings are fitted at once, so that one pass over a block serves them all. Loadings have shape
(n_settings, n_features), and variates (n_settings, n_samples).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

#: Screening retains twice the features to keep, and this many more. It affects only speed.
_SCREENING_MARGIN = 100
#: A matrix product first copies the matrix, which pays only for more vectors than this. It affects only speed.
_MAX_VECMAT_VECTORS = 5
#: The Lanczos method stops at this residual relative to the eigenvalue. Its result only starts the sweeps.
_LANCZOS_TOLERANCE = 1e-3
#: Convergence is tested after each group of this many steps, up to a bound that a tie of eigenvalues could reach.
_LANCZOS_CHECK_INTERVAL = 4
_MAX_LANCZOS_STEPS = 60


@dataclass(frozen=True)
class PLSComponent:
    """One component: each block's loadings w and training variates t, with the outcome as the last block."""

    loadings: list[np.ndarray]
    variates: list[np.ndarray]
    #: The undeflated blocks times their loadings, for training and held-out samples alike. The outcome has none.
    projections: list[np.ndarray]
    #: Of shape (n_settings,).
    is_converged: np.ndarray

    def take_settings(self, index: np.ndarray | int) -> PLSComponent:
        """Index the settings axis of every array."""
        return PLSComponent(
            [loadings[index] for loadings in self.loadings],
            [variates[index] for variates in self.variates],
            [projections[index] for projections in self.projections],
            self.is_converged[index],
        )


@dataclass(frozen=True)
class DeflatedBlock:
    """The training rows of a standardised block, implicitly centred and deflated by the earlier components."""

    values: np.ndarray
    gram: np.ndarray
    train_mask: np.ndarray
    #: The largest norm of a column of `values`.
    max_feature_norm: float
    #: Orthonormal, of shape (n_settings, n_directions, n_samples). The first direction removes the mean.
    removed_directions: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray, gram: np.ndarray, train_mask: np.ndarray, n_settings: int) -> Self:
        """Return the block before the first deflation."""
        mean_direction = train_mask / np.sqrt(train_mask.sum())
        squared_norms = np.einsum("ij,ij->j", values, values)
        return cls(
            values, gram, train_mask, float(np.sqrt(squared_norms.max())), np.tile(mean_direction, (n_settings, 1, 1))
        )

    def take_settings(self, index: np.ndarray | int) -> Self:
        """Index the settings axis."""
        return replace(self, removed_directions=self.removed_directions[index])

    def deflate(self, variates: np.ndarray) -> Self:
        """Return the block with `variates` regressed out of every feature."""
        directions = _normalise_vectors(variates)[:, None]
        return replace(self, removed_directions=np.concatenate([self.removed_directions, directions], axis=1))

    def project_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Restrict `vectors` to the training samples, and project out the removed directions."""
        coefficients = np.matvec(self.removed_directions, vectors)
        return vectors * self.train_mask - np.vecmat(coefficients, self.removed_directions)

    def compute_leading_variates(self) -> np.ndarray:
        """Return each setting's scores on the first principal component of the deflated block.

        The Lanczos method runs on XXᵀ for all settings in lockstep.
        """
        n_settings, n_directions, n_samples = self.removed_directions.shape
        if n_directions == 1 and n_settings > 1:  # Before the first deflation, all settings are equal.
            return np.tile(self.take_settings(np.arange(1)).compute_leading_variates(), (n_settings, 1))
        max_steps = min(_MAX_LANCZOS_STEPS, n_samples)
        basis = np.empty((n_settings, n_directions + max_steps, n_samples), self.gram.dtype)
        basis[:, :n_directions] = self.removed_directions
        tridiagonal = np.zeros((n_settings, max_steps, max_steps))
        train_mask = self.train_mask.astype(basis.dtype)
        vectors = _normalise_vectors(self.project_vectors(np.random.default_rng(0).standard_normal(n_samples)))
        for step in range(max_steps):
            size = n_directions + step + 1
            basis[:, size - 1] = vectors
            vectors = _multiply_vectors(basis[:, size - 1], self.gram) * train_mask
            tridiagonal[:, step, step] = np.vecdot(vectors, basis[:, size - 1])
            # This also deflates. One pass of Gram-Schmidt leaves too much rounding error in float32.
            for _ in range(2):
                vectors -= np.vecmat(np.matvec(basis[:, :size], vectors), basis[:, :size])
            norms = np.sqrt(np.vecdot(vectors, vectors))
            if (step + 1) % _LANCZOS_CHECK_INTERVAL == 0 or step + 1 == max_steps:
                eigenvalues, eigenvectors = np.linalg.eigh(tridiagonal[:, : step + 1, : step + 1])
                residuals = norms * np.abs(eigenvectors[:, -1, -1])
                if step + 1 == max_steps or (residuals <= _LANCZOS_TOLERANCE * eigenvalues[:, -1]).all():
                    weights = eigenvectors[..., -1] * np.sqrt(np.maximum(eigenvalues[:, -1:], 0))
                    return self.project_vectors(np.vecmat(weights, basis[:, n_directions:size]))
            # A setting whose Krylov space is exhausted continues with zeros, and not with rounding error.
            norms *= norms > _LANCZOS_TOLERANCE**2 * np.abs(tridiagonal[:, 0, 0])
            tridiagonal[:, step + 1, step] = norms
            vectors /= np.where(norms > 0, norms, np.inf)[:, None]
        raise AssertionError("The last step returns.")


class _SparseLoadings:
    """One block's loadings during the sweeps of a component.

    An update reads only the features that passed the last screening. By the Cauchy-Schwarz inequality, another
    feature's product with a unit vector changes by at most its norm times that vector's change. The screening is
    repeated when this bound reaches the soft threshold, so the result equals that of updates with all features.
    """

    def __init__(self, block: DeflatedBlock, keep_counts: np.ndarray) -> None:
        self._block = block
        self._keep_counts = keep_counts
        n_samples, n_features = block.values.shape
        self.values = np.zeros((len(keep_counts), n_features), block.values.dtype)
        self._columns = np.zeros(0, dtype=int)
        self._features = block.values[:, :0]
        #: Each setting's unit vector at the last screening, and its largest product with a discarded feature.
        self._screened_directions = np.zeros((len(keep_counts), n_samples), block.values.dtype)
        self._discarded_maxima = np.full(len(keep_counts), np.inf)

    def update_settings(self, active: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Set the loadings of the `active` settings to the soft-thresholded, normalised `directions @ X`.

        X is the undeflated block. Return each setting's squared change, and its new projections Xw.
        """
        directions = _normalise_vectors(directions).astype(self.values.dtype)
        keep_counts = self._keep_counts[active]
        products = _multiply_vectors(directions, self._features)
        thresholds = _find_thresholds(products, keep_counts)
        distances = np.linalg.norm(directions - self._screened_directions[active], axis=1)
        if (thresholds <= self._discarded_maxima[active] + self._block.max_feature_norm * distances).any():
            products = self._screen_features(active, directions)
            thresholds = _find_thresholds(products, keep_counts)
        loadings = _normalise_vectors(_soft_threshold(products, thresholds, keep_counts))
        index = active[:, None], self._columns
        step = loadings - self.values[index]
        self.values[index] = loadings
        return np.vecdot(step, step), _multiply_vectors(loadings, self._features.T)

    def _screen_features(self, active: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Retain the features with large products or nonzero loadings, and return their products with `directions`."""
        products = _multiply_vectors(directions, self._block.values)
        magnitudes = np.abs(products)
        n_retained = min(2 * self._keep_counts[active].max() + _SCREENING_MARGIN, products.shape[1])
        is_retained = (magnitudes >= np.partition(magnitudes, -n_retained, axis=1)[:, [-n_retained]]).any(axis=0)
        is_retained[self._columns] |= self.values[active[:, None], self._columns].any(axis=0)
        self._columns = np.flatnonzero(is_retained)
        self._features = self._block.values if is_retained.all() else self._block.values.take(self._columns, axis=1)
        self._screened_directions[active] = directions
        magnitudes[:, self._columns] = -np.inf
        self._discarded_maxima[active] = magnitudes.max(axis=1)
        return products.take(self._columns, axis=1)


def fit_block_pls(
    blocks: Sequence[DeflatedBlock],
    outcome: np.ndarray,
    keep_counts: np.ndarray,
    *,
    design: float,
    tol: float,
    max_sweeps: int,
) -> list[PLSComponent]:
    """Fit the components one after another, deflating the blocks and the outcome after each.

    Parameters
    ----------
    blocks : sequence of DeflatedBlock
    outcome : ndarray of shape (n_samples, n_classes)
        The standardised one-hot outcome, which is 0 for held-out samples.
    keep_counts : ndarray of shape (n_components, n_blocks, n_settings)
        The number of nonzero loadings (mixOmics' keepX).
    design, tol, max_sweeps
        As for `DIABLO`.
    """
    design_matrix = np.full((len(blocks) + 1, len(blocks) + 1), float(design))
    design_matrix[-1] = design_matrix[:, -1] = 1
    np.fill_diagonal(design_matrix, 0)
    outcomes = np.tile(outcome, (keep_counts.shape[2], 1, 1))
    components = []
    for component_counts in keep_counts:
        component = _fit_component(blocks, outcomes, component_counts, design_matrix, tol, max_sweeps)
        components.append(component)
        block_variates = component.variates[:-1]
        blocks = [block.deflate(variates) for block, variates in zip(blocks, block_variates, strict=True)]
        directions = _normalise_vectors(np.stack(block_variates, axis=1))
        outcomes = outcomes - directions.mT @ (directions @ outcomes) / len(blocks)
    return components


def _fit_component(
    blocks: Sequence[DeflatedBlock],
    outcomes: np.ndarray,
    keep_counts: np.ndarray,
    design_matrix: np.ndarray,
    tol: float,
    max_sweeps: int,
) -> PLSComponent:
    """Fit one component by block coordinate ascent. A setting leaves the active set once it has converged."""
    n_settings = len(outcomes)
    outcome_loadings = np.linalg.svd(outcomes, full_matrices=False).Vh[:, 0]
    outcome_variates = np.matvec(outcomes, outcome_loadings)
    # The first update replaces the first block's variates without reading them.
    leading_variates = [block.compute_leading_variates() for block in blocks[1:]]
    variates = np.array([outcome_variates, *leading_variates, outcome_variates])
    projections = np.zeros_like(variates[:-1])
    variates[np.vecdot(variates, variates[-1]) < 0] *= -1
    block_loadings = list(map(_SparseLoadings, blocks, keep_counts, strict=True))
    max_changes = np.full(n_settings, np.inf)

    def sum_linked_variates(block_index: int, active: np.ndarray) -> np.ndarray:
        return np.einsum("b,bsn->sn", design_matrix[block_index], variates)[active]

    for _ in range(max_sweeps):
        active = np.flatnonzero(max_changes >= tol)
        if len(active) == 0:
            break
        changes = np.empty((len(variates), len(active)))
        for index, (block, loadings) in enumerate(zip(blocks, block_loadings, strict=True)):
            active_block = block.take_settings(active)
            directions = active_block.project_vectors(sum_linked_variates(index, active))
            changes[index], projections[index, active] = loadings.update_settings(active, directions)
            variates[index, active] = active_block.project_vectors(projections[index, active])
        new_loadings = _normalise_vectors(np.vecmat(sum_linked_variates(-1, active), outcomes[active]))
        changes[-1] = ((new_loadings - outcome_loadings[active]) ** 2).sum(axis=1)
        outcome_loadings[active] = new_loadings
        variates[-1] = np.matvec(outcomes, outcome_loadings)
        max_changes[active] = changes.max(axis=0)
    all_loadings = [*(loadings.values for loadings in block_loadings), outcome_loadings]
    return PLSComponent(all_loadings, list(variates), list(projections), is_converged=max_changes < tol)


def _find_thresholds(products: np.ndarray, keep_counts: np.ndarray) -> np.ndarray:
    """Return each row's (`keep_counts` + 1)-th largest magnitude, or 0 if it has no more elements than that count."""
    n_settings, n_features = products.shape
    magnitudes = np.zeros((n_settings, n_features + 1), products.dtype)
    np.abs(products, out=magnitudes[:, 1:])
    magnitudes.sort(axis=1)
    return magnitudes[np.arange(n_settings), np.maximum(n_features - keep_counts, 0)]


def _soft_threshold(products: np.ndarray, thresholds: np.ndarray, keep_counts: np.ndarray) -> np.ndarray:
    """Soft-threshold each row. If ties set all of it to 0, keep its first `keep_counts` tied elements unshrunk."""
    bounds = thresholds[:, None]
    shrunk = products - np.minimum(np.maximum(products, -bounds), bounds)
    for row in np.flatnonzero(~shrunk.any(axis=1)):
        tied = np.flatnonzero(np.abs(products[row]) == thresholds[row])[: keep_counts[row]]
        shrunk[row, tied] = products[row, tied]
    return shrunk


def _multiply_vectors(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return `vectors @ matrix`, by the faster routine for this number of vectors."""
    return vectors @ matrix if len(vectors) > _MAX_VECMAT_VECTORS else np.vecmat(vectors, matrix)


def _normalise_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale to unit norm along the last axis. A numerically zero vector becomes 0."""
    norms = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return vectors / np.where(norms > 1e-9, norms, np.inf)

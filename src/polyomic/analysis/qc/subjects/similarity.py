"""The similarity of samples beyond their outcome, as dot products of row vectors."""

import numpy as np

from polyomic.arrays import MAD_TO_SD, compute_row_medians, normalise_columns
from polyomic.data.view import View
from polyomic.stats.design import compute_orthonormal_basis

#: The number of similarities that are held at once.
PAIR_CHUNK_SIZE = 10_000_000
#: Bounds the smaller side of a view, since whitening takes time cubic in it.
_MAX_WHITENING_DIMENSIONS = 600
#: Eigenvalues are capped at this multiple of their mean, so that a few strong factors do not set the ridge penalty.
_MAX_RELATIVE_EIGENVALUE = 5
#: The background of a large cohort is estimated against at most this many samples.
_MAX_PROBE_SAMPLES = 200
#: A sample's own background variance is shrunk towards the cohort's, which counts as this many pairs. A heuristic.
_PRIOR_PAIR_COUNT = 30


def compute_profiles(view: View, outcome: np.ndarray, *, is_whitened: bool) -> np.ndarray:
    """Return unit rows whose dot products are the samples' correlations given `outcome`, or zeros for absent samples.

    `is_whitened` shrinks the leading principal components first. Subtypes, batches and lineages then count for little,
    and what only a few samples share stands out.
    """
    values = view.subsample_features()
    n_samples = int(view.present_mask.sum())
    if n_samples > _MAX_WHITENING_DIMENSIONS:
        values = values[:, :: (values.shape[1] - 1) // _MAX_WHITENING_DIMENSIONS + 1]
    terms = np.column_stack([np.ones(n_samples), outcome[view.present_mask]])
    basis = compute_orthonormal_basis(normalise_columns(terms)).astype(np.float32)
    residuals = normalise_rows(values[view.present_mask])
    residuals -= basis @ (basis.T @ residuals)
    n_residual_dimensions = max(1, n_samples - basis.shape[1])
    # Residuals of one class correlate negatively. Giving the removed directions a typical variance cancels that.
    if is_whitened:
        residuals = _whiten_rows(residuals)
        # The mean is weighted, so that the near-zero variance between technical replicates does not count.
        component_variances = np.vecdot(residuals.T, residuals.T)
        variance = (component_variances**2).sum() / max(component_variances.sum(), 1e-12)
        variance *= min(1, len(component_variances) / n_residual_dimensions)
    else:
        variance = np.linalg.norm(residuals) ** 2 / n_residual_dimensions
    profiles = np.zeros((len(view.values), residuals.shape[1] + basis.shape[1]), np.float32)
    profiles[view.present_mask] = normalise_rows(np.hstack([residuals, np.sqrt(variance) * basis]))
    return profiles


def embed_samples(view: View, outcome: np.ndarray, *, is_whitened: bool) -> np.ndarray:
    """Return rows whose dot products are z-scores: correlations, over their spread among unrelated samples."""
    profiles = compute_profiles(view, outcome, is_whitened=is_whitened)
    # The correlations of independent features have the lowest spread. Whitening halves it.
    n_features = view.take(np.arange(1)).subsample_features().size
    return scale_to_background(profiles, min_sd=(0.5 if is_whitened else 1) / np.sqrt(n_features))


def scale_to_background(embedding: np.ndarray, min_sd: float) -> np.ndarray:
    """Scale the rows of `embedding`, so that each one's dot products have a robust standard deviation of about 1."""
    probe_rows = select_probe_rows(embedding.any(axis=1))
    probes = embedding[probe_rows]
    centre = np.median((probes @ probes.T)[np.triu_indices(len(probes), 1)])
    median_deviations = np.empty(len(embedding))
    for rows in np.array_split(np.arange(len(embedding)), len(embedding) * len(probes) // PAIR_CHUNK_SIZE + 1):
        deviations = np.abs(embedding[rows] @ probes.T - centre)
        deviations[rows[:, None] == probe_rows] = np.nan
        median_deviations[rows] = compute_row_medians(deviations)
    variances = (MAD_TO_SD * median_deviations) ** 2
    own_weight = len(probe_rows) / (len(probe_rows) + _PRIOR_PAIR_COUNT)
    variances = own_weight * variances + (1 - own_weight) * np.median(variances[probe_rows])
    return embedding / (np.maximum(variances, min_sd**2) ** 0.25).astype(np.float32)[:, None]


def select_probe_rows(present_mask: np.ndarray) -> np.ndarray:
    """Return the indices of a seeded random subsample of the samples in `present_mask`."""
    return np.random.default_rng(0).permutation(np.flatnonzero(present_mask))[:_MAX_PROBE_SAMPLES]


def normalise_rows(matrix: np.ndarray) -> np.ndarray:
    """Scale each row to unit Euclidean norm. A row of zeros is unchanged."""
    return normalise_columns(matrix.T).T


def find_nearest_neighbours(
    embedding: np.ndarray, rows: np.ndarray, n_neighbours: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the unsorted indices and dot products of the neighbours of `rows`, each (len(rows), n_neighbours)."""
    neighbours = np.empty((len(rows), n_neighbours), dtype=int)
    neighbour_similarities = np.empty((len(rows), n_neighbours), dtype=np.float32)
    n_chunks = len(rows) * len(embedding) // PAIR_CHUNK_SIZE + 1
    for chunk in np.array_split(np.arange(len(rows)), n_chunks):
        similarities = embedding[rows[chunk]] @ embedding.T
        similarities[np.arange(len(chunk)), rows[chunk]] = -np.inf
        neighbours[chunk] = np.argpartition(similarities, -n_neighbours, axis=1)[:, -n_neighbours:]
        neighbour_similarities[chunk] = np.take_along_axis(similarities, neighbours[chunk], axis=1)
    return neighbours, neighbour_similarities


def _whiten_rows(values: np.ndarray) -> np.ndarray:
    """Return rows whose dot products are the hat matrix of a ridge regression on `values`.

    The penalty is the winsorised mean eigenvalue, so that smaller components, mostly noise, are not amplified.
    """
    is_wide = len(values) <= values.shape[1]
    eigenvalues, eigenvectors = np.linalg.eigh(values @ values.T if is_wide else values.T @ values)
    eigenvalues = eigenvalues.clip(0)
    penalty = eigenvalues.clip(max=_MAX_RELATIVE_EIGENVALUE * eigenvalues.mean()).mean()
    scales = 1 / np.sqrt(eigenvalues + max(penalty, 1e-6))
    return eigenvectors * (np.sqrt(eigenvalues) * scales) if is_wide else values @ (eigenvectors * scales)

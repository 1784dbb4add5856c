"""Log-likelihood ratios for whether rows of two views come from the same sample or from different samples.

Two sources of evidence are added: the canonical correlations of the views' principal components, and the similarity of
features with matching names. The thresholds are heuristics, chosen on the planted swaps of `benchmarks/identity.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import batched

import numpy as np
import pandas as pd

from polyomic.analysis.qc.identity.view_pca import ViewPCA
from polyomic.arrays import normalise_columns

#: With fewer shared samples, even a held-out correlation of 0.8 would not pass `_RELATED_VIEWS_Z_THRESHOLD`.
MIN_SHARED_SAMPLES = 20
_N_FOLDS = 5
#: Relative to the components' unit variance.
_CCA_RIDGE_PENALTY = 0.1
#: Caps the weight of one canonical variate, which grows without bound as its correlation nears 1.
_MAX_CANONICAL_CORRELATION = 0.97
#: In standard errors of a held-out correlation: for a canonical variate to be used, and for one of the first three to
#: show that the views are related at all.
_CORRELATION_Z_THRESHOLD = 2.5
_RELATED_VIEWS_Z_THRESHOLD = 3.75
#: In standard errors, by which samples must be more similar to themselves than to others in the matching features.
_SIMILARITY_Z_THRESHOLD = 5
#: With fewer matching features, their cosine similarity is too far from normally distributed.
_MIN_MATCHING_FEATURES = 30
#: The leading components reflect subtypes and batches, which do not identify a sample.
_MAX_REMOVED_COMPONENTS = 10

# Limits on time and memory.
_MAX_MATCHING_FEATURE_CELLS = 5_000_000
_SAMPLE_CHUNK_SIZE = 300

#: Maps a fold, rows of the first view that it held out, and rows of the second view to a matrix of pairwise values.
type PairwiseFunction = Callable[[int, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class ViewConcordance:
    """A cross-fitted model of two related views. Each row of `first` is scored by a fit that excluded its subject."""

    first: ViewPCA
    second: ViewPCA
    fold_ids: np.ndarray
    log_ratio_functions: list[PairwiseFunction]

    @classmethod
    def fit(cls, first: ViewPCA, second: ViewPCA, groups: np.ndarray) -> ViewConcordance | None:
        """Fit the model, or return None if the views are not shown to be related. `groups` are subject codes."""
        shared_mask = first.present_mask & second.present_mask
        if shared_mask.sum() < MIN_SHARED_SAMPLES or len(np.unique(groups[shared_mask])) < _N_FOLDS:
            return None
        fold_ids = groups % _N_FOLDS
        fold_ids[shared_mask] = np.unique(groups[shared_mask], return_inverse=True)[1] % _N_FOLDS
        candidates = [
            _fit_canonical_log_ratios(first, second, shared_mask, fold_ids),
            _fit_matching_feature_log_ratios(first, second, shared_mask, fold_ids),
        ]
        functions = [function for function in candidates if function is not None]
        return cls(first, second, fold_ids, functions) if functions else None

    def compute_log_ratios(self, rows: np.ndarray) -> np.ndarray:
        """Return the log-likelihood ratios of `rows` of the first view × `rows` of the second, or 0 where absent."""
        matrices = [_compute_held_out_matrix(function, rows, self.fold_ids) for function in self.log_ratio_functions]
        return np.sum(matrices, axis=0) * np.outer(self.first.present_mask[rows], self.second.present_mask[rows])

    @cached_property
    def self_log_ratios(self) -> np.ndarray:
        """The log-likelihood ratio of each sample's two rows, as they are labelled."""
        chunks = batched(range(len(self.fold_ids)), _SAMPLE_CHUNK_SIZE, strict=False)
        return np.concatenate([self.compute_log_ratios(np.array(rows)).diagonal() for rows in chunks])

    @cached_property
    def median_log_ratio(self) -> float:
        """The median of `self_log_ratios` over the shared samples, which measures how closely the views are related."""
        return float(np.median(self.self_log_ratios[self.first.present_mask & self.second.present_mask]))


def _compute_held_out_matrix(function: PairwiseFunction, rows: np.ndarray, fold_ids: np.ndarray) -> np.ndarray:
    """Evaluate `function` on `rows` × `rows`, taking each matrix row from the fold that held it out."""
    matrix = np.empty((len(rows), len(rows)), np.float32)
    for fold in range(_N_FOLDS):
        is_held_out = fold_ids[rows] == fold
        matrix[is_held_out] = function(fold, rows[is_held_out], rows)
    return matrix


def _fit_canonical_log_ratios(
    first: ViewPCA, second: ViewPCA, shared_mask: np.ndarray, fold_ids: np.ndarray
) -> PairwiseFunction | None:
    """Model each pair of canonical variates as bivariate normal, with its held-out correlation or with none."""
    x, y = (pca.clipped_components - pca.clipped_components[shared_mask].mean(axis=0) for pca in (first, second))
    if not (x.size and y.size):
        return None
    train_masks = [shared_mask & (fold_ids != fold) for fold in range(_N_FOLDS)]
    test_masks = [shared_mask & (fold_ids == fold) for fold in range(_N_FOLDS)]
    x_weights, y_weights = zip(*(_fit_cca(x[train], y[train]) for train in train_masks), strict=True)
    x_held_out = np.vstack([x[test] @ x_weights[fold] for fold, test in enumerate(test_masks)])
    y_held_out = np.vstack([y[test] @ y_weights[fold] for fold, test in enumerate(test_masks)])
    x_scale, y_scale = np.sqrt(np.mean(np.square([x_held_out, y_held_out]), axis=1)) + 1e-6
    correlations = np.mean(x_held_out * y_held_out, axis=0) / x_scale / y_scale
    z_scores = correlations * shared_mask.sum() ** 0.5
    if not (z_scores[:3] > _RELATED_VIEWS_Z_THRESHOLD).any():
        return None
    is_used = z_scores > _CORRELATION_Z_THRESHOLD
    rho = np.minimum(correlations, _MAX_CANONICAL_CORRELATION) * is_used
    cross_weights = rho / (1 - rho**2)
    square_weights = cross_weights * rho

    def compute_log_ratios(fold: int, x_rows: np.ndarray, y_rows: np.ndarray) -> np.ndarray:
        x_variates = _clip_norm(x[x_rows] @ x_weights[fold] / x_scale * is_used, is_used.sum())
        y_variates = _clip_norm(y[y_rows] @ y_weights[fold] / y_scale * is_used, is_used.sum())
        square_terms = (x_variates**2 @ square_weights)[:, None] + y_variates**2 @ square_weights
        return x_variates * cross_weights @ y_variates.T - square_terms / 2 - np.log(1 - rho**2).sum() / 2

    return compute_log_ratios


def _fit_cca(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights of ridge canonical correlation analysis for `x` and `y`, by decreasing correlation."""
    x_whitening, y_whitening = _compute_whitening_matrix(x), _compute_whitening_matrix(y)
    left, _, right = np.linalg.svd(x_whitening.T @ (x.T @ y) @ y_whitening, full_matrices=False)
    return x_whitening @ left, y_whitening @ right.T


def _compute_whitening_matrix(values: np.ndarray) -> np.ndarray:
    covariance = values.T @ values / len(values) + _CCA_RIDGE_PENALTY * np.eye(values.shape[1])
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def _clip_norm(variates: np.ndarray, n_variates: int) -> np.ndarray:
    """Shrink rows whose squared norm is in the upper tail of its chi-squared distribution, as noisy samples' are."""
    max_squared_norm = n_variates + 2 * n_variates**0.5
    return variates / np.sqrt(np.maximum(1, np.vecdot(variates, variates) / max_squared_norm))[:, None]


def _fit_matching_feature_log_ratios(
    first: ViewPCA, second: ViewPCA, shared_mask: np.ndarray, fold_ids: np.ndarray
) -> PairwiseFunction | None:
    """Model the weighted cosine similarity of features with matching names, such as a gene's RNA and protein.

    The similarity is taken as normal, with one mean for rows of the same sample and another for different samples. In
    a small cohort it is far more informative than the principal components.
    """
    x_columns, y_columns = (_index_by_uppercase_name(pca.view.features) for pca in (first, second))
    names = x_columns.index.intersection(y_columns.index).sort_values()
    if len(names) < _MIN_MATCHING_FEATURES:
        return None
    names = names[:: len(names) * len(shared_mask) // _MAX_MATCHING_FEATURE_CELLS + 1]
    x = _compute_standardised_residuals(first, x_columns[names].to_numpy())
    y = _compute_standardised_residuals(second, y_columns[names].to_numpy())
    products = x * y
    weights = [_compute_feature_weights(products[shared_mask & (fold_ids != fold)]) for fold in range(_N_FOLDS)]

    def compute_similarity(fold: int, x_rows: np.ndarray, y_rows: np.ndarray) -> np.ndarray:
        x_profiles = normalise_columns((x[x_rows] * weights[fold]).T)
        y_profiles = normalise_columns((y[y_rows] * abs(weights[fold])).T)
        return x_profiles.T @ y_profiles

    subsample = np.flatnonzero(shared_mask)[:: shared_mask.sum() // _SAMPLE_CHUNK_SIZE + 1]
    similarity = _compute_held_out_matrix(compute_similarity, subsample, fold_ids)
    matched = similarity.diagonal()
    unmatched = similarity[~np.eye(len(subsample), dtype=bool)]
    separation = np.median(matched) - unmatched.mean()
    is_significant = separation * len(subsample) ** 0.5 > _SIMILARITY_Z_THRESHOLD * unmatched.std()
    if not is_significant:
        return None
    variance = max(unmatched.var(), (matched.var() + unmatched.var()) / 2)

    def compute_log_ratios(fold: int, x_rows: np.ndarray, y_rows: np.ndarray) -> np.ndarray:
        return separation / variance * (compute_similarity(fold, x_rows, y_rows) - unmatched.mean() - separation / 2)

    return compute_log_ratios


def _index_by_uppercase_name(features: pd.Index) -> pd.Series:
    """Map each upper-case feature name to the index of its first column."""
    columns = pd.Series(np.arange(len(features)), features.str.upper())
    return columns[~columns.index.duplicated()]


def _compute_standardised_residuals(pca: ViewPCA, columns: np.ndarray) -> np.ndarray:
    """Regress the leading components out of `columns` of the view, then standardise and clip at 3."""
    values = pca.view.values.take(columns, axis=1)
    leading_components = pca.components[:, : min(_MAX_REMOVED_COMPONENTS, len(columns) // 10)]
    values -= leading_components @ (leading_components.T @ values / pca.present_mask.sum())
    return (values / np.maximum(values[pca.present_mask].std(axis=0), 1e-3)).clip(-3, 3)


def _compute_feature_weights(products: np.ndarray) -> np.ndarray:
    """Return the signed square root of each feature's correlation, soft-thresholded at one standard error."""
    correlations = products.mean(axis=0)
    return np.sign(correlations) * np.sqrt(np.maximum(np.abs(correlations) - len(products) ** -0.5, 0))

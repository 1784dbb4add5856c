"""Nyström features of a view's Laplacian kernel (Williams and Seeger, 2001), without stored training samples.

The landmarks are normal draws within the leading principal axes. No outcome is used, so inner folds share the features.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from polyomic.data.view import View
from polyomic.models.core.folds import ViewBlock, make_lazy_gram
from polyomic.predictor.node import NodeOutput
from polyomic.predictor.nodes.linear import LinearNode
from polyomic.predictor.nodes.radial_basis import RadialBasisNode
from polyomic.stats.decomposition import orient_columns

#: With these, fusion is as good on the suite's tuning tasks as with the exact kernel. Half of either loses 0.0005.
_MAX_AXES = 32
_N_LANDMARKS = 128
#: Keeps the axes from spanning the training samples of a small cohort, which would disclose those.
_MIN_GROUPS_PER_AXIS = 4
#: An axis in which one sample has more weight is set to 0, since it would resemble that sample.
_MAX_SAMPLE_WEIGHT = 0.4
#: Bounds the time of the eigendecomposition that gives the axes.
_MAX_AXIS_SAMPLES = 400
#: Relative to the largest. Smaller eigenvalues would amplify float32's rounding error.
_MIN_RELATIVE_EIGENVALUE = 1e-4


def fit_kernel_features(block: ViewBlock, groups: np.ndarray, seed: int) -> LinearNode:
    """Return the node of features whose inner products approximate the centred kernel between the rows of `block`.

    `groups`, of shape (n_samples,), has each sample's group code.
    """
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(block.values.any(axis=1)))[:_MAX_AXIS_SAMPLES]
    values = block.values[rows]
    is_wide = block.values.shape[1] >= len(block.values)  # The view's ridge regression then computes its Gram matrix.
    gram = block.get_gram()[np.ix_(rows, rows)] if is_wide else values @ values.T
    n_axes = np.clip(len(np.unique(groups[rows])) // _MIN_GROUPS_PER_AXIS, 1, min(_MAX_AXES, values.shape[1]))
    dual_axes = _fit_spherical_axes(gram, n_axes)
    axes = orient_columns(values.T @ dual_axes)
    landmarks = _draw_landmarks(values @ axes, rng)
    mean_square = float(gram.trace() / np.count_nonzero(values != 0))
    uncentred = RadialBasisNode((block.node,), axes, landmarks, mean_square, np.zeros(_N_LANDMARKS, np.float32))
    kernel = uncentred.compute_output([NodeOutput(values, np.ones(len(rows), dtype=bool))])
    length_scale = (2 * values.shape[1] * mean_square) ** 0.5
    landmark_kernel = np.exp(-scipy.spatial.distance.cdist(landmarks, landmarks) / length_scale)
    # The jitter bounds the weights where few axes make the landmarks' kernel nearly singular.
    factor = np.linalg.cholesky(landmark_kernel + _MIN_RELATIVE_EIGENVALUE * np.eye(_N_LANDMARKS))
    whitening = scipy.linalg.lapack.dtrtri(factor, lower=True)[0].T.astype(np.float32)
    return LinearNode.from_weights({replace(uncentred, mean=kernel.mean(axis=0)): whitening})


def build_kernel_block(features: LinearNode, block: ViewBlock) -> ViewBlock:
    """Return `block` with `features`, a result of `fit_kernel_features`, in place of its own."""
    present_mask = block.view.present_mask
    kernel = features.sources[0].compute_output([NodeOutput(block.values, present_mask)])
    values = features.compute_output([NodeOutput(kernel, present_mask)])
    view = View(values, pd.RangeIndex(features.n_columns), present_mask)
    return ViewBlock(view, features, block.train_mask, make_lazy_gram(view, "cpu"))


def _draw_landmarks(coordinates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw from the centred normal distribution with the second moments of `coordinates`, one row per sample.

    Random combinations of the rows have that distribution too, but the seed would let anyone solve them for the rows.
    """
    variances, directions = np.linalg.eigh(coordinates.T @ coordinates / len(coordinates))
    square_root = (directions * np.sqrt(np.maximum(variances, 0))) @ directions.T
    return rng.standard_normal((_N_LANDMARKS, len(square_root)), np.float32) @ square_root


def _fit_spherical_axes(gram: np.ndarray, n_axes: int) -> np.ndarray:
    """Return the coefficients on the samples of orthonormal principal axes, of shape (n_samples, n_axes).

    The samples count with a norm of 1, so that outliers do not dominate (Locantore et al., 1999). A rejected axis is 0.
    """
    scale = gram.diagonal()[:, None] ** -0.5
    eigenvalues, eigenvectors = scipy.linalg.eigh(
        gram * scale * scale.T, subset_by_index=(len(gram) - n_axes, len(gram) - 1), check_finite=False
    )
    is_retained = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
    is_retained &= (eigenvectors**2).max(axis=0) <= _MAX_SAMPLE_WEIGHT
    return scale * eigenvectors / np.sqrt(np.where(is_retained, eigenvalues, np.inf))

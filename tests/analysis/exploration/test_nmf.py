"""Joint non-negative matrix factorisation, against scikit-learn and under absent views."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import NMF

from polyomic.analysis.exploration.nmf import CompressedView, fit_joint_nmf

LABELS = np.arange(90) % 3
INITIAL_COEFFICIENTS = np.eye(3, dtype=np.float32)[LABELS]


def make_matrix(noise):
    rng = np.random.default_rng(0)
    coefficients = INITIAL_COEFFICIENTS + 0.3 * rng.random((90, 3))
    return (coefficients @ rng.exponential(size=(3, 30)) + noise * rng.random((90, 30))).astype(np.float32)


def make_views(matrix, present_masks):
    parts = zip(np.hsplit(matrix, 2), present_masks, strict=True)
    return [CompressedView(part * mask[:, None], np.eye(15, dtype=np.float32), mask) for part, mask in parts]


def test_fit_joint_nmf_reaches_error_of_scikit_learn_on_complete_data():
    matrix = make_matrix(noise=0.5)
    expected = NMF(3, max_iter=2000, random_state=0).fit(matrix).reconstruction_err_

    coefficients, bases = fit_joint_nmf(make_views(matrix, np.ones((2, 90), dtype=bool)), INITIAL_COEFFICIENTS)

    assert min(coefficients.min(), np.min(bases)) >= 0
    assert np.linalg.norm(matrix - coefficients @ np.hstack(bases)) == pytest.approx(expected, rel=0.01)


def test_fit_joint_nmf_reconstructs_absent_view_instead_of_fitting_zeros():
    matrix = make_matrix(noise=0)
    present_masks = np.array([np.arange(90) >= 20, np.arange(90) < 70])

    coefficients, bases = fit_joint_nmf(make_views(matrix, present_masks), INITIAL_COEFFICIENTS)

    assert_allclose(coefficients @ np.hstack(bases), matrix, atol=0.02 * matrix.max())
    assert coefficients.argmax(axis=1).tolist() == LABELS.tolist()

"""Similarity network fusion, against snfpy and under absent views."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from polyomic.analysis.exploration.snf import compute_affinity, fuse_networks


def fuse_views(views, present_masks, n_neighbours):
    observed_views = [view[mask] for view, mask in zip(views, present_masks, strict=True)]
    affinities = [compute_affinity(cdist(view, view, "sqeuclidean"), n_neighbours) for view in observed_views]
    return fuse_networks(affinities, present_masks, n_neighbours)


def test_fuse_networks_matches_snfpy_on_complete_data():
    """The values are those of snfpy 0.2.2: `snf.snf(snf.make_affinity(views, normalize=False))`."""
    rng = np.random.default_rng(0)
    views = [rng.standard_normal((60, n_features)) + np.arange(60)[:, None] % 3 for n_features in (30, 12, 5)]

    fused = fuse_views(views, np.ones((3, 60), dtype=bool), 20)

    # The diffusion runs in float32.
    assert_allclose(fused[0, :6], [0.57619691, 0.01401393, 0.01131477, 0.02052072, 0.01436903, 0.01148867], rtol=1e-5)
    assert_allclose(fused[59, -6:], [0.01193954, 0.0159016, 0.01999062, 0.01146865, 0.01488568, 0.57123038], rtol=1e-5)
    assert_allclose(np.linalg.eigvalsh(fused)[-3:], [0.592069, 0.726122, 1.500002], rtol=1e-5)


@given(seed=st.integers(0, 1000), n_views=st.integers(1, 3))
def test_fuse_networks_is_independent_of_order_with_ties_and_absent_views(seed, n_views):
    rng = np.random.default_rng(seed)
    views = [rng.integers(2, size=(50, 2)), rng.standard_normal((50, 4)), rng.integers(3, size=(50, 3))][:n_views]
    present_masks = rng.random((n_views, 50)) < 0.7
    present_masks[0] |= ~present_masks.any(axis=0)
    order = rng.permutation(50)

    expected = fuse_views(views, present_masks, 5)[np.ix_(order, order)]
    fused = fuse_views([view[order] for view in views[::-1]], present_masks[::-1, order], 5)

    assert np.isfinite(fused).all()
    assert_allclose(fused, expected, rtol=1e-4, atol=1e-9)


def test_fuse_networks_links_samples_of_one_cluster_that_share_no_view():
    rng = np.random.default_rng(0)
    labels, pattern = np.arange(120) % 2, np.arange(120) // 40
    views = [rng.standard_normal((120, 20)) + 2 * labels[:, None] for _ in range(2)]

    fused = fuse_views(views, np.array([pattern != 1, pattern != 0]), 10)

    def compute_mean_similarity(other_pattern, other_label):
        return fused[
            np.ix_((pattern == 0) & (labels == 0), (pattern == other_pattern) & (labels == other_label))
        ].mean()

    assert compute_mean_similarity(1, 0) > 10 * compute_mean_similarity(0, 1)

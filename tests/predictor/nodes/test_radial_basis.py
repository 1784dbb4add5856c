"""The node of radial basis functions."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from polyomic.predictor.node import NodeOutput
from polyomic.predictor.nodes.linear import build_constant_node
from polyomic.predictor.nodes.radial_basis import RadialBasisNode


def make_node(rng, n_features):
    axes = np.linalg.qr(rng.normal(size=(n_features, 3)))[0].astype(np.float32)
    landmarks = rng.normal(size=(7, 3)).astype(np.float32)
    return RadialBasisNode((build_constant_node(np.zeros(n_features)),), axes, landmarks, 0.8, np.full(7, 0.3))


def wrap_values(values):
    return [NodeOutput(values.astype(np.float32), np.ones(len(values), dtype=bool))]


def test_output_is_laplacian_kernel_and_zero_for_absent_sample():
    rng = np.random.default_rng(0)
    node, values = make_node(rng, 10), rng.normal(size=(6, 10))

    output = node.compute_output([NodeOutput(values, np.arange(6) > 0)])

    expected = np.exp(-cdist(values, node.landmarks @ node.axes.T) / 4) - 0.3
    assert_allclose(output[1:], expected[1:], atol=1e-6)
    assert not output[0].any()


def test_output_keeps_its_mean_when_features_are_missing():
    rng = np.random.default_rng(0)
    node, values = make_node(rng, 500), rng.normal(scale=0.8**0.5, size=(50, 500))

    complete, partial = (node.compute_output(wrap_values(values * mask)) for mask in (1, np.arange(500) % 2))

    assert abs(complete.mean() - partial.mean()) < 0.002


@settings(max_examples=15)
@given(st.integers(0, 99), st.sampled_from([0, 0.5]))
def test_gradients_give_attributions_that_sum_to_change_of_output(seed, start_fraction):
    rng = np.random.default_rng(seed)
    node = make_node(rng, 10)
    end = rng.normal(size=(6, 10)) * (rng.random((6, 10)) < 0.8)
    starts, ends, direction = wrap_values(start_fraction * end), wrap_values(end), rng.normal(size=(6, 7))

    attributions = node.compute_gradients(starts, ends, direction)[0] * (1 - start_fraction) * end

    expected = (direction * (node.compute_output(ends) - node.compute_output(starts))).sum(axis=1)
    assert_allclose(attributions.sum(axis=1), expected, atol=1e-5)


def test_output_at_training_mean_does_not_depend_on_rounding():
    node = make_node(np.random.default_rng(0), 10)

    output = node.compute_output(wrap_values(np.outer([0, 1e-6], np.ones(10))))

    assert_allclose(output[0], output[1], atol=1e-5)

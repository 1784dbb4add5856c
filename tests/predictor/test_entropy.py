import numpy as np
import pytest

from polyomic.predictor.entropy import iterate_surprisals


def test_iterate_surprisals_approximates_entropy_of_rounded_normal():
    values = np.random.default_rng(0).normal(20, 2.5, (2000, 1)).round(1).astype(np.float32)
    ((_, bits),) = iterate_surprisals(values)
    assert bits.mean() == pytest.approx(np.log2(2.5 * np.sqrt(2 * np.pi * np.e) / 0.1), abs=0.3)


def test_iterate_surprisals_skips_columns_that_earlier_blocks_explain():
    independent = np.random.default_rng(0).normal(size=(200, 40)).astype(np.float32)
    values = np.column_stack([independent.repeat(2, axis=1), np.full(200, np.inf), -independent]).astype(np.float32)
    indices = np.concatenate([block_indices for block_indices, _ in iterate_surprisals(values)])
    assert indices.tolist() == list(range(0, 80, 2))

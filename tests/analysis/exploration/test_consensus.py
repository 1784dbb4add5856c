"""Consensus matrices, and their averaging in blocks."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polyomic.analysis.exploration.consensus import (
    average_consensus_blocks,
    compute_ambiguous_proportion,
    compute_consensus_matrix,
)


def test_consensus_matrix_counts_only_resamples_with_both_samples():
    labels = np.random.default_rng(0).integers(-1, 3, size=(30, 8))

    consensus = compute_consensus_matrix(labels)

    for first, second in permutations(range(8), 2):
        pairs = labels[:, [first, second]]
        pairs = pairs[(pairs >= 0).all(axis=1)]
        assert consensus[first, second] == pytest.approx(np.mean(pairs[:, 0] == pairs[:, 1]))


def test_ambiguous_proportion_counts_pairs_of_sample_that_changes_cluster():
    consensus = compute_consensus_matrix(np.array([[0, 0, 1, 1, 0], [1, 1, 0, 0, 0]]))

    assert compute_ambiguous_proportion(consensus) == 4 / 10


def test_consensus_blocks_have_five_samples_or_no_values():
    labels = np.repeat([1, 2, 3, 0], [23, 9, 2, 3])

    table = average_consensus_blocks(compute_consensus_matrix(labels[None]), labels)

    assert table["n_samples"].tolist() == [6, 6, 6, 5, 9, 2]
    subtypes = table["subtype"].to_numpy()
    expected = np.where(np.maximum.outer(subtypes, subtypes) == 3, np.nan, subtypes[:, None] == subtypes)
    assert_allclose(table.filter(like="block_"), expected)

"""The exact null distribution of a sum over a rare feature's carriers."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from polyomic.stats.exact_tests import _count_subsets


@pytest.mark.parametrize(("n_levels", "max_size"), [(1, 3), (2, 6), (5, 4), (64, 1), (64, 5)])
def test_count_subsets_matches_enumeration(n_levels, max_size):
    levels = np.random.default_rng(0).integers(n_levels, size=12)
    counts = _count_subsets(levels, max_size)
    for size, row in enumerate(counts):
        sums = [sum(subset) for subset in combinations(levels.tolist(), size)]
        assert_array_equal(row, np.bincount(sums, minlength=len(row)))

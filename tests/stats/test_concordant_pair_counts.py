"""The subquadratic count of concordant pairs, compared with a loop over all pairs."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from polyomic.stats.metrics.survival import count_concordant_pairs
from polyomic.stats.survival import FollowUp

EVENT, COMPETING_EVENT = 1, 2
HORIZON = 5
#: Time, risk, status and weight.
SAMPLE_STRATEGY = st.tuples(st.integers(0, 6), st.integers(0, 6), st.integers(0, 2), st.floats(0, 3))


@given(st.lists(SAMPLE_STRATEGY, min_size=1, max_size=30))
def test_count_concordant_pairs_matches_brute_force(samples):
    time, risk, status, weight = np.array(samples).T
    expected = np.zeros((2, len(samples)))
    for i in np.flatnonzero((status == EVENT) & (time < HORIZON)):
        for j in range(len(samples)):
            if time[j] > time[i] or (time[j] == time[i] and status[j] != EVENT):
                pair_weight = weight[i] * weight[i]
            elif status[j] == COMPETING_EVENT:
                pair_weight = weight[i] * weight[j]
            else:
                continue
            concordance = (np.sign(risk[i] - risk[j]) + 1) / 2
            for sample in (i, j):
                expected[:, sample] += pair_weight * concordance, pair_weight
    follow_up = FollowUp(time, status == EVENT, status == COMPETING_EVENT)
    assert_allclose(count_concordant_pairs(follow_up, risk, weight, HORIZON), expected, atol=1e-9)

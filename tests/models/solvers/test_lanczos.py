"""The Lanczos solver of shifted systems."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from polyomic.models.solvers.lanczos import solve_shifted_systems


@given(st.integers(0, 99), st.integers(1, 80), st.integers(0, 100), st.sampled_from([1, 0.9, 0.5]))
def test_solve_shifted_systems_matches_direct_solution_at_any_rank(seed, n_rows, rank, spectral_decay):
    rng = np.random.default_rng(seed)
    factor = (rng.normal(size=(n_rows, rank)) * spectral_decay ** np.arange(rank)).astype(np.float32)
    matrix = factor @ factor.T
    right_hand_side = rng.normal(size=n_rows)
    shifts = np.array([10, 0.01, 1]) * (matrix.diagonal().mean() or 1)
    for shift, solution in zip(shifts, solve_shifted_systems(matrix, right_hand_side, shifts), strict=True):
        shifted = matrix + shift * np.eye(n_rows)
        expected = np.linalg.solve(shifted, right_hand_side)
        error = solution - expected
        assert error @ shifted @ error <= 0.004**2 * expected @ shifted @ expected


def test_solve_shifted_systems_returns_zeros_for_zero_right_hand_side():
    solutions = solve_shifted_systems(np.eye(3, dtype=np.float32), np.zeros(3), np.ones(2))
    assert solutions.tolist() == [[0] * 3] * 2

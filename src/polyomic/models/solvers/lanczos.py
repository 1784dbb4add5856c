"""Solving a symmetric system for many shifts of its diagonal at once, by the Lanczos method."""

import numpy as np
from scipy.linalg.blas import saxpy, sdot, snrm2, sscal
from scipy.linalg.lapack import dptsv

#: Bounds the relative error in the energy norm at the smallest shift. At ten times that shift, it is near rounding.
_TOLERANCE = 3e-3


def solve_shifted_systems(matrix: np.ndarray, right_hand_side: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Solve `(matrix + shift · I) x = right_hand_side` for each of `shifts`, and return shape (n_shifts, n_rows).

    `matrix` is float32 and positive semi-definite. All shifts share one Krylov space, and a few dozen matrix-vector
    products cost less than a Cholesky factorisation for each shift.
    """
    norm = float(right_hand_side.dot(right_hand_side)) ** 0.5
    if not norm:
        return np.zeros((len(shifts), len(matrix)), np.float32)
    basis, diagonal, off_diagonal = _tridiagonalise(matrix, right_hand_side / norm, float(shifts.min()))
    # The shifted tridiagonal systems are the blocks of one, in which a 0 separates them.
    off_diagonals = np.array([[*off_diagonal, 0.0]]).repeat(len(shifts), axis=0).ravel()[:-1]
    projected = np.zeros((len(shifts), len(basis)))
    projected[:, 0] = norm
    *_, solutions, error_code = dptsv(np.add.outer(shifts, diagonal).ravel(), off_diagonals, projected.reshape(-1, 1))
    if error_code:
        raise np.linalg.LinAlgError(f"The matrix is not positive definite at the shift {shifts.min():g}.")
    return solutions.reshape(projected.shape).astype(np.float32) @ basis


def _tridiagonalise(matrix: np.ndarray, start: np.ndarray, shift: float) -> tuple[np.ndarray, list[float], list[float]]:
    """Extend the unit vector `start` to an orthonormal Krylov basis, until that solves the system at `shift`.

    Return the basis, of shape (n_steps, n_rows), and the diagonal and off-diagonal of `matrix` in it.
    """
    n_rows = len(matrix)
    basis = np.empty((n_rows + 1, n_rows), np.float32)
    basis[0] = start
    previous = current = basis[0]
    diagonal: list[float] = []
    off_diagonal: list[float] = []
    # The LDLᵀ factorisation of the shifted tridiagonal matrix gives the norms of the residual and of the solution.
    beta, pivot, residual_norm, squared_energy_norm = 0.0, 1.0, 1.0, 0.0
    # Direct BLAS calls work in place, and have a fraction of the overhead of NumPy's operators.
    for step in range(1, n_rows + 1):
        vector = matrix.dot(current, basis[step])
        alpha = sdot(current, vector)
        saxpy(current, vector, a=-alpha)
        saxpy(previous, vector, a=-beta)
        earlier = basis[:step]
        saxpy(earlier.dot(vector).dot(earlier), vector, a=-1.0)
        diagonal.append(alpha)
        pivot = alpha + shift - beta**2 / pivot
        beta = snrm2(vector)
        squared_energy_norm += residual_norm**2 / pivot
        residual_norm *= beta / pivot
        if step == n_rows or residual_norm**2 <= _TOLERANCE**2 * shift * squared_energy_norm:
            break
        off_diagonal.append(beta)
        previous, current = current, sscal(1 / beta, vector)
    return basis[: len(diagonal)], diagonal, off_diagonal

"""Ridge-penalised logistic, least-squares and Cox regression, as one routine over the task's loss."""

from collections.abc import Callable

import numpy as np
import scipy

from polyomic.stats.lbfgs import minimise_convex
from polyomic.stats.tasks.base import Task

#: A standard normal prior on each covariate's coefficient, which keeps that of a rare category finite.
_COVARIATE_PENALTY = 1.0
#: Negligible, but positive because Cox's likelihood does not identify an intercept.
INTERCEPT_PENALTY = 1e-3
_DEFAULT_TOLERANCE = 1e-10
#: The preconditioner has the full Hessian of this many leading columns, and its diagonal beyond. It is enough for the
#: covariates and sites of most cohorts, which are collinear with the intercept, and costs little to invert.
_MAX_COUPLED_COLUMNS = 64

type DesignMatrix = np.ndarray | scipy.sparse.csr_array


def fit_glm(
    task: Task,
    target: np.ndarray,
    mask: np.ndarray,
    design: DesignMatrix,
    penalty: np.ndarray,
    *,
    offset: np.ndarray | float = 0.0,
    initial_coefficients: np.ndarray | None = None,
    tolerance: float = _DEFAULT_TOLERANCE,
) -> np.ndarray:
    """Minimise the task's loss plus ½ Σ penalty · coefficient², by L-BFGS.

    Parameters
    ----------
    task : Task
    target : ndarray of shape (n_samples, n_target_columns)
    mask : ndarray of shape (n_samples,)
        A boolean mask of the samples to fit, or their weights.
    design : ndarray or sparse array of shape (n_samples, n_columns)
    penalty : ndarray of shape (n_columns,)
    offset : float or ndarray of shape (n_samples, n_outputs)
        A fixed term of the scores.
    initial_coefficients : ndarray of shape (n_columns, n_outputs), optional
        By default zero.
    tolerance : float
        The predicted relative decrease of the objective at which to stop.

    Returns
    -------
    ndarray of shape (n_columns, n_outputs)
    """
    rows = mask > 0
    design = design if rows.all() else design[rows]
    target = target[rows]
    offset = np.broadcast_to(offset, (len(mask), task.n_outputs))[rows]
    weights = mask[rows].astype(float)
    if initial_coefficients is None:
        initial_coefficients = np.zeros((len(penalty), task.n_outputs))
    compute_objective = _build_objective(task, target, weights, design, penalty)
    curvature = task.compute_curvature(offset + design @ initial_coefficients.astype(design.dtype), target, weights)
    solution = minimise_convex(
        lambda parameters: compute_objective(parameters, offset)[:2],
        initial_coefficients.ravel(),
        _build_preconditioner(task, design, penalty, curvature),
        tolerance,
    )
    return solution.reshape(-1, task.n_outputs)


def fit_common_slope(
    task: Task,
    target: np.ndarray,
    mask: np.ndarray,
    design: DesignMatrix,
    penalty: np.ndarray,
    scores: np.ndarray,
    slope_penalty: float,
) -> float:
    """Fit one coefficient for all outputs of the centred `scores`, jointly with the other arguments of `fit_glm`."""
    weights = mask.astype(float)
    compute_design_objective = _build_objective(task, target, weights, design, penalty)
    curvature = task.compute_curvature(np.zeros_like(scores), target, weights)
    precondition_design = _build_preconditioner(task, design, penalty, curvature)
    slope_curvature = (curvature @ scores**2).sum() + slope_penalty

    def compute_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        slope = parameters[0]
        loss, gradient, score_gradient = compute_design_objective(parameters[1:], slope * scores)
        slope_gradient = (score_gradient * scores).sum() + slope_penalty * slope
        return loss + slope_penalty * slope**2 / 2, np.concatenate([[slope_gradient], gradient])

    def precondition(vector: np.ndarray) -> np.ndarray:
        return np.concatenate([vector[:1] / slope_curvature, precondition_design(vector[1:])])

    start = np.zeros(1 + len(penalty) * task.n_outputs)
    return float(minimise_convex(compute_objective, start, precondition, _DEFAULT_TOLERANCE)[0])


def _build_objective(
    task: Task, target: np.ndarray, weights: np.ndarray, design: DesignMatrix, penalty: np.ndarray
) -> Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray, np.ndarray]]:
    """Return a function from flat coefficients and an offset to the penalised loss and its gradients in both."""
    transposed_design = design.T
    flat_penalty = penalty.repeat(task.n_outputs)
    compute_loss = task.build_objective(target, weights)

    def compute_objective(parameters: np.ndarray, offset: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        coefficients = parameters.reshape(-1, task.n_outputs).astype(design.dtype, copy=False)
        loss, score_gradient = compute_loss(offset + design @ coefficients)
        penalty_gradient = flat_penalty * parameters
        gradient = (transposed_design @ score_gradient.astype(design.dtype, copy=False)).ravel() + penalty_gradient
        return float(loss + penalty_gradient.dot(parameters) / 2), gradient, score_gradient

    return compute_objective


def _build_preconditioner(
    task: Task, design: DesignMatrix, penalty: np.ndarray, curvature: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that multiplies flat coefficients by an approximate inverse Hessian."""
    coupled = design[:, :_MAX_COUPLED_COLUMNS].astype(float, copy=False)
    uncoupled = design[:, _MAX_COUPLED_COLUMNS:]
    n_coupled = coupled.shape[1]
    # Adding a dense matrix also converts a sparse product.
    hessian = coupled.T @ (coupled * curvature[:, None]) + np.diag(penalty[:n_coupled])
    if task.is_shift_invariant:
        sums = coupled.T @ curvature
        hessian -= np.outer(sums, sums) / max(curvature.sum(), 1e-300)
    inverse = np.linalg.inv(hessian)
    is_dense = isinstance(uncoupled, np.ndarray)
    squared_norms = np.einsum("ij,ij->j", uncoupled, uncoupled) if is_dense else uncoupled.power(2).sum(0)
    diagonal = (curvature.mean() * squared_norms + penalty[n_coupled:])[:, None]

    def precondition(vector: np.ndarray) -> np.ndarray:
        matrix = vector.reshape(-1, task.n_outputs)
        return np.concatenate([inverse.dot(matrix[:n_coupled]), matrix[n_coupled:] / diagonal], axis=None)

    return precondition


def build_covariate_penalty(design: np.ndarray) -> np.ndarray:
    """Return the ridge penalty of each column of a covariate `design`, whose first column is the intercept."""
    return np.where(np.arange(design.shape[1]) == 0, INTERCEPT_PENALTY, _COVARIATE_PENALTY)

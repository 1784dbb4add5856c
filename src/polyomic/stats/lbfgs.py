"""Preconditioned L-BFGS (Nocedal, 1980) for smooth convex functions.

SciPy's accepts no initial Hessian, and its overhead exceeds the cost of a small model's objective.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

#: SciPy's default number of stored curvature pairs.
_MEMORY = 10
_MAX_ITERATIONS = 200
#: The conventional fraction of the predicted decrease that a step must achieve (Armijo's condition).
_SUFFICIENT_DECREASE = 1e-4
#: Each shortens the step to between a tenth and a half. Beyond these, rounding errors hide any decrease.
_MAX_BACKTRACKS = 12

#: A step, the change of the gradient along it, and their inner product.
type _CurvaturePair = tuple[np.ndarray, np.ndarray, float]


def minimise_convex(
    compute_objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    precondition: Callable[[np.ndarray], np.ndarray],
    tolerance: float,
) -> np.ndarray:
    """Return the vector that minimises `compute_objective`, which returns a value and its gradient.

    `precondition` multiplies a vector by an approximate inverse Hessian. The search stops when the predicted decrease
    is below `tolerance`, relative to the value.
    """
    parameters = start
    value, gradient = compute_objective(parameters)
    pairs: deque[_CurvaturePair] = deque(maxlen=_MEMORY)
    for _ in range(_MAX_ITERATIONS):
        step = -_apply_inverse_hessian(gradient, pairs, precondition)
        slope = float(gradient.dot(step))
        if -slope <= tolerance * max(abs(value), 1):
            return parameters + step
        for _ in range(_MAX_BACKTRACKS):
            new_value, new_gradient = compute_objective(parameters + step)
            if new_value <= value + _SUFFICIENT_DECREASE * slope:
                break
            # The minimum of the parabola through both values.
            factor = min(0.5, max(0.1, slope / (2 * (value + slope - new_value))))
            step, slope = factor * step, factor * slope
        else:
            break
        change = new_gradient - gradient
        if (curvature := float(step.dot(change))) > 0:
            pairs.append((step, change, curvature))
        parameters, value, gradient = parameters + step, new_value, new_gradient
    return parameters


def _apply_inverse_hessian(
    vector: np.ndarray, pairs: deque[_CurvaturePair], precondition: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Multiply `vector` by the inverse Hessian that `pairs` imply, by the two-loop recursion."""
    coefficients = []
    for step, change, curvature in reversed(pairs):
        coefficients.append(step.dot(vector) / curvature)
        vector = vector - coefficients[-1] * change
    vector = precondition(vector)
    if pairs:
        _, change, curvature = pairs[-1]
        vector = vector * (curvature / change.dot(precondition(change)))
    for step, change, curvature in pairs:
        vector = vector + (coefficients.pop() - change.dot(vector) / curvature) * step
    return vector

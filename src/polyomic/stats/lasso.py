"""The lasso under any task's loss, by a working-set method for sparse solutions."""

from collections import deque

import numpy as np

from polyomic.stats.tasks.base import Objective, Task

#: A safeguard against cycling. The working set grows geometrically, so convergence normally comes much earlier.
_MAX_WORKING_SETS = 100
#: Heuristic: a larger value gives fewer but larger subproblems.
_MIN_WORKING_SET_GROWTH = 20
#: A bound on the time of one subproblem, in evaluations of the loss.
_MAX_EVALUATIONS = 500
#: The number of earlier objective values that the line search compares with (Grippo, Lampariello and Lucidi, 1986).
_LINE_SEARCH_MEMORY = 10
#: Of the optimality conditions, relative to the penalty. Heuristic: fits that only rank penalties or samples need less.
_DEFAULT_TOLERANCE = 0.01
RANKING_TOLERANCE = 0.05
#: A held-out loss has risen if it is over 0.1% above the lowest, so that solver noise on a plateau ends no path.
_MAX_LOSS_RATIO = 1.001


class LassoSolver:
    """Solves a sequence of lasso problems on the same `features`, each warm-started from the previous solution.

    Attributes
    ----------
    coefficients : ndarray of shape (n_features, n_outputs)
    intercept : ndarray of shape (n_outputs,)
        It is not penalised.
    scores : ndarray of shape (n_samples, n_outputs)
        The solution's scores of all samples, without `offset`.

    Each call of `solve` replaces these arrays, and does not modify them.
    """

    def __init__(self, task: Task, target: np.ndarray, features: np.ndarray, offset: np.ndarray | float = 0.0) -> None:
        self._task = task
        self._target = target
        self._features = features
        self._offset = np.broadcast_to(offset, (len(features), task.n_outputs))
        self.coefficients = np.zeros((features.shape[1], task.n_outputs), features.dtype)
        self.intercept = np.zeros(task.n_outputs, features.dtype)
        self.scores = np.zeros((len(features), task.n_outputs), features.dtype)
        self._active_features = np.zeros(0, dtype=int)
        self._max_gradients: np.ndarray | None = None

    def solve(self, sample_weights: np.ndarray, penalty: float, tolerance: float = _DEFAULT_TOLERANCE) -> None:
        """Minimise the weighted mean loss plus `penalty` · Σ|coefficient|.

        Only a working set is optimised: the active features, and those with the largest gradients at the previous
        solution. This repeats until the Karush-Kuhn-Tucker conditions hold to `tolerance` · `penalty` within the set,
        and to twice that outside it, so that solver noise adds no feature.
        """
        rows = np.flatnonzero(sample_weights)
        weights = sample_weights[rows] / sample_weights.sum()
        compute_task_loss = self._task.build_objective(self._target[rows], weights)
        offset = self._offset[rows]

        def compute_loss(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return compute_task_loss(offset + scores)

        def compute_max_gradients() -> np.ndarray:
            score_gradient = np.zeros_like(self.scores)
            score_gradient[rows] = compute_loss(self.scores[rows])[1]
            return np.abs(score_gradient.T @ self._features).max(axis=0)

        max_gradients = compute_max_gradients() if self._max_gradients is None else self._max_gradients
        for _ in range(_MAX_WORKING_SETS):
            working_set = self._select_working_set(max_gradients)
            design = np.ones((len(self._features), len(working_set) + 1), self._features.dtype)
            design[:, :-1] = self._features.take(working_set, axis=1)
            initial_solution = np.vstack([self.coefficients[working_set], self.intercept])
            solution = _solve_subproblem(compute_loss, design[rows], initial_solution, penalty, tolerance)
            self.coefficients = np.zeros_like(self.coefficients)
            self.coefficients[working_set], self.intercept = solution[:-1], solution[-1]
            self.scores = design @ solution
            self._active_features = working_set[solution[:-1].any(axis=1)]
            self._max_gradients = max_gradients = compute_max_gradients()
            if not (np.delete(max_gradients, working_set) > (1 + 2 * tolerance) * penalty).any():
                break

    def _select_working_set(self, max_gradients: np.ndarray) -> np.ndarray:
        n_active = len(self._active_features)
        size = min(n_active + max(_MIN_WORKING_SET_GROWTH, n_active // 2), len(max_gradients))
        priorities = max_gradients.copy()
        priorities[self._active_features] = np.inf
        return np.sort(np.argpartition(priorities, -size)[-size:])


def select_lasso_penalty(
    task: Task, target: np.ndarray, features: np.ndarray, fold_ids: np.ndarray, penalties: np.ndarray, patience: int
) -> float:
    """Return the element of the descending `penalties` with the lowest cross-validated loss.

    Samples with negative `fold_ids` are excluded. The path stops once the loss has risen at `patience` penalties in a
    row, since the smallest penalties take the most time.
    """
    is_included = fold_ids >= 0
    held_out_masks = [fold_ids == fold_id for fold_id in np.unique(fold_ids[is_included])]
    if len(held_out_masks) < 2:
        return float(penalties[0])
    solvers = [LassoSolver(task, target, features) for _ in held_out_masks]
    losses: list[float] = []
    for penalty in penalties.tolist():
        loss = 0.0
        for solver, held_out_mask in zip(solvers, held_out_masks, strict=True):
            solver.solve(is_included & ~held_out_mask, penalty, RANKING_TOLERANCE)
            loss += float(task.compute_loss_and_gradient(solver.scores, target, held_out_mask)[0])
        losses.append(loss)
        if min(losses[-patience:]) > _MAX_LOSS_RATIO * min(losses):
            break
    return float(penalties[np.argmin(losses)])


def _solve_subproblem(
    compute_loss: Objective, design: np.ndarray, solution: np.ndarray, penalty: float, tolerance: float
) -> np.ndarray:
    """Solve the lasso on `design`, whose last column is the intercept, starting from `solution`.

    The method is proximal gradient descent with Barzilai-Borwein step sizes and a nonmonotone line search (SpaRSA, by
    Wright, Nowak and Figueiredo, 2009). The arrays are transposed, since products with few rows are faster.
    """
    penalties = np.full(design.shape[1], penalty, design.dtype)
    penalties[-1] = 0
    transposed_design = np.ascontiguousarray(design.T)

    def evaluate_objective(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        loss, score_gradient = compute_loss((coefficients @ transposed_design).T)
        objective = float(loss) + float((np.abs(coefficients) @ penalties).sum())
        return objective, score_gradient.T.astype(design.dtype) @ design

    coefficients = np.ascontiguousarray(solution.T)
    objective, gradient = evaluate_objective(coefficients)
    recent_objectives = deque([objective], _LINE_SEARCH_MEMORY)
    step_size = 1.0
    for evaluation_index in range(_MAX_EVALUATIONS):
        thresholds = step_size * penalties
        proposal = coefficients - step_size * gradient
        proposal -= np.minimum(np.maximum(proposal, -thresholds), thresholds)
        objective, new_gradient = evaluate_objective(proposal)
        if not objective <= max(recent_objectives):
            step_size /= 4
            continue
        step, gradient_change = proposal - coefficients, new_gradient - gradient
        coefficients, gradient = proposal, new_gradient
        recent_objectives.append(objective)
        # This is a subgradient of the objective at the new point.
        if np.abs(gradient_change - step / step_size).max() <= tolerance * penalty:
            break
        curvature = float(np.vdot(step, gradient_change))
        if curvature <= 0:
            step_size *= 4
        elif evaluation_index % 2:
            step_size = float(np.vdot(step, step)) / curvature
        else:
            step_size = curvature / float(np.vdot(gradient_change, gradient_change))
    return coefficients.T

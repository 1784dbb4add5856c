"""Support vector machines on the concatenated views, or on projections of them."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY
from functools import partial

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, SVR

from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.search import Candidate, GridSearchModel
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.parameters import PositiveFloat, Tunable, define_estimator
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.kernel import KernelName, build_kernel_machine, compute_kernel

#: libsvm has no limit by default, and can take very long at a large C. This heuristic bounds its time.
_MAX_ITERATIONS_PER_SAMPLE = 1000


@define_estimator
class SVM(GridSearchModel):
    """scikit-learn's SVM, one-vs-rest, on a Gram matrix that is computed once for the whole grid.

    The other parameters are those of every `Model`.

    Parameters
    ----------
    kernel : {"linear", "polynomial", "rbf"}, or a list
        Inner products are first divided by the samples' mean squared norm. The polynomial is cubic.
    C : float or list

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.SVM("linear").fit(cohort[:50]).predict_proba(cohort[50:]).shape
    (10, 2)
    """

    _grid_parameters = ("kernel", "C")

    kernel: Tunable[KernelName] = ("linear", "rbf")
    _: KW_ONLY
    C: Tunable[PositiveFloat] = (0.3, 3.0, 30.0)

    def _fit_candidates(self, data: TrainingSet, fold: InnerFold, grid: list[Hyperparameters]) -> Iterator[Candidate]:
        gram = fold.compute_gram()
        values_by_node = {block.node: block.values for block in fold.blocks.values()}
        for params in grid:
            yield fit_svm_candidate(data, fold, values_by_node, gram, params)


def fit_svm_candidate(
    data: TrainingSet,
    fold: InnerFold,
    values_by_node: Mapping[Node, np.ndarray],
    gram: np.ndarray,
    params: Hyperparameters,
) -> Candidate:
    """Fit an SVM with the `kernel` and `C` of `params`.

    `values_by_node` has the input nodes' outputs for training and held-out samples alike, and `gram` is the Gram matrix
    of their concatenation.
    """
    train_rows = np.flatnonzero(fold.train_mask)
    squared_norms = gram.diagonal()
    kernel_scale = float(squared_norms[train_rows].mean()) or 1.0
    kernel = compute_kernel(params["kernel"], kernel_scale, gram.astype(float), squared_norms, squared_norms)
    train_kernel = kernel[np.ix_(train_rows, train_rows)]

    n_outputs = data.task.n_outputs
    is_binary = n_outputs == 2
    solver_class, targets = (SVC, data.target) if n_outputs > 1 else (SVR, fold.working_residuals.response)
    solver = solver_class(kernel="precomputed", C=params["C"], max_iter=_MAX_ITERATIONS_PER_SAMPLE * len(train_rows))
    dual_coefficients = np.zeros((len(gram), n_outputs))
    intercepts = np.zeros(n_outputs)
    for output in range(1 if is_binary else n_outputs):
        target = targets[train_rows, output]
        if np.ptp(target) == 0:
            continue
        with (
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            config_context(assume_finite=True, skip_parameter_validation=True),
        ):
            solver.fit(train_kernel, target)
        dual_coefficients[train_rows[solver.support_], output] = solver.dual_coef_[0]
        intercepts[output] = solver.intercept_[0]
    if is_binary:
        dual_coefficients[:, 1] = -dual_coefficients[:, 0]
        intercepts[1] = -intercepts[0]
    # Centring lets the scores of folds with different intercepts be pooled.
    intercepts -= (kernel[train_rows] @ dual_coefficients + intercepts).mean(axis=0)
    return Candidate(
        kernel[~fold.train_mask] @ dual_coefficients + intercepts,
        partial(build_kernel_machine, values_by_node, params["kernel"], kernel_scale, dual_coefficients, intercepts),
    )

"""Sampling weights as the weights of a pseudo-likelihood, whose penalties and tests depend on their scale."""

import numpy as np

from polyomic.stats.tasks import Task


def scale_weights(task: Task, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `weights` at the scale where the null model's information equals the variance of its score.

    A penalty or a Bayes factor then meets as much evidence as the sample holds, whatever the population's size.
    """
    weights = weights / weights.mean()
    null_scores = np.zeros((len(target), task.n_outputs))
    residuals = task.compute_loss_and_gradient(null_scores, target, weights)[1] / weights[:, None]
    squares = ((residuals - np.average(residuals, axis=0, weights=weights)) ** 2).sum(axis=1)
    return weights * (weights @ squares) / (weights**2 @ squares) if squares.any() else weights


def compute_test_weights(task: Task, target: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
    """Return the weights that a test of association with the outcome needs, or None if it needs none.

    Sampling that depends only on the class changes no odds ratio and no class's distribution (Prentice and Pyke,
    1979). So the weights of classes are stabilised: each is divided by the mean of its class.
    """
    if weights is None:
        return None
    if task.has_class_scores:
        weights = weights / (target @ (weights @ target / np.maximum(target.sum(axis=0), 1)))
    return None if np.allclose(weights / weights.mean(), 1) else scale_weights(task, target, weights)

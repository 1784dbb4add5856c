"""The training loop of a stack of networks, with early stopping for each grid point."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch

from polyomic.models.networks.batch import DIVERGENCE_THRESHOLD, Batch
from polyomic.models.networks.network import Network
from polyomic.models.networks.optimisers import MomentumSGD

#: Maps out-of-fold scores of shape (n_heads, n_samples, n_outputs) to a validation score. Higher is better.
type ValidationScorer = Callable[[np.ndarray], float]

#: A smaller rise of the validation score does not restart the count of `patience`. The score is a correlation, whose
#: standard error is ten times this or more, and it can creep up for hundreds of epochs.
MIN_IMPROVEMENT = 0.002


@dataclass(frozen=True)
class Checkpoint:
    """The state of one grid point at one epoch."""

    #: A stack with one network for each fold.
    network: Network
    grid_index: int
    epoch: int
    validation_score: float
    #: Of shape (n_heads, n_samples, n_outputs), or None without early stopping.
    held_out_scores: np.ndarray | None


def train_with_early_stopping(
    network: Network,
    batch: Batch,
    optimiser: MomentumSGD,
    compute_validation_score: ValidationScorer,
    max_epochs: int,
    patience: int | None,
) -> Checkpoint:
    """Train a stack, ordered by grid point and then by fold, and return the best grid point at its best epoch.

    A grid point leaves the stack once it diverges, or once its validation score has not risen by `MIN_IMPROVEMENT` in
    `patience` epochs. That score pools the folds. Choosing one epoch for all folds overfits the out-of-fold scores less
    than choosing one for each, which matters because they are reused for calibration.

    If `patience` is None, nothing is validated, and the first grid point is returned after `max_epochs`.
    """
    n_folds = network.shape.n_folds
    is_full_batch = batch.n_mini_batches == 1
    # Row i has the networks of the grid point `active_points[i]`.
    network_indices = torch.arange(len(batch.train_mask), device=batch.train_mask.device).view(-1, n_folds)
    active_points = np.arange(len(network_indices))
    # Each grid point's validation score and epoch at its last improvement.
    improved_scores = np.full(len(active_points), -np.inf)
    improved_epochs = np.full(len(active_points), network.n_warm_up_epochs)
    checkpoint = None
    for epoch in range(max_epochs + 1):
        network.epoch = epoch
        for layer in network.layers.values():
            layer.weight.requires_grad_()
            layer.bias.requires_grad_()
        epoch_outputs = network.run_epoch(batch)
        with torch.set_grad_enabled(is_full_batch):
            scores = next(epoch_outputs).detach()
        is_stable = (scores.abs() < DIVERGENCE_THRESHOLD).reshape(len(active_points), -1).all(1).cpu().numpy()

        if patience is not None and epoch >= network.n_warm_up_epochs:
            held_out_scores = _pool_held_out_scores(scores, batch, n_folds)
            validation_scores = np.full(len(active_points), -np.inf)
            validation_scores[is_stable] = list(map(compute_validation_score, held_out_scores[is_stable]))
            has_improved = validation_scores > improved_scores[active_points] + MIN_IMPROVEMENT
            improved_scores[active_points[has_improved]] = validation_scores[has_improved]
            improved_epochs[active_points[has_improved]] = epoch
            row = int(np.argmax(validation_scores))
            if validation_scores[row] > (checkpoint.validation_score if checkpoint else -np.inf):
                snapshot = network.take_networks(network_indices[row])
                checkpoint = Checkpoint(
                    snapshot, int(active_points[row]), epoch, float(validation_scores[row]), held_out_scores[row]
                )
        if checkpoint is None and not is_stable.any():
            raise FloatingPointError("Training diverged. Lower the learning rate.")
        is_continuing = is_stable & (epoch - improved_epochs[active_points] < (patience or np.inf))
        if epoch == max_epochs or not is_continuing.any():
            break

        losses = epoch_outputs if is_full_batch else _iter_mini_batch_losses(network, batch)
        for loss in losses:
            optimiser.step(network.layers, loss)
        if not is_continuing.all():
            remaining = network_indices[np.flatnonzero(is_continuing).tolist()].flatten()
            active_points = active_points[is_continuing]
            network = network.take_networks(remaining)
            batch = batch.take_networks(remaining)
            optimiser.keep_networks(remaining)
    return checkpoint or Checkpoint(network.take_networks(network_indices[0]), 0, max_epochs, -np.inf, None)


def _pool_held_out_scores(scores: torch.Tensor, batch: Batch, n_folds: int) -> np.ndarray:
    """Return each grid point's out-of-fold scores, of shape (n_grid_points, n_heads, n_samples, n_outputs)."""
    held_out_scores = scores * (1 - batch.train_mask[:, None])
    return held_out_scores.unflatten(0, (-1, n_folds)).sum(1).cpu().numpy()


def _iter_mini_batch_losses(network: Network, batch: Batch) -> Iterator[torch.Tensor]:
    for mini_batch in batch.iter_mini_batches(network.rng):
        yield from islice(network.run_epoch(mini_batch), 1, None)  # The first item is the scores.

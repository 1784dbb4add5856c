"""The training data of a stack of networks. The first axis of every tensor indexes the networks."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from polyomic.models.core.cache import TypedCache
from polyomic.stats.tasks import Task

#: A score of this magnitude means divergence: logits, standardised values and log hazard ratios are far smaller.
DIVERGENCE_THRESHOLD = 1e6
#: A mini-batch has at least this many samples, and fewer than twice as many. Heuristic: a smaller size gives more
#: updates in an epoch, but noisier gradients, smaller Cox risk sets and more overhead.
_MIN_MINI_BATCH_SIZE = 2048


@dataclass(frozen=True)
class Batch:
    """Unlabelled samples. Each network scores all of them, but trains only on those in its `train_mask`."""

    #: For each view, of shape (n_networks, n_samples, n_inputs), with 0 for an absent sample.
    #: A matrix that all networks share is broadcast with stride 0, not copied.
    views: list[Tensor]
    #: For each view, None or column factors of shape (n_networks, n_inputs, 1), which multiply the first weights.
    scales: list[Tensor | None]
    #: Of shape (n_networks, n_views, n_samples, 1).
    present_mask: Tensor
    #: Each network's inner fold, of shape (n_networks,).
    fold_ids: Tensor
    #: Of shape (n_networks, n_samples, 1).
    train_mask: Tensor

    @cached_property
    def cache(self) -> TypedCache:
        """Results that are constant across epochs. It is not a field, so every derived batch starts without them."""
        return TypedCache()

    @property
    def n_mini_batches(self) -> int:
        return max(1, self.train_mask.shape[1] // _MIN_MINI_BATCH_SIZE)

    def take_networks(self, index: Tensor) -> Self:
        """Return the batch of the networks in `index`, which may have repeats."""

        def take(value: object) -> object:
            if isinstance(value, list):
                return [take(item) for item in value]
            if not isinstance(value, Tensor):
                return value
            is_broadcast = value.stride(0) == 0
            return value[0].expand(len(index), *value.shape[1:]) if is_broadcast else value[index]

        return replace(self, **{field.name: take(getattr(self, field.name)) for field in fields(self)})

    def iter_mini_batches(self, rng: np.random.Generator) -> Iterator[Self]:
        """Yield a random partition of the samples."""
        for rows in np.array_split(rng.permutation(self.train_mask.shape[1]), self.n_mini_batches):
            yield self._take_samples(rows, torch.as_tensor(rows, device=self.train_mask.device))

    def _take_samples(self, rows: np.ndarray, device_rows: Tensor) -> Self:
        """Return the batch of the samples in `rows`. `device_rows` has the same indices on the batch's device."""
        return replace(
            self,
            views=[_take_rows(view, device_rows) for view in self.views],
            present_mask=_take_rows(self.present_mask, device_rows),
            train_mask=_take_rows(self.train_mask, device_rows),
        )


@dataclass(frozen=True)
class LabelledBatch(Batch):
    """Samples with their outcome and covariates."""

    #: Of shape (n_networks, n_samples, n_covariates).
    covariates: Tensor
    #: The covariate model's scores and residuals, of shape (n_networks, n_samples, n_outputs).
    offset: Tensor
    residuals: Tensor
    task: Task
    target: np.ndarray

    def compute_surrogate_loss(self, scores: Tensor, mask: Tensor) -> Tensor:
        """Return a scalar whose gradient equals that of the task's mean loss. Its value has no meaning.

        This lets torch backpropagate a loss that `task` implements in NumPy. `scores` has shape
        (n_networks, n_heads, n_samples, n_outputs), and `mask` broadcasts to (n_networks, n_heads, n_samples, 1).
        """
        mask = mask.expand(*scores.shape[:3], 1)[..., 0]
        total_scores = scores.detach() + self.offset[:, None]
        # A diverged network must not cause floating-point warnings before it is dropped from the stack.
        total_scores.nan_to_num_().clamp_(-DIVERGENCE_THRESHOLD, DIVERGENCE_THRESHOLD)
        _, gradient = self.task.compute_loss_and_gradient(total_scores.cpu().numpy(), self.target, mask.cpu().numpy())
        return (scores * scores.new_tensor(gradient) / mask.sum(2).clamp(min=1)[..., None, None]).sum()

    def _take_samples(self, rows: np.ndarray, device_rows: Tensor) -> Self:
        return replace(
            super()._take_samples(rows, device_rows),
            covariates=_take_rows(self.covariates, device_rows),
            offset=_take_rows(self.offset, device_rows),
            residuals=_take_rows(self.residuals, device_rows),
            target=self.target[rows],
        )


def _take_rows(tensor: Tensor, rows: Tensor) -> Tensor:
    """Index the sample axis, which is the second to last, and keep a broadcast first axis broadcast."""
    is_broadcast = tensor.stride(0) == 0
    distinct = tensor[:1] if is_broadcast else tensor
    return distinct.index_select(-2, rows).expand(*tensor.shape[:-2], -1, -1)

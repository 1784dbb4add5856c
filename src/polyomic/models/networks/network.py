"""A stack of networks with one architecture. The first axis of every tensor indexes the networks."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
import torch
from torch import Tensor

from polyomic.models.networks.batch import Batch


@dataclass(frozen=True)
class BatchedLinear:
    """One affine layer for each network of a stack."""

    #: Of shape (n_networks, n_inputs, n_units).
    weight: Tensor
    #: Of shape (n_networks, 1, n_units).
    bias: Tensor
    #: Of shape (n_networks, 1, 1). It sets Adam's step size, and counts features even for row-space inputs.
    fan_in: Tensor

    @classmethod
    def from_xavier_normal(
        cls, n_inputs: Tensor, fan_in: Tensor, n_units: int, generator: torch.Generator, gain: float = 1
    ) -> Self:
        """Draw Xavier (Glorot) normal weights, whose distribution is the same in every orthonormal basis.

        `n_inputs` and `fan_in` have shape (n_networks,). The weights are zero-padded to the largest `n_inputs`.
        """
        n_networks = len(n_inputs)
        fan_in = fan_in.float()[:, None, None]
        input_mask = torch.arange(int(n_inputs.max())) < n_inputs[:, None]
        weight = torch.randn(n_networks, input_mask.shape[1], n_units, generator=generator) * input_mask[..., None]
        return cls(weight * gain * (2 / (fan_in + n_units)).sqrt(), torch.zeros(n_networks, 1, n_units), fan_in)

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs, self.weight)

    def scale_inputs(self, scale: Tensor | None) -> Self:
        """Return the layer that is equivalent to multiplying the inputs by `scale` and then applying this one."""
        return self if scale is None else replace(self, weight=self.weight * scale)


@dataclass(frozen=True)
class NetworkShape:
    """The dimensions of the data. Each dict maps a view to a tensor of shape (n_folds,)."""

    #: The number of input columns, which is below `n_features` for row-space coordinates.
    n_inputs: dict[str, Tensor]
    n_features: dict[str, Tensor]
    fan_in: dict[str, Tensor]
    n_folds: int
    n_covariates: int = 0
    n_outputs: int = 0


class Network[BatchType: Batch](ABC):
    """A stack of networks. It starts with one for each fold, and `take_networks` repeats those for each grid point."""

    def __init__(self, shape: NetworkShape, seed: int) -> None:
        self.shape = shape
        self.layers: dict[str, BatchedLinear] = {}
        #: Tensors that gradient descent does not update: hyperparameters, and statistics of the forward pass.
        self.buffers: dict[str, Tensor] = {}
        #: The number of epochs before the scores are validated.
        self.n_warm_up_epochs = 0
        #: The number of completed epochs, which the training loop sets.
        self.epoch = 0
        self.rng = np.random.default_rng(seed)

    @abstractmethod
    def run_epoch(self, batch: BatchType) -> Iterator[Tensor]:
        """Yield the scores, of shape (n_networks, n_heads, n_samples, n_outputs), and then the loss of each update.

        As a generator, it lets validation and training share one forward pass through the first layer.
        """

    def add_layer(self, name: str, source: int | str, n_units: int, gain: float = 1) -> None:
        """Add a linear layer. `source` is its number of inputs, or the name of the view that it reads."""
        if isinstance(source, str):
            n_inputs = self.shape.n_inputs[source]
            fan_in = self.shape.fan_in[source]
        else:
            n_inputs = fan_in = torch.full((self.shape.n_folds,), source)
        generator = torch.Generator().manual_seed(int(self.rng.integers(2**63)))
        self.layers[name] = BatchedLinear.from_xavier_normal(n_inputs, fan_in, n_units, generator, gain)

    def add_joint_layer(self, n_units: int, gain: float) -> None:
        """Add a linear layer on the concatenated views, stored as one layer for each view."""
        total_fan_in = sum(fan_in.float().mean() for fan_in in self.shape.fan_in.values())
        for view_index, (view, fan_in) in enumerate(self.shape.fan_in.items()):
            # Converts the Xavier variance of this view alone to that of the concatenation.
            variance_ratio = float((fan_in.float().mean() + n_units) / (total_fan_in + n_units))
            self.add_layer(f"joint/{view_index}", view, n_units, gain * variance_ratio**0.5)

    def apply_joint_layer(self, batch: Batch) -> Tensor:
        """Apply the layer that `add_joint_layer` added."""
        return reduce(torch.add, self.apply_view_layers("joint", batch))

    def apply_view_layers(self, prefix: str, batch: Batch) -> Iterator[Tensor]:
        """Yield the output of the layer `{prefix}/{view_index}` for each view."""
        for view_index, (values, scale) in enumerate(zip(batch.views, batch.scales, strict=True)):
            yield self.layers[f"{prefix}/{view_index}"].scale_inputs(scale)(values)

    def draw_dropout_mask(self, shape: Sequence[int], rate: float, batch: Batch) -> Tensor:
        """Return a mask that is 0 with probability `rate`.

        Networks of one fold share their mask, so that a grid point trains identically alone and in a stack.
        """
        draws = self.rng.integers(256, size=(self.shape.n_folds, *shape[1:]), dtype=np.uint8)
        return torch.from_numpy(draws >= 256 * rate).to(batch.train_mask)[batch.fold_ids]

    def apply_dropout(self, hidden: Tensor, rate: float, training_batch: Batch | None) -> Tensor:
        """Apply inverted dropout. A `training_batch` of None means evaluation, which leaves `hidden` unchanged."""
        if training_batch is None:
            return hidden
        return hidden * self._draw_dropout_factors(hidden.shape, rate, training_batch)

    def apply_dropout_to_training_samples(self, hidden: Tensor, rate: float, batch: Batch) -> Tensor:
        """Apply inverted dropout except to held-out samples, so that one pass serves validation and training."""
        return hidden * self._draw_dropout_factors(hidden.shape, rate, batch).where(batch.train_mask.bool(), 1)

    def _draw_dropout_factors(self, shape: Sequence[int], rate: float, batch: Batch) -> Tensor:
        return self.draw_dropout_mask(shape, rate, batch).div_(max(1 - rate, 1e-3))

    def take_networks(self, index: Tensor, device: torch.device | str | None = None) -> Self:
        """Return a detached copy of the networks in `index`, optionally on another `device`."""

        def take(tensor: Tensor) -> Tensor:
            return tensor.detach().index_select(0, index.to(tensor.device)).to(device)

        subset = copy.copy(self)
        subset.layers = {
            name: BatchedLinear(take(layer.weight), take(layer.bias), take(layer.fan_in))
            for name, layer in self.layers.items()
        }
        subset.buffers = {name: take(tensor) for name, tensor in self.buffers.items()}
        return subset


def apply_tanh_layers(inputs: Tensor, *layers: BatchedLinear) -> Tensor:
    """Apply `layers` in sequence, each followed by tanh."""
    for layer in layers:
        inputs = layer(inputs).tanh_()
    return inputs

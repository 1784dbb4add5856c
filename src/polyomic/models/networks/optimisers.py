"""Optimisers that are equivariant under rotation of a layer's inputs.

Training on row-space coordinates therefore equals training on the features, which is not so with standard Adam.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from polyomic.models.networks.network import BatchedLinear

#: The decay rates of the first and second moments: Adam's defaults (Kingma and Ba, 2015).
_BETA1 = 0.9
_BETA2 = 0.999


class _GradientMoments(NamedTuple):
    """The exponential moving averages of one layer's gradients."""

    weight_momentum: Tensor
    bias_momentum: Tensor
    #: Each unit's mean squared gradient. Only `UnitwiseAdam` updates it.
    second_moment: Tensor


class MomentumSGD:
    """Gradient descent with momentum. `learning_rate` and `weight_decay` have shape (n_networks,)."""

    def __init__(self, layers: dict[str, BatchedLinear], learning_rate: Tensor, weight_decay: Tensor) -> None:
        self.learning_rate = learning_rate[:, None, None]
        self.weight_decay = weight_decay[:, None, None]
        self.has_weight_decay = bool(weight_decay.any())
        self.moments = {
            name: _GradientMoments(*map(torch.zeros_like, (layer.weight, layer.bias, layer.bias)))
            for name, layer in layers.items()
        }
        self.step_counts = dict.fromkeys(layers, 0)

    def step(self, layers: dict[str, BatchedLinear], loss: Tensor) -> None:
        """Update, in place, the layers that `loss` depends on."""
        parameters = [parameter for layer in layers.values() for parameter in (layer.weight, layer.bias)]
        gradients = torch.autograd.grad(loss, parameters, allow_unused=True)
        with torch.inference_mode():
            for name, weight_gradient, bias_gradient in zip(layers, gradients[::2], gradients[1::2], strict=True):
                if weight_gradient is None:
                    continue
                layer, moments = layers[name], self.moments[name]
                if self.has_weight_decay:
                    weight_gradient.addcmul_(layer.weight, self.weight_decay)
                self.step_counts[name] += 1
                moments.weight_momentum.lerp_(weight_gradient, 1 - _BETA1)
                moments.bias_momentum.lerp_(bias_gradient, 1 - _BETA1)
                step_size, correction = self._compute_step_size(name, layer, weight_gradient, bias_gradient)
                layer.weight.addcmul_(moments.weight_momentum, step_size, value=-correction)
                layer.bias.addcmul_(moments.bias_momentum, step_size, value=-correction)

    def keep_networks(self, index: Tensor) -> None:
        """Discard the state of the networks that are not in `index`."""
        self.learning_rate = self.learning_rate[index]
        self.weight_decay = self.weight_decay[index]
        self.moments = {
            name: _GradientMoments(*(moment[index] for moment in moments)) for name, moments in self.moments.items()
        }

    def _compute_step_size(
        self, name: str, layer: BatchedLinear, weight_gradient: Tensor, bias_gradient: Tensor
    ) -> tuple[Tensor, float]:
        """Return the tensor and the scalar that multiply the momentum. It may overwrite `weight_gradient`."""
        # The scalar converts the moving average to the decayed sum of classical momentum.
        return self.learning_rate, 1 / (1 - _BETA1)


class UnitwiseAdam(MomentumSGD):
    """Adam with one second moment for each unit, instead of each weight."""

    def _compute_step_size(
        self, name: str, layer: BatchedLinear, weight_gradient: Tensor, bias_gradient: Tensor
    ) -> tuple[Tensor, float]:
        squared_norms = weight_gradient.square_().sum(1, keepdim=True).addcmul_(bias_gradient, bias_gradient)
        second_moment = self.moments[name].second_moment.lerp_(squared_norms.div_(layer.fan_in), 1 - _BETA2)
        step_count = self.step_counts[name]
        bias_correction = (1 - _BETA2**step_count) ** 0.5 / (1 - _BETA1**step_count)
        return second_moment.clamp(min=1e-24).rsqrt_().mul_(self.learning_rate), bias_correction

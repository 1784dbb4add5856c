"""The networks of SDGCCA and DGCCA: one encoder for each view, and generalised CCA of their outputs.

The notation is that of Moon, Hwang and Lee (2022): H is an encoder's output, G the shared space, and U the projection
from H, or from the label view Y, to G.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.cache import CacheNamespace
from polyomic.models.networks.batch import Batch, LabelledBatch
from polyomic.models.networks.network import Network, NetworkShape, apply_tanh_layers

#: The initial weights are noise that training on few samples never removes. Heuristic: a tenth of Xavier's scale.
FIRST_LAYER_GAIN = 0.1
#: Label directions below this fraction of the largest variance are rounding error: a centred one-hot Y is singular.
_MIN_RELATIVE_LABEL_VARIANCE = 1e-5


class WhitenedLabels(NamedTuple):
    """The label view Y with orthogonal columns, whose squared norm is the label weight."""

    #: Of shape (n_networks, n_samples, n_outputs).
    values: Tensor
    #: Maps the inner products of `values` and G to the label view's projection U.
    whitening: Tensor


class _BatchConstants(NamedTuple):
    """The tensors that are equal in all epochs on one batch."""

    #: The training samples that have each view, of shape (n_networks, n_views, n_samples, 1).
    train_mask: Tensor
    #: Averages over those samples by matrix multiplication.
    mean_weights: Tensor
    labels: WhitenedLabels
    #: Of shape (n_networks, 1, max_components): 0 beyond each network's `n_components`.
    component_mask: Tensor


_CONSTANT_CACHE: CacheNamespace[None, _BatchConstants] = CacheNamespace("encoder constants")


class ViewEncoders(Network[Batch]):
    """Algorithm 1 of the SDGCCA paper, with one head for each view.

    On a `LabelledBatch` a head gives the view's prediction. On an unlabelled one (DGCCA) it gives its projection HU.
    """

    def __init__(
        self,
        shape: NetworkShape,
        seed: int,
        widths_by_view: dict[str, list[int]],
        grid: list[Hyperparameters],
        *,
        ridge: float,
        losses: str = "corr",
        label_weight: float = 1,
    ) -> None:
        super().__init__(shape, seed)
        self.ridge = ridge
        self.losses = losses
        self.label_weight = label_weight
        self.max_components = max(params["n_components"] for params in grid)
        self.n_warm_up_epochs = 1
        self.encoder_layer_names: list[list[str]] = []
        for view, widths in widths_by_view.items():
            layer_names = [f"{view}/{depth}" for depth in range(len(widths))]
            self.add_layer(layer_names[0], view, widths[0], FIRST_LAYER_GAIN)
            for depth in range(1, len(widths)):
                self.add_layer(layer_names[depth], widths[depth - 1], widths[depth])
            self.encoder_layer_names.append(layer_names)

    def encode_views(self, batch: Batch) -> Tensor:
        """Return H before centring, of shape (n_networks, n_views, n_samples, n_units)."""
        encodings = []
        for values, scale, layer_names in zip(batch.views, batch.scales, self.encoder_layer_names, strict=True):
            first_layer, *later_layers = (self.layers[name] for name in layer_names)
            encodings.append(apply_tanh_layers(values, first_layer.scale_inputs(scale), *later_layers))
        return torch.stack(encodings, 1)

    def run_epoch(self, batch: Batch) -> Iterator[Tensor]:
        constants = batch.cache.get_or_compute(_CONSTANT_CACHE, None, partial(self._compute_constants, batch))
        encodings = self.encode_views(batch)
        mean = constants.mean_weights @ encodings
        centred = encodings - mean
        train_encodings = centred * constants.train_mask
        shared_space, projections, decoder = solve_shared_space(
            train_encodings.detach(), constants.labels, constants.component_mask, self.ridge
        )
        self.buffers |= {"mean": mean.detach(), "shared": shared_space, "u": projections, "decoder": decoder}
        readout = projections @ decoder if isinstance(batch, LabelledBatch) else projections
        yield (centred.detach() * batch.present_mask) @ readout

        if not isinstance(batch, LabelledBatch) or self.losses == "corr":
            yield compute_correlation_loss(train_encodings, projections, shared_space)
            return
        if self.losses == "in turn":
            yield compute_correlation_loss(train_encodings, projections, shared_space)
            # The optimiser has updated the encoders in the meantime.
            encodings = self.encode_views(batch)
            centred = encodings - constants.mean_weights @ encodings
        loss = batch.compute_surrogate_loss(centred @ readout, constants.train_mask)
        if self.losses == "both":
            loss = loss + compute_correlation_loss(train_encodings, projections, shared_space)
        yield loss

    def _compute_constants(self, batch: Batch) -> _BatchConstants:
        train_mask = batch.present_mask * batch.train_mask[:, None]
        # A label view of zeros has no influence on G.
        labels = batch.residuals if isinstance(batch, LabelledBatch) else torch.zeros_like(batch.train_mask)
        n_components = self.buffers["n_components"][:, None, None]
        return _BatchConstants(
            train_mask=train_mask,
            mean_weights=(train_mask / train_mask.sum(2, keepdim=True).clamp(min=1)).mT,
            labels=whiten_label_view(labels, self.label_weight),
            component_mask=(torch.arange(self.max_components, device=n_components.device) < n_components).float(),
        )


def compute_correlation_loss(encodings: Tensor, projections: Tensor, shared_space: Tensor) -> Tensor:
    """Return Σ ‖G − HU‖² over the views, which is the part of L_corr that depends on the encoders."""
    return (shared_space[:, None] - encodings @ projections).square().sum()


def whiten_label_view(labels: Tensor, weight: float) -> WhitenedLabels:
    """Whiten the centred `labels`, and scale them to count as `weight` views."""
    variances, axes = torch.linalg.eigh(labels.mT @ labels)
    is_nonzero = variances > _MIN_RELATIVE_LABEL_VARIANCE * variances[:, -1:]
    whitening = axes * torch.where(is_nonzero, variances.rsqrt(), 0)[:, None]
    return WhitenedLabels(labels @ whitening * weight**0.5, whitening / weight**0.5)


def solve_shared_space(
    encodings: Tensor, labels: WhitenedLabels, component_mask: Tensor, ridge: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Solve generalised CCA for fixed encoders, which is step 1 of the algorithm.

    G has the leading eigenvectors of the sum of the views' projectors. That sum is WWᵀ, where W concatenates the
    whitened `encodings` and `labels`, so they follow from the much smaller matrix WᵀW.

    Returns
    -------
    shared_space : Tensor of shape (n_networks, n_samples, max_components)
        G, with 0 where `component_mask` is 0.
    projections : Tensor of shape (n_networks, n_views, n_units, max_components)
        Each view's U.
    decoder : Tensor of shape (n_networks, 1, max_components, n_outputs)
        The pseudo-inverse of the label view's U.
    """
    _, n_views, _, n_units = encodings.shape
    scatter = encodings.mT @ encodings
    identity = torch.eye(n_units, device=encodings.device, dtype=encodings.dtype)
    scatter += (ridge * scatter.diagonal(dim1=2, dim2=3).mean(2)[..., None, None] + 1e-12) * identity
    whitening = torch.linalg.solve_triangular(torch.linalg.cholesky(scatter), identity, upper=False).mT
    whitened = torch.cat([*(encodings @ whitening).unbind(1), labels.values], 2)

    eigenvalues, eigenvectors = torch.linalg.eigh(whitened.mT @ whitened)
    leading = slice(-component_mask.shape[2], None)
    singular_values = eigenvalues[:, None, leading].flip(2).clamp(min=1e-6).sqrt()
    eigenvectors = eigenvectors[..., leading].flip(2) * component_mask
    view_products, label_products = (eigenvectors * singular_values).tensor_split([n_views * n_units], 1)
    shared_space = whitened @ (eigenvectors / singular_values)
    projections = whitening @ view_products.unflatten(1, (n_views, n_units))
    decoder = torch.linalg.pinv(labels.whitening @ label_products, atol=1e-8, rtol=1e-4)
    return shared_space, projections, decoder[:, None]

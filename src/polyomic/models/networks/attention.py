"""The network of AttentionMOI: self-attention within each level (DNA or RNA), and then between the levels."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from polyomic.models.networks.batch import LabelledBatch
from polyomic.models.networks.emphasis import TARGET_VARIANCE
from polyomic.models.networks.network import Network, NetworkShape, apply_tanh_layers

#: The initial weights are noise that training on few samples never removes. Heuristic: 1% of Xavier's scale.
_FIRST_LAYER_GAIN = 0.01
#: Added to the attention logit of a masked token. It is finite, so that a fully masked row gives no NaN.
_MASK_PENALTY = 1e9
#: Up to this many tokens, products that are vectorised over the samples beat torch's kernel, which loops over them.
_MAX_BROADCAST_TOKENS = 4


class HierarchicalAttention(Network[LabelledBatch]):
    """Two stages of masked self-attention. Tokens have shape (n_networks, n_samples, n_tokens, token_size)."""

    def __init__(
        self,
        shape: NetworkShape,
        seed: int,
        view_indices_by_level: dict[str, list[int]],
        n_tokens: int,
        token_size: int,
        view_dropout: float,
    ) -> None:
        super().__init__(shape, seed)
        self.view_indices_by_level = view_indices_by_level
        self.n_tokens = n_tokens
        self.view_dropout = view_dropout
        readout_size = 2 * token_size
        for view_index, view in enumerate(shape.n_features):
            # The bias of this layer is the view's learned embedding.
            name = f"tokens/{view_index}"
            self.add_layer(name, view, n_tokens * token_size, _FIRST_LAYER_GAIN)
            # Without feature weighting, a wide view would dominate the others unless Adam took shorter steps for it.
            self.layers[name] = replace(self.layers[name], fan_in=TARGET_VARIANCE**2 / self.layers[name].fan_in)
        for level, view_indices in view_indices_by_level.items():
            self.add_layer(f"attend/{level}", token_size, 3 * token_size)
            self.add_layer(f"readout/{level}", len(view_indices) * n_tokens * token_size, readout_size)
        self.add_layer("attend/levels", readout_size, 3 * readout_size)
        self.add_layer("hidden", len(view_indices_by_level) * readout_size + shape.n_covariates, readout_size)
        self.add_layer("output", readout_size, shape.n_outputs)

    def run_epoch(self, batch: LabelledBatch) -> Iterator[Tensor]:
        tokens = [output.unflatten(2, (self.n_tokens, -1)) for output in self.apply_view_layers("tokens", batch)]
        view_mask = batch.present_mask * self.draw_dropout_mask(batch.present_mask.shape, self.view_dropout, batch)
        # A held-out sample keeps all its views, so that one pass serves validation and training. So does a sample that
        # would lose them all.
        has_dropout = view_mask.any(1, keepdim=True) & batch.train_mask[:, None].bool()
        scores = self._compute_scores(tokens, torch.where(has_dropout, view_mask, batch.present_mask), batch.covariates)
        yield scores
        yield batch.compute_surrogate_loss(scores, batch.train_mask[:, None])

    def _compute_scores(self, tokens_by_view: list[Tensor], view_mask: Tensor, covariates: Tensor) -> Tensor:
        """Return the scores from the views in `view_mask`, of shape (n_networks, n_views, n_samples, 1)."""
        view_mask = view_mask.transpose(1, 2)
        readouts = []
        level_masks = []
        for level, view_indices in self.view_indices_by_level.items():
            token_mask = view_mask[:, :, view_indices].repeat_interleave(self.n_tokens, 2)
            tokens = torch.cat([tokens_by_view[index] for index in view_indices], 2)
            attended = self._apply_attention(level, tokens, token_mask)
            readouts.append(apply_tanh_layers(attended, self.layers[f"readout/{level}"]))
            level_masks.append(token_mask.amax(2))
        attended = self._apply_attention("levels", torch.stack(readouts, 2), torch.stack(level_masks, 2))
        hidden = apply_tanh_layers(torch.cat([attended, covariates], 2), self.layers["hidden"])
        return self.layers["output"](hidden)[:, None]

    def _apply_attention(self, name: str, tokens: Tensor, token_mask: Tensor) -> Tensor:
        """Apply self-attention with a skip connection, and flatten the tokens. A masked token is ignored, and is 0."""
        projected = self.layers[f"attend/{name}"](tokens.flatten(1, 2)).unflatten(1, tokens.shape[1:3])
        return ((tokens + compute_attention(projected, (token_mask - 1) * _MASK_PENALTY)) * token_mask).flatten(2)


def compute_attention(projected: Tensor, key_bias: Tensor) -> Tensor:
    """Return scaled dot-product attention, of shape (n_networks, n_samples, n_tokens, token_size).

    The last axis of `projected` concatenates the query, key and value. `key_bias`, whose last axis has length 1, is
    added to the logits of each key.
    """
    n_tokens = projected.shape[2]
    if n_tokens == 1:
        return projected.chunk(3, 3)[2]
    if n_tokens > _MAX_BROADCAST_TOKENS:
        query, key, value = projected.chunk(3, 3)
        return scaled_dot_product_attention(query, key, value, key_bias.mT)
    # The axes become (network, dimension, token, sample).
    query, key, value = projected.transpose(1, 3).contiguous().chunk(3, 1)
    logits = (query[:, :, :, None] * key[:, :, None]).sum(1) / query.shape[1] ** 0.5 + key_bias.transpose(1, 3)
    attended = (logits.softmax(2)[:, None] * value[:, :, None]).sum(3)
    # The backward pass of this reshaping makes the transposed gradient contiguous, and so its products much faster.
    return attended.flatten().view_as(attended).transpose(1, 3)

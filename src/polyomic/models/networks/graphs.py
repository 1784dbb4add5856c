"""Message passing over one sparse graph of samples for each network of a stack."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


@dataclass(frozen=True)
class SparseAdjacency:
    """A stack of constant adjacency matrices, as one block-diagonal matrix whose entries are sorted by row."""

    rows: Tensor
    columns: Tensor
    weights: Tensor
    n_rows: int
    n_columns: int

    @classmethod
    def from_dense(cls, matrices: Tensor) -> SparseAdjacency:
        """Convert `matrices`, of shape (n_networks, n_receivers, n_senders)."""
        n_networks, n_receivers, n_senders = matrices.shape
        networks, receivers, senders = matrices.nonzero(as_tuple=True)
        return cls(
            networks * n_receivers + receivers,
            networks * n_senders + senders,
            matrices[networks, receivers, senders],
            n_networks * n_receivers,
            n_networks * n_senders,
        )

    @cached_property
    def transposed(self) -> SparseAdjacency:
        order = self.columns.argsort(stable=True)
        return SparseAdjacency(self.columns[order], self.rows[order], self.weights[order], self.n_columns, self.n_rows)

    @cached_property
    def row_offsets(self) -> Tensor:
        """The index of each row's first entry."""
        return torch.searchsorted(self.rows, torch.arange(self.n_rows, device=self.rows.device))

    def propagate_messages(self, messages: Tensor) -> Tensor:
        """Map `messages`, of shape (n_networks, n_senders, n_units), to their weighted sum for each receiver."""
        return _SparseProduct.apply(self, messages.flatten(0, 1)).unflatten(0, (len(messages), -1))


class _SparseProduct(torch.autograd.Function):
    """The product with a constant sparse matrix. `torch.sparse.mm` is slower, and transposes in every backward pass."""

    @staticmethod
    def forward(ctx: Any, matrix: SparseAdjacency, values: Tensor) -> Tensor:
        ctx.matrix = matrix
        return embedding_bag(
            matrix.columns, values.detach(), matrix.row_offsets, mode="sum", per_sample_weights=matrix.weights
        )

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[None, Tensor]:
        return None, _SparseProduct.apply(ctx.matrix.transposed, output_gradients[0].contiguous())

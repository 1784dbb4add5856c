"""MOGONET: a graph convolutional network (GCN) for each view, and a network that combines their class scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY
from functools import partial
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import leaky_relu, one_hot

from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.cache import CacheNamespace
from polyomic.models.core.folds import Fold
from polyomic.models.core.screening import compute_feature_association
from polyomic.models.core.training_set import InnerFold
from polyomic.models.networks.batch import LabelledBatch
from polyomic.models.networks.graphs import SparseAdjacency
from polyomic.models.networks.inputs import NetworkInput
from polyomic.models.networks.model import LayerWidths, NetworkModel
from polyomic.models.networks.network import Network, NetworkShape
from polyomic.models.networks.results import FoldNetwork
from polyomic.parameters import PositiveFloat, PositiveInt, Tunable, define_estimator
from polyomic.predictor.builders.networks import build_mogonet_graph
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.layers import LEAKY_RELU_SLOPE, build_adjacency_matrix
from polyomic.predictor.nodes.linear import SelectNode
from polyomic.stats.tasks import Task

#: The VCDN has a square layer with n_classes ** n_views units. At this limit it has 17 million weights in each fold.
_MAX_CLASS_COMBINATIONS = 4096
#: These two are the values of the authors' program (txWang/MOGONET) for its ROSMAP data.
_DEFAULT_N_FEATURES = 200
_DROPOUT_RATE = 0.5


@define_estimator
class MOGONET(NetworkModel):
    """Graph convolutions over similar samples, combined by a view correlation discovery network (VCDN).

    A new sample links to training samples only, so it depends on no other new sample, and the fitted
    model holds the training samples' selected features. An absent view gives the VCDN neutral scores.

    The other parameters are those of `NetworkModel` and `Model`.

    Parameters
    ----------
    k : float or list
        The graph's mean degree, counting the link of a sample to itself.
    n_features : int, or a dict by view
        The number of most associated features that each view keeps. They are scaled to lie between 0 and 1.
    widths : tuple of int
    pretrain_epochs : int
        The number of epochs before the VCDN is trained. They count towards `max_epochs`.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.MOGONET(k=2, max_epochs=5).fit(cohort[:50]).predict_proba(cohort[50:]).shape
    (10, 2)
    """

    _grid_parameters = (*NetworkModel._grid_parameters, "k")

    k: Tunable[Annotated[float, Field(ge=1)]] = (2, 10)
    _: KW_ONLY
    n_features: PositiveInt | Mapping[str, PositiveInt] = _DEFAULT_N_FEATURES
    widths: LayerWidths = (200, 200, 100)
    pretrain_epochs: Annotated[int, Field(ge=0)] = 0
    learning_rate: Tunable[PositiveFloat] = 5e-3
    max_epochs: PositiveInt = 200
    patience: PositiveInt | None = 8

    def get_unsupported_reason(self, task: Task, n_views: int) -> str | None:
        if task.n_outputs**n_views > _MAX_CLASS_COMBINATIONS:
            return (
                f"{task.n_outputs} classes in {n_views} views make more than {_MAX_CLASS_COMBINATIONS:,} combinations"
            )
        return super().get_unsupported_reason(task, n_views)

    def _build_input(self, fold: Fold, view: str) -> NetworkInput:
        """Select the most associated features, and min-max scale them by the training samples."""
        assert isinstance(fold, InnerFold)
        n_features = self.n_features
        if isinstance(n_features, Mapping):
            n_features = n_features.get(view, _DEFAULT_N_FEATURES)
        block = fold.blocks[view]
        columns = np.argsort(-compute_feature_association(fold, view), kind="stable")[:n_features]
        train_values = block.values[:, columns][block.train_mask]
        scale = 1 / np.maximum(np.ptp(train_values, axis=0), 1e-6)
        node = SelectNode((block.node,), (columns,), scale, -train_values.min(axis=0) * scale)
        return NetworkInput(node, fold.evaluate_node(node).values, len(columns))

    def _build_network(self, shape: NetworkShape, seed: int, grid: list[Hyperparameters]) -> Network:
        return MOGONETNetwork(shape, seed, self.widths, min(self.pretrain_epochs, self.max_epochs))

    def _build_score_node(self, network: FoldNetwork) -> Node:
        return build_mogonet_graph(network.layers, network.inputs, len(self.widths), network.buffers)


class _SampleRows:
    """A subset of the samples for each network, padded with other samples so that all have one size."""

    def __init__(self, mask: Tensor) -> None:
        """`mask` has shape (n_networks, n_samples, 1)."""
        n_networks, self.n_samples, _ = mask.shape
        self.networks = torch.arange(n_networks, device=mask.device)[:, None]
        self.rows = mask[..., 0].argsort(dim=1, descending=True, stable=True)[:, : max(1, int(mask.sum(1).max()))]

    def gather(self, values: Tensor) -> Tensor:
        """Return the subset's rows of `values`, of shape (n_networks, n_samples, n_columns)."""
        return values[self.networks, self.rows]

    def scatter(self, values: Tensor) -> Tensor:
        """Invert `gather`, with 0 for the other samples."""
        zeros = values.new_zeros(len(values), self.n_samples, values.shape[2])
        return zeros.index_put((self.networks, self.rows), values)


class _GraphInput(NamedTuple):
    """The input of one view's GCN for a set of samples."""

    adjacency: SparseAdjacency
    #: The standardised features after one propagation step.
    propagated_features: Tensor


class _ViewGraph(NamedTuple):
    """The data of one view that are equal in all epochs."""

    all_samples: _GraphInput
    #: No training sample receives a message from a held-out sample, so an update needs only these rows.
    train_samples: _GraphInput
    train_rows: _SampleRows
    #: The features and statistics that prediction needs.
    buffers: dict[str, Tensor]


_GRAPH_CACHE: CacheNamespace[str, _ViewGraph] = CacheNamespace("view graphs")


class MOGONETNetwork(Network[LabelledBatch]):
    """The stack of GCNs and VCDNs that `MOGONET` trains."""

    def __init__(self, shape: NetworkShape, seed: int, widths: Sequence[int], pretrain_epochs: int) -> None:
        super().__init__(shape, seed)
        self.n_hidden_layers = len(widths)
        self.n_warm_up_epochs = pretrain_epochs
        for view, n_view_inputs in shape.n_inputs.items():
            layer_sizes = [int(n_view_inputs.max()), *widths, shape.n_outputs]
            for depth, (n_inputs, n_units) in enumerate(pairwise(layer_sizes)):
                self.add_layer(f"{view}/{depth}", n_inputs, n_units)
        if len(shape.n_features) > 1:
            self._add_vcdn(shape.n_outputs, len(shape.n_features))

    def run_epoch(self, batch: LabelledBatch) -> Iterator[Tensor]:
        view_train_mask = batch.present_mask * batch.train_mask[:, None]
        self.buffers["known"] = view_train_mask
        graphs = {
            view: batch.cache.get_or_compute(_GRAPH_CACHE, view, partial(self._build_graph, view, values, train_mask))
            for view, values, train_mask in zip(
                self.shape.n_features, batch.views, view_train_mask.unbind(1), strict=True
            )
        }
        for graph in graphs.values():
            self.buffers |= graph.buffers

        is_pretraining = self.epoch < self.n_warm_up_epochs
        # Scores are not validated during pretraining, so any tensor of the right shape will do.
        scores = batch.offset[:, None]
        if not is_pretraining:
            with torch.no_grad():
                logits = [self._apply_gcn(view, graph.all_samples, None) for view, graph in graphs.items()]
                scores = self._score_samples(torch.stack(logits, 1) * batch.present_mask, 1 - batch.train_mask)
        yield scores

        class_indicators = batch.train_mask * batch.train_mask.new_tensor(batch.target)
        class_frequencies = class_indicators.mean(1, keepdim=True).clamp(min=1e-9)
        balanced_weights = (class_indicators / class_frequencies).sum(2, keepdim=True)[:, None]
        logits = [
            graph.train_rows.scatter(self._apply_gcn(view, graph.train_samples, batch))
            for view, graph in graphs.items()
        ]
        view_scores = torch.stack(logits, 1) * batch.present_mask
        loss = batch.compute_surrogate_loss(view_scores, view_train_mask * balanced_weights)
        if not is_pretraining:
            # As in the authors' program, the VCDN's loss does not update the GCNs.
            scores = self._score_samples(view_scores.detach(), batch.train_mask)
            loss = loss + batch.compute_surrogate_loss(scores, balanced_weights)
        yield loss

    def _add_vcdn(self, n_classes: int, n_views: int) -> None:
        """Add a VCDN that initially averages the views' probabilities.

        From random weights, it would still be learning to average when the GCNs have overfitted.
        """
        class_combinations = torch.cartesian_prod(*[torch.arange(n_classes)] * n_views)
        vote_fractions = one_hot(class_combinations).float().mean(1) - 1 / n_classes
        for name, weight in {"vcdn/hidden": torch.eye(len(vote_fractions)), "vcdn/output": vote_fractions}.items():
            self.add_layer(name, *weight.shape)
            self.layers[name].weight.copy_(weight)

    def _build_graph(self, view: str, features: Tensor, train_mask: Tensor) -> _ViewGraph:
        arguments = zip(features.cpu().numpy(), train_mask.cpu().numpy() > 0, self.buffers["k"].tolist(), strict=True)
        matrices = features.new_tensor(
            np.stack([build_adjacency_matrix(values, mask[:, 0], k) for values, mask, k in arguments])
        )
        adjacency = SparseAdjacency.from_dense(matrices)
        # The first layer could undo the standardisation, but converges in far fewer epochs with it.
        mean_weights = (train_mask / train_mask.sum(1, keepdim=True).clamp(min=1)).mT
        mean = mean_weights @ features
        scale = (mean_weights @ (features - mean).square() + 1e-4).rsqrt()
        propagated_features = adjacency.propagate_messages((features - mean) * scale)
        train_rows = _SampleRows(train_mask)
        train_adjacency = SparseAdjacency.from_dense(train_rows.gather(train_rows.gather(matrices).mT).mT)
        return _ViewGraph(
            _GraphInput(adjacency, propagated_features),
            _GraphInput(train_adjacency, train_rows.gather(propagated_features)),
            train_rows,
            {f"{view}/features": features, f"{view}/mean": mean, f"{view}/scale": scale},
        )

    def _apply_gcn(self, view: str, graph: _GraphInput, training_batch: LabelledBatch | None) -> Tensor:
        """Return the logits of `view`. Rows of the adjacency matrix sum to 1, so propagation preserves the bias."""
        hidden = leaky_relu(self.layers[f"{view}/0"](graph.propagated_features), LEAKY_RELU_SLOPE)
        for depth in range(1, self.n_hidden_layers):
            hidden = self.layers[f"{view}/{depth}"](self.apply_dropout(hidden, _DROPOUT_RATE, training_batch))
            hidden = leaky_relu(graph.adjacency.propagate_messages(hidden), LEAKY_RELU_SLOPE)
        return self.layers[f"{view}/{self.n_hidden_layers}"](hidden)

    def _score_samples(self, view_scores: Tensor, mask: Tensor) -> Tensor:
        """Return the result of `_apply_vcdn`, which is computed only for the samples in `mask`."""
        rows = _SampleRows(mask)
        selected_scores = torch.stack([rows.gather(scores) for scores in view_scores.unbind(1)], 1)
        return rows.scatter(self._apply_vcdn(selected_scores)[:, 0])[:, None]

    def _apply_vcdn(self, view_scores: Tensor) -> Tensor:
        """Combine `view_scores`, of shape (n_networks, n_views, n_samples, n_classes), into a single head."""
        if view_scores.shape[1] == 1:
            return view_scores
        outer_product, *other_views = view_scores.sigmoid().unbind(1)
        for probabilities in other_views:
            outer_product = (outer_product[..., None] * probabilities[..., None, :]).flatten(2)
        hidden = leaky_relu(self.layers["vcdn/hidden"](outer_product), LEAKY_RELU_SLOPE)
        return self.layers["vcdn/output"](hidden)[:, None]

"""A multilayer perceptron on the concatenated views."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from itertools import pairwise

from torch import Tensor

from polyomic.data.cohort import MAX_SAMPLES
from polyomic.models.core.base import Hyperparameters
from polyomic.models.networks.batch import LabelledBatch
from polyomic.models.networks.emphasis import EmphasisedModel
from polyomic.models.networks.encoders import FIRST_LAYER_GAIN
from polyomic.models.networks.model import LayerWidths
from polyomic.models.networks.network import Network, NetworkShape
from polyomic.models.networks.results import FoldNetwork
from polyomic.parameters import NonNegativeFloat, PositiveFloat, Tunable, UnitInterval, define_estimator
from polyomic.predictor.builders.networks import build_mlp_graph
from polyomic.predictor.node import Node


@define_estimator
class MLP(EmphasisedModel):
    """A multilayer perceptron with ReLU activations and dropout.

    By default the views are weighted, but not the features within a view. An absent view enters as its training mean.

    The other parameters are those of `EmphasisedModel`, `NetworkModel` and `Model`.

    Parameters
    ----------
    widths : tuple of int
    dropout : float

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.MLP(max_epochs=10).fit(cohort[:50]).predict_proba(cohort[50:]).shape
    (10, 2)
    """

    _max_samples = MAX_SAMPLES

    widths: LayerWidths = (128, 32)
    _: KW_ONLY
    dropout: UnitInterval = 0.5
    emphasis: Tunable[NonNegativeFloat] | None = 0
    learning_rate: Tunable[PositiveFloat] = 3e-4

    def _build_network(self, shape: NetworkShape, seed: int, grid: list[Hyperparameters]) -> Network:
        return MLPNetwork(shape, seed, self.widths, self.dropout)

    def _build_score_node(self, network: FoldNetwork) -> Node:
        return build_mlp_graph(network.layers, network.inputs, len(self.widths))


class MLPNetwork(Network[LabelledBatch]):
    """The stack of networks that `MLP` trains."""

    def __init__(self, shape: NetworkShape, seed: int, widths: Sequence[int], dropout: float) -> None:
        super().__init__(shape, seed)
        self.dropout = dropout
        self.n_hidden_layers = len(widths)
        self.add_joint_layer(widths[0], FIRST_LAYER_GAIN)
        for depth, (n_inputs, n_units) in enumerate(pairwise([*widths, shape.n_outputs])):
            self.add_layer(f"layer/{depth}", n_inputs, n_units)

    def run_epoch(self, batch: LabelledBatch) -> Iterator[Tensor]:
        hidden = self.apply_joint_layer(batch)
        for depth in range(self.n_hidden_layers):
            hidden = self.apply_dropout_to_training_samples(hidden.relu(), self.dropout, batch)
            hidden = self.layers[f"layer/{depth}"](hidden)
        yield hidden[:, None]
        yield batch.compute_surrogate_loss(hidden[:, None], batch.train_mask[:, None])

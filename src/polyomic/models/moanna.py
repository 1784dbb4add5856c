"""MOANNA: an autoencoder of the concatenated views, with a prediction head on its latent code."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace

import numpy as np
import pandas as pd
from torch import Tensor

from polyomic.data.cohort import MAX_SAMPLES
from polyomic.data.view import View
from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.folds import ViewBlock
from polyomic.models.core.learner import FoldEnsemble
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.models.networks.batch import LabelledBatch
from polyomic.models.networks.model import NetworkModel
from polyomic.models.networks.network import Network, NetworkShape
from polyomic.models.networks.results import FoldNetwork
from polyomic.parameters import PositiveFloat, PositiveInt, Tunable, define_estimator
from polyomic.predictor.builders.networks import build_moanna_graph
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.linear import SelectNode

# The layer sizes, the dropout rate and the initialisation are those of the authors' program (rlupat/moanna).
#: Converts Xavier's variance to PyTorch's default, 1 / (3 · n_inputs), where inputs far outnumber units.
_XAVIER_GAIN = 6**-0.5
_DROPOUT_RATE = 0.5
#: PyTorch's default.
_BATCH_NORM_EPSILON = 1e-5


@define_estimator
class MOANNA(NetworkModel):
    """Encoder, decoder and head, trained jointly by SGD on reconstruction error plus the outcome's loss.

    If features outnumber samples, the network reads and reconstructs the concatenated views in their row space, which
    gives the same updates at a fraction of the cost. An absent view is imputed by its training mean. The other
    parameters are those of `NetworkModel` and `Model`.

    Parameters
    ----------
    learning_rate : float or list
        The learning rate of SGD with momentum.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.MOANNA(max_epochs=5).fit(cohort[:50]).predict_proba(cohort[50:]).shape
    (10, 2)
    """

    _max_samples = MAX_SAMPLES
    _optimiser_name = "momentum"

    _: KW_ONLY
    learning_rate: Tunable[PositiveFloat] = (0.05, 0.005)
    max_epochs: PositiveInt = 100
    patience: PositiveInt | None = 6

    def _fit_folds(self, data: TrainingSet, folds: list[InnerFold]) -> FoldEnsemble:
        return super()._fit_folds(data, _concatenate_wide_views(folds))

    def _build_network(self, shape: NetworkShape, seed: int, grid: list[Hyperparameters]) -> Network:
        return AutoencoderNetwork(shape, seed)

    def _build_score_node(self, network: FoldNetwork) -> Node:
        return build_moanna_graph(network.layers, network.inputs, network.buffers)


def _concatenate_wide_views(folds: list[InnerFold]) -> list[InnerFold]:
    """Merge each fold's views if its features outnumber its samples, so that all views share one row space."""
    if all(
        len(fold.blocks) < 2 or sum(node.n_columns for node in fold.nodes) <= fold.train_mask.sum() for fold in folds
    ):
        return folds
    # Without a selector or nuisance terms, all folds have the same views and share one copy.
    views_by_sources: dict[tuple[View, ...], View] = {}

    def concatenate_blocks(fold: InnerFold) -> InnerFold:
        sources = tuple(block.view for block in fold.blocks.values())
        if sources not in views_by_sources:
            values = fold.concatenate_views()
            present_mask = np.any([view.present_mask for view in sources], axis=0)
            views_by_sources[sources] = View(values, pd.RangeIndex(values.shape[1]), present_mask)
        view = views_by_sources[sources]
        node = SelectNode.from_sources(fold.nodes)
        block = ViewBlock(view, node, fold.train_mask & view.present_mask, fold.compute_gram)
        return replace(fold, blocks={"concatenated": block})

    return [concatenate_blocks(fold) if fold.blocks else fold for fold in folds]


class AutoencoderNetwork(Network[LabelledBatch]):
    """The stack of supervised autoencoders that `MOANNA` trains."""

    def __init__(self, shape: NetworkShape, seed: int) -> None:
        super().__init__(shape, seed)
        self.n_features = float(sum(n_features.float().mean() for n_features in shape.n_features.values()))
        self.add_joint_layer(256, _XAVIER_GAIN)
        layer_shapes = {
            "encoder": (256, 128),
            "code": (128, 64),
            "head": (64, 40),
            "output": (40, shape.n_outputs),
            "decoder/1": (64, 128),
            "decoder/2": (128, 256),
        }
        for view, n_view_inputs in shape.n_inputs.items():
            layer_shapes[f"reconstruction/{view}"] = (256, int(n_view_inputs.max()))
        for name, (n_inputs, n_units) in layer_shapes.items():
            self.add_layer(name, n_inputs, n_units, _XAVIER_GAIN * (1 + n_units / n_inputs) ** 0.5)

    def run_epoch(self, batch: LabelledBatch) -> Iterator[Tensor]:
        train_mask = batch.train_mask
        hidden = self._apply_tanh_batch_norm("joint", self.apply_joint_layer(batch), train_mask)
        hidden = self._apply_tanh_batch_norm("encoder", self.layers["encoder"](hidden), train_mask)
        hidden = self.layers["code"](self.apply_dropout_to_training_samples(hidden, _DROPOUT_RATE, batch))
        scores = self.layers["output"](self.layers["head"](hidden).relu())[:, None]
        yield scores
        for name in ("decoder/1", "decoder/2"):
            hidden = self._apply_tanh_batch_norm(name, self.layers[name](hidden), train_mask)
        hidden = self.apply_dropout(hidden, _DROPOUT_RATE, batch)
        loss = batch.compute_surrogate_loss(scores, train_mask[:, None])
        error_weights = 2 * train_mask / train_mask.sum(1, keepdim=True) / self.n_features
        for view, values in zip(self.shape.n_features, batch.views, strict=True):
            reconstruction = self.layers[f"reconstruction/{view}"](hidden)
            # This term has the gradient of the mean squared error, and takes fewer passes over the values.
            gradient = (reconstruction.detach() - values).mul_(error_weights)
            loss = loss + reconstruction.flatten() @ gradient.flatten()
        yield loss

    def _apply_tanh_batch_norm(self, name: str, hidden: Tensor, train_mask: Tensor) -> Tensor:
        """Apply tanh and batch normalisation, and store the training samples' statistics for prediction."""
        hidden = hidden.tanh()
        mean_weights = (train_mask / train_mask.sum(1, keepdim=True)).mT
        mean = mean_weights @ hidden
        centred = hidden - mean
        scale = (mean_weights @ centred.square() + _BATCH_NORM_EPSILON).rsqrt()
        self.buffers |= {f"{name}/mean": mean.detach(), f"{name}/scale": scale.detach()}
        return centred * scale

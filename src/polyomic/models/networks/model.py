"""The base class of the neural-network models. Importing torch takes seconds, so it is deferred until training."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from polyomic.models.core.base import Hyperparameters, Model
from polyomic.models.core.folds import Fold, PreprocessedSet
from polyomic.models.core.learner import FoldEnsemble
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.models.networks.device import resolve_device
from polyomic.models.networks.inputs import InputBuilder, NetworkInput, build_unscaled_input
from polyomic.models.networks.results import FoldNetwork, TrainedNetworks
from polyomic.parameters import NonNegativeFloat, PositiveFloat, PositiveInt, Tunable, define_estimator
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.linear import build_fold_mean

if TYPE_CHECKING:
    from polyomic.models.networks.network import Network, NetworkShape
    from polyomic.models.networks.trainer import Trainer

LayerWidths = Annotated[Sequence[PositiveInt], Field(min_length=1)]


@define_estimator
class NetworkModel(Model):
    """A model whose ensemble members are neural networks, trained together for all inner folds and grid points.

    Parameters
    ----------
    learning_rate, weight_decay : float or list of float
        Lists make a grid, from which the inner folds choose.
    max_epochs : int
    patience : int or None
        Training stops once the held-out correlation has not risen by 0.002 in this many epochs. None trains one network
        on all samples for `max_epochs`, with the first value of each list, and its probabilities are not calibrated.
    device : {"cpu", "cuda", "auto"}
        The device to train on. Prediction always uses the CPU.

    Attributes
    ----------
    best_params_ : dict
    n_epochs_ : int
    """

    _grid_parameters: ClassVar[tuple[str, ...]] = ("learning_rate", "weight_decay")
    _optimiser_name: ClassVar[str] = "adam"

    _: KW_ONLY
    learning_rate: Tunable[PositiveFloat] = 1e-3
    weight_decay: Tunable[NonNegativeFloat] = 0.0
    max_epochs: PositiveInt = 300
    patience: PositiveInt | None = 20
    device: Literal["auto", "cpu", "cuda"] = "cpu"

    def validate_parameters(self, views: Collection[str]) -> None:
        super().validate_parameters(views)
        resolve_device(self.device)

    def _build_network(self, shape: NetworkShape, seed: int, grid: list[Hyperparameters]) -> Network:
        """Return an untrained stack with one network for each fold."""
        raise NotImplementedError

    def _build_score_node(self, network: FoldNetwork) -> Node:
        """Convert a trained network to the predictor node that computes its scores."""
        raise NotImplementedError

    def _build_input(self, fold: Fold, view: str) -> NetworkInput:
        return build_unscaled_input(fold.blocks[view])

    def _fit_folds(self, data: TrainingSet, folds: list[InnerFold]) -> FoldEnsemble:
        trained = self._train_supervised(data, folds, self._build_grid())
        score_node = build_fold_mean([self._build_score_node(member) for member in trained.members], len(folds))
        return FoldEnsemble(score_node, trained.first_head_scores, details=trained.details)

    def _compute_validation_score(self, data: TrainingSet, head_scores: np.ndarray) -> float:
        """Return the early-stopping criterion of `head_scores`, of shape (n_heads, n_samples, n_outputs)."""
        return data.compute_validation_score(head_scores.sum(axis=0))

    def _get_folds[FoldType: Fold](self, data: PreprocessedSet[FoldType]) -> list[FoldType]:
        return [data.full_fold] if self.patience is None else data.folds

    def _train_supervised(
        self,
        data: TrainingSet,
        folds: list[InnerFold],
        grid: list[Hyperparameters],
        build_input: InputBuilder[InnerFold] | None = None,
    ) -> TrainedNetworks:
        """Search `grid` with the outcome. `build_input` defaults to `_build_input`."""
        return self._make_trainer().train_supervised(
            data, folds, grid, build_input or self._build_input, partial(self._compute_validation_score, data)
        )

    def _make_trainer(self) -> Trainer:
        from polyomic.models.networks.trainer import Trainer

        return Trainer(
            self._build_network, self._optimiser_name, self.max_epochs, self.patience, resolve_device(self.device)
        )

"""Conversion of inner folds to tensors, grid search over stacks of networks, and conversion of the result to NumPy."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.folds import Fold, list_view_names
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.models.networks.batch import Batch, LabelledBatch
from polyomic.models.networks.early_stopping import Checkpoint, ValidationScorer, train_with_early_stopping
from polyomic.models.networks.inputs import InputBuilder, NetworkInput
from polyomic.models.networks.network import Network, NetworkShape
from polyomic.models.networks.optimisers import MomentumSGD, UnitwiseAdam
from polyomic.models.networks.results import FoldNetwork, TrainedNetworks
from polyomic.predictor.builders.networks import DenseLayer, InputNodes
from polyomic.threads import reapply_thread_limit

#: The number of input elements in one stack, by device type. A larger stack takes more memory and is no faster.
_MAX_STACK_ELEMENTS = {"cpu": 4e6, "cuda": 2e8}
_OPTIMISERS = {"adam": UnitwiseAdam, "momentum": MomentumSGD}


class _StackedFolds(NamedTuple):
    """The data of a stack with one network for each fold."""

    input_nodes: list[InputNodes]
    batch: Batch
    shape: NetworkShape


@dataclass(frozen=True)
class Trainer:
    """Trains the networks of a `NetworkModel`, whose parameters the fields mirror."""

    #: Builds an untrained stack from the data's shape, a seed and the whole grid.
    build_network: Callable[[NetworkShape, int, list[Hyperparameters]], Network]
    optimiser_name: str
    max_epochs: int
    patience: int | None
    device: str

    def train_supervised(
        self,
        data: TrainingSet,
        folds: list[InnerFold],
        grid: list[Hyperparameters],
        build_input: InputBuilder[InnerFold],
        compute_validation_score: ValidationScorer,
    ) -> TrainedNetworks:
        """Search `grid` with networks that get a `LabelledBatch`."""
        input_nodes, batch, shape = _stack_folds(folds, build_input, torch.device(self.device))
        device = batch.train_mask.device
        labelled_batch = LabelledBatch(
            **vars(batch),
            covariates=_to_tensor([data.covariate_design[:, 1:]] * len(folds), device),
            offset=_to_tensor([fold.working_residuals.offset for fold in folds], device),
            residuals=_to_tensor([fold.working_residuals.residuals for fold in folds], device),
            task=data.task,
            target=data.target,
        )
        shape = replace(shape, n_covariates=data.covariate_node.n_columns, n_outputs=data.task.n_outputs)
        stacked_folds = _StackedFolds(input_nodes, labelled_batch, shape)
        return self._search_grid(stacked_folds, grid, data.seed, compute_validation_score)

    def train_unsupervised(
        self,
        folds: Sequence[Fold],
        grid: list[Hyperparameters],
        seed: int,
        build_input: InputBuilder[Fold],
        compute_validation_score: ValidationScorer,
    ) -> TrainedNetworks:
        """Search `grid` with networks that get an unlabelled `Batch`."""
        stacked_folds = _stack_folds(folds, build_input, torch.device(self.device))
        return self._search_grid(stacked_folds, grid, seed, compute_validation_score)

    def _search_grid(
        self,
        stacked_folds: _StackedFolds,
        grid: list[Hyperparameters],
        seed: int,
        compute_validation_score: ValidationScorer,
    ) -> TrainedNetworks:
        """Train `grid` in chunks that fit one stack. Its values must be numbers, since they become network buffers."""
        input_nodes, batch, shape = stacked_folds

        def train_chunk(chunk: list[Hyperparameters]) -> tuple[Checkpoint, Hyperparameters]:
            fold_ids = batch.fold_ids.repeat(len(chunk))
            network = self.build_network(shape, seed, grid).take_networks(fold_ids, fold_ids.device)
            for name in chunk[0]:
                values = [params[name] for params in chunk for _ in range(shape.n_folds)]
                network.buffers[name] = batch.train_mask.new_tensor(values)
            optimiser = _OPTIMISERS[self.optimiser_name](
                network.layers, network.buffers["learning_rate"], network.buffers["weight_decay"]
            )
            checkpoint = train_with_early_stopping(
                network,
                batch.take_networks(fold_ids),
                optimiser,
                compute_validation_score,
                self.max_epochs,
                self.patience,
            )
            return checkpoint, chunk[checkpoint.grid_index]

        # Without validation, there is no way to choose among grid points.
        grid_points = grid[:1] if self.patience is None else grid
        n_elements = sum(view.numel() for view in batch.views)
        chunk_size = max(1, int(_MAX_STACK_ELEMENTS[batch.train_mask.device.type] // n_elements))
        chunks = (grid_points[start : start + chunk_size] for start in range(0, len(grid_points), chunk_size))
        with reapply_thread_limit():
            best, best_params = max(map(train_chunk, chunks), key=lambda result: result[0].validation_score)
        network = best.network.take_networks(torch.arange(shape.n_folds), "cpu")
        members = [_extract_fold_network(network, fold_index, nodes) for fold_index, nodes in enumerate(input_nodes)]
        held_out_scores = None if best.held_out_scores is None else best.held_out_scores.astype(float)
        return TrainedNetworks(members, held_out_scores, {"best_params_": best_params, "n_epochs_": best.epoch})


def _stack_folds[FoldType: Fold](
    folds: Sequence[FoldType], build_input: InputBuilder[FoldType], device: torch.device
) -> _StackedFolds:
    """Stack the inputs of all folds. A view that a fold dropped has one column there, and no present sample."""
    views = list_view_names(folds)
    inputs_by_fold = [{view: build_input(fold, view) for view in fold.blocks} for fold in folds]
    all_absent = np.zeros((len(folds[0].train_mask), 1))
    present_masks = [
        [fold.blocks[view].view.present_mask[:, None] if view in fold.blocks else all_absent for view in views]
        for fold in folds
    ]
    stacked_views = [_stack_view_inputs([inputs.get(view) for inputs in inputs_by_fold], device) for view in views]
    batch = Batch(
        views=[values for values, _ in stacked_views],
        scales=[scale for _, scale in stacked_views],
        present_mask=_to_tensor(present_masks, device),
        fold_ids=torch.arange(len(folds), device=device),
        train_mask=_to_tensor([fold.train_mask[:, None] for fold in folds], device),
    )

    def stack_sizes[Item](
        items_by_fold: Sequence[dict[str, Item]], get_size: Callable[[Item], int]
    ) -> dict[str, Tensor]:
        return {
            view: torch.tensor([get_size(items[view]) if view in items else 1 for items in items_by_fold])
            for view in views
        }

    shape = NetworkShape(
        n_inputs=stack_sizes(inputs_by_fold, lambda view_input: view_input.node.n_columns),
        n_features=stack_sizes([fold.blocks for fold in folds], lambda block: block.node.n_columns),
        fan_in=stack_sizes(inputs_by_fold, lambda view_input: view_input.fan_in),
        n_folds=len(folds),
    )
    input_nodes: list[InputNodes] = [
        {view: inputs[view].node if view in inputs else None for view in views} for inputs in inputs_by_fold
    ]
    return _StackedFolds(input_nodes, batch, shape)


def _stack_view_inputs(inputs_by_fold: list[NetworkInput | None], device: torch.device) -> tuple[Tensor, Tensor | None]:
    """Return one view's elements of `Batch.views` and `Batch.scales`.

    A matrix that all folds share is broadcast. Otherwise the folds' matrices are scaled and zero-padded to one width.
    """
    n_folds = len(inputs_by_fold)
    inputs = [view_input for view_input in inputs_by_fold if view_input is not None]
    first = inputs[0]
    if len(inputs) == n_folds and all(view_input.values is first.values for view_input in inputs):
        with warnings.catch_warnings(action="ignore"):  # Torch warns of a read-only array, but nothing writes to it.
            values = torch.as_tensor(first.values, dtype=torch.float32, device=device).expand(n_folds, -1, -1)
        if first.scale is None:
            return values, None
        return values, _to_tensor([view_input.scale for view_input in inputs], device)[..., None]
    n_columns = max(view_input.node.n_columns for view_input in inputs)
    stacked = np.zeros((n_folds, len(first.values), n_columns), np.float32)
    for padded, view_input in zip(stacked, inputs_by_fold, strict=True):
        if view_input is not None:
            scaled = view_input.values if view_input.scale is None else view_input.values * view_input.scale
            padded[:, : view_input.node.n_columns] = scaled
    return torch.as_tensor(stacked, device=device), None


def _extract_fold_network(network: Network, fold_index: int, input_nodes: InputNodes) -> FoldNetwork:
    layers = {
        name: DenseLayer(layer.weight[fold_index].numpy(), layer.bias[fold_index, 0].numpy())
        for name, layer in network.layers.items()
    }
    buffers = {name: tensor[fold_index].numpy() for name, tensor in network.buffers.items()}
    return FoldNetwork(layers, input_nodes, buffers)


def _to_tensor(arrays: Sequence[object], device: torch.device) -> Tensor:
    """Stack a possibly nested list of equally shaped arrays into a float32 tensor."""
    return torch.tensor(np.asarray(arrays), dtype=torch.float32, device=device)

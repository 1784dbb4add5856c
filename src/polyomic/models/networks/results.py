"""The results of training, as NumPy arrays. Unlike the trainer, this module does not import torch."""

from typing import Any, NamedTuple

import numpy as np

from polyomic.predictor.builders.networks import DenseLayer, InputNodes


class FoldNetwork(NamedTuple):
    """The trained network of one inner fold."""

    layers: dict[str, DenseLayer]
    #: By view, the node that computes the network's input, or None if the fold dropped the view.
    inputs: InputNodes
    #: The fold's slice of `Network.buffers`.
    buffers: dict[str, np.ndarray]


class TrainedNetworks(NamedTuple):
    """The networks of all inner folds, for the best grid point at its best epoch."""

    members: list[FoldNetwork]
    #: The out-of-fold scores, of shape (n_heads, n_samples, n_outputs), or None without early stopping.
    held_out_scores: np.ndarray | None
    #: Fitted attributes, such as `best_params_` and `n_epochs_`.
    details: dict[str, Any]

    @property
    def first_head_scores(self) -> np.ndarray | None:
        """The out-of-fold scores of a network with a single head, of shape (n_samples, n_outputs)."""
        return None if self.held_out_scores is None else self.held_out_scores[0]

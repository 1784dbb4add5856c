"""The base class of SDGCCA and DGCCA, which train one encoder for each view to correlate in a shared space."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import orthogonal_procrustes

from polyomic.exceptions import InputError
from polyomic.models.core.folds import Fold
from polyomic.models.core.projecting import Projecting
from polyomic.models.networks.model import LayerWidths, NetworkModel
from polyomic.models.networks.results import FoldNetwork
from polyomic.parameters import PositiveFloat, PositiveInt, Tunable, define_estimator
from polyomic.predictor.builders import networks

if TYPE_CHECKING:
    from polyomic.models.networks.network import NetworkShape

#: The SDGCCA authors omit the first layer for a view of a few hundred features. The exact limit is a heuristic.
_MAX_SHALLOW_ENCODER_FEATURES = 1000


@define_estimator
class SharedSpaceModel(NetworkModel, Projecting):
    """A model that encodes each view with its own network, and projects the encodings into a shared space.

    Parameters
    ----------
    n_components : int or list
        The dimension k of the shared space.
    widths : tuple of int
        The sizes of the tanh layers. A view of up to 1,000 features has only the last two.
    view_widths : dict, optional
        By view, the sizes of all layers but the last, such as `{"mirna": [32]}`.
    ridge : float
        Added to each HᵀH, as a multiple of its mean diagonal. With much less, the projections of few samples fit noise.
    """

    n_components: Tunable[PositiveInt] | None = None
    _: KW_ONLY
    widths: LayerWidths = (256, 64, 16)
    view_widths: Mapping[str, Sequence[PositiveInt]] | None = None
    ridge: PositiveFloat = 0.1
    learning_rate: Tunable[PositiveFloat] = 3e-4
    patience: PositiveInt | None = 15

    def validate_parameters(self, views: Collection[str]) -> None:
        super().validate_parameters(views)
        if self.n_components is not None and np.max(self.n_components) > self.widths[-1]:
            raise InputError(
                f"n_components, {self.n_components}, must not exceed the last of widths, {self.widths[-1]}. "
                "Lower n_components, or widen the last layer.",
                code="conflicting_settings",
                setting="n_components",
            )

    def _get_encoder_widths(self, shape: NetworkShape) -> dict[str, list[int]]:
        """Return the layer sizes of each view's encoder."""
        *hidden_widths, output_width = self.widths
        widths_by_view = {}
        for view, n_features in shape.n_features.items():
            default_widths = hidden_widths if n_features.max() > _MAX_SHALLOW_ENCODER_FEATURES else hidden_widths[-1:]
            widths_by_view[view] = [*(self.view_widths or {}).get(view, default_widths), output_width]
        return widths_by_view

    def _build_shared_spaces(self, members: list[FoldNetwork]) -> list[networks.SharedSpace]:
        """Convert each fold's trained encoders and projections to predictor nodes."""
        spaces = []
        for member in members:
            layer_names_by_view = [
                [name for name in member.layers if name.rpartition("/")[0] == view] for view in member.inputs
            ]
            spaces.append(
                networks.build_shared_space(member.layers, member.inputs, layer_names_by_view, member.buffers)
            )
        return spaces


def compute_procrustes_rotations(members: list[FoldNetwork], folds: Sequence[Fold], n_components: int) -> np.ndarray:
    """Return the orthogonal Procrustes rotations that align each fold's shared space with that of the first.

    The shape is (n_folds, n_components, n_components). They are scaled to give components of unit variance.
    """
    spaces = [member.buffers["shared"][:, :n_components] for member in members]
    rotations = np.array([orthogonal_procrustes(space, spaces[0])[0] for space in spaces])
    return rotations * np.sqrt([fold.train_mask.sum() for fold in folds])[:, None, None]

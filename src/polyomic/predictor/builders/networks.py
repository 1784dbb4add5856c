"""Predictor graphs of the neural networks, built from their trained parameters without torch.

A function that takes `layers` builds one inner fold's network. `layers` has that fold's dense layers by name,
`buffers` its other arrays by name, and `inputs` each view's node, or None for a view that the fold lacks.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from polyomic.predictor.node import Node, NodeOutput
from polyomic.predictor.nodes.layers import (
    ActivationName,
    ActivationNode,
    AttentionNode,
    GraphConvolutionNode,
    OuterProductNode,
    build_adjacency_matrix,
    compute_edge_threshold,
)
from polyomic.predictor.nodes.linear import (
    LinearNode,
    SelectNode,
    VoteNode,
    build_centred_projection,
    build_constant_node,
    build_fold_mean,
    build_weighted_sum,
    mask_absent_samples,
)

#: A heuristic. It bounds the log of a pooled probability near 0, which would otherwise dominate the calibration.
_PROBABILITY_FLOOR = 1e-3


class DenseLayer(NamedTuple):
    """The parameters of a fully connected layer."""

    #: Shape (n_inputs, n_outputs). It may have surplus rows, since all folds are trained at one padded width.
    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, source: Node | None) -> LinearNode:
        """Return the layer applied to `source`, or only its bias if `source` is None."""
        if source is None:
            return build_constant_node(self.bias)
        return LinearNode((source,), (self.weight[: source.n_columns],), self.bias)


DenseLayers = Mapping[str, DenseLayer]
InputNodes = Mapping[str, Node | None]
Buffers = Mapping[str, np.ndarray]


class SharedSpace(NamedTuple):
    """One inner fold of SDGCCA or DGCCA. By view: the encoder's output H, the matrix U, and the centred HU."""

    encoder_outputs: dict[str, Node]
    projection_matrices: dict[str, np.ndarray]
    projections: dict[str, Node]


def build_activation(function: ActivationName, source: Node) -> Node:
    """Return the activation `function` applied to `source`."""
    return ActivationNode((source,), function)


def build_probability_pooling(logits: Sequence[Node]) -> Node:
    """Return SMSPL's scores: the centred log of the mean probability over the views that a sample has."""
    n_classes = logits[0].n_columns
    probabilities = tuple(build_activation("softmax", view_logits) for view_logits in logits)
    mean = VoteNode(probabilities, np.ones(len(logits)), is_mean=True)
    floored = SelectNode((mean,), (np.arange(n_classes),), shift=np.full(n_classes, _PROBABILITY_FLOOR))
    return LinearNode.from_weights({build_activation("log", floored): np.eye(n_classes) - 1 / n_classes})


def build_shared_space(
    layers: DenseLayers, inputs: InputNodes, encoder_layers: Sequence[Sequence[str]], buffers: Buffers
) -> SharedSpace:
    """Build the encoders and projections of SDGCCA or DGCCA. `encoder_layers` has each view's layer names.

    A view that the fold lacks gets only a projection, which is 0.
    """
    space = SharedSpace({}, {}, {})
    for (view, hidden), layer_names, mean, projection_matrix in zip(
        inputs.items(), encoder_layers, buffers["mean"], buffers["u"], strict=True
    ):
        if hidden is None:
            space.projections[view] = build_constant_node(np.zeros(projection_matrix.shape[1], np.float32))
            continue
        for name in layer_names:
            hidden = build_activation("tanh", layers[name](hidden))
        space.encoder_outputs[view] = hidden
        space.projection_matrices[view] = projection_matrix
        space.projections[view] = build_centred_projection(hidden, mean[0], projection_matrix)
    return space


def build_aligned_projections(spaces: Sequence[SharedSpace], rotations: np.ndarray) -> dict[str, Node]:
    """Return each view's leading components, averaged over the folds that have the view.

    `rotations` has a matrix for each fold, which aligns its components with those of the other folds.
    """
    projections: dict[str, Node] = {}
    for view in spaces[0].projections:
        rotations_by_source = {
            select_leading_components([space.projections[view]], len(rotation)): rotation
            for space, rotation in zip(spaces, rotations, strict=True)
            if view in space.encoder_outputs
        }
        projections[view] = LinearNode.from_weights(
            {source: rotation / len(rotations_by_source) for source, rotation in rotations_by_source.items()}
        )
    return projections


def select_leading_components(projections: Iterable[Node], n_components: int) -> SelectNode:
    """Concatenate the first `n_components` columns of each of `projections`."""
    sources = tuple(projections)
    return SelectNode(sources, (np.arange(n_components),) * len(sources))


def build_leading_units(spaces: Sequence[SharedSpace], rotations: np.ndarray) -> dict[str, Node]:
    """Return, by view, the encoder unit with the largest weight in the first component, averaged over the folds.

    Each fold's unit is multiplied by the sign of that weight.
    """
    unit_weights: dict[str, dict[Node, np.ndarray]] = {view: {} for view in spaces[0].projections}
    for space, rotation in zip(spaces, rotations, strict=True):
        for view, output in space.encoder_outputs.items():
            first_component = space.projection_matrices[view][:, : len(rotation)] @ rotation[:, [0]]
            is_leading = np.abs(first_component) == np.abs(first_component).max()
            unit_weights[view][output] = (np.sign(first_component) * is_leading / len(spaces)).astype(np.float32)
    return {view: LinearNode.from_weights(weights) for view, weights in unit_weights.items()}


def build_view_vote(
    spaces: Sequence[SharedSpace], decoders: Sequence[np.ndarray], view_weights: Mapping[str, float]
) -> Node:
    """Return SDGCCA's scores: the weighted sum of the views' decoded projections, each averaged over the folds.

    If `view_weights` is empty, return the mean over the views that a sample has.
    """
    view_scores = {}
    for view in spaces[0].projections:
        fold_scores = [
            LinearNode.from_weights({space.projections[view]: decoder})
            for space, decoder in zip(spaces, decoders, strict=True)
        ]
        view_scores[view] = build_fold_mean(fold_scores, len(spaces))
    if view_weights:
        return build_weighted_sum({scores: view_weights[view] for view, scores in view_scores.items()})
    return VoteNode(tuple(view_scores.values()), np.ones(len(view_scores)), is_mean=True)


def build_mlp_graph(layers: DenseLayers, inputs: InputNodes, depth: int) -> Node:
    """Return the scores of a multilayer perceptron with `depth` hidden layers, on the concatenated views."""
    hidden: Node = _build_joint_layer(layers, inputs)
    for index in range(depth):
        hidden = layers[f"layer/{index}"](build_activation("relu", hidden))
    return hidden


def build_moanna_graph(layers: DenseLayers, inputs: InputNodes, buffers: Buffers) -> Node:
    """Return the scores of MOANNA's encoder and head. `buffers` has the statistics of its batch normalisations."""

    def build_tanh_batch_norm(name: str, source: Node) -> Node:
        mean = buffers[f"{name}/mean"].ravel()
        scale = buffers[f"{name}/scale"].ravel()
        return SelectNode((build_activation("tanh", source),), (np.arange(source.n_columns),), scale, -mean * scale)

    hidden = build_tanh_batch_norm("joint", _build_joint_layer(layers, inputs))
    hidden = build_tanh_batch_norm("encoder", layers["encoder"](hidden))
    return layers["output"](build_activation("relu", layers["head"](layers["code"](hidden))))


def build_attention_moi_graph(
    layers: DenseLayers, inputs: InputNodes, levels: Mapping[str, Sequence[int]], covariates: Node
) -> tuple[Node, AttentionNode]:
    """Return AttentionMOI's scores, and its attention between levels. `levels` has each level's view indices."""
    tokens = [layers[f"tokens/{index}"](source) for index, source in enumerate(inputs.values())]
    readouts = []
    for level, view_indices in levels.items():
        within_level = AttentionNode(tuple(tokens[index] for index in view_indices), *layers[f"attend/{level}"])
        readouts.append(build_activation("tanh", layers[f"readout/{level}"](within_level)))
    between_levels = AttentionNode(tuple(readouts), *layers["attend/levels"])
    weight, bias = layers["hidden"]
    hidden = LinearNode((between_levels, covariates), tuple(np.vsplit(weight, [between_levels.n_columns])), bias)
    return layers["output"](build_activation("tanh", hidden)), between_levels


def build_mogonet_graph(layers: DenseLayers, inputs: InputNodes, depth: int, buffers: Buffers) -> Node:
    """Return MOGONET's scores: a graph convolutional network for each view, and the VCDN that combines them.

    `buffers` has the mean degree "k", each view's training mask in "known", and each view's features, mean and scale.
    """
    view_logits: list[Node] = []
    for (view, source), train_mask in zip(inputs.items(), buffers["known"][..., 0] > 0, strict=True):
        view_layers = [layers[f"{view}/{index}"] for index in range(depth + 1)]
        if source is None:
            view_logits.append(build_constant_node(np.zeros_like(view_layers[-1].bias)))
            continue
        features, mean, scale = (
            buffers[f"{view}/{name}"][:, : source.n_columns] for name in ("features", "mean", "scale")
        )
        standardised = SelectNode((source,), (np.arange(source.n_columns),), scale[0], -mean[0] * scale[0])
        logits = _build_graph_convolutions(view_layers, standardised, features[train_mask], float(buffers["k"]))
        view_logits.append(mask_absent_samples(logits))
    if len(view_logits) == 1:
        return view_logits[0]
    outer_product = build_activation("sigmoid", view_logits[0])
    for logits in view_logits[1:]:
        outer_product = OuterProductNode((outer_product, build_activation("sigmoid", logits)))
    return layers["vcdn/output"](build_activation("leaky_relu", layers["vcdn/hidden"](outer_product)))


def _build_graph_convolutions(
    layers: Sequence[DenseLayer], standardised: SelectNode, training_features: np.ndarray, k: float
) -> Node:
    """Build one view's network, passing the training samples through it to obtain their messages at each layer."""
    all_samples_mask = np.ones(len(training_features), dtype=bool)
    adjacency = build_adjacency_matrix(training_features, all_samples_mask, k)
    threshold = compute_edge_threshold(training_features, k)

    # Both functions return the network's last node so far, and its output for the training samples.
    def apply_node(node: Node, training_inputs: np.ndarray) -> tuple[Node, np.ndarray]:
        return node, node.compute_output([NodeOutput(training_inputs, all_samples_mask)])

    def aggregate_neighbours(messages: Node, training_messages: np.ndarray) -> tuple[Node, np.ndarray]:
        sources = (standardised.sources[0], messages)
        node = GraphConvolutionNode(sources, training_features, training_messages, threshold)
        return node, adjacency @ training_messages

    hidden, training_hidden = apply_node(standardised, training_features)
    hidden, training_hidden = aggregate_neighbours(hidden, training_hidden)
    for index, layer in enumerate(layers[:-1]):
        hidden, training_hidden = apply_node(layer(hidden), training_hidden)
        if index > 0:  # The first layer's aggregation precedes its weights.
            hidden, training_hidden = aggregate_neighbours(hidden, training_hidden)
        hidden, training_hidden = apply_node(build_activation("leaky_relu", hidden), training_hidden)
    return layers[-1](hidden)


def _build_joint_layer(layers: DenseLayers, inputs: InputNodes) -> LinearNode:
    """Return the layer on the concatenated views, which was trained as a sum of one layer for each view."""
    view_layers = [layers[f"joint/{index}"](source) for index, source in enumerate(inputs.values())]
    weights = {layer.sources[0]: layer.weights[0] for layer in view_layers if layer.sources}
    return LinearNode.from_weights(weights, np.sum([layer.bias for layer in view_layers], axis=0))

"""Reading model files of format 1, which stored the attributes of release 0.1's objects.

The attribute names of a `LegacyObject` are stored keys, so they never change. No other module refers to them.
"""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyomic.predictor.builders import networks
from polyomic.predictor.builders.diablo import DiabloView, build_diablo_graph
from polyomic.predictor.builders.panel import prune_unused_features
from polyomic.predictor.computation import GraphEvaluator
from polyomic.predictor.node import Node, NodeOutput
from polyomic.predictor.nodes.covariates import COVARIATE_CLIP_SD, CovariateNode, LinearSpline
from polyomic.predictor.nodes.kernel import build_kernel_machine
from polyomic.predictor.nodes.linear import (
    LinearNode,
    SelectNode,
    build_centred_projection,
    build_constant_node,
    build_fold_mean,
    build_weighted_sum,
    fuse_linear_nodes,
    mask_absent_samples,
)
from polyomic.predictor.nodes.preprocessing import MissingValuePolicy, ViewTransform
from polyomic.predictor.nodes.transforms import (
    BatchEffects,
    NeighbourImputer,
    Normalisation,
    NormalisationFunction,
    PromoterMap,
)
from polyomic.predictor.nodes.trees import TreeEnsembleNode
from polyomic.predictor.persistence.archive import Archive
from polyomic.predictor.persistence.migrate_v2 import infer_legacy_positive_class
from polyomic.predictor.predictor import Predictor
from polyomic.stats.horizon import infer_time_unit
from polyomic.stats.tasks.links import ClassificationLink, Link, RegressionLink, SurvivalLink

#: An object of release 0.1: its attributes, and the name of its class as `type`.
LegacyObject = SimpleNamespace
SourceNodes = Mapping[str, Node]
_FITTED_ATTRIBUTES = ("best_params_", "n_epochs_", "weights_", "votes_", "levels_")
_NORMALISATION_FUNCTIONS: dict[str, NormalisationFunction] = {
    "AsGiven": "none",
    "Counts": "log",
    "Intensity": "log",
    "Composition": "clr",
    "Beta": "logit",
}


class _FoldNetwork(NamedTuple):
    """One inner fold's part of a network, as `builders.networks` takes it."""

    layers: networks.DenseLayers
    inputs: networks.InputNodes
    buffers: networks.Buffers


def read_format1_predictor(archive: Archive, manifest: dict[str, Any]) -> Predictor:
    """Decode the estimator that `manifest` describes, and convert it to an equivalent predictor."""
    model = _LegacyDecoder(archive).decode(manifest["content"])
    transforms = {view: _convert_view_transform(view, legacy) for view, legacy in model.preprocessor_.steps_.items()}
    covariates = _convert_covariates(model.encoder_)
    converter = _ModelConverter(model, transforms, covariates)
    metadata = manifest["about"] | {"parameters": _serialise_legacy_parameters(model)}
    if not hasattr(model, "calibration_"):  # It was fitted without an outcome.
        return Predictor(None, None, converter.outputs, about=metadata)
    intercept, covariate_weights = np.vsplit(model.calibration_.coefficients, [1])
    omics_scores = fuse_linear_nodes(build_weighted_sum({converter.score_node: 1}))
    scores = LinearNode.from_weights(
        {covariates: covariate_weights, omics_scores: model.calibration_.mixing}, intercept[0]
    )
    link = _convert_link(model.task_, metadata["roles"])
    return Predictor(scores, link, converter.outputs, converter.details, converter.by_sample, metadata)


class _ModelConverter:
    """The conversion of one estimator to its uncalibrated `score_node`, and the other fields of its predictor."""

    def __init__(self, model: LegacyObject, transforms: SourceNodes, covariates: CovariateNode) -> None:
        self.model = model
        self.outputs: dict[str, dict[str, Node]] = {}
        self.details = {name: getattr(model, name) for name in _FITTED_ATTRIBUTES if hasattr(model, name)}
        self.by_sample: dict[str, Any] = {}
        self.fold_sources = [
            {view: _convert_selector(selector, transforms[view]) for view, selector in selectors.items()}
            for selectors in model.selectors_
        ]
        if not model.views_:
            self.score_node: Node = build_constant_node(np.zeros(getattr(model.task_, "n_outputs", 1), np.float32))
        elif model.type == "Fusion":
            learner_scores = {name: self._convert_fold_mean(members) for name, members in model.members_.items()}
            for name, learner in model.learners_.items():
                learner_scores[name] = _ModelConverter(learner, transforms, covariates).score_node
            self.score_node = build_weighted_sum(
                {learner_scores[name]: weight for name, weight in model.weights_.items()}
            )
        elif hasattr(model, "network_"):
            self.score_node = self._convert_networks(covariates)
        else:
            self.score_node = self._convert_fold_mean(model.members_)

    def _convert_fold_mean(self, members: dict[int, LegacyObject]) -> Node:
        nodes = [self._convert_member(member, self.fold_sources[fold]) for fold, member in members.items()]
        return build_fold_mean(nodes, len(self.fold_sources))

    def _convert_member(self, legacy: LegacyObject, sources: SourceNodes) -> Node:
        match legacy.type:
            case "Weights":
                return LinearNode.from_weights({sources[view]: weights for view, weights in legacy.by_view.items()})
            case "IfPresent":
                return mask_absent_samples(self._convert_member(legacy.member, sources))
            case "PanelMember":
                selection = _convert_column_selection(legacy.columns, sources)
                return prune_unused_features(LinearNode.from_weights({selection: legacy.slopes}))
            case "TreeMember":
                trees = legacy.trees
                value = trees.value / len(trees.roots)
                arrays = (trees.roots, trees.feature, trees.threshold, trees.children, value, trees.cover)
                return TreeEnsembleNode((_convert_column_selection(legacy.columns, sources),), *arrays)
            case "BoostedMember":
                return TreeEnsembleNode.from_xgboost(
                    _convert_column_selection(legacy.features, sources), legacy.booster, legacy.spread
                )
            case "Machine":
                return self._convert_kernel_machine(legacy, sources)
            case "DiabloMember":
                views = {view: _convert_diablo_view(part) for view, part in legacy.parts.items()}
                scores, self.outputs, details = build_diablo_graph(views, sources, legacy.weights)
                self.details |= details
                return scores
            case "SmsplMember":
                return self._convert_smspl(legacy, sources)
        raise KeyError(legacy.type)

    def _convert_kernel_machine(self, legacy: LegacyObject, sources: SourceNodes) -> Node:
        if legacy.features.type == "Projection":
            self.outputs["projection"] = {
                view: mask_absent_samples(LinearNode.from_weights({sources[view]: weights[:-1]}, weights[-1]))
                for view, weights in legacy.features.weights.items()
            }
            features: list[Node] = list(self.outputs["projection"].values())
        elif legacy.features.factors is None and all(
            isinstance(columns, slice) for columns in legacy.features.kept.values()
        ):
            features = [sources[view] for view in legacy.features.kept]
        else:
            features = [_convert_column_selection(legacy.features, sources)]
        training_inputs = {
            sources[name]: NodeOutput(view.values, view.present) for name, view in legacy.training.items()
        }
        evaluator = GraphEvaluator(training_inputs.get, len(legacy.duals))
        training_rows = {node: evaluator(node).values for node in features}
        return build_kernel_machine(
            training_rows, legacy.kernel.name, legacy.kernel.unit, legacy.duals, legacy.intercepts
        )

    def _convert_smspl(self, legacy: LegacyObject, sources: SourceNodes) -> Node:
        classes = self.model.task_.classes
        self.details["coefficients_"] = {
            view: table[table.any(axis=1)].set_axis(classes, axis=1) for view, table in legacy.slopes.items()
        }
        self.by_sample["sample_weights_"] = legacy.sample_weights
        logits = [
            LinearNode.from_weights({sources[view]: legacy.slopes[view].to_numpy()}, legacy.intercepts[view])
            for view in legacy.slopes
        ]
        return networks.build_probability_pooling(logits)

    def _convert_networks(self, covariates: CovariateNode) -> Node:
        network = self.model.network_
        members = [self._extract_fold_network(fold) for fold in range(len(self.fold_sources))]
        match network.type:
            case "Perceptron":
                nodes = [networks.build_mlp_graph(layers, inputs, network.depth) for layers, inputs, _ in members]
            case "Autoencoder":
                nodes = [networks.build_moanna_graph(*member) for member in members]
            case "GraphNetworks":
                nodes = [
                    networks.build_mogonet_graph(layers, inputs, network.depth, buffers)
                    for layers, inputs, buffers in members
                ]
            case "TwoLevels":
                pairs = [
                    networks.build_attention_moi_graph(layers, inputs, network.members, covariates)
                    for layers, inputs, _ in members
                ]
                self.outputs["attention"] = {
                    f"fold {number}": attention for number, (_, attention) in enumerate(pairs, start=1)
                }
                nodes = [scores for scores, _ in pairs]
            case _:
                return self._convert_shared_spaces(members)
        return build_fold_mean(nodes, len(nodes))

    def _extract_fold_network(self, fold: int) -> _FoldNetwork:
        network = self.model.network_
        bases = self.model.bases_[fold]
        layers = {
            name: networks.DenseLayer(layer.weight[fold], layer.bias[fold, 0]) for name, layer in network.layers.items()
        }
        inputs = {
            view: _convert_basis(bases[view], self.fold_sources[fold][view]) if view in bases else None
            for view in self.model.views_
        }
        return _FoldNetwork(layers, inputs, {name: array[fold] for name, array in network.solved.items()})

    def _convert_shared_spaces(self, members: list[_FoldNetwork]) -> Node:
        model = self.model
        spaces = [
            networks.build_shared_space(layers, inputs, model.network_.towers, buffers)
            for layers, inputs, buffers in members
        ]
        self.outputs["projection"] = networks.build_aligned_projections(spaces, model.rotations_)
        if model.type == "SDGCCA":
            self.outputs["units"] = networks.build_leading_units(spaces, model.rotations_)
            decoders = [member.buffers["decoder"][0] for member in members]
            return networks.build_view_vote(spaces, decoders, model.votes_)
        # DGCCA's classifiers take the shared space as their only view.
        n_components = model.best_params_["n_components"]
        self.fold_sources = [
            {"projection": networks.select_leading_components(space.projections.values(), n_components)}
            for space in spaces
        ]
        return self._convert_fold_mean(model.members_)


def _convert_view_transform(view: str, legacy: LegacyObject) -> ViewTransform:
    normalisation = Normalisation(
        _NORMALISATION_FUNCTIONS[legacy.rescale.type], float(getattr(legacy.rescale, "offset", 1))
    )
    if legacy.rescale.type == "Counts":
        normalisation = replace(
            normalisation, reference_columns=legacy.rescale.columns, reference_levels=legacy.rescale.reference
        )
    missing_policy = MissingValuePolicy(
        missing_rule="zeros and below" if legacy.drops_zeros else "none",
        imputation=legacy.filling,
        unlisted_value=0.0 if normalisation.function == "clr" else None,
    )
    neighbours = getattr(legacy, "neighbours", None)
    return ViewTransform(
        sources=(),
        view=view,
        input_features=legacy.inputs,
        missing_policy=missing_policy,
        normalisation=normalisation,
        promoters=PromoterMap(legacy.promoters.genes, *legacy.promoters.ends) if legacy.promoters else None,
        batch_effects=_convert_batch_effects(legacy.combat) if legacy.combat and legacy.combat.effects else None,
        columns=np.flatnonzero(legacy.varies),
        detection_limit=getattr(legacy, "limit", None),
        mean=legacy.mean,
        size_factor_correction=None,
        scale=legacy.scale,
        clip=legacy.clip,
        knn_imputer=None if neighbours is None else NeighbourImputer(neighbours.values, neighbours.observed),
        is_featurewise=legacy.featurewise,
    )


def _convert_batch_effects(legacy: LegacyObject) -> BatchEffects:
    gamma, delta_squared = map(np.array, zip(*legacy.effects.values(), strict=True))
    return BatchEffects.from_combat(tuple(legacy.effects), legacy.mean, legacy.sd, gamma, delta_squared)


def _convert_diablo_view(legacy: LegacyObject) -> DiabloView:
    return DiabloView(
        legacy.loadings,
        legacy.used,
        legacy.centre,
        legacy.rotation,
        legacy.slopes,
        legacy.base_rates,
        legacy.centroids,
        legacy.scatter,
    )


def _convert_covariates(legacy: LegacyObject) -> CovariateNode:
    mean = np.nan_to_num(legacy.mean.to_numpy(float))
    max_deviation = np.nan_to_num(COVARIATE_CLIP_SD * legacy.sd.to_numpy(float))
    terms: dict[str, tuple[str, ...] | LinearSpline] = {}
    column = 0
    for name, levels in legacy.levels.items():
        if levels is None:
            terms[name] = LinearSpline(
                None, mean[column] - max_deviation[column], mean[column] + max_deviation[column], ()
            )
        else:
            terms[name] = tuple(levels)
        column += 1 if levels is None else len(levels)
    return CovariateNode((), terms, mean, np.nan_to_num(1 / legacy.sd.to_numpy(float)))


def _convert_selector(selector: LegacyObject | None, source: Node) -> Node:
    if selector is None:
        return source
    if selector.type == "Chain":
        for step in selector.steps_:
            source = _convert_selector(step, source)
        return source
    if selector.type == "PCA":
        return build_centred_projection(source, selector.mean_, selector.components_.T)
    return SelectNode((source,), (np.flatnonzero(selector.support_),))


def _convert_column_selection(legacy: LegacyObject, sources: SourceNodes) -> SelectNode:
    columns = {view: np.arange(sources[view].n_columns)[indexer] for view, indexer in legacy.kept.items()}
    scale = None
    if legacy.factors:
        scale = np.concatenate([np.broadcast_to(legacy.factors[view], len(columns[view])) for view in columns])
    return SelectNode(tuple(sources[view] for view in columns), tuple(columns.values()), scale)


def _convert_basis(basis: LegacyObject, source: Node) -> Node:
    if basis.type == "FirstLayer":
        return LinearNode.from_weights({source: basis.weight})
    return SelectNode((source,), (basis.columns,), 1 / basis.span, -basis.lowest / basis.span)


def _convert_link(task: LegacyObject, roles: dict[str, Any]) -> Link:
    if task.type == "Classification":
        return ClassificationLink(task.classes, infer_legacy_positive_class(task.classes.tolist(), task.positive))
    if task.type == "Regression":
        return RegressionLink(float(task.mean), float(task.sd))
    # `SurvivalLink` interpolates linearly, so each step of the baseline hazard becomes a ramp between adjacent floats.
    times = np.column_stack([np.nextafter(task.event_times, -np.inf), task.event_times]).ravel()
    hazards = np.concatenate([[0], np.repeat(task.baseline_hazard, 2)[:-1]])
    horizon = float(task.horizons[len(task.horizons) // 2])
    return SurvivalLink(times, hazards, task.horizons, horizon, infer_time_unit(roles["time"]))


def _serialise_legacy_parameters(value: Any) -> Any:
    """Return `value` in the form of `parameters.serialise_estimator`, without the fitted attributes."""
    if isinstance(value, LegacyObject):
        parameters = {name: item for name, item in vars(value).items() if name != "type" and not name.endswith("_")}
        return {"estimator": value.type} | _serialise_legacy_parameters(parameters)
    if isinstance(value, dict):
        return {key: _serialise_legacy_parameters(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_serialise_legacy_parameters, value))
    if isinstance(value, pd.Series):
        return {"estimator": "pandas.Series"}
    return "none" if value is None else np.asarray(value).tolist()


class _LegacyDecoder:
    """The decoder of format 1's JSON, in which every value but a scalar is an object `{tag: content}`."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.arrays: dict[str, np.ndarray] = {}

    def decode(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        match tag:
            case "object":
                return LegacyObject(type=content[0], **{name: self.decode(item) for name, item in content[1].items()})
            case "list" | "set":
                return list(map(self.decode, content))
            case "tuple":
                return tuple(map(self.decode, content))
            case "dict":
                return {self.decode(key): self.decode(item) for key, item in content}
            case "scalar":
                return content[1]
            case "array":
                return self._read_array(content)
            case "index":
                labels = self._read_array(content)
                return pd.Index(labels, dtype=labels.dtype)
            case "levels":
                return pd.MultiIndex.from_arrays(list(map(self.decode, content)))
            case "table":
                axes = [self.decode(axis).set_names(names) for axis, names in content[1:]]
                values = self.decode(content[0])
                return pd.Series(values, axes[0]) if len(axes) == 1 else pd.DataFrame(values, *axes)
            case "slice":
                return slice(*content)
            case "tensor":
                return self.decode(content)
            case "booster":
                return import_module("xgboost").Booster({"nthread": 1}, model_file=bytearray(self.decode(content)))
        raise KeyError(tag)

    def _read_array(self, name: str) -> np.ndarray:
        if name not in self.arrays:
            if name.endswith(".json"):
                self.arrays[name] = np.array(self.archive.read_json(name), object)
            else:
                self.arrays[name] = self.archive.read_array(name)
        return self.arrays[name]

"""Gene-set scores of a training set's views. Like preprocessing, they ignore the outcome, so inner folds share them."""

from dataclasses import replace
from functools import partial

import numpy as np

from polyomic.data.view import View
from polyomic.models.core.cache import CacheNamespace
from polyomic.models.core.folds import PreprocessedSet, ViewBlock, make_lazy_gram
from polyomic.predictor.builders.pathways import fit_pathway_node
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.pathways import PathwayNode
from polyomic.predictor.nodes.preprocessing import ViewTransform
from polyomic.selection.base import InputNames
from polyomic.selection.pathways import Pathways

#: By the selector and by the nodes of the preprocessed views. A view that covers no gene set is absent.
_SCORE_CACHE: CacheNamespace[tuple[Pathways, tuple[Node, ...]], dict[Node, ViewBlock]] = CacheNamespace(
    "pathway scores"
)


def score_pathways(pathways: Pathways | None, block: ViewBlock, data: PreprocessedSet) -> ViewBlock:
    """Return `block` with gene-set scores in place of its features, or unchanged if it covers no set of `pathways`."""
    if pathways is None:
        return block
    key = (pathways, tuple(block.node for block in data.blocks.values()))
    scored = data.cache.get_or_compute(_SCORE_CACHE, key, partial(_score_views, pathways, data)).get(block.node)
    return block if scored is None else ViewBlock(scored.view, scored.node, block.train_mask, scored.get_gram)


def _score_views(pathways: Pathways, data: PreprocessedSet) -> dict[Node, ViewBlock]:
    inputs = {name: InputNames(name, view.features, view.genes) for name, view in data.cohort.views.items()}
    # Preprocessing drops features, which must not fail a single fold, and names promoter averages by gene.
    preprocessed = {name: inputs[name]._replace(features=block.view.features) for name, block in data.blocks.items()}
    pathways.validate_inputs([*preprocessed.values(), *inputs.values()])
    scored_blocks: dict[Node, ViewBlock] = {}
    for name, block in data.blocks.items():
        if (view_sets := pathways.match_features(preprocessed[name])) is None:
            continue
        assert isinstance(block.node, ViewTransform)
        present_mask = block.view.present_mask
        node = fit_pathway_node(name, view_sets, block.values[present_mask])
        view = View(node.compute_scores(block.values), node.features, present_mask)
        node = _attach_source(node, block.node)
        scored_blocks[block.node] = ViewBlock(view, node, present_mask, make_lazy_gram(view, data.device))
    return scored_blocks


def _attach_source(node: PathwayNode, transform: ViewTransform) -> PathwayNode:
    """Return `node` with `transform` as its source, reduced to the members unless they depend on other features."""
    if transform.knn_imputer is not None or transform.size_factor_correction is not None:
        return replace(node, sources=(transform,))
    members, columns = np.unique(node.columns, return_inverse=True)
    return replace(node, sources=(transform.select_features(members),), columns=columns)

"""AttentionMOI: attention within the DNA and the RNA level of a sample, and then between them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from polyomic.data.cohort import MAX_SAMPLES, Cohort
from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.learner import FoldEnsemble
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.models.networks.emphasis import EmphasisedModel
from polyomic.parameters import NonNegativeFloat, PositiveFloat, PositiveInt, Tunable, UnitInterval, define_estimator
from polyomic.predictor.builders.networks import build_attention_moi_graph
from polyomic.predictor.computation import GraphEvaluator
from polyomic.predictor.node import Node, sort_topologically
from polyomic.predictor.nodes.layers import AttentionNode
from polyomic.predictor.nodes.linear import build_fold_mean

if TYPE_CHECKING:
    from polyomic.models.networks.network import Network, NetworkShape

#: A heuristic on view names, which `levels` overrides.
_DNA_VIEW_PATTERN = re.compile(r"meth|cpg|cn[va]|copy|gistic|mut|sn[pv]|variant|geno|dna|atac", re.IGNORECASE)


@define_estimator
class AttentionMOI(EmphasisedModel):
    """Self-attention among the views' tokens within each level (DNA or RNA), and then between the levels.

    Unlike the authors' program it attends within a sample, never across a batch. Absent views are masked, and training
    drops views at random, so one network handles every pattern of missing views.

    The other parameters are those of `EmphasisedModel`, `NetworkModel` and `Model`.

    Parameters
    ----------
    levels : dict, optional
        "dna" or "rna" by view. By default, names that suggest methylation, copy number or
        mutations are DNA, and all others RNA.
    n_tokens, width : int
        The number of tokens for each view, and the dimension of a token.
    view_dropout : float
        The probability of masking a sample's view during training.

    References
    ----------
    Pang, Liang et al., Briefings in Bioinformatics 24(5), 2023.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.AttentionMOI(max_epochs=10).fit(cohort[:50]).attention(cohort[50:]).shape
    (40, 4)
    """

    _max_samples = MAX_SAMPLES

    levels: Mapping[str, Literal["dna", "rna"]] | None = None
    _: KW_ONLY
    n_tokens: PositiveInt = 1
    width: PositiveInt = 16
    view_dropout: UnitInterval = 0.5
    learning_rate: Tunable[PositiveFloat] = 5e-4
    weight_decay: Tunable[NonNegativeFloat] = 1e-4
    patience: PositiveInt | None = 10

    def attention(self, X: Cohort) -> pd.DataFrame:
        """Return the attention weights between the views.

        The attention that a level receives is divided among its views by the attention within that level.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.

        Returns
        -------
        DataFrame
            (sample, view) × views. A row sums to 1, or is 0 for a view that the sample lacks.
        """
        views = list(self.needed_features())
        rows = pd.MultiIndex.from_product([X.sample_ids, views], names=["sample_id", "view"])
        if not views:
            return pd.DataFrame(index=rows)
        evaluator = self.predictor_.make_evaluator(X)
        view_indices_by_level = _group_views_by_level(self.predictor_.details["levels_"], views)
        weights_by_fold = [
            _compute_view_attention(node, view_indices_by_level, evaluator)
            for node in self.predictor_.outputs["attention"].values()
        ]
        weights = np.sum(weights_by_fold, axis=0).reshape(-1, len(views))
        return pd.DataFrame(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12), rows, views)

    def _resolve_levels(self, views: Iterable[str]) -> dict[str, str]:
        inferred_levels = {view: "dna" if _DNA_VIEW_PATTERN.search(view) else "rna" for view in views}
        return inferred_levels | dict(self.levels or {})

    def _build_network(self, shape: NetworkShape, seed: int, grid: list[Hyperparameters]) -> Network:
        from polyomic.models.networks.attention import HierarchicalAttention

        views = list(shape.n_features)
        view_indices_by_level = _group_views_by_level(self._resolve_levels(views), views)
        return HierarchicalAttention(shape, seed, view_indices_by_level, self.n_tokens, self.width, self.view_dropout)

    def _fit_folds(self, data: TrainingSet, folds: list[InnerFold]) -> FoldEnsemble:
        trained = self._train_supervised(data, folds, self._build_grid())
        levels = self._resolve_levels(data.blocks)
        view_indices_by_level = _group_views_by_level(levels, list(trained.members[0].inputs))
        score_nodes = []
        attention_nodes: dict[str, Node] = {}
        for fold_number, member in enumerate(trained.members, start=1):
            score_node, attention_node = build_attention_moi_graph(
                member.layers, member.inputs, view_indices_by_level, data.covariate_node
            )
            score_nodes.append(score_node)
            attention_nodes[f"fold {fold_number}"] = attention_node
        return FoldEnsemble(
            build_fold_mean(score_nodes, len(folds)),
            trained.first_head_scores,
            outputs={"attention": attention_nodes},
            details=trained.details | {"levels_": levels},
        )


def _group_views_by_level(levels: Mapping[str, str], views: list[str]) -> dict[str, list[int]]:
    """Return the indices in `views` of each level's views, for the levels that have any."""
    level_names = sorted({levels[view] for view in views})
    return {level: [index for index, view in enumerate(views) if levels[view] == level] for level in level_names}


def _compute_view_attention(
    attention_node: Node, view_indices_by_level: dict[str, list[int]], evaluator: GraphEvaluator
) -> np.ndarray:
    """Return one network's attention weights, of shape (n_samples, n_query_views, n_key_views).

    `attention_node` is the attention between the levels.
    """
    *level_nodes, top_node = (node for node in sort_topologically(attention_node) if isinstance(node, AttentionNode))
    level_weights = top_node.compute_attention_weights(evaluator.evaluate_sources(attention_node))
    level_views = list(view_indices_by_level.values())
    n_views = sum(map(len, level_views))
    weights = np.zeros((evaluator.n_samples, n_views, n_views))
    present_mask = np.zeros((evaluator.n_samples, n_views, 1))
    for key_level, (level_node, key_views) in enumerate(zip(level_nodes, level_views, strict=True)):
        tokens_by_view = evaluator.evaluate_sources(level_node)
        present_mask[:, key_views, 0] = np.column_stack([tokens.present_mask for tokens in tokens_by_view])
        level_mask = present_mask[:, key_views]
        token_weights = level_node.compute_attention_weights(tokens_by_view)
        n_tokens = token_weights.shape[1] // len(key_views)
        token_weights = token_weights.reshape(-1, len(key_views), n_tokens, len(key_views), n_tokens)
        view_weights = token_weights.sum(axis=4).mean(axis=2) * level_mask
        # A view of another level has no query here, so it gets the mean over this level's views.
        mean_view_weights = view_weights.sum(axis=1, keepdims=True) / np.maximum(
            level_mask.sum(axis=1, keepdims=True), 1
        )
        for query_level, query_views in enumerate(level_views):
            within_level = view_weights if query_level == key_level else mean_view_weights
            between_levels = level_weights[:, query_level, key_level, None, None]
            weights[:, *np.ix_(query_views, key_views)] = between_levels * within_level
    return weights * present_mask

"""The omics' part of a model's scores, on which tests of added value and hazard ratios rest."""

import numpy as np

from polyomic.predictor.node import Node, rewrite_graph
from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.predictor.nodes.linear import build_constant_node


def build_omics_node(scores: Node) -> Node:
    """Return a node that computes `scores` with every covariate at its training mean.

    It is a function of the omics alone, even if trees split on both, so it holds nothing that the covariates gave it.
    """

    def replace_covariates(node: Node) -> Node:
        return build_constant_node(np.zeros(node.n_columns, np.float32)) if isinstance(node, CovariateNode) else node

    return rewrite_graph([scores], replace_covariates)[scores]

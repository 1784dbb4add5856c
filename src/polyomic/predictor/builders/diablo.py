"""The predictor graph of DIABLO."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyomic.predictor.node import Node
from polyomic.predictor.nodes.linear import LinearNode, SelectNode, VoteNode


class DiabloView(NamedTuple):
    """The fitted parameters of one view.

    `variates = (features[:, used] - centre) @ rotation`, and `class_scores = variates @ slopes + base_rates`.
    """

    loadings: pd.DataFrame
    used: np.ndarray
    centre: np.ndarray
    rotation: np.ndarray
    slopes: np.ndarray
    base_rates: np.ndarray
    #: The variates' class means and scatter matrix, for the centroid and Mahalanobis distances.
    centroids: np.ndarray
    scatter: np.ndarray


def build_diablo_graph(
    views: Mapping[str, DiabloView], sources: Mapping[str, Node], weights: Mapping[str, float]
) -> tuple[Node, dict[str, dict[str, Node]], dict[str, Any]]:
    """Return the `scores`, `outputs` and `details` of a `Predictor`. All arguments are by view.

    The scores are the weighted mean, over the views that a sample has, of the class scores minus the base rates.
    """
    variates: dict[str, Node] = {}
    class_scores: dict[str, Node] = {}
    centred_scores = []
    for name, view in views.items():
        selected_features = SelectNode((sources[name],), (view.used,))
        variates[name] = LinearNode.from_weights({selected_features: view.rotation}, -view.centre @ view.rotation)
        class_scores[name] = LinearNode.from_weights({variates[name]: view.slopes}, view.base_rates)
        centred_scores.append(LinearNode.from_weights({variates[name]: view.slopes}))
    scores = VoteNode(tuple(centred_scores), np.array([weights[name] for name in views]), is_mean=True)
    details = {
        "loadings_": {name: view.loadings for name, view in views.items()},
        "centroids_": {name: view.centroids for name, view in views.items()},
        "scatter_": {name: view.scatter for name, view in views.items()},
        "view_weights_": dict(weights),
    }
    return scores, {"projection": variates, "class_scores": class_scores}, details

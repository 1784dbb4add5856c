"""Correlation loadings, which describe the components of both linear and nonlinear projections."""

from dataclasses import replace

import pandas as pd

from polyomic.arrays import centre_and_normalise_columns
from polyomic.data.cohort import Cohort
from polyomic.predictor.node import sort_topologically
from polyomic.predictor.nodes.pathways import PathwayNode
from polyomic.predictor.nodes.preprocessing import ViewTransform
from polyomic.predictor.predictor import Predictor


def add_loadings(predictor: Predictor, cohort: Cohort) -> Predictor:
    """Return `predictor` with `loadings_`: each feature's correlation with its view's projection in `cohort`.

    A predictor that has no projection, or that already has loadings, is returned unchanged.
    """
    if "projection" not in predictor.outputs or "loadings_" in predictor.details:
        return predictor
    evaluate = predictor.make_evaluator(cohort)
    loadings = {}
    for view, projection in predictor.outputs["projection"].items():
        feature_node = next(
            node
            for node in reversed(sort_topologically(projection))
            if isinstance(node, ViewTransform | PathwayNode) and node.view == view
        )
        values, present_mask = evaluate(feature_node)
        components = centre_and_normalise_columns(evaluate(projection).values[present_mask])
        correlations = centre_and_normalise_columns(values[present_mask]).T @ components
        loadings[view] = pd.DataFrame(correlations, feature_node.features, make_component_index(projection.n_columns))
    return replace(predictor, details=predictor.details | {"loadings_": loadings})


def make_component_index(n_components: int) -> pd.Index:
    """Return the column labels 1 to `n_components`."""
    return pd.RangeIndex(1, n_components + 1, name="component")

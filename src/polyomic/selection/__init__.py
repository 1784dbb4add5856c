"""Feature selectors, and their construction from a name."""

from collections.abc import Mapping
from typing import Any

from polyomic.parameters import check_parameters, deserialise_estimator
from polyomic.registry import parse_selector_steps
from polyomic.selection.base import Chain, Selector
from polyomic.selection.classical import ANOVA, PCA, RFE, Lasso
from polyomic.selection.fsd import FSD
from polyomic.selection.pathways import Pathways, split_pathway_step
from polyomic.selection.search import GeneticAlgorithm, SimulatedAnnealing

__all__ = [
    "ANOVA",
    "FSD",
    "PCA",
    "RFE",
    "Chain",
    "GeneticAlgorithm",
    "Lasso",
    "Pathways",
    "Selector",
    "SimulatedAnnealing",
    "make_selector",
]


def make_selector(name: str, pathway_parameters: Mapping[str, Any] | None = None) -> Selector | None:
    """Build the selector for a `name` such as "rfe" or "fsd:0.6+rfe". Return None for "none".

    `pathway_parameters` are the `gene_sets` and `annotations` of the step "pathways".
    """
    steps = [
        deserialise_estimator({"estimator": class_name} | parameters)
        for class_name, parameters in parse_selector_steps(name)
    ]
    for step in steps:
        check_parameters(step)
    if not steps:
        return None
    selector = Chain(steps) if len(steps) > 1 else steps[0]
    pathways, _ = split_pathway_step(selector)
    if pathways is not None:
        pathways.set_params(**pathway_parameters or {})
    return selector

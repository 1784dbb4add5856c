"""Forward evaluation of a predictor graph."""

from collections.abc import Callable
from functools import cache

import numpy as np

from polyomic.data.cohort import Cohort
from polyomic.predictor.node import Node, NodeOutput
from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.predictor.nodes.preprocessing import ViewTransform

#: Returns the output of an input node, and None for a node that is to be computed from its sources.
InputReader = Callable[[Node], NodeOutput | None]


def make_input_reader(cohort: Cohort) -> InputReader:
    """Return a caching reader of `cohort`, so that models that share a `ViewTransform` apply it once."""

    @cache
    def transform_input(node: ViewTransform | CovariateNode) -> NodeOutput:
        if isinstance(node, CovariateNode):
            return NodeOutput(node(cohort.covariates), np.zeros(len(cohort), dtype=bool))
        view = node(cohort)
        return NodeOutput(view.values, view.present_mask)

    return lambda node: transform_input(node) if node.is_input else None


class GraphEvaluator:
    """A callable that returns the output of any node for a fixed set of samples, and computes each node once."""

    def __init__(self, read_input: InputReader, n_samples: int) -> None:
        self.read_input = read_input
        self.n_samples = n_samples
        self._outputs: dict[Node, NodeOutput] = {}

    def __call__(self, node: Node) -> NodeOutput:
        if node not in self._outputs:
            self._outputs[node] = self.read_input(node) or self._evaluate_node(node)
        return self._outputs[node]

    def evaluate_sources(self, node: Node) -> list[NodeOutput]:
        """Return the output of each source of `node`."""
        return [self(source) for source in node.sources]

    def make_baseline_evaluator(self) -> GraphEvaluator:
        """Return an evaluator for samples with the same views, whose inputs are all at the training mean, 0."""

        def read_baseline(node: Node) -> NodeOutput | None:
            output = self.read_input(node)
            if output is None:
                return None
            return NodeOutput(np.zeros_like(output.values), output.present_mask)

        return GraphEvaluator(read_baseline, self.n_samples)

    def _evaluate_node(self, node: Node) -> NodeOutput:
        source_outputs = self.evaluate_sources(node)
        present_mask = np.zeros(self.n_samples, dtype=bool)
        for output in source_outputs:
            present_mask |= output.present_mask
        values = np.broadcast_to(node.compute_output(source_outputs), (self.n_samples, node.n_columns))
        return NodeOutput(values, present_mask)

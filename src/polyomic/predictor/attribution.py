"""Feature attributions by backpropagation through a predictor graph."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from polyomic.predictor.computation import GraphEvaluator
from polyomic.predictor.node import Node, NodeOutput, sort_topologically
from polyomic.predictor.nodes.layers import AttentionNode
from polyomic.predictor.nodes.pathways import PathwayNode
from polyomic.predictor.nodes.radial_basis import RadialBasisNode

#: Attention has no exact mean gradient, so a graph with it gets integrated gradients (Sundararajan et al., 2017) in
#: this many steps. Each step costs a pass through the graph. The tests compare the result with Captum's.
_N_INTEGRATION_STEPS = 32


def compute_graph_attributions(root: Node, evaluator: GraphEvaluator, direction: np.ndarray) -> dict[Node, np.ndarray]:
    """Attribute the output of `root` to the columns of the input nodes, or of the gene-set scores of those.

    Each node passes its mean gradient between the baseline and the sample back to its sources, as in Deep SHAP
    (Lundberg and Lee, 2017). Tree ensembles give their exact SHAP values.

    Parameters
    ----------
    root : Node
    evaluator : GraphEvaluator
        It holds the samples to explain.
    direction : ndarray of shape (n_samples, root.n_columns)
        The explained quantity is `(output * direction).sum(axis=1)`.

    Returns
    -------
    dict of Node to ndarray of shape (n_samples, node.n_columns)
        A sample's attributions sum to its explained quantity, minus that of the baseline at the training mean.
    """
    nodes = sort_topologically(root)
    baseline = evaluator.make_baseline_evaluator()
    gradients = _integrate_gradients(nodes, baseline, evaluator, direction)
    attributions: dict[Node, np.ndarray] = {}
    for node in reversed(nodes):
        if node in gradients:
            gradient = gradients.pop(node)
            inputs = evaluator.evaluate_sources(node)
            if node.has_direct_attributions:
                _accumulate_by_node(attributions, node.sources, [node.compute_attributions(inputs, gradient)])
            elif not _ends_backpropagation(node):
                starts = inputs if node.is_affine else baseline.evaluate_sources(node)
                _accumulate_by_node(gradients, node.sources, node.compute_gradients(starts, inputs, gradient))
            else:
                _accumulate_by_node(attributions, [node], [gradient * evaluator(node).values])
        if node in attributions and not _ends_backpropagation(node):
            _accumulate_by_node(attributions, node.sources, node.distribute_to_sources(attributions.pop(node)))
    return {node: values for node, values in attributions.items() if is_attributed(node)}


def is_attributed(node: Node) -> bool:
    """Return whether attributions end at the columns of `node`, which have names and are 0 at the baseline."""
    return node.is_input or isinstance(node, PathwayNode)


def distribute_to_members(attributions: dict[Node, np.ndarray]) -> dict[Node, np.ndarray]:
    """Return `attributions` of input nodes only, with those of each gene set divided among its members."""
    totals = {node: values for node, values in attributions.items() if node.is_input}
    for node, values in attributions.items():
        if not node.is_input:
            _accumulate_by_node(totals, node.sources, node.distribute_to_sources(values))
    return totals


def _ends_backpropagation(node: Node) -> bool:
    return not node.sources or is_attributed(node)


def _integrate_gradients(
    nodes: Sequence[Node], baseline: GraphEvaluator, evaluator: GraphEvaluator, direction: np.ndarray
) -> dict[Node, np.ndarray]:
    """Backpropagate `direction` from the last of `nodes`, averaged over the path from the baseline to the samples.

    Backpropagation stops at nodes with direct attributions, and at those that are affine in the inputs. The latter
    are the widest and have constant gradients, so the caller passes through them once, not once for each step.
    A radial basis counts as affine, since it is as wide and its secant over the whole path is exact.
    """
    affine_nodes: set[Node] = set()
    for node in nodes:
        is_affine = node.is_affine or isinstance(node, RadialBasisNode)
        if _ends_backpropagation(node) or (is_affine and affine_nodes.issuperset(node.sources)):
            affine_nodes.add(node)
    nonlinear_nodes = [node for node in nodes if node not in affine_nodes and not node.has_direct_attributions]
    n_steps = _N_INTEGRATION_STEPS if any(isinstance(node, AttentionNode) for node in nodes) else 1

    gradients: dict[Node, np.ndarray] = {}
    for start, end in pairwise(_iter_integration_path(baseline, evaluator, affine_nodes, n_steps)):
        step_gradients = {nodes[-1]: direction / n_steps}
        for node in reversed(nonlinear_nodes):
            source_gradients = node.compute_gradients(
                start.evaluate_sources(node), end.evaluate_sources(node), step_gradients.pop(node)
            )
            _accumulate_by_node(step_gradients, node.sources, source_gradients)
        _accumulate_by_node(gradients, step_gradients.keys(), step_gradients.values())
    return gradients


def _iter_integration_path(
    start: GraphEvaluator, end: GraphEvaluator, affine_nodes: set[Node], n_steps: int
) -> Iterator[GraphEvaluator]:
    """Yield evaluators at `n_steps + 1` evenly spaced points from `start` to `end`."""

    def make_interpolating_evaluator(t: float) -> GraphEvaluator:
        def interpolate_output(node: Node) -> NodeOutput | None:
            if node not in affine_nodes:
                return None
            return NodeOutput((1 - t) * start(node).values + t * end(node).values, end(node).present_mask)

        return GraphEvaluator(interpolate_output, end.n_samples)

    yield start
    for step in range(1, n_steps):
        yield make_interpolating_evaluator(step / n_steps)
    yield end


def _accumulate_by_node(totals: dict[Node, np.ndarray], nodes: Iterable[Node], arrays: Iterable[np.ndarray]) -> None:
    for node, array in zip(nodes, arrays, strict=True):
        totals[node] = totals[node] + array if node in totals else array

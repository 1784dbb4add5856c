"""Exact path-dependent TreeSHAP, after Linear TreeShap (Yu et al., 2022).

A feature's Shapley value is an integral over t in [0, 1] of products along each leaf's path, with one factor
z(1 − t) + ot for each feature. z is the fraction of the training cover that passes the feature's splits, and o is 1
if the explained sample passes them. The products are polynomials in t, so Gauss-Legendre quadrature is exact. Leaves
share the products of their ancestors, so the cost is linear in the number of tree nodes.
"""

import numpy as np

from polyomic.predictor.node import compute_gauss_legendre

#: In pairs of a sample and a tree node. It bounds the size of the temporary arrays.
_SHAP_CHUNK_SIZE = 2_000_000


class TreeExplainer:
    """SHAP values of a tree ensemble. The parameters are the arrays of a `TreeEnsembleNode`.

    The attributes list the tree nodes breadth first, and describe the edge that leads to each. Most have a sentinel
    as their last entry, so that the index -1, for no parent or ancestor, is valid.
    """

    def __init__(
        self,
        roots: np.ndarray,
        feature: np.ndarray,
        threshold: np.ndarray,
        children: np.ndarray,
        value: np.ndarray,
        cover: np.ndarray,
    ) -> None:
        self.chunk_size = max(1, _SHAP_CHUNK_SIZE // len(feature))
        nodes, self.parent, self.level_slices = _sort_breadth_first(roots, children)
        parent_nodes = nodes[self.parent[:-1]]
        self.feature = np.where(self.parent < 0, -1, feature[nodes[self.parent]])
        self.threshold = threshold[parent_nodes]
        self.is_right_child = children[parent_nodes, 1] == nodes
        self.leaf_value = value[nodes] * (children[nodes, 0] == nodes)[:, None]
        self.same_feature_ancestor = _find_same_feature_ancestors(self.parent, self.feature)
        self.cover_fraction = np.ones(len(self.parent), dtype=np.float32)
        for level in self.level_slices[1:]:
            edge_fraction = cover[nodes[level]] / cover[parent_nodes[level]]
            self.cover_fraction[level] = edge_fraction * self.cover_fraction[self.same_feature_ancestor[level]]

    def compute_shap_values(self, features: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Return SHAP values with the shape of `features`, for the outputs weighted by `direction`.

        A row sums to the sample's weighted output, minus the cover-weighted training mean of it.
        """
        chunks = [slice(start, start + self.chunk_size) for start in range(0, len(features), self.chunk_size)]
        return np.vstack([self._explain_chunk(features[chunk], direction[chunk]) for chunk in chunks])

    def _explain_chunk(self, features: np.ndarray, direction: np.ndarray) -> np.ndarray:
        leaf_values = (self.leaf_value @ direction.T).astype(np.float32)
        # These are o and z of the module's docstring.
        one_fraction = self._find_passed_edges(features).astype(np.float32)
        zero_fraction = self.cover_fraction[:, None]
        repeated_edges = np.flatnonzero(self.same_feature_ancestor >= 0)
        ancestor_edges = self.same_feature_ancestor[repeated_edges]
        contributions = np.zeros_like(one_fraction)
        for t, weight in compute_gauss_legendre(len(self.level_slices) // 2 + 1):
            product = zero_fraction * (1 - t) + one_fraction * t
            effect = (one_fraction - zero_fraction) / product
            # A later split on a feature supersedes the earlier one.
            effect[repeated_edges] -= effect[ancestor_edges]
            product[repeated_edges] /= product[ancestor_edges]
            # Multiply the factors down each path, then sum the leaves' terms up each subtree.
            for level in self.level_slices[1:]:
                product[level] *= product[self.parent[level]]
            product[:-1] *= leaf_values
            for level in reversed(self.level_slices[1:]):
                product[self.parent[level][::2]] = product[level][::2] + product[level][1::2]
            contributions += weight * product * effect
        edges = np.flatnonzero(self.feature >= 0)
        # Not a sparse product, since scipy.sparse takes longer to import than one sample takes to explain.
        n_samples = len(features)
        cells = self.feature[edges, None] * n_samples + np.arange(n_samples)
        return np.bincount(cells.ravel(), contributions[edges].ravel(), features.size).reshape(-1, n_samples).T

    def _find_passed_edges(self, features: np.ndarray) -> np.ndarray:
        """Return whether each sample passes each edge and all earlier ones on its feature: (n_edges, n_samples)."""
        is_passed = np.ones((len(self.parent), len(features)), dtype=bool)
        columns = np.ascontiguousarray(features.T)
        for level in self.level_slices[1:]:
            goes_right = columns[self.feature[level]] > self.threshold[level, None]
            takes_edge = goes_right == self.is_right_child[level, None]
            is_passed[level] = takes_edge & is_passed[self.same_feature_ancestor[level]]
        return is_passed


def _sort_breadth_first(roots: np.ndarray, children: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[slice]]:
    """Return the tree nodes level by level, their parents' indices in that order (and a sentinel), and the levels."""
    levels = [roots]
    parents = [np.full(len(roots), -1)]
    level_slices = [slice(0, len(roots))]
    while len(splits := np.flatnonzero(children[levels[-1], 0] != levels[-1])):
        previous = level_slices[-1]
        levels.append(children[levels[-1][splits]].ravel())
        parents.append(np.repeat(previous.start + splits, 2))
        level_slices.append(slice(previous.stop, previous.stop + 2 * len(splits)))
    return np.concatenate(levels), np.concatenate([*parents, np.array([-1])]), level_slices


def _find_same_feature_ancestors(parent: np.ndarray, feature: np.ndarray) -> np.ndarray:
    """Return for each edge the nearest earlier edge on its path that splits on the same feature, or -1."""
    ancestors = parent.copy()
    while len(unresolved := np.flatnonzero((ancestors >= 0) & (feature[ancestors] != feature))):
        ancestors[unresolved] = parent[ancestors[unresolved]]
    return ancestors

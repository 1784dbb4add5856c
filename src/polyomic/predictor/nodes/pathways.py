"""The node that computes gene-set scores from a view's standardised features."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import scipy

from polyomic.predictor.node import Node, NodeOutputs, node_dataclass

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: Members that cancel exactly leave only rounding errors, which this floor keeps from being scaled up.
_MIN_SCORE_VARIANCE = 1e-6


@node_dataclass
class PathwayNode(Node):
    """Each gene set's weighted mean of its standardised members, scaled to a variance of 1 in training.

    A value of exactly 0, as preprocessing imputes it, is missing. The other members' sum is then divided by
    `1 - reliability * missing weight`. That is the best linear predictor of the complete mean if members are equally
    correlated: their own mean in a coherent set, and mean imputation in a set of independent genes.

    Attributions end at this node, so it has no gradient.
    """

    view: str
    #: The names of the gene sets, which are the output columns.
    features: pd.Index
    #: For each pair of a set and a member: the set's index, the member's column in the source, and its weight. The
    #: weights of a set sum to 1.
    set_indices: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    #: Each set's Cronbach's alpha (Cronbach, 1951) within [0, 1], and the inverse standard deviation of its mean.
    reliability: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, view: str, set_names: list[str], weights: csr_array, values: np.ndarray) -> Self:
        """Fit a node without a source to standardised `values`, given `weights` of shape (n_sets, n_features)."""
        pairs = weights.tocoo()
        pairs.sum_duplicates()
        squared_weights = weights.power(2)
        n_effective_members = 1 / squared_weights.sum(axis=1)
        independent_variance = squared_weights @ np.mean(np.square(values), axis=0, dtype=float)
        variance = np.maximum(np.mean(np.square(weights @ values.T), axis=1, dtype=float), _MIN_SCORE_VARIANCE)
        alpha = (1 - independent_variance / variance) * n_effective_members / np.maximum(n_effective_members - 1, 1e-3)
        unscaled = cls(
            sources=(),
            view=view,
            features=pd.Index(set_names, dtype=object),
            set_indices=pairs.row,
            columns=pairs.col,
            weights=pairs.data.astype(np.float32),
            reliability=alpha.clip(0, 1).astype(np.float32),
            scale=np.ones(len(set_names), np.float32),
        )
        score_variance = unscaled.compute_scores(values).var(axis=0, dtype=float)
        return replace(unscaled, scale=(np.maximum(score_variance, _MIN_SCORE_VARIANCE) ** -0.5).astype(np.float32))

    @property
    def n_columns(self) -> int:
        return len(self.features)

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        return self.compute_scores(tables[0].values)

    def compute_scores(self, values: np.ndarray) -> np.ndarray:
        """Return the scores of standardised `values`, of shape (n_samples, n_sets). Without any member it is 0."""
        missing_weight = 1 - self.compute_coverage(values)
        return self._average_members(values) * self.scale / np.maximum(1 - self.reliability * missing_weight, 1e-6)

    def compute_observed_scores(self, values: np.ndarray) -> np.ndarray:
        """Return the result of `compute_scores`, with NaN where a sample has no member of a set."""
        return np.where(self.compute_coverage(values) > 0, self.compute_scores(values), np.nan)

    def compute_coverage(self, values: np.ndarray) -> np.ndarray:
        """Return the fraction of each set's weight that each sample has values for, of shape (n_samples, n_sets)."""
        is_observed = values != 0
        if is_observed.all():
            return np.ones((len(values), self.n_columns), np.float32)
        return self._average_members(is_observed.astype(np.float32))

    def distribute_to_sources(self, attributions: np.ndarray) -> list[np.ndarray]:
        """Divide each set's attribution among its members, in proportion to their weights."""
        return [attributions @ self._build_weight_matrix(self.sources[0].n_columns)]

    def validate_fields(self) -> None:
        if len(self.sources) != 1 or {self.reliability.shape, self.scale.shape} != {(self.n_columns,)}:
            raise ValueError(f"the arrays of the gene sets of view {self.view!r} do not match their names")

    def _average_members(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self._build_weight_matrix(values.shape[1]) @ values.T).T)

    def _build_weight_matrix(self, n_features: int) -> csr_array:
        return scipy.sparse.csr_array((self.weights, (self.set_indices, self.columns)), (self.n_columns, n_features))

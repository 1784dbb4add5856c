"""The design matrix of the linear model of a feature: named terms, nuisance columns, subjects and contrast vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from polyomic.stats.contrasts import list_contrasts
from polyomic.stats.design import Design, compute_orthonormal_basis

#: A subject with more samples enters as the means below and above its mean outcome. Otherwise slopes that differ
#: between subjects would count as evidence once for each sample.
_MAX_UNAVERAGED_VISITS = 3
#: A number is winsorised this many interquartile ranges beyond its quartiles, which is 2 SD of a normal distribution.
_FENCE_WIDTH = 1


@dataclass(frozen=True, eq=False)
class LinearDesign:
    """A linear model with a row for each cell, which is the mean of one subject's replicates."""

    #: The cell of each sample, or -1 for a sample that is left out.
    cells: np.ndarray
    #: Cells × named terms.
    terms: pd.DataFrame
    #: Cells × orthogonal columns to adjust for.
    nuisance: np.ndarray
    #: Each cell's subject if subjects are fixed effects. Otherwise all are 0, for one intercept.
    blocks: np.ndarray
    #: Named contrasts × named terms.
    contrasts: pd.DataFrame
    #: Whether the terms are classes, of which a contrast pools those with negative coefficients by their sizes.
    pools_classes: bool = False

    @classmethod
    def from_samples(
        cls,
        terms: pd.DataFrame,
        contrasts: pd.DataFrame,
        nuisance: np.ndarray,
        groups: np.ndarray,
        conditions: np.ndarray | None,
        *,
        pools_classes: bool = False,
    ) -> LinearDesign:
        """Average `terms` and `nuisance`, which have a row for each sample. A sample with a NaN term is left out.

        With `conditions`, an integer code for each sample, the subjects `groups` are fixed effects and a cell is a
        subject in one condition. With None, a cell is a subject.
        """
        is_included = terms.notna().all(axis=1).to_numpy()
        keys = np.column_stack([groups, groups if conditions is None else conditions])
        cell_keys, included_cells = np.unique(keys[is_included], axis=0, return_inverse=True)
        cells = np.full(len(groups), -1)
        cells[is_included] = included_cells
        indicators = _build_indicators(cells)
        sizes = indicators.sum(axis=1)[:, None]
        cell_nuisance = indicators @ nuisance / sizes
        basis = compute_orthonormal_basis(cell_nuisance - cell_nuisance.mean(axis=0))
        subjects = np.unique(cell_keys[:, 0], return_inverse=True)[1]
        return cls(
            cells,
            pd.DataFrame(indicators @ terms.to_numpy(float) / sizes, columns=terms.columns),
            basis * np.sqrt(len(basis)),
            np.zeros_like(subjects) if conditions is None else subjects,
            contrasts,
            pools_classes,
        )

    @classmethod
    def from_outcome(cls, design: Design, nuisance: np.ndarray) -> LinearDesign:
        """Return the model of the classes or the number of `design`, with the contrasts of `list_contrasts`."""
        task = design.task
        contrasts = list_contrasts(task)
        identity = np.eye(task.n_outputs)
        vectors = []
        for contrast in contrasts:
            positive = identity[contrast.output]
            vectors.append(positive - (1 - positive if contrast.reference is None else identity[contrast.reference]))
        terms = build_outcome_terms(design)
        if not task.is_categorical:
            # One extreme outcome would turn an outlier of its sample into a marker.
            lower, upper = np.quantile(terms, [0.25, 0.75])
            if lower < upper:
                terms = terms.clip(lower - _FENCE_WIDTH * (upper - lower), upper + _FENCE_WIDTH * (upper - lower))
        return cls.from_samples(
            terms,
            pd.DataFrame(vectors, [contrast.name for contrast in contrasts], terms.columns),
            nuisance,
            design.groups,
            encode_outcome_conditions(design) if design.is_paired else None,
            pools_classes=task.has_class_scores,
        )

    @cached_property
    def matrix(self) -> np.ndarray:
        """The terms followed by the nuisance columns, without intercepts."""
        return np.hstack([self.terms.to_numpy(), self.nuisance])

    @cached_property
    def block_indicators(self) -> scipy.sparse.csr_array:
        """The membership matrix, of shape (n_blocks, n_cells)."""
        return _build_indicators(self.blocks)

    @property
    def is_paired(self) -> bool:
        """Whether subjects are fixed effects."""
        return bool(self.blocks.any())

    @cached_property
    def group_sizes(self) -> np.ndarray:
        """The number of cells of each indicator term that has any. A numeric term counts as two halves."""
        terms = self.terms.loc[:, self.terms.any()]
        if np.allclose(terms.sum(axis=1), 1) and (terms >= 0).all(axis=None):
            return terms.sum().to_numpy()
        return np.array([(terms != 0).sum().min() / 2] * 2)

    def average_replicates(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the mean of `values` (samples × features) in each cell, ignoring NaN and weights of 0."""
        is_observed = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
        if self._has_replicates:
            precisions = is_observed.astype(np.float32) if weights is None else is_observed * weights
            totals = self.sum_replicates(precisions)
            return self.sum_replicates(np.where(is_observed, values, 0) * precisions) / np.where(totals, totals, np.nan)
        return self.sum_replicates(values if weights is None else np.where(is_observed, values, np.nan))

    def sum_replicates(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of `values` (samples × features) in each cell."""
        return self._cell_indicators @ values

    @cached_property
    def _cell_indicators(self) -> scipy.sparse.csr_array:
        return _build_indicators(self.cells)

    @property
    def _has_replicates(self) -> bool:
        return bool((self.cells >= 0).sum() > len(self.blocks))


def build_outcome_terms(design: Design) -> pd.DataFrame:
    """Return samples × named terms: an indicator of each class, the level's number, or the standardised number."""
    task = design.task
    return pd.DataFrame(design.target, columns=[str(label) for label in getattr(task, "classes", ["outcome"])])


def encode_outcome_conditions(design: Design) -> np.ndarray:
    """Return a code for each sample's outcome, which is equal for the replicates of one subject."""
    if design.task.has_class_scores:
        return design.target.argmax(axis=1)
    return encode_numeric_conditions(design.target[:, 0], design.groups)


def encode_numeric_conditions(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the rank of each of `values` within its subject, or its side of the mean if the subject has many."""
    by_subject = pd.Series(values).groupby(groups)
    has_few_values = by_subject.transform("nunique") <= _MAX_UNAVERAGED_VISITS
    return np.where(has_few_values, by_subject.rank("dense").fillna(0), values > by_subject.transform("mean")).astype(
        int
    )


def _build_indicators(codes: np.ndarray) -> scipy.sparse.csr_array:
    """Return the matrix of shape (n_codes, len(codes)) that sums by code, ignoring the code -1."""
    indices = np.flatnonzero(codes >= 0)
    entries = np.ones(len(indices), np.float32), (codes[indices], indices)
    return scipy.sparse.csr_array(entries, shape=(codes.max() + 1, len(codes)))

"""Consensus matrices (Monti et al. 2003): how often two samples share a cluster when the cohort is resampled."""

import numpy as np
import pandas as pd

from polyomic.data.identifiers import MIN_CELL_SIZE

#: A pair is ambiguous if its consensus lies strictly between these: the usual bounds of the proportion of ambiguous
#: clustering (PAC).
_AMBIGUOUS_CONSENSUS = (0.1, 0.9)
#: About as many blocks as a panel of the report can resolve.
_TARGET_BLOCK_COUNT = 40


def compute_consensus_matrix(resampled_labels: np.ndarray) -> np.ndarray:
    """Return for each pair of samples the fraction of the resamples with both in which they share a cluster.

    `resampled_labels` is resamples × samples, with -1 for a sample that was left out. The diagonal is NaN.
    """
    clusters = np.arange(resampled_labels.max() + 1)
    membership = (
        (resampled_labels[:, None] == clusters[:, None]).reshape(-1, resampled_labels.shape[1]).astype(np.float32)
    )
    is_sampled = (resampled_labels >= 0).astype(np.float32)
    with np.errstate(invalid="ignore"):
        consensus = membership.T @ membership / (is_sampled.T @ is_sampled)
    np.fill_diagonal(consensus, np.nan)
    return consensus


def compute_ambiguous_proportion(consensus: np.ndarray) -> float:
    """Return the PAC, which is 0 if every pair of samples is nearly always together or nearly always apart."""
    low, high = _AMBIGUOUS_CONSENSUS
    return float(np.count_nonzero((consensus > low) & (consensus < high)) / np.count_nonzero(~np.isnan(consensus)))


def average_consensus_blocks(consensus: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """Return the mean consensus between blocks of at least `MIN_CELL_SIZE` samples, so that none is one patient's.

    A block lies within one subtype of `labels`, whose samples are sorted by their mean consensus with the others in it.
    The columns are `subtype`, `n_samples`, and `block_1` and so on. A subtype that is too small has missing values.
    """
    is_observed = ~np.isnan(consensus)
    consensus = np.nan_to_num(consensus)
    block_size = max(MIN_CELL_SIZE, len(labels) // _TARGET_BLOCK_COUNT)
    blocks = []
    for subtype in np.unique(labels[labels > 0]):
        members = np.flatnonzero(labels == subtype)
        members = members[np.argsort(-consensus[np.ix_(members, members)].sum(axis=1), kind="stable")]
        blocks += np.array_split(members, max(1, len(members) // block_size))
    sizes = np.array([len(block) for block in blocks], dtype=int)
    indicators = np.zeros((len(blocks), len(labels)), np.float32)
    for row, block in zip(indicators, blocks, strict=True):
        row[block] = len(block) >= MIN_CELL_SIZE
    with np.errstate(invalid="ignore"):
        means = indicators @ consensus @ indicators.T / (indicators @ is_observed @ indicators.T)
    table = pd.DataFrame(means.astype(float).round(3), columns=[f"block_{index + 1}" for index in range(len(blocks))])
    descriptions = pd.DataFrame({"subtype": labels[[block[0] for block in blocks]], "n_samples": sizes})
    return pd.concat([descriptions, table], axis=1)

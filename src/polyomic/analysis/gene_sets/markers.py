"""Pathway markers: gene-set scores, put through the tests, adjustments and readings of single features.

The test is self-contained. It asks whether a set's score is associated with the outcome, and not, as enrichment does,
whether its genes are more so than other genes.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from polyomic.analysis.gene_sets.enrichment import build_score_tester, list_bias_corrections
from polyomic.analysis.markers.detection import compute_detected_means
from polyomic.analysis.markers.readings import Readings, Testers, _Reading
from polyomic.analysis.markers.table import build_marker_table
from polyomic.analysis.markers.view_tests import ViewTester
from polyomic.data.view import View
from polyomic.predictor.nodes.pathways import PathwayNode
from polyomic.stats.gene_sets import ViewGeneSets


class _CorrectedReading(NamedTuple):
    """A reading in which one bias of the views is corrected as well."""

    columns: tuple[str, ...]
    normalise: bool
    bias: str


@dataclass(frozen=True, eq=False)
class PathwayReadings(Readings):
    """The tests of gene-set scores under each of `feature_readings`.

    A small bias from depth or dropout in each feature accumulates over a set, so each of its corrections is one more
    reading. A set that fails it depends on the normalisation.
    """

    feature_readings: Readings
    #: The sets of each view that has any, matched to the features of its tester.
    view_sets: Mapping[str, ViewGeneSets]

    @classmethod
    def from_feature_readings(cls, readings: Readings, view_sets: Mapping[str, ViewGeneSets]) -> Self:
        arguments = {name: getattr(readings, name) for name in Readings.__dataclass_fields__}
        return cls(**arguments, feature_readings=readings, view_sets=view_sets)

    def build_marker_table(self, tests: pd.DataFrame) -> pd.DataFrame:
        """Return the table `pathway_markers` for the `tests` of `compute_association_tests`."""
        views = {}
        for name, tester in self.primary.items():
            scores = tester.normalised_view
            values = np.zeros((len(self.cohort), len(scores.features)), np.float32)
            values[tester.present_mask] = np.nan_to_num(scores.values)
            views[name] = View(values, scores.features, tester.present_mask)
        data = replace(self.data, views=views)  # pyrefly: ignore[bad-specialization]
        table, _ = build_marker_table(self.primary, data, None, self.workers, tests=tests)
        sizes = {name: pd.Series(sets.membership.sum(axis=1), sets.set_names) for name, sets in self.view_sets.items()}
        table.insert(0, "n_genes", pd.concat(sizes).astype(int))
        return table.drop(columns="detected").reset_index(names=["view", "gene_set"])

    def compute_group_means(self, labels: np.ndarray) -> pd.DataFrame:
        """Return the table `pathway_means`: the primary reading's mean scores, given each sample's outcome group."""
        means = {
            name: pd.DataFrame(tester.normalised_view.values, columns=tester.normalised_view.features, dtype=float)
            .groupby(labels[tester.present_mask])
            .mean()
            .unstack()
            for name, tester in self.primary.items()
        }
        return pd.concat(means, names=["view", "gene_set", "group"]).reset_index().rename(columns={0: "mean"})

    @cached_property
    def _testers(self) -> dict[_Reading | _CorrectedReading, Testers]:  # pyrefly: ignore[bad-override]
        testers: dict[_Reading | _CorrectedReading, Testers] = {}
        for reading, feature_testers in self.feature_readings._testers.items():
            testers[reading] = uncorrected = self._score_views(feature_testers)
            for name in uncorrected:
                for bias, z_scores in self._iter_corrected_z_scores(feature_testers[name]):
                    corrected = testers.setdefault(_CorrectedReading(*reading, bias), dict(uncorrected))
                    corrected[name] = self._score_view(name, feature_testers[name], z_scores)
        return testers

    @cached_property
    def _undecided_views(self) -> list[str]:
        has_corrections = len(self._testers) > len(self.feature_readings._testers)
        return list(self.view_sets) if has_corrections else self.feature_readings._undecided_views

    def _build_testers(self, reading: _Reading, view_names: Sequence[str] | None = None) -> Testers:
        return self._score_views(self.feature_readings._build_testers(reading, view_names))

    def _score_views(self, testers: Testers) -> Testers:
        return {
            name: self._score_view(name, tester, self._standardise_view(tester, np.asarray))
            for name, tester in testers.items()
            if name in self.view_sets
        }

    def _score_view(self, name: str, tester: ViewTester, z_scores: np.ndarray) -> ViewTester:
        view_sets = self.view_sets[name]
        node = PathwayNode.fit(name, view_sets.set_names, view_sets.set_feature_weights, z_scores)
        return build_score_tester(tester, node.compute_observed_scores(z_scores), node.features)

    def _iter_corrected_z_scores(self, tester: ViewTester) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the name of each correction that a biased view needs, and its standardised values after that."""
        corrections = list_bias_corrections(tester)
        for bias, correct in corrections.items():
            yield bias, self._standardise_view(tester, correct)
        if corrections:
            abundances = compute_detected_means(tester.normalised_view.values)
            yield "shared shift", _remove_shared_shift(self._standardise_view(tester, np.asarray), abundances)

    def _standardise_view(self, tester: ViewTester, correct: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return samples × features: the normalised values after `correct`, standardised and clipped as for models."""
        view, clip = tester.normalised_view, self.data.preprocessor.clip
        z_scores = np.empty(view.values.shape, np.float32)
        for columns in tester.split_columns(np.arange(len(view.features))):
            chunk = replace(view, values=correct(view.values[:, columns]))
            z_scores[:, columns] = _standardise(chunk.impute_undetected(np.arange(len(columns)))).clip(-clip, clip)
        return z_scores


def _remove_shared_shift(z_scores: np.ndarray, abundances: np.ndarray) -> np.ndarray:
    """Subtract from each row of `z_scores` its linear trend in the rank of `abundances`. A missing value stays 0.

    The error of a size factor shifts all of a sample's features, and low depth shifts the rare ones most. Adjusting
    for the estimated depth removes neither, since that estimate has the same error.
    """
    ranks = pd.Series(abundances).rank(pct=True).to_numpy(np.float32)
    basis = np.column_stack([np.ones_like(ranks), ranks])
    return np.where(z_scores == 0, 0, z_scores - z_scores @ np.linalg.pinv(basis).T @ basis.T)


def _standardise(values: np.ndarray) -> np.ndarray:
    """Return columns with a mean of 0 and a variance of 1, and with 0 for missing values and in constant columns."""
    is_observed = ~np.isnan(values)
    n_observed = np.maximum(is_observed.sum(axis=0), 1)
    centred = np.where(is_observed, values - np.nansum(values, axis=0, dtype=float) / n_observed, 0).astype(np.float32)
    sd = np.sqrt(np.einsum("ij,ij->j", centred, centred) / n_observed).astype(np.float32)
    is_variable = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    return np.divide(centred, sd, out=np.zeros_like(centred), where=is_variable)

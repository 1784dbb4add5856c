"""Association tests under every reading of the undecided assumptions. A claim has to hold under all of them.

There are up to four readings: without and with the undecided columns, and without and with the undecided size factors.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from polyomic.analysis.gene_sets.enrichment import compute_gene_set_enrichment
from polyomic.analysis.markers.association import compute_association_tests, compute_marker_q_values, select_markers
from polyomic.analysis.markers.contrasts import build_contrast_table, compute_contrast_z_scores, list_contrast_tests
from polyomic.analysis.markers.view_tests import PreparedData, ViewTester, build_view_testers
from polyomic.analysis.normalisation_choice import NormalisationChoice
from polyomic.analysis.qc.confounders import Confounder
from polyomic.data.cohort import Cohort
from polyomic.findings.assumptions import DEPENDENCY_SEPARATOR, NORMALISATION
from polyomic.parallel import WorkerPool
from polyomic.stats.gene_sets import GeneSets
from polyomic.stats.multitest import compute_q_values

type Testers = dict[str, ViewTester]

#: A heuristic. Any column that is associated with the outcome moves a p-value somewhat, by using up its variance.
_MIN_RELATIVE_P_SHIFT = 0.75


class _Reading(NamedTuple):
    #: The undecided columns and detection rates that are adjusted for.
    columns: tuple[str, ...] = ()
    #: Whether the undecided size factors are removed.
    normalise: bool = False


@dataclass(frozen=True, eq=False)
class Readings:
    """The tests of `cohort`, whose preprocessed form is `data`, given the data check's findings."""

    cohort: Cohort
    data: PreparedData
    confounders: Sequence[Confounder]
    normalisation: Mapping[str, NormalisationChoice]
    workers: WorkerPool

    @property
    def primary(self) -> Testers:
        """The reading that is closest to the files. Effect sizes and figures come from it."""
        return self._testers[_Reading()]

    @property
    def all_testers(self) -> list[Testers]:
        """The testers of each reading, starting with `primary`."""
        return list(self._testers.values())

    def compute_association_tests(self) -> pd.DataFrame:
        """Return the primary reading's tests, with the largest p-value over the readings, and with `depends_on`.

        The false discovery rate is controlled over those p-values (an intersection-union test). The mere intersection
        of the readings' lists would keep the lenient threshold of a long list for the few features that remain.
        """
        tests = {
            reading: compute_association_tests(testers, self.workers) for reading, testers in self._testers.items()
        }
        primary = tests[_Reading()]
        tests = {reading: table.reindex(primary.index) for reading, table in tests.items()}
        # With several classes, each reading's direction is that of its strongest contrast, and those may differ.
        is_reversed = {
            reading: (table["contrast"] == primary["contrast"]) & (table["effect"] * primary["effect"] < 0)
            for reading, table in tests.items()
        }
        merged = _take_largest_p_value(primary, [table.mask(is_reversed[key], axis=0) for key, table in tests.items()])
        merged["q_value"] = compute_marker_q_values(merged["p_value"])
        calls = pd.concat([table["is_marker"].eq(True) for table in tests.values()], axis=1)
        is_marker = calls.all(axis=1) & select_markers(merged)
        is_withheld = calls.any(axis=1) & ~is_marker
        depends_on = self._name_dependencies(tests, primary.index[is_withheld])
        return merged.assign(is_marker=is_marker, depends_on=depends_on.reindex(primary.index))

    def build_contrast_table(self, interaction: pd.Series | None = None) -> pd.DataFrame:
        """Return the primary reading's contrasts, with the largest p-value over the readings."""
        table = build_contrast_table(self.primary, self.workers, interaction)
        if len(self._testers) == 1:
            return table
        table = table.set_index(["view", "feature", "contrast"])
        tests = [list_contrast_tests(testers, self.workers, interaction) for testers in self.all_testers]
        merged = table.assign(p_value=_merge_by_direction(tests)["p_value"])
        merged["q_value"] = merged.groupby("contrast")["p_value"].transform(compute_marker_q_values)
        merged = merged.reset_index()
        contrast_order = pd.factorize(merged["contrast"])[0]
        return merged.iloc[np.lexsort((merged["p_value"], contrast_order))].reset_index(drop=True)

    def compute_gene_set_enrichment(self, gene_sets: GeneSets, interaction: pd.Series | None = None) -> pd.DataFrame:
        """Return the primary reading's enrichment, with the largest p-value over the readings."""
        tables = [
            compute_gene_set_enrichment(
                testers, compute_contrast_z_scores(testers, self.workers, interaction), gene_sets, interaction
            )
            for testers in self._testers.values()
        ]
        if len(tables) == 1:
            return tables[0]
        merged = _merge_by_direction([table.set_index(["view", "gene_set", "contrast"]) for table in tables])
        merged["q_value"] = compute_q_values(merged["p_value"])
        return merged.reset_index().sort_values("p_value", kind="stable", ignore_index=True)[tables[0].columns]

    @cached_property
    def _undecided_columns(self) -> tuple[str, ...]:
        return tuple(
            confounder.name for confounder in self.confounders if confounder.is_undecided and not confounder.is_depth
        )

    @cached_property
    def _undecided_views(self) -> list[str]:
        return [name for name, choice in self.normalisation.items() if choice.is_undecided]

    @cached_property
    def _testers(self) -> dict[_Reading, Testers]:
        """The testers of each reading, starting with the primary one."""
        testers: dict[_Reading, Testers] = {}
        for columns in dict.fromkeys([(), self._undecided_columns]):
            testers[_Reading(columns)] = as_given = self._build_testers(_Reading(columns))
            if self._undecided_views:
                reading = _Reading(columns, normalise=True)
                testers[reading] = as_given | self._build_testers(reading, self._undecided_views)
        return testers

    def _build_testers(self, reading: _Reading, view_names: Sequence[str] | None = None) -> Testers:
        confounders = [
            confounder
            for confounder in self.confounders
            if not confounder.is_undecided
            or (reading.normalise if confounder.is_depth else confounder.name in reading.columns)
        ]
        pipelines = {
            name: replace(pipeline, normalise=reading.normalise if choice.is_undecided else choice.normalise)
            if (choice := self.normalisation.get(name)) and choice.is_applicable
            else pipeline
            for name, pipeline in self.data.preprocessor.build_pipelines(self.cohort).items()
            if view_names is None or name in view_names
        }
        return build_view_testers(self.cohort, self.data, confounders, pipelines=pipelines)

    def _name_dependencies(self, tests: Mapping[_Reading, pd.DataFrame], features: pd.Index) -> pd.Series:
        """Return, for each of `features`, the choices whose change alone changes its call."""
        calls = {
            reading: (table["is_marker"].eq(True) * np.sign(table["effect"]).fillna(0)).loc[features]
            for reading, table in tests.items()
        }
        is_decisive = pd.DataFrame(False, features, [NORMALISATION, *self._undecided_columns])
        depends_on_columns = pd.Series(False, features)
        for first, second in product(calls, repeat=2):
            if first.columns == second.columns:
                is_decisive[NORMALISATION] |= calls[first] != calls[second]
            elif first.normalise == second.normalise:
                depends_on_columns |= calls[first] != calls[second]
        # The rest pass under each reading, and fall short only of the stricter threshold that both together have.
        is_marginal = ~(is_decisive[NORMALISATION] | depends_on_columns)
        if self._undecided_views:
            is_decisive[NORMALISATION] |= is_marginal
        else:
            depends_on_columns |= is_marginal
        if depends_on_columns.any():
            columns = self._find_decisive_columns(tests[_Reading()], features[depends_on_columns])
            is_decisive.loc[depends_on_columns, columns.columns] = columns
        names = [DEPENDENCY_SEPARATOR.join(is_decisive.columns[row]) for row in is_decisive.to_numpy()]
        return pd.Series(names, features, dtype="str")

    def _find_decisive_columns(self, primary_tests: pd.DataFrame, features: pd.Index) -> pd.DataFrame:
        """Return features × undecided columns: those whose adjustment alone moves the p-value most.

        A column counts if it moves the log p-value nearly as far as any other.
        """
        if len(self._undecided_columns) == 1:
            return pd.DataFrame(True, features, list(self._undecided_columns))
        shifts = {}
        for name in self._undecided_columns:
            testers = self._build_testers(_Reading((name,)), features.unique("view").tolist())
            tests = compute_association_tests(testers, self.workers, cast(pd.MultiIndex, features))
            p_values = pd.concat([table["p_value"].reindex(features) for table in (primary_tests, tests)], axis=1)
            shifts[name] = np.ptp(np.log(p_values.fillna(1).clip(lower=1e-300).to_numpy()), axis=1)
        table = pd.DataFrame(shifts, features)
        return table.ge(_MIN_RELATIVE_P_SHIFT * table.max(axis=1), axis=0)


def withhold_markers(tests: pd.DataFrame, confounders: Sequence[Confounder]) -> pd.DataFrame:
    """Return `tests` without any marker, for a study whose verdict is confounded by the significant `confounders`."""
    names = [
        NORMALISATION if confounder.is_undecided and confounder.is_depth else confounder.name
        for confounder in confounders
        if confounder.is_significant
    ]
    if not names:  # the folds split subjects, which does not affect the markers
        return tests
    depends_on = tests["depends_on"].mask(tests["is_marker"], DEPENDENCY_SEPARATOR.join(dict.fromkeys(names)))
    return tests.assign(is_marker=False, depends_on=depends_on)


def _merge_by_direction(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Apply `_take_largest_p_value` to the first of `tables`, with no test where another's `direction` differs."""
    primary = tables[0]
    aligned = [table.reindex(primary.index) for table in tables]
    return _take_largest_p_value(
        primary, [table.where(table["direction"] == primary["direction"], axis=0) for table in aligned[1:]]
    )


def _take_largest_p_value(primary: pd.DataFrame, others: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Return `primary` with the largest p-value of each row. A test that one of `others` lacks counts as 1."""
    p_values = [primary["p_value"], *(table["p_value"].fillna(1) for table in others)]
    return primary.assign(p_value=np.max(p_values, axis=0))

"""The search for markers, which a study and `find_markers` share: tests, contrasts, gene sets, pairs and summaries."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from polyomic.analysis.markers.moderator import Moderator
from polyomic.analysis.markers.power import estimate_detectable_effects
from polyomic.analysis.markers.prepared_data import PreparedData, prepare_marker_data
from polyomic.analysis.markers.readings import Readings, withhold_markers
from polyomic.analysis.markers.summaries import build_outcome_group_masks, summarise_features
from polyomic.analysis.markers.survival import (
    compare_outcome_groups,
    compute_marker_survival_curves,
    estimate_marker_hazard_ratios,
)
from polyomic.analysis.markers.table import add_feature_details, rank_features
from polyomic.analysis.markers.view_tests import ViewTester, compute_standardised_marker_values
from polyomic.data.arms import order_arms
from polyomic.data.cohort import Cohort
from polyomic.data.covariates import read_covariate
from polyomic.data.identifiers import MIN_GROUP_SIZE, get_subject_codes, is_identifier
from polyomic.data.outcome import read_outcome
from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.findings.assumptions import clear_inconsequential_assumptions
from polyomic.findings.study import Check
from polyomic.formatting import format_count
from polyomic.io.annotations import read_feature_annotation, read_gene_sets, read_mirna_targets
from polyomic.messages import Setting
from polyomic.notes import Note
from polyomic.parallel import WorkerPool
from polyomic.stats.contrasts import MAX_PAIRWISE_CLASSES
from polyomic.stats.gene_sets import GeneAnnotations, GeneSets, parse_gene_identifiers
from polyomic.stats.tasks import make_task
from polyomic.study.config import MarkerConfig
from polyomic.study.integration import integrate_views
from polyomic.study.pathways import search_pathway_markers
from polyomic.study.setup import CheckedStudy

#: A variance needs two independent units.
_MIN_GROUPS_PER_STRATUM = 2
#: Limits on the rows of `prognosis`, and on the markers and samples in `marker_values` and `marker_curves`. They keep
#: the tables and figures readable, and do not affect which features are markers.
_MAX_TESTED_MARKERS = 100
_MAX_PLOTTED_MARKERS = 20
_MAX_SURVIVAL_CURVE_MARKERS = 6
_MAX_PLOTTED_SAMPLES = 4000


class MarkerSearch(NamedTuple):
    """The result of `search_markers`."""

    tables: dict[str, pd.DataFrame]
    #: The table `markers`, indexed by (view, feature).
    markers: pd.DataFrame
    #: The data check, in which an undecided assumption changes the result only if a feature depends on it.
    check: Check
    #: None unless there are gene sets or annotations.
    gene_sets: GeneSets | None


def read_gene_annotations(config: MarkerConfig, cohort: Cohort) -> tuple[GeneAnnotations, dict[str, pd.Series]]:
    """Read the gene sets, feature annotations and miRNA targets.

    Returns
    -------
    annotations : GeneAnnotations
    promoters : dict of Series
        The gene of each promoter probe, for the views whose annotation is an array manifest. Preprocessing aggregates
        their features to genes.
    """
    genes_by_view: dict[str, pd.Series] = {}
    promoters: dict[str, pd.Series] = {}
    for view_name, path in config.annotations.items():
        if view_name not in cohort.views:
            raise make_unknown_name_error(
                "An annotation is given for the unknown view", view_name, cohort.views, setting="annotations"
            )
        identifiers = _collect_identifiers(cohort.views[view_name].features)
        genes, is_manifest = read_feature_annotation(path, partial(_count_matching_identifiers, identifiers))
        if is_manifest:
            promoters[view_name] = genes
        else:
            genes_by_view[view_name] = genes
    gene_sets = {name: genes for path in config.gene_sets for name, genes in read_gene_sets(path).items()}
    mirna_targets = read_mirna_targets(config.targets) if config.targets else ()
    embedded_genes = {name: view.genes for name, view in cohort.views.items() if view.genes is not None}
    return GeneAnnotations(gene_sets, genes_by_view, mirna_targets, embedded_genes), promoters


def validate_group_sizes(cohort: Cohort) -> None:
    """Raise InputError unless each class, each half of a number, or the event has two independent samples."""
    y = cohort.get_outcome()
    task = make_task(y, cohort.task, cohort.roles)
    for stratum, stratum_mask in task.get_required_strata(y).items():
        n_groups = len(np.unique(cohort.groups[stratum_mask]))
        if n_groups >= _MIN_GROUPS_PER_STRATUM:
            continue
        has_repeats = stratum_mask.sum() > n_groups
        remedy = t"Add independent samples"
        remedy += t", or leave that class out with {Setting('classes')}." if task.n_outputs > 2 else t"."
        if has_repeats:
            remedy += t" If the samples of a group are biological replicates, give {Setting('group', 'none')}."
        column = cohort.get_column(str(cohort.roles.outcome or cohort.roles.event))
        raise InputError(
            t"In {column.name}, {stratum} has {format_count(n_groups, 'group' if has_repeats else 'sample')}; "
            t"a test needs {_MIN_GROUPS_PER_STRATUM}. {remedy}",
            code="insufficient_data",
        )


def read_interaction_column(config: MarkerConfig, cohort: Cohort) -> pd.Series | None:
    """Return a trial's arms or the column that `config.interaction` names. Raise InputError if it cannot be tested."""
    name, treatment = config.interaction, cohort.roles.treatment
    if treatment is not None:
        if name is not None and name.casefold() != treatment.casefold():
            raise InputError(
                t"With {Setting('treatment')}, the interaction is with the arm. Omit {Setting('interaction')}.",
                code="conflicting_settings",
                setting="interaction",
            )
        return order_arms(cohort.covariates[treatment], cohort.roles.control_arm)
    if name is None:
        return None
    setting = Setting("interaction", name)
    if not config.markers:
        raise InputError(
            t"{setting} is part of the search for markers. Leave out {Setting('markers', False)}.",
            code="conflicting_settings",
        )
    if cohort.weights is not None:
        raise InputError(
            t"{setting} cannot be combined with {Setting('weights')}. Omit one of them. If sampling depended on the "
            t"class alone, the tests are valid without weights.",
            code="conflicting_settings",
        )
    column = cohort.get_column(name).rename(name)
    if cohort.roles.is_outcome(name):
        raise InputError(t"{setting} names the outcome. Name another column.", code="conflicting_settings")
    subjects = get_subject_codes(cohort.groups, cohort.roles.group)
    if is_identifier(name, read_covariate(name, column, categorical=False)[0], subjects):
        raise InputError(
            t"{setting} names a column that identifies subjects, so its levels cannot be compared. "
            t"To pair the samples, give {Setting('group', name)} instead.",
            code="invalid_setting",
        )
    Moderator.from_column(column, make_task(cohort.get_outcome(), cohort.task, cohort.roles))
    return column


@dataclass(frozen=True, eq=False)
class MarkerTests:
    """The part of the search for markers that needs no model. Each result is computed on first use."""

    study: CheckedStudy
    workers: WorkerPool

    @cached_property
    def interaction(self) -> pd.Series | None:
        return read_interaction_column(self.study.config, self.study.cohort)

    @cached_property
    def readings(self) -> Readings:
        cohort, check_result = self.study.cohort, self.study.check_result
        data = prepare_marker_data(cohort, check_result.preprocessor)
        confounders = [*check_result.confounders, *check_result.abundance_confounders]
        return Readings(cohort, data, confounders, check_result.normalisation, self.workers)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """`contrasts`, `marker_tests` and, indexed by (view, feature) and not yet ranked, `markers`."""
        readings = self.readings
        markers = add_feature_details(readings.primary, readings.compute_association_tests(), self.workers)
        contrasts = readings.build_contrast_table(self.interaction)
        marker_tests = _build_marker_test_table(readings.primary, contrasts)
        return {"markers": markers, "contrasts": contrasts, "marker_tests": marker_tests}


def search_markers(
    marker_tests: MarkerTests, *, importance: pd.Series | None = None, is_confounded: bool = False
) -> MarkerSearch:
    """Test every feature and gene set under each reading of the assumptions, and describe the top markers.

    `importance` is a model's mean absolute attribution by (view, feature). If `is_confounded`, no marker is claimed.
    """
    study, readings, interaction = marker_tests.study, marker_tests.readings, marker_tests.interaction
    check_result = study.check_result
    testers = readings.primary
    tests = marker_tests.tables["markers"]
    if is_confounded:
        tests = withhold_markers(tests, check_result.confounders)
    markers = rank_features(tests, {name: readings.data.views[name] for name in testers}, importance)
    tables = marker_tests.tables | {"markers": markers.reset_index()}
    tables |= _summarise_features(study, readings.data, get_features(markers))
    tables |= integrate_views(study, readings, tests, tables["contrasts"])
    if study.task.n_outputs > MAX_PAIRWISE_CLASSES:
        text = t"With over {MAX_PAIRWISE_CLASSES} classes, each is compared only with the rest. "
        study.add_notes([Note(text + t"To compare pairs, select fewer with {Setting('classes')}.", "contrasts")])
    gene_sets = None
    if study.annotations.gene_sets or study.annotations.annotations:
        gene_sets = build_gene_sets(study.annotations, markers)
        if annotated_views := study.annotations.annotations.keys():
            names = pd.Series([" ".join(sorted(genes)) or None for genes in gene_sets.genes_by_feature], dtype="str")
            tables["markers"]["genes"] = names.where(tables["markers"]["view"].isin(annotated_views))
        if gene_sets.sets:
            tables["gene_matching"] = gene_sets.summarise_matching()
            tables["enrichment"] = readings.compute_gene_set_enrichment(gene_sets, interaction)
    if markers["is_marker"].any():
        tables |= _describe_top_markers(study, testers, get_features(markers[markers["is_marker"]]))
    tables |= search_pathway_markers(study, readings, interaction, is_confounded=is_confounded)
    check = check_result.check
    if not is_confounded:
        claims = pd.concat(
            [tables[name][["view", "depends_on"]] for name in ("markers", "pathway_markers") if name in tables],
            ignore_index=True,
        )
        check = replace(check, assumptions=clear_inconsequential_assumptions(check.assumptions, claims))
    return MarkerSearch(tables, markers, check, gene_sets)


def build_gene_sets(annotations: GeneAnnotations, markers: pd.DataFrame) -> GeneSets:
    """Return the gene sets, restricted to the genes of the features that index `markers`."""
    return GeneSets(annotations.gene_sets, annotations.map_features_to_genes(get_features(markers)))


def get_features(table: pd.DataFrame) -> pd.MultiIndex:
    """Return the (view, feature) index of a table with one row for each feature."""
    return cast(pd.MultiIndex, table.index)


def read_follow_up(cohort: Cohort) -> np.ndarray | None:
    """Return the survival outcome, even if the study classifies survival groups, or None without follow-up."""
    if cohort.roles.time is None:
        return None
    _, _, y = read_outcome(replace(cohort.roles, survival_groups=None, task=None), cohort.get_column)
    return y


def melt_sample_values(values: pd.DataFrame, study: CheckedStudy) -> pd.DataFrame:
    """Return one row for each cell of `values` (samples × columns), with the sample's outcome group."""
    outcomes = pd.Series(study.task.assign_group_labels(study.cohort.get_outcome()), study.cohort.sample_ids)
    return values.melt(ignore_index=False).join(outcomes.rename("outcome")).reset_index()


def _collect_identifiers(names: Iterable[str]) -> set[str]:
    return {identifier for name in names for identifier in parse_gene_identifiers(name)}


def _count_matching_identifiers(identifiers: set[str], column: pd.Series) -> int:
    return len(identifiers & _collect_identifiers(column.unique()))


def _build_marker_test_table(testers: dict[str, ViewTester], contrasts: pd.DataFrame) -> pd.DataFrame:
    """Return each view's test, the reason for it, and the change that it had the power to detect."""
    table = estimate_detectable_effects(testers)
    table.insert(2, "reason", pd.Series([testers[view].test_reason for view in table["view"]], dtype="str"))
    n_tested = contrasts.groupby("view")["feature"].nunique()  # the power analysis only estimates it
    return table.assign(n_tested=n_tested.reindex(table["view"], fill_value=0).to_numpy())


def _summarise_features(study: CheckedStudy, data: PreparedData, features: pd.MultiIndex) -> dict[str, pd.DataFrame]:
    """Return the table `feature_summaries` by its name, or nothing if every outcome group would be suppressed."""
    cohort = study.cohort
    group_masks = build_outcome_group_masks(study.task, cohort.get_outcome())
    if all(mask.sum() < MIN_GROUP_SIZE for mask in group_masks.values()):
        return {}
    # Features that preprocessing derives, such as genes from CpG probes, have no raw values.
    views = cohort.views | {name: data.views[name] for name in data.preprocessor.promoters or ()}
    subject_codes = get_subject_codes(cohort.groups, cohort.roles.group)
    return {"feature_summaries": summarise_features(views, group_masks, features, subject_codes)}


def _describe_top_markers(
    study: CheckedStudy, testers: dict[str, ViewTester], markers: pd.MultiIndex
) -> dict[str, pd.DataFrame]:
    """Return the tables of the first `markers`: their values, their tests by outcome group, and their prognosis."""
    cohort = study.cohort
    values = compute_standardised_marker_values(testers, markers[:_MAX_TESTED_MARKERS], cohort.sample_ids)
    plotted_values = values.iloc[:: ceil(len(values) / _MAX_PLOTTED_SAMPLES), :_MAX_PLOTTED_MARKERS]
    tables = {"marker_values": melt_sample_values(plotted_values, study)}
    labels = study.task.assign_group_labels(cohort.get_outcome())
    tests = _run_test_by_view(compare_outcome_groups, values, labels, testers)
    if (follow_up := read_follow_up(cohort)) is not None:
        tests = tests.join(_run_test_by_view(estimate_marker_hazard_ratios, values, follow_up, testers))
        curve_values = values.iloc[:, :_MAX_SURVIVAL_CURVE_MARKERS]
        tables["marker_curves"] = compute_marker_survival_curves(curve_values, follow_up, cohort.weights)
    return tables | {"prognosis": tests.reset_index()}


def _run_test_by_view(
    run_test: Callable[..., pd.DataFrame], values: pd.DataFrame, y: np.ndarray, testers: dict[str, ViewTester]
) -> pd.DataFrame:
    """Test the columns of `values` on the samples that have their view, adjusted for that view's confounders."""
    tables = []
    for view in values.columns.unique("view"):
        tester = testers[view]
        tables.append(run_test(values.loc[tester.present_mask, [view]], y[tester.present_mask], tester.adjusted_design))
    return pd.concat(tables).reindex(values.columns)

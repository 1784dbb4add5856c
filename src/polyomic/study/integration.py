"""The stage of the search for markers that joins the views: feature pairs, their network, and genes."""

from collections.abc import Collection

import pandas as pd

from polyomic.analysis.integration.gene_names import build_gene_links
from polyomic.analysis.integration.genes import build_gene_table, build_gene_view_table
from polyomic.analysis.integration.network import build_network_edges
from polyomic.analysis.integration.pairs import build_adjustments, build_pair_table, select_leading_markers
from polyomic.analysis.markers.readings import Readings
from polyomic.findings.integration import GENES_TOPIC
from polyomic.formatting import format_list
from polyomic.messages import Setting
from polyomic.notes import Note
from polyomic.stats.contrasts import list_primary_contrasts
from polyomic.study.setup import CheckedStudy


def integrate_views(
    study: CheckedStudy, readings: Readings, tests: pd.DataFrame, contrasts: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Return the table `feature_pairs` and, where they have rows, `network`, `genes` and `gene_views`.

    `tests` are the association tests, indexed by (view, feature), and `contrasts` is the table of that name.
    """
    testers = readings.primary
    if len(testers) < 2:
        return {}
    promoter_views = readings.data.preprocessor.promoters or {}
    features = {view: tester.normalised_view.features for view, tester in testers.items()}
    gene_tests = (
        build_gene_links(features, study.annotations, promoter_views)
        .merge(tests[["p_value", "is_marker", "depends_on"]].reset_index())
        .sort_values("p_value", kind="stable")
    )
    leading_markers = select_leading_markers(tests).index
    adjustments = build_adjustments(study.cohort, readings.data, study.check_result.balanced_columns)
    pairs = build_pair_table(readings.all_testers, adjustments, leading_markers, gene_tests)
    tables = {"feature_pairs": pairs, "network": build_network_edges(pairs, leading_markers, study.annotations)}
    if not len(tables["network"]):
        del tables["network"]

    has_shared_genes = bool(gene_tests.drop_duplicates(["view", "gene"])["gene"].duplicated().any())
    if has_shared_genes:
        gene_views = build_gene_view_table(testers, gene_tests, pairs, promoter_views)
        expected_signs = dict(zip(gene_views["view"], gene_views["expected_sign"], strict=True))
        is_primary = contrasts["contrast"].isin([contrast.name for contrast in list_primary_contrasts(study.task)])
        tables["genes"] = build_gene_table(gene_tests, contrasts[is_primary], expected_signs)
        tables["gene_views"] = gene_views
    study.add_notes(_describe_unjoined_views(testers.keys() - set(gene_tests["view"].unique()), has_shared_genes))
    return tables


def _describe_unjoined_views(views: Collection[str], has_shared_genes: bool) -> list[Note]:
    """Return a note on how to join the `views` that have no genes, or all views if no two share a gene."""
    if has_shared_genes and not views:
        return []
    text = t"" if has_shared_genes else t"No gene is in two views, so there is no table of genes. "
    if views:
        text += t"The features of {format_list(sorted(views))} are not named as genes. "
    setting = Setting("annotations", {"VIEW": "PATH"})
    return [
        Note(text + t"To join a view by gene, give {setting}, a table of its features and their genes.", GENES_TOPIC)
    ]

"""The report's figures across views."""

from polyomic import plot
from polyomic.findings.integration import rank_gene_view_pairs
from polyomic.findings.study import Findings
from polyomic.report.conclusions import is_confounded
from polyomic.report.integration import count_significant_pairs
from polyomic.report.rendering import FigureSpecs, make_panels, make_single_panel

_MAX_NETWORK_PANELS = 4
_MAX_GENE_PANELS = 4


def list_integration_figures(findings: Findings) -> FigureSpecs:
    """Yield the circos plot, the network and the plots of the genes' changes, as far as `findings` has their data."""
    if count_significant_pairs(findings):
        yield "circos", make_single_panel(plot.circos, findings)
    if findings.has_table("network"):
        links = findings.tables["network"]
        is_cross_view = links["view"] != links["other_view"]
        link_counts = is_cross_view.groupby(links["cluster"]).agg(["sum", "size"])
        clusters = link_counts.nlargest(_MAX_NETWORK_PANELS, ["sum", "size"]).index
        yield "network", make_panels(plot.network, findings, zip(clusters))
    if findings.has_table("genes") and not is_confounded(findings):
        view_pairs = rank_gene_view_pairs(findings)[:_MAX_GENE_PANELS]
        yield "gene_changes", make_panels(plot.gene_changes, findings, view_pairs)

"""Exporting the feature network as GraphML, for Cytoscape."""

import io
from pathlib import Path

import networkx as nx
import pandas as pd

from polyomic.markup import escape_control_characters

_EDGE_ATTRIBUTES = ["kind", "correlation", "q_value", "gene_sets"]
_NODE_ATTRIBUTES = ["view", "feature", "is_marker", "direction", "change", "change_unit", "q_value", "importance"]


def write_graphml(links: pd.DataFrame, markers: pd.DataFrame, path: Path) -> None:
    """Write an edge for each row of `links`. Each linked feature is a node, with its cluster and row of `markers`."""
    markers = markers[markers["feature"].isin([*links["feature"], *links["other_feature"]])]
    graph = nx.MultiGraph()
    for key, link in enumerate(links.map(_escape_cell).to_dict("records")):
        endpoints = (f"{link['view']}:{link['feature']}", f"{link['other_view']}:{link['other_feature']}")
        graph.add_nodes_from(endpoints, cluster=link["cluster"])
        graph.add_edge(*endpoints, key=key, **_select_attributes(link, _EDGE_ATTRIBUTES))
    nodes = {f"{node['view']}:{node['feature']}": node for node in markers.map(_escape_cell).to_dict("records")}
    nx.set_node_attributes(graph, {name: _select_attributes(node, _NODE_ATTRIBUTES) for name, node in nodes.items()})
    content = io.BytesIO()  # so that a failure leaves no incomplete file
    nx.write_graphml(graph, content, prettyprint=False)
    path.write_bytes(content.getvalue())


def _select_attributes(record: dict, names: list[str]) -> dict[str, object]:
    return {name: record[name] for name in names if pd.notna(record.get(name))}


def _escape_cell[Cell](cell: Cell) -> Cell | str:
    return escape_control_characters(cell) if isinstance(cell, str) else cell

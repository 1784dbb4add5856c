"""The schemas of the tables on gene-set scores."""

from polyomic.findings.schema.base import GENE_SET_COLUMNS, SAMPLE_COLUMNS, Integer, Number, TableSchema, Text
from polyomic.findings.schema.markers import (
    CONTRAST_TEST_COLUMNS,
    IMPORTANCE_COLUMNS,
    MARKER_SEARCH,
    MARKER_TEST_COLUMNS,
)
from polyomic.messages import Message, Setting

_SELECTOR = Message(t"{Setting('select', 'pathways')} with {Setting('gene_sets')}")
_SELECTOR_AND_SEARCH = Message(t"{_SELECTOR}, and {MARKER_SEARCH}")

#: A study and a prediction both have this table.
PATHWAY_SCORE_TABLES = {
    "pathway_scores": TableSchema(
        SAMPLE_COLUMNS, {"*": Number("For `VIEW:SET`, the scaled mean of the set's standardised genes.")}, _SELECTOR
    )
}
PATHWAY_TABLES = PATHWAY_SCORE_TABLES | {
    "pathway_markers": TableSchema(
        GENE_SET_COLUMNS | {"n_genes": Integer("The number of the set's genes in the view.")} | MARKER_TEST_COLUMNS,
        IMPORTANCE_COLUMNS,
        _SELECTOR_AND_SEARCH,
    ),
    "pathway_means": TableSchema(
        GENE_SET_COLUMNS | {"group": Text("The outcome group."), "mean": Number("The mean score, before adjustment.")},
        prerequisite=_SELECTOR_AND_SEARCH,
    ),
    "pathway_contrasts": TableSchema(GENE_SET_COLUMNS | CONTRAST_TEST_COLUMNS, prerequisite=_SELECTOR_AND_SEARCH),
}

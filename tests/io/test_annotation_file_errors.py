"""Errors for gene-set, annotation and target files of the wrong format."""

import pytest

import polyomic as po
from polyomic.io.annotations import read_feature_annotation, read_gene_sets, read_mirna_targets


def test_two_column_table_is_accepted_only_as_mirna_targets(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("a,b\nx,y\n")

    with pytest.raises(po.InputError, match=r"line 1 .* is no gene set"):
        read_gene_sets(path)
    with pytest.raises(po.InputError, match="holds that view's feature names"):
        read_feature_annotation(path, lambda _: 0)
    assert read_mirna_targets(path) == [("x", "y")]

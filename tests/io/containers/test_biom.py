"""BIOM tables."""

import biom
import h5py
import pandas as pd
import pytest

import polyomic as po
from tests.helpers.containers import COUNTS, LABELS, assert_same_values, get_labels
from tests.helpers.paths import SHARED

LINEAGES = [["k__B", "p__F", "c__x"], ["k__B", "p__F", "c__"], ["k__B", "p__P", "c__x"], ["k__B", "p__P"]]


@pytest.mark.parametrize("version", ["json", "hdf5"])
def test_read_cohort_gives_counts_metadata_and_ranks_of_biom(version, tmp_path):
    path = tmp_path / "table.biom"
    taxonomy, metadata = [{"taxonomy": names} for names in LINEAGES], [{"label": label} for label in LABELS.values()]
    table = biom.Table(COUNTS.T.to_numpy(), COUNTS.columns, COUNTS.index, taxonomy, metadata)
    if version == "json":
        path.write_text(table.to_json("test"))
    else:
        with h5py.File(path, "w") as file:
            table.to_hdf5(file, "test")
    cohort = po.read_cohort(data=path, outcome="label")
    assert_same_values(cohort.frame("X"))
    assert (get_labels(cohort), cohort.views["X"].assay_type) == (LABELS, "counts")
    phyla = pd.DataFrame({"k__B;p__F": COUNTS["g1"] + COUNTS["g2"], "k__B;p__P": COUNTS["g3"] + COUNTS["g4"]})
    assert_same_values(po.read_view(path, layer="Phylum"), phyla)
    assert po.read_view(path, layer="Class")["k__B;p__F;unclassified"].tolist() == COUNTS["g2"].tolist()
    with pytest.raises(po.InputError, match=r"no taxonomic rank 'Genus'\. Choose from 'Kingdom', 'Phylum', 'Class'"):
        po.read_view(path, layer="Genus")


def test_read_cohort_states_no_type_for_biom_of_proportions(tmp_path):
    proportions = COUNTS.div(COUNTS.sum(axis=1), axis=0)
    (tmp_path / "table.biom").write_text(biom.Table(proportions.T.to_numpy(), COUNTS.columns, COUNTS.index).to_json(""))
    assert po.read_cohort(data=tmp_path / "table.biom").views["X"].assay_type is None


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
def test_read_cohort_reads_example_of_biom_specification():
    cohort = po.read_cohort(data=SHARED / "instruments" / "rich_sparse_otu_table.biom", outcome="BODY_SITE")
    assert cohort.frame("X")["GG_OTU_2"].tolist() == [5, 1, 0, 2, 3, 1]
    assert cohort.y.tolist() == ["gut"] * 3 + ["skin"] * 3

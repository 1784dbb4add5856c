"""Bioconductor's classes. tests/fixtures/r/make_objects.R defines the objects."""

import pandas as pd
import pytest

import polyomic as po
from tests.helpers.containers import COUNTS, LABELS, R_FIXTURES, assert_same_values, follow_layout_advice, get_labels
from tests.helpers.paths import SHARED

PATH = R_FIXTURES / "bioconductor.RData"
SYMBOLS = {f"g{number}": f"GENE{number}" for number in range(1, 5)}
INSTRUMENTS = SHARED / "instruments"
requires_instruments = pytest.mark.skipif(not INSTRUMENTS.is_dir(), reason="needs ../shared")


@pytest.fixture(autouse=True)
def keep_parsed_workspace(monkeypatch):
    """Parse the workspace once for all tests."""
    monkeypatch.setattr("polyomic.io.containers.opener.clear_r_file_cache", lambda: None)


def read_object(name, outcome="label", **options):
    return po.read_cohort(data=PATH, layouts={"data": {"sheet": name, **options}}, outcome=outcome)


@pytest.mark.parametrize(
    ("name", "assay_type", "needs_size_factors", "genes"),
    [
        *((name, "counts", None, SYMBOLS) for name in ("se", "old_se", "oldest_se", "ranged", "range_list")),
        ("dds", "counts", True, SYMBOLS),
        ("sce", "counts", None, None),
        ("eset", None, None, SYMBOLS),
        ("dge", "counts", True, SYMBOLS),
        ("elist", "log_intensity", False, SYMBOLS),
        ("taxa_in_rows", "counts", True, None),
        ("taxa_in_columns", "counts", True, None),
    ],
)
def test_read_cohort_gives_values_samples_and_scale_of_each_class(name, assay_type, needs_size_factors, genes):
    cohort = read_object(name)
    view = cohort.views["X"]
    assert_same_values(cohort.frame("X"))
    assert get_labels(cohort) == LABELS
    assert (view.assay_type, view.needs_size_factors) == (assay_type, needs_size_factors)
    assert (None if view.genes is None else view.genes.to_dict()) == genes


def test_read_cohort_takes_object_as_view_and_as_sample_table(tmp_path):
    pd.Series(LABELS, name="status").to_csv(tmp_path / "samples.csv")
    cohort = po.read_cohort({"dge": PATH, "tximport": PATH}, tmp_path / "samples.csv", outcome="status")
    assert_same_values(cohort.frame("dge"))
    assert_same_values(cohort.frame("tximport"))
    COUNTS.to_csv(tmp_path / "rna.csv")
    views = {"rna": tmp_path / "rna.csv"}
    cohort = follow_layout_advice("eset", "holds the objects 'se', ", views=views, samples=PATH, outcome="label")
    assert get_labels(cohort) == LABELS
    assert get_labels(po.read_cohort({"se": PATH}, outcome="label")) == LABELS


def test_read_cohort_advises_layer_for_several_assays():
    layouts = {"data": {"sheet": "two_assays"}}
    cohort = follow_layout_advice("doubled", "holds the assays 'raw', 'doubled'", data=PATH, layouts=layouts)
    assert_same_values(cohort.frame("X"), 2 * COUNTS)
    assert "did not read 'raw'" in cohort.notes[0]
    with pytest.raises(po.InputError, match=r"has no layer 'row'\. Did you mean 'raw'"):
        read_object("two_assays", layer="row")


def test_read_cohort_names_unread_assays_and_states_scale_of_default_only():
    assert "did not read 'logcounts', 'spikes'" in read_object("sce").notes[0]
    view = read_object("dds", layer="mu").views["X"]
    assert (view.assay_type, view.needs_size_factors) == (None, None)


def test_read_view_names_features_by_coordinates_and_never_by_position():
    assert po.read_view(PATH, sheet="peaks").at["s2", "chr1:200-209"] == 50
    with pytest.raises(po.InputError, match=r"have no names\. In R, set its rownames"):
        po.read_view(PATH, sheet="unnamed_features")


def test_read_view_applies_ignore_and_missing_options():
    expected = COUNTS.drop(index="s6", columns="g4").replace(10, float("nan"))
    assert_same_values(po.read_view(PATH, sheet="se", ignore="g4,s6", missing="10"), expected)


def test_read_view_sums_phyloseq_taxa_by_lineage():
    expected = {"A;x": COUNTS["g1"] + COUNTS["g2"], "B;x": COUNTS["g3"], "B;unclassified": COUNTS["g4"]}
    assert_same_values(po.read_view(PATH, sheet="taxa_in_rows", layer="genus"), pd.DataFrame(expected))


def test_read_cohort_joins_multi_assay_experiment_through_sample_map():
    cohort = po.read_cohort(data=PATH, layouts={"data": {"sheet": "mae"}}, outcome="label", confounders=["plate:rna"])
    patients = [f"TCGA-AA-000{number}" for number in range(1, 5)]
    assert cohort.sample_ids.tolist() == patients
    # Normal tissue and the metastasis never stand for a patient, and two vials of one tumour are replicates.
    assert cohort.frame("rna")["g1"].fillna(-1).tolist() == [40, (80 + 120) / 2, -1, -1]
    assert cohort.frame("protein")["g1"].tolist() == [(120 + 160 + 200) / 3, 80, 40, 0]
    assert cohort.samples["plate:rna"].tolist()[:2] == ["p1", "p2"]
    rna_note, protein_note, file_note = cohort.notes[:3]
    assert "set aside 3 columns of normal tissue" in rna_note
    assert "averaged 3 columns that the sampleMap gives as replicates of 1 sample" in protein_note
    assert "could not read 'delayed'" in file_note
    assert "could not read 'ragged'" in file_note
    assert "class 'RaggedExperiment'" in file_note
    assert str(PATH) not in file_note


def test_read_cohort_selects_experiments_of_multi_assay_experiment():
    assert list(read_object("mae", view="protein,rna").views) == ["protein", "rna"]
    with pytest.raises(po.InputError, match=r"'DelayedMatrix'.*as\.matrix"):
        read_object("mae", view="delayed")
    layouts = {"p": {"sheet": "mae"}}
    cohort = follow_layout_advice("protein", "holds the views", views={"p": PATH}, layouts=layouts, outcome="label")
    assert cohort.frame("p").at["TCGA-AA-0002", "g1"] == 80


@requires_instruments
def test_read_cohort_reads_mini_acc_as_survival_study():
    arguments = {"data": INSTRUMENTS / "miniACC.RData", "event": "vital_status"}
    with pytest.raises(po.InputError, match="58 of the 58 samples without an event") as error:
        po.read_cohort(**arguments, time="days_to_death")
    cohort = po.read_cohort(**arguments, time=error.value.message.settings[0].value)
    assert (len(cohort), cohort.y["event"].sum()) == (92, 34)
    assert cohort.view_mask.sum().tolist() == [79, 90, 46, 90, 80]


@requires_instruments
def test_read_cohort_reads_enterotype_and_nutrimouse():
    cohort = po.read_cohort(data=INSTRUMENTS / "enterotype.RData", outcome="SeqTech")
    assert cohort.shape == (280, 553)
    cohort = po.read_cohort(data=INSTRUMENTS / "nutrimouse.rda", outcome="genotype", covariates=["diet"])
    assert {name: view.values.shape for name, view in cohort.views.items()} == {"gene": (40, 120), "lipid": (40, 21)}
    assert cohort.y.tolist() == ["wt"] * 20 + ["ppar"] * 20

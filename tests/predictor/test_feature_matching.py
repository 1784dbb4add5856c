"""Matching a new cohort's features to a model's, whatever else each file holds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.predictor.feature_matching import collect_feature_ids, match_feature_names
from tests.helpers.format_files import write_table

MAF_HEADER = "Hugo_Symbol Variant_Classification Tumor_Sample_Barcode"
OLINK_ROWS = {1: "a OID1 IL6 1", 2: "a OID2 IL6 2", 3: "a OID3 TNF 3"}


def read_text_cohort(path, *lines, **options):
    return po.read_cohort({"v": write_table(path, "\n".join(lines))}, **options)


def read_olink_assays(path, numbers):
    return read_text_cohort(path, "SampleID OlinkID Assay NPX", *(OLINK_ROWS[number] for number in numbers))


def match_to_training(cohort, training):
    return match_feature_names(cohort, {"v": training.views["v"].features}, (), collect_feature_ids(training))


@pytest.mark.parametrize(
    ("training_assays", "new_assays", "expected"),
    [
        ([1, 2, 3], [2, 3], {"IL6|OID2": 2, "TNF": 3}),
        ([2, 3], [1, 2, 3], {"IL6|OID1": 1, "IL6": 2, "TNF": 3}),
    ],
)
def test_assay_is_matched_by_id_whether_or_not_its_name_repeats(training_assays, new_assays, expected, tmp_path):
    training = read_olink_assays(tmp_path / "training.txt", training_assays)
    matched = match_to_training(read_olink_assays(tmp_path / "new.txt", new_assays), training)
    assert matched.frame("v").loc["a"].to_dict() == expected


def test_assay_with_same_name_and_other_id_gets_note(tmp_path):
    training = read_olink_assays(tmp_path / "training.txt", [1, 3])
    matched = match_to_training(read_olink_assays(tmp_path / "new.txt", [2, 3]), training)
    assert "1 feature by name whose ID differs from that in training ('IL6')" in matched.notes[-1]


def test_ion_is_named_with_charge_and_matches_model_that_lacks_it(tmp_path):
    header = "Modified~Sequence Charge Protein Protein~ID Entry~Name a~Intensity"
    cohort = read_text_cohort(tmp_path / "ions.txt", header, "AK 2 P P P 1", "GK 2 P P P 2", "GK 3 P P P 3")
    assert cohort.views["v"].features.tolist() == ["AK|2", "GK|2", "GK|3"]
    matched = match_feature_names(cohort, {"v": pd.Index(["AK", "GK"])})
    assert matched.views["v"].features.tolist() == ["AK", "GK|2", "GK|3"]


def test_repeated_symbol_of_plain_table_matches_file_that_has_it_once(tmp_path):
    training = read_text_cohort(tmp_path / "training.txt", "symbol entrez a", "X 1 5", "X 2 6")
    matched = match_to_training(read_text_cohort(tmp_path / "new.txt", "symbol entrez a", "X 2 7"), training)
    assert matched.frame("v").loc["a"].to_dict() == {"X|2": 7}


@pytest.mark.parametrize("rows", [["TTN Missense_Mutation patient"], []], ids=["other gene", "no row"])
def test_patient_without_mutation_in_model_genes_is_wild_type(rows, tmp_path):
    is_mutated = np.random.default_rng(0).random((40, 5)) < 0.5
    training_rows = [f"G{gene} Missense_Mutation s{sample}" for sample, gene in np.argwhere(is_mutated)]
    training = read_text_cohort(tmp_path / "training.maf", MAF_HEADER, *training_rows)
    model = po.Linear().fit(training, training.frame("v")["G0"].to_numpy(int))
    wild_type = po.Cohort({"v": pd.DataFrame(0, ["patient"], training.views["v"].features)})
    features = {"v": training.views["v"].features}
    for options in [{"features": features}, {}][: 1 + len(rows)]:
        cohort = read_text_cohort(tmp_path / "patient.maf", MAF_HEADER, *rows, **options)
        assert cohort.sample_ids.tolist() == ["patient"]
        assert_allclose(model.predict_proba(cohort), model.predict_proba(wild_type))


def test_abundances_without_any_expected_taxon_are_not_filled_with_zeros(tmp_path):
    lines = "name taxonomy_id new_est_reads", "Escherichia 561 7"
    cohort = read_text_cohort(tmp_path / "a.bracken", *lines, features={"v": pd.Index(["g__Escherichia"])})
    assert cohort.views["v"].features.tolist() == ["Escherichia"]


def test_saved_model_finds_its_assay_in_file_with_two_of_that_name(tmp_path):
    rng = np.random.default_rng(0)
    assays = {"OID1": "IL6", "OID2": "IL6", "OID3": "TNF"}
    rows = [
        f"s{sample} {assay_id} {name} {rng.normal():.4f}" for sample in range(40) for assay_id, name in assays.items()
    ]
    header = "SampleID OlinkID Assay NPX"
    training = read_text_cohort(tmp_path / "training.txt", header, *(row for row in rows if "OID1" not in row))
    model = po.Linear().fit(training, (training.frame("v")["IL6"] > 0).to_numpy(int))
    po.save(model, tmp_path / "model.polyomic")
    probabilities = po.load(tmp_path / "model.polyomic").predict_proba(
        read_text_cohort(tmp_path / "new.txt", header, *rows)
    )
    assert_allclose(probabilities, model.predict_proba(training), atol=1e-6)

"""Sample tables, and the sample annotation in other files."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.io.sample_table import read_sample_table
from tests.helpers.format_files import FORMAT_FILES, read_view_cohort, write_table


@pytest.mark.parametrize("name", ["SomaScan", "MS-DIAL", "Metabolon", "mwTab", "tidy with more columns"])
def test_view_file_with_sample_metadata_serves_as_sample_table(name, tmp_path):
    path = write_table(tmp_path / "view.txt", FORMAT_FILES[name].text)
    copy = write_table(tmp_path / "copy.txt", FORMAT_FILES[name].text)
    for samples in [path] if name.startswith("tidy") else [path, copy]:
        cohort = read_view_cohort(path, samples, outcome="sex")
        assert dict(zip(cohort.y, cohort.frame("v")["x"], strict=True)) == {"m": 1, "f": 2}


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("classes", [["ill", "well"], [1, 0]])
def test_single_table_provides_view_and_outcome(classes, is_transposed, tmp_path):
    table = pd.DataFrame({"Label": classes * 3, "dose": np.arange(6) / 10, "x": range(6), "y": 7}, list("abcdef"))
    table = table.astype(object)
    (table.T if is_transposed else table).to_csv(tmp_path / "all.csv", index_label="Sample")
    cohort = read_view_cohort(tmp_path / "all.csv", tmp_path / "all.csv", outcome="label", covariates=["dose"])
    assert cohort.frame("v").to_dict("list") == {"x": list(range(6)), "y": [7] * 6}
    assert (cohort.y.tolist(), cohort.covariates["dose"].tolist()) == (classes * 3, table["dose"].tolist())


def test_gdc_clinical_table_is_collapsed_to_one_row_per_case(tmp_path):
    text = """cases.submitter_id diagnoses.diagnosis_is_primary_disease stage treatments.treatment_type
    a true II Radiation,~NOS
    a true II Drugs,~NOS
    a false I '--
    b '-- '-- Drugs,~NOS
    b '-- III '--"""
    table = read_sample_table(write_table(tmp_path / "clinical.tsv", text))
    assert table.iloc[:, [0, 2, 3]].to_numpy().tolist() == [
        ["a", "II", "Drugs, NOS; Radiation, NOS"],
        ["b", "III", "Drugs, NOS"],
    ]


EMPTY_SERIES_MATRIX = """!Sample_characteristics_ch1 tissue:~tumour tissue:~normal
!Sample_characteristics_ch2 tissue:~pool tissue:~pool
!series_matrix_table_begin
ID_REF a b
!series_matrix_table_end"""


def test_empty_series_matrix_gives_characteristics_of_both_channels(tmp_path):
    path = write_table(tmp_path / "series.txt", EMPTY_SERIES_MATRIX)
    assert read_sample_table(path).to_dict("list") == {
        "sample_id": ["a", "b"],
        "tissue": ["tumour", "normal"],
        "tissue_ch2": ["pool"] * 2,
    }
    with pytest.raises(po.InputError, match="supplementary files"):
        po.read_view(path)


@pytest.mark.parametrize(
    ("labels", "classes"), [("0 1", "ill well"), ("p q", "ill well"), ("well ill", "well ill"), ("1 0", None)]
)
def test_read_cls_rejects_labels_only_if_conventions_disagree(labels, classes, tmp_path):
    view = write_table(tmp_path / "view.txt", FORMAT_FILES["nf-core"].text)
    path = write_table(tmp_path / "labels.cls", f"2 2 1\n# ill well\n{labels}")
    if classes is None:
        with pytest.raises(po.InputError, match=r"1 is 'ill' to GSEA.*'well' to GenePattern"):
            po.read_cohort({"v": view}, path)
    else:
        assert po.read_cohort({"v": view}, path, outcome="class").y.tolist() == classes.split()

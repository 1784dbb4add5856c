"""Layout inference for tables in no known format."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from tests.helpers.format_files import FORMAT_FILES, read_csv_cohort, write_table


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("TP53 5 7\nESR1 3 4\nMYC 8 1", "seems to have no header"),
        ("S1 S2 S3\n5 7 1\n3 4 1\n8 1 1", "no column names the rows"),
        ("gene baseMean log2FoldChange padj\nx 5 0.5 0.1\ny 6 0.2 0.3", "is no matrix"),
        ("who what much\na x 1\na y 3\nb x 2\nb y 4", "recur, so it is no matrix"),
        ("¤ who what much\n1 a x 1\n2 a y 3\n3 b x 2\n4 b y 4", "'who', 'what' recur, so it is no matrix"),
        ("sample gene count tpm\na x 1 5\na y 3 6\nb x 2 7\nb y 4 8", "the values may be in 'count', 'tpm'"),
        ("sample feature value\na x 1\na y 3\na x 2\nb y 4", "sample 'a' has both . and . for 'x'"),
        ("sample feature value\na x 1\na y low", "line 3, column 'value': 'low' is not a number"),
        ("sample species count\na cat 1\nb cat 2\nc dog 3\nd dog 4", "only one row for each sample"),
        ("Sample Chromosome Start End Segment_Mean\na 1 9 5 0.5", "no start and end"),
        (FORMAT_FILES["mwTab"].text.partition("MS_METABOLITE_DATA_END")[0], "cut off"),
        (FORMAT_FILES["SomaScan"].text.replace("¤ SeqId", "¤ Other"), "no row SeqId"),
    ],
)
def test_read_view_rejects_table_that_is_not_a_matrix(text, message, tmp_path):
    with pytest.raises(po.InputError, match=message):
        po.read_view(write_table(tmp_path / "view.txt", text))


def test_orientation_distinguishes_numbered_genes_from_numbered_samples(tmp_path):
    view = "gene,1,2\n" + "".join(f"{gene},{gene}0,0\n" for gene in range(1, 9))
    assert read_csv_cohort(tmp_path, view, "y,id\nx,1\nz,2\n").frame("v").loc["1", "8"] == 80


def assert_same_view(actual, expected):
    assert (actual.index.tolist(), actual.columns.tolist()) == (expected.index.tolist(), expected.columns.tolist())
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def make_peak_table(n_samples=20):
    values = np.random.default_rng(0).lognormal(5, 1, (n_samples, 4)).round(1)
    sample_ids = pd.Index([f"P{index:02}" for index in range(n_samples)], name="SampleID")
    return pd.DataFrame(values, sample_ids, ["alanine", "glycine", "lactate", "urea"])


@pytest.mark.parametrize("position", [0, 1, 5])
@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("Lfd", range(1, 21)),
        ("Lfd", np.arange(20.0)),
        ("Lfd", np.random.default_rng(0).permutation(20)),
        ("Lfd", np.delete(np.arange(101, 124), [2, 9, 10])),
        ("No.", np.random.default_rng(0).choice(900, 20, replace=False)),
    ],
)
def test_read_view_sets_aside_row_numbers(name, numbers, position, tmp_path):
    expected = make_peak_table()
    table = expected.reset_index()
    table.insert(position, name, numbers)
    table.to_csv(tmp_path / "view.csv", index=False)
    assert_same_view(po.read_view(tmp_path / "view.csv"), expected)


def test_read_view_skips_row_of_dashes_above_row_numbers(tmp_path):
    path = write_table(tmp_path / "view.txt", "Idx SampleID x y\n- ¤ - -\n1 a 1.5 3\n2 b 2.5 4\n3 c 7 8")
    assert po.read_view(path).loc["b"].to_dict() == {"x": 2.5, "y": 4}


def test_read_view_keeps_ranks_and_nitric_oxide(tmp_path):
    for expected in (make_peak_table().rank().astype(int), make_peak_table().assign(NO=np.arange(20)[::-1] * 37)):
        expected.to_csv(tmp_path / "view.csv")
        assert_same_view(po.read_view(tmp_path / "view.csv"), expected)


def test_read_cohort_keeps_row_numbers_that_model_expects(tmp_path):
    make_peak_table().assign(Idx=range(20)).to_csv(tmp_path / "view.csv")
    cohort = po.read_cohort({"v": tmp_path / "view.csv"}, features={"v": pd.Index(["Idx", "urea"])})
    assert cohort.frame("v")["Idx"].tolist() == list(range(20))


def test_read_view_realigns_shifted_header_of_numbered_samples(tmp_path):
    expected = make_peak_table()
    (tmp_path / "view.csv").write_text(",".join(expected.index) + ",\n" + expected.T.to_csv(header=False))
    assert_same_view(po.read_view(tmp_path / "view.csv"), expected)


@pytest.mark.parametrize(
    ("corner", "text"),
    [("absent", "age,outcome,\na,50,ill\nb,60,well\n"), ("present", "Proband,outcome,\na,ill,new\nb,well,old\n")],
)
def test_unnamed_last_column_error_advises_working_layout(corner, text, tmp_path):
    with pytest.raises(po.InputError, match=f"'corner': '{corner}'"):
        read_csv_cohort(tmp_path, "gene,a,b\nx,1,2\n", text)
    layouts = {"samples": {"corner": corner}}
    cohort = po.read_cohort({"v": tmp_path / "view.csv"}, tmp_path / "samples.csv", outcome="outcome", layouts=layouts)
    assert cohort.y.tolist() == ["ill", "well"]


SPECIES = [f"Bacteroides {letter * length}" for length, letter in enumerate("abcdefghijkl", start=3)]
SAMPLE_CODES = ["CSM5FZ4M", "CSM5MCUO", "HSM67VDP", "MSM6J2HB"]
NUMBERED_SAMPLES = ["S1", "S2", "S10", "S11"]
SYMBOLS = ["TP53", "MYC", "CDKN2A", "EGFR"]


@pytest.mark.parametrize(
    ("corner", "rows", "columns", "sample_axis"),
    [
        ("ID", SAMPLE_CODES, SPECIES, "rows"),
        ("ID", SPECIES, SAMPLE_CODES, "columns"),
        ("ID", [f"ENSG{number:011}" for number in range(4)], SPECIES, "columns"),
        ("ID", SYMBOLS, NUMBERED_SAMPLES, "columns"),
        ("Sample ID", NUMBERED_SAMPLES, ["M1", "M2", "M3"], "rows"),
        ("Sample ID", SPECIES, NUMBERED_SAMPLES, "columns"),
        ("sample", NUMBERED_SAMPLES, SYMBOLS, "rows"),
        ("sample", SYMBOLS, NUMBERED_SAMPLES, "columns"),
    ],
)
def test_read_view_orients_table_by_corner_cell(corner, rows, columns, sample_axis, tmp_path):
    pd.DataFrame(0.5, rows, columns).to_csv(tmp_path / "view.csv", index_label=corner)
    assert po.read_view(tmp_path / "view.csv").index.tolist() == (rows if sample_axis == "rows" else columns)


def test_rows_above_sample_ids_are_annotation(tmp_path):
    path = write_table(tmp_path / "lefse.txt", "label ill well\nage 50 60\nsample_id a b\nx 1 2\ny 3 4\nz 5 6\nw 7 8")
    cohort = po.read_cohort({"v": path}, path, outcome="label", covariates=["age"])
    assert cohort.frame("v").loc["b"].to_dict() == {"x": 2, "y": 4, "z": 6, "w": 8}
    assert (cohort.y.tolist(), cohort.covariates["age"].tolist()) == (["ill", "well"], [50, 60])


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_combined_table_gives_outcome_and_only_measurements(suffix, tmp_path):
    expected = make_peak_table().join(make_peak_table().add_suffix(" in urine") * 2)
    table = expected.assign(Class=["case", "control"] * 10, OS_months=np.arange(20) * 2.5).reset_index()
    path = tmp_path / f"study.{suffix}"
    if suffix == "csv":
        table.to_csv(path, index_label="Idx")
    else:
        with pd.ExcelWriter(path) as writer:
            table.to_excel(writer, sheet_name="Data", index_label="Idx")
            pd.DataFrame({"RSD": 0.3, "Missing": 0.1}, expected.columns).to_excel(writer, sheet_name="Peak")
    for inputs in ({"views": {"X": path}}, {"views": {"X": path}, "samples": path}, {"data": path}):
        cohort = po.read_cohort(**inputs, outcome="Class")
        assert cohort.y.tolist() == table["Class"].tolist()
        assert_same_view(cohort.frame(*cohort.views), expected)


def test_clinical_table_error_advises_working_layout(tmp_path):
    path = write_table(tmp_path / "view.txt", "patient age bmi\na 50 21.5\nb 60 30")
    with pytest.raises(po.InputError, match="`samples='rows'`"):
        po.read_view(path)
    assert po.read_view(path, samples="rows").at["b", "bmi"] == 30


def test_long_table_error_advises_working_layout(tmp_path):
    path = write_table(tmp_path / "view.txt", "who what much\na x 1\na y 3\nb x 2\nb y 4")
    with pytest.raises(po.InputError, match="`sample='COLUMN'`, `feature='COLUMN'`"):
        po.read_view(path)
    assert po.read_view(path, sample="who", feature="what", value="much").at["b", "x"] == 2

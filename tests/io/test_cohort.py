"""One table as both the view and the sample table."""

import pandas as pd
import pytest

import polyomic as po
from polyomic.study.config import StudyConfig
from polyomic.study.inputs import read_exploration_cohort
from tests.helpers.containers import COUNTS, LABELS, assert_same_values, get_labels

COMBINED_TABLE = COUNTS.assign(label=pd.Series(LABELS))[["label", *COUNTS.columns]].rename_axis("SampleID")


@pytest.mark.parametrize("name", ["study.csv", "study.xlsx"])
def test_read_cohort_takes_sample_table_from_only_view_or_data(name, tmp_path):
    path = tmp_path / name
    if path.suffix == ".csv":
        COMBINED_TABLE.to_csv(path)
    else:
        with pd.ExcelWriter(path) as writer:
            pd.DataFrame({"peak": COUNTS.columns, "compound": list("abcd")}).to_excel(writer, sheet_name="Peaks")
            COMBINED_TABLE.to_excel(writer, sheet_name="Data")
    layout = {"sheet": "Data"} if path.suffix == ".xlsx" else {}
    for arguments in ({"data": path}, {"views": {"X": path}}, {"views": {"X": path}, "samples": path}):
        cohort = po.read_cohort(**arguments, layouts={"data" if "data" in arguments else "X": layout}, outcome="label")
        assert_same_values(cohort.frame("X"))
        assert get_labels(cohort) == LABELS


def test_read_cohort_keeps_name_of_view_selected_from_long_data_file(tmp_path):
    table = COUNTS.rename_axis("sample").reset_index().melt("sample", var_name="feature")
    pd.concat([table.assign(view="rna"), table.assign(view="protein")]).to_csv(tmp_path / "long.csv", index=False)
    assert_same_values(po.read_cohort(data=tmp_path / "long.csv", layouts={"data": {"view": "rna"}}).frame("rna"))


def test_read_exploration_cohort_keeps_numeric_outcome_out_of_view(tmp_path):
    COUNTS.assign(response=range(30, 0, -5)).rename_axis("SampleID").to_csv(tmp_path / "study.csv")
    cohort = read_exploration_cohort(StudyConfig(data=tmp_path / "study.csv", outcome="response"))
    assert_same_values(cohort.frame("X"))
    assert cohort.get_column("response").tolist() == [30, 25, 20, 15, 10, 5]


def test_read_cohort_advises_sample_table_if_view_has_no_outcome(tmp_path):
    views = {"rna": tmp_path / "rna.csv"}
    COUNTS.T.to_csv(views["rna"])
    with pytest.raises(po.InputError, match=r"No sample table with the column 'label'.*`samples='PATH'`"):
        po.read_cohort(views, outcome="label")
    COMBINED_TABLE["label"].to_csv(tmp_path / "samples.csv")
    assert get_labels(po.read_cohort(views, tmp_path / "samples.csv", outcome="label")) == LABELS

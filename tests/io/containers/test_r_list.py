"""Plain R lists of tables and vectors. tests/fixtures/r/make_objects.R defines them."""

import pandas as pd
import pytest

import polyomic as po
from tests.helpers.containers import COUNTS, LABELS, R_FIXTURES, assert_same_values, follow_layout_advice, get_labels

PATH = R_FIXTURES / "lists.RData"


def read_list(name, **roles):
    return po.read_cohort(data=PATH, layouts={"data": {"sheet": name}}, **roles)


@pytest.mark.parametrize(
    ("name", "lipid"),
    [
        ("factors", COUNTS + 1),
        ("named_vector", COUNTS + 1),
        ("frames", COUNTS),
        ("frame_and_vector", None),
        ("nested", COUNTS + 1),
    ],
)
def test_read_cohort_aligns_tables_and_outcome_of_list(name, lipid):
    cohort = read_list(name, outcome="label")
    assert get_labels(cohort) == LABELS
    assert list(cohort.views) == (["rna"] if lipid is None else ["rna", "lipid"])
    assert_same_values(cohort.frame("rna"))
    if lipid is not None:
        assert_same_values(cohort.frame("lipid"), lipid)


def test_read_cohort_aligns_vector_to_matrix_and_not_to_reordered_frame():
    cohort = read_list("frame_and_vector", outcome="label", covariates=["age"])
    assert get_labels(cohort) == LABELS
    assert cohort.covariates["age"].sort_index().tolist() == [31, 32, 33, 34, 35, 36]


def test_read_cohort_names_unread_elements():
    assert read_list("factors").notes[-1].endswith("the sample table is 'label'; did not read 'gene_names'.")
    assert read_list("frames", outcome="label").notes[-1].endswith("'patients'; did not read 'statistics'.")


def test_read_cohort_numbers_samples_without_names():
    cohort = read_list("unnamed_rows", outcome="label")
    assert_same_values(cohort.frame("rna"), COUNTS.set_axis(list("123456")))
    assert cohort.y.tolist() == list(LABELS.values())


def test_read_cohort_finds_shared_sample_axis_without_sample_table():
    assert_same_values(read_list("no_samples").frame("rna"))


def test_read_cohort_rejects_positional_outcome_if_tables_differ_in_order():
    with pytest.raises(po.InputError, match="6 values of 'label' have no sample names"):
        read_list("conflicting_order", outcome="label")


def test_read_cohort_advises_sheet_for_several_sample_tables():
    layouts = {"data": {"sheet": "two_sample_tables"}}
    cohort = follow_layout_advice("first", "Select one", data=PATH, layouts=layouts, outcome="label")
    assert get_labels(cohort) == LABELS


def test_read_view_selects_table_by_view_or_qualified_name():
    with pytest.raises(po.InputError, match=r"holds the views 'rna', 'lipid'\. Select one with `view='NAME'`"):
        po.read_view(PATH, sheet="factors")
    assert_same_values(po.read_view(PATH, sheet="factors", view="lipid"), COUNTS + 1)
    assert_same_values(po.read_view(PATH, sheet="factors$lipid"), COUNTS + 1)


def test_read_cohort_matches_list_to_separate_sample_table(tmp_path):
    pd.Series(LABELS, name="label").to_csv(tmp_path / "samples.csv")
    layouts = {"lipid": {"sheet": "conflicting_order"}}
    cohort = po.read_cohort({"lipid": PATH}, tmp_path / "samples.csv", layouts=layouts, outcome="label")
    assert_same_values(cohort.frame("lipid"))

"""Pooled QC samples and blanks among the classes."""

import pandas as pd
import pytest

import polyomic as po


def make_cohort(labels, **roles):
    sample_ids = [f"s{index}" for index in range(len(labels))]
    view = pd.DataFrame({"x": range(len(labels))}, sample_ids)
    return po.Cohort({"v": view}, pd.DataFrame({"label": labels}, sample_ids), outcome="label", **roles)


@pytest.mark.parametrize("label", ["QC", "pooled QC", "QC_pool", "sQC2", "Pool", "Blank", "solvent blank", "NTC"])
def test_cohort_excludes_and_counts_qc_samples_unless_classes_name_them(label):
    labels = ["case", label, "control", label]
    cohort = make_cohort(labels)
    assert cohort.y.tolist() == ["case", "control"]
    (note,) = cohort.notes
    assert (note.samples, note.text.settings[0].name) == (["s1", "s3"], "classes")
    assert note.public_text.startswith("Left out 2 samples with the label of a pooled QC sample")
    assert make_cohort(labels, classes=["case", "control", label]).y.tolist() == labels


@pytest.mark.parametrize("labels", [["QC", "sample"], ["LUSQC", "Liverpool", "control"]])
def test_cohort_keeps_class_that_is_no_qc_or_is_one_of_two(labels):
    assert make_cohort(labels).y.tolist() == labels


def test_cohort_parses_numeric_outcome_beside_qc_samples():
    cohort = make_cohort(["0.5", "QC", "1.75", "2.25"])
    assert (cohort.task, cohort.y.tolist()) == ("regression", [0.5, 1.75, 2.25])

"""Classifying columns by their headers."""

from polyomic.data.column_names import is_categorical_header, is_technical_header


def test_is_technical_header_matches_whole_words():
    assert all(map(is_technical_header, ["Site", "batch_id", "SeqRun", "plate2", "mirna_platform", "n_reads", "RIN"]))
    assert not any(map(is_technical_header, ["platelets", "label", "percent", "clinical_stage", "invasion_depth"]))


def test_is_categorical_header_excludes_quantities():
    assert all(map(is_categorical_header, ["centre", "site_code", "batch number", "race"]))
    assert not any(map(is_categorical_header, ["days_in_hospital", "run_order", "grade", "reads"]))

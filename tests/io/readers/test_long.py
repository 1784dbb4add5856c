"""Pivoting long tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from tests.helpers.format_files import get_observed_values, read_view_cohort, write_table


def test_long_table_gives_one_view_per_level_of_view_column(tmp_path):
    text = "view sample feature value\nrna a x 1\nrna b x 2\nprotein a x 3\nprotein a y 4"
    path = write_table(tmp_path / "long.txt", text)
    for cohort in (po.read_cohort(data=path), read_view_cohort(path), po.read_cohort({"rna": path, "protein": path})):
        assert get_observed_values(cohort, "rna") == {"a": {"x": 1}, "b": {"x": 2}}
        assert cohort.frame("protein").dropna().to_dict("index") == {"a": {"x": 3, "y": 4}}
    assert po.read_view(path, view="protein").shape == (1, 2)
    with pytest.raises(po.InputError, match="holds the views 'rna', 'protein'"):
        po.read_view(path)


def test_long_table_matches_pandas_pivot_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("polyomic.io.sheets.delimited._BATCH_SIZE_BYTES", 1000)
    monkeypatch.setattr("polyomic.io.sheets.delimited._CHUNK_SIZE_CHARACTERS", 500)
    monkeypatch.setattr("polyomic.io.sheets.files._BATCH_SIZE_CELLS", 300)
    monkeypatch.setattr("polyomic.io.sheets.files._MIN_BATCH_ROWS", 1)
    rng = np.random.default_rng(0)
    pairs = pd.MultiIndex.from_product([[f"s, {n}" for n in range(20)], [f"g{n}" for n in range(20)]])
    records = pd.Series(rng.normal(size=400), pairs).sample(300, random_state=0).rename_axis(["SampleID", "Assay"])
    records.rename("NPX").to_csv(tmp_path / "long.csv")
    records.rename("NPX").reset_index().astype({"Assay": "category"}).to_parquet(tmp_path / "long.parquet")
    for name in ("long.csv", "long.parquet"):
        assert_allclose(
            po.read_view(tmp_path / name).sort_index(axis=1), records.unstack().sort_index(axis=1), rtol=1e-6
        )


def test_long_table_merges_case_variants_unless_sample_has_both(tmp_path):
    path = write_table(tmp_path / "long.txt", "sample feature value\na g0 1\nb G0 2\na Co 3\na CO 4\nb Co 5\nb CO 6")
    cohort = read_view_cohort(path)
    assert get_observed_values(cohort) == {"a": {"G0": 1, "Co": 3, "CO": 4}, "b": {"G0": 2, "Co": 5, "CO": 6}}
    assert "merged 1 feature into others whose names differ only in case ('g0')" in cohort.notes[0]


def test_long_table_merges_unicode_forms_of_feature(tmp_path):
    path = write_table(tmp_path / "long.txt", "sample feature value\na ur\u00e9e 1\nb ure\u0301e 2\na x 3\nb x 4")
    assert po.read_view(path).to_numpy().tolist() == [[1, 3], [2, 4]]


def test_long_table_rejects_feature_in_several_units(tmp_path):
    text = "sample feature value unit\na x 1 µmol/L\nb x 2 uM\na y 3 mg/L\nb y 4 {}"
    with pytest.raises(po.InputError, match="'y' is in 'g/L', 'mg/L'"):
        po.read_view(write_table(tmp_path / "long.txt", text.format("g/L")))
    assert po.read_view(write_table(tmp_path / "long.txt", text.format("mg/l"))).shape == (2, 2)

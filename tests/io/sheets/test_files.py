"""Binary file formats."""

import anndata
import mudata
import pandas as pd
import pyreadstat
import pytest
import rdata
from numpy.testing import assert_allclose

import polyomic as po
from tests.helpers.cohorts import make_small_tables
from tests.helpers.format_files import EXPECTED_VALUES, FORMAT_FILES, get_observed_values, read_view_cohort, write_table
from tests.helpers.paths import FIXTURES


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_binary_formats_and_objects_give_same_cohort(tmp_path):
    views, samples = make_small_tables(20)
    samples = samples[["label", "number"]]
    expected = po.Cohort(views, samples, outcome="number")
    views["rna"].T.to_excel(tmp_path / "rna.xlsx", startrow=2)
    samples.to_excel(tmp_path / "samples.xlsx")
    views["cnv"].T.to_parquet(tmp_path / "cnv.parquet")
    samples.to_parquet(tmp_path / "samples.parquet")
    assays = {name: anndata.AnnData(view) for name, view in views.items()}
    assays["rna"].write_h5ad(tmp_path / "rna.h5ad")
    multimodal = mudata.MuData(assays)
    multimodal.obs = multimodal.obs.join(samples)
    multimodal.write(tmp_path / "all.h5mu")
    for cohort in (
        po.read_cohort(
            {"rna": tmp_path / "rna.xlsx", "cnv": tmp_path / "cnv.parquet"}, tmp_path / "samples.xlsx", outcome="number"
        ),
        po.read_cohort({"rna": tmp_path / "rna.h5ad"}, tmp_path / "samples.parquet", outcome="number"),
        po.read_cohort(data=tmp_path / "all.h5mu", outcome="number"),
        po.Cohort(multimodal, outcome="number"),
        po.Cohort(assays, samples, outcome="number"),
    ):
        assert_allclose(cohort.y, expected.y)
        for name in cohort.views:
            pd.testing.assert_frame_equal(cohort.frame(name), expected.frame(name))


def test_rds_list_provides_view_and_sample_table(tmp_path):
    # R saved a list of the matrix `counts`, the data frame `samples` with the factor `group`, and a string.
    path = FIXTURES / "counts.rds"
    cohort = read_view_cohort(path, path, outcome="group")
    assert (get_observed_values(cohort), cohort.y.tolist()) == (EXPECTED_VALUES, ["well", "ill"])
    rdata.write_rds(tmp_path / "view.rds", "words")
    with pytest.raises(po.InputError, match="holds no data frame"):
        po.read_view(tmp_path / "view.rds")


@pytest.mark.parametrize("suffix", ["sav", "dta", "xpt"])
def test_statistical_software_files_apply_value_labels(suffix, tmp_path):
    table = pd.DataFrame({"id": ["a", "b"], "arm": [1, 2]})
    path = tmp_path / f"samples.{suffix}"
    if suffix == "xpt":
        pyreadstat.write_xport(table, str(path))
    else:
        getattr(pyreadstat, f"write_{suffix}")(table, str(path), variable_value_labels={"arm": {1: "drug", 2: "none"}})
    cohort = read_view_cohort(write_table(tmp_path / "view.txt", FORMAT_FILES["tidy"].text), path, outcome="arm")
    assert cohort.y.tolist() == ([1, 2] if suffix == "xpt" else ["drug", "none"])

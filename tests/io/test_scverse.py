"""AnnData and MuData files."""

import anndata
import mudata
import pandas as pd
import pytest

import polyomic as po
from tests.helpers.containers import COUNTS, LABELS, assert_same_values, get_labels
from tests.helpers.format_files import EXPECTED_VALUES, read_view_cohort


def test_h5ad_gives_requested_layer(tmp_path):
    adata = anndata.AnnData(pd.DataFrame(EXPECTED_VALUES, dtype=float).T)
    adata.layers["counts"] = 10 * adata.X
    path = tmp_path / "view.h5ad"
    adata.write_h5ad(path)
    assert "X, and not the layers 'counts'" in read_view_cohort(path).notes[0]
    assert po.read_view(path, layer="counts").at["b", "y"] == 40
    assert po.read_cohort(data=path, layouts={"data": {"layer": "counts"}}).frame("X").at["b", "y"] == 40
    with pytest.raises(po.InputError, match="has no layer 'count'"):
        po.read_view(path, layer="count")


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_h5mu_sample_table_includes_columns_of_modalities(tmp_path):
    samples = pd.DataFrame({"label": pd.Series(LABELS), "batch": list("aabbcc")})
    rna = anndata.AnnData(COUNTS[:4], samples[:4])
    protein = anndata.AnnData(COUNTS[:1:-1].add_prefix("p"), samples[:1:-1].assign(batch=list("xxyy")))
    multimodal = mudata.MuData({"rna": rna, "protein": protein})
    multimodal.write(tmp_path / "study.h5mu")
    for cohort in (
        po.read_cohort(data=tmp_path / "study.h5mu", outcome="label"),
        po.Cohort(multimodal, outcome="label"),
    ):
        assert get_labels(cohort) == LABELS
        assert cohort.samples.loc["s3", ["rna:batch", "protein:batch"]].tolist() == ["b", "y"]
    assert_same_values(po.read_view(tmp_path / "study.h5mu", view="rna"), COUNTS[:4])

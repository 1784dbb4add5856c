"""The views and the sample table of aggregated cells."""

import zipfile

import mudata
import numpy as np
import pandas as pd
import pytest

import polyomic as po
from tests.helpers.cells import COLUMNS, aggregate, assert_aggregate_equal, make_cells


def test_sample_table_has_columns_that_are_constant_within_samples():
    cells = make_cells()
    cells.obs["visits"] = (cells.obs["age"] // 1).astype(int).where(cells.obs["donor"] != "d0")
    cells.obs["sex"] = pd.Categorical(np.where(cells.obs["donor"] == "d0", None, "F"))
    cells.obs.loc[cells.obs_names[::3], "age"] = np.nan
    cells.obs.loc[cells.obs_names[::5], "label"] = "unknown"

    samples = aggregate(cells, outcome="label").samples

    assert samples.columns.tolist() == ["donor", "label", "age", "visits", "sex"]
    assert samples.loc["d3"].tolist() == ["d3", "case", 33.5, 33, "F"]
    assert samples.loc["d0", ["visits", "sex"]].isna().all()


def test_sample_with_few_cells_lacks_view_and_keeps_proportions():
    cells = make_cells()
    observations = cells.obs
    observations.loc[observations.query("donor == 'd0' and cell_type == 'B'").index[:21], "cell_type"] = "NK"

    cohort = aggregate(cells)

    assert cohort.view_mask.loc["d0"].to_dict() == {"B": False, "T": True, "proportions": True}
    assert cohort.frame("B").loc["d0"].isna().all()
    expected = pd.crosstab(observations["donor"], observations["cell_type"], normalize="index")
    np.testing.assert_allclose(cohort.frame("proportions")[expected.columns], expected, rtol=1e-6)
    assert "no view of 'NK', for which fewer than 3 samples have 10 cells" in cohort.notes[-1]
    assert aggregate(cells, {"min_cells": 9}).view_mask["B"].all()
    assert list(aggregate(cells, {"view": "NK"}).views) == ["NK"]


def test_cells_without_sample_or_type_are_counted():
    cells = make_cells(types=("B", "T", "doublet"))
    typed_names = cells.obs.query("cell_type != 'doublet'").index
    cells.obs.loc[typed_names[:3], "donor"] = [None, "", "NA"]
    cells.obs.loc[typed_names[3:5], "cell_type"] = [None, "Unknown"]

    cohort = aggregate(cells, {"ignore": "doublet"})

    assert_aggregate_equal(cohort, cells.to_df(), cells.obs.loc[typed_names[5:]], "sum")
    assert cohort.views["proportions"].features.tolist() == ["B", "T"]
    for phrase in ("235 cells to 6 samples", "3 cells without a sample ID", "2 cells without a cell", "120 cells of"):
        assert phrase in cohort.notes[-1]


def test_labels_that_differ_in_spaces_case_or_number_type_are_merged():
    cells = make_cells()
    expected = aggregate(cells)
    cells.obs["donor"] = cells.obs["donor"].str[1].astype(float)
    cells.obs.loc[cells.obs.query("cell_type == 'B'").index[::2], "cell_type"] = " b "

    cohort = aggregate(cells, id="Donor")

    assert cohort.sample_ids.tolist() == list("012345")
    np.testing.assert_array_equal(cohort.frame("B"), expected.frame("B"))


def test_cell_type_names_stay_text_and_avoid_reserved_names():
    types = ("CD4+ T", "CD4- T", "NK/T, CD56=hi", "proportions", "covariates")
    cells = make_cells(types=types)

    assert set(aggregate(cells).views) == {*types[:4], "proportions (cell type)", "covariates (cell type)"}
    assert set(aggregate(cells).views["proportions"].features) == set(types)
    assert list(aggregate(cells, {"view": "NK/T, CD56=hi,CD4- T"}).views) == ["CD4- T", "NK/T, CD56=hi"]


def test_cell_type_none_pools_cells_of_sample():
    cells = make_cells()

    cohort = aggregate(cells, cell_type="none")

    assert list(cohort.views) == ["X"]
    assert_aggregate_equal(cohort, cells.to_df(), cells.obs.assign(cell_type="X"), "sum")


def test_outcome_that_varies_within_donor_is_refused_with_working_advice():
    cells = make_cells(n_cells=120)
    cells.obs["label"] = np.tile(["ctrl", "stim"], 360)
    with pytest.raises(po.InputError, match="'label' varies among the cells of 6 samples") as raised:
        aggregate(cells, outcome="label")

    cohort = aggregate(cells, outcome="label", **{s.name: s.value for s in raised.value.message.settings})

    assert cohort.sample_ids[:2].tolist() == ["d0_ctrl", "d0_stim"]
    assert cohort.groups[0] == cohort.groups[1] != cohort.groups[2]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_mudata_gives_view_for_each_modality_and_type(tmp_path):
    rna = make_cells()
    protein = rna[rna.obs["donor"] != "d0"][::-1, :3].copy()
    protein.X = protein.X + 0.25
    protein.var_names, protein_observations, protein.obs = ["CD3", "CD4", "CD8"], protein.obs, protein.obs[[]]
    cells = mudata.MuData({"rna": rna, "protein": protein})
    cells.write(tmp_path / "cells.h5mu")

    for cohort in (aggregate(cells), po.read_cohort(data=tmp_path / "cells.h5mu", **COLUMNS, outcome="label")):
        assert_aggregate_equal(cohort, rna.to_df(), rna.obs, "sum", "rna:")
        assert_aggregate_equal(cohort, protein.to_df(), protein_observations, "mean", "protein:")
        assert cohort.view_mask.loc["d0"].tolist() == [False, False, True, True, True]
    cohort = po.read_cohort(data=tmp_path / "cells.h5mu", **COLUMNS, layouts={"rna": {"value": "mean"}})
    assert_aggregate_equal(cohort, rna.to_df(), rna.obs, "mean", "rna:")


def test_read_cohort_joins_archived_cells_to_sample_table_and_bulk_view(tmp_path):
    cells = make_cells()
    cells.obs_names = ["AAACCTGAGCATCATC-1"] * len(cells)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    with zipfile.ZipFile(tmp_path / "cells.zip", "w") as archive:
        archive.write(tmp_path / "cells.h5ad", "cells.h5ad")
    samples = pd.DataFrame({"response": list("yynnyn"), "patient": [f"D{n}" for n in range(5, -1, -1)]})
    samples.to_csv(tmp_path / "samples.csv", index=False)
    pd.DataFrame({"crp": np.arange(6) + 0.5, "il6": 1.5}, samples["patient"]).to_csv(tmp_path / "plasma.csv")

    cohort = po.read_cohort(
        {"plasma": tmp_path / "plasma.csv"},
        tmp_path / "samples.csv",
        data=tmp_path / "cells.zip",
        outcome="response",
        **COLUMNS,
    )

    assert cohort.y.tolist() == aggregate(cells, samples=samples, outcome="response").y.tolist() == list("yynnyn")
    assert cohort.frame("plasma").at["D1", "crp"] == 4.5
    np.testing.assert_array_equal(cohort.frame("B"), aggregate(cells).frame("B")[::-1])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"id": None}, "needs the column of their samples"),
        ({"cell_type": "celltype"}, "Did you mean 'cell_type'"),
        ({"id": "total_counts"}, "Too few samples"),
        ({"layouts": {"B": {"layer": "X"}}}, "no layout can be given for 'B'"),
        ({"cell_type": None, "layouts": {"data": {"min_cells": 5}}}, "is for cells"),
        ({"data": "cells.csv"}, "needs the cells in an h5ad"),
    ],
)
def test_read_cohort_rejects_invalid_cell_settings(keywords, message, tmp_path):
    make_cells().write_h5ad(tmp_path / "cells.h5ad")
    with pytest.raises(po.InputError, match=message):
        po.read_cohort(**{"data": tmp_path / "cells.h5ad"} | COLUMNS | keywords)


def test_aggregate_cells_rejects_data_frame():
    with pytest.raises(po.InputError, match="Give an AnnData"):
        aggregate(make_cells().to_df())


@pytest.mark.parametrize("limit", ["views.MAX_CELLS", "observations._MAX_CELL_TYPES"])
def test_aggregate_cells_refuses_input_past_limit(limit, monkeypatch):
    monkeypatch.setattr(f"polyomic.io.cells.{limit}", 1)
    with pytest.raises(po.InputError, match="the limit is 1 "):
        aggregate(make_cells())


def test_check_pairs_two_donors_with_one_sample_of_each_class():
    cells = make_cells(2, 200)
    cells.obs["label"] = np.tile(["ctrl", "stim"], 200)

    assert po.check(aggregate(cells, id="donor,label", outcome="label")).subjects == "share their donor"


def test_interferon_file_has_documented_sum_and_paired_donors(shared):
    cohort = aggregate(shared / "cells" / "pbmc_interferon.h5ad", id="sample", outcome="condition")

    assert cohort.frame("B cells").at["stim101", "ISG15"] == 978
    assert po.check(cohort).subjects == "share their donor"

"""qPCR exports, and the conversion of Ct to expression."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from tests.helpers.format_files import EXPECTED_VALUES, FORMAT_FILES, get_observed_values, read_view_cohort, write_table


def test_quantstudio_results_are_found_below_other_sections(tmp_path):
    settings = "".join(f"*~Block~Type~=~96-Well~Block~{number}\n" for number in range(45))
    curves = "[Amplification~Data]\nWell Cycle Target~Name Rn\n" + "1 1 x 0.5\n" * 300
    text = f"{settings}{curves}[Results]\n{FORMAT_FILES['QuantStudio'].text}\n[Melt~Curve]\n1 1 x 0.5 1 2 3 4 5"
    assert get_observed_values(read_view_cohort(write_table(tmp_path / "view.txt", text))) == EXPECTED_VALUES


def test_cfx_well_without_cq_is_not_detected(tmp_path):
    text = "Well Target Content Sample Cq\nA1 x Unkn-01 a 30.5\nA2 y Unkn-01 a NaN\nA3 x Std-01 dilution 20"
    cohort = po.read_cohort({"v": write_table(tmp_path / "view.csv", text, ",")})
    assert get_observed_values(cohort) == {"a": {"x": 9.5, "y": -np.inf}}


def test_headerless_sds_files_are_named_by_file(tmp_path):
    for name, cycles in {"a": "30.5", "b": "Undetermined"}.items():
        text = f"1 Plate A1 Passed Sample01 x Target {cycles}\n2 Plate A2 Flagged Sample01 y Target 40"
        write_table(tmp_path / f"{name}.txt", text)
    assert po.read_view(tmp_path).to_dict("list") == {"x": [9.5, -np.inf], "y": [-np.inf, -np.inf]}


def test_biomark_heat_map_is_rejected(tmp_path):
    path = write_table(tmp_path / "view.csv", "Export~Type Heat~Map~Results ¤\n¤ x y\na 20.5 21.5\nb 22.5 999", ",")
    with pytest.raises(po.InputError, match="Export the run as Table Results"):
        po.read_view(path)


def test_wells_that_disagree_are_rejected_until_sample_column_is_named(tmp_path):
    path = write_table(tmp_path / "view.txt", "Sample Tube Gene Ct\n1 a x 20\n1 b x 24\n1 a y 30\n1 b y 33")
    with pytest.raises(po.InputError, match="`sample='Sample'`"):
        po.read_view(path)
    assert po.read_view(path, sample="Sample").to_dict("list") == {"x": [18], "y": [8.5]}
    assert po.read_view(path, sample="Tube").to_dict("list") == {"x": [20, 16], "y": [10, 7]}


def test_delta_ct_is_negated(tmp_path):
    path = write_table(tmp_path / "view.txt", "Sample Gene Ct Delta~Ct\na x 20 -1.5\na y 21.5 0")
    assert po.read_view(path, value="Delta Ct").to_dict("list") == {"x": [1.5], "y": [0]}


def test_wide_ct_table_gives_direction_and_fold_change_of_expression_with_advised_option(tmp_path):
    rng = np.random.default_rng(0)
    labels = pd.Series(["case", "control"] * 20, [f"s{index}" for index in range(40)], name="label")
    cycles = pd.DataFrame(rng.normal(25, 0.2, (40, 5)), labels.index).add_prefix("g")
    cycles.loc[labels == "case", "g0"] -= 2
    cycles.loc[labels == "control", "g1"] = np.nan
    cycles.T.to_csv(tmp_path / "view.csv", index_label="Detector", na_rep="Undetermined")
    labels.to_csv(tmp_path / "samples.csv", index_label="id")
    with pytest.raises(po.InputError, match=r"`scale='ct'`.*`scale='abundance'`"):
        po.read_view(tmp_path / "view.csv")
    assert po.read_view(tmp_path / "view.csv", scale="abundance").at["s0", "g0"] == np.float32(cycles.at["s0", "g0"])
    cohort = read_view_cohort(tmp_path / "view.csv", tmp_path / "samples.csv", layouts={"v": {"scale": "ct"}})
    differences = cohort.frame("v").groupby(labels).mean().diff(-1).loc["case"]
    assert (differences["g0"], cohort.frame("v").at["s1", "g1"]) == (pytest.approx(2, abs=0.2), -np.inf)
    standardised = po.Preprocessor().fit_transform(cohort).frame("v").groupby(labels).mean()
    assert (standardised.loc["case"] > standardised.loc["control"])[["g0", "g1"]].all()

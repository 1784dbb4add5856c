"""Samples, features and values that a file marks as failed or as no measurement."""

import pandas as pd
import pytest

import polyomic as po
from tests.helpers.format_files import get_observed_values, write_table

KEEP_FLAGGED = {"v": {"flagged": "keep"}}
OLINK = """SampleID SampleType OlinkID Assay NPX SampleQC AssayQC
a SAMPLE OID1 x 1 WARN PASS
a SAMPLE OID2 y 2 WARN WARN
b SAMPLE OID1 x 3 FAIL PASS
c SAMPLE_CONTROL_1 OID1 x 4 PASS PASS
d CALIBRATOR_A OID1 x 5 PASS PASS
e NOT_USED OID1 x 6 PASS PASS"""
OLINK_WIDE = """Assay x y QC~Warning
OlinkID OID1 OID2 ¤
Assay~warning Pass Warning ¤
a 1 2 Warning
b 3 4 Fail"""
ADAT = """^HEADER
!ProcessSteps Raw~RFU,~Hyb~Normalization,~medNormInt,~anmlQC
^TABLE_BEGIN
¤ ¤ ¤ SeqId x y z
¤ ¤ ¤ Type Protein Non-Human Protein
¤ ¤ ¤ Organism Human Hornet Mouse
SampleId SampleType RowCheck ¤ ¤ ¤ ¤
a Sample PASS ¤ 1 2 3
b Sample FLAG ¤ 4 5 6"""
DIANN = """Run Protein.Group PG.MaxLFQ Q.Value PG.Q.Value Global.PG.Q.Value
a x 1 0.01 0.05 1e-2
a y 2 0.001 0.001 0.4
b x 3 0.02 0.001 0.001
b z 4 0.001 0.06 0.001"""


@pytest.mark.parametrize(
    ("text", "phrases", "full_shape"),
    [
        (OLINK, ["1 row with a failed sample QC and 1 row with an assay warning", "3 wells"], (2, 2)),
        (OLINK_WIDE, ["1 sample with a failed sample QC", "1 feature with an assay warning"], (2, 2)),
        (ADAT, ["1 sample with a flag in RowCheck", "2 features with no human protein"], (2, 3)),
        (DIANN, ["1 row with a Global.PG.Q.Value above 1%", "1 row with a PG.Q.Value above 5%"], (2, 3)),
    ],
    ids=["Olink, long", "Olink, wide", "SomaScan", "DIA-NN"],
)
def test_read_cohort_drops_and_counts_flagged_data_unless_option_keeps_them(text, phrases, full_shape, tmp_path):
    views = {"v": write_table(tmp_path / "view.txt", text)}
    cohort = po.read_cohort(views)
    assert get_observed_values(cohort) == {"a": {"x": 1}}
    assert all(phrase in cohort.notes[0] for phrase in [*phrases, f"`layouts={KEEP_FLAGGED}` keeps them"])
    assert po.read_cohort(views, layouts=KEEP_FLAGGED).shape == full_shape


def test_q_value_flags_apply_to_typed_columns(tmp_path):
    pd.read_csv(write_table(tmp_path / "report.tsv", DIANN), sep="\t").to_parquet(tmp_path / "report.parquet")
    assert po.read_view(tmp_path / "report.parquet").to_dict("index") == {"a": {"x": 1}}


def test_flagged_features_remain_for_read_view_and_for_model(tmp_path):
    path = write_table(tmp_path / "view.adat", ADAT)
    assert po.read_view(path).to_dict("index") == {"a": {"x": 1, "y": 2, "z": 3}}
    assert po.read_cohort({"v": path}, features={"v": pd.Index(["x", "z"])}).frame("v").at["a", "z"] == 3


@pytest.mark.parametrize("text", [ADAT.replace("PASS", "FLAG"), "SampleID Assay NPX SampleQC\na x 1 FAIL"])
def test_read_view_names_option_if_every_sample_failed(text, tmp_path):
    path = write_table(tmp_path / "view.txt", text)
    with pytest.raises(po.InputError, match=r"Nothing remains.*`flagged='keep'`"):
        po.read_view(path)
    assert po.read_view(path, flagged="keep").at["a", "x"] == 1


@pytest.mark.parametrize(("last_step", "expected"), [("anmlQC", True), ("anmlQC,~anmlSMP", False)])
def test_adat_needs_size_factors_unless_its_steps_normalise_samples(last_step, expected, tmp_path):
    path = write_table(tmp_path / "view.adat", ADAT.replace("anmlQC", last_step))
    assert po.read_cohort({"v": path}).views["v"].needs_size_factors is expected

"""Control wells and blanks."""

import polyomic as po
from tests.helpers.format_files import FORMAT_FILES, read_view_cohort, write_table


def test_read_cohort_keeps_control_wells_only_if_in_sample_table(tmp_path):
    path = write_table(tmp_path / "view.txt", FORMAT_FILES["MS-DIAL"].text)
    assert po.read_view(path).index.tolist() == ["a", "b", "solvent"]
    assert po.read_cohort({"v": path}).sample_ids.tolist() == ["a", "b"]
    assert "set aside 1 well of controls" in read_view_cohort(path).notes[0]
    assert len(read_view_cohort(path, write_table(tmp_path / "all.txt", "id y\na 1\nb 2\nsolvent 3"))) == 3


def test_read_cohort_keeps_patient_named_like_control(tmp_path):
    path = write_table(
        tmp_path / "view.txt", FORMAT_FILES["Olink, long"].text.replace(" b SAMPLE", " control_1 SAMPLE")
    )
    assert po.read_cohort({"v": path}).sample_ids.tolist() == ["a", "control_1"]

"""Zip and tar archives."""

import io
import tarfile
import tempfile
import zipfile

import pandas as pd
import pytest

import polyomic as po
from polyomic.io.containers import archive
from tests.helpers.containers import COUNTS, LABELS, R_FIXTURES, assert_same_values, follow_layout_advice, get_labels

VIEW_TEXT = COUNTS.T.to_csv()
SAMPLES_TEXT = pd.Series(LABELS, name="label").rename_axis("id").to_csv()
SAMPLE_FILES = {f"run/{name}.tsv": row.astype(int).to_csv(sep="\t", header=False) for name, row in COUNTS.iterrows()}


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    """Assert that each test leaves no extracted file."""
    directory = tmp_path / "scratch"
    directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    yield
    assert not list(directory.iterdir())


def write_archive(path, contents):
    contents = {name: data.encode() if isinstance(data, str) else data for name, data in contents.items()}
    if path.suffix.lower() in (".zip", ".qza"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
            for name, data in contents.items():
                file.writestr(name, data)
        return path
    with tarfile.open(path, "w:gz") as file:
        for name, data in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            file.addfile(member, io.BytesIO(data))
    return path


@pytest.mark.parametrize("name", ["bundle.ZIP", "bundle.tar.gz"])
def test_read_view_finds_only_table_among_auxiliary_files(name, tmp_path):
    auxiliary_names = ["README.txt", "checksum_sha256.txt", "report.pdf", "__MACOSX/run/._npx.csv", "run/.DS_Store"]
    path = write_archive(tmp_path / name, {"run/npx.csv": VIEW_TEXT} | dict.fromkeys(auxiliary_names, "text"))
    assert_same_values(po.read_view(path))


def test_read_view_finds_data_of_qiime_artifact(tmp_path):
    names = ["id/VERSION", "id/metadata.yaml", "id/checksums.md5", "id/provenance/action/action.yaml"]
    path = write_archive(tmp_path / "table.qza", {"id/data/table.csv": VIEW_TEXT} | dict.fromkeys(names, "text"))
    assert_same_values(po.read_view(path))


def test_read_cohort_reads_file_per_sample_beside_sample_table(tmp_path):
    path = write_archive(tmp_path / "study.zip", SAMPLE_FILES | {"run/metadata.csv": SAMPLES_TEXT})
    cohort = po.read_cohort({"rna": path}, path, outcome="label")
    assert_same_values(cohort.frame("rna"))
    assert get_labels(cohort) == LABELS


def test_read_cohort_selects_members_by_view_name_or_advised_sheet(tmp_path):
    tables = {"rna.csv": VIEW_TEXT, "protein.csv": (COUNTS + 1).to_csv(), "cohort.csv": SAMPLES_TEXT}
    path = write_archive(tmp_path / "study.zip", tables)
    views = {"rna": path, "protein": path}
    cohort = follow_layout_advice("cohort.csv", "holds the files", views=views, samples=path, outcome="label")
    assert_same_values(cohort.frame("rna"))
    assert_same_values(cohort.frame("protein"), COUNTS + 1)
    assert_same_values(follow_layout_advice("rna.csv", "holds the files", data=path).frame("X"))
    with pytest.raises(po.InputError, match=r"no file 'rna\.tsv'\. Did you mean 'rna\.csv'"):
        po.read_view(path, sheet="rna.tsv")


def test_read_cohort_passes_sheet_on_to_member(tmp_path):
    member = {"study.RData": (R_FIXTURES / "bioconductor.RData").read_bytes()}
    path = write_archive(tmp_path / "alone.zip", member)
    assert get_labels(po.read_cohort(data=path, layouts={"data": {"sheet": "se"}}, outcome="label")) == LABELS
    path = write_archive(tmp_path / "both.zip", member | {"other.csv": VIEW_TEXT})
    assert_same_values(po.read_view(path, sheet="study.RData/se"))


def test_read_view_error_names_member_and_not_scratch_path(tmp_path):
    path = write_archive(tmp_path / "arrays.zip", dict.fromkeys(["a.idat", "b.idat"], b"IDAT\3\0\0\0"))
    with pytest.raises(po.InputError) as error:
        po.read_view(path)
    assert str(error.value).startswith(f"{path / 'a.idat'} seems to be an IDAT file")


@pytest.mark.parametrize("name", ["view.zip", "view.tgz"])
def test_read_view_extracts_nothing_outside_scratch_directory(name, tmp_path):
    escaping_files = {"../../../escaped.csv": VIEW_TEXT, str(tmp_path / "absolute.csv"): VIEW_TEXT}
    assert_same_values(po.read_view(write_archive(tmp_path / name, escaping_files)))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scratch", name]


@pytest.mark.parametrize(("limit", "value"), [("MAX_ARCHIVE_BYTES", 50), ("MAX_ARCHIVE_FILES", 5)])
def test_read_view_rejects_archive_above_limit(limit, value, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, limit, value)
    with pytest.raises(po.InputError, match=r"exceeds the limit.*Unpack it"):
        po.read_view(write_archive(tmp_path / "view.zip", SAMPLE_FILES))


def test_read_view_rejects_truncated_or_empty_archive(tmp_path):
    path = write_archive(tmp_path / "view.zip", {"README.txt": "text"})
    with pytest.raises(po.InputError, match="holds no table"):
        po.read_view(path)
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(po.InputError, match="Cannot unpack the archive"):
        po.read_view(path)

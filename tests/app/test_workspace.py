"""Nothing outside the app's directory is read or written."""

import io
import json
import shutil
import tarfile
import zipfile

import h5py
import pytest

from polyomic.app.studies import Study
from polyomic.app.tasks.confinement import read_confined_config
from polyomic.app.workspace import Workspace
from polyomic.exceptions import InputError
from tests.app.app_server import extract_text

pytestmark = pytest.mark.xdist_group("app")


@pytest.fixture
def links(server, outside):
    """Create a directory with links to the outside, and one ordinary file."""
    directory = server.root / "links"
    (directory / "view").mkdir(parents=True)
    (directory / "file.csv").symlink_to(outside / "private.csv")
    (directory / "directory").symlink_to(outside)
    (directory / "view" / "s000.csv").symlink_to(outside / "private.csv")
    (directory / "ordinary.csv").write_text("a,b\n")
    yield directory
    shutil.rmtree(directory)


def read_config(server, study):
    return read_confined_config(Study(Workspace(server.root.resolve()), study.directory.name))


def test_browse_lists_neither_links_to_outside_nor_studies(study, links):
    assert "studies/" not in extract_text(study.get("browse").text)
    text = extract_text(study.get("browse", params={"path": "links"}).text)

    assert "ordinary.csv" in text
    assert "file.csv" not in text
    assert "directory/" not in text


@pytest.mark.parametrize(
    "path", ["..", "../outside/private.csv", "{outside}", "links/file.csv", "links/directory", "studies", "a\0b"]
)
def test_browse_refuses_path_outside_user_files(study, links, outside, path):
    path = path.format(outside=outside)

    assert study.get("browse", params={"path": path}).status_code == 400
    assert study.post("browse", path=path).status_code == 400
    assert study.read_settings() == {}


@pytest.mark.parametrize("path", ["links/view", ""])
def test_choose_refuses_directory_that_contains_forbidden_files(study, links, path):
    assert study.post("browse", path=path).status_code == 400


@pytest.mark.parametrize(
    "line",
    [
        'samples = "../../../outside/private.csv"',
        'data = "{outside}/private.csv"',
        'views.rna = "../../links/file.csv"',
        'views.rna = "../../links/view"',
        'gene_sets = "../../links/directory/private.csv"',
        'annotations.rna = "../../links/file.csv"',
        'targets = "../../links/file.csv"',
    ],
)
def test_study_file_cannot_name_outside_path(server, study, links, outside, line):
    (study.directory / "study.toml").write_text(line.format(outside=outside))

    page = study.wait_for_page("files")

    assert "leads outside" in page
    assert "private_column" not in page
    with pytest.raises(InputError, match="leads outside"):
        read_config(server, study)


def test_study_file_cannot_reach_outside_through_written_in(server, study, outside):
    (study.directory / "study.toml").write_text(f'samples = "private.csv"\nwritten_in = "{outside}"')

    with pytest.raises(InputError, match="leads outside"):
        read_config(server, study)


def test_study_file_cannot_name_scheduler(server, study):
    (study.directory / "study.toml").write_text(f'scheduler = "tcp://127.0.0.1:{server.port}"')

    with pytest.raises(InputError, match="uses no network"):
        read_config(server, study)


@pytest.mark.parametrize("name", ["scheduler", "samples", "written_in"])
def test_request_cannot_set_path_or_address(study, name):
    assert study.post("settings", changes=json.dumps([[[name], "value"]])).status_code == 400
    study.save_question(**{name: "value"})

    assert study.read_settings() == {}


@pytest.mark.parametrize("is_archived", [False, True])
def test_preview_refuses_hdf5_with_external_link(study, outside, tmp_path, is_archived):
    path = tmp_path / "cohort.h5ad"
    with h5py.File(path, "w") as file:
        file["X"] = h5py.ExternalLink(str(outside / "private.h5"), "X")
    if is_archived:
        with zipfile.ZipFile(tmp_path / "cohort.zip", "w") as archive:
            archive.write(path, path.name)
        path = tmp_path / "cohort.zip"
    study.upload({path.name: path.read_bytes()})

    assert "refers to data in other files" in study.wait_for_page("files")


def test_preview_follows_no_path_or_link_in_archive(study, outside):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        link = tarfile.TarInfo("samples.csv")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside / "private.csv")
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("../../../../../../outside/written.csv"))
    study.upload({"samples.tar": buffer.getvalue()})

    page = study.wait_for_page("files")

    assert "Not read." in page
    assert "private_column" not in page
    assert [path.name for path in outside.iterdir()] == ["private.csv"]


@pytest.mark.parametrize("name", ["results", "uploads"])
def test_study_directory_link_is_neither_written_nor_emptied(study, outside, name):
    (study.directory / name).symlink_to(outside)

    response = study.post("run") if name == "results" else study.upload({"rna.csv": b"a,b\n"})
    study.post("delete")

    assert response.status_code == 400
    assert not study.directory.exists()
    assert [path.name for path in outside.iterdir()] == ["private.csv"]


def test_results_serve_only_own_files(study, outside):
    results = study.directory / "results"
    results.mkdir()
    (results / "scores.csv").write_text("value\n")
    names = ["scores.csv", "../study.toml", str(outside / "private.csv")]
    (results / ".polyomic.json").write_text(json.dumps({name: ["run", None] for name in names}))
    (study.directory / ".app" / "run.json").write_text('{"status": "failed", "queued_at": 0}')

    statuses = [study.get(f"results/{name.replace('/', '%2F')}").status_code for name in names]

    assert statuses == [200, 404, 404]
    assert zipfile.ZipFile(io.BytesIO(study.get("results.zip").content)).namelist() == ["Study/scores.csv"]


def test_study_id_cannot_leave_studies(server, tmp_path):
    (tmp_path / "study.toml").touch()
    (server.root / "study.toml").touch()
    (server.root / "studies" / "linked").symlink_to(tmp_path)

    for study_id in ("linked", "%2E%2E", ".app"):
        assert server.client.post(f"/studies/{study_id}/delete").status_code == 404
    assert (tmp_path / "study.toml").exists()
    assert (server.root / "study.toml").exists()

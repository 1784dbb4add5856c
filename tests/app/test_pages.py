"""The files step, the management of studies and the server's start, without a browser or a run."""

import html
import io
import re

import pandas as pd
import pytest
from typer.testing import CliRunner

from polyomic.cli import app, serve
from tests.app.app_server import extract_text
from tests.helpers.cohorts import make_small_tables

pytestmark = pytest.mark.xdist_group("app")


def find_file_id(page, name):
    return re.search(rf'id="file-(\w+)-name">{re.escape(name)}<', page)[1]


def press_choice(study, page, label):
    changes = re.search(rf'name="changes" value="([^"]*)">\s*<button>{re.escape(label)}<', page)[1]
    assert study.post("settings", changes=html.unescape(changes)).status_code == 303


def test_files_page_counts_matching_samples(study, cohort_files):
    samples = b"".join(cohort_files["samples.csv"].splitlines(keepends=True)[:51])
    study.upload({"rna.csv": cohort_files["rna.csv"], "samples.csv": samples})

    text = extract_text(study.wait_for_page("files"))

    assert "60 samples and 120 features. 50 match the sample table." in text
    assert "Format: samples in columns." in text
    assert "50 rows and 10 columns." in text


def test_files_page_offers_each_sheet_of_workbook(study, cohort_files):
    views, _ = make_small_tables(n=60)
    workbook = io.BytesIO()
    with pd.ExcelWriter(workbook) as writer:
        views["rna"].to_excel(writer, sheet_name="Plasma")
        views["cnv"].to_excel(writer, sheet_name="Urine")
    study.upload({"assay.xlsx": workbook.getvalue(), "samples.csv": cohort_files["samples.csv"]})
    page = study.wait_for_page("files")
    assert str(study.directory) not in page

    press_choice(study, page, "Sheet or member: Urine")
    assert "15 features" in study.wait_for_page("files")
    study.post(f"files/{find_file_id(page, 'assay.xlsx')}/duplicate")
    press_choice(study, study.wait_for_page("files"), "Sheet or member: Plasma")

    assert study.read_settings()["layouts"] == {"assay": {"sheet": "Urine"}, "assay_2": {"sheet": "Plasma"}}


def test_upload_takes_directory_gene_sets_and_annotation(study):
    counts = {f"counts/s{number}.txt": b"g1\t%d\ng2\t5\n__no_feature\t1\n" % number for number in range(3)}
    study.upload(counts | {"sets.gmt": b"set\tnone\tA\tB\n", "genes.csv": b"feature,gene\ng1,A\ng2,B\n"})
    study.post(f"files/{find_file_id(study.get('files').text, 'genes.csv')}/role", role="annotations", view="genes")

    text = extract_text(study.wait_for_page("files"))

    assert "3 samples and 2 features." in text
    assert "1 gene set." in text
    settings = study.read_settings()
    assert (list(settings["views"]), list(settings["annotations"])) == (["counts"], ["counts"])


def test_split_adds_files_of_cohort_directory(study, cohort_files):
    study.upload({f"cohort/{name}": content for name, content in cohort_files.items()})
    page = study.wait_for_page("files")
    assert "Add each of its files" in page

    study.post(f"files/{find_file_id(page, 'cohort')}/split")

    assert study.wait_for_page("files").count("All match the sample table.") == 2


def test_remove_deletes_upload_and_its_preview(study, cohort_files):
    study.upload({"rna.csv": cohort_files["rna.csv"]})

    study.post(f"files/{find_file_id(study.wait_for_page('files'), 'rna.csv')}/remove")

    assert "no files yet" in study.get("files").text
    assert sorted(path.name for path in study.directory.rglob("*.*")) == [".app", "study.json", "study.toml"]


@pytest.mark.parametrize("is_transposed", [False, True])
def test_question_page_summarises_columns(study, cohort_files, is_transposed):
    _, samples = make_small_tables(n=60)
    content = (samples.T if is_transposed else samples).to_csv().encode()
    study.upload({"rna.csv": cohort_files["rna.csv"], "samples.csv": content})

    text = extract_text(study.wait_for_page("question"))

    counts = samples["label"].value_counts()
    assert f"label – control ({counts['control']}), case ({counts['case']})" in text
    assert (
        f"numbers from {samples['age'].min():g} to {samples['age'].max():g}; {samples['age'].isna().sum()} miss" in text
    )


def test_question_page_keeps_and_explains_incomplete_settings(study, cohort_files):
    study.upload(cohort_files)

    response = study.post("question", fields="time", time="time", **{"continue": ""})

    assert response.headers["location"].endswith("/question")
    assert study.read_settings()["time"] == "time"
    assert "Survival needs both Follow-up time and Event column" in extract_text(study.wait_for_page("question"))


def test_command_switch_drops_settings_that_it_would_ignore(study):
    study.save_question(outcome="label", folds="3", seed="7")

    study.post("question", command="explore")

    assert study.read_settings() == {"seed": 7}


def test_delete_keeps_chosen_files_and_copies(server, study, cohort_files):
    (server.root / "samples.csv").write_bytes(cohort_files["samples.csv"])
    (study.directory / "own.csv").write_bytes(cohort_files["cnv.csv"])
    (study.directory / "study.toml").write_text('views.cnv = "own.csv"')
    study.post("browse", path="samples.csv")
    study.upload({"rna.csv": cohort_files["rna.csv"]})
    copy = server.follow_to_study(study.post("copy"))

    study.post("delete")

    assert [path.name for path in study.directory.iterdir()] == ["own.csv"]
    assert study.get("files").status_code == 404
    assert copy.wait_for_page("files").count("All match the sample table.") == 2
    copy.post("delete")
    assert (server.root / "samples.csv").read_bytes() == cohort_files["samples.csv"]


@pytest.mark.parametrize("text", ["not toml", "views = 3"])
def test_list_marks_unreadable_study_which_can_be_deleted(server, study, text):
    (study.directory / "study.toml").write_text(text)

    assert "Unreadable" in server.client.get("/").text
    assert study.get("files").status_code == 400
    assert study.get("delete").status_code == 200
    study.post("delete")
    assert "Unreadable" not in server.client.get("/").text


def test_app_refuses_directory_of_other_app(server):
    result = CliRunner().invoke(app, ["app", str(server.root), "--port", "0", "--no-browser"])

    assert result.exit_code == 2
    assert "Another polyomic app uses" in result.stderr


def test_app_refuses_port_in_use(server, tmp_path):
    result = CliRunner().invoke(app, ["app", str(tmp_path), "--port", str(server.port), "--no-browser"])

    assert result.exit_code == 2
    assert "--port 0" in result.stderr


def test_app_names_extra_without_dependencies(monkeypatch, tmp_path):
    monkeypatch.setattr(serve, "find_spec", lambda name: None)

    result = CliRunner().invoke(app, ["app", str(tmp_path)])

    assert result.exit_code == 2
    assert "pip install '.[app]'" in result.stderr

"""Each step in Chromium, against a server that the test starts."""

import io
import os
import shlex
import signal
import subprocess
import zipfile

import numpy as np
import pandas as pd
import pytest

from tests.app.app_server import POLYOMIC_COMMAND, TIMEOUT_SECONDS, AppServer, StudyClient, is_alive, wait_until
from tests.helpers.browsers import launch_chromium
from tests.helpers.cohorts import make_small_tables

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("app")]

_DROP_SCRIPT = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, text] of Object.entries(files)) dataTransfer.items.add(new File([text], name));
  document.querySelector("#upload").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
_FIND_UNLABELLED_SCRIPT = """() => [...document.querySelectorAll("input:not([type=hidden]), select")]
  .filter((input) => !input.labels.length && !input.ariaLabel).map((input) => input.outerHTML)"""


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium.browser
        chromium.browser.close()


@pytest.fixture
def page(browser):
    """Open a page of a phone's width, and fail on any error of a script or of the security policy."""
    with browser.new_context(viewport={"width": 390, "height": 800}, reduced_motion="reduce") as context:
        errors = []
        context.set_default_timeout(1000 * TIMEOUT_SECONDS)
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))
        yield context.new_page()
    assert errors == []


def read_step(page, step):
    """Wait until the page of `step` is complete, check its labels and width, and return its text."""
    page.wait_for_url(f"**/{step}*")
    page.wait_for_selector("[data-waiting]", state="detached")
    assert page.evaluate(_FIND_UNLABELLED_SCRIPT) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    return page.inner_text("main")


def press_button(page, name, role="button"):
    """Activate a control by keyboard, and wait for the next page."""
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.press("Enter")


def get_open_study(server, page):
    return StudyClient(server, page.url.split("/")[4])


def download_bytes(page, link_name):
    with page.expect_download() as download:
        page.get_by_role("link", name=link_name, exact=True).click()
    return download.value.path().read_bytes()


def read_popup(page, link_name):
    with page.context.expect_page() as popup:
        page.get_by_role("link", name=link_name, exact=True).click()
    popup.value.wait_for_selector("h1")
    return popup.value


def run_shown_command(page, directory):
    """Run the command on the results page in `directory`, and return its output directory."""
    _, *arguments = shlex.split(page.text_content("#command"))
    subprocess.run([*POLYOMIC_COMMAND, *arguments], cwd=directory, check=True, capture_output=True)
    return directory / arguments[-1]


def read_tables(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*.csv")}


def make_ambiguous_tables():
    """Return tables in which `cnv` has sample IDs on both axes, and `unit` may be a batch or a trait."""
    views, samples = make_small_tables(n=60)
    rng = np.random.default_rng(0)
    samples["unit"] = np.where(rng.random(60) < np.where(samples["label"] == "case", 0.85, 0.15), "a", "b")
    views["rna"].iloc[:, 60:] += 2 * (samples[["unit"]] == "a").to_numpy()
    square = pd.DataFrame(rng.normal(size=(60, 60)).round(3), samples.index.rename(None), samples.index)
    return {"rna.csv": views["rna"].T, "cnv.csv": square, "samples.csv": samples[["label", "age", "unit"]]}


def test_study_from_files_to_patient_page(server, page, tmp_path):
    files = {name: table.to_csv() for name, table in make_ambiguous_tables().items()}
    page.goto(server.url)
    assert page.url == f"{server.origin}/"

    # Files: the ambiguous one is refused beside its name, until a choice resolves it.
    page.get_by_label("Name of the study").fill("Trial")
    press_button(page, "New study")
    study = get_open_study(server, page)
    with page.expect_navigation():
        page.evaluate(_DROP_SCRIPT, files)
    assert "60 samples and 120 features. All match" in read_step(page, "files")
    assert "look like the sample IDs" in page.get_by_role("region", name="cnv.csv").inner_text()
    press_button(page, "Samples are in: rows")
    assert "60 samples and 60 features. All match" in read_step(page, "files")

    # Question: each change is saved, and a link unfolds and focuses its field.
    press_button(page, "Next: your question", "link")
    read_step(page, "question")
    page.get_by_label("Outcome column").select_option("label")
    page.get_by_label("Case class").wait_for()
    page.get_by_role("group", name="Covariates").get_by_label("age").press("Space")
    wait_until(lambda: "covariates" in study.read_settings())
    page.goto(server.origin)
    page.goto(f"{server.origin}{study.url}/question#field-folds")
    assert page.get_by_label("Outcome column").input_value() == "label"
    page.locator("#field-folds input:focus").press("2")
    page.get_by_role("heading", name="Models").click()
    page.get_by_label("Search for markers").uncheck()
    for name in ("fusion", "sdgcca", "attention_moi"):
        page.get_by_label(name, exact=True).uncheck()
    press_button(page, "Next: check the data")

    # Check: saved answers go, and unsaved ones apply to the run.
    text = read_step(page, "check")
    assert text.index("Is the column unit technical") < text.index("Swapped samples")
    assert page.locator("figure img").evaluate_all("(images) => images.map((image) => image.naturalWidth > 0)") == [
        1,
        1,
    ]
    page.get_by_label("Yes: adjust for it").check()
    press_button(page, "Save the answers")
    assert "Is the column unit technical" not in read_step(page, "check")
    page.get_by_role("group", name="Which class of label is the case?").get_by_label("case", exact=True).check()
    press_button(page, "Run the study")
    assert study.post("question", fields="seed", seed="1").status_code == 409

    # Results
    assert "AUC" in read_step(page, "results")
    assert {name: value for name, value in study.read_settings().items() if name not in ("views", "samples")} == {
        "layouts": {"cnv": {"samples": "rows"}},
        **{"outcome": "label", "positive": "case", "covariates": ["age"], "confounders": ["unit"]},
        **{"models": ["linear"], "folds": 2, "markers": False},
    }
    tables = read_tables(study.directory / "results")
    assert download_bytes(page, "scores.csv") == tables["scores.csv"]
    archive = zipfile.ZipFile(io.BytesIO(download_bytes(page, "Download everything")))
    assert {name: archive.read(f"Trial/{name}") for name in tables} == tables
    report = read_popup(page, "Open the report")
    assert report.evaluate("origin") == "null"
    assert report.locator(".sort").count() > 0  # added by its script
    assert "Outdated" not in report.inner_text("main")

    # A changed setting makes the results outdated, until it is changed back.
    study.save_question(seed="1")
    page.reload()
    assert "These results are outdated." in read_step(page, "results")
    assert "Outdated" in study.get("results/report.html").text
    assert "outdated-scores.csv" in study.get("results/scores.csv").headers["content-disposition"]
    study.save_question(seed="")
    page.reload()

    # The model is applied to a view on disk and an uploaded sample table, and outlives its study.
    press_button(page, "Apply the model")
    application = get_open_study(server, page)
    study.post("delete")
    views, samples = make_small_tables(n=40, seed=1)
    (5 * views["rna"] + np.arange(120) % 7 * 10).to_csv(server.root / "next rna.csv")
    samples[["label", "age"]].to_csv(tmp_path / "samples.csv")
    with page.expect_navigation():
        page.get_by_label("Upload files").set_input_files(tmp_path / "samples.csv")
    press_button(page, "Choose on disk", "link")
    page.get_by_label("next rna.csv").check()
    press_button(page, "Add the ticked files")
    assert "40 samples and 120 features. All match" in read_step(page, "files")
    press_button(page, "Next: the options", "link")
    page.get_by_label("s007").check()
    press_button(page, "Apply the model")

    # The new view is on another scale, so the run offers the ways to go on.
    assert "The run stopped." in read_step(page, "results")
    press_button(page, "If the scale differs: restandardise")
    press_button(page, "Run with the new settings")
    assert "AUC" in read_step(page, "results")
    assert "s007" in read_popup(page, "s007").inner_text("main")
    assert read_tables(run_shown_command(page, tmp_path)) == read_tables(application.directory / "results")


def test_study_is_renamed_copied_and_deleted_after_confirmation(server, page):
    study = server.create_study("First name")
    page.goto(server.url)

    press_button(page, "Manage First name", "link")
    page.get_by_label("Name of the study").fill("Second name")
    press_button(page, "Rename")
    press_button(page, "Copy this study")
    page.goto(f"{server.origin}{study.url}/manage")
    press_button(page, "Delete this study", "link")
    assert "cannot be undone" in read_step(page, "delete")
    assert study.directory.exists()
    press_button(page, "Delete it")

    assert page.get_by_role("link", name="Second name").all_inner_texts() == ["Copy of Second name", "Manage"]
    assert not study.directory.exists()


def test_runs_queue_cancel_and_resume_after_restart(page, tmp_path, cohort_files):
    environment = os.environ | {"LOKY_MAX_CPU_COUNT": "2"}
    with AppServer(tmp_path, environment) as server:
        page.goto(server.url)
        press_button(page, "Run the demo")
        demo_url = page.url
        study = server.create_study("Resumed")
        study.upload(cohort_files)
        study.save_question(outcome="label", models="linear", folds="3", repeats="8", markers=[], jobs="1")
        study.post("run")
        assert "Waiting for 1 study ahead" in study.get("results").text

        # Cancelling stops the demo's workers, and starts the next study.
        wait_until(lambda: len(server.list_descendants()) >= 3)
        demo_processes = server.list_descendants()
        page.reload()
        press_button(page, "Cancel the run")
        assert "The run was cancelled." in read_step(page, "results")
        wait_until(lambda: not any(map(is_alive, demo_processes)))

        # Even a killed server leaves no worker.
        page.goto(f"{server.origin}{study.url}/results")
        fits = study.directory / "results" / ".fits"
        wait_until(lambda: list(fits.glob("[!.]*")))
        processes = server.list_descendants()
        server.stop(signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, processes)))
        page.get_by_text("The app is not running.").wait_for()
        cached_fits = {path: path.stat().st_mtime_ns for path in fits.glob("[!.]*")}
        assert not (study.directory / "results" / "report.html").exists()

        server.start(server.port)
        page.goto(server.url)
        press_button(page, "Resumed", "link")
        page.get_by_text("The app was restarted.").wait_for()
        assert "Open the report" in read_step(page, "results")
        assert {path: path.stat().st_mtime_ns for path in cached_fits} == cached_fits
        page.goto(demo_url)
        assert "The run was cancelled." in read_step(page, "results")

        # A normal shutdown leaves none either.
        press_button(page, "Resume")
        processes = wait_until(server.list_descendants)
    wait_until(lambda: not any(map(is_alive, processes)))


def test_app_and_command_line_give_identical_tables_for_real_cohort(server, page, shared, tmp_path):
    study = server.create_study()
    study.upload({path.name: path.read_bytes() for path in (shared / "cohorts" / "ibd_prism").iterdir()})
    study.save_question(outcome="label", covariates="age", models="linear", folds="3")
    study.post("run")
    page.goto(server.url)
    page.goto(f"{server.origin}{study.url}")
    read_step(page, "results")

    expected_tables = read_tables(run_shown_command(page, tmp_path))

    assert {"scores.csv", "predictions.csv", "markers.csv"} < expected_tables.keys()
    assert read_tables(study.directory / "results") == expected_tables

"""A failing figure, page or optional stage loses no other output."""

import pickle
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

import polyomic as po
from polyomic.exceptions import OutputWarning, ReportError, SchedulerLostError, WorkerError
from polyomic.messages import Message, Setting
from polyomic.report import html, pages, rendering
from tests.helpers.cohorts import make_small_tables
from tests.study.helpers import invoke_cli, list_file_names, raise_error

RUN_COMMAND = "run --view cnv=cnv.csv --samples samples.csv --outcome label --models linear --folds 2 --jobs 1"


pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")


@cache
def get_results():
    views, samples = make_small_tables(40)
    cohort = po.Cohort({"cnv": views["cnv"]}, samples, outcome="label")
    result = po.run(cohort, models="linear", folds=2, markers=False, jobs=1)
    prediction = po.predict(result.model, po.Cohort({"cnv": views["cnv"]}), patients=["s001", "s003"])
    return {"run": result, "explore": po.explore(cohort, factors=1), "predict": prediction}


@pytest.mark.parametrize(("command", "plot_name"), [("run", "confusion"), ("explore", "variance")])
def test_save_loses_only_the_failing_figure(tmp_path, monkeypatch, command, plot_name):
    get_results()[command].save(tmp_path)
    expected_names = list_file_names(tmp_path) - {f"figures/{plot_name}.svg"}
    monkeypatch.setattr(po.plot, plot_name, raise_error)
    with pytest.warns(OutputWarning, match=f"'{plot_name}'.*no value for 's001'"):
        get_results()[command].save(tmp_path, overwrite=True)
    assert list_file_names(tmp_path) == expected_names
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"Could not draw &#39;{plot_name}&#39; for this page (ValueError: no value for …)" in text
    assert "s001" not in text


def test_write_page_raises_under_pytest_for_failure_sent_by_worker(tmp_path):
    panels = pickle.loads(pickle.dumps(rendering.render_figures([("scores", [raise_error])])))
    with pytest.raises(OutputWarning, match="'scores'"):
        pages.write_page("", panels, tmp_path)


def test_render_figures_keeps_other_groups_if_listing_one_fails():
    def generate_figures():
        yield "first", rendering.make_single_panel(lambda _, ax: None, None)
        raise_error()

    figures = [*rendering.isolate_group("group", generate_figures())]
    figures.append(("lazy", rendering.make_panels(None, None, map(raise_error, [1]))))
    figures.append(("last", figures[0][1]))
    is_drawn = {panel.name: panel.error is None for panel in rendering.render_figures(figures)}
    assert is_drawn == {"first": True, "group": False, "lazy": False, "last": True}


@pytest.mark.parametrize("command", ["run", "explore", "predict"])
def test_save_keeps_tables_and_removes_stale_pages_if_page_fails(tmp_path, monkeypatch, command):
    result = get_results()[command]
    result.save(tmp_path)
    expected_names = {name for name in list_file_names(tmp_path) if not name.endswith((".html", ".svg"))}
    (tmp_path / "report.html").write_text("an edited earlier report")
    monkeypatch.setattr(pages._JINJA_ENVIRONMENT, "get_template", raise_error)
    with pytest.raises(ReportError, match=r"'report.html'.*no value for 's001'.*are saved"):
        result.save(tmp_path, overwrite=True)
    assert list_file_names(tmp_path) == expected_names
    with pytest.raises(po.InputError, match="overwrite"):
        result.save(tmp_path)


def test_save_writes_patient_pages_if_report_fails(tmp_path, monkeypatch):
    monkeypatch.setattr("polyomic.report.prediction.render_template", raise_error)
    with pytest.raises(ReportError):
        get_results()["predict"].save(tmp_path)
    assert {"predictions.csv", "patient_s001.html", "patient_s003.html"} <= list_file_names(tmp_path)


def test_save_writes_report_if_graphml_fails(tmp_path):
    result = get_results()["run"]
    with pytest.raises(ReportError, match=r"write 'network\.graphml'"):
        replace(result, tables=result.tables | {"network": pd.DataFrame()}).save(tmp_path)
    assert {"report.html", "model.polyomic"} <= list_file_names(tmp_path)


def test_save_can_be_repeated_without_overwrite_after_interrupt_in_report(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pages._JINJA_ENVIRONMENT, "get_template", lambda name: sys.exit())
        with pytest.raises(SystemExit):
            get_results()["predict"].save(tmp_path / "out")
    assert (tmp_path / "out" / "predictions.csv").exists()
    assert get_results()["predict"].save(tmp_path / "out").exists()


@pytest.mark.slow
def test_run_command_exits_1_on_failing_page_and_report_command_recovers(files, monkeypatch):
    monkeypatch.chdir(files)
    with monkeypatch.context() as patch:
        patch.setattr(html, "render_template", raise_error)
        for command in (f"{RUN_COMMAND} --no-markers --out out", "report out"):
            invocation = invoke_cli(command)
            assert invocation.exit_code == 1
            assert "Error: Could not write 'report.html'" in invocation.stderr
    assert po.load("out/model.polyomic").about["model"] == "linear"
    monkeypatch.setattr(po.plot, "roc", raise_error)
    invocation = invoke_cli("report out")
    assert invocation.exit_code == 0
    assert "Warning: Could not draw 'roc'" in invocation.stderr
    assert Path("out/report.html").exists()


def test_run_command_saves_other_results_if_optional_stages_fail(files, monkeypatch):
    monkeypatch.chdir(files)
    for name in (
        "workflow.analyse_markers",
        "experiments.dispatch.compute_learning_curve",
        "workflow.build_evaluation_tables",
    ):
        monkeypatch.setattr(f"polyomic.study.{name}", raise_error)
    invocation = invoke_cli(f"{RUN_COMMAND} --experiments samples,views --out out")
    assert invocation.exit_code == 1
    assert "marker analysis failed, so its results are missing (ValueError: no value for 's001')" in invocation.stderr
    assert {"scores.csv", "views.csv", "added_value.csv", "model.polyomic", "study.toml"} <= list_file_names(
        files / "out"
    )
    assert len(po.read_findings("out").get_notes("failed stage")) == 3
    text = Path("out/report.html").read_text(encoding="utf-8")
    assert text.index("marker analysis failed") < text.index("<h1>")
    assert "s001" not in text


@pytest.mark.parametrize(("error_class", "exit_code"), [(WorkerError, 1), (SchedulerLostError, 2)])
def test_run_command_stops_if_worker_or_scheduler_is_lost_in_optional_stage(files, monkeypatch, error_class, exit_code):
    def lose_connection(*args):
        raise error_class(Message(t"Lost. Lower {Setting('jobs')}."))

    monkeypatch.chdir(files)
    monkeypatch.setattr("polyomic.study.workflow.analyse_markers", lose_connection)
    invocation = invoke_cli(f"{RUN_COMMAND} --out out")
    assert invocation.exit_code == exit_code
    assert invocation.stderr.splitlines()[-1] == "Error: Lost. Lower --jobs."
    assert not Path("out/scores.csv").exists()

"""`find_markers`, and `run` on too few samples for a score."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.findings.schema.study import UNSCORED_TABLE_NAMES
from tests.helpers.cohorts import ROLES, make_small_cohort
from tests.helpers.experiments import N_CHANGED, list_features, make_experiment, make_experiment_tables

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")


def get_marker_names(result):
    return set(result.markers.query("is_marker")["feature"])


@pytest.fixture
def invoke_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    view, samples = make_experiment_tables()
    view.to_csv("rna.csv")
    samples[["label"]].to_csv("samples.csv")

    def invoke(command, tables="--view rna=rna.csv --samples samples.csv --outcome label"):
        return CliRunner().invoke(app, f"{command} {tables}", catch_exceptions=False)

    return invoke


@pytest.mark.parametrize("group_size", [2, 3])
def test_find_markers_recovers_planted_features_in_tiny_groups(group_size):
    result = po.find_markers(make_experiment(group_size))

    assert get_marker_names(result) >= list_features(0, N_CHANGED)
    assert len(get_marker_names(result)) <= N_CHANGED + 3
    assert (result.has_scores, result.model, len(result.scores), len(result.predictions)) == (False, None, 0, 0)
    assert "moderated t-test with a mean-variance trend, because the smallest group has" in repr(result)


@pytest.mark.slow
@pytest.mark.parametrize("task", ROLES)
def test_find_markers_saves_conforming_tables_and_report(task, tmp_path):
    result = po.find_markers(
        make_small_cohort(task, n=40, effect=2, group="none", confounders=["none"]), interaction="sex"
    )
    page = result.save(tmp_path).read_text(encoding="utf-8")
    findings = po.read_findings(tmp_path)

    assert findings.tables.keys() <= UNSCORED_TABLE_NAMES
    assert [findings.schemas[name].list_violations(table) for name, table in findings.tables.items()] == [[]] * len(
        result.tables
    )
    assert get_marker_names(findings) == get_marker_names(result) != set()
    assert findings.contrast_summary["is_interaction"].tolist() == [False, True]
    assert not re.search(r"\bs0\d\d\b", re.sub(r"[\w+/]{60,}", "", page))


@pytest.mark.slow
def test_find_markers_gives_tests_of_scored_study():
    cohort = make_small_cohort(n=40, effect=2, group="none", covariates=["age"], confounders=["none"])
    study = po.run(cohort, models="linear", folds=2, interaction="sex", jobs=1)
    result = po.find_markers(cohort, interaction="sex")
    columns = result.markers.columns.drop("stand_ins")

    pd.testing.assert_frame_equal(study.tables["contrasts"], result.tables["contrasts"])
    pd.testing.assert_frame_equal(
        *(
            table[columns].sort_values(["view", "feature"], ignore_index=True)
            for table in (study.markers, result.markers)
        )
    )


def test_find_markers_withholds_features_until_column_role_is_stated(tmp_path):
    view, samples = make_experiment_tables(15, effect=0)
    samples = samples[["label"]].assign(diet=["chow"] * 13 + ["fat"] * 2 + ["chow"] * 2 + ["fat"] * 13)
    view.iloc[(samples["diet"] == "fat").to_numpy(), :100] += 2 * np.resize([1, -1], 100)
    result = po.find_markers(po.Cohort({"rna": view}, samples, outcome="label", group="none"))
    withheld = set(result.markers.query("depends_on == 'diet'")["feature"])
    page = result.save(tmp_path).read_text(encoding="utf-8")
    stated = po.find_markers(po.Cohort({"rna": view}, samples, outcome="label", group="none", traits=["diet"]))

    assert withheld >= list_features(0, 100)
    assert result.check.assumptions.query("changes_result")["subject"].tolist() == ["diet"]
    assert page.index(f"{len(withheld)} further markers depend on the answer") < page.index('id="markers"')
    assert "80% power to detect" not in page
    assert get_marker_names(stated) == withheld


def test_find_markers_finds_interaction_only_where_planted():
    result = po.find_markers(make_experiment(6, interaction=3), interaction="genotype")
    (name,) = result.contrast_summary.query("is_interaction").index
    significant = set(result.tables["contrasts"].query("contrast == @name and q_value < 0.05")["feature"])

    assert name.startswith("treated vs control: ")
    assert significant >= list_features(N_CHANGED, 2 * N_CHANGED)
    assert len(significant) <= 1.25 * N_CHANGED
    assert f"differs by genotype, at FDR < 0.05: {len(significant)} in {name}." in " ".join(result.answers())


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"interaction": "genotyp"}, "Did you mean 'genotype'"),
        ({"interaction": "label"}, "names the outcome"),
        ({"interaction": "donor"}, "identifies subjects.*group='donor'"),
        ({"folds": 3}, "has no setting 'folds'"),
    ],
)
def test_find_markers_rejects_invalid_setting(settings, expected):
    with pytest.raises(po.InputError, match=expected):
        po.find_markers(make_experiment(4), **settings)


def test_find_markers_advises_leaving_out_class_of_one_sample():
    view, samples = make_experiment_tables(3, labels=("control", "treated", "other"))
    with pytest.raises(po.InputError, match=r"class 'other' has 1 sample; a test needs 2.*`classes`"):
        po.find_markers(po.Cohort({"rna": view}, samples[["label"]][:7], outcome="label"))

    cohort = po.Cohort({"rna": view}, samples[["label"]][:7], outcome="label", classes=["control", "treated"])
    assert get_marker_names(po.find_markers(cohort)) >= list_features(0, N_CHANGED)


def test_find_markers_states_change_that_it_would_detect_if_list_is_empty(tmp_path):
    result = po.find_markers(make_experiment(4, effect=0))
    (sentence,) = [answer for answer in result.answers() if "80% power" in answer]
    change = result.tables["marker_tests"]["change"].item()

    assert get_marker_names(result) == set()
    assert float(re.search(r"a difference of ([\d.]+) in rna", sentence)[1]) == pytest.approx(change, rel=0.05)
    assert sentence in result.save(tmp_path).read_text(encoding="utf-8")
    assert len(get_marker_names(po.find_markers(make_experiment(4, effect=change)))) >= 0.8 * N_CHANGED


@pytest.mark.parametrize(
    ("group_size", "group", "expected"),
    [(3, "none", "No number of folds works"), (4, "donor", "would have p = 0.13"), (5, "none", "would have p = 0.06")],
)
def test_run_gives_markers_and_reason_if_no_score_is_possible(group_size, group, expected):
    cohort = make_experiment(group_size, group)
    result = po.run(cohort, jobs=1)

    assert expected in result.answers()[0]
    assert result.answers()[0] in result.notes
    pd.testing.assert_frame_equal(result.markers, po.find_markers(cohort).markers)
    for draw in (po.plot.roc, po.plot.scores, po.plot.importance, po.plot.panel_curve, po.Findings.held_out):
        with pytest.raises(po.InputError, match="needs cross-validated scores"):
            draw(result)


@pytest.mark.parametrize("settings", [{"folds": 5}, {"markers": False}])
def test_run_rejects_too_few_samples_if_only_score_is_requested(settings):
    with pytest.raises(po.InputError, match="No number of folds works"):
        po.run(make_experiment(3), jobs=1, **settings)


def test_run_advises_fold_count_that_gives_score_for_rare_class():
    view, samples = make_experiment_tables(16)
    cohort = po.Cohort({"rna": view}, samples[["label"]][:20], outcome="label")
    n_folds = int(re.search(r"`folds=(\d+)`", po.run(cohort, jobs=1).answers()[0])[1])

    assert po.run(cohort, models="linear", folds=n_folds, markers=False, jobs=1).primary["value"].iloc[0] == 1


@pytest.mark.parametrize("command", ["markers", "run --jobs 1"])
def test_command_saves_markers_that_repeat_and_regenerate(invoke_command, command, tmp_path):
    invocation = invoke_command(f"{command} --out out")
    names = {path.name for path in (tmp_path / "out").iterdir()}
    page = (tmp_path / "out" / "report.html").read_bytes()

    assert invocation.exit_code == 0
    assert ("There is no score" in invocation.stdout) == (b"There is no score" in page) == (command != "markers")
    assert names >= {"markers.csv", "contrasts.csv", "assumptions.csv", "study.toml", "summary.json", "figures"}
    assert names.isdisjoint({"scores.csv", "predictions.csv", "model.polyomic"})
    assert invoke_command("report out", tables="").exit_code == 0
    assert (tmp_path / "out" / "report.html").read_bytes() == page
    assert invoke_command(f"{command} --out again", tables="out/study.toml").exit_code == 0
    assert pd.read_csv("again/markers.csv").equals(pd.read_csv("out/markers.csv"))


def test_markers_command_never_replaces_result_of_run(invoke_command):
    assert "There is no score" in invoke_command("check").stdout
    invoke_command("run --jobs 1 --out out")

    assert "`polyomic markers` did not write" in invoke_command("markers --out out --overwrite").stderr


def test_volcano_draws_log2_changes_of_one_contrast():
    view, samples = make_experiment_tables(labels=("control", "other", "treated"), effect=2)
    cohort = po.Cohort({"protein": 2 ** (view + 10)}, samples[["label"]], outcome="label")
    result = po.find_markers(cohort, kinds={"protein": "intensity"})
    ax = po.plot.volcano(result, contrast="control vs treated", ax=Figure().subplots())
    rows = result.tables["contrasts"].query("contrast == 'control vs treated' and q_value < 0.05 and change > 1")

    assert (ax.get_xlabel(), ax.get_ylabel()) == ("log2 fold change", "−log10(p)")
    np.testing.assert_allclose(
        ax.collections[0].get_offsets(), np.column_stack([np.log2(rows["change"]), -np.log10(rows["p_value"])])
    )
    assert rows["change"].median() == pytest.approx(4, rel=0.2)

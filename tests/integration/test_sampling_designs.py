"""Models, studies and markers of weighted and late-entry samples describe the population."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.exceptions import InputError
from polyomic.stats.case_mix import CaseMix, multiply_weight_columns
from polyomic.stats.metrics import make_scorer
from polyomic.stats.tasks import make_task
from tests.helpers.cohorts import MODELS, make_fast_estimator, pair_with_tasks
from tests.helpers.sampling import (
    SURVIVAL_ROLES,
    draw_late_entry_sample,
    draw_weighted_sample,
    make_cohort,
    simulate_population,
    split_into_intervals,
)
from tests.integration.test_manual import read_shell_commands

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")

HORIZON = 1000
POPULATION = simulate_population(4000)
CASE_COHORT = draw_weighted_sample(POPULATION, np.where(POPULATION["event"], 0.8, 0.2))
LATE_ENTRY = draw_late_entry_sample(POPULATION)
BOTH = draw_late_entry_sample(CASE_COHORT)
EXTREME_SAMPLE = draw_weighted_sample(POPULATION, np.where(POPULATION["label"] == "case", 0.9, 0.15))
ROLES_BY_TASK = {
    "classification": {"outcome": "label"},
    "ordinal": {"outcome": "grade", "order": ["1", "2", "3"]},
    "regression": {"outcome": "number"},
}


def select_columns(table, roles):
    """Return the features and the columns of `roles`, so that the check has no other outcome to screen."""
    return table[[name for name in table if name.startswith("x") or name in roles.values()]]


def fit_model(table, **roles):
    return po.Linear(horizon=HORIZON, cutoff="prevalence").fit(make_cohort(select_columns(table, roles), **roles))


def get_decision_metrics(result):
    return result.tables["decisions"].drop_duplicates("metric").set_index("metric")["value"]


@pytest.fixture(scope="module")
def population_model():
    return fit_model(POPULATION, **SURVIVAL_ROLES)


@pytest.mark.parametrize(
    ("table", "roles"),
    [(CASE_COHORT, {"weights": "w"}), (LATE_ENTRY, {"entry": "start"}), (BOTH, {"weights": "w", "entry": "start"})],
    ids=["weights", "entry", "both"],
)
def test_survival_model_gives_risks_and_thresholds_of_population(population_model, table, roles):
    model = fit_model(table, **SURVIVAL_ROLES, **roles)
    unlabelled = make_cohort(POPULATION.filter(like="x"))

    predictions, expected = (po.predict(fit, unlabelled).predictions for fit in (model, population_model))

    assert predictions["p_event"].mean() == pytest.approx(expected["p_event"].mean(), abs=0.02)
    assert predictions["cutoff"][0] == pytest.approx(expected["cutoff"][0], abs=0.025)
    assert_allclose(predictions["risk_group"].value_counts(normalize=True), 1 / 3, atol=0.04)


@pytest.mark.parametrize("task", ROLES_BY_TASK)
def test_weighted_model_is_calibrated_in_population(task):
    roles = ROLES_BY_TASK[task]
    model = fit_model(EXTREME_SAMPLE, **roles, weights="w")

    population = make_cohort(select_columns(POPULATION, roles), **roles)
    link = model.predictor_.link
    scorer = make_scorer(link, population.y)

    table = scorer.build_prediction_table(population.y, link, model.raw_scores(population))

    metrics = {name: statistic.value for name, statistic in scorer.compute_calibration_metrics(table).items()}
    assert metrics["calibration_intercept"] == pytest.approx(0, abs=0.15)
    assert metrics["calibration_slope"] == pytest.approx(1, abs=0.15)
    assert metrics.get("coverage", 0.9) == pytest.approx(0.9, abs=0.025)


def test_validation_notes_absent_design_columns():
    model = fit_model(BOTH[:200], **SURVIVAL_ROLES, weights="w", entry="start")

    with_design, without_design = (
        po.predict(model, make_cohort(BOTH[200:300].drop(columns=names))) for names in ([], ["w", "start"])
    )

    assert (with_design.predictions["sampling_weight"].to_numpy() == BOTH["w"][200:300]).all()
    assert (with_design.predictions["entry"].to_numpy() == BOTH["start"][200:300]).all()
    assert ["There is no column" in note for note in without_design.get_notes("sampling design")] == [True, True]


def test_model_does_not_depend_on_scale_of_weights():
    scores = [
        fit_model(
            BOTH[:300].assign(w=BOTH["w"] * factor), **SURVIVAL_ROLES, weights="w", entry="start"
        ).predict_survival(make_cohort(POPULATION[:20]), [HORIZON])
        for factor in (1, 1000)
    ]

    assert_allclose(*scores, atol=1e-4)


@pytest.mark.slow
def test_validation_and_recalibration_use_design_of_new_cohort(population_model):
    population = simulate_population(6000, seed=1).add_prefix("new_", axis=0)
    sample = draw_late_entry_sample(draw_weighted_sample(population, np.where(population["event"], 0.8, 0.2)))
    roles = {"weights": "w", "entry": "start"}

    expected = po.predict(population_model, make_cohort(select_columns(population, SURVIVAL_ROLES)))
    validation = po.predict(
        population_model, make_cohort(select_columns(sample, SURVIVAL_ROLES | roles), **roles), recalibrate=True
    )

    assert_allclose(get_decision_metrics(validation), get_decision_metrics(expected), atol=0.15)
    for name, column, tolerance in (("decision_curve", "net_benefit", 0.03), ("risk_groups", "observed", 0.05)):
        rows = expected.tables[name].get("threshold", pd.Series([0] * 3)) <= 0.5
        assert_allclose(validation.tables[name][column][rows], expected.tables[name][column][rows], atol=tolerance)
    risks = 1 - validation.recalibrated.predict_survival(make_cohort(population), [HORIZON])
    assert risks.mean() == pytest.approx(expected.predictions["p_event"].mean(), abs=0.02)


def test_case_mix_equates_sites_in_population():
    rng = np.random.default_rng(0)
    sites = np.repeat([0, 1], 600)
    y = rng.random(1200) < 0.5
    # Controls are matched to the sites' cases, so only the weights show that the first site's risk is higher.
    weights = np.where(y, 1, np.where(sites, 12.0, 2.0))
    task = make_task(y)

    total = multiply_weight_columns(CaseMix.fit(task, task.encode_target(y), {"site": sites}, weights).columns)

    assert_allclose(
        np.bincount(sites, total * y) / np.bincount(sites, total), np.average(y, weights=weights), atol=0.01
    )


@pytest.mark.parametrize("task", ["classification", "regression", "survival"])
def test_markers_exclude_features_of_sampling_stratum(task):
    rng = np.random.default_rng(0)
    roles = ROLES_BY_TASK.get(task, SURVIVAL_ROLES)
    stratum = rng.random(len(POPULATION)) < 0.5
    is_case = POPULATION["event"] == 1 if task == "survival" else POPULATION["label"] == "case"
    features = {f"x{index}": stratum + rng.standard_normal(len(stratum)) for index in range(3, 30)}
    population = select_columns(POPULATION, roles).assign(**features)
    sample = draw_weighted_sample(population, np.where(is_case, 0.4, np.where(stratum, 0.05, 0.3)))

    def list_markers(**design):
        markers = po.find_markers(make_cohort(sample, **roles, **design, confounders="none"), jobs=1).markers
        return set(markers.query("is_marker")["feature"])

    assert list_markers(weights="w") == {"x0", "x1", "x2"}
    assert len(list_markers()) > 10


def test_age_time_scale_gives_markers_and_refuses_risks():
    rng = np.random.default_rng(0)
    table = select_columns(POPULATION[:600], SURVIVAL_ROLES).assign(age=rng.uniform(40, 70, 600))
    table = table.assign(x3=table["x3"] + table["age"] / 5, age_at_exit=table["age"] + table["time"] / 365)
    cohort = make_cohort(table, time="age_at_exit", event="event", entry="age")

    assert set(po.find_markers(cohort, jobs=1).markers.query("is_marker")["feature"]) == {"x0", "x1", "x2"}
    for fit in (po.Linear().fit, lambda cohort: po.run(cohort, jobs=1)):
        with pytest.raises(InputError, match="time scale is age"):
            fit(cohort)
    assert po.Linear().fit(make_cohort(table, **SURVIVAL_ROLES, covariates=["age"])).predictor_.link.horizon > 0


@pytest.mark.slow
@pytest.mark.parametrize("cls", [cls for cls, task in pair_with_tasks(MODELS) if task == "survival"])
def test_every_survival_model_is_calibrated_under_both_designs(cls):
    # The second view lets the models run that need two.
    table = BOTH[:500]
    views = {"first": table[["x0", "x1"]], "second": table[["x2", "x3"]]}
    cohort = po.Cohort(views, table[["time", "event", "start", "w"]], **SURVIVAL_ROLES, entry="start", weights="w")
    population = po.Cohort({name: POPULATION[view.columns] for name, view in views.items()})

    risks = 1 - make_fast_estimator(cls).fit(cohort).predict_survival(population, [HORIZON])

    assert risks.mean() == pytest.approx(0.32, abs=0.07)


@pytest.mark.slow
def test_recipes_report_design_and_population_risk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"time": "days", "event": "died", "w": "sampling_weight", "start": "entry_days"}
    tables = {
        "case_cohort": CASE_COHORT[:400],
        "late": LATE_ENTRY[:400],
        "intervals": split_into_intervals(POPULATION[:400]),
    }
    for name, table in tables.items():
        table.filter(like="x").to_csv(f"{name}_rna.csv")
        table.filter([*names, "subject"]).rename(columns=names).to_csv(f"{name}.csv")

    for arguments in read_shell_commands("docs/sampling.md"):
        options = ["--models=linear", "--folds=2", "--no-markers"] if arguments[0] == "run" else []
        invocation = CliRunner().invoke(app, [*arguments, *options], catch_exceptions=False)
        assert invocation.exit_code == 0, invocation.stderr

    for directory, phrase in (("case_cohort", "sampling_weight"), ("late", "enter late"), ("intervals", "start/stop")):
        cutoff = po.read_findings(directory).tables["decisions"]["cutoff"][0]
        assert cutoff == pytest.approx(0.24, abs=0.06)
        assert phrase in (tmp_path / directory / "report.html").read_text()

"""An exploration's subtypes and factors, applied to a new cohort."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.optimize import minimize
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.study.exploration_models import fit_subtype_classifier
from tests.helpers.cohorts import make_factor_views, make_small_cohort, shuffle_tables
from tests.helpers.paths import FIXTURES

pytestmark = [pytest.mark.xdist_group("projection"), pytest.mark.usefixtures("stub_svg_rendering")]

N_EXPLORED = 100
TRUE_SUBTYPES = np.tile([1, 1, 1, 1, 1, 2, 2, 2, 3, 3], 20)
IS_NEW = np.arange(200) >= N_EXPLORED


def make_tables():
    """Return two views of three subtypes. Subtype 2 has five times the hazard, and subtype 3 is one plate."""
    rng = np.random.default_rng(0)
    factors = 3 * np.eye(3)[TRUE_SUBTYPES - 1, 1:] + rng.normal(0, 0.2, (200, 2))
    views = make_factor_views(factors, np.ones((2, 2)), widths=[60, 30])
    event_time = rng.exponential(np.where(TRUE_SUBTYPES == 2, 200, 1000)).round() + 2
    columns = {
        "days": np.minimum(event_time, 900),
        "status": np.where(event_time < 900, "relapse", "remission"),
        "plate": np.where(TRUE_SUBTYPES == 3, "A", "B"),
        "colour": rng.choice(["<b>red</b>", "blue"], 200),
    }
    return views, pd.DataFrame(columns, views["v0"].index)


def make_cohort(mask=IS_NEW, views=None, samples=None, **roles):
    default_views, default_samples = make_tables()
    return po.Cohort(views or default_views, (default_samples if samples is None else samples)[mask], **roles)


@pytest.fixture(scope="module")
def exploration():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("polyomic.analysis.exploration.subtypes.MAX_SUBTYPES", 4)
        return po.explore(make_cohort(~IS_NEW), time="days", event="status", event_value="relapse")


@pytest.fixture(scope="module")
def directory(exploration, tmp_path_factory):
    """The saved exploration, beside the files of the new cohort, whose follow-up has other names and labels."""
    directory = tmp_path_factory.mktemp("projection")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("polyomic.report.rendering.render_svg", lambda figure: "<svg></svg>")
        exploration.save(directory / "explored")
    views, samples = make_tables()
    samples = samples.assign(status=(samples["status"] == "relapse").astype(int))
    for name, table in (views | {"samples": samples.rename(columns={"days": "os", "status": "died"})}).items():
        table[IS_NEW].to_csv(directory / f"{name}.csv", index_label="sample_id")
    return directory


def invoke_predict(directory, model_name, output_directory, *options):
    inputs = [*(f"--view={name}={directory / name}.csv" for name in ("v0", "v1")), f"--samples={directory}/samples.csv"]
    arguments = ["predict", str(directory / "explored" / model_name), *inputs, f"--out={output_directory}", *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_predict_assigns_planted_subtypes_and_compares_survival(exploration):
    projection = po.predict(exploration.classifier, make_cohort())

    table = projection.tables["subtypes"]
    assert table["subtype"].tolist() == TRUE_SUBTYPES[IS_NEW].tolist()
    assert_allclose(table[["p_1", "p_2", "p_3"]].sum(axis=1), 1)
    assert not table["in_training"].any()
    ratios = projection.tables["subtype_hazard_ratios"].set_index("subtype")
    assert 1 < ratios.at[2, "low"] < 5 < ratios.at[2, "high"]
    assert ratios.at[3, "low"] < 1 < ratios.at[3, "high"]
    assert "Their survival differs (log-rank p < 0.001) in this cohort, which did not help" in repr(projection)
    assert not any(projection.schemas[name].list_violations(table) for name, table in projection.tables.items())


def test_answers_name_technical_subtype_and_qualify_survival(exploration):
    assert "Subtype 3 may be technical, being explained best by plate (100%)" in repr(exploration)
    assert "counts as evidence only in a cohort that did not help" in repr(exploration)
    without_columns = po.Cohort({name: view[IS_NEW] for name, view in make_tables()[0].items()})
    assert "there, some were explained best by plate" in repr(po.predict(exploration.classifier, without_columns))


def test_predict_with_one_view_keeps_small_subtypes_and_states_agreement(exploration):
    projection = po.predict(exploration.classifier, make_cohort(views={"v1": make_tables()[0]["v1"]}))

    assert (projection.subtypes == TRUE_SUBTYPES[IS_NEW]).mean() > 0.97
    assert "This cohort lacks v0: the agreement was 100% with v1 alone" in repr(projection)


def test_assignment_depends_on_sample_alone_and_not_on_order(exploration):
    views, samples = make_tables()
    views["v1"] = views["v1"].drop("s0100")
    cohort = make_cohort(views=views)
    shuffled_views, shuffled_samples = shuffle_tables(views, samples[IS_NEW])
    expected = po.predict(exploration.classifier, cohort)

    shuffled = po.predict(exploration.classifier, po.Cohort(shuffled_views, shuffled_samples))
    single = po.predict(exploration.classifier, cohort[:1])

    table = expected.tables["subtypes"]
    assert_frame_equal(shuffled.tables["subtypes"].sort_values("sample_id", ignore_index=True), table, atol=1e-6)
    assert_frame_equal(shuffled.tables["subtype_associations"], expected.tables["subtype_associations"])
    assert_frame_equal(single.tables["subtypes"], table[:1], atol=1e-6)
    assert "to subtype" not in repr(single)


def test_predict_leaves_sample_without_model_views_unassigned(exploration):
    views = make_tables()[0]

    projection = po.predict(exploration.classifier, make_cohort(views={"v0": views["v0"][:-1], "other": views["v1"]}))

    assert projection.tables["subtypes"].filter(regex="subtype|^p_").isna().all(axis=1).tolist() == [False] * 99 + [
        True
    ]


@pytest.mark.parametrize("attribute", ["classifier", "model"])
def test_predict_flags_training_and_unusual_samples(exploration, attribute):
    views, _ = make_tables()
    views["v0"].iloc[-1] = 30 * (-1) ** np.arange(60)
    model = getattr(exploration, attribute)

    projection = po.predict(model, make_cohort(slice(None), views))

    flags = projection.tables["subtypes" if attribute == "classifier" else "sample_flags"]
    assert flags["in_training"].tolist() == (~IS_NEW).tolist()
    assert flags["sample_id"][flags["is_unusual"]].tolist() == ["s0199"]
    tests = projection.tables["subtype_associations" if attribute == "classifier" else "associations"]
    assert set(tests["n_samples"]) == {100}
    assert "This is no validation" in repr(po.predict(model, make_cohort(~IS_NEW)))


@pytest.mark.parametrize("attribute", ["classifier", "model"])
def test_predict_rejects_other_scale_until_restandardised(exploration, attribute):
    model = getattr(exploration, attribute)
    cohort = make_cohort(views={name: 3 * view - 10 for name, view in make_tables()[0].items()})
    with pytest.raises(po.InputError, match=r"another scale.*restandardise"):
        po.predict(model, cohort)

    projection = po.predict(model, cohort, scale="restandardise")

    if attribute == "classifier":
        assert projection.subtypes.tolist() == TRUE_SUBTYPES[IS_NEW].tolist()
    else:
        assert projection.factors.corrwith(model.transform(make_cohort())).min() > 0.99


@pytest.mark.parametrize("attribute", ["classifier", "model"])
def test_predict_notes_few_missing_features_and_rejects_many(exploration, attribute):
    model, views = getattr(exploration, attribute), make_tables()[0]

    projection = po.predict(model, make_cohort(views=views | {"v0": views["v0"].iloc[:, 6:]}))

    assert "v0: 6 of 60 features absent" in projection.get_notes("coverage")[0]
    with pytest.raises(po.InputError, match="of the training features"):
        po.predict(model, make_cohort(views=views | {"v0": views["v0"].iloc[:, :6]}))


def test_predict_states_reversed_survival_difference(exploration):
    samples = make_tables()[1]
    samples["days"] *= np.where(TRUE_SUBTYPES == 2, 30, 1)

    projection = po.predict(exploration.classifier, make_cohort(samples=samples))

    assert "For subtype 2 vs 1, the difference is opposite" in repr(projection)


def test_survival_comparison_uses_entry_times_and_weights(exploration):
    samples = make_tables()[1]
    rng = np.random.default_rng(1)
    samples["days"] += rng.random(200)
    samples = samples.assign(start=rng.random(200) * samples["days"], weight=rng.integers(1, 4, 200))

    projection = po.predict(exploration.classifier, make_cohort(samples=samples, entry="start", weights="weight"))

    start, days, weight = samples[IS_NEW][["start", "days", "weight"]].to_numpy().T
    is_at_risk = (start < days[:, None]) & (days >= days[:, None])
    event_weight = weight * (samples["status"][IS_NEW] == "relapse")

    def compute_negative_log_likelihood(log_ratios):
        risk = np.append(0, log_ratios)[TRUE_SUBTYPES[IS_NEW] - 1]
        return event_weight @ (np.log(is_at_risk @ (weight * np.exp(risk))) - risk)

    expected = np.exp(minimize(compute_negative_log_likelihood, np.zeros(2)).x)
    assert_allclose(projection.tables["subtype_hazard_ratios"]["hazard_ratio"], expected, rtol=1e-3)


def test_predict_rejects_options_of_outcome_models(exploration):
    with pytest.raises(po.InputError, match="`recalibrate` is for a model of an outcome"):
        po.predict(exploration.classifier, make_cohort(), recalibrate=True)


def test_classifier_omits_small_subtype_and_stores_no_neighbours():
    views = make_tables()[0]
    views["v0"].iloc[::7, 3] = np.nan
    cohort = make_cohort(~IS_NEW, views)
    labels = np.minimum(TRUE_SUBTYPES[:N_EXPLORED], 2)
    labels[:4] = 3
    preprocessor = po.Preprocessor(impute={"v0": "knn"})

    predictor = fit_subtype_classifier(cohort, labels, ["v0"], preprocessor, seed=0).predictor

    assert predictor.link.classes.tolist() == [1, 2]
    assert not predictor.has_training_samples
    assert fit_subtype_classifier(cohort, np.maximum(labels, 2), ["v0"], preprocessor, seed=0) is None


@pytest.mark.slow
def test_predict_command_writes_subtypes_and_follows_advice_on_survival(directory, tmp_path):
    first = invoke_predict(directory, "subtypes.polyomic", tmp_path)
    assert "name its columns with --time and --event" in first.stderr

    second = invoke_predict(directory, "subtypes.polyomic", tmp_path, "--time=os", "--event=died", "--overwrite")

    assert "Their survival differs" in second.stdout
    assert pd.read_csv(tmp_path / "subtypes.csv")["subtype"].tolist() == TRUE_SUBTYPES[IS_NEW].tolist()
    report = (tmp_path / "report.html").read_text()
    assert "subtype_survival-figure" in report
    assert "s0100" not in report
    assert "<b>red</b>" not in report
    misspelled = invoke_predict(directory, "subtypes.polyomic", tmp_path / "other", "--time=oss", "--event=died")
    assert misspelled.exit_code == 2


@pytest.mark.slow
def test_predict_command_projects_factors_in_place_of_earlier_output(exploration, directory, tmp_path):
    invoke_predict(directory, "subtypes.polyomic", tmp_path)

    assert invoke_predict(directory, "factors.polyomic", tmp_path, "--overwrite").exit_code == 0

    factors = pd.read_csv(tmp_path / "factors.csv", index_col="sample_id")
    assert_allclose(factors, exploration.model.transform(make_cohort()), atol=1e-5)
    assert not (tmp_path / "subtypes.csv").exists()


@pytest.mark.slow
def test_predict_command_rejects_follow_up_options_for_outcome_model(directory, tmp_path):
    po.save(po.Linear().fit(make_small_cohort(n=30)), tmp_path / "model.polyomic")

    result = invoke_predict(directory, tmp_path / "model.polyomic", tmp_path / "out", "--time=os")

    assert "--time is for subtypes.polyomic and factors.polyomic" in result.stderr


def test_predict_projects_onto_factors_of_release_0_2():
    model = po.load(FIXTURES / "format2" / "factors.polyomic")
    cohort = po.read_cohort({name: FIXTURES / "format1" / f"{name}.csv" for name in model.needed_features()})

    projection = po.predict(model, cohort, scale="keep")

    assert_allclose(projection.factors, model.transform(cohort))
    assert projection.get_notes("recognition")


@pytest.mark.slow
def test_saved_classifier_and_report_name_no_sample(directory):
    with zipfile.ZipFile(directory / "explored" / "subtypes.polyomic") as archive:
        assert not any(b"s0001" in archive.read(name) for name in archive.namelist())
    report = (directory / "explored" / "report.html").read_text()
    assert "s0001" not in report
    assert report.count('data-name="consensus') == 3


@pytest.mark.slow
def test_consensus_plot_shows_rejected_partition_after_reading(directory):
    explored = po.read_exploration(directory / "explored")

    ax = po.plot.consensus(explored, 4, ax=Figure().subplots())

    assert explored.tables["subtype_partitions"]["k_4"].nunique() == 4
    assert ax.get_title().startswith("K = 4")
    assert "separated" not in ax.get_title()
    assert explored.tables["subtype_consensus"].query("n_subtypes == 3")["n_samples"].min() >= 5
    assert set(np.unique(po.plot.consensus(explored, ax=Figure().subplots()).collections[0].get_array())) == {0, 1}

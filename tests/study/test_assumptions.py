"""No conclusion rests on a guess: claims hold under both readings, and irrelevant changes to the input change none."""

import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.findings.assumptions import describe_open_assumptions
from polyomic.setting_syntax import format_option
from tests.analysis.qc.builders import (
    LABELS,
    N_FEATURES,
    N_SAMPLES,
    get_marker_names,
    get_verdict,
    make_cohort,
    run_linear_study,
)

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")

#: It equals the label in 80% of the samples.
ORIGIN = np.where(np.arange(N_SAMPLES) // 2 % 5, LABELS, 1 - LABELS)
TRUE_MARKERS = {f"f{index}" for index in range(10)}
ORIGIN_FEATURES = {f"f{index}" for index in range(10, 40)}
NEUTRAL_NAMES = ["study_group", "tumour_site", "assay_kit", "run_type", "processing_stage", "kit_owner", "x"]


def make_values(effect=1.6):
    """Return values in which ten features follow the label, and thirty others the origin."""
    values = np.random.default_rng(0).normal(size=(N_SAMPLES, N_FEATURES))
    values[:, :10] += effect * LABELS[:, None]
    values[:, 10:40] += np.outer(ORIGIN, np.resize([3, -3], 30))
    return values


def make_shifted_log_intensities():
    """Return a view whose cases are all shifted, as by loading or by biology, and in which ten features rise more."""
    rng = np.random.default_rng(0)
    values = rng.normal(20, 2, N_FEATURES) + rng.normal(0, 0.5, (N_SAMPLES, N_FEATURES))
    values[:, :10] += LABELS[:, None]
    return values + (0.6 * LABELS + rng.normal(0, 0.2, N_SAMPLES))[:, None]


def find_markers(cohort, **study_settings):
    return po.find_markers(cohort, jobs=1, **study_settings)


def get_dependencies(result):
    return result.markers.set_index("feature")["depends_on"].dropna()


def get_calls(result):
    return result.markers.set_index(["view", "feature"])["is_marker"].sort_index()


def test_find_markers_withholds_features_that_depend_on_undecided_column():
    result = find_markers(make_cohort(make_values(), {"origin": ORIGIN}))

    dependencies = get_dependencies(result)
    assert get_marker_names(result) & (TRUE_MARKERS | ORIGIN_FEATURES) == TRUE_MARKERS
    assert set(dependencies.index) >= ORIGIN_FEATURES
    assert set(dependencies) == {"origin"}
    assert f"{len(dependencies)} further markers depend on the answer" in " ".join(result.answers())
    contrasts = result.tables["contrasts"]
    assert set(contrasts.query("q_value < 0.05")["feature"]) >= get_marker_names(result)
    assert not set(contrasts.query("q_value < 0.05")["feature"]) & ORIGIN_FEATURES


def test_find_markers_follows_advice_on_undecided_column():
    columns = {"origin": ORIGIN}
    (question,) = describe_open_assumptions(po.check(make_cohort(make_values(), columns)).assumptions)

    as_technical, as_trait = (
        find_markers(make_cohort(make_values(), columns, **{setting.name: setting.value}))
        for setting in question.settings
    )

    assert not get_marker_names(as_technical) & ORIGIN_FEATURES
    assert get_marker_names(as_trait) >= TRUE_MARKERS | ORIGIN_FEATURES
    for result in (as_technical, as_trait):
        assert get_dependencies(result).empty
        assert not describe_open_assumptions(result.check.assumptions)


def test_find_markers_names_decisive_column_among_several():
    other = np.where(np.arange(N_SAMPLES) // 10 % 4, LABELS, 1 - LABELS)
    values = make_values()
    values[:, 40:50] += 4 * other[:, None]

    dependencies = get_dependencies(find_markers(make_cohort(values, {"origin": ORIGIN, "other": other})))

    assert set(dependencies[list(ORIGIN_FEATURES)]) == {"origin"}
    assert set(dependencies[[f"f{index}" for index in range(40, 50)]]) == {"other"}


def test_find_markers_withholds_features_that_depend_on_normalisation():
    cohort = make_cohort(make_shifted_log_intensities(), {})
    result = find_markers(cohort)
    (question,) = describe_open_assumptions(result.check.assumptions)
    normalised, as_given = (find_markers(cohort, normalise=setting.value) for setting in question.settings)

    assert TRUE_MARKERS <= get_marker_names(result) <= get_marker_names(normalised) & get_marker_names(as_given)
    assert len(get_marker_names(result)) < 15
    assert set(get_dependencies(result)) == {"normalisation"}
    assert set(get_dependencies(result).index) >= get_marker_names(normalised) ^ get_marker_names(as_given)
    assert len(get_marker_names(as_given)) > 0.9 * N_FEATURES


def test_find_markers_withholds_features_that_depend_on_detection_rate():
    rng = np.random.default_rng(0)
    amounts = 2 ** (rng.normal(20, 2, N_FEATURES) + rng.normal(0, 0.5, (N_SAMPLES, N_FEATURES)))
    amounts[np.ix_(LABELS == 0, range(60))] = 0
    induced = {f"f{index}" for index in range(60)}

    result = find_markers(make_cohort(amounts, {}))
    (question,) = describe_open_assumptions(result.check.assumptions.query("subject == 'detected:v'"))
    (setting,) = question.settings
    as_biology = find_markers(make_cohort(amounts, {}, **{setting.name: setting.value}))

    assert not get_marker_names(result)
    assert get_dependencies(result)[list(induced)].str.contains("detected:v").all()
    assert get_marker_names(as_biology) >= induced


def test_find_markers_is_quiet_about_undecided_column_that_changes_nothing():
    values = np.random.default_rng(0).normal(size=(N_SAMPLES, N_FEATURES))
    # The effect is opposite in the two classes' majorities, so that no feature is associated with the label.
    level = np.where(ORIGIN == LABELS, LABELS, 2)
    values += np.outer(level == 2, np.resize([1, -1], N_FEATURES))

    result = find_markers(make_cohort(values, {"origin": level + 3 * (np.arange(N_SAMPLES) // 2 % 2)}))

    row = result.check.assumptions.set_index("subject").loc["origin"]
    assert (row["value"], row["changes_result"]) == ("undecided", False)
    assert "origin" not in " ".join(result.answers())


@pytest.mark.slow
def test_run_claims_nothing_when_undecided_column_explains_signal(tmp_path):
    study = run_linear_study(make_cohort(make_values(effect=0), {"origin": ORIGIN}), folds=3)

    assert (get_verdict(study), get_marker_names(study)) == ("confounded", set())
    assert set(get_dependencies(study).index) >= ORIGIN_FEATURES
    assert "Is the column origin technical, such as a batch?" in study.save(tmp_path).read_text()
    pd.testing.assert_frame_equal(po.read_findings(tmp_path).check.assumptions, study.check.assumptions)


def test_command_repeats_inferred_settings_and_follows_advice(tmp_path):
    cohort = make_cohort(make_shifted_log_intensities(), {})
    cohort.frame("v").to_csv(tmp_path / "v.csv")
    cohort.samples.to_csv(tmp_path / "samples.csv")

    def run_markers(name, *arguments):
        outcome = CliRunner().invoke(app, ["markers", *arguments, "--out", str(tmp_path / name)])
        assert outcome.exit_code == 0, outcome.output
        return outcome.output, pd.read_csv(tmp_path / name / "assumptions.csv")

    inputs = ["--view", f"v={tmp_path / 'v.csv'}", "--samples", str(tmp_path / "samples.csv"), "--outcome", "y"]
    output, first = run_markers("first", *inputs)
    _, repeated = run_markers("repeated", str(tmp_path / "first" / "study.toml"))
    advice = format_option(describe_open_assumptions(first)[0].settings[1])
    _, stated = run_markers("stated", str(tmp_path / "first" / "study.toml"), *shlex.split(advice))

    assert advice == "--normalise v=no"
    assert advice in output
    pd.testing.assert_frame_equal(repeated, first)
    assert stated.set_index("setting").loc["normalise", ["value", "source"]].tolist() == ["no", "user"]


@pytest.mark.slow
@settings(max_examples=5, deadline=None, derandomize=True, phases=[Phase.generate])
@given(st.integers(0, 2**32 - 1), st.sampled_from(NEUTRAL_NAMES), st.floats(-6, 6))
def test_find_markers_ignores_units_neutral_names_and_unused_columns(seed, name, log_unit):
    rng = np.random.default_rng(seed)
    amounts = 2 ** (0.5 * make_values() + rng.normal(5, 2, N_FEATURES))
    unused_columns = {
        "random_level": rng.integers(0, 4, N_SAMPLES),
        "random_number": rng.normal(size=N_SAMPLES),
        "restated": np.where(LABELS, rng.choice(["a", "b"], N_SAMPLES), "c"),
    }

    expected = find_markers(make_cohort(amounts, {"origin": ORIGIN}))
    actual = find_markers(make_cohort(amounts * 10**log_unit, {name: ORIGIN, **unused_columns}))

    pd.testing.assert_series_equal(get_calls(actual), get_calls(expected))
    assert (
        get_dependencies(actual)
        .sort_index()
        .equals(get_dependencies(expected).sort_index().str.replace("origin", name))
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cohort_name", "view", "column", "unit"),
    [("ibd_prism", "metabolites", "diagnosis", 1e-3), ("cptac_coad", "protein", "mucinous", 1)],
)
def test_run_ignores_units_neutral_names_and_unused_columns_in_real_cohort(shared, cohort_name, view, column, unit):
    directory = shared / "cohorts" / cohort_name
    values = po.read_view(directory / f"{view}.tsv.gz")
    samples = pd.read_csv(directory / "samples.csv", index_col=0)[["label", column]].dropna(subset="label")
    changed_samples = samples.rename(columns={column: "study_group"}).assign(
        random_level=np.random.default_rng(0).integers(0, 4, len(samples)), restated=samples["label"].str.upper()
    )

    expected = run_linear_study(po.Cohort({view: values}, samples, outcome="label"), folds=3)
    actual = run_linear_study(po.Cohort({view: values * unit}, changed_samples, outcome="label"), folds=3)

    assert get_verdict(actual) == get_verdict(expected) == "yes"
    assert get_calls(expected).any()
    pd.testing.assert_series_equal(get_calls(actual), get_calls(expected))


def test_advice_on_one_undecided_column_keeps_other_adjusted():
    operator = np.where(np.arange(N_SAMPLES) // 2 % 5 != 2, LABELS, 1 - LABELS)
    values = make_values()
    values[:, 40:60] += np.outer(operator, np.resize([3, -3], 20))
    columns = {"origin": ORIGIN, "x": operator}
    setting = describe_open_assumptions(po.check(make_cohort(values, columns)).assumptions)[0].settings[0]

    result = find_markers(make_cohort(values, columns, **{setting.name: setting.value}))

    assert get_marker_names(result) <= TRUE_MARKERS

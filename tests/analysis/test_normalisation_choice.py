"""The choice between normalised values and values as given, for association tests."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.analysis.normalisation_choice import NormalisationChoice, choose_normalisation
from polyomic.analysis.size_factors import build_normalised_view
from polyomic.stats.design import Design
from polyomic.stats.tasks import make_task

AS_GIVEN = NormalisationChoice(False, "inferred")
NORMALISED = NormalisationChoice(True, "inferred")
UNDECIDED = NormalisationChoice(True, "inferred", is_undecided=True)
STATE = np.arange(100) % 2


def prepare_arguments(values, columns=None, **parameters):
    """Return the view, the pipeline and the design of `values`. By default the outcome is two alternating classes."""
    samples = pd.DataFrame(columns or {"y": np.arange(len(values)) % 2})
    roles = {"time": "time", "event": "event"} if "time" in samples else {"outcome": "y"}
    cohort = po.Cohort({"v": pd.DataFrame(values).add_prefix("f")}, samples, **roles)
    task = make_task(cohort.y, cohort.task)
    design = Design.fit(task, task.encode_target(cohort.y), cohort.groups)
    return cohort.views["v"], po.Preprocessor(**parameters).build_pipelines(cohort)["v"], design


def simulate_concentrations(effects, state=STATE, seed=0):
    """Return concentrations whose log2 values change by `effects` for each unit of `state`."""
    rng = np.random.default_rng(seed)
    levels = rng.normal(6, 2, len(effects))
    return 2 ** (levels + np.outer(state, effects) + rng.normal(0, 0.6, (len(state), len(effects))))


def make_broad_effects(n_features, low=1, high=2):
    """Return effects that are 0 for every fourth feature."""
    return np.linspace(low, high, n_features) * (np.arange(n_features) % 4 > 0)


@pytest.mark.parametrize("outcome", ["two_classes", "three_classes", "number", "survival"])
def test_choice_takes_values_as_given_if_a_cluster_has_no_effect(outcome):
    rng = np.random.default_rng(1)
    state = {"two_classes": STATE, "three_classes": np.arange(100) % 3}.get(outcome, rng.normal(size=100))
    columns = {"y": np.array(list("abc"))[state] if "classes" in outcome else state}
    if outcome == "survival":
        columns = {"time": 100 * rng.exponential(np.exp(-2 * state)) + 1, "event": rng.random(100) < 0.8}

    choice = choose_normalisation(*prepare_arguments(simulate_concentrations(make_broad_effects(200), state), columns))

    assert choice == AS_GIVEN


def test_choice_decides_with_three_samples_in_each_class():
    values = simulate_concentrations(make_broad_effects(400, 3, 5), STATE[:6])

    assert choose_normalisation(*prepare_arguments(values)) == AS_GIVEN
    assert choose_normalisation(*prepare_arguments(values * 4.0 ** STATE[:6, None])) == UNDECIDED


@pytest.mark.parametrize("seed", range(5))
def test_choice_is_undecided_if_biology_cancels_a_loading_artefact_only_by_chance(seed):
    rng = np.random.default_rng(seed)
    effects = 1 - rng.uniform(0.3, 2, 300) * (rng.random(300) < 0.3)

    assert choose_normalisation(*prepare_arguments(simulate_concentrations(effects, seed=seed))) == UNDECIDED


def test_choice_is_undecided_if_only_background_features_ignore_the_shift():
    values = simulate_concentrations(np.arange(200) >= 50)
    values[:, :50] /= 1000

    assert choose_normalisation(*prepare_arguments(values)) == UNDECIDED


def test_choice_normalises_if_the_shift_is_not_associated_with_the_outcome():
    values = simulate_concentrations(np.arange(200) < 10) * np.repeat(np.geomspace(0.5, 2, 50), 2)[:, None]

    assert choose_normalisation(*prepare_arguments(values)) == NORMALISED


@pytest.mark.parametrize(("n_features", "expected"), [(200, NORMALISED), (1200, UNDECIDED)])
def test_choice_never_takes_closed_values_as_given(n_features, expected):
    values = simulate_concentrations(make_broad_effects(n_features))
    remainder = 2 * values.sum(axis=1).max() - values.sum(axis=1)

    assert choose_normalisation(*prepare_arguments(np.column_stack([values, remainder]))) == expected


def test_choice_follows_statements_and_raw_counts():
    values = simulate_concentrations(make_broad_effects(200))
    counts = np.random.default_rng(0).poisson(values)

    assert choose_normalisation(*prepare_arguments(counts)) == NORMALISED
    assert choose_normalisation(*prepare_arguments(values, kinds={"v": "intensity"})) == replace(
        NORMALISED, source="user"
    )
    assert choose_normalisation(*prepare_arguments(counts, normalise={"v": False})) == replace(AS_GIVEN, source="user")
    assert not choose_normalisation(*prepare_arguments(values[:, :20])).is_applicable


def test_view_as_given_reports_depth_of_rescaled_counts_but_no_mere_shift():
    rng = np.random.default_rng(0)
    values = simulate_concentrations(make_broad_effects(200)) / 10
    depth = rng.lognormal(0, 0.5, (100, 1))
    rescaled_counts = rng.poisson(depth * values) / depth

    counted, measured = (
        build_normalised_view(*prepare_arguments(amounts, normalise={"v": False}))
        for amounts in (rescaled_counts, values)
    )

    assert np.ptp(counted.log_depth - np.log2(depth[:, 0])) < 1e-4
    assert measured.log_depth is None
    assert_allclose(np.sort(np.exp2(measured.values)), np.sort(values), rtol=1e-5)

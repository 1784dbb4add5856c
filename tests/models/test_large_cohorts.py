"""Fusion's deep trees, which see the covariates, and the tests of added value beside them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.analysis.clinical.added_value import AdjustmentSet
from polyomic.models.solvers.deep_boosting import DeepBoosting
from polyomic.predictor.computation import GraphEvaluator, make_input_reader
from polyomic.predictor.node import NodeOutput
from polyomic.predictor.nodes.linear import build_constant_node
from polyomic.predictor.omics_scores import build_omics_node
from polyomic.stats.tasks import make_task


def make_interaction_cohort(n_samples, seed, *, modifier):
    """Return a cohort whose outcome is age times the sign of `modifier`, which is "gene0" or the covariate "male"."""
    rng = np.random.default_rng(seed)
    genes = pd.DataFrame(rng.normal(size=(n_samples, 5))).add_prefix("gene")
    samples = pd.DataFrame({"age": rng.normal(size=n_samples), "male": rng.integers(2, size=n_samples)})
    signs = np.where(genes.join(samples)[modifier] > 0, 1, -1)
    samples["value"] = samples["age"] * signs + 0.5 * rng.normal(size=n_samples)
    return po.Cohort({"rna": genes}, samples, outcome="value", covariates=["age", "male"])


@pytest.fixture(scope="module")
def fitted():
    model = po.Fusion().fit(make_interaction_cohort(700, 0, modifier="gene0"))
    return model, make_interaction_cohort(300, 1, modifier="gene0")


@settings(max_examples=5)
@given(st.integers(0, 99), st.sampled_from([1, 2]), st.integers(6, 40))
def test_deep_boosting_node_equals_booster_with_thresholds_on_grid(seed, n_outputs, n_rounds):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(300, 4)).astype(np.float32)
    features[:, 0] = np.where(features[:, 0] > 1, 2.3456, -0.4321)
    response = np.outer(features[:, 0] * features[:, 1], [1, -1][:n_outputs])
    boosting = DeepBoosting(build_constant_node(np.zeros(4)), features[:200], response[:200], np.ones(200), seed)

    _, expected, _ = boosting.iter_scores(features, [5, n_rounds, 50])

    trees = boosting.build_node(n_rounds)

    assert_allclose(trees.compute_output([NodeOutput(features, None)]), expected, atol=1e-4)
    assert_allclose(100 * trees.threshold, np.round(100 * trees.threshold), atol=1e-3)


def test_fusion_learns_interaction_of_feature_and_covariate_in_large_cohort(fitted):
    model, test = fitted
    assert model.score(test) > 0.55  # the truth has an R² of 0.8, and an additive model one of 0


def test_attributions_of_deep_trees_add_up_and_survive_saving(fitted, tmp_path):
    model, test = fitted
    po.save(model, tmp_path / "model.polyomic")

    attributions = po.load(tmp_path / "model.polyomic").explain(test[:40])

    assert np.ptp(attributions.sum(axis=1) - model.predict(test[:40])) < 1e-3
    assert set(attributions.abs().mean().nlargest(2).index) == {("rna", "gene0"), ("covariates", "age")}


def test_omics_scores_do_not_depend_on_covariates(fitted):
    model, test = fitted
    node = build_omics_node(model.predictor_.score_node)
    older = test[:]
    older.covariates = test.covariates + 1

    scores = [GraphEvaluator(make_input_reader(cohort), len(test))(node).values for cohort in (test, older)]

    assert_allclose(*scores)
    assert np.ptp(scores[0]) > 0


@pytest.mark.slow
def test_study_credits_interaction_of_covariates_to_reference():
    cohort = make_interaction_cohort(1000, 0, modifier="male")

    result = po.run(cohort, models="fusion", folds=3, markers=False, jobs=1)

    assert result.primary.at["covariates", "value"] > 0.7
    assert result.primary.at["fusion", "beats_covariates"] == "not shown"


@pytest.mark.parametrize(
    "interaction",
    [
        lambda age, bmi, sex: age * sex,
        lambda age, bmi, sex: (age**2 - 1) * sex,
        lambda age, bmi, sex: 2 * ((age > 0.3) & (bmi > -0.2)),
        lambda age, bmi, sex: age * bmi * sex,
    ],
    ids=["product", "curve", "thresholds", "three-way"],
)
def test_added_value_z_is_small_for_proxy_of_covariate_interaction(interaction):
    rng = np.random.default_rng(0)
    age, bmi = rng.normal(size=(2, 150))
    sex = rng.choice([-1.0, 1.0], 150)
    effect = interaction(age, bmi, sex)
    noise = rng.normal(size=150)
    covariates = pd.DataFrame({"age": age, "bmi": bmi, "sex": sex})
    y = effect + noise
    adjustment_set = AdjustmentSet(make_task(y, "regression"), y, np.arange(150), covariates, [], 1)

    def compute_z_score(further_signal):
        scores = effect + further_signal + 0.5 * rng.normal(size=150)
        return adjustment_set.compute_added_value_z(scores[:, None], adjust_for_confounders=False)

    assert abs(np.mean([compute_z_score(0) for _ in range(12)])) < 1
    assert compute_z_score(0.5 * noise) > 4

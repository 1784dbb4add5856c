"""No information from held-out samples reaches a model, and results do not depend on order or workers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import polyomic as po
from polyomic.models.core.training_set import TrainingSet
from polyomic.selection import Selector
from tests.helpers.cohorts import FAST_PARAMETERS, ROLES, make_small_cohort, make_small_tables, shuffle_tables
from tests.study.helpers import run_quick_study

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


@pytest.mark.slow
@pytest.mark.parametrize("task", ROLES)
@pytest.mark.usefixtures("two_inner_folds")
def test_run_predictions_are_independent_of_other_held_out_samples(task):
    views, samples = make_small_tables()
    samples["fold"] = samples["fold"].clip(upper=2)
    options = {"folds": "fold", "select": "none,anova" if task == "classification" else "fsd", "horizon": 50}

    def predict_rest_of_first_fold():
        predictions = run_quick_study(
            po.Cohort(views, samples, covariates=["age", "sex"], **ROLES[task]), **options
        ).predictions
        # The horizons are set by the whole cohort's follow-up, and only set the times at which survival is reported.
        return predictions.query("fold == 1 and sample_id != 's000'").filter(regex="^(?!survival_)")

    expected = predict_rest_of_first_fold()
    views["rna"].loc["s000"] = 1e4
    flipped_label = "case" if samples.at["s000", "label"] == "control" else "control"
    samples.loc["s000", ["label", "number", "time", "event", "age", "sex"]] = [flipped_label, 99, 1, 1, 5, "x"]
    assert_frame_equal(predict_rest_of_first_fold(), expected, check_exact=True)


@pytest.mark.slow
def test_run_is_invariant_to_input_order_and_worker_count():
    views, samples = make_small_tables()
    expected = run_quick_study(po.Cohort(views, samples, outcome="grade", covariates=["age", "sex"]))
    result = run_quick_study(
        po.Cohort(*shuffle_tables(views, samples), outcome="grade", covariates=["sex", "age"]), jobs=5
    )
    for table in ("scores", "predictions", "comparisons", "curves"):
        assert_frame_equal(getattr(result, table), getattr(expected, table), check_exact=True)
    assert not run_quick_study(po.Cohort(views, samples, outcome="grade"), models="linear", seed=1).scores.equals(
        expected.scores
    )


def assert_scores_at_chance(results):
    scores = pd.concat(result.scores for result in results).pivot_table("value", ["model", "selector"], "metric")
    assert (scores["auc"] - 0.5).abs().max() < 0.1
    assert scores["brier"].max() < scores.at[("covariates", "none"), "brier"] + 0.02


@pytest.mark.slow
@pytest.mark.usefixtures("two_inner_folds")
def test_run_scores_noise_at_chance():
    assert_scores_at_chance(
        [run_quick_study(make_small_cohort(n=120, effect=0, seed=seed), parameters={}) for seed in range(4)]
    )


@pytest.mark.slow
@pytest.mark.parametrize("select", ["fsd:0", "anova:0.1", "lasso", "pca:5", "rfe", "ga:5", "sa:5", "fsd:0+rfe"])
@pytest.mark.usefixtures("two_inner_folds")
def test_run_scores_noise_at_chance_after_selection(select):
    cohorts = [make_small_cohort(n=120, effect=0, seed=seed) for seed in range(3)]
    rna_cohorts = [cohort.replace_views({"rna": cohort.views["rna"]}) for cohort in cohorts]
    assert_scores_at_chance([run_quick_study(cohort, models="linear", select=select) for cohort in rna_cohorts])


def test_selector_receives_only_training_samples_of_inner_fold():
    received_outcomes = []

    class RecordingSelector(Selector):
        def _select_features(self, values, target):
            received_outcomes.append(set(target.y))
            return np.arange(3)

    cohort = make_small_cohort("regression")
    data = TrainingSet(cohort.replace_views({"rna": cohort.views["rna"]}), selector=RecordingSelector())
    assert [set(data.y[fold.train_mask]) for fold in data.folds] == received_outcomes


@pytest.mark.slow
@pytest.mark.parametrize("model", [po.Fusion(), po.Linear(), po.SDGCCA(), po.AttentionMOI()], ids=repr)
def test_predict_proba_is_calibrated_on_new_samples(model):
    new_cohort = make_small_cohort(n=2000, effect=0.25, seed=1)
    probability = model.fit(make_small_cohort(n=300, effect=0.25)).predict_proba(new_cohort)[:, 0]
    bins = (
        pd.DataFrame({"predicted": probability, "observed": new_cohort.y == "case"})
        .groupby(pd.qcut(probability, 5, labels=False))
        .mean()
    )
    assert_allclose(bins["predicted"], bins["observed"], atol=0.1)
    assert np.ptp(bins["predicted"]) > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("task", ROLES)
def test_run_matches_covariate_model_if_views_are_noise(task):
    views, samples = make_small_tables(200, effect=0)
    samples["clinic"] = samples["number"] + np.random.default_rng(1).normal(0, 2, 200)
    result = run_quick_study(po.Cohort(views, samples, covariates=["clinic"], group="none", **ROLES[task]))
    gains = result.comparisons.query("reference == 'covariates' and metric in ('auc', 'r2', 'c_index')")
    assert gains["difference"].min() > -0.02
    assert "not shown to add information to clinic" in " ".join(result.answers())


def test_fusion_weights_additional_learner():
    model = po.Fusion([po.SDGCCA(**FAST_PARAMETERS["sdgcca"])]).fit(make_small_cohort())
    assert model.weights_["SDGCCA 1"] > 0
    assert model.score(make_small_cohort(seed=1)) > 0.85

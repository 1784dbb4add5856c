"""The tables and verdicts of a model comparison."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import polyomic as po
from polyomic.models.core.training_set import TrainingSet
from polyomic.stats.metrics import make_scorer
from polyomic.stats.multitest import compute_holm_p_values
from polyomic.study.config import StudyConfig
from polyomic.study.evaluation.comparison import ModelComparison
from polyomic.study.evaluation.fitting import FitResult
from polyomic.study.evaluation.plan import FoldPrediction
from polyomic.study.planning import plan_study
from tests.helpers.cohorts import get_score, make_small_cohort
from tests.study.helpers import run_quick_study

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


def test_score_tables_match_recomputation_from_predictions():
    cohort = make_small_cohort(effect=0.3)
    result = run_quick_study(cohort, models=["fusion", "linear"], folds="fold")

    def compute_auc(model, samples=cohort.sample_ids):
        rows = result.predictions[
            (result.predictions["model"] == model) & result.predictions["sample_id"].isin(samples)
        ]
        folds = [(fold["truth"] == "case", fold["p_case"]) for _, fold in rows.groupby("fold")]
        weights = [is_case.sum() * (1 - is_case.mean()) for is_case, _ in folds]
        return np.average([roc_auc_score(*fold) for fold in folds], weights=weights)

    references = {name: compute_auc(name) for name in ("covariates", "view:cnv", "view:rna")}
    assert references["covariates"] == 0.5
    assert get_score(result, "fusion", "auc") == pytest.approx(compute_auc("fusion"))
    assert get_score(result, "linear", "auc", "reference") == max(references, key=references.get)
    assert get_score(result, "linear", "auc", "difference") == pytest.approx(
        compute_auc("linear") - max(references.values())
    )
    ids_with_view = cohort.sample_ids[cohort.views["cnv"].present_mask]
    row = result.comparisons.query("model == 'fusion' and samples == 'with view' and metric == 'auc'")
    assert row["difference"].item() == pytest.approx(
        compute_auc("fusion", ids_with_view) - compute_auc("view:cnv", ids_with_view)
    )


def test_held_out_joins_survival_curves_and_sample_columns(tmp_path):
    cohort = make_small_cohort("survival", group="subject")
    result = run_quick_study(cohort, models="linear", folds=3)
    result.save(tmp_path)
    table = po.read_findings(tmp_path).held_out().set_index("sample_id").sort_index()
    curves = table.filter(like="survival_")
    assert curves.shape == (80, 20)
    assert (curves.diff(axis=1).iloc[:, 1:] <= 0).all(axis=None)
    assert table["held_out_with"].tolist() == cohort.samples["subject"].tolist()
    assert table["grade"].tolist() == cohort.samples["grade"].tolist()
    assert table["fold_given"].astype(int).tolist() == cohort.samples["fold"].tolist()
    scorer = make_scorer(result.model.predictor_.link, cohort.y)
    assert scorer.compute_metric_values(table) == pytest.approx(
        {name: get_score(result, "linear", name) for name in scorer.metrics}
    )


def test_selected_and_reference_predictions_match_standalone_fits():
    cohort = make_small_cohort(effect=0.3, group="subject")
    result = run_quick_study(cohort, models=["svm", "linear"], folds="fold")
    test_mask = (cohort.samples["fold"] == 2).to_numpy()
    best_model = min(
        (po.SVM(), po.Linear()), key=lambda model: model.fit_calibrated(TrainingSet(cohort[~test_mask])).inner_loss
    )
    rna_model = po.Fusion().fit(cohort.replace_views({"rna": cohort.views["rna"]})[~test_mask])
    for name, model in {"selected": best_model.fit(cohort[~test_mask]), "view:rna": rna_model}.items():
        rows = result.predictions[(result.predictions["model"] == name) & (result.predictions["fold"] == 2)]
        assert_allclose(rows["p_case"], model.predict_proba(cohort[test_mask])[:, 0], atol=1e-6)
    assert result.model.score(cohort) > 0.7


def test_run_adds_note_if_selector_keeps_no_feature():
    result = run_quick_study(make_small_cohort(), models="linear", select="fsd:1")
    assert "kept nothing at all" in result.notes[-1]
    assert get_score(result, "linear", "auc") == 0.5


def test_verdicts_are_adjusted_for_number_of_models():
    """The first model's p-value is significant alone, but not after Holm's adjustment over three models."""
    plan, *_ = plan_study(make_small_cohort(), StudyConfig(models="linear,svm,forest"), {}, po.Preprocessor())
    noise = np.random.default_rng(0).standard_normal((80, 2))

    def compare_models(specs, effect_size):
        scores = noise + effect_size * plan.task.encode_target(plan.cohort.y)
        fits = []
        for spec_index in range(len(specs)):
            for split_index, split in enumerate(plan.splits):
                fold_scores = scores[split.test_mask]
                prediction = FoldPrediction(
                    fold_scores if spec_index == 0 else 0 * fold_scores, fold_scores, plan.scorer.link
                )
                fits.append(FitResult(spec_index, split_index, inner_loss=spec_index, prediction=prediction))
        return ModelComparison(replace(plan, model_specs=specs), fits)

    def compute_borderline_verdicts(specs):
        comparisons = (compare_models(specs, effect_size) for effect_size in np.arange(0.3, 3, 0.05))
        comparison = next(
            candidate
            for candidate in comparisons
            if 0.02 < candidate.models[0].scored_predictions.p_value_against_chance < 0.05
        )
        rows = comparison.build_score_table().query("metric == 'auc'").set_index("model")
        assert rows["beats_chance"].equals(rows["beats_covariates"])
        return rows["beats_chance"].dropna().to_dict()

    assert compute_borderline_verdicts([plan.model_specs[0], *plan.model_specs[3:]]) == {"linear": "yes"}
    expected = {"linear": "not shown", "svm": "not shown", "forest": "not shown", "selected": "yes"}
    assert compute_borderline_verdicts(plan.model_specs) == expected


def test_holm_p_values_match_worked_example():
    assert_allclose(
        compute_holm_p_values(np.array([0.01, 0.04, np.nan, 0.03, 0.005])), [0.03, 0.06, np.nan, 0.06, 0.02]
    )


@pytest.mark.slow
def test_pairwise_table_covers_all_models_and_selectors():
    result = run_quick_study(make_small_cohort(), models="linear,svm", select="none,fsd:1", repeats=2)
    pairs = result.pairs.query("metric == 'auc'")
    assert len(pairs) == 6
    assert ((pairs["p_holm"] < 0.05) == (pairs["selector"] != pairs["rival_selector"])).all()
    assert (pairs["p_holm"] >= pairs["p_value"]).all()

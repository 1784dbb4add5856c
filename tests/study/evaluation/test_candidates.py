"""The models that a study compares."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import polyomic as po
from polyomic.predictor.node import sort_topologically
from polyomic.registry import METHODS
from polyomic.stats.tasks import make_task
from polyomic.study.config import make_study_config
from polyomic.study.evaluation.candidates import make_model_specs
from polyomic.study.study_file import read_study_config
from tests.helpers.cohorts import get_score, make_small_cohort
from tests.study.helpers import run_quick_study

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


def make_specs(task, **settings):
    return make_model_specs(make_study_config(settings), {}, make_task(make_small_cohort(task).y), ["cnv", "rna"], 80)


def test_make_model_specs_skips_unsupported_model_unless_named():
    assert [spec.model for spec in make_specs("classification", models="all")[0]][:-3] == list(METHODS)[:-1]
    specs, notes = make_specs("survival", models="all")
    assert "diablo" not in [spec.model for spec in specs]
    assert "Left out the model diablo: it supports only classification." in notes
    with pytest.raises(po.InputError, match="diablo cannot serve this study"):
        make_specs("survival", models="all,diablo")


@pytest.mark.slow
def test_parameters_override_paper_grid_and_round_trip_through_study_file(tmp_path):
    parameters = {
        "diablo": {"keep": {"rna": [4, 2]}},
        "sdgcca": {"view_widths": {"cnv": [5]}, "patience": None, "max_epochs": 3},
    }
    result = run_quick_study(make_small_cohort(), models="diablo,sdgcca", grid="paper", parameters=parameters)
    assert result.model.n_components == tuple(range(1, 11))
    assert (result.model.loadings_["rna"][1] != 0).sum() == 4
    config = read_study_config(result.save(tmp_path).with_name("study.toml"))
    sdgcca = make_specs("classification", models="sdgcca", parameters=config.parameters)[0][0].estimator
    assert sdgcca.patience is None
    cnv_encoder = sort_topologically(sdgcca.fit(make_small_cohort()).predictor_.outputs["units"]["cnv"])[1]
    assert cnv_encoder.weights[0].shape == (15, 5)


class FailingClassifier(GaussianNB):
    def predict_proba(self, X):
        if len(X) == 26:
            raise RuntimeError("cannot predict")
        return super().predict_proba(X)


@pytest.mark.slow
def test_run_excludes_only_user_estimator_that_fails_in_fold(tmp_path):
    result = run_quick_study(
        make_small_cohort(), models=[FailingClassifier(), "linear", LogisticRegression(), po.SVM("linear")]
    )
    assert get_score(result, "failingclassifier", "auc", "status") == "failed"
    assert np.isnan(get_score(result, "failingclassifier", "auc"))
    assert "failingclassifier failed in fold" in result.notes[-1]
    assert "RuntimeError: cannot predict" in result.notes[-1]
    assert min(get_score(result, name, "auc") for name in ("linear", "logisticregression", "svm", "selected")) > 0.9
    assert "Failed, and so without scores: failingclassifier" in result.save(tmp_path).read_text()
    with pytest.raises(po.InputError, match="cannot predict"):
        run_quick_study(make_small_cohort(), models={"custom": FailingClassifier()})

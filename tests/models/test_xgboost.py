"""XGBoost's early stopping along `n_rounds`."""

from unittest.mock import create_autospec

import xgboost
from numpy.testing import assert_allclose

import polyomic as po
from tests.helpers.cohorts import make_small_cohort


def test_boosting_stops_once_held_out_score_falls_and_keeps_best_round(monkeypatch):
    cohort = make_small_cohort(effect=0.4)
    update_spy = create_autospec(xgboost.Booster.update, side_effect=xgboost.Booster.update)
    monkeypatch.setattr(xgboost.Booster, "update", update_spy)
    parameters = {"max_depth": 2, "learning_rate": 0.5}
    stopped = po.XGBoost(n_rounds=list(range(40, 0, -2)), **parameters).fit(cohort)
    best_count = stopped.best_params_["n_rounds"]
    assert max(call.args[2] for call in update_spy.call_args_list) + 1 == best_count + 2 < 40
    expected = po.XGBoost(n_rounds=best_count, **parameters).fit(cohort).raw_scores(cohort)
    assert_allclose(stopped.raw_scores(cohort), expected, atol=1e-5)

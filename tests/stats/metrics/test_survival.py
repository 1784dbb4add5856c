"""Survival metrics against scikit-survival."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sksurv import metrics

import polyomic as po
from polyomic.stats.metrics import make_scorer
from polyomic.stats.tasks import make_task


def make_survival_scorer(y):
    return make_scorer(make_task(y).fit_null_link(y), y)


@given(seed=st.integers(0, 2**32 - 1))
def test_survival_metrics_match_sksurv_with_ties(seed):
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=200).round(1)
    time = np.ceil(rng.exponential(20 * np.exp(-risk)))
    event = rng.random(200) < 0.7
    # scikit-survival weights an event differently if it is tied with a censoring time.
    time[~event] += 0.25
    time[:2] = 0.5, time.max() + 1
    event[:2] = False
    y = po.survival_outcome(time, event)
    # scikit-survival divides by the censoring survival at the last time, which must therefore be positive.
    y_train = np.append(y, po.survival_outcome([time.max() + 1], [True]))
    scorer = replace(make_survival_scorer(y), censoring_survival=make_survival_scorer(y_train).censoring_survival)
    horizons = scorer.link.horizons
    y_test, risk_test = y[:120], risk[:120]
    survival = np.exp(-np.outer(np.exp(risk_test), horizons / 20))
    expected = {
        "c_index": metrics.concordance_index_censored(y_test["event"], y_test["time"], risk_test)[0],
        "uno_c": metrics.concordance_index_ipcw(y_train, y_test, risk_test, tau=horizons[-1])[0],
        "time_auc": metrics.cumulative_dynamic_auc(y_train, y_test, risk_test, horizons)[1],
        "integrated_brier": metrics.integrated_brier_score(y_train, y_test, survival, horizons),
    }

    table = pd.DataFrame(survival, columns=scorer.link.survival_columns)
    table = table.assign(risk=risk_test, **scorer.build_outcome_columns(y_test))
    assert scorer.compute_metric_values(table) == pytest.approx(expected)

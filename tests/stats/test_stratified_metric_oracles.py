"""The stratified primary metrics, against weighted means of reference implementations."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sksurv.metrics import concordance_index_censored

import polyomic as po
from polyomic.stats.metrics import make_scorer
from polyomic.stats.tasks import make_task
from tests.helpers.cohorts import ROLES, make_small_tables


def compute_reference_metric(task, y, scores):
    """Return one stratum's metric and its weight: pairs per sample, or the total sum of squares."""
    if task == "classification":
        return roc_auc_score(y, scores), np.prod(np.unique(y, return_counts=True)[1]) / len(y)
    if task == "regression":
        return 1 - np.var(y - scores) / np.var(y), len(y) * np.var(y)
    concordance, n_concordant, n_discordant, n_tied, _ = concordance_index_censored(y["event"], y["time"], scores)
    return concordance, (n_concordant + n_discordant + n_tied) / len(y)


@pytest.mark.parametrize("task", ROLES)
def test_stratified_metric_counts_only_pairs_within_strata(task):
    cohort = po.Cohort(*make_small_tables(), **ROLES[task])
    y, strata = cohort.y, np.arange(len(cohort)) % 3 == 0
    scores = cohort.frame("rna").iloc[:, 0].fillna(0).round().to_numpy(float)
    references = [compute_reference_metric(task, y[rows], scores[rows]) for rows in (strata, ~strata)]
    values, weights = zip(*references, strict=True)

    outputs = np.column_stack([-scores, scores]) if task == "classification" else scores[:, None]
    scorer = make_scorer(make_task(y, task).fit_null_link(y), y)
    stratified = scorer.compute_stratified_metric(y, outputs, strata)
    assert stratified.value == pytest.approx(np.average(values, weights=weights))

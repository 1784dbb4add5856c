"""Large cohorts: bounded memory, mini-batches, and the sample limit of models with quadratic cost."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.models.networks.batch import LabelledBatch
from polyomic.registry import METHODS
from tests.helpers.cohorts import make_small_cohort

pytestmark = pytest.mark.usefixtures("two_inner_folds")


def make_large_cohort(n_samples):
    """Return a survival cohort with two views of 24 features, in which the last sample duplicates sample 7."""
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((n_samples, 3))
    views = {
        name: pd.DataFrame(factors @ rng.standard_normal((3, 24)) + rng.standard_normal((n_samples, 24)))
        for name in "ab"
    }
    for view in views.values():
        view.iloc[7] = view.iloc[n_samples - 1]
    samples = pd.DataFrame({"time": rng.exponential(np.exp(factors[:, 0])), "event": rng.random(n_samples) < 0.5})
    return po.Cohort(views, samples, time="time", event="event")


@pytest.mark.slow
def test_check_fit_and_score_allocate_no_pairwise_matrix(monkeypatch):
    monkeypatch.setattr("polyomic.analysis.qc.identity.swaps._MAX_CANDIDATE_SAMPLES", 300)
    monkeypatch.setattr("polyomic.analysis.qc.subjects.similarity.PAIR_CHUNK_SIZE", 100_000)
    monkeypatch.setattr("polyomic.models.solvers.boosting._MAX_SPLIT_SEARCH_SAMPLES", 500)
    cohort = make_large_cohort(3000)
    tracemalloc.start()
    try:
        (flag,) = po.check(cohort).flags
        scores = [model.fit(cohort).score(cohort) for model in (po.Fusion(), po.Linear(selector=po.PCA(5)))]
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert flag.samples == ["2999 and 7"]
    assert min(scores) > 0.68
    assert peak_bytes < 4 * len(cohort) ** 2  # One float32 for each pair of samples.


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")
def test_model_over_sample_limit_is_rejected_or_left_out_of_all(monkeypatch):
    methods = {name: METHODS[name] for name in ("fusion", "svm")}
    monkeypatch.setattr("polyomic.models.core.base.Model._max_samples", 50)
    monkeypatch.setattr("polyomic.study.evaluation.candidates.METHODS", methods)
    with pytest.raises(po.InputError, match="SVM cannot be fitted here: it takes up to 50 samples, and there are 80"):
        po.SVM().fit(make_small_cohort())
    with pytest.raises(po.InputError, match="svm cannot serve this study"):
        po.run(make_small_cohort(), models="svm,fusion")
    result = po.run(make_small_cohort(), models="all", folds=2, markers=False)
    assert result.costs["model"].tolist() == ["fusion"]
    assert len(result.get_notes("model left out")) == 1


@pytest.mark.parametrize("model_class", [po.SDGCCA, po.AttentionMOI, po.MLP, po.MOANNA])
def test_network_trains_in_mini_batches_on_one_copy_of_each_view(model_class, monkeypatch):
    monkeypatch.setattr("polyomic.models.networks.batch._MIN_MINI_BATCH_SIZE", 100)
    monkeypatch.setattr("polyomic.models.networks.emphasis._MAX_KERNEL_SAMPLES", 50)
    batches = []
    compute_loss = LabelledBatch.compute_surrogate_loss

    def record_batch_and_compute_loss(batch, *args):
        batches.append(batch)
        return compute_loss(batch, *args)

    monkeypatch.setattr(LabelledBatch, "compute_surrogate_loss", record_batch_and_compute_loss)
    cohort = make_large_cohort(1300)
    train, test = cohort[:600], cohort[600:]
    model = model_class(max_epochs=8, learning_rate=0.03 if model_class is po.MOANNA else 2e-3).fit(train)
    assert model.score(test) > 0.68
    assert {batch.views[0].shape[1] for batch in batches} == {100}
    assert {batch.views[0].untyped_storage().nbytes() for batch in batches} == {100 * 24 * 4}
    first_epoch_times = np.concatenate([batch.target[:, 0] for batch in batches[:6]])
    assert_allclose(np.sort(first_epoch_times), np.sort(train.y["time"]))

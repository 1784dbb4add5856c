"""MOGONET's sample graph and view correlation discovery network (VCDN)."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import polyomic as po
from polyomic.models.mogonet import MOGONETNetwork
from polyomic.models.networks.graphs import SparseAdjacency
from polyomic.models.networks.network import NetworkShape
from polyomic.predictor.nodes.layers import build_adjacency_matrix
from tests.helpers.cohorts import make_fast_estimator, make_small_cohort, make_small_tables


@pytest.mark.parametrize("k", [2, 5])
def test_adjacency_matrix_has_mean_degree_k_and_links_only_to_training_samples(k):
    n_samples, n_train = 40, 30
    features = np.random.default_rng(0).random((n_samples, 9))
    adjacency = build_adjacency_matrix(features, np.arange(n_samples) < n_train, k)
    edges = (adjacency != 0) & ~np.eye(n_samples, dtype=bool)
    assert_array_equal(edges[:n_train, :n_train], edges[:n_train, :n_train].T)
    assert edges[:n_train].sum() / 2 == (k - 1) * n_train // 2 + 1
    assert not edges[:, n_train:].any()
    assert_allclose(np.abs(adjacency).sum(1), 1, rtol=1e-5)


def test_predict_proba_is_finite_for_samples_without_neighbours():
    views, samples = make_small_tables()
    isolated = po.Cohort({name: view * 0 - 99 for name, view in views.items()}, samples)
    assert np.isfinite(
        make_fast_estimator(po.MOGONET).fit(make_small_cohort(outcome="grade")).predict_proba(isolated)
    ).all()


def test_vcdn_initially_averages_view_probabilities():
    sizes = dict.fromkeys("abcd", torch.tensor([5]))
    shape = NetworkShape(sizes, sizes, sizes, n_folds=1, n_outputs=3)
    network = MOGONETNetwork(shape, seed=0, widths=(4,), pretrain_epochs=0)
    probabilities = np.random.default_rng(0).dirichlet(np.ones(3), (1, 4, 6))
    scores = network._apply_vcdn(torch.tensor(probabilities).logit().float())
    assert_allclose(scores[:, 0], probabilities.mean(axis=1) - 1 / 3, atol=1e-5)


def test_sparse_adjacency_matches_dense_product_and_gradient():
    generator = torch.Generator().manual_seed(0)
    matrices = torch.rand(3, 5, 7, generator=generator)
    matrices *= matrices > 0.7
    messages = torch.randn(3, 7, 4, generator=generator, requires_grad=True)
    actual, expected = SparseAdjacency.from_dense(matrices).propagate_messages(messages), matrices @ messages
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(output.square().sum(), messages) for output in (actual, expected)))


def test_fit_supports_mini_batches(monkeypatch):
    monkeypatch.setattr("polyomic.models.networks.batch._MIN_MINI_BATCH_SIZE", 50)
    model = make_fast_estimator(po.MOGONET, pretrain_epochs=0, max_epochs=8).fit(make_small_cohort(n=120))
    assert model.n_epochs_ > 0
    assert model.score(make_small_cohort(seed=1)) > 0.75


def test_fit_rejects_too_many_class_combinations():
    views, samples = make_small_tables()
    with pytest.raises(po.InputError, match="4,096 combinations"):
        po.MOGONET().fit(po.Cohort(dict.fromkeys("abcdefgh", views["cnv"]), samples, outcome="grade"))

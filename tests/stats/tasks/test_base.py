"""The tasks' losses against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

import polyomic as po
from polyomic.registry import TASK_NAMES
from polyomic.stats.metrics import METRICS, make_scorer
from polyomic.stats.tasks import make_task
from tests.helpers.cohorts import ROLES, make_small_cohort

N_SAMPLES = 30


@pytest.mark.parametrize("task_name", ROLES)
def test_loss_matches_gradient_and_ignores_masked_samples(task_name):
    y = make_small_cohort(task_name, n=N_SAMPLES).y
    task = make_task(y)
    compute_loss = task.compute_loss_and_gradient
    target = task.encode_target(y)
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(N_SAMPLES, task.n_outputs))
    mask = rng.random(N_SAMPLES) < 0.7
    weights = mask * rng.random(N_SAMPLES)

    expected = approx_fprime(scores.ravel(), lambda flat: compute_loss(flat.reshape(scores.shape), target, weights)[0])
    assert_allclose(compute_loss(scores, target, weights)[1].ravel(), expected, atol=1e-4)

    loss, gradient = compute_loss(scores, target, mask)
    assert loss == pytest.approx(compute_loss(scores[mask], target[mask], mask[mask])[0])

    _, stacked_gradients = compute_loss(np.stack([scores, -scores]), target, np.stack([mask, ~mask]))
    assert_allclose(stacked_gradients, [gradient, compute_loss(-scores, target, ~mask)[1]])


@pytest.mark.parametrize("task_name", TASK_NAMES)
def test_make_task_gives_matching_link_and_scorer(task_name):
    cohort = make_small_cohort(task_name, n=N_SAMPLES)
    y = cohort.y
    link = make_task(y, task_name, cohort.roles).fit_null_link(y)

    assert link.task_name == task_name
    assert make_scorer(link, y).metrics is METRICS[task_name]


def test_make_task_rejects_unknown_name():
    with pytest.raises(po.InputError, match="Did you mean 'regression'") as raised:
        make_task(np.arange(4.0), "regresion")

    assert (raised.value.code, raised.value.setting) == ("unknown_name", "task")

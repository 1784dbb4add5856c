"""The choice of the final model."""

from types import SimpleNamespace

import numpy as np
import pytest

from polyomic.models.core.training_set import TrainingSet
from polyomic.study.evaluation.model_selection import compute_jackknife_losses, rank_by_inner_loss
from tests.helpers.cohorts import ROLES, make_small_cohort


def rank_names(**losses):
    """Rank fits of these mean losses. Each differs from fusion by a standard error of 0.01."""
    fits = [
        SimpleNamespace(name=name, inner_loss=loss, jackknife_losses=np.array([-0.01, 0.01]) * (name != "fusion"))
        for name, loss in losses.items()
    ]
    return [fit.name for fit in rank_by_inner_loss(fits, lambda fit: fit.name)]


def test_rank_keeps_fusion_before_models_within_two_standard_errors():
    assert rank_names(svm=0.6, sdgcca=0.485, fusion=0.5) == ["fusion", "sdgcca", "svm"]


def test_rank_puts_superior_model_before_fusion():
    assert rank_names(sdgcca=0.485, fusion=0.5, linear=0.47) == ["linear", "fusion", "sdgcca"]


def test_rank_follows_loss_without_fusion():
    assert rank_names(linear=0.5, sdgcca=0.499, mlp=np.inf) == ["sdgcca", "linear", "mlp"]


@pytest.mark.parametrize("task", [*ROLES, "ordinal"])
def test_jackknife_standard_error_matches_spread_of_loss_difference(task):
    data = TrainingSet(make_small_cohort(task, n=200))
    rng = np.random.default_rng(0)
    differences = []
    for _ in range(40):
        first, second = 0.5 * rng.standard_normal((2, len(data.y), data.task.n_outputs))
        differences.append(compute_jackknife_losses(data, first) - compute_jackknife_losses(data, second))

    standard_errors = np.sqrt(19 * np.var(differences, axis=1))

    assert standard_errors.mean() == pytest.approx(np.mean(differences, axis=1).std(), rel=0.3)

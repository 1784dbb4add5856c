"""The ordinal task and link, against MASS::polr and invariants."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime

import polyomic as po
from polyomic.analysis.markers.effect_sizes import regress_outcome
from polyomic.stats.design import Design
from polyomic.stats.glm import fit_glm
from polyomic.stats.tasks.ordinal import OrdinalLink, OrdinalTask
from tests.helpers.ordinal import LEVELS, simulate_levels

#: MASS 7.3-58.2, `polr(factor(y) ~ a + b + c, weights = w, control = list(reltol = 1e-14))` on `simulate_levels`:
#: three coefficients, three thresholds and the deviance, without and with the weights. R printed seven digits.
POLR_FITS = {
    False: [1.0213720, -0.6191218, 1.3938725, -0.4646347, 0.3790878, 2.2917702, 675.6129178],
    True: [1.1572131, -0.5210949, 1.4230468, -0.4366298, 0.4207621, 2.3926796, 1612.1576482],
}


@pytest.mark.parametrize("is_weighted", POLR_FITS)
def test_ordinal_fit_matches_polr(is_weighted):
    X, y, weights = simulate_levels()
    weights = weights if is_weighted else np.ones(len(y))
    task = OrdinalTask(y, LEVELS.tolist())
    target = task.encode_target(y)

    coefficients = fit_glm(task, target, weights, X, np.zeros(3), tolerance=1e-14)
    thresholds = task.fit_link(X @ coefficients, target, weights).thresholds
    loss, _ = task.compute_loss_and_gradient(X @ coefficients, target, weights)

    assert_allclose([*coefficients.ravel(), *thresholds, 2 * loss], POLR_FITS[is_weighted], atol=1e-5)


def test_marker_log_odds_ratio_matches_polr_given_covariate():
    X, y, _ = simulate_levels()
    task = OrdinalTask(y, LEVELS.tolist())
    design = Design.fit(task, task.encode_target(y), np.arange(len(y)), np.column_stack([np.ones(len(y)), X[:, 0]]))

    log_ratio, standard_error, _ = regress_outcome(X[:, 2:], design)[:, 0]

    # `polr(factor(y) ~ a + c)`. The tolerance covers the weak prior that keeps a rare feature's ratio finite.
    assert [log_ratio, standard_error] == pytest.approx([1.3320736, 0.2456243], rel=0.02)


@given(seed=st.integers(0, 1000), n_levels=st.integers(2, 7), scale=st.sampled_from([0, 1, 8]))
def test_ordinal_gradient_matches_loss_when_levels_are_absent(seed, n_levels, scale):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_levels, size=8)
    task = OrdinalTask(y, list(map(str, range(n_levels))))
    target, scores = task.encode_target(y), scale * rng.normal(size=(8, 1))
    weights = rng.random(8) * (rng.random(8) < 0.7)

    loss, gradient = task.compute_loss_and_gradient(scores, target, weights)
    expected = approx_fprime(
        scores[:, 0], lambda flat: task.compute_loss_and_gradient(flat[:, None], target, weights)[0], 1e-6
    )

    assert_allclose(gradient[:, 0], expected, atol=1e-4)
    assert task.compute_loss_and_gradient(scores + 5, target, weights)[0] == pytest.approx(loss)
    assert (np.diff(task.fit_link(scores, target, weights).thresholds) > 0).all()


def test_ordinal_loss_of_stacked_models_equals_separate_losses():
    X, y, weights = simulate_levels(60)
    task = OrdinalTask(y, LEVELS.tolist())
    target = task.encode_target(y)
    scores, masks = X.T[:, :, None] * [[[1]], [[30]], [[0]]], np.array([weights > 1, y != "mild", y == "none"])

    losses, gradients = task.compute_loss_and_gradient(scores, target, masks)

    for index, mask in enumerate(masks):
        loss, gradient = task.compute_loss_and_gradient(scores[index][mask], target[mask], mask[mask])
        assert losses[index] == pytest.approx(loss)
        assert_allclose(gradients[index][mask], gradient, atol=1e-6)
        assert not gradients[index][~mask].any()


def test_ordinal_link_predicts_rare_middle_level_that_is_never_most_probable():
    link = OrdinalLink(LEVELS, np.array([0, 0.4, 1.7]))
    scores = np.linspace(-4, 4, 200)[:, None]
    probabilities = link.predict_proba(scores)

    assert_allclose(probabilities.sum(axis=1), 1)
    assert 1 not in probabilities.argmax(axis=1)
    assert_array_equal(link.predict(scores), LEVELS[(probabilities.cumsum(axis=1) < 0.5).sum(axis=1)])
    assert set(link.predict(scores)) == set(LEVELS)


def test_ordinal_task_requires_both_sides_of_most_equal_split():
    y = LEVELS.repeat([10, 1, 8, 4])
    strata = OrdinalTask(y, LEVELS.tolist()).get_required_strata(y)

    assert {name: mask.sum() for name, mask in strata.items()} == {
        "level 'mild' or lower": 11,
        "level 'moderate' or higher": 12,
    }


def test_ordinal_task_rejects_single_level():
    with pytest.raises(po.InputError, match="only the level"):
        OrdinalTask(np.ones(5, dtype=int))

"""Prediction intervals cover the outcome whichever views a sample has."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from tests.helpers.paths import FIXTURES


def make_cohort(n_samples, absent_fraction, seed, view_names=("signal", "noise")):
    rng = np.random.default_rng(seed)
    ids = [f"c{seed}s{index}" for index in range(n_samples)]
    latent = rng.normal(size=n_samples)
    signal = pd.DataFrame(np.outer(latent, np.linspace(-1.5, 1.5, 20)) + rng.normal(size=(n_samples, 20)), ids)
    views = {"signal": signal[rng.random(n_samples) >= absent_fraction]}
    views["noise"] = pd.DataFrame(rng.normal(size=(n_samples, 20)), ids)
    samples = pd.DataFrame({"value": 50 + 10 * latent + rng.normal(0, 2, n_samples)}, ids)
    return po.Cohort({name: views[name] for name in view_names}, samples, outcome="value")


def compute_coverage(rows):
    return rows["truth"].between(rows["low"], rows["high"]).mean()


@pytest.mark.parametrize("absent_fraction", [0, 0.05, 0.3])
def test_predict_intervals_cover_with_and_without_informative_view(absent_fraction, tmp_path):
    po.save(po.Linear().fit(make_cohort(400, absent_fraction, seed=0)), tmp_path / "model.polyomic")
    model = po.load(tmp_path / "model.polyomic")

    for view_names in [("signal", "noise"), ("signal",), ("noise",)]:
        rows = po.predict(model, make_cohort(1000, 0, seed=1, view_names=view_names)).predictions
        assert compute_coverage(rows) == pytest.approx(0.9, abs=0.05), view_names


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")
def test_run_intervals_cover_samples_that_lack_informative_view():
    cohort = make_cohort(400, 0.12, seed=2)
    rows = po.run(cohort, models="linear", folds=3, markers=False, jobs=1).held_out().set_index("sample_id")

    coverage = rows.groupby(cohort.view_mask["signal"]).apply(compute_coverage)
    assert_allclose(coverage, 0.9, atol=0.07)


def test_recalibrated_intervals_cover_samples_that_lack_informative_view():
    model = po.Linear().fit(make_cohort(150, 0, seed=0))
    recalibrated = po.predict(model, make_cohort(300, 0, seed=3), recalibrate=True).recalibrated

    rows = po.predict(recalibrated, make_cohort(1000, 0, seed=1, view_names=["noise"])).predictions
    assert compute_coverage(rows) == pytest.approx(0.9, abs=0.05)


def test_format_2_model_uses_covariate_margin_without_view():
    model = po.load(FIXTURES / "format2" / "models" / "SDGCCA-value.polyomic")
    has_view = pd.DataFrame(True, range(2), model.link.view_names)
    has_view.iloc[1, 0] = False

    columns = model.link.build_prediction_columns(np.zeros((2, 1)), has_view)
    expected = [model.link.margin, max(model.link.margin, model.development.covariate_link.margin)]
    assert_allclose(columns["high"] - columns["prediction"], expected)

"""The biomarker panel as a study's model."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyomic as po


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")
def test_panel_from_study_needs_only_its_features():
    simulation = po.simulate(60)
    mrna = simulation.views["mrna"].iloc[:, :80]
    cohort = po.Cohort({"mrna": mrna}, simulation.samples, outcome="label")
    model = po.run(cohort, models=[po.Panel(10)], folds=2, markers=False, jobs=1).model
    features = model.features_.get_level_values("feature")
    expected = model.predict_proba(cohort)
    assert 10 <= len(features) <= 13
    assert_array_equal(model.predict_proba(po.Cohort({"mrna": mrna[features]})), expected)
    assert_allclose(po.Panel(10).fit(cohort).predict_proba(cohort), expected, atol=1e-5)

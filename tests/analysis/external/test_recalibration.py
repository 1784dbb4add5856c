"""Recalibration of a model for a new site."""

import numpy as np
import pytest

import polyomic as po
from tests.analysis.external.builders import EVENT_ROLES, fit_survival_model, make_survival_tables
from tests.helpers.cohorts import ROLES, make_small_cohort, make_small_tables


def make_site_cohort(task, seed):
    """Return a cohort with a lower prevalence, a higher mean or a longer survival than `small_cohort` has."""
    views, samples = make_small_tables(500, 0.3, seed)
    samples = samples.assign(number=samples["number"] + 2, time=3 * samples["time"])
    if task == "classification":
        samples = samples[(samples["label"] == "control") | (np.arange(500) % 5 == 0)]
    return po.Cohort(views, samples)


@pytest.mark.slow
@pytest.mark.usefixtures("stub_svg_rendering")
@pytest.mark.parametrize("task", ROLES)
def test_recalibrate_corrects_different_base_rate(task, tmp_path):
    model = po.Panel(10).fit(make_small_cohort(task, 200, 0.3))
    calibration_cohort, test_cohort = make_site_cohort(task, 1), make_site_cohort(task, 2)
    validation = po.predict(model, calibration_cohort, recalibrate=True)
    assert ("too low" if task == "regression" else "too high") in " ".join(validation.answers())

    validation.save(tmp_path)
    recalibrated = po.load(tmp_path / "recalibrated.polyomic")
    before, after = po.predict(model, test_cohort), po.predict(recalibrated, test_cohort)
    assert abs(after.tables["decisions"].set_index("metric").at["calibration_intercept", "value"]) < 0.35
    assert after.scores.at[0, "value"] >= before.scores.at[0, "value"] - 1e-9
    assert po.predict(recalibrated, calibration_cohort).is_apparent


@pytest.mark.parametrize("roles_name", EVENT_ROLES)
def test_recalibrate_requires_follow_up_that_spans_horizon(roles_name):
    model = fit_survival_model(roles_name)
    views, samples = make_survival_tables(1)
    for time_factor in (1 / 365, 365):
        rescaled = samples.assign(time=samples["time"] * time_factor)
        with pytest.raises(po.InputError, match="unit of the training data") as error:
            po.predict(model, po.Cohort(views, rescaled), recalibrate=True)
        assert (error.value.code, error.value.setting) == ("insufficient_data", "recalibrate")

    recalibrated = po.predict(model, po.Cohort(views, samples), recalibrate=True).recalibrated
    assert po.predict(recalibrated, po.Cohort(views)).predictions["decision"].nunique() == 2

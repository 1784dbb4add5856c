"""Outlying samples, and the exploration of a view without factors."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po


@pytest.fixture(scope="module")
def noise_cohort():
    """White noise, in which s1 is nearly empty and s2 has four times the spread."""
    view = pd.DataFrame(np.random.default_rng(0).standard_normal((60, 200))).rename("s{}".format)
    view.loc["s1", 20:] = np.nan
    view.loc["s2"] *= 4
    return po.Cohort({"v": view})


@pytest.mark.usefixtures("stub_svg_rendering")
def test_explore_reports_outliers_and_no_factors_for_noise(noise_cohort, tmp_path):
    result = po.explore(noise_cohort)

    assert result.factors.shape == (60, 0)
    assert result.tables["outliers"].set_index("sample_id")["reason"].to_dict() == {"s1": "empty", "s2": "outlying"}
    assert "No factor stands above the noise" in result.save(tmp_path).read_text()


def test_explore_rejects_setting_of_supervised_study(noise_cohort):
    with pytest.raises(po.InputError, match="no setting 'folds'"):
        po.explore(noise_cohort, folds=3)

"""The learning curve, and the sample sizes suggested for a validation."""

import pytest

import polyomic as po
from tests.helpers.clinical_data import run_linear_study
from tests.helpers.cohorts import make_small_cohort

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


@pytest.mark.slow
def test_learning_curve_reaches_study_score_and_validation_size_gives_its_width():
    result = run_linear_study(make_small_cohort(n=200, effect=0.22), experiments="samples")

    curve = result.tables["learning_curve"]
    assert curve["n_samples"].tolist() == pytest.approx([33, 50, 67, 100, 133], abs=2)
    assert curve["value"].iloc[-1] == result.primary.at["linear", "value"] > curve["value"].iloc[0] + 0.03
    size_by_width = result.tables["validation_sizes"].set_index("width")["n_samples"]
    score = po.predict(result.model, make_small_cohort(n=size_by_width[0.1], effect=0.22, seed=1)).scores.iloc[0]
    assert score["high"] - score["low"] == pytest.approx(0.1, abs=0.03)

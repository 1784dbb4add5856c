"""The experiment `views`."""

import pytest

import polyomic as po
from tests.helpers.cohorts import get_score, make_small_tables
from tests.study.helpers import run_quick_study

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


@pytest.mark.slow
def test_view_ablation_scores_all_subsets_and_shapley_values_sum_to_total(tmp_path):
    views, samples = make_small_tables(effect=0.5)
    cohort = po.Cohort(views | {"noise": make_small_tables(effect=0, seed=3)[0]["rna"]}, samples, outcome="label")
    result = run_quick_study(cohort, models="fusion", experiments="views")
    auc = result.tables["views"].query("metric == 'auc'").set_index("views")["value"]
    assert len(auc) == 7
    assert (auc["cnv+noise+rna"], auc["rna"]) == (
        get_score(result, "fusion", "auc"),
        get_score(result, "view:rna", "auc"),
    )
    gains = result.tables["view_gains"].query("metric == 'auc'").pivot(index="view", columns="added", values="value")
    assert gains.at["rna", "last"] == pytest.approx(auc["cnv+noise+rna"] - auc["cnv+noise"])
    assert gains["in any order"].sum() == pytest.approx(auc["cnv+noise+rna"] - 0.5)
    assert gains["in any order"].idxmin() == "noise"
    assert "The best combinations" in result.save(tmp_path).read_text()
    run_quick_study(cohort, models="linear").save(tmp_path, overwrite=True)
    assert not (tmp_path / "views.csv").exists()

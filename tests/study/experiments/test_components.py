"""The experiments `components` and `projections`."""

import pytest

import polyomic as po
from tests.helpers.cohorts import make_small_cohort
from tests.study.helpers import run_quick_study

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


@pytest.mark.slow
@pytest.mark.usefixtures("two_inner_folds")
def test_component_sweep_and_projections_give_tables_and_figures(tmp_path):
    cohort = make_small_cohort()
    result = run_quick_study(
        cohort, models="diablo,linear", parameters={"diablo": {"keep": 20}}, experiments="components,projections"
    )
    sweep = result.tables["components"].pivot(index="n_components", columns="metric", values="value")
    assert sweep.index.tolist() == list(range(1, 11))
    assert (sweep.loc[1, ["mcc", "nmi", "ari", "correlation_sum"]] > 0.4).all()
    points = result.tables["projections"]
    assert points.groupby("view").size().to_dict() == {"cnv": cohort.views["cnv"].present_mask.sum(), "rna": 80}
    assert set(points.query("held_out")["sample_id"]) == set(result.predictions.query("fold == 1")["sample_id"])
    figures = {path.stem for path in (result.save(tmp_path).parent / "figures").iterdir()}
    assert {"components_4", "projections_2"} < figures
    with pytest.raises(po.InputError, match="need a shared space"):
        run_quick_study(cohort, models="linear", experiments="components")

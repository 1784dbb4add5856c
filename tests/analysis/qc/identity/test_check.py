"""The identity check as a whole: unrelated views, false flags, its output and a real cohort."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from tests.analysis.qc.builders import get_complete_sample_ids, make_related_views, run_identity_check
from tests.helpers.cohorts import make_factor_views, read_shared_cohort


def test_permuted_view_is_flagged_only_if_other_views_are_related():
    views = make_related_views()
    views["v2"] = views["v2"].set_axis(np.random.default_rng(0).permutation(views["v2"].index))
    rows, (flag,) = run_identity_check(views)
    assert not rows
    assert flag.startswith("v2 is unrelated to v0 and v1")

    result = po.check(po.Cohort({name: views[name] for name in ("v1", "v2")}))
    assert not result.flags
    assert any("No correlation with another view was found for v1 and v2" in note for note in result.notes)


@pytest.mark.parametrize("seed", range(4))
def test_sound_cohort_is_not_flagged_when_ordered_by_batch_and_subject(seed):
    rng = np.random.default_rng(seed)
    subjects, batches = np.arange(180) // 3, np.arange(180) // 30
    factors = np.hstack([rng.standard_t(4, (60, 8))[subjects], 2 * rng.standard_normal((6, 3))[batches]])
    views = make_factor_views(factors, np.ones((11, 2)), widths=[150, 80], absent=0.1, seed=seed)
    views["v0"] += rng.standard_normal(views["v0"].shape) * rng.lognormal(0, 0.7, (len(views["v0"]), 1))
    samples = pd.DataFrame({"subject": subjects}).rename("s{:04d}".format)

    assert run_identity_check({name: view.add_prefix(name) for name, view in views.items()}, samples) == (set(), [])


def test_check_writes_identity_table_without_relabelling(tmp_path):
    views = make_related_views()
    sample_ids = get_complete_sample_ids(views)
    first, second = sample_ids[:2]
    views["v2"] = views["v2"].rename({first: second, second: first})
    for name, view in views.items():
        view.to_csv(tmp_path / f"{name}.csv", index_label="sample_id")
    pd.DataFrame({"sample_id": sample_ids, "age": 50}).to_csv(tmp_path / "samples.csv", index=False)
    options = [f"--view={name}={tmp_path / name}.csv" for name in views]
    result = CliRunner().invoke(app, ["check", *options, f"--samples={tmp_path}/samples.csv", f"--out={tmp_path}/out"])

    assert f"{first} fits {second}" in result.output
    table = pd.read_csv(tmp_path / "out" / "identity.csv")[["view", "sample_id", "best_match"]]
    assert table.to_numpy().tolist() == [["v2", first, second], ["v2", second, first]]
    cohort = po.Cohort(views)
    po.check(cohort)
    assert cohort.frame("v2").loc[first].to_numpy() == pytest.approx(views["v2"].loc[first].to_numpy())


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
def test_check_finds_planted_swap_and_known_sex_mismatch_in_real_cohort():
    mismatched_id = "20CO003"  # recorded as female, with Y proteins
    cohort = read_shared_cohort("cptac_coad")
    views = {name: cohort.frame(name).dropna(how="all") for name in cohort.views}
    first, second = get_complete_sample_ids(views)[[5, 50]]
    views["protein"] = views["protein"].rename({first: second, second: first})
    rows, _ = run_identity_check(views, cohort.samples)

    swaps = {(view, sample_id, best_match) for view, sample_id, best_match, reason in rows if reason == "swap"}
    assert swaps == {("protein", first, second), ("protein", second, first)}
    assert {sample_id for _, sample_id, _, _ in rows} == {first, second, mismatched_id}
    assert views["mrna"].at[mismatched_id, "XIST"] < views["mrna"]["XIST"].quantile(0.2)

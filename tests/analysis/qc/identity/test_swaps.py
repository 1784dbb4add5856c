"""Detection of swapped, copied and unmatched samples."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polyomic as po
from tests.analysis.qc.builders import get_complete_sample_ids, make_related_views, run_identity_check
from tests.helpers.cohorts import shuffle_tables


@pytest.mark.slow
@settings(max_examples=10)
@given(st.integers(0, 99), st.sampled_from(["v0", "v1", "v2"]), st.integers(2, 4))
def test_cycle_is_reported_with_true_samples_and_view(seed, view, cycle_length):
    views = make_related_views(seed=seed)
    cycle = np.random.default_rng(seed).choice(get_complete_sample_ids(views), cycle_length, replace=False).tolist()
    wrong_ids = dict(zip(cycle, cycle[1:] + cycle[:1], strict=True))
    rows, (flag,) = run_identity_check(views | {view: views[view].rename(wrong_ids)})

    assert rows == {(view, wrong_id, true_id, "swap") for true_id, wrong_id in wrong_ids.items()}
    assert f"In {view}, the values of {cycle_length} samples" in flag.text
    assert cycle[0] not in flag.text


def test_swap_is_attributed_to_both_of_two_views_in_any_row_order():
    views = make_related_views(n_views=2)
    first, second = get_complete_sample_ids(views)[[3, 40]]
    views["v1"] = views["v1"].rename({first: second, second: first})
    rows, (flag,) = run_identity_check(views)

    assert rows == {(view, *pair, "swap") for view in views for pair in ((first, second), (second, first))}
    assert "v0 or v1" in flag or "v1 or v0" in flag
    shuffled_views, _ = shuffle_tables(views, views["v0"])
    assert run_identity_check(shuffled_views)[0] == rows


def test_copied_and_unmatched_samples_are_reported():
    views = make_related_views(300, n_factors=40)
    copy, original, unmatched = get_complete_sample_ids(views)[:3]
    views["v1"].loc[copy] = views["v1"].loc[original]
    views["v2"].loc[unmatched] *= -1

    assert run_identity_check(views)[0] == {("v1", copy, original, "swap"), ("v2", unmatched, "", "stranger")}


def test_swap_is_detected_by_matching_feature_names_in_small_cohort():
    rng = np.random.default_rng(0)
    rna = pd.DataFrame(rng.standard_normal((40, 600))).rename("s{}".format).add_prefix("gene")
    protein = (0.5 * rna + rng.standard_normal(rna.shape)).rename({"s1": "s2", "s2": "s1"}).rename(columns=str.upper)

    rows, _ = run_identity_check({"rna": rna, "protein": protein})
    assert {sample_id for _, sample_id, _, _ in rows} == {"s1", "s2"}
    assert run_identity_check({"rna": rna, "protein": protein.add_prefix("other")})[0] == set()


@pytest.mark.slow
def test_estimated_power_matches_detection_rate():
    views = make_related_views(400, n_views=2, n_factors=7)
    (note,) = (note for note in po.check(po.Cohort(views)).notes if note.topic == "identity")
    estimated_power = int(note.split("about ")[1].split("%")[0]) / 100

    swapped_ids = get_complete_sample_ids(views)[:60].to_numpy()
    n_detected = 0
    for sample_ids in swapped_ids.reshape(6, 10):
        swapped_view = views["v1"].rename(dict(zip(sample_ids, sample_ids[::-1], strict=True)))
        rows, _ = run_identity_check(views | {"v1": swapped_view})
        n_detected += sum(view == "v1" for view, *_ in rows)

    assert 0.2 < estimated_power < 0.9
    assert n_detected / len(swapped_ids) == pytest.approx(estimated_power, abs=0.25)

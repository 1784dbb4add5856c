"""Start/stop rows are merged if their start column is named, and refused if it is not."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.exceptions import InputError
from polyomic.stats.survival import FollowUp
from tests.helpers.sampling import SURVIVAL_ROLES, make_cohort, simulate_population, split_into_intervals

POPULATION = simulate_population(200)
INTERVALS = split_into_intervals(POPULATION)


def get_follow_up_by_subject(cohort):
    return pd.DataFrame(cohort.y, cohort.get_column("subject").to_numpy()).sort_index()


def assert_whole_follow_up(cohort):
    expected = POPULATION[["event", "time"]].astype({"event": bool}).sort_index().rename_axis(None)
    pd.testing.assert_frame_equal(get_follow_up_by_subject(cohort), expected, check_index_type=False)


@pytest.mark.parametrize(
    "table",
    [
        INTERVALS.rename(columns={"start": "a", "subject": "b"}),
        INTERVALS.rename(columns={"start": "a"}).drop(columns="subject").filter(regex="^(x.|a|time|event)$"),
        INTERVALS.assign(a=INTERVALS["start"] + 1).drop(columns="start").query("a < time"),
        INTERVALS.assign(a=INTERVALS["start"] + 500, time=INTERVALS["time"] + 500).drop(columns="start"),
    ],
    ids=["renamed", "no subject column", "starts a day later", "later origin"],
)
def test_cohort_refuses_undeclared_intervals_with_working_advice(table):
    with pytest.raises(InputError, match="start/stop") as error:
        make_cohort(table, **SURVIVAL_ROLES)

    advice = {setting.name: setting.value for setting in error.value.message.settings}
    assert advice == {"entry": "a"}
    follow_up = FollowUp.from_outcome(make_cohort(table, **SURVIVAL_ROLES, **advice).y)
    expected = FollowUp.from_outcome(make_cohort(POPULATION, **SURVIVAL_ROLES).y).life_table.estimate_survival()
    assert follow_up.life_table.estimate_survival().values[-1] == pytest.approx(expected.values[-1], abs=0.01)


def test_cohort_refuses_intervals_without_start_column():
    with pytest.raises(InputError, match="only the last has the event"):
        make_cohort(INTERVALS.drop(columns="start"), **SURVIVAL_ROLES)


def test_cohort_merges_intervals_in_any_row_order():
    cohort = make_cohort(INTERVALS.sample(frac=1, random_state=0), **SURVIVAL_ROLES, entry="start")

    assert_whole_follow_up(cohort)
    assert [note.topic for note in cohort.notes] == ["intervals"]


def test_cohort_merges_intervals_whose_later_rows_have_no_view():
    first_rows = INTERVALS[INTERVALS["start"] == 0].filter(like="x")

    assert_whole_follow_up(po.Cohort({"omics": first_rows}, INTERVALS, **SURVIVAL_ROLES, entry="start"))


def test_cohort_enters_subject_at_first_measured_interval():
    measured = INTERVALS[(INTERVALS["start"] > 0) | (INTERVALS["x3"] > 0)].filter(like="x")

    cohort = po.Cohort({"omics": measured}, INTERVALS, **SURVIVAL_ROLES, entry="start")

    follow_up = get_follow_up_by_subject(cohort)
    assert (follow_up["entry"] == np.where(POPULATION["x3"][follow_up.index] > 0, 0, 365)).all()
    assert (follow_up["time"] == POPULATION["time"][follow_up.index]).all()


def test_cohort_ends_follow_up_at_first_of_recurrent_events():
    later = POPULATION[POPULATION["event"] == 1].assign(
        subject=lambda rows: rows.index, start=lambda rows: rows["time"]
    )
    table = pd.concat([INTERVALS, later.assign(time=later["time"] + 100)])

    assert_whole_follow_up(make_cohort(table, **SURVIVAL_ROLES, entry="start"))


def test_cohort_merges_intervals_with_competing_events():
    table = INTERVALS.assign(event=INTERVALS["event"] * np.where(INTERVALS["x3"] > 0.5, 2, 1))

    cohort = make_cohort(table, **SURVIVAL_ROLES, entry="start", competing="2")

    assert cohort.y.dtype.names == ("event", "time", "competing")
    assert (len(cohort), cohort.y["competing"].sum()) == (len(POPULATION), (table["event"] == 2).sum())


@pytest.mark.parametrize("seed", range(3))
def test_cohort_accepts_families_repeats_and_coarse_times(seed):
    rng = np.random.default_rng(seed)
    population = simulate_population(300, seed)
    years = np.ceil(population["time"] / 365)
    table = population.assign(
        time=years,
        family=np.arange(300) // 2,
        flag=(years > 1) & (rng.random(300) < 0.2),
        relapse=np.where(rng.random(300) < 0.3, years - 1, years),
        matched_set=population["time"].rank(method="first") // 3,
    )
    visits = pd.concat([population, population.assign(time=population["time"] + 30).add_suffix("_2", axis=0)])

    assert len(make_cohort(table, **SURVIVAL_ROLES)) == 300
    assert len(make_cohort(visits, **SURVIVAL_ROLES)) == 600


@pytest.mark.parametrize("is_index", [True, False])
def test_cohort_merges_intervals_that_repeat_subject_id(is_index):
    rows = INTERVALS[["subject", "start", "time", "event"]].sample(frac=1, random_state=0).reset_index(drop=True)
    rows = rows.set_index("subject") if is_index else rows
    views = {"omics": POPULATION.filter(like="x")}
    with pytest.raises(InputError, match=r"more than once.*start/stop"):
        po.Cohort(views, rows, **SURVIVAL_ROLES)

    cohort = po.Cohort(views, rows, **SURVIVAL_ROLES, entry="start")

    assert_whole_follow_up(cohort)
    assert cohort.sample_ids.tolist() == cohort.get_column("subject").tolist()


def test_cohort_rejects_repeated_id_whose_intervals_do_not_join():
    rows = INTERVALS[["subject", "start", "time", "event"]].reset_index(drop=True)
    with pytest.raises(InputError, match="more than once"):
        po.Cohort({"omics": POPULATION.filter(like="x")}, pd.concat([rows, rows[:1]]), **SURVIVAL_ROLES, entry="start")

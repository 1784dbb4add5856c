"""Follow-up times in two columns."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po

SAMPLES = pd.DataFrame(
    {
        "dead": [1, 1, 1, 1, 0, 0, 0, 0],
        "days_to_death": [10, 20, 30, None, 45, None, None, None],
        "days_to_last_follow_up": [5, None, 25, 35, 40, 50, 60, 70],
        "age": range(8),
    },
    list("abcdefgh"),
)
BOTH_COLUMNS = "days_to_death,days_to_last_follow_up"


def make_cohort(time, samples=SAMPLES):
    return po.Cohort({"rna": pd.DataFrame(np.eye(8), samples.index)}, samples, time=time, event="dead")


def test_cohort_joins_event_and_censoring_times():
    cohort = make_cohort(BOTH_COLUMNS)
    # The last follow-up of a patient who died is no time of death, so "d" has no outcome.
    assert dict(zip(cohort.sample_ids, cohort.y["time"], strict=True)) == dict(
        zip("abcefgh", [10, 20, 30, 45, 50, 60, 70], strict=True)
    )
    assert cohort.list_metadata_columns() == ["age"]


@pytest.mark.parametrize("time", ["days_to_death", "days_to_last_follow_up,days_to_death"])
def test_cohort_advises_both_time_columns_in_order(time):
    samples = SAMPLES.assign(days_to_death=[10, 20, 30, 40, *[None] * 4])
    with pytest.raises(po.InputError) as error:
        make_cohort(time, samples)
    (setting,) = error.value.message.settings
    assert make_cohort(setting.value, samples).y["time"].tolist() == [10, 20, 30, 40, 40, 50, 60, 70]


def test_cohort_prefers_time_column_whose_name_has_comma():
    assert make_cohort("survival, days", SAMPLES.assign(**{"survival, days": range(1, 9)})).y["time"].sum() == 36

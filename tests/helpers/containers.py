"""The tables behind the R objects of tests/fixtures/r, and a way to follow an error's advice."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from tests.helpers.paths import FIXTURES

R_FIXTURES = FIXTURES / "r"
SAMPLE_IDS = [f"s{number}" for number in range(1, 7)]
COUNTS = pd.DataFrame(10.0 * np.arange(24).reshape(6, 4), SAMPLE_IDS, ["g1", "g2", "g3", "g4"])
#: Features × samples, with the type of index that rdata can write.
R_DATA_FRAME = COUNTS.T.set_axis(COUNTS.columns.astype(object))
LABELS = dict(zip(SAMPLE_IDS, ["ill", "well"] * 3, strict=True))


def assert_same_values(actual, expected=COUNTS):
    """Assert that two tables have the same labels and values, in any order."""
    pd.testing.assert_frame_equal(
        actual, expected, check_like=True, check_dtype=False, check_index_type=False, check_column_type=False,
        check_names=False,
    )  # fmt: skip


def get_labels(cohort):
    return dict(zip(cohort.sample_ids, cohort.y, strict=True))


def follow_layout_advice(name, match, **arguments):
    """Read a cohort that is refused, and read it again with the advised layout, where `name` replaces "NAME"."""
    with pytest.raises(po.InputError, match=match) as error:
        po.read_cohort(**arguments)
    (setting,) = error.value.message.settings
    ((input_name, advised_options),) = setting.value.items()
    layouts = arguments.pop("layouts", {})
    options = layouts.get(input_name, {}) | dict.fromkeys(advised_options, name)
    return po.read_cohort(**arguments, layouts=layouts | {input_name: options})

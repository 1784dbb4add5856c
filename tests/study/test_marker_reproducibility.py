"""The marker analysis gives the same tables for any order of the input and any number of workers."""

import pytest
from pandas.testing import assert_frame_equal

import polyomic as po
from tests.helpers.cohorts import make_small_tables, shuffle_tables


# The number of random panels is left at its default, since a patch would not reach the worker processes.
@pytest.mark.slow
def test_study_tables_are_independent_of_input_order_and_workers():
    views, samples = make_small_tables()
    settings = {"models": "fusion,linear,svm", "folds": 3}

    expected = po.run(po.Cohort(views, samples, outcome="label"), jobs=1, **settings)
    result = po.run(po.Cohort(*shuffle_tables(views, samples), outcome="label"), jobs=5, **settings)

    for name, table in expected.tables.items():
        assert_frame_equal(result.tables[name], table, check_exact=True)

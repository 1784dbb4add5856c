"""Summaries and Table 1 reveal no small cell and no single value."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import polyomic as po
from polyomic.analysis.clinical.table_one import describe_columns
from polyomic.analysis.markers.summaries import summarise_features
from polyomic.findings.suppression import ALL_SAMPLES, PERCENTILES, round_percentiles
from tests.helpers.cohorts import make_small_cohort


def summarise_values(values, subjects=None):
    view = po.Cohort({"v": pd.DataFrame({"x": values, "other": 1.0}).rename(index=str)}).views["v"]
    groups = {"all": np.ones(len(values), dtype=bool)}
    return summarise_features({"v": view}, groups, pd.MultiIndex.from_tuples([("v", "x")]), subjects)[:1]


def describe_counts(counts, samples_per_subject=1):
    """Return Table 1's text, levels × groups, for a column with these counts."""
    levels, groups = (np.repeat(index.ravel(), counts.ravel()) for index in np.indices(counts.shape))
    masks = {ALL_SAMPLES: groups >= 0} | {str(group): groups == group for group in range(counts.shape[1])}
    subjects = np.arange(len(levels)) // samples_per_subject
    (table,) = describe_columns({"x": pd.Series(levels.astype(str))}, masks, subjects)
    return table.pivot(index="level", columns="group", values="value")


@pytest.mark.parametrize(
    ("values", "samples_per_subject", "expected"),
    [
        (np.arange(1.0, 11), 1, []),
        (np.append(np.arange(1.0, 11), np.full(30, np.nan)), 1, []),
        (np.arange(1.0, 41), 4, []),
        (np.arange(1.0, 12), 1, ["not_zero", "p25", "median", "p75"]),
        (np.arange(1.0, 22), 1, ["not_zero", *PERCENTILES]),
        (np.append(np.zeros(22), [3.1, 4.2, 5.3]), 1, ["p10", "p25", "median", "p75"]),
        (np.append(np.full(22, -6.0), [3.1, 4.2, 5.3]), 1, ["not_zero", "p10", "p25", "median", "p75"]),
    ],
)
def test_feature_summaries_keep_only_statistics_of_enough_subjects(values, samples_per_subject, expected):
    summary = summarise_values(values, np.arange(len(values)) // samples_per_subject)
    assert summary[["not_zero", *PERCENTILES]].dropna(axis=1).columns.tolist() == expected


def test_feature_summaries_are_missing_for_group_of_ten():
    view = make_small_cohort().views["rna"]
    groups = {"few": np.arange(80) < 10, "rest": np.arange(80) >= 10}
    table = summarise_features({"rna": view}, groups, pd.MultiIndex.from_product([["rna"], view.features[:1]]))
    assert table.groupby("group")[["not_zero", "median"]].count().to_numpy().tolist() == [[0, 0], [120, 120]]


def test_round_percentiles_hides_order_statistics_of_21_samples():
    values = np.random.default_rng(0).normal(8, 1, 21).round(3)
    published = round_percentiles(summarise_values(values))[list(PERCENTILES)].iloc[0]
    assert_allclose(published, np.quantile(values, list(PERCENTILES.values())).round(1))


@settings(max_examples=20)
@given(st.integers(2, 4), st.integers(2, 4), st.data())
def test_describe_columns_leaves_suppressed_counts_undetermined(n_levels, n_groups, data):
    cells = st.lists(
        st.sampled_from([0, 1, 2, 4, 5, 9, 30]), min_size=n_levels * n_groups, max_size=n_levels * n_groups
    )
    counts = np.reshape(data.draw(cells), (n_levels, n_groups))
    counts[0] = np.maximum(counts[0], 1)
    counts[:, 0] = np.maximum(counts[:, 0], 1)
    is_hidden = (describe_counts(counts) == "suppressed").to_numpy()
    with_totals = np.column_stack([counts, counts.sum(axis=1)])
    assert is_hidden[(with_totals > 0) & (with_totals < 5)].all()

    # The oracle is each hidden cell's range under the published cells, the groups' sizes and non-negativity.
    row_sums = np.kron(np.eye(n_levels), [*[1] * n_groups, -1])
    equations = np.vstack(
        [row_sums, np.tile(np.eye(n_groups + 1), n_levels), np.eye(is_hidden.size)[~is_hidden.ravel()]]
    )
    for objective in np.eye(is_hidden.size)[(is_hidden & (with_totals < 5) & (with_totals > 0)).ravel()]:
        low, high = (
            sign * linprog(sign * objective, A_eq=equations, b_eq=equations @ with_totals.ravel()).fun
            for sign in (1, -1)
        )
        assert high - low > 0.99


def test_describe_columns_counts_subjects_and_keeps_large_cells():
    counts = np.array([[8, 40], [32, 40]])
    assert describe_counts(counts).to_numpy().tolist() == [
        ["8 (20%)", "40 (50%)", "48 (40%)"],
        ["32 (80%)", "40 (50%)", "72 (60%)"],
    ]
    assert describe_counts(counts, samples_per_subject=4)["0"].tolist() == ["suppressed"] * 2


def test_describe_columns_suppresses_quartiles_of_ten_subjects():
    ages = np.arange(21.0)
    masks = {ALL_SAMPLES: ages >= 0, "small": ages < 10, "large": ages >= 10}
    (table,) = describe_columns({"age": pd.Series(ages)}, masks, np.arange(21))
    assert table["value"].tolist() == ["10 (5 to 15)", "suppressed", "15 (12.5 to 17.5)"]

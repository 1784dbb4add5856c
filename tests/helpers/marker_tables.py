"""Marker tables of single-view cohorts, computed without fitting a model."""

import numpy as np
import pandas as pd

import polyomic as po
from polyomic.analysis.markers.prepared_data import prepare_marker_data
from polyomic.analysis.markers.view_tests import build_view_testers
from tests.helpers.cohorts import compute_cohort_markers

N_SAMPLES = 120
#: The default outcome: controls (0) and cases (1) alternate.
IS_CASE = np.arange(N_SAMPLES) % 2


def compute_marker_table(values, sample_columns=None, **roles):
    """Return the marker table of samples × features, with its rows in the order of the features.

    By default the outcome is `IS_CASE`. Without `roles`, the outcome is the column `y`.
    """
    return compute_cohort_markers(make_single_view_cohort(values, sample_columns, **roles)).loc["v"].sort_index()


def build_testers(values, sample_columns=None, kind="none", confounders=(), **roles):
    """Return the testers of the view "v" of the assay type `kind`, without the data check."""
    cohort = make_single_view_cohort(values, sample_columns, outcome=None if "time" in roles else "y", **roles)
    cohort = cohort.prepare_for_fit()
    return build_view_testers(cohort, prepare_marker_data(cohort, po.Preprocessor({"v": kind})), confounders)


def make_single_view_cohort(values, sample_columns=None, **roles):
    sample_ids = [f"s{index:03d}" for index in range(len(values))]
    view = pd.DataFrame(values, sample_ids).rename(columns="f{:04d}".format)
    samples = pd.DataFrame({"y": IS_CASE} if sample_columns is None else sample_columns).set_axis(sample_ids)
    return po.Cohort({"v": view}, samples, **(roles or {"outcome": "y"}))


def get_marker_indices(table):
    return set(np.flatnonzero(table["is_marker"]).tolist())

"""AttentionMOI's levels and attention weights."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import polyomic as po
from tests.helpers.cohorts import make_fast_estimator, make_small_cohort, make_small_tables


def test_attention_is_distributed_over_present_views():
    views, samples = make_small_tables()
    cohort = po.Cohort(views | {"protein": views["rna"].iloc[10:, :20]}, samples, outcome="label")
    model = make_fast_estimator(po.AttentionMOI).fit(cohort)
    assert model.levels_ == {"cnv": "dna", "protein": "rna", "rna": "rna"}
    attention = model.attention(cohort).to_numpy().reshape(80, 3, 3)
    present_mask = np.column_stack([cohort.views[view].present_mask for view in model.needed_features()])
    assert_allclose(attention.sum(axis=2), present_mask, atol=1e-5)
    assert_array_equal(attention > 0, present_mask[:, :, None] & present_mask[:, None])


def test_levels_parameter_overrides_inferred_level():
    model = make_fast_estimator(po.AttentionMOI, levels={"cnv": "rna"}, max_epochs=2).fit(make_small_cohort())
    assert model.levels_ == {"cnv": "rna", "rna": "rna"}

"""The setting `normalise`, and the sources of each view's preprocessing choices."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.preprocessing.view_pipeline import refit_view_transform
from tests.preprocessing.test_assay_types import VALUES, make_cohort

NORMALISABLE_EXAMPLES = ["integer_counts", "log_counts", "intensities", "log_intensities", "percentages"]


def make_format_cohort(name, **fields):
    cohort = make_cohort(VALUES[name])
    return cohort.replace_views({"v": replace(cohort.views["v"], **fields)})


@pytest.mark.parametrize(
    ("name", "fields", "parameters", "expected"),
    [
        ("intensities", {}, {}, (None, "inferred")),
        ("estimated_counts", {}, {}, (None, "inferred")),
        ("integer_counts", {}, {}, (True, "inferred")),
        ("log_counts", {}, {}, (True, "inferred")),
        ("percentages", {"needs_size_factors": False}, {}, (True, "inferred")),
        ("intensities", {"assay_type": "intensity"}, {}, (True, "format")),
        ("intensities", {"assay_type": "intensity", "needs_size_factors": False}, {}, (False, "format")),
        ("intensities", {"needs_size_factors": False}, {"kinds": {"v": "intensity"}}, (True, "user")),
        ("integer_counts", {}, {"kinds": {"v": "counts"}, "normalise": {"v": False}}, (False, "user")),
    ],
)
def test_normalise_is_resolved_by_priority_also_in_resolved_copy(name, fields, parameters, expected):
    cohort = make_format_cohort(name, **fields)
    preprocessor = po.Preprocessor(**parameters)

    original = preprocessor.build_pipelines(cohort)["v"]
    in_fold = preprocessor.resolve_config(cohort).build_pipelines(cohort[:60])["v"]

    assert (original.normalise, original.normalise_source) == (in_fold.normalise, in_fold.normalise_source) == expected


@pytest.mark.parametrize("featurewise", [False, True])
@pytest.mark.parametrize("name", NORMALISABLE_EXAMPLES)
def test_unnormalised_feature_depends_on_no_other_also_after_restandardising(name, featurewise):
    cohort = make_cohort(VALUES[name])
    altered = VALUES[name].copy()
    altered[:, 1:] *= 1.5
    preprocessor = po.Preprocessor(normalise={"v": False}, featurewise=featurewise).fit(cohort)
    original = preprocessor.steps_["v"]

    for transform in (original, refit_view_transform(original, cohort)):
        assert_allclose(transform(make_cohort(altered)).values[:, 0], original(cohort).values[:, 0], atol=1e-5)
    assert "normalised" not in preprocessor.notes_[0]


@pytest.mark.parametrize("name", ["log_counts", "percentages"])
def test_saved_unnormalised_panel_predicts_the_same(name, tmp_path):
    cohort = make_cohort(VALUES[name])
    panel = po.Panel(3, preprocessor=po.Preprocessor(normalise={"v": False})).fit(cohort)

    po.save(panel, tmp_path / "panel.polyomic")

    assert len(panel.features_) <= 3
    assert_allclose(po.load(tmp_path / "panel.polyomic").predict_proba(cohort), panel.predict_proba(cohort), atol=1e-6)


def test_small_panel_is_normalised_only_on_request():
    cohort = make_cohort(VALUES["concentration_panel"])

    assert not po.Preprocessor({"v": "intensity"}).fit(cohort).steps_["v"].has_size_factors
    assert po.Preprocessor(normalise={"v": True}).fit(cohort).steps_["v"].has_size_factors


def test_normalise_error_for_kind_without_size_factors_gives_working_advice():
    cohort = make_cohort(VALUES["log_panel"])

    with pytest.raises(po.InputError, match=r"kinds=\{'v': 'log_intensity'\}"):
        po.Preprocessor(normalise={"v": True}).fit(cohort)
    assert po.Preprocessor({"v": "log_intensity"}, normalise={"v": True}).fit(cohort).steps_["v"].has_size_factors


def test_describe_choices_gives_sources_and_alternatives():
    def describe(cohort, **parameters):
        return [choice[2:] for choice in po.Preprocessor(**parameters).describe_choices(cohort)]

    censored = make_cohort(np.where(VALUES["log_intensities"] < 18.5, np.nan, VALUES["log_intensities"]))

    assert describe(censored) == [("log_intensity", "inferred", "none"), ("limit", "inferred", "cause")]
    assert describe(censored, kinds={"v": "none"}, impute={"v": "knn"}) == [
        ("none", "user", None),
        ("knn", "user", None),
    ]
    assert describe(make_cohort(VALUES["integer_counts"])) == [
        ("counts", "inferred", None),
        ("cause", "inferred", None),
    ]
    assert describe(make_format_cohort("intensities", assay_type="intensity"))[0] == ("intensity", "format", None)

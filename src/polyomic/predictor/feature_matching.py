"""Matching a new cohort's feature names to those of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from polyomic.data.cohort import Cohort
from polyomic.data.feature_names import find_omitted_features, rename_to_expected
from polyomic.data.view import View
from polyomic.formatting import format_count, format_list
from polyomic.notes import Note
from polyomic.predictor.alignment import align_alleles
from polyomic.predictor.nodes.preprocessing import ViewTransform

#: The format's ID of each feature, by view and by the feature's name.
type FeatureIds = Mapping[str, Mapping[str, str]]


def collect_feature_ids(cohort: Cohort) -> FeatureIds:
    """Return the IDs that a model stores, to find its features in a file that names them otherwise."""
    return {
        name: dict(sorted(view.qualifiers.by_feature.items()))
        for name, view in sorted(cohort.views.items())
        if view.qualifiers.are_ids
    }


def match_feature_names(
    cohort: Cohort,
    expected_features: Mapping[str, pd.Index],
    transforms: Sequence[ViewTransform] = (),
    feature_ids: FeatureIds | None = None,
) -> Cohort:
    """Return `cohort` with its features renamed to the `expected_features` of each view.

    Names are matched by `rename_to_expected`, with the training cohort's `feature_ids`. The features that a file omits
    because they are 0 are added. Variants are aligned to the expected alleles, which the result's notes count. The
    training means in `transforms` verify the variants whose expected names have no alleles.
    """
    views = dict(cohort.views)
    notes = list(cohort.notes)
    for name in sorted(views.keys() & expected_features.keys()):
        view, expected = views[name], expected_features[name]
        expected_ids = (feature_ids or {}).get(name, {})
        notes += _describe_changed_ids(name, view, expected, expected_ids)
        if view.features.equals(expected) or expected.isin(view.features).all():
            continue
        view_transforms = [transform for transform in transforms if transform.view == name]
        view, allele_notes = align_alleles(name, view, expected, view_transforms)
        notes += allele_notes
        view = replace(view, features=rename_to_expected(view.features, view.qualifiers, expected, expected_ids))
        if view.omits_zeros:
            view = view.append_zeros(find_omitted_features(view.features, expected, view.assay_type))
        views[name] = view
    result = cohort.replace_views(views)
    result.notes = notes
    return result


def _describe_changed_ids(name: str, view: View, expected: pd.Index, expected_ids: Mapping[str, str]) -> list[Note]:
    """Return a note on the `expected` features that `view` has under the same name but another ID."""
    if not (expected_ids and view.qualifiers.are_ids):
        return []
    ids = view.qualifiers.by_feature
    changed = [feature for feature in expected if feature in ids and ids[feature] != expected_ids.get(feature)]
    if not changed:
        return []
    text = (
        f"{name}: matched {format_count(len(changed), 'feature')} by name whose ID differs from that in training "
        f"({format_list(changed, 3)}). Another assay of the same analyte may have another scale."
    )
    return [Note(text, "reading")]

"""Naming features whose names repeat in a file, and matching one cohort's names to another's.

A qualifier, such as an assay's ID, is part of a feature's identity whether or not its name shows it: `IL6` with the
qualifier `OID20563` is the feature `IL6|OID20563`.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class FeatureQualifiers:
    """The annotation that tells a view's features apart where their names repeat."""

    #: Each feature's qualifier, by the feature's name in the view.
    by_feature: Mapping[str, str] = field(default_factory=dict)
    #: Whether they are a format's IDs, which hold across cohorts, so that a model stores them.
    are_ids: bool = False


def disambiguate_names(names: Sequence[str], qualifiers: Sequence[str]) -> list[str]:
    """Return `names`, with each repeated or empty name replaced by `name|qualifier`."""
    counts = Counter(names)
    return [
        qualify_name(name, qualifier) if counts[name] > 1 or not name else name
        for name, qualifier in zip(names, qualifiers, strict=True)
    ]


def qualify_name(name: str, qualifier: str) -> str:
    """Return `name|qualifier`, or `name` if it contains the qualifier already or there is none."""
    return name if qualifier in ("", name) or name.endswith(f"|{qualifier}") else f"{name}|{qualifier}"


def strip_qualifier(name: str, qualifier: str) -> str:
    """Return `name` without the suffix `|qualifier`."""
    return name.removesuffix(f"|{qualifier}")


def rename_to_expected(
    features: pd.Index, qualifiers: FeatureQualifiers, expected: pd.Index, expected_ids: Mapping[str, str]
) -> pd.Index:
    """Return `features`, of which each that is not `expected` takes the name of the absent feature that it matches.

    Only one-to-one matches count. Names are compared with their qualifiers, then without Ensembl versions, letter
    case and Unicode form, and then without qualifiers. `expected_ids` has the known qualifiers of the `expected`.
    """

    def get_qualifier(name: str) -> str:
        return qualifiers.by_feature.get(name, "")

    def qualify_expected(names: pd.Index) -> pd.Index:
        return names.map(lambda name: qualify_name(name, expected_ids.get(name, "")))

    key_functions: list[tuple[Callable[[pd.Index], pd.Index], Callable[[pd.Index], pd.Index]]] = [
        (lambda names: names.map(lambda name: qualify_name(name, get_qualifier(name))), qualify_expected),
        (_normalise_names, _normalise_names),
        (lambda names: names.map(lambda name: strip_qualifier(name, get_qualifier(name))), qualify_expected),
    ]
    for get_keys, get_expected_keys in key_functions if qualifiers.by_feature else key_functions[1:2]:
        absent = expected.difference(features)
        unexpected_indices = np.flatnonzero(~features.isin(expected))
        if not (len(absent) and len(unexpected_indices)):
            break
        indices = _index_by_unique_key(unexpected_indices, get_keys(features[unexpected_indices]))
        new_names = _index_by_unique_key(absent, get_expected_keys(absent))
        matches = pd.concat({"index": indices, "name": new_names}, axis=1, join="inner")
        names = features.to_numpy(object, copy=True)
        names[matches["index"].to_numpy(int)] = matches["name"]
        features = pd.Index(names, dtype=object)
    return features


def find_omitted_features(features: pd.Index, expected: pd.Index, assay_type: str | None) -> pd.Index:
    """Return the `expected` features that are 0 in a file that omits zeros and lists only `features`.

    A list of mutations, whose `assay_type` is "none", may omit all of them. Abundances that omit all of them are named
    by another convention, so the result is then empty.
    """
    omitted = expected.difference(features)
    return omitted if assay_type == "none" or len(omitted) < len(expected) else omitted[:0]


def _normalise_names(names: pd.Index) -> pd.Index:
    unversioned = names.astype(str).str.replace(r"\b(ENS[A-Z]*\d{11})\.\d+", r"\1", regex=True)
    return unversioned.str.normalize("NFC").str.casefold()


def _index_by_unique_key(values: np.ndarray | pd.Index, keys: pd.Index) -> pd.Series:
    return pd.Series(np.asarray(values), keys)[~keys.duplicated(keep=False)]

"""Aligning a genotype view's dosages to the alleles that a model counts."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.data.allele_matching import Match, Records, group_by_site, match_variant
from polyomic.data.variants import MAX_DOSAGE, Variant, get_plink_id, has_variant_names, parse_site, parse_variants
from polyomic.data.view import View
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.messages import Setting
from polyomic.notes import Note
from polyomic.predictor.allele_frequencies import check_allele_frequencies
from polyomic.predictor.nodes.preprocessing import ViewTransform

#: Two strand conventions differ at about half of all SNVs, so this many agree by chance once in 1,024 files.
_MIN_STRAND_EVIDENCE = 10


def align_alleles(
    view_name: str, view: View, expected: pd.Index, transforms: Sequence[ViewTransform]
) -> tuple[View, list[Note]]:
    """Return `view` with the dosages of the `expected` features under their names, and notes that count the changes.

    Each sample's dosages follow from its own calls and the names of the variants. `transforms` hold the training
    means, which are checked where `expected` has no alleles. Raises InputError for what cannot be aligned.
    """
    options = view.allele_options
    has_variants = options.is_genotype_format or has_variant_names(view.features)
    if not has_variants or not _has_renamed_variants(view.features, expected):
        return view, []
    sites = group_by_site(view.features.tolist())
    without_alleles = _match_without_alleles(view, expected, sites)
    targets = {feature: parse_variants(feature) for feature in expected.tolist() if feature not in without_alleles}
    targets = {feature: variants for feature, variants in targets.items() if variants and variants[0].site in sites}
    matches, unaligned = _match_targets(targets, sites, view)
    if unaligned and not options.drop_unaligned:
        raise _make_unaligned_error(view_name, view, unaligned, targets, sites)

    notes = _describe_alignment(view_name, matches, unaligned)
    matches |= {feature: [match] for feature, match in without_alleles.items()}
    # Every record at the model's sites is replaced, so that aligning the result again changes nothing.
    replaced = {column for variants in targets.values() for column in sites[variants[0].site]}
    replaced |= {column for match in without_alleles.values() for column in match.columns}
    aligned = _replace_columns(view, replaced, matches)
    if without_alleles:
        notes.append(check_allele_frequencies(view_name, aligned, pd.Index(list(without_alleles)), transforms))
    return aligned, notes


def _has_renamed_variants(features: pd.Index, expected: pd.Index) -> bool:
    """Return whether `features` lacks an `expected` name, and has an unexpected one at the same site."""
    absent = expected[~expected.isin(features)].tolist()
    absent_sites = {*map(parse_site, absent), *(variant.site for name in absent for variant in parse_variants(name))}
    unexpected = features[~features.isin(expected)].tolist()
    return any(variant.site in absent_sites for feature in unexpected for variant in parse_variants(feature))


def _match_without_alleles(view: View, expected: pd.Index, sites: Mapping[str, Records]) -> dict[str, Match]:
    """Match the features that release 0.2 named by position or ID. They count every ALT at the site."""
    plink_ids = map(get_plink_id, view.features) if view.allele_options.is_traw else ()
    columns_by_id = {plink_id: column for column, plink_id in enumerate(plink_ids)}
    matches = {}
    for feature in expected[~expected.isin(view.features)]:
        if feature in columns_by_id:
            matches[feature] = Match((columns_by_id[feature],))
        elif records := sites.get(parse_site(feature)):
            matches[feature] = Match(tuple(records))
    return matches


def _match_targets(
    targets: Mapping[str, list[Variant]], sites: Mapping[str, Records], view: View
) -> tuple[dict[str, list[Match]], dict[str, bool]]:
    """Return the matches by feature, and for each feature that cannot be aligned whether it is merely ambiguous."""
    reserved: dict[str, set[Variant]] = defaultdict(set)
    for variants in targets.values():
        reserved[variants[0].site].update(variants)
    # 2 - x is wrong for values that are not dosages, such as centred ones.
    is_out_of_range = (view.values < 0) | (view.values > MAX_DOSAGE)
    rescaled = set(np.flatnonzero(is_out_of_range.any(axis=0, where=view.present_mask[:, None])).tolist())
    matches: dict[str, list[Match]] = {}
    unmatched = []
    for feature, variants in targets.items():
        candidates = [match_variant(variant, sites[variant.site], reserved[variant.site]) for variant in variants]
        valid = [
            match for match in candidates if match and (not match.is_exchanged or rescaled.isdisjoint(match.columns))
        ]
        if len(valid) == len(variants):
            matches[feature] = valid
        else:
            unmatched.append(feature)
    # Where every record at its site is another of the model's variants, a variant is absent, not in conflict.
    matched_columns = {column for parts in matches.values() for match in parts for column in match.columns}
    unaligned = {
        feature: False for feature in unmatched if not matched_columns.issuperset(sites[targets[feature][0].site])
    }
    if not view.allele_options.exchange_ambiguous:
        unaligned |= dict.fromkeys(_find_ambiguous_features(matches, targets), True)
    return {feature: parts for feature, parts in matches.items() if feature not in unaligned}, unaligned


def _find_ambiguous_features(matches: Mapping[str, list[Match]], targets: Mapping[str, list[Variant]]) -> list[str]:
    """Return the features whose alleles have two readings that the file's unambiguous variants do not decide."""
    evidence = [
        match for parts in matches.values() for match in parts if not match.is_palindromic and not match.is_ambiguous
    ]
    has_flips = any(match.is_flipped for match in evidence)
    has_only_exchanges = (
        not has_flips and len(evidence) >= _MIN_STRAND_EVIDENCE and any(match.is_exchanged for match in evidence)
    )
    return [
        feature
        for feature, parts in matches.items()
        if any(
            (match.is_palindromic and has_flips) or (match.is_ambiguous and not (has_only_exchanges and target.others))
            for match, target in zip(parts, targets[feature], strict=True)
        )
    ]


def _replace_columns(view: View, replaced: Collection[int], matches: Mapping[str, list[Match]]) -> View:
    """Return `view` without the columns `replaced`, and with a column for each of `matches`."""
    kept_columns = np.delete(np.arange(len(view.features)), list(replaced))
    first_columns = np.array([parts[0].columns[0] for parts in matches.values()], dtype=int)
    values = view.values.take(np.concatenate([kept_columns, first_columns]), axis=1)
    is_exchanged = np.zeros(values.shape[1], dtype=bool)
    is_exchanged[len(kept_columns) :] = [parts[0].is_exchanged for parts in matches.values()]
    np.subtract(MAX_DOSAGE, values, out=values, where=is_exchanged)
    for column, parts in enumerate(matches.values(), len(kept_columns)):
        if len(parts) > 1 or len(parts[0].columns) > 1:
            values[:, column] = sum(match.compute_dosages(view.values) for match in parts)
    features = pd.Index([*view.features[kept_columns], *matches], dtype=object)
    return replace(view, values=values, features=features, undetected_mask=None)


def _describe_alignment(view_name: str, matches: Mapping[str, list[Match]], unaligned: Collection[str]) -> list[Note]:
    exchanged = [feature for feature, parts in matches.items() if any(match.is_exchanged for match in parts)]
    flipped = [feature for feature, parts in matches.items() if any(match.is_flipped for match in parts)]
    ambiguous = [feature for feature in exchanged if any(match.is_ambiguous for match in matches[feature])]
    changes = {
        "with exchanged alleles aligned to the model's, as 2 - dosage": exchanged,
        "of those taken as exchanged although A/T, C/G and indel alleles are ambiguous": ambiguous,
        "with alleles on the opposite strand aligned to the model's": flipped,
        "treated as missing, with alleles that cannot be aligned to the model's": unaligned,
    }
    return [
        Note(f"{view_name}: {format_count(len(features), 'variant')} {change} ({format_list(features, 3)}).", "alleles")
        for change, features in changes.items()
        if features
    ]


def _make_unaligned_error(
    view_name: str,
    view: View,
    unaligned: Mapping[str, bool],
    targets: Mapping[str, list[Variant]],
    sites: Mapping[str, Records],
) -> InputError:
    feature = next(iter(unaligned))
    records = view.features[list(sites[targets[feature][0].site])]
    message = (
        t"In view {view_name!r}, the alleles of {format_count(len(unaligned), 'variant')} cannot be aligned to the "
        t"model's ({format_list(unaligned, 3)}): for {format_list([feature])}, the view has {format_list(records, 3)}."
    )
    n_ambiguous = sum(unaligned.values())
    if n_ambiguous:
        message += (
            t" For {n_ambiguous:,} of them, exchanged alleles and another strand or indel both fit. If both cohorts "
            t"have the same strand and the same indels, set "
            t"{Setting('layouts', {view_name: {'ambiguous': 'exchanged'}})}."
        )
    if any(not record.alleles for feature in unaligned for record in sites[targets[feature][0].site].values()):
        message += t" PLINK names the allele of a monomorphic site only with `--recode A include-alt`."
    message += (
        t" To predict with these variants missing, set {Setting('layouts', {view_name: {'unaligned': 'missing'}})}."
    )
    return InputError(message, code="ambiguous_input" if n_ambiguous else "model_mismatch")

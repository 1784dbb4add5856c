"""Deriving one variant's dosage from the records at its site, by their alleles alone."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from polyomic.data.variants import MAX_DOSAGE, Variant, is_palindromic, parse_variants

#: A site's variants, by column index.
type Records = Mapping[int, Variant]


class Match(NamedTuple):
    """A rule for a variant's dosage: the sum of `columns`, or 2 minus that sum if `is_exchanged`."""

    columns: tuple[int, ...]
    is_exchanged: bool = False
    is_flipped: bool = False
    is_palindromic: bool = False
    #: Whether a strand flip or another indel would explain the same alleles, with other dosages.
    is_ambiguous: bool = False

    def compute_dosages(self, values: np.ndarray) -> np.ndarray:
        """Return each sample's dosage from `values` (samples × features). Missing calls stay NaN."""
        dosages = np.minimum(values[:, self.columns].sum(axis=1), MAX_DOSAGE)
        return MAX_DOSAGE - dosages if self.is_exchanged else dosages


def group_by_site(features: Iterable[str]) -> dict[str, dict[int, Variant]]:
    """Return the records of each site among `features`."""
    sites: dict[str, dict[int, Variant]] = defaultdict(dict)
    for column, name in enumerate(features):
        if len(variants := parse_variants(name)) == 1:
            sites[variants[0].site][column] = variants[0]
    return dict(sites)


def match_variant(target: Variant, records: Records, reserved: Collection[Variant] = ()) -> Match | None:
    """Return how `records` give the dosage of `target`, or None if their alleles do not determine it.

    `reserved` holds all variants that are expected at this site. A record among them matches only itself.
    """
    for column, record in records.items():
        if record == target:
            return Match((column,), is_palindromic=is_palindromic(target.alleles))
    candidates = {column: record for column, record in records.items() if record not in reserved}
    if len(records) > 1 or len(reserved) > 1:  # not biallelic, so an unstated other allele may be any
        candidates = {
            column: record
            for column, record in candidates.items()
            if record.counted == target.counted or (record.others and target.others)
        }
    if matches := _find_matches(target, candidates):
        return min(matches, key=lambda match: match.is_exchanged)
    # Any single base fits a variant on one of the strands, so a flip needs both alleles on both sides.
    snvs = {column: record for column, record in candidates.items() if record.is_biallelic_snv}
    matches = _find_matches(target.flip_strand(), snvs) if target.is_biallelic_snv else []
    return matches[0]._replace(is_flipped=True) if matches else None


def _find_matches(target: Variant, records: Records) -> list[Match]:
    matches = (_match_record(target, column, records) for column in records)
    return [match for match in matches if match is not None]


def _match_record(target: Variant, column: int, records: Records) -> Match | None:
    """Return how the record in `column` gives the dosage of `target` on the same strand, or None."""
    record = records[column]
    # The alleles of a multi-allelic record are separate columns with the same REF.
    siblings = {index: other for index, other in records.items() if index != column and other.others == record.others}
    is_indel = len({len(allele) for allele in target.alleles}) > 1
    columns: tuple[int, ...] = (column,)
    if not record.counted:
        is_exchanged = _is_fixed_allele_counted(target, record)
    elif record.counted == target.counted:
        known_alleles = {*record.others, *(other.counted for other in siblings.values())}
        has_conflict = target.others and record.others and known_alleles.isdisjoint(target.others)
        is_exchanged = None if has_conflict else False
    else:
        is_exchanged = True if _are_exchanged(target, record) else None
        if record.others and not is_indel and target.reference != target.counted:
            columns += tuple(index for index, other in siblings.items() if len(other.counted) == len(record.counted))
    if is_exchanged is None:
        return None
    is_pair_palindromic = is_palindromic(target.alleles | record.alleles)
    has_same_reference = target.reference is not None and target.reference == record.reference
    # At one position, A>AT and AT>A can be an insertion and a deletion. A variant ID tells them apart.
    has_two_interpretations = is_pair_palindromic or (is_indel and ":" in target.site)
    is_name_changed = is_exchanged or not (record.counted or target.others)
    is_ambiguous = has_two_interpretations and is_name_changed and not has_same_reference
    return Match(columns, is_exchanged, is_palindromic=is_pair_palindromic, is_ambiguous=is_ambiguous)


def _is_fixed_allele_counted(target: Variant, record: Variant) -> bool | None:
    """Return whether `target` counts the allele of the monomorphic `record`, or None if that is unknown."""
    if len(record.others) != 1:
        return None
    # A VCF gives only the first base of a deletion's REF where no sample has the deletion.
    if record.reference and target.reference and target.reference.startswith(record.reference):
        return target.counted == target.reference
    if record.others[0] == target.counted:
        return True
    return False if record.others[0] in target.others or _are_same_coding(target, record) else None


def _are_exchanged(target: Variant, record: Variant) -> bool:
    """Return whether `target` and `record` count opposite alleles. An unstated allele is assumed to be compatible."""
    if not target.others and not record.others:
        return _are_same_coding(target, record)
    if record.others:
        return record.others == (target.counted,) and (not target.others or record.counted in target.others)
    return target.others == (record.counted,)


def _are_same_coding(target: Variant, record: Variant) -> bool:
    """Return whether two variants that each name one allele can be the two alleles of one site."""
    alleles = target.alleles | record.alleles
    return not target.others and (alleles == {"D", "I"} or set("".join(alleles)) <= set("ACGT"))

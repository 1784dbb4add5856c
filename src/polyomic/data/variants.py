"""Feature names that identify a genetic variant and the allele that its dosage counts."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

import pandas as pd

#: Diploid copies of an allele. PLINK's exports put haploid calls on this scale too.
MAX_DOSAGE = 2
#: Sequences, symbolic alleles, array codes (D/I, A/B, 1 to 4), and the codes for a missing allele.
_ALLELE = r"[ACGTN]+|<[^<>]+>|[DIB0-4*.-]"
_MISSING_ALLELES = ("", ".", "0")
_PLINK_NAME_PATTERN = re.compile(rf"(.+)_({_ALLELE})(?:\(/(.+)\))?", re.IGNORECASE)
_VCF_NAME_PATTERN = re.compile(r"(.+?):(\d+):([A-Z]+|[\d*-]):(.+)", re.IGNORECASE)
#: Release 0.2 added the alleles in this form where a file repeated a position.
_QUALIFIED_NAME_PATTERN = re.compile(r"(.+):(\d+)\|([^>]+)>(.*)")
_POSITION_PATTERN = re.compile(r"(.+):(\d+)")
#: Unlike `vitamin_A`, these forms are variants in any table.
_UNAMBIGUOUS_NAME_PATTERN = re.compile(r"(rs\d+|.+:\d+)_[ACGT0]+|.+:\d+:[ACGT]+:.+|.+_[^_]+\(/.+\)", re.IGNORECASE)
#: Bounds the cost of `has_variant_names`.
_MAX_INSPECTED_NAMES = 200
_COMPLEMENTS = str.maketrans("ACGT", "TGCA")


@dataclass(frozen=True, kw_only=True)
class AlleleOptions:
    """Allele matching options, from a view's reader and the layout keys `alleles`, `ambiguous` and `unaligned`."""

    is_genotype_format: bool = False
    #: Release 0.2 read a .traw file as a generic table, so its models name these variants by ID alone.
    is_traw: bool = False
    assume_same_alleles: bool = False
    exchange_ambiguous: bool = False
    drop_unaligned: bool = False


class Variant(NamedTuple):
    """A parsed feature name, in upper case."""

    #: `CHROM:POS`, or else the variant ID.
    site: str
    #: Empty at a monomorphic site, whose dosages are all 0.
    counted: str
    #: The site's other alleles, as far as the name gives them.
    others: tuple[str, ...]
    reference: str | None = None

    @property
    def alleles(self) -> set[str]:
        return {self.counted, *self.others} - {""}

    @property
    def is_biallelic_snv(self) -> bool:
        return len(self.alleles) == 2 and self.alleles <= set("ACGT")

    def flip_strand(self) -> Self:
        """Return the SNV with each allele complemented."""
        others = tuple(allele.translate(_COMPLEMENTS) for allele in self.others)
        return self._replace(counted=self.counted.translate(_COMPLEMENTS), others=others, reference=None)


def is_palindromic(alleles: set[str]) -> bool:
    """Return whether `alleles` are the same pair on both strands."""
    return alleles in ({"A", "T"}, {"C", "G"})


def has_variant_names(features: pd.Index) -> bool:
    """Return whether most of an evenly spaced sample of `features` can only be variants."""
    names = features[:: len(features) // _MAX_INSPECTED_NAMES + 1]
    return sum(bool(_UNAMBIGUOUS_NAME_PATTERN.fullmatch(name)) for name in names) > len(names) / 2


def normalise_chromosome(chromosome: str) -> str:
    """Return `chromosome` without a "chr" prefix, and with the mitochondrial genome as MT."""
    name = chromosome[3:] if chromosome[:3].lower() == "chr" else chromosome
    return "MT" if name == "M" else name


def trim_alleles(reference: str, alternative: str) -> tuple[str, str]:
    """Return both alleles in upper case, without the trailing bases that a multi-allelic record pads them with."""
    reference, alternative = reference.upper(), alternative.upper()
    while len(reference) > 1 and len(alternative) > 1 and reference[-1] == alternative[-1] and alternative.isalpha():
        reference, alternative = reference[:-1], alternative[:-1]
    return reference, alternative


def format_plink_name(identifier: str, chromosome: str, position: str, counted: str, other: str) -> str:
    """Return the name that `--recode A include-alt` gives a variant, with `CHROM:POS` for a missing ID."""
    site = f"{normalise_chromosome(chromosome)}:{position}" if identifier in ("", ".") else identifier
    return f"{site}_{counted or '.'}(/{other or '.'})"


def parse_site(identifier: str) -> str:
    """Return the `Variant.site` of a variant ID or a `CHROM:POS`."""
    position = _POSITION_PATTERN.fullmatch(identifier)
    return (f"{normalise_chromosome(position[1])}:{position[2]}" if position else identifier).upper()


def get_plink_id(name: str) -> str | None:
    """Return the ID in a PLINK feature name, such as `rs1` in `rs1_G(/A)`."""
    return match[1] if (match := _PLINK_NAME_PATTERN.fullmatch(name)) else None


def strip_vcf_alleles(name: str) -> str:
    """Return `1:1000` for `1:1000:A:G`, and any other name unchanged."""
    return f"{match[1]}:{match[2]}" if (match := _VCF_NAME_PATTERN.fullmatch(name)) else name


def parse_variants(name: str) -> list[Variant]:
    """Return the variants whose dosages the feature `name` sums: one, or none if it has no alleles.

    Only a multi-allelic name of release 0.2, such as `1:1000|A>G,T`, has several.
    """
    if match := _PLINK_NAME_PATTERN.fullmatch(name):
        return [] if match[1] == "." else [_parse_plink_name(*match.groups(""))]
    if match := _QUALIFIED_NAME_PATTERN.fullmatch(name) or _VCF_NAME_PATTERN.fullmatch(name):
        site = parse_site(f"{match[1]}:{match[2]}")
        pairs = (trim_alleles(match[3], alternative) for alternative in match[4].split(","))
        return [Variant(site, "" if alt in _MISSING_ALLELES else alt, (ref,), ref) for ref, alt in pairs]
    return []


def _parse_plink_name(identifier: str, counted_allele: str, other_alleles: str) -> Variant:
    """Parse `ID_COUNTED(/OTHERS)`. An ID of the form `CHROM:POS:REF:ALT` supplies the site and the other allele."""
    counted = "" if counted_allele in _MISSING_ALLELES else counted_allele.upper()
    others = tuple(allele for allele in other_alleles.upper().split(",") if allele not in _MISSING_ALLELES)
    if not (match := _VCF_NAME_PATTERN.fullmatch(identifier.upper())):
        return Variant(parse_site(identifier), counted, others)
    alleles = [match[3], *match[4].split(",")]
    if not others and counted in alleles:
        others = tuple(allele for allele in alleles if allele not in (counted, *_MISSING_ALLELES))
    reference = match[3] if match[3] in (counted, *others) else None
    return Variant(parse_site(f"{match[1]}:{match[2]}"), counted, others, reference)

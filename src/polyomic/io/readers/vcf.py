"""Reading a VCF or BCF file as the dosage of each alternative allele."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyomic.data.variants import AlleleOptions, normalise_chromosome, trim_alleles
from polyomic.exceptions import InputError
from polyomic.formatting import format_count
from polyomic.io.optional import require_dependency
from polyomic.io.parsed_view import ParsedView, check_matrix_size

VCF_SUFFIXES = (".vcf", ".vcf.gz", ".vcf.bgz", ".bcf")
#: Indexed by cyvcf2's genotype code, with `gts012=True`.
_DOSAGE_BY_GENOTYPE_CODE = np.array([0, 1, 2, np.nan], dtype=np.float32)
_UNKNOWN_GENOTYPE_CODE = 3
#: A gVCF's placeholders for any allele that was not observed.
_UNSPECIFIED_ALLELES = ("<NON_REF>", "<*>")
_HTSLIB_LOG_LEVEL_ERROR = 1


def read_vcf(path: Path) -> ParsedView:
    """Read one feature per ALT allele, named `CHROM:POS:REF:ALT`, so that split and joint records are equivalent."""
    feature_names: list[str] = []
    genotype_codes = []
    n_filtered = 0
    with require_dependency("cyvcf2", "vcf", path) as cyvcf2:
        cyvcf2.cyvcf2.set_htslib_log_level(_HTSLIB_LOG_LEVEL_ERROR)
        file = cyvcf2.VCF(str(path), gts012=True, strict_gt=True)
        sample_ids = pd.Index(file.samples, dtype=object)
        variants = file if len(sample_ids) else ()
        for variant in variants:
            site = f"{normalise_chromosome(variant.CHROM)}:{variant.POS}"
            for allele, codes in _read_genotype_codes(variant):
                reference, alternative = trim_alleles(variant.REF, allele)
                feature_names.append(f"{site}:{reference}:{alternative}")
                genotype_codes.append(codes)
            if variant.FILTER is not None:
                n_filtered += 1
            check_matrix_size(str(path), len(feature_names), len(sample_ids))
        file.close()
    if not feature_names:
        raise InputError(
            f"{path} has no genotypes. Give a VCF file with a column for each sample.", code="insufficient_data"
        )
    dosages = _DOSAGE_BY_GENOTYPE_CODE[np.array(genotype_codes)].T
    notes = ["VCF, as copies of each alternative allele"]
    if n_filtered:
        notes.append(f"kept {format_count(n_filtered, 'variant')} that failed a filter")
    return ParsedView(
        values=pd.DataFrame(dosages, sample_ids, pd.Index(feature_names, dtype=object), copy=False),
        notes=notes,
        assay_type="none",
        allele_options=AlleleOptions(is_genotype_format=True),
    )


def _read_genotype_codes(variant: Any) -> list[tuple[str, np.ndarray]]:
    """Return each ALT allele ("." if there is none) with its genotype codes, of shape (n_samples,).

    A haploid call is coded as homozygous.
    """
    alleles = variant.ALT
    if len(alleles) < 2:
        allele = alleles[0] if alleles and alleles[0] not in _UNSPECIFIED_ALLELES else "."
        return [(allele, variant.gt_types.astype(np.uint8))]
    calls = variant.genotype.array()[:, :-1]  # the last column is the phasing flag
    is_unknown = (calls == -1).any(axis=1)
    ploidy = np.maximum(1, (calls >= 0).sum(axis=1))
    allele_codes = []
    for allele_index, allele in enumerate(alleles, start=1):
        if allele not in _UNSPECIFIED_ALLELES:
            dosages = 2 * (calls == allele_index).sum(axis=1) // ploidy
            allele_codes.append((allele, np.where(is_unknown, _UNKNOWN_GENOTYPE_CODE, dosages).astype(np.uint8)))
    return allele_codes

"""VCF and PLINK files as allele dosages."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import polyomic as po
from tests.helpers.format_files import EXPECTED_VALUES, FORMAT_FILES, write_table, write_vcf

VCF = """##fileformat=VCFv4.2
##contig=<ID=chr1>
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c
chr1 10 rs1 A G . PASS . GT 0/0 0|1 1/1
chr1 20 . A G,T . PASS . GT 1/2 0/2 ./.
chr1 30 . A G . PASS . GT ./1 1 0
chr1 30 . A C . PASS . GT 0/1 0/0 0/0"""


def test_read_view_returns_alternative_allele_dosages(tmp_path):
    genotypes = po.read_view(write_table(tmp_path / "calls.vcf", VCF))
    assert genotypes.columns.tolist() == ["1:10:A:G", "1:20:A:G", "1:20:A:T", "1:30:A:G", "1:30:A:C"]
    assert_allclose(genotypes.T, [[0, 1, 2], [1, 0, np.nan], [1, 1, np.nan], [np.nan, 2, 0], [1, 0, 0]])
    assert (
        po.read_view(write_table(tmp_path / "calls.raw", FORMAT_FILES["PLINK"].text, " ")).to_dict("index")
        == EXPECTED_VALUES
    )


def test_read_vcf_gives_same_features_for_joint_and_split_records(tmp_path):
    joint = [("chr1", 20, "att", "at,a,<NON_REF>", "1/2", "0|2", "./1", "1")]
    split = [("1", 20, "AT", "A", "0/1", "0/0", "./1", "1"), ("1", 20, "ATT", "A", "0/1", "0|1", "./0", "0")]
    for records in (joint, split):
        view = po.read_view(write_vcf(tmp_path / "calls.vcf", "abcd", records))
        assert view.columns.tolist() == ["1:20:AT:A", "1:20:ATT:A"]
        assert_array_equal(view.T, [[1, 0, np.nan, 2], [1, 1, np.nan, 0]])

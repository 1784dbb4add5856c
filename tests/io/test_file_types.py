"""Errors for files that are no tables."""

import gzip
import re

import anndata
import numpy as np
import pyreadstat
import pytest
import rdata

import polyomic as po
from tests.helpers.containers import COUNTS, R_DATA_FRAME, assert_same_values

NOISE = np.random.default_rng(0).bytes(5000)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"FCS3.0    " + b" " * 5000 + NOISE, "an FCS file.*Gate the events"),
        (b"IDAT\3\0\0\0" + NOISE, "an IDAT file.*minfi"),
        (gzip.compress(b"\x40\0\0\0\4\0\0\0" + NOISE), "a CEL .*rma"),
        (b"[CEL]\nVersion=3\n", "a CEL"),
        (gzip.compress(b"BAM\1" + NOISE), "a BAM.*Quantify the reads"),
        (gzip.compress(b"@read 1\nACGT\n+\nIIII\n"), "a FASTQ"),
        (b'<?xml version="1.0"?>\n<indexedmzML>', "an mzML.*Quantify the runs"),
        (b"\1\xa1" + "Finnigan".encode("utf-16-le") + NOISE, "a Thermo raw"),
        (b"\x6c\x1b\1" + NOISE, "a PLINK.*--export vcf"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"<!DOCTYPE html>\n<html>", "a web page"),
        (b"\x89PNG\r\n\x1a\n" + NOISE, "an image"),
        (b"SQLite format 3\0" + NOISE, "SQLite.*Export a table"),
        (NOISE, "unknown type.*Export a table"),
    ],
    ids=lambda value: value.partition(".")[0] if isinstance(value, str) else "",
)
def test_read_view_names_type_of_file_that_is_no_table(content, expected, tmp_path):
    (tmp_path / "sample.dat").write_bytes(content)
    with pytest.raises(po.InputError, match=expected) as error:
        po.read_view(tmp_path / "sample.dat")
    assert not re.search("UTF|encoding", str(error.value))


@pytest.mark.parametrize(
    ("suffix", "write_file"),
    [
        (".xlsx", COUNTS.T.to_excel),
        (".parquet", COUNTS.T.to_parquet),
        (".h5ad", lambda path: anndata.AnnData(COUNTS).write_h5ad(path)),
        (".rds", lambda path: rdata.write_rds(path, R_DATA_FRAME)),
        (".RData", lambda path: rdata.write_rda(path, {"rna": R_DATA_FRAME})),
        (".sav", lambda path: pyreadstat.write_sav(COUNTS.T.reset_index(names="gene"), str(path))),
        (".dta", lambda path: pyreadstat.write_dta(COUNTS.T.reset_index(names="gene"), str(path))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_view_advises_extension_of_misnamed_file(suffix, write_file, tmp_path):
    path = tmp_path / f"view{suffix}"
    write_file(path)
    misnamed_path = path.rename(tmp_path / "view.csv")
    with pytest.raises(po.InputError, match=f"the extension {suffix}"):
        po.read_view(misnamed_path)
    assert_same_values(po.read_view(misnamed_path.rename(path)))


@pytest.mark.parametrize(("corner", "encoding"), [("IDAT", "utf-8"), ("PAR1", "cp1252"), ("ген", "utf-16")])
def test_read_view_accepts_text_that_starts_like_binary_format(corner, encoding, tmp_path):
    COUNTS.T.to_csv(tmp_path / "view.csv", index_label=corner, encoding=encoding)
    assert_same_values(po.read_view(tmp_path / "view.csv"))


def test_read_view_reads_text_with_extension_xls(tmp_path):
    COUNTS.T.to_csv(tmp_path / "view.xls", sep="\t")
    assert_same_values(po.read_view(tmp_path / "view.xls"))

"""Recognising files that are no tables, so that an error can say what they are and what to give instead."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from polyomic.exceptions import InputError
from polyomic.io.compression import open_decompressed

_HEAD_SIZE = 4096
_UTF16_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")
_CONTROL_BYTE_PATTERN = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]")
#: Heuristic: text has hardly any control characters, and a tenth of random bytes are such.
_MAX_CONTROL_BYTE_FRACTION = 0.02

_EXPORT_TABLE = "Export a table of samples and features from the program that wrote it, as CSV or Excel."
_QUANTIFY_READS = "Quantify the reads, as with Salmon or featureCounts, and give that table or directory."
_QUANTIFY_SPECTRA = "Quantify the runs, as with DIA-NN, MaxQuant, FragPipe or MZmine, and give that program's table."


class _FileType(NamedTuple):
    """A type of file, known by a regular expression for the start of its decompressed content."""

    signature: bytes
    description: str
    remedy: str
    #: Whether the signature may also start a line of text, so that it counts only in a binary file.
    is_weak: bool = False


def _advise_renaming(extensions: str) -> str:
    return f"Give it the extension {extensions}."


_FILE_TYPES = (
    _FileType(
        rb"FCS\d\.\d {4}",
        "an FCS file of flow or mass cytometry events",
        "Gate the events, as with FlowJo or flowCore, and export a table of each sample's populations.",
    ),
    _FileType(
        rb"IDAT",
        "an IDAT file of an Illumina array's raw intensities",
        "Preprocess the arrays, as with minfi, SeSAMe or GenomeStudio, and give the matrix of their values.",
        is_weak=True,
    ),
    _FileType(
        rb"\[CEL\]|\x40\0\0\0\x04\0\0\0|\x3b\x01\0\0\0.{4}.{0,8}affymetrix",
        "a CEL or CHP file of an Affymetrix array",
        "Summarise the arrays, as with oligo's rma, and save the ExpressionSet with saveRDS.",
    ),
    _FileType(rb"BAM\x01|CRAM[\x01-\x04]|@(HD\tVN|SQ\tSN):", "a BAM, CRAM or SAM file of alignments", _QUANTIFY_READS),
    _FileType(rb"@[^\n]*\n[ACGTN]+\r?\n\+", "a FASTQ file of sequencing reads", _QUANTIFY_READS),
    _FileType(rb">[^\n]*\n[A-Za-z*-]+\r?\n", "a FASTA file of sequences", "Give the table of their abundances."),
    _FileType(rb"(\xef\xbb\xbf)?\s*<.{0,500}<(indexed)?mz(X?ML|Data)", "an mzML or mzXML file", _QUANTIFY_SPECTRA),
    _FileType(rb"\x01\xa1F\0i\0n\0n\0i\0g\0a\0n", "a Thermo raw file of mass spectra", _QUANTIFY_SPECTRA),
    _FileType(rb"CDF[\x01\x02\x05]", "a netCDF file, such as an ANDI file of mass spectra", _QUANTIFY_SPECTRA),
    _FileType(
        rb"\x6c\x1b[\x00-\x11]",
        "a PLINK .bed or .pgen file of genotypes",
        "Export them with plink2 --export vcf, and give the VCF file.",
    ),
    _FileType(rb"BCF\x02", "a BCF file", _advise_renaming(".bcf")),
    _FileType(
        rb"%%MatrixMarket",
        "a Matrix Market file, which has no names of samples and features",
        "Load it with its names, as with scanpy's read_10x_mtx, and save it as .h5ad.",
    ),
    _FileType(
        rb"\x89HDF\r\n",
        "an HDF5 file",
        f"If it is AnnData, MuData or BIOM, give it the extension .h5ad, .h5mu or .biom. Otherwise: {_EXPORT_TABLE}",
    ),
    _FileType(rb'\s*\{.*"format":\s*"Biological Observation Matrix', "a BIOM table", _advise_renaming(".biom")),
    _FileType(rb"RD[XAB][23]\n", "an R workspace", _advise_renaming(".RData")),
    _FileType(rb"X\n\0\0\0[\x02\x03]", "an R object", _advise_renaming(".rds")),
    _FileType(rb"PAR1", "a Parquet file", _advise_renaming(".parquet"), is_weak=True),
    _FileType(rb"ARROW1\0|FEA1\0", "a Feather file", "Save the table as Parquet or CSV."),
    _FileType(rb"\$FL[23]@", "an SPSS file", _advise_renaming(".sav")),
    _FileType(rb"<stata_dta>", "a Stata file", _advise_renaming(".dta")),
    _FileType(rb"\0{12}\xc2\xea\x81\x60", "a SAS data set", _advise_renaming(".sas7bdat")),
    _FileType(rb"HEADER RECORD\*{7}LIB", "a SAS transport file", _advise_renaming(".xpt")),
    _FileType(
        rb"\x93NUMPY|\x80[\x02-\x05]", "a NumPy or pickle file", "In Python, save the table as Parquet or CSV.", True
    ),
    _FileType(rb"PK\x03\x04.*(xl/|opendocument\.spreadsheet)", "a workbook", _advise_renaming(".xlsx or .ods")),
    _FileType(rb"PK\x03\x04.*word/", "a Word document", "Copy its table into a spreadsheet, and give that file."),
    _FileType(
        rb"PK\x03\x04|.{257}ustar",
        "a zip or tar archive",
        "Unpack it, and give the table or directory. As a view or sample table, a .zip or .tar file is read directly.",
    ),
    _FileType(rb"7z\xbc\xaf|Rar!\x1a", "a 7z or RAR archive", "Unpack it, and give the table or directory."),
    _FileType(
        rb"(?i)\s*<(!doctype html|html[ >])",
        "a web page",
        "Download the data file itself, or open the page in a spreadsheet and save it as CSV.",
    ),
    _FileType(rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file itself, with git lfs pull."),
    _FileType(rb"%PDF-", "a PDF document", "Ask its author for the table behind it, as CSV or Excel."),
)


def check_text_table(path: Path) -> None:
    """Raise an `InputError` with the type of `path` if it is binary, or is text of a known type that is no table."""
    head = _read_head(path)
    is_binary = _is_binary(head)
    for file_type in _FILE_TYPES:
        if (is_binary or not file_type.is_weak) and re.match(file_type.signature, head, re.DOTALL):
            raise InputError(f"{path} seems to be {file_type.description}. {file_type.remedy}", code="unsupported")
    if is_binary:
        raise InputError(f"{path} {_describe_binary_file(path, head)}", code="unsupported")


def is_text_file(path: Path) -> bool:
    head = _read_head(path)
    return bool(head) and not _is_binary(head)


def _read_head(path: Path) -> bytes:
    """Return the start of the decompressed content, or nothing if it cannot be read, which its reader will report."""
    try:
        with open_decompressed(path) as file:
            return file.read(_HEAD_SIZE)
    except Exception:  # the decompressors share no exception class
        return b""


def _is_binary(head: bytes) -> bool:
    if head.startswith(_UTF16_BYTE_ORDER_MARKS):
        return False
    return b"\0\0" in head or len(_CONTROL_BYTE_PATTERN.findall(head)) > _MAX_CONTROL_BYTE_FRACTION * len(head)


def _describe_binary_file(path: Path, head: bytes) -> str:
    """Return the predicate of a sentence on what `path` is, and the remedy."""
    import puremagic

    # A match of less confidence rests on three bytes or fewer, which any binary format may start with by chance.
    matches = []
    with suppress(puremagic.PureError):
        matches = [match for match in puremagic.magic_string(head, f"file{path.suffix}") if match.confidence >= 0.4]
    if not matches:
        return f"is a binary file of an unknown type. {_EXPORT_TABLE}"
    if matches[0].mime_type.startswith("image/"):
        return f"seems to be an image ({matches[0].name}). Give the table of the measurements made from it."
    return f"seems to be a binary file ({matches[0].name}). {_EXPORT_TABLE}"

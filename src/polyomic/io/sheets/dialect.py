"""Detecting the separator of a delimited text file."""

from collections.abc import Iterable
from pathlib import Path

from polyomic.exceptions import InputError

#: Comments, and the metadata of GEO and of QuantStudio.
_METADATA_PREFIXES = ("#", "!", "* ")
#: The extent of the sample, which bounds the time that CleverCSV takes. Lines are added until they fill it.
_MAX_SAMPLE_CHARACTERS = 1000
_MAX_LINE_CHARACTERS = 600
_MIN_SAMPLE_LINES = 3


def detect_separator(path: Path, lines: Iterable[str]) -> str:
    """Detect the separator from the first non-comment `lines` of `path`, by CleverCSV's data consistency measure."""
    import clevercsv  # Deferred, since its import scans all of Unicode.

    sample: list[str] = []
    for line in lines:
        if line.strip() and not line.lstrip('"').startswith(_METADATA_PREFIXES):
            sample.append(line[:_MAX_LINE_CHARACTERS])
        if len(sample) >= _MIN_SAMPLE_LINES and sum(map(len, sample)) > _MAX_SAMPLE_CHARACTERS:
            break
    dialect = clevercsv.Sniffer().detect("\n".join(sample), delimiters=list("\t;, "), method="consistency")
    if dialect is None or not dialect.delimiter:
        raise make_no_table_error(str(path))
    return dialect.delimiter


def make_no_table_error(source_name: str) -> InputError:
    """Return the error for a file without a detectable separator or header."""
    return InputError(
        f"Found no table in {source_name}. It needs a header row, rows below it, and at least two columns, "
        "all separated by one of tabs, commas, semicolons or spaces.",
        code="unreadable_file",
    )

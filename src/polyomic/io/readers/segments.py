"""Reading copy-number segments as a matrix of genomic regions that are the same in every cohort."""

import numpy as np
import pandas as pd

from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.layout import NON_SAMPLE_PATTERN, SegmentLayout, match_rows
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView, check_matrix_size
from polyomic.io.sheets.frames import to_float_array, to_text_list
from polyomic.io.sheets.numbers import NumberParser, remove_integer_grouping
from polyomic.io.sheets.sheet import Sheet
from polyomic.messages import Message

#: The limit on positions, 40 times the length of human chromosome 1. A bin of this size covers a whole chromosome.
_MAX_CHROMOSOME_BASES = 10**10
#: Added to the length of an alphabetic chromosome name when sorting, so that X and Y follow the autosomes.
_ALPHABETIC_SORT_OFFSET = 9


def read_segments(sheet: Sheet, layout: SegmentLayout, context: ReadContext) -> ParsedView:
    """Average the segments within each chromosome or bin, weighted by the number of its bases that they cover."""
    segments = _read_segment_table(sheet, layout, context)
    megabases = context.options.bin
    bin_size = _MAX_CHROMOSOME_BASES if megabases is None else megabases * 10**6
    means = _average_by_bin(segments, bin_size, sheet.source_name)
    regions: list[tuple[str, int]] = sorted(means.columns.to_numpy().tolist(), key=_get_region_sort_key)
    means = means[regions]
    value_name = layout.body.header.names[layout.value_column]
    if megabases is None:
        region_names = [f"chr{chromosome}" for chromosome, _ in regions]
        note = Message(t"{value_name!r} averaged by chromosome ({context.format_layout(bin=10)} gives bins of 10 Mb)")
    else:
        region_names = [
            f"chr{chromosome}:{bin_index * megabases}-{(bin_index + 1) * megabases}Mb"
            for chromosome, bin_index in regions
        ]
        note = Message(f"{value_name!r} averaged by bin of {megabases} Mb")
    values = pd.DataFrame(
        means.to_numpy(np.float32), pd.Index(means.index.tolist(), dtype=object), pd.Index(region_names, dtype=object)
    )
    return ParsedView(values=values, notes=[layout.format_name, note, *layout.notes], assay_type=layout.assay_type)


def _read_segment_table(sheet: Sheet, layout: SegmentLayout, context: ReadContext) -> pd.DataFrame:
    """Return the columns sample, value, chromosome, start and end (1-based, inclusive), indexed by line number."""
    columns = sorted(
        {layout.sample_column, layout.chromosome_column, layout.start_column, layout.end_column, layout.value_column}
    )
    batches = list(sheet.iter_records(layout.body, columns))
    if not batches:
        raise InputError(f"{sheet.source_name} has no segments below its header.", code="insufficient_data")
    table = pd.concat(batches)
    table = table.loc[~match_rows({layout.sample_column: NON_SAMPLE_PATTERN}, table, len(table))]

    def get_text_column(column: int) -> pd.Series:
        return pd.Series(to_text_list(table[column]), table.index, dtype=object)

    parser = NumberParser(sheet.source_name, sheet.separator, context)
    values = to_float_array(table[[layout.value_column]], parser, lambda row: f"line {table.index[row]}").ravel()
    segments = pd.DataFrame(
        {"sample": to_text_list(table[layout.sample_column]), "value": values.astype(float)}, table.index
    )
    segments["chromosome"] = _normalise_chromosomes(get_text_column(layout.chromosome_column))
    for name, column in {"start": layout.start_column, "end": layout.end_column}.items():
        segments[name] = pd.to_numeric(get_text_column(column).map(remove_integer_grouping), errors="coerce")
    segments = segments[np.isfinite(segments["value"])]
    starts, ends = segments["start"], segments["end"]
    is_valid = (starts >= 0) & (ends >= starts) & (ends < _MAX_CHROMOSOME_BASES)
    if not is_valid.all() or not len(segments):
        raise InputError(
            f"In {sheet.source_name}, line {format_list(segments.index[~is_valid])} has no start and end of a segment. "
            "Write them as whole numbers of bases, the smaller first.",
            code="invalid_input",
        )
    return segments.astype({"start": np.int64, "end": np.int64})


def _normalise_chromosomes(cells: pd.Series) -> pd.Series:
    """Remove the prefix "chr". Unless the genome has a chromosome 25, rename 23 and 24 to X and Y."""
    names = cells.str.upper().str.removeprefix("CHR")
    return names if (names == "25").any() else names.replace({"23": "X", "24": "Y"})


def _average_by_bin(segments: pd.DataFrame, bin_size: int, source_name: str) -> pd.DataFrame:
    """Return the weighted means, with a row per sample and a column per (chromosome, bin). `bin_size` is in bases."""
    first_bins = (segments["start"].clip(lower=1) - 1) // bin_size
    last_bins = (segments["end"].clip(lower=1) - 1) // bin_size
    n_bins = int(last_bins.groupby(segments["chromosome"]).max().sum())
    check_matrix_size(source_name, segments["sample"].nunique(), n_bins)
    # One row for each intersection of a segment with a bin.
    overlaps = segments.loc[segments.index.repeat(last_bins - first_bins + 1)]
    overlaps["bin"] = first_bins[overlaps.index].to_numpy() + overlaps.groupby(level=0).cumcount().to_numpy()
    overlaps = overlaps.reset_index(drop=True)
    starts = np.maximum(overlaps["start"] - 1, overlaps["bin"] * bin_size)
    ends = np.minimum(overlaps["end"], (overlaps["bin"] + 1) * bin_size)
    overlaps["n_bases"] = ends - starts
    overlaps["weighted_value"] = overlaps["n_bases"] * overlaps["value"]
    sums = overlaps.groupby(["sample", "chromosome", "bin"], sort=False)[["weighted_value", "n_bases"]].sum()
    return (sums["weighted_value"] / sums["n_bases"]).unstack(["chromosome", "bin"])


def _get_region_sort_key(region: tuple[str, int]) -> tuple[int, str, int]:
    """Order regions by chromosome (2 before 10, and 22 before X), and then by bin."""
    chromosome, bin_index = region
    offset = _ALPHABETIC_SORT_OFFSET if chromosome.isalpha() else 0
    return len(chromosome) + offset, chromosome, bin_index

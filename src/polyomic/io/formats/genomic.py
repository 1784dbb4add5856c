"""Recognisers for mutations, copy-number segments, GISTIC's peaks and PLINK's genotype tables."""

import re
from dataclasses import replace

from polyomic.data.variants import AlleleOptions, format_plink_name
from polyomic.exceptions import make_unknown_name_error
from polyomic.io.formats.base import build_sample_columns_layout, require_columns
from polyomic.io.layout import Layout, LongLayout, SegmentLayout, WideLayout
from polyomic.io.options import ReadContext
from polyomic.io.sheets.sheet import Header, Sheet, TableBody

# The names that segmentation programs give each column, in order of preference.
_SAMPLE_COLUMNS = "Sample|Sample_ID|ID|GDC_Aliquot|GDC_Aliquot_ID|Tumor_Sample_Barcode"
_CHROMOSOME_COLUMNS = "Chromosome|chrom|chr"
_START_COLUMNS = "Start|loc.start|Start.bp|Start_Position|startpos|chromStart"
_END_COLUMNS = "End|loc.end|End.bp|End_Position|endpos|chromEnd"
_SEGMENT_MEAN_COLUMNS = "Segment_Mean|seg.mean|Seg.CN|log2|log2ratio|Copy_Number|value|mean"
#: By the `value` option, the rows of the other half of GISTIC's table, which lists each peak twice.
_GISTIC_OTHER_ROW_PATTERNS = {"calls": ".*CN values", "CN values": r".*\d"}


@require_columns("Hugo_Symbol", "Tumor_Sample_Barcode")
def recognise_maf(sheet: Sheet, header: Header, context: ReadContext) -> Layout:
    """Recognise a Mutation Annotation Format file. The `ignore` option lists variant classes that do not count."""
    ignored_classes = context.options.ignore
    class_column = header.find_column("Variant_Classification") if ignored_classes else None
    feature_column = header.require_column("Hugo_Symbol", override=context.options.feature)
    return LongLayout(
        format_name="MAF, as 1 for a gene with any listed mutation",
        body=TableBody(header),
        sample_column=header.require_column("Tumor_Sample_Barcode", override=context.options.sample),
        feature_column=feature_column,
        value_column=None,
        undetected_patterns={feature_column: "Unknown|NA|", class_column: "|".join(map(re.escape, ignored_classes))},
        omits_zeros=True,
        assay_type="none",
    )


@require_columns(_SAMPLE_COLUMNS, _CHROMOSOME_COLUMNS, _START_COLUMNS, _END_COLUMNS, _SEGMENT_MEAN_COLUMNS)
def recognise_seg(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise a table of copy-number segments, but not a table with a row for each gene."""
    if header.match_columns("gene.*"):
        return None
    return SegmentLayout(
        format_name="segments",
        body=TableBody(header),
        sample_column=header.require_column(*_SAMPLE_COLUMNS.split("|"), override=context.options.sample),
        chromosome_column=header.require_column(*_CHROMOSOME_COLUMNS.split("|")),
        start_column=header.require_column(*_START_COLUMNS.split("|")),
        end_column=header.require_column(*_END_COLUMNS.split("|")),
        value_column=header.require_column(*_SEGMENT_MEAN_COLUMNS.split("|"), override=context.options.value),
        assay_type="none",
    )


@require_columns("Unique Name", "Descriptor", "Wide Peak Limits", "Amplitude Threshold")
def recognise_gistic_lesions(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise GISTIC's `all_lesions` file. A peak is named by its cytoband, since each run numbers them anew."""
    measure = context.options.value or "calls"
    if measure not in _GISTIC_OTHER_ROW_PATTERNS:
        prefix = f"In {sheet.source_name} there is no measure"
        raise make_unknown_name_error(prefix, measure, _GISTIC_OTHER_ROW_PATTERNS, setting="layouts")
    index_column = header.require_column("Unique Name")
    layout = build_sample_columns_layout(
        f"GISTIC's peaks, as {measure}",
        header,
        context,
        index_column=index_column,
        first_sample_column=header.require_column("Amplitude Threshold") + 1,
        qualifier_column=header.find_column("Wide Peak Limits"),
        drop_patterns={index_column: _GISTIC_OTHER_ROW_PATTERNS[measure]},
        assay_type="none",
    )
    name_columns = [header.require_column("Descriptor")]
    return layout and replace(layout, format_feature_name=_format_peak_name, name_columns=name_columns)


def _format_peak_name(unique_name: str, cytoband: str) -> str:
    """Return a name such as "Deletion 5q31.2" for the `unique_name` "Deletion Peak 2"."""
    return f"{''.join(unique_name.split()[:1])} {cytoband}"


@require_columns("IID", "PAT", "MAT", "SEX", "PHENOTYPE")
def recognise_plink(sheet: Sheet, header: Header, context: ReadContext) -> Layout:
    """Recognise a PLINK .raw file, which has a row for each sample."""
    first_value_column = header.require_column("PHENOTYPE") + 1
    return WideLayout(
        format_name="PLINK",
        body=TableBody(header),
        index_column=header.require_column("IID", override=context.options.sample),
        value_columns=range(first_value_column, len(header.names)),
        value_names=header.names[first_value_column:],
        sample_axis="rows",
        metadata_columns=range(first_value_column),
        assay_type="none",
        allele_options=AlleleOptions(is_genotype_format=True),
    )


@require_columns("CHR", "SNP", "POS", "COUNTED", "ALT")
def recognise_traw(sheet: Sheet, header: Header, context: ReadContext) -> Layout:
    """Recognise a PLINK .traw file, whose sample columns are named `FID_IID`."""
    first_value_column = header.require_column("ALT") + 1
    full_ids = header.names[first_value_column:]
    individual_ids = list(map(_strip_family_id, full_ids))
    return WideLayout(
        format_name="PLINK's .traw",
        body=TableBody(header),
        index_column=header.require_column("SNP", override=context.options.feature),
        value_columns=range(first_value_column, len(header.names)),
        value_names=max(full_ids, individual_ids, key=context.count_known_samples),
        assay_type="none",
        allele_options=AlleleOptions(is_genotype_format=True, is_traw=True),
        format_feature_name=format_plink_name,
        name_columns=[header.require_column(name) for name in ("CHR", "POS", "COUNTED", "ALT")],
    )


def _strip_family_id(name: str) -> str:
    """Return the IID of `FID_IID`. With PLINK's `--double-id` both are the same, and may contain underscores."""
    doubled_id = re.fullmatch(r"(.+)_\1", name)
    return doubled_id[1] if doubled_id else name.split("_", 1)[-1]


RECOGNISERS = (recognise_seg, recognise_maf, recognise_gistic_lesions, recognise_plink, recognise_traw)

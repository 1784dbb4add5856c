"""Recognisers for the programs that quantify sequencing reads by gene, transcript or taxon."""

import re
from dataclasses import replace

from polyomic.io.formats.base import build_sample_columns_layout, build_single_sample_layout, require_columns
from polyomic.io.layout import Layout, RowFlag
from polyomic.io.options import ReadContext
from polyomic.io.sheets.sheet import Header, Sheet

#: STAR writes no header. These are the GDC's names for the same columns.
_STAR_COLUMNS = ["gene_id", "unstranded", "stranded_first", "stranded_second"]
_HUMANN_HEADER_PATTERN = re.compile(r'"?#\s?(Gene\sFamily|Pathway|Reaction)(\sHUMAnN|"?[\t,;])', re.IGNORECASE)


@require_columns("Name", "EffectiveLength", "NumReads")
def recognise_salmon(sheet: Sheet, header: Header, context: ReadContext) -> Layout:
    """Recognise Salmon's `quant.sf`."""
    return build_single_sample_layout("Salmon", sheet, header, context, "Name", "NumReads", assay_type="counts")


@require_columns("target_id", "eff_length", "est_counts")
def recognise_kallisto(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise kallisto's `abundance.tsv`, but not sleuth's long table with the same columns."""
    if header.find_column("sample") is not None:
        return None
    return build_single_sample_layout(
        "kallisto", sheet, header, context, "target_id", "est_counts", assay_type="counts"
    )


@require_columns("gene_id", "effective_length", "expected_count")
def recognise_rsem(sheet: Sheet, header: Header, context: ReadContext) -> Layout:
    """Recognise RSEM's results for genes or isoforms."""
    return build_single_sample_layout(
        "RSEM", sheet, header, context, "transcript_id|gene_id", "expected_count", assay_type="counts"
    )


@require_columns("gene_id", "unstranded")
def recognise_gdc_counts(sheet: Sheet, header: Header, context: ReadContext) -> Layout:
    """Recognise the GDC's augmented STAR gene counts."""
    gene_column = header.find_column("gene_name")
    return build_single_sample_layout(
        "the GDC", sheet, header, context, "gene_id", "unstranded", assay_type="counts", gene_column=gene_column
    )


@require_columns("miRNA_ID", "read_count", "cross-mapped")
def recognise_gdc_mirna(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise the GDC's miRNA quantification, but not its table of isoforms."""
    if header.find_column("isoform_coords") is not None:
        return None
    return build_single_sample_layout("the GDC", sheet, header, context, "miRNA_ID", "read_count", assay_type="counts")


def recognise_star(sheet: Sheet, context: ReadContext) -> Layout | None:
    """Recognise STAR's `ReadsPerGene.out.tab` by its first row."""
    if not sheet.head_rows or sheet.head_rows[0].get_first_cell() != "N_unmapped":
        return None
    cells = sheet.head_rows[0].get_stripped_cells()
    if sum(map(bool, cells)) != len(_STAR_COLUMNS):
        return None
    header = Header(sheet.source_name, 0, _STAR_COLUMNS + cells[len(_STAR_COLUMNS) :])
    return build_single_sample_layout("STAR", sheet, header, context, "gene_id", "unstranded", assay_type="counts")


@require_columns("Geneid", "Chr", "Start", "End", "Strand", "Length")
def recognise_feature_counts(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise featureCounts' table, with or without extra gene attributes."""
    return build_sample_columns_layout(
        "featureCounts",
        header,
        context,
        index_column=header.require_column("Geneid", override=context.options.feature),
        first_sample_column=max(header.match_columns("length|genename|gene(bio)?type")) + 1,
        gene_column=header.find_column("gene_name"),
        assay_type="counts",
    )


@require_columns("name", "taxonomy_id", "new_est_reads")
def recognise_bracken(sheet: Sheet, header: Header, context: ReadContext) -> Layout:
    """Recognise Bracken's abundance estimates."""
    return build_single_sample_layout(
        "Bracken",
        sheet,
        header,
        context,
        feature="name",
        value="new_est_reads",
        assay_type="counts",
        omits_zeros=True,
        qualifier_column=header.find_column("taxonomy_id"),
        has_feature_ids=True,
    )


@require_columns("clade_name", "relative_abundance")
def recognise_metaphlan(sheet: Sheet, header: Header, context: ReadContext) -> Layout:
    """Recognise one sample's profile from MetaPhlAn 3 or later."""
    return build_single_sample_layout(
        "MetaPhlAn",
        sheet,
        header,
        context,
        feature="clade_name",
        value="relative_abundance",
        is_ragged=True,
        assay_type="composition",
        omits_zeros=True,
    )


@require_columns("SampleID", "Metaphlan2_Analysis")
def recognise_metaphlan_2(sheet: Sheet, header: Header, context: ReadContext) -> Layout:
    """Recognise one sample's profile from MetaPhlAn 2, whose column of clades is headed `#SampleID`."""
    return build_single_sample_layout(
        "MetaPhlAn",
        sheet,
        header,
        context,
        feature="SampleID",
        value="Metaphlan2_Analysis",
        assay_type="composition",
        omits_zeros=True,
    )


@require_columns("clade_name")
def recognise_merged_metaphlan(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise MetaPhlAn profiles merged into a wide table."""
    if header.match_columns("sample(id)?"):  # a long table
        return None
    return build_sample_columns_layout(
        "MetaPhlAn",
        header,
        context,
        index_column=header.require_column("clade_name"),
        first_sample_column=max(header.match_columns("cladename|(ncbi|clade)taxid")) + 1,
        assay_type="composition",
        omits_zeros=True,
    )


def recognise_humann(sheet: Sheet, context: ReadContext) -> Layout | None:
    """Recognise HUMAnN's table by its first column's name, which from version 4 on includes the version and unit."""
    header_row = next((row for row in sheet.head_rows if _HUMANN_HEADER_PATTERN.match(row.text)), None)
    if header_row is None:
        return None
    header = sheet.parse_header(header_row)
    flags = [RowFlag("unassigned reads", 0, r"(reads_)?un(mapped|integrated|grouped)(\|.*)?")]
    layout = build_sample_columns_layout(
        "HUMAnN", header, context, index_column=0, first_sample_column=1, omits_zeros=True, flags=flags
    )
    is_raw = header.names[-1].endswith("RPKs") or header.names[0].endswith("RPKs")
    return layout and replace(layout, needs_size_factors=True if is_raw else None)


RECOGNISERS = (
    recognise_salmon,
    recognise_kallisto,
    recognise_rsem,
    recognise_gdc_counts,
    recognise_gdc_mirna,
    recognise_star,
    recognise_feature_counts,
    recognise_bracken,
    recognise_metaphlan,
    recognise_metaphlan_2,
    recognise_merged_metaphlan,
    recognise_humann,
)

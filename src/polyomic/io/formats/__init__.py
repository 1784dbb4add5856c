"""Format detection: a recogniser for each known format, and inference for any other long or wide table."""

from collections.abc import Iterable

from polyomic.io.formats import affinity, genomic, metabolomics, nanostring, portals, qpcr, sequencing, spectrometry
from polyomic.io.formats.base import Recogniser
from polyomic.io.formats.generic import infer_wide_layout
from polyomic.io.formats.tidy import infer_long_layout
from polyomic.io.layout import Layout
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import check_matrix_size
from polyomic.io.sheets.header import find_header
from polyomic.io.sheets.sheet import Sheet

_FORMAT_MODULES = (portals, affinity, metabolomics, spectrometry, sequencing, genomic, nanostring, qpcr)
#: In the order in which they are tried.
RECOGNISERS = tuple(recogniser for module in _FORMAT_MODULES for recogniser in module.RECOGNISERS)
#: The formats that can serve as a sample table, although they are not a header with one row per sample.
SAMPLE_METADATA_RECOGNISERS = (
    portals.recognise_geo_series_matrix,
    portals.recognise_gct,
    affinity.recognise_somascan_adat,
    affinity.recognise_olink_long,
    *spectrometry.LONG_REPORT_RECOGNISERS,
    metabolomics.recognise_biocrates,
    metabolomics.recognise_msdial,
    metabolomics.recognise_metabolon,
    metabolomics.recognise_metabolon_data_tables,
    metabolomics.recognise_mwtab,
)


def recognise_format(
    sheet: Sheet, context: ReadContext, recognisers: Iterable[Recogniser] = RECOGNISERS
) -> Layout | None:
    """Return the first layout that a recogniser finds, or None. The options `format` and `header` skip the search."""
    if context.options.format == "plain" or context.options.header is not None:
        return None
    for recogniser in recognisers:
        if layout := recogniser(sheet, context):
            return layout
    return None


def infer_layout(sheet: Sheet, context: ReadContext) -> Layout:
    """Infer the layout of a sheet in no known format: long if its column names indicate so, and otherwise wide."""
    header = find_header(sheet, context.options.header)
    check_matrix_size(sheet.source_name, 1, len(header.names) - 1)
    return infer_long_layout(sheet, header, context) or infer_wide_layout(sheet, header, context)

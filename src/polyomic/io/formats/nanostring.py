"""The recogniser for the RCC files of NanoString's nCounter."""

import re

from polyomic.exceptions import InputError
from polyomic.io.formats.base import infer_sample_name, require_columns
from polyomic.io.layout import Layout, RowFlag, WideLayout
from polyomic.io.options import ReadContext
from polyomic.io.sheets.sheet import Header, Sheet, TableBody

_CONTROL_CLASS_PATTERN = r"(positive|negative|housekeeping|ligation|spikein|binding|purification|reserved)\w*"


@require_columns("CodeClass", "Name", "Accession", "Count")
def recognise_rcc(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise one lane's counts, below the attributes of its sample and its cartridge."""
    rows_above = [row.get_stripped_cells() for row in sheet.head_rows if row.line_number < header.line_number]
    if not rows_above or rows_above[-1][0] != "<Code_Summary>":
        return None
    if any(re.fullmatch(r"Endogenous\ds", row.get_first_cell()) for row in sheet.get_rows_below(header.line_number)):
        raise InputError(
            f"{sheet.source_name} is from a PlexSet, with eight samples in a lane. Export the counts from nSolver as a "
            "table with a column for each sample.",
            code="unsupported",
        )
    # Reversed, so that the sample's ID replaces the lane's.
    attributes = {cells[0]: cells[1] for cells in reversed(rows_above) if len(cells) > 1}
    return WideLayout(
        format_name="NanoString's RCC",
        body=TableBody(header, end_pattern="</Code_Summary>", has_end_marker=True),
        index_column=header.require_column("Name", override=context.options.feature),
        qualifier_column=header.find_column("Accession"),
        format_feature_name=_strip_background_factor,
        value_columns=[header.require_column("Count")],
        value_names=[attributes.get("ID") or infer_sample_name(sheet.path)],
        column_metadata={"CartridgeID": [attributes.get("CartridgeID", "")]},
        flags=[RowFlag("the code class of a control", header.find_column("CodeClass"), _CONTROL_CLASS_PATTERN)],
        is_single_sample=True,
        assay_type="counts",
        needs_size_factors=True,
    )


def _strip_background_factor(name: str) -> str:
    """Remove the number that miRNA panels append to a probe's name, as in `hsa-miR-1257|0`."""
    return re.sub(r"\|[\d.]+$", "", name)


RECOGNISERS = (recognise_rcc,)

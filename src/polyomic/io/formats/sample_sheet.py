"""Reading Illumina's sample sheets as sample tables."""

from itertools import pairwise

import pandas as pd

from polyomic.data.columns import to_text
from polyomic.io.sheets.sheet import Sheet, TableBody

# The names in GenomeStudio's sheets for methylation and for genotyping.
_SLIDE_COLUMNS = "Sentrix_ID|SentrixBarcode_A"
_POSITION_COLUMNS = "Sentrix_Position|SentrixPosition_A"
_DATA_SECTIONS = ("[Data]", "[BCLConvert_Data]")


def read_illumina_sample_sheet(sheet: Sheet) -> pd.DataFrame | None:
    """Return the section `[Data]`, or a table of arrays without sections, and None for any other sheet.

    A table of arrays gains the column `Sentrix_Name`, as in `206000000100_R01C01`, by which views name their samples.
    """
    header = sheet.search_header(_SLIDE_COLUMNS, _POSITION_COLUMNS)
    if header is None:
        header_rows = [row for above, row in pairwise(sheet.head_rows) if above.get_first_cell() in _DATA_SECTIONS]
        if not header_rows:
            return None
        header = sheet.parse_header(header_rows[0])
    table = sheet.read_table(TableBody(header, end_pattern=r"\[\w+\]", is_ragged=True))
    slide_column = header.find_column(*_SLIDE_COLUMNS.split("|"))
    position_column = header.find_column(*_POSITION_COLUMNS.split("|"))
    if slide_column is not None and position_column is not None:
        slides, positions = (table.iloc[:, column].map(to_text) for column in (slide_column, position_column))
        table["Sentrix_Name"] = slides + "_" + positions
    return table

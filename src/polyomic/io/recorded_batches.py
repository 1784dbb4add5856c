"""Selecting the fields of a file's sample annotation that name plates, plexes, slides and other batches."""

import re

import pandas as pd

from polyomic.data.column_names import is_batch_header
from polyomic.io.parsed_view import ParsedView
from polyomic.io.sheets.sheet import normalise_name

#: The normalised names of Olink's plates (one field for each panel), Biocrates' plates, NanoString's cartridges, and
#: Metabolon's run days and batches by platform.
_VENDOR_BATCH_FIELD_PATTERN = re.compile(r"plateid\d*|platebarcode|cartridgeid|runday\d*|neg|polar|pos(early|late)?")


def select_batch_fields(view: ParsedView) -> pd.DataFrame:
    """Return the columns of `view.sample_metadata` that hold batch labels."""

    def is_batch_field(name: str) -> bool:
        is_vendor_field = not view.is_generic_format and _VENDOR_BATCH_FIELD_PATTERN.fullmatch(normalise_name(name))
        return bool(is_vendor_field) or is_batch_header(name)

    return view.sample_metadata.loc[:, [is_batch_field(name) for name in view.sample_metadata.columns]]

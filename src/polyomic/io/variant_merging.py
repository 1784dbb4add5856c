"""Merging the columns that describe the same variant in per-sample genotype files."""

import numpy as np
import pandas as pd

from polyomic.data.allele_matching import group_by_site, match_variant
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.options import ReadContext


def merge_variant_columns(dosages: pd.DataFrame, context: ReadContext) -> tuple[pd.DataFrame, int]:
    """Return `dosages` (samples × variants) with one column per variant, and the number of columns merged.

    A sample whose file has a monomorphic record, or the alleles exchanged, gets its dosage from that record.
    """
    names = dosages.columns
    original_values = dosages.to_numpy()
    values = original_values.copy()
    merged_columns: set[int] = set()
    for records in group_by_site(names).values():
        if len(records) < 2:
            continue
        # Sorting by name makes the surviving column independent of the order of the files.
        for target in sorted(records, key=names.__getitem__):
            if target in merged_columns or not records[target].counted:
                continue
            for source, record in records.items():
                match = None if source == target else match_variant(records[target], {source: record})
                if match is None:
                    continue
                if match.is_ambiguous and context.options.ambiguous is None:
                    if not match.is_palindromic:  # an insertion and a deletion are distinct variants
                        continue
                    raise InputError(
                        t"The files of view {context.view_name!r} have both {format_list(names[[target, source]])}: "
                        t"exchanged alleles, or the opposite strand. If they have the same strand, set "
                        t"{context.format_layout(ambiguous='exchanged')}.",
                        code="ambiguous_input",
                    )
                np.copyto(values[:, target], match.compute_dosages(original_values), where=np.isnan(values[:, target]))
                if record.counted:
                    merged_columns.add(source)
    table = pd.DataFrame(values, dosages.index, names, copy=False)
    return table.drop(columns=names[list(merged_columns)]), len(merged_columns)

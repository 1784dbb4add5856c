"""The view of a table of taxa, from BIOM or phyloseq."""

from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.exceptions import make_unknown_name_error
from polyomic.formatting import format_count, format_list
from polyomic.io.containers.base import build_view, find_name, reject_layer_option
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView
from polyomic.io.sheets.frames import to_text_list

#: An empty cell, or only the rank's prefix, as Greengenes writes it.
_UNASSIGNED_PATTERN = r"(\w__)?"


def build_taxon_view(
    values: pd.DataFrame,
    taxonomy: pd.DataFrame,
    sample_annotation: pd.DataFrame,
    source_name: str,
    format_name: str,
    context: ReadContext,
) -> ParsedView:
    """Build the view of `values`, of shape (n_samples, n_taxa), summed by the rank that the option `layer` names.

    `taxonomy` has a row for each taxon, and a column for each rank from the highest.
    """
    ranks = list(map(str, taxonomy.columns))
    requested_rank = context.options.layer
    notes = [format_name]
    if not ranks:
        reject_layer_option(source_name, context)
    elif requested_rank is None:
        notes.append(f"features by ID, and not by the layers {format_list(ranks, len(ranks))}")
    else:
        rank = find_name(requested_rank, ranks)
        if rank is None:
            prefix = t"For {context.format_layout(layer='RANK')}, {source_name} has no taxonomic rank"
            raise make_unknown_name_error(prefix, requested_rank, ranks)
        notes.append(f"summed {format_count(values.shape[1], 'feature')} by {rank!r}")
        lineages = _format_lineages(taxonomy.iloc[:, : ranks.index(rank) + 1])
        values = values.T.groupby(np.array(lineages, dtype=object)).sum(min_count=1).T
    array = values.to_numpy()
    has_counts = not ((array < 0) | (array > np.floor(array))).any() and (array > 1).any()
    view = replace(build_view(values, context, notes, sample_annotation), omits_zeros=True)
    return replace(view, assay_type="counts", needs_size_factors=True) if has_counts else view


def _format_lineages(taxonomy: pd.DataFrame) -> list[str]:
    """Join each row's ranks, since a name such as "uncultured" is unique only within its lineage."""
    ranks = [pd.Series(to_text_list(names), dtype=object) for _, names in taxonomy.items()]
    ranks = [names.mask(names.str.fullmatch(_UNASSIGNED_PATTERN), "unclassified") for names in ranks]
    return list(map(";".join, zip(*ranks, strict=True)))

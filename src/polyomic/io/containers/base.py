"""The `Container` interface, and the building blocks of its readers."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.formatting import format_count, format_list
from polyomic.io.formats.base import GENE_COLUMNS
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView
from polyomic.io.sheets.frames import to_text_list
from polyomic.io.sheets.numbers import NumberParser
from polyomic.io.sheets.sheet import Header, normalise_name
from polyomic.messages import Placeholder

#: The name of a file's only view, as in AnnData.
DEFAULT_VIEW_NAME = "X"
#: A reader raises an `InputError` with the code "unsupported" if its assay is no numeric matrix.
type ViewReader = Callable[[ReadContext], ParsedView]

_SAMPLE_TABLE_NAME_PATTERN = re.compile(
    "samples?(table|sheet|info|data|metadata|annotations?)?|(pheno|meta|col|p)data|pheno(types?)?|meta|clinical(data)?"
    "|patients|subjects|targets|design"
)
#: Beyond `GENE_COLUMNS`: those of muon, CELLxGENE and biomaRt.
_FURTHER_GENE_COLUMNS = ("gene_symbols", "feature_name", "external_gene_name")
_MAX_LISTED_NAMES = 10


@dataclass(frozen=True, kw_only=True)
class Container:
    """A file's views, which are converted on demand, and its sample table."""

    path: Path
    view_readers: Mapping[str, ViewReader]
    #: With a row for each sample, and the IDs in a column.
    sample_table: pd.DataFrame | None = None
    #: Phrases on the whole file, such as the objects that it holds besides.
    notes: Sequence[str] = ()


def select_layer(layers: Collection[str], default: str | None, source_name: str, context: ReadContext) -> str:
    """Return the layer that the option `layer` names, or else `default` if present, or else the only layer."""
    requested_layer = context.options.layer
    if not layers:
        raise InputError(f"{source_name} holds no assay. Add one, and save it again.", code="unsupported")
    if requested_layer is not None:
        if requested_layer not in layers:
            prefix = t"For {context.format_layout(layer='NAME')}, {source_name} has no layer"
            raise make_unknown_name_error(prefix, requested_layer, layers)
        return requested_layer
    if default is not None and default in layers:
        return default
    if len(layers) > 1:
        raise make_selection_error(source_name, "assays", layers, "layer", context)
    return next(iter(layers))


def reject_layer_option(source_name: str, context: ReadContext) -> None:
    """Raise an `InputError` if the option `layer` is set for a table, which has none."""
    if context.options.layer is not None:
        raise InputError(
            t"{source_name} has no layers. Remove {context.format_layout(layer=context.options.layer)}.",
            code="invalid_setting",
        )


def make_selection_error(
    source_name: str, noun: str, names: Collection[str], option: str, context: ReadContext
) -> InputError:
    """Return the error that asks the user to select one of `names` with the layout `option`."""
    return InputError(
        t"{source_name} holds the {noun} {format_list(names, _MAX_LISTED_NAMES)}. "
        t"Select one with {context.format_layout(**{option: Placeholder('NAME', names)})}.",
        code="ambiguous_input",
    )


def find_name(name: str, names: Collection[str]) -> str | None:
    """Return `name` if it is among `names`, or else the only one that differs just in case or punctuation."""
    matches = [name] if name in names else [other for other in names if normalise_name(other) == normalise_name(name)]
    return matches[0] if len(matches) == 1 else None


def select_names(option: str, names: Collection[str], source_name: str) -> list[str]:
    """Return those of `names` that the layout option `view` lists with commas. A name may contain commas too."""
    parts = option.split(",")
    selected_names = []
    while parts:
        n_parts = next((n for n in range(len(parts), 1, -1) if ",".join(parts[:n]).strip() in names), 1)
        requested_name = ",".join(parts[:n_parts]).strip()
        name = find_name(requested_name, names)
        if name is None:
            prefix = f"In {source_name} there is no view"
            raise make_unknown_name_error(prefix, requested_name, names, setting="layouts")
        selected_names.append(name)
        parts = parts[n_parts:]
    return selected_names


def is_sample_table_name(name: str) -> bool:
    """Return whether an object or file called `name` is by convention a sample table."""
    return bool(_SAMPLE_TABLE_NAME_PATTERN.fullmatch(normalise_name(name)))


def number_samples(n_samples: int) -> pd.Index:
    """Return the IDs of samples without names: their numbers from 1, as R prints them."""
    return pd.Index(list(map(str, range(1, n_samples + 1))), dtype=object)


def build_sample_table(annotation: pd.DataFrame) -> pd.DataFrame:
    """Move the index of `annotation`, which holds the sample IDs, into its first column."""
    has_id_column = "sample_id" in map(str.casefold, map(str, annotation.columns))
    return annotation.reset_index(names="obs_names" if has_id_column else "sample_id", allow_duplicates=True)


def find_genes(feature_annotation: pd.DataFrame) -> pd.Series | None:
    """Return the column of gene symbols in a table with a row for each feature, as text."""
    header = Header("", 0, list(map(str, feature_annotation.columns)))
    column = header.find_column(*GENE_COLUMNS, *_FURTHER_GENE_COLUMNS)
    if column is None:
        return None
    return pd.Series(to_text_list(feature_annotation.iloc[:, column]), feature_annotation.index, dtype=object)


def build_view(
    values: pd.DataFrame,
    context: ReadContext,
    notes: Sequence[str],
    sample_annotation: pd.DataFrame | None = None,
    genes: pd.Series | None = None,
) -> ParsedView:
    """Build the view of `values`, of shape (n_samples, n_features), without the ignored samples and features.

    `sample_annotation` has a row for each row of `values`. Features without a name are dropped.
    """
    fields = () if sample_annotation is None else sample_annotation.items()
    metadata = pd.DataFrame({str(name): to_text_list(cells) for name, cells in fields}, dtype=object)
    is_dropped_feature = values.columns.isin(["", *context.options.ignore])
    is_ignored_sample = values.index.isin(context.options.ignore)
    if is_dropped_feature.any():
        values = values.loc[:, ~is_dropped_feature]
        notes = [*notes, f"dropped {format_count(int(is_dropped_feature.sum()), 'unnamed or ignored feature')}"]
    if is_ignored_sample.any():
        notes = [*notes, f"dropped {format_count(int(is_ignored_sample.sum()), 'ignored sample')}"]
    if context.options.missing or context.options.undetected:
        decoded_values = NumberParser("", "", context).decode_values(values.to_numpy(float, copy=True))
        values = pd.DataFrame(decoded_values, values.index, values.columns, copy=False)
    return ParsedView(values=values, notes=notes, genes=genes, sample_metadata=metadata).drop_samples(is_ignored_sample)

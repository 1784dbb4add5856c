"""Reading a long table, with a row for each sample and feature, as one matrix per view."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyomic.data.detection import UNDETECTED, average_replicates
from polyomic.data.feature_names import FeatureQualifiers, disambiguate_names
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.io.control_samples import is_droppable_duplicate
from polyomic.io.cycle_thresholds import convert_to_expression, resolve_cycle_scale
from polyomic.io.flags import FlagCounter
from polyomic.io.formats.base import infer_sample_name
from polyomic.io.layout import NON_SAMPLE_PATTERN, LongLayout, match_rows
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView, check_matrix_size
from polyomic.io.readers.long_levels import (
    FEATURE_KEY_FIELDS,
    LevelEncoder,
    check_units,
    merge_levels,
    unify_letter_case,
)
from polyomic.io.sheets.frames import to_float_array
from polyomic.io.sheets.numbers import NumberParser
from polyomic.io.sheets.sheet import RecordTypes, Sheet

#: In cycles. Applied Biosystems' software flags replicates with a larger standard deviation (HIGHSD).
_MAX_REPLICATE_SD = 0.5


class _CoordinateMatrix(NamedTuple):
    """A matrix in coordinate (COO) format, whose three arrays have shape (n_records,)."""

    #: Into `samples`.
    row_indices: np.ndarray
    #: Into `features`.
    column_indices: np.ndarray
    values: np.ndarray
    #: With the columns name and is_control.
    samples: pd.DataFrame
    #: With the columns view, name, qualifier, genes and unit.
    features: pd.DataFrame
    #: Each sample's plate, indexed by its name, with a column for each panel.
    plates: pd.DataFrame
    is_from_cycles: bool
    notes: list[str]


def read_long_table(sheet: Sheet, layout: LongLayout, context: ReadContext) -> dict[str, ParsedView]:
    """Pivot a long table to a view for each level of its view column, or to one view with the key "".

    Samples are sorted by name, so that their order does not depend on the order of the rows.
    """
    records = _read_coordinates(sheet, layout, context)
    if layout.is_inferred and len(records.samples) == len(records.values) and len(records.features) > 1:
        raise InputError(
            t"{sheet.source_name} has the columns of a long table, but only one row for each sample. "
            t"If it is a matrix, set {context.format_layout(samples='rows')}.",
            code="ambiguous_input",
        )
    if layout.has_replicates or records.is_from_cycles:
        records = _average_wells(records, layout, context)
    matrix, duplicate_ids = _pivot_to_matrix(sheet.source_name, records, context)
    has_values = ~np.isnan(matrix).all(axis=0)
    if n_empty := (~has_values).sum():
        records.notes.append(f"dropped {format_count(n_empty, 'feature')} without any value")
    if layout.omits_zeros:
        np.nan_to_num(matrix, copy=False, neginf=0)
    template = ParsedView(
        values=pd.DataFrame(),
        notes=records.notes,
        assay_type="log_intensity" if records.is_from_cycles else layout.assay_type,
        needs_size_factors=layout.needs_size_factors,
        duplicate_ids=duplicate_ids,
        omits_zeros=layout.omits_zeros,
    )
    if not has_values.any():
        if not layout.omits_zeros:
            raise InputError(f"{sheet.source_name} has no values below its header.", code="insufficient_data")
        # A list of mutations without rows is of one sample that has none.
        sample_ids = pd.Index(sorted(records.samples["name"]) or [infer_sample_name(sheet.path)], dtype=object)
        no_values = pd.DataFrame(index=sample_ids, columns=pd.Index([], dtype=object), dtype=np.float32)
        return {"": replace(template, values=no_values)}
    return {
        str(view_name): _extract_view(template, matrix, features, records, layout)
        for view_name, features in records.features[has_values].groupby("view", sort=False)
    }


def _extract_view(
    template: ParsedView, matrix: np.ndarray, features: pd.DataFrame, records: _CoordinateMatrix, layout: LongLayout
) -> ParsedView:
    """Return `template` with the columns of `matrix` that `features` indexes, for the samples that have any."""
    is_measured = ~np.isnan(matrix)[:, features.index].all(axis=1)
    samples = records.samples[is_measured].sort_values("name", kind="stable")
    sample_ids = pd.Index(samples["name"].to_numpy(), dtype=object)
    qualifiers = features["qualifier"].tolist()
    feature_names = pd.Index(disambiguate_names(features["name"].tolist(), qualifiers), dtype=object)
    qualifier_by_feature = {} if layout.qualifier_column is None else dict(zip(feature_names, qualifiers, strict=True))
    return replace(
        template,
        values=pd.DataFrame(
            matrix[np.ix_(samples.index.to_numpy(), features.index.to_numpy())], sample_ids, feature_names, copy=False
        ),
        genes=None if layout.gene_column is None else features["genes"].set_axis(feature_names),
        qualifiers=FeatureQualifiers(qualifier_by_feature, layout.has_feature_ids and bool(qualifier_by_feature)),
        sample_metadata=records.plates.reindex(sample_ids, fill_value="").reset_index(drop=True),
        control_rows=np.flatnonzero(samples["is_control"]).tolist(),
    )


def _read_coordinates(sheet: Sheet, layout: LongLayout, context: ReadContext) -> _CoordinateMatrix:
    """Read the table in batches, keeping only two codes and a value for each row."""
    parser = NumberParser(sheet.source_name, sheet.separator, context, layout.missing_tokens)
    flag_counter = FlagCounter(layout.flags, context)
    sample_encoder = LevelEncoder({"name": layout.sample_column, "is_control": "is_control"})
    feature_encoder = LevelEncoder(
        {
            "view": layout.view_column,
            "name": layout.feature_column,
            "qualifier": layout.qualifier_column,
            "genes": layout.gene_column,
            "unit": layout.unit_column,
        }
    )
    plate_encoder = LevelEncoder(
        {"name": layout.sample_column, "panel": layout.panel_column, "plate": layout.plate_column}
    )
    label_columns = {
        *feature_encoder.columns.values(),
        *plate_encoder.columns.values(),
        *layout.drop_patterns,
        *layout.control_patterns,
        *layout.undetected_patterns,
        *(flag.column for flag in flag_counter.flags if isinstance(flag.criterion, str)),
    } - {None, layout.value_column}
    referenced_columns = {layout.value_column, *label_columns, *(flag.column for flag in flag_counter.flags)}
    columns = sorted(column for column in referenced_columns if isinstance(column, int))
    drop_patterns = {**layout.drop_patterns, layout.sample_column: NON_SAMPLE_PATTERN}
    encoded_batches = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))]
    n_dropped = 0
    value_columns = [column for column in columns if column == layout.value_column]
    types = RecordTypes(
        label_columns=[column for column in columns if column in label_columns],
        # A value column that has a pattern must stay text.
        value_columns=[] if layout.value_column in layout.undetected_patterns else value_columns,
        parser=parser,
    )
    for batch in sheet.iter_records(layout.body, columns, types):
        drop_mask = match_rows(drop_patterns, batch, len(batch))
        n_dropped += drop_mask.sum()
        batch["is_undetected"] = is_undetected = match_rows(layout.undetected_patterns, batch, len(batch))
        drop_mask |= flag_counter.match_rows(batch, len(batch), exempt_mask=drop_mask | is_undetected)
        if drop_mask.all():
            continue
        if drop_mask.any():
            batch = batch.loc[~drop_mask]
        batch["is_control"] = match_rows(layout.control_patterns, batch, len(batch))
        encoded_batches.append(
            (
                sample_encoder.encode_batch(batch),
                feature_encoder.encode_batch(batch),
                _parse_values(batch, layout, parser),
            )
        )
        if layout.plate_column is not None:
            plate_encoder.encode_batch(batch.loc[~batch["is_control"]])
        check_matrix_size(sheet.source_name, len(sample_encoder.codes), len(feature_encoder.codes))

    row_indices, column_indices, values = map(np.concatenate, zip(*encoded_batches, strict=True))
    if not len(values):
        flag_counter.check_no_rows_dropped(sheet.source_name, "row")
    row_indices, samples = merge_levels(sample_encoder.build_level_table(), row_indices, ["name", "is_control"])
    samples["is_control"] = samples["is_control"] == "True"
    features, case_notes = unify_letter_case(feature_encoder.build_level_table(), column_indices, row_indices)
    if layout.unit_column is not None:
        check_units(features, sheet.source_name)
    column_indices, features = merge_levels(features, column_indices, FEATURE_KEY_FIELDS)
    notes = [*_list_notes(layout, n_dropped), *flag_counter.list_notes("row"), *case_notes, *parser.list_notes()]
    if cycle_scale := resolve_cycle_scale(layout.cycle_scale, parser, context):
        values, scale_note = convert_to_expression(values, cycle_scale)
        notes.append(scale_note)
    plates = _tabulate_plates(plate_encoder.build_level_table())
    return _CoordinateMatrix(row_indices, column_indices, values, samples, features, plates, bool(cycle_scale), notes)


def _parse_values(batch: pd.DataFrame, layout: LongLayout, parser: NumberParser) -> np.ndarray:
    """Return the value of each row of `batch`, as float32."""
    if layout.value_column is None:
        return np.where(batch["is_undetected"], np.nan, 1).astype(np.float32)
    column_name = format_list([layout.body.header.names[layout.value_column]])

    def describe_location(row: int) -> str:
        return f"line {batch.index[row]}, column {column_name}"

    values = to_float_array(batch[[layout.value_column]], parser, describe_location).ravel()
    return np.where(batch["is_undetected"], np.float32(UNDETECTED), values)


def _tabulate_plates(levels: pd.DataFrame) -> pd.DataFrame:
    """Return the plates by sample, in the columns "PlateID", "PlateID 2" and so on, one for each panel."""
    if levels.empty:
        return pd.DataFrame()
    plates = levels.drop_duplicates().sort_values("plate").groupby(["name", "panel"])["plate"].agg(" + ".join)
    table = plates.unstack(fill_value="")
    return table.set_axis(["PlateID", *(f"PlateID {number}" for number in range(2, table.shape[1] + 1))], axis=1)


def _list_notes(layout: LongLayout, n_dropped: int) -> list[str]:
    names = layout.body.header.names
    columns = {"samples": layout.sample_column, "features": layout.feature_column, "values": layout.value_column}
    notes = [
        layout.format_name,
        ", ".join(f"{content} in {names[column]!r}" for content, column in columns.items() if column is not None),
    ]
    if n_dropped:
        notes.append(f"dropped {format_count(n_dropped, 'row')} of control assays, decoys or no sample")
    return [*notes, *layout.notes]


def _average_wells(records: _CoordinateMatrix, layout: LongLayout, context: ReadContext) -> _CoordinateMatrix:
    """Average the technical replicates of each sample and feature, without the wells that did not amplify.

    Cycles that differ more than replicates do raise an `InputError`, unless an option names the column of samples.
    """
    is_observed = ~np.isnan(records.values)
    keys = (records.row_indices.astype(np.int64) * len(records.features) + records.column_indices)[is_observed]
    wells = pd.DataFrame({"value": records.values[is_observed]}, dtype=float)
    means = average_replicates(wells, keys)["value"]
    if len(means) == len(wells):
        return records
    is_compared = np.isfinite(wells["value"]) & ~records.samples["is_control"].to_numpy()[keys // len(records.features)]
    deviations = wells["value"].where(is_compared).groupby(keys).std().dropna()
    is_scattered = (deviations > _MAX_REPLICATE_SD).mean() > 0.5
    if records.is_from_cycles and context.options.sample is None and is_scattered:
        header = layout.body.header
        raise InputError(
            t"In {header.source_name}, the wells of one sample and target typically differ by "
            t"{deviations.median():.1f} cycles (SD), so they may be of different samples. Name the column that tells "
            t"them apart, or average them as replicates with "
            t"{context.format_layout(sample=header.names[layout.sample_column])}.",
            code="ambiguous_input",
        )
    rows, columns = np.divmod(means.index.to_numpy(), len(records.features))
    note = f"averaged {format_count(len(wells), 'well')} into {format_count(len(means), 'value')}"
    return records._replace(
        row_indices=rows, column_indices=columns, values=means.to_numpy(np.float32), notes=[*records.notes, note]
    )


def _pivot_to_matrix(
    source_name: str, records: _CoordinateMatrix, context: ReadContext
) -> tuple[np.ndarray, list[str]]:
    """Return the matrix of shape (n_samples, n_features), and the IDs with conflicting values of a feature.

    Conflicts are averaged for controls and unlisted samples. For any other sample, they raise an `InputError`.
    """
    is_observed = ~np.isnan(records.values)
    rows = records.row_indices[is_observed]
    columns = records.column_indices[is_observed]
    values = records.values[is_observed]
    matrix = np.full((len(records.samples), len(records.features)), np.nan, dtype=np.float32)
    matrix[rows, columns] = values
    overwritten_records = np.flatnonzero(matrix[rows, columns] != values)
    conflicting_rows, first_indices = np.unique(rows[overwritten_records], return_index=True)
    for row, record in zip(conflicting_rows, overwritten_records[first_indices], strict=True):
        sample_id, is_control = records.samples.iloc[row]
        if not (is_control or is_droppable_duplicate(sample_id, context)):
            column = columns[record]
            raise InputError(
                t"In {source_name}, sample {sample_id!r} has both {values[record]:g} and {matrix[row, column]:g} for "
                t"{format_list([records.features['name'][column]])}. Give repeated samples distinct IDs, or select "
                t"other columns with {context.format_layout(sample='COLUMN', feature='COLUMN')}.",
                code="ambiguous_input",
            )
    is_averaged = np.isin(rows, conflicting_rows)
    flat_indices = np.ravel_multi_index((rows[is_averaged], columns[is_averaged]), matrix.shape)
    means = average_replicates(pd.DataFrame({"value": values[is_averaged]}, dtype=float), flat_indices)["value"]
    matrix.flat[means.index.to_numpy(int)] = means.to_numpy()
    return matrix, records.samples["name"][conflicting_rows].tolist()

"""Reading a `MultiAssayExperiment`, whose `sampleMap` assigns each experiment's columns to the rows of `colData`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from polyomic.data.detection import average_replicates
from polyomic.data.sample_ids import PRIMARY_TUMOUR_CODES, parse_tcga_barcode
from polyomic.exceptions import InputError
from polyomic.formatting import format_count
from polyomic.io.containers.base import Container, build_sample_table
from polyomic.io.containers.bioconductor import Experiment, find_experiment
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView
from polyomic.io.r.tables import convert_table
from polyomic.io.r.values import RValue

#: The preference for a TCGA patient's specimens, from the highest.
_PRIMARY_TUMOUR, _OTHER_TUMOUR, _NORMAL_TISSUE = range(3)


def is_multi_assay_experiment(value: RValue) -> bool:
    return bool(value.get_attribute("ExperimentList") and value.get_attribute("sampleMap"))


def open_multi_assay_experiment(path: Path, value: RValue) -> Container:
    """Return a view for each experiment, whose samples are named as the rows of `colData`."""
    sample_map = convert_table(value.get_attribute("sampleMap"), str(path)).astype(str)
    view_readers = {}
    for name, experiment in value.get_attribute("ExperimentList").items:
        rows = sample_map[sample_map["assay"] == name]
        primary_by_column = dict(zip(rows["colname"], rows["primary"], strict=True))
        view_readers[name] = partial(_read_experiment, f"experiment {name!r} of {path}", experiment, primary_by_column)
    sample_table = build_sample_table(convert_table(value.get_attribute("colData"), str(path)))
    return Container(path=path, view_readers=view_readers, sample_table=sample_table)


def _read_experiment(
    source_name: str, value: RValue, primary_by_column: dict[str, str], context: ReadContext
) -> ParsedView:
    experiment = find_experiment(value) or Experiment(class_name="matrix", assays={"1": value})
    view = experiment.read_view(source_name, context)
    view = _drop_columns(view, ~view.values.index.isin(primary_by_column), "that the sampleMap lacks")
    if view.values.empty:
        raise InputError(f"The {source_name} has no values. Select another one.", code="unsupported")
    is_secondary = _find_secondary_specimens(view.values.index, view.values.index.map(primary_by_column))
    view = _drop_columns(view, is_secondary, "of normal tissue, or of another tumour than the primary one")

    # Sorting makes the annotation that a sample takes from its first replicate independent of the column order.
    column_names = view.values.index
    order = np.argsort(column_names.to_numpy(), kind="stable")
    primary_ids = pd.Index(column_names.map(primary_by_column), dtype=object)
    metadata = view.sample_metadata.assign(colname=column_names.to_numpy())
    view = replace(view.replace_ids(primary_ids.tolist()), sample_metadata=metadata)
    if not primary_ids.has_duplicates:
        return view
    primary_ids = primary_ids[order]
    is_replicate = primary_ids.duplicated(keep=False)
    note = (
        f"averaged {format_count(int(is_replicate.sum()), 'column')} that the sampleMap gives as replicates of "
        f"{format_count(primary_ids[is_replicate].nunique(), 'sample')}"
    )
    metadata = metadata.iloc[order].loc[~primary_ids.duplicated()].reset_index(drop=True)
    values = average_replicates(view.values.iloc[order], primary_ids)
    return replace(view, values=values, sample_metadata=metadata).add_notes(note)


def _find_secondary_specimens(column_names: pd.Index, primary_ids: pd.Index) -> np.ndarray:
    """Return a mask of the columns that must not stand for their TCGA patient, nor be averaged with the tumour.

    Those are normal tissue, and a metastasis or recurrence beside a primary tumour. An experiment without any tumour
    keeps its columns.
    """

    def rank_specimen(column_name: str, primary_id: str) -> int:
        sample_type = parse_tcga_barcode(column_name).sample_type
        if not sample_type or sample_type in PRIMARY_TUMOUR_CODES or parse_tcga_barcode(primary_id).sample_type:
            return _PRIMARY_TUMOUR
        return _OTHER_TUMOUR if sample_type.startswith("0") else _NORMAL_TISSUE

    ranks = pd.Series(list(map(rank_specimen, column_names, primary_ids, strict=True)))
    is_normal = ranks == _NORMAL_TISSUE
    is_outranked = ranks > ranks.groupby(primary_ids.to_numpy()).transform("min")
    return (is_outranked | (is_normal & (not is_normal.all()))).to_numpy()


def _drop_columns(view: ParsedView, drop_mask: np.ndarray, description: str) -> ParsedView:
    if not drop_mask.any():
        return view
    return view.drop_samples(drop_mask).add_notes(f"set aside {format_count(drop_mask.sum(), 'column')} {description}")

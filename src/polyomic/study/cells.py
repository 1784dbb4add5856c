"""The public function that aggregates cells to a cohort of samples."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from polyomic.data.aggregation import CellAggregation
from polyomic.data.cohort import Cohort
from polyomic.data.roles import Roles
from polyomic.data.source import Source
from polyomic.exceptions import InputError
from polyomic.io.cells.observations import add_id_column
from polyomic.io.cells.views import CellAggregator, resolve_cell_columns
from polyomic.io.cohort import build_cohort, list_role_columns
from polyomic.io.scverse import open_scverse_data
from polyomic.predictor.persistence.model_files import get_predictor

if TYPE_CHECKING:
    from polyomic.models import Model
    from polyomic.predictor.predictor import Predictor


def aggregate_cells(
    data: Any,
    samples: pd.DataFrame | None = None,
    *,
    id: str | None = None,
    cell_type: str | None = None,
    model: Model | Predictor | None = None,
    layouts: Mapping[str, Mapping[str, Any]] | None = None,
    **roles: Any,
) -> Cohort:
    """Aggregate cells to samples: a pseudobulk view for each cell type, and the view "proportions".

    Counts are summed, and other values are averaged. A sample with fewer than 10 cells of a type lacks that view.

    Parameters
    ----------
    data : AnnData, MuData or path
        Cells in rows, in memory, backed, or in an h5ad or h5mu file. The matrix is read in chunks.
    samples : DataFrame, optional
        The sample table. By default, the columns of `obs` that are constant within each sample.
    id : str
        The column of `obs` with each cell's sample, or several columns as in "donor,visit".
    cell_type : str
        The column of `obs` with each cell's type. "none" pools all cells of a sample.
    model : Model or Predictor, optional
        The model that is to predict these samples. Its aggregation is repeated, and gives the defaults of `id`,
        `cell_type` and the covariates.
    layouts : dict, optional
        Options for "data" or by modality, such as `{"data": {"layer": "counts", "min_cells": 20}}`.
    **roles
        As for `Cohort`.

    Returns
    -------
    Cohort
        Its `notes` say which matrix was read, and which cells and types were left out.

    Examples
    --------
    >>> import anndata, numpy, pandas
    >>> obs = pandas.DataFrame({"donor": list("abcd") * 50, "type": ["B"] * 80 + ["T"] * 120}).rename(index=str)
    >>> cells = anndata.AnnData(numpy.random.default_rng(0).poisson(1, (200, 30)), obs)
    >>> polyomic.aggregate_cells(cells, id="donor", cell_type="type")
    Cohort of 4 samples: B (30), T (30), proportions (2)
    """
    path = Path(data) if isinstance(data, str | PathLike) else None
    if path is None and not hasattr(data, "obs"):
        raise InputError(
            f"`data` is a {type(data).__name__}. Give an AnnData, a MuData, or the path of an h5ad or h5mu file.",
            code="invalid_input",
            setting="data",
        )
    training, model_views = None, []
    if model is not None:
        predictor = get_predictor(model)
        training = CellAggregation.from_record(predictor.about.get("aggregation"))
        model_views = list(predictor.needed_features())
        training_roles = {name: predictor.about["roles"][name] for name in ("covariates", "batch")}
        roles = training_roles | {"categorical": predictor.categorical_covariates} | roles
    id, cell_type = resolve_cell_columns(id, cell_type, training)
    roles |= {"id": id}
    role_columns = list_role_columns(Roles(**roles)) if samples is None else ()
    source = Source(
        data=path if samples is None else None,
        cell_type=cell_type,
        layouts={name: dict(layout) for name, layout in (layouts or {}).items()},
    )
    with nullcontext(data) if path is None else open_scverse_data(path) as cells:
        source_name = f"the {type(data).__name__}" if path is None else str(path)
        aggregator = CellAggregator(cells, source_name, id, cell_type, source.layouts, training, model_views)
        result = aggregator.aggregate(role_columns)
    table = result.sample_table if samples is None else add_id_column(samples, result.sample_table[id])
    return build_cohort(result.views, table, replace(source, aggregation=result.aggregation), [result.note], roles)

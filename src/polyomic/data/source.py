"""The origin of a cohort's tables: files, or in-memory containers."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from polyomic.data.aggregation import CellAggregation
from polyomic.data.cell_detection import detect_cell_columns, format_aggregation_settings, make_cell_level_error
from polyomic.data.roles import Roles
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.messages import Setting


@dataclass(frozen=True)
class Source:
    """The files that a cohort was read from, for messages and for `study.toml`."""

    views: dict[str, Path] = field(default_factory=dict)
    samples: Path | None = None
    data: Path | None = None
    #: The column of cell types, if the rows of `data` are cells.
    cell_type: str | None = None
    #: The layout options that the user set, by view.
    layouts: dict[str, dict[str, Any]] = field(default_factory=dict)
    aggregation: CellAggregation | None = None

    def get_settings(self) -> dict[str, Any]:
        """Return the fields that are keys of `study.toml`."""
        return {name: value for name, value in vars(self).items() if name != "aggregation"}

    def get_model_metadata(self) -> dict[str, Any]:
        """Return what a model records in order to read a new cohort alike."""
        return {} if self.aggregation is None else {"aggregation": asdict(self.aggregation)}

    def list_files(self) -> list[Path]:
        return [path for path in (*self.views.values(), self.samples, self.data) if path is not None]

    def describe_view(self, name: str) -> str:
        """Return the view's path for messages, or its name if it has no file."""
        return str(self.views.get(name, f"view {name!r}"))

    def describe_sample_table(self) -> str:
        """Return the sample table's path for messages, or a generic name if it has no file."""
        only_view = next(iter(self.views.values())) if len(self.views) == 1 else None
        return str(self.samples or self.data or only_view or "the sample table")


def unpack_views(views: Any, roles: Roles) -> tuple[dict[str, pd.DataFrame], pd.DataFrame | None]:
    """Return the views as DataFrames by name, and the embedded sample table (`obs`) if there is one.

    `views` is a MuData, an AnnData, a DataFrame, or a mapping of names to DataFrames or AnnData.
    """
    if isinstance(views, pd.DataFrame):  # which has a method `mod`
        views = {"X": views}
    if hasattr(views, "mod"):
        views_by_name = views.mod
    elif isinstance(views, Mapping):
        views_by_name = views
    else:
        views_by_name = {"X": views}
    observations = collect_observations(views) if hasattr(views, "obs") else None
    if observations is not None:
        _reject_cells(observations, f"the {type(views).__name__}", roles)
    else:
        for name, view in views_by_name.items():
            if hasattr(view, "to_df"):
                _reject_cells(view.obs, f"view {name!r}", roles)
    frames = {name: view.to_df() if hasattr(view, "to_df") else view for name, view in views_by_name.items()}
    if not frames:
        raise InputError(
            t"There is no view. Give at least one omics table with {Setting('views')}.", code="missing_setting"
        )
    if "covariates" in frames or not all(isinstance(name, str) for name in frames):
        raise InputError(
            f"The views are named {format_list(frames)}. Each name must be a string other than 'covariates'.",
            code="invalid_setting",
            setting="views",
        )
    return frames, observations


def _reject_cells(observations: pd.DataFrame, source_name: str, roles: Roles) -> None:
    if columns := detect_cell_columns(observations, roles):
        remedy = (
            t"Call `aggregate_cells` in place of `Cohort`, with {format_aggregation_settings(columns)}. If each row is "
            t"a sample after all, give `Cohort` the tables `to_df()` and `obs`."
        )
        raise make_cell_level_error(source_name, columns, remedy)


def collect_observations(data: Any) -> pd.DataFrame:
    """Return the `obs` of an AnnData, or that of a MuData with the columns that only its modalities have.

    A column keeps its name if the modalities agree on every sample, and is otherwise named MODALITY:COLUMN.
    """
    observations = data.obs
    sample_ids = observations.index
    columns_by_name: dict[str, dict[str, pd.Series]] = defaultdict(dict)
    for modality, adata in getattr(data, "mod", {}).items():
        for name, cells in adata.obs.items():
            is_aligned = cells.index.is_unique or cells.index.equals(sample_ids)
            if is_aligned and not observations.columns.isin([name, f"{modality}:{name}"]).any():
                columns_by_name[name][f"{modality}:{name}"] = cells
    new_columns = {}
    for name, columns in sorted(columns_by_name.items()):
        first, *others = columns.values()
        if first.index.equals(sample_ids) and all(map(first.equals, others)):  # spares a million cells the matching
            new_columns[name] = first.array
            continue
        cells = pd.concat([column.dropna() for column in columns.values()])
        if cells.groupby(level=0).nunique().max() > 1:
            new_columns |= {label: column.reindex(sample_ids) for label, column in columns.items()}
            continue
        if any(column.dtype == "category" for column in columns.values()):
            cells = cells.astype("category")  # which `concat` drops if the categories differ
        new_columns[name] = cells[~cells.index.duplicated()].reindex(sample_ids)
    return observations.assign(**new_columns)

"""The views of aggregated cells: a pseudobulk for each cell type, and the types' proportions."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyomic.data.aggregation import CellAggregation
from polyomic.data.roles import is_none_keyword
from polyomic.data.source import collect_observations
from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.formatting import format_count, format_list
from polyomic.io.cells.matrices import Pseudobulk, aggregate_modality
from polyomic.io.cells.observations import (
    build_sample_table,
    describe_excluded_cells,
    read_cell_types,
    read_sample_ids,
)
from polyomic.io.containers.base import build_view, find_genes, select_names
from polyomic.io.options import ReadContext, parse_layout_options
from polyomic.io.parsed_view import MAX_CELLS, ParsedView
from polyomic.io.scverse import get_modalities, list_matrices
from polyomic.messages import Setting
from polyomic.notes import Note

PROPORTIONS_VIEW = "proportions"
#: The cells that a pseudobulk needs by default, as in muscat's `pbDS`.
_MIN_CELLS = 10
#: A view needs this many samples, or half of a smaller cohort: three for each of two classes.
_MIN_VIEW_SAMPLES = 6
#: Larger means are not of logarithms or z-scores.
_MAX_LOG_VALUE = 25
#: The names that `layouts`, attributions and this module give another meaning.
_RESERVED_VIEW_NAMES = (PROPORTIONS_VIEW, "covariates", "samples", "data")
_MODALITY_LAYOUT_KEYS = ("layer", "value")
_SELECTION_LAYOUT_KEYS = ("view", "sheet")
_DATA_LAYOUT_KEYS = (*_MODALITY_LAYOUT_KEYS, "min_cells", "ignore", *_SELECTION_LAYOUT_KEYS)
_MAX_LISTED_NAMES = 10


class AggregatedCells(NamedTuple):
    """The result of `CellAggregator.aggregate`."""

    views: dict[str, ParsedView]
    sample_table: pd.DataFrame
    aggregation: CellAggregation
    note: Note


def resolve_cell_columns(id: str | None, cell_type: str | None, training: CellAggregation | None) -> tuple[str, str]:
    """Return the settings `id` and `cell_type`, by default those of `training`."""
    if training is not None:
        return id or training.id, cell_type or training.cell_type
    if id is None or cell_type is None:
        raise InputError(
            t"Aggregating cells needs the column of their samples, {Setting('id', 'COLUMN')}, and that of their types, "
            t"{Setting('cell_type', 'COLUMN')}. {Setting('cell_type', 'none')} pools all cells of a sample.",
            code="missing_setting",
            setting="id" if id is None else "cell_type",
        )
    return id, cell_type


@dataclass
class CellAggregator:
    """The aggregation of one AnnData or MuData. A sample's values depend on its own cells alone."""

    data: Any
    source_name: str
    #: The columns of `obs`. With the keyword "none" as `cell_type`, a sample's cells are pooled.
    id: str
    cell_type: str
    #: The options for "data", and by modality.
    layouts: Mapping[str, Mapping[str, Any]]
    #: The aggregation of a model's training cohort, which is repeated, and the views that the model uses.
    training: CellAggregation | None = None
    model_views: Collection[str] = ()
    _omitted_views: list[str] = field(default_factory=list, init=False)

    def aggregate(self, role_columns: Collection[str]) -> AggregatedCells:
        """Return the views and the sample table, whose `role_columns` must be constant within each sample."""
        if not self._cell_counts.any():
            raise InputError(
                t"No cell in {self.source_name} has both a sample in {self.id!r} and a type in {self.cell_type!r}. "
                t"Name other columns with {Setting('id', 'COLUMN')} and {Setting('cell_type', 'COLUMN')}.",
                code="insufficient_data",
            )
        sample_table = build_sample_table(self._observations, self._sample_ids, self.id, role_columns)
        views: dict[str, ParsedView] = {}
        pseudobulks = {}
        proportions = self._build_proportions()
        for modality in sorted(get_modalities(self.data)):
            if result := self._aggregate_modality(modality, has_proportions=bool(proportions)):
                pseudobulks[modality], modality_views = result
                views |= modality_views
        views |= proportions
        if not views:
            raise self._make_no_view_error()
        aggregation = CellAggregation(
            id=self.id,
            cell_type=self.cell_type,
            layouts=self._layouts,
            min_cells=self._min_cells,
            layers={modality: pseudobulk.layer for modality, pseudobulk in pseudobulks.items()},
            statistics={modality: pseudobulk.statistic for modality, pseudobulk in pseudobulks.items()},
            cell_types=self._type_names,
            omitted_views=self._omitted_views,
        )
        return AggregatedCells(views, sample_table, aggregation, self._make_note())

    @cached_property
    def _observations(self) -> pd.DataFrame:
        return collect_observations(self.data)

    @cached_property
    def _sample_ids(self) -> pd.Categorical:
        return read_sample_ids(self._observations, self.id, self.source_name)

    @cached_property
    def _all_cell_types(self) -> pd.Categorical[Any]:
        if is_none_keyword(self.cell_type):
            return pd.Categorical(np.full(len(self._observations), "", dtype=object))
        training_types = () if self.training is None else self.training.cell_types
        return read_cell_types(self._observations, self.cell_type, self.source_name, training_types)

    @cached_property
    def _cell_types(self) -> pd.Categorical:
        """Each cell's type, which is missing for the types that the option `ignore` names."""
        types = self._all_cell_types
        return types.set_categories(types.categories.difference(list(self._context.options.ignore)))

    @property
    def _type_names(self) -> list[str]:
        return self._cell_types.categories.tolist()

    @cached_property
    def _pair_codes(self) -> np.ndarray:
        """Each cell's flat index into an array of shape (n_types, n_samples), or -1."""
        type_codes, sample_codes = self._cell_types.codes.astype(int), self._sample_ids.codes
        codes = type_codes * len(self._sample_ids.categories) + sample_codes
        return np.where((type_codes >= 0) & (sample_codes >= 0), codes, -1)

    @cached_property
    def _cell_counts(self) -> np.ndarray:
        return self._count_cells(self._pair_codes)

    @cached_property
    def _context(self) -> ReadContext:
        return ReadContext("", parse_layout_options(self._layouts["data"]))

    @property
    def _min_cells(self) -> int:
        return self._context.options.min_cells or _MIN_CELLS

    @property
    def _min_view_samples(self) -> int:
        return min(_MIN_VIEW_SAMPLES, (len(self._sample_ids.categories) + 1) // 2)

    @cached_property
    def _requested_views(self) -> Collection[str] | None:
        """The views that the option `view` or the model selects, or None for all that enough samples have."""
        if self.training is not None and self.model_views:
            return self.model_views
        if self._context.options.view is None:
            return None
        names = [self._name_view(modality, name) for modality in get_modalities(self.data) for name in self._type_names]
        return select_names(self._context.options.view, [*names, PROPORTIONS_VIEW], self.source_name)

    @cached_property
    def _layouts(self) -> dict[str, dict[str, Any]]:
        """The validated options for "data" and for each modality, with those of training as the defaults."""
        names = ["data", *get_modalities(self.data)]
        for name, layout in self.layouts.items():
            if name not in names:
                raise make_unknown_name_error("For cells, no layout can be given for", name, names, setting="layouts")
            valid_keys = _DATA_LAYOUT_KEYS if name == "data" else _MODALITY_LAYOUT_KEYS
            if invalid_keys := [key for key in layout if key not in valid_keys]:
                prefix = f"For cells, the layout of {name!r} has no key"
                raise make_unknown_name_error(prefix, invalid_keys[0], valid_keys, setting="layouts")
        defaults = {} if self.training is None else self.training.layouts
        return {
            name: {key: value for key, value in defaults.get(name, {}).items() if key not in _SELECTION_LAYOUT_KEYS}
            | dict(self.layouts.get(name, {}))
            for name in names
        }

    def _count_cells(self, pair_codes: np.ndarray) -> np.ndarray:
        """Return the number of cells, of shape (n_types, n_samples)."""
        shape = len(self._type_names), len(self._sample_ids.categories)
        return np.bincount(pair_codes[pair_codes >= 0], minlength=shape[0] * shape[1]).reshape(shape)

    def _name_view(self, modality: str, cell_type: str) -> str:
        if not cell_type:
            return modality
        if hasattr(self.data, "mod"):
            return f"{modality}:{cell_type}"
        return f"{cell_type} (cell type)" if cell_type in _RESERVED_VIEW_NAMES else cell_type

    def _is_view_kept(self, name: str, *, is_informative: bool) -> bool:
        """Return whether to build the view `name`, and record it if it is omitted for not being informative."""
        if self._requested_views is not None:
            return name in self._requested_views
        if not is_informative:
            self._omitted_views.append(name)
        return is_informative

    def _aggregate_modality(
        self, modality: str, *, has_proportions: bool
    ) -> tuple[Pseudobulk, dict[str, ParsedView]] | None:
        """Return the modality's aggregate and the views that it gives, or None if there are none."""
        adata = get_modalities(self.data)[modality]
        pair_codes = self._pair_codes[self._find_cell_rows(modality, adata.obs.index)]
        cell_counts = self._count_cells(pair_codes)
        has_view = cell_counts >= self._min_cells
        view_names = [self._name_view(modality, cell_type) for cell_type in self._type_names]
        for name, sample_mask in zip(view_names, has_view, strict=True):
            if sample_mask.any():
                sample_mask &= self._is_view_kept(name, is_informative=sample_mask.sum() >= self._min_view_samples)
        if not has_view.any():
            return None
        matrices = list_matrices(adata)
        n_features = max((len(matrix.features) for matrix in matrices.values()), default=0)
        self._check_size(int(has_view.any(axis=1).sum()), n_features)

        group_indices = np.where(has_view, has_view.cumsum().reshape(has_view.shape) - 1, -1)
        group_codes = np.where(pair_codes >= 0, group_indices.ravel()[pair_codes], -1)
        options = parse_layout_options(self._layouts["data"] | self._layouts[modality])
        context = ReadContext(modality if hasattr(self.data, "mod") else "", options)
        training = self.training
        pseudobulk = aggregate_modality(
            adata,
            group_codes,
            self.source_name,
            context,
            None if training is None else training.layers.get(modality),
            None if training is None else training.statistics.get(modality),
        )
        features = matrices[pseudobulk.layer].features
        genes = find_genes(features)
        assay_type = _get_assay_type(pseudobulk)
        # If the modality was not measured in some samples, a view's absence may be technical.
        is_cell_type = has_proportions and np.array_equal(cell_counts.any(axis=0), self._cell_counts.any(axis=0))
        views = {}
        for name, indices, counts in zip(view_names, group_indices, cell_counts, strict=True):
            rows = indices[indices >= 0]
            if len(rows):
                sample_ids = self._sample_ids.categories[indices >= 0]
                values = pd.DataFrame(pseudobulk.values[rows[0] : rows[-1] + 1], sample_ids, features.index, copy=False)
                view = build_view(values, context, self._describe_view(pseudobulk, counts), genes=genes)
                counts = pd.Series(counts, self._sample_ids.categories)
                views[name] = replace(view, assay_type=assay_type, cell_counts=counts, is_cell_type=is_cell_type)
        return pseudobulk, views

    def _find_cell_rows(self, modality: str, cell_names: pd.Index) -> np.ndarray:
        """Return the row in `obs` of each of a modality's cells."""
        all_names = self._observations.index
        if cell_names.equals(all_names):
            return np.arange(len(all_names))
        if all_names.is_unique and ((rows := all_names.get_indexer(cell_names)) >= 0).all():
            return rows
        raise InputError(
            f"In {self.source_name}, the cells of the modality {modality!r} cannot be matched to `obs` by name. Give "
            "the cells unique names, and call the MuData's `update`.",
            code="id_mismatch",
        )

    def _check_size(self, n_views: int, n_features: int) -> None:
        n_samples = len(self._sample_ids.categories)
        if n_views * n_samples * n_features > MAX_CELLS:
            raise InputError(
                t"{self.source_name} would give {n_views:,} views of {n_samples:,} samples by {n_features:,} features; "
                t"the limit is {MAX_CELLS:,} values in all. Select views with "
                t"{self._context.format_layout(view='A,B')}, or filter the features first.",
                code="limit_exceeded",
            )

    def _describe_view(self, pseudobulk: Pseudobulk, cell_counts: np.ndarray) -> list[str]:
        is_present = cell_counts >= self._min_cells
        cell_count = format_count(cell_counts[is_present].sum(), "cell")
        phrases = [f"{pseudobulk.statistic}s of the matrix {pseudobulk.layer!r} over {cell_count}"]
        if not is_present.all():
            phrases.append(
                f"{format_count(int((~is_present).sum()), 'sample')} with fewer than {self._min_cells} cells"
            )
        return phrases

    def _build_proportions(self) -> dict[str, ParsedView]:
        """Return the view of proportions by its name, or nothing."""
        totals = self._cell_counts.sum(axis=0)
        has_view = totals >= self._min_cells
        if is_none_keyword(self.cell_type) or not has_view.any():
            return {}
        if not self._is_view_kept(PROPORTIONS_VIEW, is_informative=len(self._type_names) > 1):
            return {}
        proportions = (self._cell_counts[:, has_view] / totals[has_view]).T
        values = pd.DataFrame(proportions, self._sample_ids.categories[has_view], self._cell_types.categories)
        view = ParsedView(
            values=values,
            notes=["each cell type's fraction of the cells"],
            assay_type="composition",
            cell_counts=pd.Series(totals, self._sample_ids.categories),
        )
        return {PROPORTIONS_VIEW: view.drop_samples(values.index.isin(self._context.options.ignore))}

    def _make_no_view_error(self) -> InputError:
        if self.training is not None and self.model_views:
            return InputError(
                f"No sample in {self.source_name} has {self._min_cells} cells for any of the model's views "
                f"({format_list(self.model_views)}). Its cell types are {format_list(self._type_names)}. "
                "Name the cell types as in training.",
                code="model_mismatch",
            )
        return InputError(
            t"Too few samples in {self.source_name} have {self._min_cells} cells. Check that "
            t"{Setting('id', self.id)} names the samples, or lower {self._context.format_layout(min_cells='N')}.",
            code="insufficient_data",
        )

    def _make_note(self) -> Note:
        has_sample = self._sample_ids.codes >= 0
        has_type = self._all_cell_types.codes >= 0
        summary = (
            f"aggregated {format_count(self._cell_counts.sum(), 'cell')} to "
            f"{format_count(len(self._sample_ids.categories), 'sample')}"
        )
        phrases = [summary if is_none_keyword(self.cell_type) else f"{summary} by {self.cell_type!r}"]
        phrases += describe_excluded_cells(
            {
                "without a sample ID": int((~has_sample).sum()),
                "without a cell type": int((has_sample & ~has_type).sum()),
                "of ignored types": int((has_sample & has_type & (self._pair_codes < 0)).sum()),
            }
        )
        sample_counts = (self._cell_counts >= self._min_cells).sum(axis=1)
        rare_views = [name for name in self._omitted_views if name != PROPORTIONS_VIEW]
        rare_views += [name for name, count in zip(self._type_names, sample_counts, strict=True) if not count]
        if rare_views and self._requested_views is None:
            phrases.append(
                f"no view of {format_list(sorted(rare_views), _MAX_LISTED_NAMES)}, for which fewer than "
                f"{self._min_view_samples} samples have {self._min_cells} cells"
            )
        if self.training is not None and (new_types := sorted({*self._type_names} - {*self.training.cell_types})):
            phrases.append(f"the model does not know the cell types {format_list(new_types, _MAX_LISTED_NAMES)}")
        return Note(f"data: {'; '.join(phrases)}.", "reading")


def _get_assay_type(pseudobulk: Pseudobulk) -> str:
    if pseudobulk.statistic == "sum":
        return "counts"
    return "intensity" if np.fmax.reduce(pseudobulk.values, axis=None, initial=0) > _MAX_LOG_VALUE else "none"

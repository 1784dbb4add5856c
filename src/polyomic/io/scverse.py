"""Reading AnnData and MuData files, and writing an exploration's results to a MuData object."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import pandas as pd
import scipy

from polyomic.data.sample_ids import match_sample_ids, parse_sample_ids
from polyomic.data.source import collect_observations
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.containers.base import DEFAULT_VIEW_NAME, Container, build_view, find_genes, select_layer
from polyomic.io.optional import require_dependency
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView, check_matrix_size


class Matrix(NamedTuple):
    """`X`, a layer or `raw.X` of an AnnData."""

    #: Of shape (n_obs, n_features): dense or sparse, and in memory or on disk. A slice of it is in memory.
    values: Any
    #: The `var` of its columns.
    features: pd.DataFrame


def open_scverse_file(path: Path, _context: ReadContext) -> Container:
    """Return a view for each modality, and `obs` as the sample table. An h5ad file has one view, named "X"."""
    with open_scverse_data(path) as data:
        names = list(get_modalities(data))
        observations = collect_observations(data)
    return Container(
        path=path,
        view_readers={name: partial(_read_modality, path, name) for name in names},
        sample_table=observations.reset_index(names=observations.index.name or "obs_names", allow_duplicates=True),
    )


@contextmanager
def open_scverse_data(path: Path) -> Generator[Any]:
    """Yield the file's content with the attributes of an AnnData or MuData, and with every matrix still on disk.

    The libraries' backed mode would load the layers, embeddings and neighbour graphs.
    """
    with require_dependency("anndata", "anndata", path) as anndata:
        import h5py

        def open_matrix(element: Any) -> Any:
            return anndata.io.sparse_dataset(element) if isinstance(element, h5py.Group) else element

        def open_anndata(group: Any) -> SimpleNamespace:
            return SimpleNamespace(
                **{name: anndata.io.read_elem(group[name]) for name in ("obs", "var") if name in group},
                X=open_matrix(group.get("X")),
                layers={name: open_matrix(layer) for name, layer in group.get("layers", {}).items()},
                raw=open_anndata(group["raw"]) if "raw/X" in group else None,
            )

        with h5py.File(path) as file:
            if "mod" in file:
                names = file["mod"].attrs.get("mod-order", list(file["mod"]))
                modalities = {name: open_anndata(file["mod"][name]) for name in names}
                yield SimpleNamespace(obs=anndata.io.read_elem(file["obs"]), mod=modalities)
            elif isinstance(file["obs"], h5py.Group):
                yield open_anndata(file)
            else:  # the format before anndata 0.7, which has no encodings to read elements by
                yield anndata.read_h5ad(path)


def get_modalities(data: Any) -> Mapping[str, Any]:
    """Return the modalities of a MuData, or an AnnData as the only one."""
    return data.mod if hasattr(data, "mod") else {DEFAULT_VIEW_NAME: data}


def list_matrices(adata: Any) -> dict[str, Matrix]:
    """Return those of "X", the layers and "raw" that `adata` has, by name."""
    layers = {"X": adata.X} | {name: adata.layers[name] for name in adata.layers if name is not None}
    matrices = {name: Matrix(values, adata.var) for name, values in layers.items() if values is not None}
    if adata.raw is not None:
        matrices.setdefault("raw", Matrix(adata.raw.X, adata.raw.var))
    return matrices


def _read_modality(path: Path, name: str, context: ReadContext) -> ParsedView:
    """Return the requested layer, or else `X`, or else the only layer."""
    with open_scverse_data(path) as data:
        adata = get_modalities(data)[name]
        matrices = list_matrices(adata)
        layer = select_layer(matrices, "X", str(path), context)
        matrix, features = matrices.pop(layer)
        check_matrix_size(str(path), *matrix.shape)
        values = matrix[:]
    values = values.toarray() if scipy.sparse.issparse(values) else values
    if layer != "X":
        notes = [f"layer {layer!r}"]
    else:
        notes = [f"X, and not the layers {format_list(matrices)}"] if matrices else []
    frame = pd.DataFrame(values, adata.obs.index, features.index, copy=False)
    return build_view(frame, context, notes, genes=find_genes(features))


def write_to_mudata(
    mudata: Any, factors: pd.DataFrame, loadings: pd.DataFrame, variance: pd.DataFrame, subtypes: pd.Series
) -> None:
    """Store an exploration in `mudata`, under the keys that muon uses for MOFA. Samples and features match by name.

    Parameters
    ----------
    mudata : MuData
        Modified in place.
    factors : DataFrame of shape (n_samples, n_factors)
    loadings : DataFrame of shape (n_features, n_factors)
        Indexed by view and feature.
    variance : DataFrame of shape (n_views, n_factors)
        The fractions of variance explained, which are stored as percentages.
    subtypes : Series of shape (n_samples,)
    """
    if not hasattr(mudata, "mod"):
        raise InputError(
            f"This {type(mudata).__name__} is no MuData. Give the MuData from which the cohort was built.",
            code="invalid_input",
        )
    rows = match_sample_ids(parse_sample_ids(mudata.obs_names, "the MuData"), factors.index)
    if (rows < 0).all():
        raise InputError(
            f"The MuData has none of the samples ({format_list(factors.index, 3)}). "
            "Give the MuData from which the cohort was built.",
            code="id_mismatch",
        )
    features = pd.DataFrame(index=range(mudata.n_vars), columns=["view", "feature"], dtype=object)
    for view, adata in mudata.mod.items():
        var_numbers = mudata.varmap[view].ravel()  # 1-based, with 0 for the features of other views
        is_in_view = var_numbers > 0
        features.loc[is_in_view, "view"] = view
        features.loc[is_in_view, "feature"] = adata.var_names[var_numbers[is_in_view] - 1].map(str)
    mudata.obsm["X_mofa"] = factors.reset_index(drop=True).reindex(rows).to_numpy()
    mudata.varm["LFs"] = loadings.reindex(pd.MultiIndex.from_frame(features), fill_value=0).to_numpy()
    mudata.uns["mofa"] = {"variance": dict(zip(variance.index, 100 * variance.to_numpy(), strict=True))}
    mudata.obs["polyomic_subtype"] = pd.Categorical(subtypes.reset_index(drop=True).reindex(rows))

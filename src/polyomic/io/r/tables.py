"""Converting R's vectors, data frames and matrices to pandas."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from polyomic.data.columns import to_text
from polyomic.exceptions import InputError
from polyomic.io.parsed_view import check_matrix_size
from polyomic.io.r.values import NULL, RValue
from polyomic.io.sheets.value_labels import apply_value_labels

#: The Matrix package's general matrices: double, logical or pattern; by column, by row, as triplets or dense.
_MATRIX_CLASS_PATTERN = re.compile("[dln]g[CRTe]Matrix")
_SECONDS_PER_DAY = 86_400


def is_data_frame(value: RValue) -> bool:
    """Return whether `value` is a data frame, such as a tibble, or S4Vectors' `DataFrame`."""
    return bool(value.get_attribute("nrows") if value.type == "S4" else value.get_attribute("row.names"))


def is_numeric_matrix(value: RValue) -> bool:
    value = _unwrap_delayed_array(value)
    is_dense = value.is_numeric and len(value.get_attribute("dim").to_array()) == 2 and "factor" not in value.classes
    return is_dense or bool(_MATRIX_CLASS_PATTERN.fullmatch(value.class_name))


def is_table(value: RValue) -> bool:
    has_two_dimensions = value.is_atomic and len(value.get_attribute("dim").to_array()) == 2
    return has_two_dimensions or is_data_frame(value) or is_numeric_matrix(value)


def convert_table(value: RValue, source_name: str) -> pd.DataFrame:
    """Convert a data frame or a matrix. An axis without names gets a `RangeIndex`, and NULL is an empty table."""
    if is_numeric_matrix(value):
        return convert_numeric_matrix(value, source_name)
    if not is_data_frame(value):
        shape = value.get_attribute("dim").to_array().tolist() or (0, 0)
        cells = np.asarray(convert_vector(value), dtype=object).reshape(shape, order="F")
        return pd.DataFrame(cells, *_get_dimnames(value.get_attribute("dimnames")))
    index = _get_row_index(value)
    columns = [column for name, element in value.items for column in _iter_columns(name, element, len(index))]
    table = pd.DataFrame(dict(enumerate(cells for _, cells in columns)), pd.RangeIndex(len(index)))
    return table.set_axis(index).set_axis(pd.Index([name for name, _ in columns], dtype=object), axis=1)


def convert_numeric_matrix(value: RValue, source_name: str) -> pd.DataFrame:
    """Convert a dense or sparse matrix, or a numeric data frame, with NaN for NA. Anything else is "unsupported"."""
    value = _unwrap_delayed_array(value)
    if is_data_frame(value) and all(column.is_numeric and not column.classes for _, column in value.items):
        return convert_table(value, source_name).astype(float)
    if not is_numeric_matrix(value):
        raise InputError(
            f"{source_name} is of R's class {value.class_name!r}, and no numeric matrix in memory. "
            "In R, convert it to one, as with as.matrix or RaggedExperiment's qreduceAssay, and save it again.",
            code="unsupported",
        )
    if value.is_numeric:
        shape, dimnames = value.get_attribute("dim"), value.get_attribute("dimnames")
    else:
        shape, dimnames = value.get_attribute("Dim"), value.get_attribute("Dimnames")
    n_rows, n_columns = shape.to_array().tolist()
    check_matrix_size(source_name, n_rows, n_columns)
    if value.is_numeric or value.class_name.endswith("geMatrix"):
        entries = value if value.is_numeric else value.get_attribute("x")
        values = _to_floats(entries).reshape((n_rows, n_columns), order="F")
    else:
        values = _densify(value, n_rows, n_columns)
    return pd.DataFrame(values, *_get_dimnames(dimnames), copy=False)


def convert_vector(value: RValue) -> pd.Series:
    """Convert a vector, keeping the types of factors, dates, times, integers and logicals, and their NA."""
    if value.class_name == "Rle":
        run_values = convert_vector(value.get_attribute("values"))
        return run_values.repeat(value.get_attribute("lengths").to_array().tolist()).reset_index(drop=True)
    if not value.is_atomic:
        cells = (convert_vector(element).dropna() for _, element in value.items)
        return pd.Series(["; ".join(map(to_text, cell)) or None for cell in cells], dtype=object)
    array = value.to_array()
    if "factor" in value.classes:
        return _convert_factor(value)
    if "Date" in value.classes:
        return pd.Series(pd.to_datetime(np.floor(_to_floats(value)) * _SECONDS_PER_DAY, unit="s", errors="coerce"))
    if "POSIXct" in value.classes:
        times = pd.to_datetime(np.round(_to_floats(value)), unit="s", utc=True, errors="coerce")
        time_zone, *_ = [*value.get_attribute("tzone").to_strings(), ""]
        return pd.Series(times.tz_convert(time_zone or "UTC").tz_localize(None))
    if "haven_labelled" in value.classes and (labels := value.get_attribute("labels")):
        label_by_code = dict(zip(labels.to_array().tolist(), labels.get_attribute("names").to_strings(), strict=True))
        return apply_value_labels(pd.Series(_to_floats(value) if value.is_numeric else array), label_by_code)
    if "integer64" in value.classes:  # bit64 stores integers in the bits of doubles, with the minimum as NA
        integers = array.view(np.int64)
        return pd.Series(pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min))
    if value.type in ("STR", "REAL"):
        return pd.Series(array, dtype=object) if value.type == "STR" else pd.Series(_to_floats(value))
    array_class = pd.arrays.IntegerArray if value.type == "INT" else pd.arrays.BooleanArray
    return pd.Series(array_class(np.ma.getdata(array), np.ma.getmaskarray(array)))


def make_name_index(names: RValue) -> pd.Index | None:
    """Return a vector of names as an index of text, or None for NULL."""
    return pd.Index(names.to_strings(), dtype=object) if names else None


def has_names(labels: pd.Index) -> bool:
    """Return whether an axis of a converted table had names in R."""
    return not isinstance(labels, pd.RangeIndex)


def _iter_columns(name: str, value: RValue, n_rows: int) -> Iterator[tuple[str, pd.Series]]:
    """Yield a data frame's column. A nested table, such as `Surv`, yields NAME.COLUMN as `as.data.frame` does."""
    if is_table(value):
        table = convert_table(value, f"The column {name!r}").reset_index(drop=True)
        for label, cells in table.items():
            yield name if table.shape[1] == 1 and not is_data_frame(value) else f"{name}.{label}", cells
        return
    cells = convert_vector(value)
    # A column of another class keeps its name, and its constant text says why it cannot be used.
    is_converted = len(cells) == n_rows and "POSIXlt" not in value.classes
    yield name, cells if is_converted else pd.Series([f"<{value.class_name}>"] * n_rows, dtype=object)


def _get_row_index(frame: RValue) -> pd.Index:
    if frame.type == "S4":
        names = make_name_index(frame.get_attribute("rownames"))
        return pd.RangeIndex(int(frame.get_attribute("nrows").to_array()[0])) if names is None else names
    row_names = frame.get_attribute("row.names")
    if row_names.is_numeric:
        numbers = row_names.to_array()
        if np.ma.is_masked(numbers):  # R stores automatic row names as c(NA, -n_rows)
            return pd.RangeIndex(abs(int(numbers[1])))
        if np.array_equal(numbers, np.arange(1, len(numbers) + 1)):
            return pd.RangeIndex(len(numbers))
    return pd.Index(row_names.to_strings(), dtype=object)


def _get_dimnames(dimnames: RValue) -> tuple[pd.Index | None, pd.Index | None]:
    row_names, column_names = [names for _, names in dimnames.items] or (NULL, NULL)
    return make_name_index(row_names), make_name_index(column_names)


def _convert_factor(value: RValue) -> pd.Series:
    # The codes are mapped again, since the levels may include NA.
    level_codes, levels = pd.factorize(value.get_attribute("levels").to_array())
    codes = np.append(-1, level_codes)[np.ma.filled(value.to_array(), 0).astype(int)]
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object), "ordered" in value.classes))


def _to_floats(value: RValue) -> np.ndarray:
    """Return a numeric vector as float64. NA becomes a quiet NaN, since NumPy warns on R's signalling one."""
    array = value.to_array()
    if array.dtype.kind != "f":
        return np.ma.filled(array.astype(float), np.nan)
    array[np.isnan(array)] = np.nan
    return array


def _densify(matrix: RValue, n_rows: int, n_columns: int) -> np.ndarray:
    """Return a sparse matrix as float32. Repeated triplets are summed, as the Matrix package defines."""
    from scipy import sparse

    rows, columns, pointers = (matrix.get_attribute(name).to_array() for name in "ijp")
    stored_entries = matrix.get_attribute("x")
    entries = _to_floats(stored_entries) if stored_entries else np.ones(max(len(rows), len(columns)))
    storage = matrix.class_name[2]
    if storage == "C":
        columns = np.repeat(np.arange(n_columns), np.diff(pointers))
    elif storage == "R":
        rows = np.repeat(np.arange(n_rows), np.diff(pointers))
    return sparse.coo_array((entries.astype(np.float32), (rows, columns)), shape=(n_rows, n_columns)).toarray()


def _unwrap_delayed_array(value: RValue) -> RValue:
    """Return the seed of a `DelayedArray` if it is a matrix, without pending operations or a file behind it."""
    seed = value.get_attribute("seed")
    return seed if seed.is_numeric or _MATRIX_CLASS_PATTERN.fullmatch(seed.class_name) else value

"""Selection of the rows of a result table that a plot function draws."""

import pandas as pd

from polyomic.exceptions import make_unknown_name_error
from polyomic.findings.study import index_by_model_name


def select_rows(table: pd.DataFrame, column: str, value: object = None) -> pd.DataFrame:
    """Return the rows in which `column` equals `value` as text, by default the column's first value.

    The column "model" is the index of `table`.
    """
    values = (table.index if column == "model" else table[column]).astype(str)
    value = next(iter(values), None) if value is None else str(value)
    if not (values == value).any():
        raise make_unknown_name_error(f"There is nothing to plot for the {column}", value, values.unique())
    return table[values == value]


def select_model_rows(table: pd.DataFrame, model: str | None) -> pd.DataFrame:
    """Return the rows of `model`, by default the first, indexed by its name."""
    return select_rows(index_by_model_name(table), "model", model)


def select_marker_rows(table: pd.DataFrame, feature: str | None, view: str | None) -> pd.DataFrame:
    """Return the rows of `feature`, by default the first. `view` is needed only if several views have that name."""
    if view is not None:
        table = select_rows(table, "view", view)
    return select_rows(select_rows(table, "feature", feature), "view")


def split_curves(points: pd.DataFrame, *, sort: bool = True) -> dict[str, pd.DataFrame]:
    """Return the points of each curve, by the curve's name."""
    return {str(name): curve for name, curve in points.groupby("curve", sort=sort)}

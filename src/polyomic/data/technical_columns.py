"""The columns of the sample table that are known to be technical. The outcome plays no part in finding them."""

import re
from typing import Literal

from pandas.api.types import is_numeric_dtype

from polyomic.data.cohort import Cohort
from polyomic.data.column_names import is_batch_header, is_life_event_header
from polyomic.data.covariates import parse_categories
from polyomic.data.quantities import is_date_column
from polyomic.data.roles import is_none_keyword

#: Who made a choice: the user, the format of a view's file, or inference from names and values.
type ChoiceSource = Literal["user", "format", "inferred"]
#: Text that is no plain number and has a digit, or that ends as "Plate A" does. Every fit screens all columns, and
#: this spares most of them the cost of parsing.
_DATE_OR_LABEL_PATTERN = re.compile(r"(?![-+]?\d*[.,]?\d*(e[-+]?\d+)?$).*(\d|[\W_][A-Z]\W*$)")


def find_technical_columns(cohort: Cohort) -> dict[str, ChoiceSource]:
    """Return the names of the technical columns, each with the source of that role.

    Columns in `roles.confounders` replace all others, and "none" among them leaves out those that files record too.
    """
    roles = cohort.roles
    stated: dict[str, ChoiceSource] = {name: "user" for name in roles.confounders if not is_none_keyword(name)}
    if len(stated) < len(roles.confounders):
        return stated
    excluded = {name.casefold() for name in (*roles.traits, *stated, roles.treatment or "")}
    detected: dict[str, ChoiceSource] = {}
    for name in cohort.list_metadata_columns():
        if name.casefold() in excluded:
            continue
        if name in cohort.recorded_columns:
            detected[name] = "format"
        elif not stated and roles.is_batch(name):
            detected[name] = "user"
        elif not stated and is_technical_column(cohort, name):
            detected[name] = "inferred"
    return stated | detected


def is_technical_column(cohort: Cohort, name: str) -> bool:
    """Return whether the column has a technical header, labels such as "Batch 2", or dates of handling."""
    if is_batch_header(name):
        return True
    column = cohort.get_column(name)
    if is_numeric_dtype(column) or not any(_DATE_OR_LABEL_PATTERN.match(str(value)) for value in column.unique()):
        return False
    if is_date_column(column):
        return not is_life_event_header(name)
    prefixes = (
        parse_categories(column).dropna().drop_duplicates().str.replace(r"[\W_]*\d+$|[\W_][A-Z]$", "", regex=True)
    )
    return prefixes.nunique() == 1 and len(prefixes) > 1 and is_batch_header(prefixes.iloc[0])

"""Parsing and validating clinical covariates, as numbers or categories."""

import pandas as pd

from polyomic.data.column_names import is_categorical_header
from polyomic.data.columns import is_numeric_column, parse_labels
from polyomic.data.identifiers import MIN_CELL_SIZE
from polyomic.data.quantities import is_date_column, is_quantity_column, parse_quantities
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.messages import Setting
from polyomic.notes import Note

#: Bounds the width of the design matrix, in which each level is an indicator column.
MAX_COVARIATE_LEVELS = 200
#: A heuristic: up to this many distinct integers may be category codes, which the note then points out.
_MAX_CODED_LEVELS = 10
#: Missing values are imputed by the mean, so below this the covariate is a constant for four samples in five.
_MIN_RECORDED_FRACTION = 0.2


def read_covariate(name: str, column: pd.Series, *, categorical: bool) -> tuple[pd.Series, Note]:
    """Return the covariate `name` as floats or labels, and a note on how it was parsed.

    `categorical` forces numbers to be read as category codes.
    """
    hint = t""
    is_categorical = categorical or not is_quantity_column(column) or _has_category_codes(name, column)
    if is_categorical:
        values = parse_categories(column)
        if values.nunique() > MAX_COVARIATE_LEVELS:
            raise InputError(
                t"There are {values.nunique():,} categories in {column.name}; the limit for a covariate "
                t"is {MAX_COVARIATE_LEVELS}. Merge some, or remove the column from {Setting('covariates')}.",
                code="limit_exceeded",
            )
        summary = public_summary = f"categories ({format_list(sorted(values.dropna().unique()))})"
    else:
        values = parse_quantities(column)
        public_summary = "dates, in years" if is_date_column(column) else "numbers"
        # The minimum and the maximum are each one patient's value.
        summary = f"{public_summary} from {values.min():g} to {values.max():g}"
        if 2 < values.nunique() <= _MAX_CODED_LEVELS and _is_integer_valued(values):
            hint = t" (if they are codes, give {Setting('categorical', [name])})"
    if not values.count():
        summary = public_summary = "empty"
    missing_codes = sorted(parse_labels(column)[values.isna()].dropna().unique())
    if missing_codes:
        hint += t"; {format_list(missing_codes)} taken as missing"
    n_missing = len(values) - values.count()
    imputation = public_imputation = ""
    if n_missing:
        imputation = public_imputation = f"; {format_count(n_missing, 'missing value')} imputed with the training mean"
        if n_missing < MIN_CELL_SIZE:
            public_imputation = f"; under {MIN_CELL_SIZE} missing values imputed with the training mean"
    return values, Note(
        t"{name}: read as {summary}{hint}{imputation}.",
        "covariate",
        public_text=t"{name}: read as {public_summary}{hint}{public_imputation}.",
        anonymous_text=f"{name}: read as categories." if is_categorical and values.count() else None,
        column=name,
    )


def parse_categories(column: pd.Series) -> pd.Series:
    """Return `column` as labels, in which 1.0 becomes 1, and missing-value codes such as -999 become None."""
    labels = parse_labels(column).str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
    return labels.where(labels.notna() & ~labels.str.fullmatch("-9{3,5}", na=False), None)


def list_sparse_covariates(covariates: pd.DataFrame) -> list[str]:
    """Return the covariates that are recorded in too few samples for any claim that the omics add to them."""
    return covariates.columns[covariates.notna().mean() < _MIN_RECORDED_FRACTION].tolist()


def check_covariates(covariates: pd.DataFrame) -> None:
    """Raise an `InputError` for a covariate that is nearly empty, or that has a different label in most samples."""
    sparse_names = list_sparse_covariates(covariates)
    if sparse_names:
        name = sparse_names[0]
        raise InputError(
            t"The covariate {name} has a value in {covariates[name].count()} of {len(covariates)} samples, too few to "
            t"adjust for. Complete the column, or remove it from {Setting('covariates')}.",
            code="insufficient_data",
        )
    for name, column in covariates.select_dtypes(exclude="number").items():
        if column.nunique() > max(2 * _MAX_CODED_LEVELS, column.count() / 2):
            raise InputError(
                t"The covariate {name} has {column.nunique()} categories in {column.count()} samples "
                t"({format_list(column.dropna().unique(), 3)}). Write plain numbers, merge categories, or remove it "
                t"from {Setting('covariates')}.",
                code="invalid_input",
            )


def _has_category_codes(name: str, column: pd.Series) -> bool:
    return is_categorical_header(name) and is_numeric_column(column) and _is_integer_valued(parse_quantities(column))


def _is_integer_valued(numbers: pd.Series) -> bool:
    return bool((numbers.dropna() % 1 == 0).all())

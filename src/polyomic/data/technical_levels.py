"""The levels of technical columns, as models and scores use them. The outcome plays no part in encoding them."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from polyomic.data.cohort import Cohort
from polyomic.data.covariates import parse_categories
from polyomic.data.quantities import is_quantity_column, parse_quantities
from polyomic.data.technical_columns import find_technical_columns
from polyomic.exceptions import InputError

#: Numbers or dates with fewer samples for each distinct value are a quantity, and otherwise the labels of batches.
_MIN_SAMPLES_PER_LABEL = 3
#: A quantity is cut into quantile bins. Ten bins leave 1% of the variance of a linear trend within them, and smaller
#: bins would estimate their effects poorly.
_MAX_BINS = 10
_MIN_SAMPLES_PER_BIN = 10


def list_nuisance_columns(cohort: Cohort) -> list[str]:
    """Return the sorted technical columns that a predictor must do without, which are those that are no covariate."""
    covariates = {name.casefold() for name in cohort.roles.covariates}
    return sorted(name for name in find_technical_columns(cohort) if name.casefold() not in covariates)


def encode_technical_levels(cohort: Cohort, names: Iterable[str]) -> dict[str, np.ndarray]:
    """Return each sample's level, as an integer code from 0, for each of the columns `names`.

    Missing values form one level.
    """
    return {name: np.unique(_assign_levels(cohort.get_column(name)), return_inverse=True)[1] for name in names}


def _assign_levels(column: pd.Series) -> np.ndarray:
    labels = parse_categories(column)
    if labels.nunique() > labels.count() / _MIN_SAMPLES_PER_LABEL and is_quantity_column(column):
        with suppress(InputError):  # a column that cannot be parsed holds labels
            quantities = parse_quantities(column)
            n_bins = np.clip(quantities.count() // _MIN_SAMPLES_PER_BIN, 2, _MAX_BINS)
            return np.ceil(quantities.rank(pct=True).fillna(0) * n_bins).to_numpy(int)
    return pd.factorize(labels, sort=True)[0]

"""Values that a file marks as not detected, which differ from zeros and from values that were not measured.

Readers and input tables hold them as `UNDETECTED`. A `View` holds NaN in their place, and marks them in its
`undetected_mask`, so that a detection limit is only ever learned from training samples.
"""

import numpy as np
import pandas as pd

#: The logarithm of zero, which R and NumPy already write for an abundance of 0.
UNDETECTED = -np.inf


def extract_undetected_mask(values: np.ndarray) -> np.ndarray | None:
    """Replace `UNDETECTED` in `values` by NaN in place, and return the mask of those entries, or None without any."""
    # The minimum reveals them without allocating a mask of the whole view.
    if np.fmin.reduce(values, axis=None, initial=0) != UNDETECTED:
        return None
    undetected_mask = values == UNDETECTED
    values[undetected_mask] = np.nan
    return undetected_mask


def average_replicates(table: pd.DataFrame, keys: np.ndarray | pd.Index) -> pd.DataFrame:
    """Average the detected values in the rows of `table` that have equal `keys`, in order of appearance.

    A mean is `UNDETECTED` if no replicate is detected and at least one is undetected.
    """
    is_undetected = table == UNDETECTED
    means = table.mask(is_undetected).groupby(keys, sort=False).mean()
    return means.mask(means.isna() & is_undetected.groupby(keys, sort=False).any(), UNDETECTED)

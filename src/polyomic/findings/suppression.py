"""Statistical disclosure control: primary and complementary suppression of small cells, and rounding."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from polyomic.data.identifiers import MIN_CELL_SIZE, MIN_GROUP_SIZE

SUPPRESSED = "suppressed"
PERCENTILES = {"p10": 0.1, "p25": 0.25, "median": 0.5, "p75": 0.75, "p90": 0.9}
#: With this many subjects, p10 and p90 depend on neither of the two most extreme values of their tail.
_MIN_SUBJECTS_FOR_DECILES = 21
ALL_SAMPLES = "all samples"
QUARTILES = "median (quartiles)"
TABLE_ONE_COLUMNS = ["characteristic", "level", "group", "value", "is_suppressed"]
#: The data check states these levels' totals.
_PUBLIC_LEVELS = ["missing", "measured"]
#: A level, a group, the text of its value, its number of samples and its number of subjects.
Cell = tuple[str, str, str, int, int]


def is_small_cell(n_subjects: ArrayLike) -> np.ndarray:
    """Return a mask of the counts that are above 0 but below `MIN_CELL_SIZE`."""
    counts = np.asarray(n_subjects)
    return (counts > 0) & (counts < MIN_CELL_SIZE)


def suppress_totals(totals: np.ndarray, is_small: np.ndarray, is_public: np.ndarray) -> np.ndarray:
    """Return a mask of the `totals` to hide, given that their sum is known.

    The totals in `is_public` are stated elsewhere, so they cannot protect another.
    """
    is_hidden = is_small.copy()
    for index in np.argsort(totals, kind="stable"):
        is_unknown = is_hidden & ~is_public
        is_protected = is_hidden.sum() > 1 and is_unknown.sum() != 1 and totals[is_hidden].sum() >= MIN_CELL_SIZE
        if not is_hidden.any() or is_protected:
            break
        is_hidden[index] |= totals[index] > 0
    return is_hidden


def suppress_cells(counts: np.ndarray, is_small: np.ndarray, has_hidden_total: np.ndarray) -> np.ndarray:
    """Return a mask of the `counts`, levels × groups, to hide, given the sums of the columns and of most rows.

    The mask is a block of at least 2 × 2 whose margins reach `MIN_CELL_SIZE` where the table allows. Each cell's
    Fréchet bounds then span several values. A row in `has_hidden_total` is hidden whole.
    """
    rows = is_small.any(axis=1) | has_hidden_total
    columns = is_small.any(axis=0) | has_hidden_total.any()
    if not rows.any():
        return np.zeros(counts.shape, dtype=bool)
    while _extend_block(counts, rows, columns) | _extend_block(counts.T, columns, rows):
        pass
    return np.outer(rows, columns)


def _extend_block(counts: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> bool:
    """Add the smallest helpful row to the mask `rows`, if a column of the block needs it. Return whether it did."""
    block_sums = counts[rows].sum(axis=0)
    is_short = columns & (block_sums < np.minimum(MIN_CELL_SIZE, counts.sum(axis=0)))
    if rows.sum() > 1 and not is_short.any():
        return False
    candidates = np.flatnonzero(~rows & counts[:, is_short if is_short.any() else slice(None)].any(axis=1))
    if len(candidates):
        rows[candidates[counts[candidates].sum(axis=1).argmin()]] = True
    return bool(len(candidates))


def suppress_summaries(summaries: pd.DataFrame) -> pd.DataFrame:
    """Return `summaries` without the statistics that rest on few subjects, as given in the column `n_subjects`."""
    table = summaries.copy()
    n_subjects = table["n_subjects"]
    n_nonzero = (n_subjects * table["not_zero"]).round()
    # Of a feature that is 0 in all but a few subjects, any other percentile is interpolated from their values.
    is_sparse = (n_nonzero < MIN_CELL_SIZE).to_numpy()[:, None] & (table[list(PERCENTILES)] != 0)
    table[list(PERCENTILES)] = table[list(PERCENTILES)].mask(is_sparse)
    table.loc[n_subjects < _MIN_SUBJECTS_FOR_DECILES, ["p10", "p90"]] = np.nan
    table.loc[is_small_cell(n_nonzero) | is_small_cell(n_subjects - n_nonzero), "not_zero"] = np.nan
    table.loc[n_subjects < MIN_GROUP_SIZE, ["not_zero", *PERCENTILES]] = np.nan
    return table


def round_percentiles(summaries: pd.DataFrame) -> pd.DataFrame:
    """Round each row's percentiles to the largest power of ten within an eighth of their range.

    A percentile can fall on one sample. Rounded, it stands for an interval, which a box plot cannot resolve anyway.
    """
    percentiles = summaries[list(PERCENTILES)].astype(float)
    spread = percentiles.max(axis=1) - percentiles.min(axis=1)
    step = 10 ** np.floor(np.log10(spread.where(spread > 0) / 8))
    rounded = percentiles.div(step, axis=0).round().mul(step, axis=0) + 0.0
    # Equal neighbouring percentiles are a value that many samples share, such as a detection limit.
    is_tied = (percentiles.diff(axis=1) == 0) | (percentiles.diff(-1, axis=1) == 0)
    rounded = rounded.where(rounded.notna() & ~is_tied, percentiles).cummax(axis=1)
    return summaries.assign(**{name: rounded[name].to_numpy() for name in PERCENTILES})


def suppress_characteristic(name: str, cells: list[Cell]) -> pd.DataFrame:
    """Return one characteristic's rows, with `SUPPRESSED` for the small cells and those that would reveal them.

    The levels partition each group. The level "" stands for the samples that no row shows.
    """
    table = pd.DataFrame(cells, columns=["level", "group", "value", "n_samples", "n_subjects"])
    table = table.set_index(["level", "group"])
    counts, n_subjects = table["n_samples"].unstack(sort=False), table["n_subjects"].unstack(sort=False)
    is_hidden = pd.DataFrame(is_small_cell(n_subjects), index=n_subjects.index, columns=n_subjects.columns)
    has_hidden_total = suppress_totals(
        counts[ALL_SAMPLES].to_numpy(), is_hidden[ALL_SAMPLES].to_numpy(), counts.index.isin(_PUBLIC_LEVELS)
    )
    groups = counts.columns.drop(ALL_SAMPLES)
    # In a group of few subjects, even a count of all or none describes each of them.
    is_in_small_group = is_small_cell(n_subjects[groups].sum()) & (counts[groups].to_numpy() > 0)
    is_small = is_hidden[groups].to_numpy() | is_in_small_group
    is_hidden[groups] = suppress_cells(counts[groups].to_numpy(), is_small, has_hidden_total)
    is_hidden[ALL_SAMPLES] = has_hidden_total
    if QUARTILES in counts.index:
        is_hidden.loc[QUARTILES] = n_subjects.T[QUARTILES].between(1, MIN_GROUP_SIZE - 1)
    table["is_suppressed"] = is_hidden.stack().astype(bool)
    table["value"] = table["value"].mask(table["is_suppressed"], SUPPRESSED)
    return table.reset_index().query("level != ''").assign(characteristic=name)[TABLE_ONE_COLUMNS]

"""Summaries of the tables `contrasts` and `markers`, which the report and the figures share."""

import re

import numpy as np
import pandas as pd

from polyomic.stats.multitest import MAX_Q_VALUE

#: A view without markers gets a volcano plot only if it has this many features.
_MIN_VOLCANO_FEATURES = 5
_RATIO_UNIT_PATTERN = re.compile(r"(?!difference)(fold change|(\w+ ){0,2}ratio\b)")


def is_ratio_unit(unit: str) -> bool:
    """Return whether a `change_unit` is multiplicative, so that 1 means no change."""
    return _RATIO_UNIT_PATTERN.match(unit) is not None


def summarise_contrasts(contrasts: pd.DataFrame) -> pd.DataFrame:
    """Return `n_tested`, `n_significant`, `n_higher`, `n_lower` and `is_interaction`, indexed by contrast.

    A significant feature without an estimate counts as neither higher nor lower.
    """
    units = contrasts["change_unit"]
    null_changes = units.isin([unit for unit in units.dropna().unique() if is_ratio_unit(unit)]).astype(float)
    is_significant = contrasts["q_value"] < MAX_Q_VALUE
    indicators = {
        "n_tested": True,
        "n_significant": is_significant,
        "n_higher": is_significant & (contrasts["change"] > null_changes),
        "n_lower": is_significant & (contrasts["change"] < null_changes),
    }
    summary = pd.DataFrame(indicators).groupby(contrasts["contrast"], sort=False).sum()
    # An interaction is named after the contrast that it compares between levels.
    prefixes = tuple(f"{name}: " for name in summary.index)
    return summary.assign(is_interaction=np.array([name.startswith(prefixes) for name in summary.index], dtype=bool))


def drop_sole_main_contrast(summary: pd.DataFrame) -> pd.DataFrame:
    """Return `summary` without the outcome's contrast if it has only one, which is then the test of the markers."""
    return summary[summary["is_interaction"]] if (~summary["is_interaction"]).sum() == 1 else summary


def rank_volcano_panels(tests: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """Return each `view`, `change_unit` and `keys` of `tests` to plot, by decreasing number of markers."""
    counts = tests.groupby(["view", "change_unit", *keys])["is_marker"].agg(["sum", "size"])
    counts = counts[(counts["sum"] > 0) | (counts["size"] >= _MIN_VOLCANO_FEATURES)]
    return counts.sort_values(["sum", "size"], ascending=False).index.to_frame(index=False)


def select_top_rows(table: pd.DataFrame, max_rows: int) -> pd.DataFrame:
    """Return up to `max_rows` of `table`, which is ordered by p-value within each `contrast`, from each in turn."""
    ranks = table.groupby("contrast", sort=False, dropna=False).cumcount()
    return table.iloc[np.argsort(ranks.to_numpy(), kind="stable")[:max_rows]]

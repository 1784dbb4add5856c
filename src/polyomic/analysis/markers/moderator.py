"""The column by which an effect may differ, and the interaction contrasts that it defines."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from polyomic.data.covariates import parse_categories
from polyomic.data.positive_class import choose_positive_class
from polyomic.data.quantities import is_quantity_column, parse_quantities
from polyomic.exceptions import InputError
from polyomic.formatting import format_count
from polyomic.messages import Setting
from polyomic.stats.contrasts import Contrast, list_pairwise_contrasts, list_primary_contrasts
from polyomic.stats.tasks import Task

#: A column with up to this many distinct numbers, such as visits or doses, has levels. One with more is a number.
_MAX_NUMERIC_LEVELS = 5
#: Bounds the size of the table, which has a row for each feature and contrast.
_MAX_INTERACTION_CONTRASTS = 60


@dataclass(frozen=True)
class InteractionContrast:
    """The difference in the contrast `base` between two levels, or its slope on a number."""

    name: str
    #: Completes "the feature is higher ...".
    phrase: str
    base: Contrast
    #: The indices of the two levels. For a number they are 1 and 0, which stand for its upper and lower half.
    level: int
    reference_level: int


@dataclass(frozen=True, eq=False)
class Moderator:
    """A column of the sample table, parsed. The arrays have an entry for each sample of the cohort."""

    name: str
    levels: list[str]
    #: The index in `levels`, or -1 for a missing value.
    codes: np.ndarray
    #: The values of a number, or None if the column has levels.
    numbers: np.ndarray | None
    contrasts: list[InteractionContrast]

    @classmethod
    def from_column(cls, column: pd.Series, task: Task) -> Moderator:
        """Parse `column`, and list its contrasts: each pair of classes, or the trend, by each pair of levels."""
        name = str(column.name)
        quantities = parse_quantities(column) if is_quantity_column(column) else None
        numbers = None
        if quantities is not None and quantities.nunique() > _MAX_NUMERIC_LEVELS:
            numbers = quantities.to_numpy(float)
            is_upper = numbers > min(quantities.median(), quantities[quantities < quantities.max()].max())
            levels, codes = ["lower half", "upper half"], np.where(np.isnan(numbers), -1, is_upper)
            comparisons = [(name, f"at high {name}", 1, 0)]
        else:
            labels = parse_categories(column)
            levels = _order_levels(labels, quantities)
            if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:  # such as a trial's arms
                levels = column.cat.codes.groupby(labels.to_numpy()).first().sort_values().index.tolist()
            codes = pd.Index(levels).get_indexer(pd.Index(labels))
            comparisons = [
                (f"{level} vs {reference}", f"with {level}", index, reference_index)
                for (reference_index, reference), (index, level) in combinations(enumerate(levels), 2)
            ]
        if not comparisons:
            raise InputError(
                t"{Setting('interaction', name)} needs a column with two or more values, but it has {len(levels)}.",
                code="insufficient_data",
                setting="interaction",
            )
        bases = list_pairwise_contrasts(task) or list_primary_contrasts(task)
        if len(bases) * len(comparisons) > _MAX_INTERACTION_CONTRASTS:
            raise InputError(
                t"{Setting('interaction', name)} has {format_count(len(levels), 'level')}, which give "
                t"{len(bases) * len(comparisons):,} contrasts; the limit is {_MAX_INTERACTION_CONTRASTS}. "
                t"Merge some levels or classes.",
                code="limit_exceeded",
                setting="interaction",
            )
        contrasts = [
            InteractionContrast(f"{base.name}: {label}", f"{base.phrase} {phrase}", base, level, reference_level)
            for base in bases
            for label, phrase, level, reference_level in comparisons
        ]
        return cls(name, levels, codes, numbers, contrasts)


def _order_levels(labels: pd.Series, quantities: pd.Series | None) -> list[str]:
    """Return the distinct `labels`, references first: by value, with a control first of two, or else by name."""
    if quantities is not None:
        return quantities.groupby(labels.to_numpy()).first().dropna().sort_values().index.tolist()
    levels = sorted(labels.dropna().unique())
    if len(levels) == 2 and choose_positive_class(np.array(levels))[0] == levels[0]:
        return levels[::-1]
    return levels

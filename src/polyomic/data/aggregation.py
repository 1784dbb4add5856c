"""The record of how cells were aggregated to samples, which a model keeps for the next cohort."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.messages import Setting


@dataclass(frozen=True, kw_only=True)
class CellAggregation:
    """The settings and inferred choices of an aggregation. All fields are JSON values, and none describes a sample."""

    #: The columns of `obs`.
    id: str
    cell_type: str
    #: The layout options that the user set, for "data" or by modality.
    layouts: dict[str, dict[str, Any]]
    min_cells: int
    #: By modality: the matrix that was read, and "sum" or "mean".
    layers: dict[str, str]
    statistics: dict[str, str]
    cell_types: list[str]
    #: The views that were left out because of the cohort's other samples.
    omitted_views: list[str]

    @classmethod
    def from_record(cls, record: Mapping[str, Any] | None) -> Self | None:
        """Return the aggregation in a model's metadata, or None if the model was not trained on cells."""
        return None if record is None else cls(**record)


def check_aggregation(
    aggregation: CellAggregation | None, training_record: Mapping[str, Any] | None, model_views: Collection[str]
) -> None:
    """Raise an `InputError` if `aggregation` gives a model other inputs than its `training_record` would."""
    training = CellAggregation.from_record(training_record)
    if aggregation is None or training is None:
        return
    if omitted_views := [view for view in aggregation.omitted_views if view in model_views]:
        difference = f"the views {format_list(omitted_views)} were left out"
    elif aggregation.min_cells != training.min_cells:
        difference = f"a view needs {aggregation.min_cells} cells, and not {training.min_cells}"
    elif any(training.statistics.get(name, value) != value for name, value in aggregation.statistics.items()):
        difference = "one cohort has sums and the other has means"
    else:
        return
    raise InputError(
        t"The cells were aggregated otherwise than in training: {difference}. Omit the layouts `min_cells` and "
        t"`value`, and in Python pass the model to `aggregate_cells` as {Setting('model')}.",
        code="model_mismatch",
    )

"""The preprocessing choices of a view, and whether the user, the file format or inference made each."""

from typing import Literal, NamedTuple

from polyomic.data.technical_columns import ChoiceSource
from polyomic.data.view import View
from polyomic.preprocessing.assay_detection import is_raw_counts


class PreprocessingChoice(NamedTuple):
    """The value that one parameter of a `Preprocessor` takes for one view."""

    view: str
    setting: Literal["kinds", "impute"]
    value: str
    source: ChoiceSource
    #: The next most plausible value. None unless `value` is inferred and the data admit another.
    alternative: str | None


def infer_size_factor_need(view: View, assay_type: str) -> tuple[bool | None, ChoiceSource]:
    """Return whether `view` needs size factors, or None if only the outcome can tell, and the source of that answer."""
    if "composition" in assay_type:
        return True, "format" if view.assay_type == assay_type else "inferred"
    if view.needs_size_factors is not None:
        return view.needs_size_factors, "format"
    if view.assay_type in ("counts", "intensity"):
        return True, "format"
    return (True if is_raw_counts(view, assay_type) else None), "inferred"

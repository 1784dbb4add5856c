"""Formatting and escaping of the text in figures."""

import re

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.text import Text

from polyomic.findings.contrasts import is_ratio_unit
from polyomic.findings.study import Findings
from polyomic.markup import escape_control_characters

ROC_AXIS_LABELS = {"xlabel": "1 − specificity", "ylabel": "Sensitivity"}
ALL_SAMPLES_LABEL = "all samples, not held out"
#: A longer name is a description, such as a peptide's sequence. The longest names of Reactome have about 150 letters.
_MAX_NAME_LENGTH = 160
#: In characters. A title or an axis label of this length fits a single column.
_LINE_LENGTH = 48
#: The standard wording of each step of a `change_unit`.
_STEP_WORDINGS = {
    " for one unit of the outcome": " per unit of the outcome",
    " for one unit": " per unit",
    " for one level step": " per level",
    " for a doubling": " per doubling",
    " for carriers": ", carriers vs non-carriers",
    "against": "vs",
}


def truncate_label(label: object, max_length: int = _MAX_NAME_LENGTH) -> str:
    """Return `label` as text with control characters escaped. Beyond `max_length` characters, its middle is cut."""
    text = escape_control_characters(str(label))
    n_kept = (max_length - 1) // 2
    return text if len(text) <= max_length else f"{text[:n_kept]}…{text[-n_kept:]}"


def wrap_label(label: object, line_length: int = _LINE_LENGTH) -> str:
    """Return `label` in lines of about `line_length` characters, which end at a separator.

    A longer word is only broken beyond one and a half times that length.
    """
    end = r"(?:$|\s|(?<=[-_/;|])|(?<=[.,:])(?!\d))"
    pattern = rf".{{1,{line_length}}}{end}|.{{1,{3 * line_length // 2}}}?{end}|.{{{line_length}}}"
    lines = (line for paragraph in str(label).splitlines() for line in re.findall(pattern, truncate_label(paragraph)))
    return "\n".join(line.strip() for line in lines)


def set_labels(ax: Axes, **labels: str) -> None:
    """Set the `title`, `xlabel` or `ylabel` of `ax`, wrapped to fit a single column."""
    for name, label in labels.items():
        getattr(ax, f"set_{name}")(wrap_label(label, 36 if name == "ylabel" else _LINE_LENGTH))


def capitalise(text: str) -> str:
    """Return `text` with its first letter in upper case, and the others unchanged."""
    return text[:1].upper() + text[1:]


def shorten_taxon_name(feature: str) -> str:
    """Return the last rank of a lineage such as "k__Bacteria|g__Blautia", and any other name unchanged."""
    return re.sub(r"^.*[;|]\s*(?=[a-z]__\w)", "", feature)


def format_marker_label(view: str, feature: str) -> str:
    return f"{shorten_taxon_name(feature)} ({view})"


def format_gene_set_labels(rows: pd.DataFrame) -> list[str]:
    """Return each row's `gene_set` with its `view`, which an earlier release may not have stored."""
    return [f"{row.gene_set} ({row.view})" if pd.notna(row.view) else str(row.gene_set) for row in rows.itertuples()]


def format_estimate(estimates: pd.DataFrame, name: str) -> str:
    """Format the `value` in the row `name`, with its interval from `low` to `high` if it has one."""
    value, low, high = estimates.loc[[name], ["value", "low", "high"]].to_numpy(float)[0]
    return f"{value:.2f}" + ("" if np.isnan(low + high) else f" (95% CI {low:.2f}–{high:.2f})")


def format_direction(study: Findings, direction: str) -> str:
    """Return a `direction` such as "higher in case", with a numeric outcome's name in place of "outcome"."""
    return direction.replace("at a high outcome", f"at high {study.settings['outcome']}")


def format_effect_axis_label(change_unit: str) -> str:
    """Return the label of an axis of changes in `change_unit`, on which ratios are log2."""
    label = change_unit
    for step, wording in _STEP_WORDINGS.items():
        label = label.replace(step, wording)
    if label.startswith("ratio of "):
        return label.replace("ratio of", "Difference in log2", 1)
    if is_ratio_unit(change_unit):
        return f"log2 {label}"
    if "log fold change" in label:  # of a view that was given as logarithms, whose base the data do not tell
        return f"{label if label.startswith('log') else capitalise(label)} (log base of the input)"
    return capitalise(label) + ("" if "difference in outcome" in label else " (input units)")


def format_attribution_axis_label(study: Findings) -> str:
    unit = study.presentation.attribution_unit or f"units of {study.settings['outcome']}"
    return f"Mean absolute attribution ({unit})"


def make_text_literal(ax: Axes) -> None:
    """Disable mathtext in the names on `ax`, since it may have been created or be saved outside `use_plot_style`."""
    for text in ax.findobj(Text):
        if "$" in text.get_text():
            text.set_parse_math(False)

"""The conclusions and the report of a new cohort under an exploration's subtypes or factors."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from polyomic.findings.exploration import MIN_FACTOR_CERTAINTY, Projected, format_column_name
from polyomic.findings.redaction import redact_note
from polyomic.findings.suppression import SUPPRESSED, is_small_cell, suppress_totals
from polyomic.formatting import format_count, join_words
from polyomic.report.cells import format_numbers
from polyomic.report.exploration import describe_factor_associations
from polyomic.report.pages import render_template, write_page
from polyomic.report.subtypes import (
    METHOD_NAMES,
    VERDICT_PHRASES,
    describe_subtype_associations,
    describe_subtype_survival,
    format_comparison_tables,
    format_hazard_ratios,
)
from polyomic.stats.multitest import MAX_Q_VALUE

#: An assignment with a lower probability is counted as uncertain. A convention: it is wrong once in five times.
_MIN_CERTAIN_PROBABILITY = 0.8
#: The topics of the notes that the first screen shows as warnings.
_WARNING_TOPICS = ("scale", "is_unusual", "recognition", "sampling design")


def format_projection_conclusions(projected: Projected) -> list[str]:
    """Return the conclusions that `Projection.answers` and the report give, a sentence or two each."""
    if projected.has_table("subtypes"):
        return [*_describe_assignment(projected), *_describe_overlap(projected), *_describe_comparisons(projected)]
    return [*_describe_factor_scores(projected), *_describe_overlap(projected), *_describe_factor_tests(projected)]


def write_projection_report(projected: Projected, directory: Path) -> None:
    """Write `report.html` and its figures into `directory`."""
    figures = []
    if projected.has_table("subtype_curves") or projected.has_table("associations"):
        from polyomic.report.exploration_figures import render_projection_figures  # matplotlib loads slowly

        figures = render_projection_figures(projected)
    tables = format_comparison_tables(projected)
    if projected.has_table("subtypes"):
        tables["subtypes"] = _format_size_table(projected)
        explored_ratios = pd.DataFrame(projected.about["subtypes"]["hazard_ratios"])
        if "hazard_ratios" in tables and len(explored_ratios):
            ratios = tables["hazard_ratios"]
            ratios["In the exploration"] = format_hazard_ratios(explored_ratios).reindex(ratios.index, fill_value="")
    page = render_template(
        "projection.html",
        figures=figures,
        findings=projected,
        settings=projected.settings,
        tables=tables,
        sentences=format_projection_conclusions(projected),
        warnings=[note.text for note in projected.notes if note.topic in _WARNING_TOPICS],
        notes=[redact_note(note).text for note in projected.notes],
    )
    write_page(page, figures, directory)


def _describe_assignment(projected: Projected) -> Iterator[str]:
    explored = projected.about["subtypes"]
    assignments = projected.tables["subtypes"]
    counts = _count_assignments(projected)
    text = f"Assigned {format_count(int(counts.sum()), 'sample')} to {len(counts)} subtypes"
    if not is_small_cell(counts).any():
        text += f": {join_words(f'{count:,} to subtype {subtype}' for subtype, count in counts.items())}"
    text += "."
    if n_uncertain := (assignments["probability"] < _MIN_CERTAIN_PROBABILITY).sum():
        text += f" For {n_uncertain:,} the probability is below {_MIN_CERTAIN_PROBABILITY:.0%}."
    if n_unassigned := assignments["subtype"].isna().sum():
        text += f" Unassigned, for lack of the model's views: {n_unassigned:,}."
    yield text
    text = (
        f"In cross-validation, the classifier agreed with the subtypes in {explored['agreement']:.0%} of the samples."
    )
    if projected.absent_views:
        agreements = join_words(
            f"{agreement:.0%} with {view} alone"
            for view, agreement in explored["agreement_by_view"].items()
            if view not in projected.absent_views
        )
        text += f" This cohort lacks {join_words(projected.absent_views)}: the agreement was {agreements}."
    yield text
    method = METHOD_NAMES[explored["method"]]
    yield f"In the exploration, by {method}, the subtypes were {VERDICT_PHRASES[explored['verdict']]}."
    if explored["technical_columns"]:
        columns = join_words(map(format_column_name, explored["technical_columns"]))
        yield f"They may be technical: there, some were explained best by {columns}."


def _describe_overlap(projected: Projected) -> Iterator[str]:
    if projected.is_apparent:
        yield "This is no validation: these very samples were explored."
        return
    for note in projected.get_notes("in_training"):
        yield f"The comparisons leave out the {format_count(len(note.samples), 'sample')} of the exploration."


def _describe_comparisons(projected: Projected) -> Iterator[str]:
    if "subtype_associations" in projected.tables:
        yield from describe_subtype_associations(projected)
    conclusion = describe_subtype_survival(projected) if projected.has_table("subtype_associations") else None
    if conclusion is None:
        if projected.settings["time"]:
            yield "Survival is not compared: that takes two subtypes with follow-up, 10 samples and 5 events."
        return
    if projected.is_apparent:
        yield f"{conclusion}, which is no independent evidence."
        return
    yield f"{conclusion} in this cohort, which did not help to choose the subtypes."
    if contrasts := _list_reversed_contrasts(projected):
        yield f"For subtype {join_words(contrasts)}, the difference is opposite to that in the exploration."


def _list_reversed_contrasts(projected: Projected) -> list[str]:
    """Return the contrasts whose interval here and estimate in the exploration lie on opposite sides of 1."""
    explored_ratios = pd.DataFrame(projected.about["subtypes"]["hazard_ratios"])
    if explored_ratios.empty or not projected.has_table("subtype_hazard_ratios"):
        return []
    rows = projected.tables["subtype_hazard_ratios"].merge(
        explored_ratios, on=["subtype", "reference"], suffixes=("", "_explored")
    )
    is_reversed = np.where(rows["hazard_ratio_explored"] > 1, rows["high"] < 1, rows["low"] > 1)
    return format_hazard_ratios(rows[is_reversed]).index.tolist() if is_reversed.any() else []


def _describe_factor_scores(projected: Projected) -> Iterator[str]:
    certainty = projected.tables["factor_certainty"].set_index("sample_id")
    text = f"Projected {format_count(len(certainty), 'sample')} onto {format_count(certainty.shape[1], 'factor')}."
    is_unknown = certainty.median() < MIN_FACTOR_CERTAINTY
    if is_unknown.any():
        numbers = join_words(certainty.columns[is_unknown].str.removeprefix("factor_"))
        text += f" For most samples, the views do not determine factor {numbers}; see factor_certainty.csv."
    yield text


def _describe_factor_tests(projected: Projected) -> Iterator[str]:
    if not projected.has_table("associations"):
        return
    yield from describe_factor_associations(projected.associations)
    tests = projected.associations.query("kind == 'survival'")
    numbers = tests["factor"][tests["q_value"] < MAX_Q_VALUE].str.removeprefix("factor_")
    if len(numbers):
        yield f"Survival is associated with factor {join_words(numbers)}."
    elif len(tests):
        yield "No factor was shown to be associated with survival."


def _count_assignments(projected: Projected) -> pd.Series:
    assignments = projected.tables["subtypes"]
    subtypes = [int(name.removeprefix("p_")) for name in assignments.columns if name.startswith("p_")]
    return assignments["subtype"].value_counts().reindex(subtypes, fill_value=0).astype(int)


def _format_size_table(projected: Projected) -> pd.DataFrame:
    counts = _count_assignments(projected)
    is_hidden = suppress_totals(counts.to_numpy(), is_small_cell(counts), np.zeros(len(counts), dtype=bool))
    is_hidden |= is_small_cell(counts.sum())  # a count of 0 would then describe each sample
    explored_sizes = pd.DataFrame(projected.about["subtypes"]["sizes"]).set_index("subtype")
    columns = {
        "Samples": format_numbers(counts, ",.0f").mask(is_hidden, SUPPRESSED),
        "Proportion": format_numbers(counts / max(1, counts.sum()), ".0%").mask(is_hidden, SUPPRESSED),
        "In the exploration": format_numbers(explored_sizes["n_samples"] / explored_sizes["n_samples"].sum(), ".0%"),
        "Cross-validated agreement": format_numbers(explored_sizes["agreement"].astype(float), ".0%"),
    }
    return pd.DataFrame(columns, counts.index)

"""The gene-set scores that a fitted model computes for a new cohort."""

import numpy as np
import pandas as pd

from polyomic.analysis.external.dataset_shift import DatasetShiftCheck
from polyomic.data.cohort import Cohort
from polyomic.formatting import format_count, format_list
from polyomic.notes import Note
from polyomic.predictor.builders.pathways import tabulate_scores
from polyomic.predictor.computation import GraphEvaluator, make_input_reader
from polyomic.predictor.nodes.pathways import PathwayNode
from polyomic.predictor.predictor import Predictor

#: The limit of a whole view's coverage, applied to one set. Below it, the set is named in a note.
_MIN_SET_COVERAGE = 0.5


def score_new_cohort(shift_check: DatasetShiftCheck) -> tuple[dict[str, pd.DataFrame], list[Note]]:
    """Return the table `pathway_scores` by its name, if the model has any, and notes on sets that lack members."""
    evaluate = GraphEvaluator(shift_check.reader, len(shift_check.cohort))
    inputs = {node: evaluate(node.sources[0]).values for node in shift_check.model.find_nodes(PathwayNode)}
    if not inputs:
        return {}, []
    notes = []
    for node, values in inputs.items():
        coverage = node.compute_coverage(values.any(axis=0, keepdims=True))[0]
        sparse_sets = node.features[coverage < _MIN_SET_COVERAGE]
        if node.view in shift_check.cohort.views and len(sparse_sets):
            count = format_count(len(sparse_sets), "gene set")
            text = f"{node.view}: over half of the genes are absent from {count}: {format_list(sparse_sets, 3)}."
            notes.append(Note(text, "coverage"))
    return {"pathway_scores": tabulate_scores(inputs, shift_check.cohort.sample_ids)}, notes


def describe_score(model: Predictor, sample: Cohort, view: str, name: str) -> tuple[str, float] | None:
    """Return one sample's score of the gene set `name` as text and as a number, or None if `name` is no gene set."""
    for node in model.find_nodes(PathwayNode):
        if node.view == view and name in node.features:
            values = GraphEvaluator(make_input_reader(sample), 1)(node.sources[0]).values
            score = float(node.compute_observed_scores(values)[0, node.features.get_loc(name)])
            return ("not measured" if np.isnan(score) else f"score {score:+.2f}"), score
    return None

"""Export of a linear model as a signature: a table of terms in measured units, which a spreadsheet can evaluate."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyomic.exceptions import InputError
from polyomic.predictor.attribution import is_attributed
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.predictor.nodes.linear import LinearNode, fuse_linear_nodes
from polyomic.predictor.nodes.preprocessing import ViewTransform
from polyomic.stats.tasks.links import FormulaOutput, Link

INTERCEPT_LABEL = "(intercept)"
#: The bound of an unbounded term, since spreadsheets have no infinity.
UNBOUNDED_SENTINEL = 1e9


class _Term(NamedTuple):
    """A row of the signature: `weight * clip(transform(x), low, high)`, or `weight * fill` if x is missing."""

    view: str
    feature: str
    transform: str
    low: float
    high: float
    fill: float
    weight: float


def extract_linear_model(scores: Node) -> LinearNode | None:
    """Return `scores` as one linear node on input nodes or gene-set scores, or None if the model is not linear."""
    if not isinstance(scores, LinearNode):
        return None
    fused = fuse_linear_nodes(scores)
    return fused if all(map(is_attributed, fused.sources)) else None


def build_signature_table(scores: Node, link: Link) -> pd.DataFrame:
    """Return the terms of the linear model `scores`, one in each row.

    With more than two classes there is a formula for each, identified by the column `class`. With batch correction
    there is one for each `batch`.
    """
    model = extract_linear_model(scores)
    if model is None or not all(source.is_input for source in model.sources):
        raise InputError(
            "A signature has one term for each measured feature, so it cannot express gene-set scores or principal "
            "components. Fit the panel without that selector.",
            code="unsupported",
            setting="selector",
        )
    batches = sorted(
        {
            batch
            for source in model.sources
            if isinstance(source, ViewTransform) and source.batch_effects is not None
            for batch in source.batch_effects.batches
        }
    )
    formulas = []
    for output in link.list_formula_outputs():
        for batch in [*batches, "(other)"]:
            formula = _build_formula(model, output, batch).assign(**output.labels)
            formulas.append(formula.assign(batch=batch) if batches else formula)
    table = pd.concat(formulas, ignore_index=True)
    if constants := link.compute_formula_constants():
        table.loc[table["feature"] == INTERCEPT_LABEL, list(constants)] = tuple(constants.values())
    return table


def _build_formula(model: LinearNode, output: FormulaOutput, batch: str) -> pd.DataFrame:
    """Return the intercept and the non-zero terms, with the standardisation folded into their weights."""
    terms: list[_Term] = []
    intercept = float(model.bias @ output.score_weights + output.shift)
    for source, weights in zip(model.sources, model.weights, strict=True):
        assert isinstance(source, ViewTransform | CovariateNode)
        coefficients = weights.astype(float) @ output.score_weights * source.scale
        if isinstance(source, ViewTransform):
            if source.size_factor_correction is not None:
                coefficients = source.size_factor_correction.backproject_weights(coefficients)
            terms += _iter_view_terms(source, coefficients, batch)
        else:
            terms += _iter_covariate_terms(source, coefficients)
        intercept -= coefficients @ source.mean
    table = pd.DataFrame([_Term("", INTERCEPT_LABEL, "x", 1.0, 1.0, 1.0, intercept), *terms])
    return table[(table["weight"] != 0) | (table["feature"] == INTERCEPT_LABEL)]


def _iter_covariate_terms(node: CovariateNode, coefficients: np.ndarray) -> Iterator[_Term]:
    columns: list[tuple[str, str, float, float]] = []
    for name in node.terms:
        if spline := node.splines.get(name):
            expression = "x" if spline.log_offset is None else _format_log(spline.log_offset)
            columns += [(name, expression, low, spline.high) for low in spline.lower_bounds]
        else:
            columns += [(f"{name}={level}", "x", 0.0, 1.0) for level in node.levels[name]]
    for column, mean, coefficient in zip(columns, node.mean, coefficients, strict=True):
        yield _Term("covariates", *column, mean, coefficient)


def _iter_view_terms(transform: ViewTransform, coefficients: np.ndarray, batch: str) -> Iterator[_Term]:
    mean = transform.mean.astype(float)
    max_deviation = np.inf
    if transform.size_factor_correction is None:
        max_deviation = transform.clip / transform.scale.astype(float)
    floor = -UNBOUNDED_SENTINEL if transform.detection_limit is None else transform.detection_limit
    low = np.maximum(mean - max_deviation, floor)
    high = np.minimum(mean + max_deviation, UNBOUNDED_SENTINEL)
    fill = low if transform.missing_policy.imputation == "limit" else mean
    for index, (feature, column) in enumerate(zip(transform.features, transform.columns, strict=True)):
        expression = _format_transform(transform, column, batch)
        yield _Term(transform.view, feature, expression, low[index], high[index], fill[index], coefficients[index])
    # A sample without the view gets the training mean, whereas the terms above give it `fill`.
    yield _Term(transform.view, "(view absent)", "x", 0.0, 1.0, 0.0, coefficients @ (mean - fill))


def _format_transform(transform: ViewTransform, column: int, batch: str) -> str:
    """Return the normalisation and batch correction of `column` as an expression in x.

    With promoter averaging, x is the mean of the gene's CpGs, which are normalised already.
    """
    expression = "x"
    if transform.promoters is None:
        expressions = {
            "none": "x",
            "log": _format_log(transform.normalisation.offset),
            "logit": "log2((x + 0.01) / (1.01 - x))",
        }
        expression = expressions[transform.normalisation.function]
    effects = transform.batch_effects
    if effects is None or batch not in effects.batches:
        return expression
    row = effects.batches.index(batch)
    return f"{expression} * {effects.scale[row, column]:.9g} + {effects.shift[row, column]:.9g}"


def _format_log(offset: float) -> str:
    return f"log2(x + {offset:.7g})" if offset else "log2(x)"

"""Gene-set scores as a selector."""

from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import KW_ONLY, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from polyomic.exceptions import InputError
from polyomic.formatting import format_count
from polyomic.io.annotations import read_gene_sets
from polyomic.parameters import PositiveInt, check_parameters, define_estimator
from polyomic.predictor.builders.pathways import fit_pathway_node, make_unmatched_error, match_gene_sets
from polyomic.selection.base import Chain, InputNames, SelectionTarget, Selector
from polyomic.stats.gene_sets import MIN_GENES_PER_SET, GeneAnnotations, ViewGeneSets


@define_estimator
class Pathways(Selector):
    """Replace the features by a score for each gene set: the mean of its standardised genes, with a variance of 1.

    The scores do not depend on the outcome. A view that covers no set keeps its features. As a model's `selector`, it
    scores the preprocessed features, and the model's attributions are those of the sets. By itself, it standardises
    the values as given, so abundances should be logs. In a `Chain`, it must be the first step.

    Parameters
    ----------
    gene_sets : path or dict
        A GMT file, or each set's genes by its name.
    annotations : dict, optional
        For a view whose features are not named by gene: a Series or dict of genes, by feature.
    min_genes : int
        The number of a set's genes that a view must measure.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> genes = cohort.views["mrna"].features.tolist()
    >>> selector = polyomic.Pathways({"first": genes[:30], "second": genes[30:60]})
    >>> polyomic.Linear(selector=selector).fit(cohort).explain(cohort)["mrna"].columns.tolist()
    ['first', 'second']
    """

    gene_sets: Mapping[str, Sequence[str] | AbstractSet[str]] | str | Path | None = None
    _: KW_ONLY
    annotations: Mapping[str, Mapping[str, str] | pd.Series] | None = None
    min_genes: PositiveInt = MIN_GENES_PER_SET

    def validate_inputs(self, inputs: Sequence[InputNames]) -> None:
        """Raise InputError for an invalid parameter, or if none of `inputs` covers a gene set."""
        # `check_parameters` takes the keys of any mapping for views.
        set_names = self.gene_sets if isinstance(self.gene_sets, Mapping) else ()
        check_parameters(self, [*(names.view for names in inputs), *set_names])
        if not any(map(self.match_features, inputs)):
            features = {names.view or "X": names.features for names in inputs}
            raise make_unmatched_error(self._build_annotations(), features, self.min_genes)

    def match_features(self, names: InputNames) -> ViewGeneSets | None:
        """Return the gene sets that the features `names` cover, or None if there is none."""
        file_genes = {} if names.genes is None else {names.view: names.genes}
        annotations = replace(self._build_annotations(), genes_from_files=file_genes)
        return match_gene_sets(annotations, names.view, names.features, self.min_genes)

    def fit_array(self, values: np.ndarray, target: SelectionTarget) -> Self:
        if target.inputs is None:
            raise _make_misplaced_step_error()
        self.n_features_in_ = values.shape[1]
        table = pd.DataFrame(values, dtype=float)
        is_variable = (table.max() > table.min()).to_numpy()
        view_sets = self.match_features(target.inputs._replace(features=target.inputs.features[is_variable]))
        self.support_ = np.full(values.shape[1], view_sets is None)
        self.node_ = None
        if view_sets is not None:
            self.columns_ = np.flatnonzero(is_variable)
            self.mean_ = table.mean().to_numpy()[is_variable]
            self.scale_ = 1 / table.std(ddof=0).to_numpy()[is_variable]
            self.node_ = fit_pathway_node(target.inputs.view, view_sets, self._standardise(values))
        return self

    def transform_array(self, values: np.ndarray) -> np.ndarray:
        if self.node_ is None:
            return values.copy()
        return self.node_.compute_scores(self._standardise(values)).astype(values.dtype)

    def transform_feature_names(self, features: np.ndarray) -> np.ndarray:
        return features if self.node_ is None else self.node_.features.to_numpy()

    def _standardise(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num((values[:, self.columns_] - self.mean_) * self.scale_)

    def _build_annotations(self) -> GeneAnnotations:
        if not self.gene_sets:
            raise InputError(
                'The selector needs gene sets. Give it as polyomic.Pathways("sets.gmt"), or with a dict of genes.',
                code="missing_setting",
                setting="gene_sets",
            )
        gene_sets = self.gene_sets if isinstance(self.gene_sets, Mapping) else read_gene_sets(Path(self.gene_sets))
        annotations = {
            view: pd.Series(genes, dtype=object).dropna() for view, genes in (self.annotations or {}).items()
        }
        return GeneAnnotations(gene_sets, annotations)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        # The default would list the genes, and it names the model in tables and on pages.
        sets = self.gene_sets
        source = format_count(len(sets), "gene set") if isinstance(sets, Mapping) else Path(str(sets)).name
        return f"Pathways({source}, min_genes={self.min_genes})"


def split_pathway_step(selector: Selector | None) -> tuple[Pathways | None, Selector | None]:
    """Return the `Pathways` step with which `selector` starts, if it has one, and the rest of `selector`, if any."""
    steps = _list_steps(selector)
    if any(isinstance(step, Pathways) for step in steps[1:]):
        raise _make_misplaced_step_error()
    if not steps or not isinstance(steps[0], Pathways):
        return None, selector
    return steps[0], Chain(steps[1:]) if steps[1:] else None


def _list_steps(selector: Selector | None) -> list[Selector]:
    if isinstance(selector, Chain):
        return [step for nested in selector.steps for step in _list_steps(nested)]
    return [] if selector is None else [selector]


def _make_misplaced_step_error() -> InputError:
    return InputError(
        "The selector pathways must be the first step of a chain, and its only one of that name, since a set's score "
        "is the mean of all its measured genes. To select among the sets, give the other step after it, as in "
        "pathways+anova.",
        code="invalid_setting",
        setting="select",
    )

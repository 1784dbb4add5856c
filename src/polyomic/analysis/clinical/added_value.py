"""The score test of whether predictions add to covariates, confounders or other predictions, and its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import scipy

from polyomic.analysis.clinical.covariate_interactions import InteractionSearch, build_linear_products
from polyomic.analysis.qc.confounders import Confounder
from polyomic.predictor.nodes.covariates import CovariateNode, parse_numeric_covariate
from polyomic.preprocessing.covariate_model import CovariateModel
from polyomic.stats.basis_expansions import build_cubic_basis
from polyomic.stats.design import Design
from polyomic.stats.multitest import SIGNIFICANCE_LEVEL
from polyomic.stats.tasks import Task

type Verdict = Literal["yes", "not shown", "confounded"]

#: Heuristic: more flexible covariates prevent false claims, but a model with fewer groups per column overfits.
_MIN_GROUPS_PER_COLUMN = 4
#: Interactions are many and often sparse, so they need more: the usual ten for each parameter. The limit bounds time.
_MIN_GROUPS_PER_INTERACTION_COLUMN = 10
_MAX_INTERACTION_COLUMNS = 200
#: Of a sum of products of standardised scores and residuals, projected in float32.
_ROUNDING_ERROR = 1e-6


@dataclass(frozen=True, eq=False)
class AdjustmentSet:
    """A cohort's outcome, with the covariates, confounders and groups that tests of its predictions adjust for."""

    task: Task
    y: np.ndarray
    groups: np.ndarray
    covariates: pd.DataFrame
    confounders: Sequence[Confounder]
    #: The factor on each variance, as in `ClusterVariance`. It is 1 for a fixed model, and more for cross-validation.
    variance_inflation: float
    #: The sampling weights.
    weights: np.ndarray | None = None

    @cached_property
    def target(self) -> np.ndarray:
        """The outcome as the task encodes it."""
        return self.task.encode_target(self.y)

    def compute_added_value_z(
        self, scores: np.ndarray, others: Sequence[np.ndarray] = (), *, adjust_for_confounders: bool
    ) -> float:
        """Return the score test's z for `scores`, given the covariates. It is positive if they add information.

        Parameters
        ----------
        scores : ndarray of shape (n_samples, n_outputs)
            Held-out scores.
        others : sequence of ndarray
            The scores of other models, to adjust for as well.
        adjust_for_confounders : bool
            If some are undecided, the result is the smaller z, with them and without.
        """
        further_columns = [*self._interaction_search.select_columns(scores), *others]
        if adjust_for_confounders and not further_columns:
            designs = self._adjusted_covariate_designs
        else:
            readings = self._columns_by_reading if adjust_for_confounders else [[]]
            designs = [self._covariate_design.adjust_for([*columns, *further_columns]) for columns in readings]
        return min(self._compute_score_test_z(scores, design) for design in designs)

    def compute_confounder_adjusted_p_value(self, scores: np.ndarray) -> float:
        """Return the score test's p-value given the confounders alone, or 0 if there is none to explain `scores`."""
        if not self.confounders:
            return 0.0
        z_scores = [self._compute_score_test_z(scores, design) for design in self._confounder_designs]
        return compute_directional_p_value(min(z_scores))

    @property
    def _columns_by_reading(self) -> list[list[np.ndarray]]:
        """The design matrices of all confounders and, if only some are undecided, those of the others."""
        all_columns = [confounder.columns for confounder in self.confounders]
        decided_columns = [confounder.columns for confounder in self.confounders if not confounder.is_undecided]
        return [all_columns, decided_columns] if 0 < len(decided_columns) < len(all_columns) else [all_columns]

    @cached_property
    def _confounder_designs(self) -> list[Design]:
        null_design = Design.fit(self.task, self.target, self.groups, weights=self.weights)
        return [null_design.adjust_for(columns) for columns in self._columns_by_reading]

    @cached_property
    def _adjusted_covariate_designs(self) -> list[Design]:
        return [self._covariate_design.adjust_for(columns) for columns in self._columns_by_reading]

    @cached_property
    def _covariate_node(self) -> CovariateNode:
        return CovariateNode.fit(self.covariates)

    @cached_property
    def _interaction_search(self) -> InteractionSearch:
        max_count = self._covariate_design.n_groups // _MIN_GROUPS_PER_INTERACTION_COLUMN
        node = self._covariate_node
        return InteractionSearch(node, node(self.covariates), self._covariate_design, max_count)

    @cached_property
    def _covariate_design(self) -> Design:
        """The most flexible design that the sample size supports: interactions, cubics, splines, or a model's terms.

        Omics that only capture a non-linear effect or an interaction of the covariates would otherwise appear to add.
        """
        node = self._covariate_node
        spline_basis = node.build_design_matrix(self.covariates)
        cubic_bases = [build_cubic_basis(parse_numeric_covariate(self.covariates[name])) for name in node.splines]
        n_groups = len(np.unique(self.groups))
        additive_basis = np.hstack([spline_basis, *cubic_bases])
        max_interaction_count = n_groups // _MIN_GROUPS_PER_INTERACTION_COLUMN - additive_basis.shape[1]
        interactions = build_linear_products(
            node, spline_basis[:, 1:], min(max_interaction_count, _MAX_INTERACTION_COLUMNS)
        )
        for basis in (np.hstack([additive_basis, interactions]), spline_basis):
            if _MIN_GROUPS_PER_COLUMN * basis.shape[1] <= n_groups:
                return Design.fit(self.task, self.target, self.groups, basis, self.weights)
        all_samples_mask = np.ones(len(self.target), dtype=bool)
        model = CovariateModel.fit(self.task, self.target, all_samples_mask, node, spline_basis)
        return Design.fit(self.task, self.target, self.groups, model.design, self.weights)

    def _compute_score_test_z(self, scores: np.ndarray, design: Design) -> float:
        """Return the normal deviate of a t-test of the groups' contributions, within the permutation bound."""
        products = (design.residualise(scores) * design.weighted_residuals)[:, design.is_testable].sum(axis=1)
        contributions = np.bincount(design.groups, products)
        n_groups = len(contributions)
        total = contributions.sum()
        residual_fraction = 1 - design.covariate_basis.shape[1] / (len(products) - 1)
        if n_groups < 2 or residual_fraction <= 0 or abs(total) < _ROUNDING_ERROR:
            return 0.0
        variance = self.variance_inflation * n_groups * contributions.var(ddof=1) / residual_fraction
        t_statistic = abs(total) / np.sqrt(variance) if variance else np.inf
        tail = scipy.special.stdtr(n_groups - 1, -t_statistic)
        # The tail underflows to 0 at a deviate of about 38.
        z = -scipy.special.ndtri(tail) if tail else t_statistic
        max_z = -scipy.special.ndtri_exp(design.log_p_value_bound - np.log(2))
        return float(np.sign(total) * min(z, max_z))


def compute_directional_p_value(z: float) -> float:
    """Return the two-sided p-value of a positive `z`, and 1 otherwise."""
    return float(2 * scipy.special.ndtr(-z)) if z > 0 else 1.0


def decide_verdict(unadjusted_p: float, adjusted_p: float) -> Verdict:
    """Return the verdict of a test, from its p-values before and after adjustment for confounders.

    A p-value of NaN is not significant.
    """
    if not unadjusted_p < SIGNIFICANCE_LEVEL:
        return "not shown"
    return "yes" if adjusted_p < SIGNIFICANCE_LEVEL else "confounded"

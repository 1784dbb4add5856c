"""Whether two arms look randomised and, if they do not, each sample's probability of being treated."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from polyomic.analysis.clinical.added_value import AdjustmentSet, compute_directional_p_value
from polyomic.analysis.qc.confounders.record import merge_rare_levels
from polyomic.arrays import softmax
from polyomic.data.cohort import Cohort
from polyomic.data.technical_levels import encode_technical_levels, list_nuisance_columns
from polyomic.findings.issues import Issue
from polyomic.findings.schema.treatment import OMICS_SUBJECT
from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.preprocessing.covariate_model import CovariateModel
from polyomic.stats.design import Design
from polyomic.stats.multitest import SIGNIFICANCE_LEVEL, compute_holm_p_values
from polyomic.stats.tasks.classification import ClassificationTask

#: The family-wise level at which the arms count as not randomised. It is that of the data check's other warnings.
_IMBALANCE_P_THRESHOLD = 0.01
#: The fraction of the arm's variance that the propensity must leave. A heuristic: it is reached at an AUC near 0.98,
#: where most samples have no counterpart in the other arm, and the comparison rests on the model's extrapolation.
MIN_OVERLAP = 0.25
#: Independent samples or groups in each arm. With fewer, a sandwich variance is biased low by over 10%.
MIN_ARM_GROUPS = 10
#: Keeps the logit of a propensity finite.
_MIN_PROPENSITY = 1e-3


@dataclass(frozen=True, eq=False)
class ArmAssignment:
    """How a cohort's samples came to their arms. The arrays have shape (n_samples,)."""

    is_treated: np.ndarray
    #: The probability of being treated. It is the treated fraction if the arms look randomised.
    propensity: np.ndarray
    #: The table `arm_balance`.
    balance: pd.DataFrame

    @classmethod
    def fit(
        cls, cohort: Cohort, is_treated: np.ndarray, omics_scores: Mapping[str, np.ndarray], omics_p_value: float
    ) -> Self:
        """Test the covariates and technical columns against the arm, and fit the propensity if any test rejects.

        `omics_scores` summarise the views, and `omics_p_value` is that of their association with the arm.
        """
        baseline = build_baseline_table(cohort)
        design = _fit_arm_design(is_treated, cohort.groups)
        p_values = {
            name: design.compute_association_p_value(encode_linear_terms(baseline[[name]])) for name in baseline
        }
        balance = pd.DataFrame((p_values | {OMICS_SUBJECT: omics_p_value}).items(), columns=["subject", "p_value"])
        balance["is_imbalanced"] = compute_holm_p_values(balance["p_value"].to_numpy()) < _IMBALANCE_P_THRESHOLD
        balance["is_in_propensity"] = bool(balance["is_imbalanced"].any()) & (
            balance["subject"].isin(cohort.covariates.columns) | (balance["p_value"] < SIGNIFICANCE_LEVEL)
        )
        return cls(is_treated, fit_propensity(balance, baseline, is_treated, omics_scores), balance)

    @property
    def imbalanced_subjects(self) -> list[str]:
        """What differs between the arms. It is empty if they look randomised."""
        return self.balance["subject"][self.balance["is_imbalanced"]].tolist()

    def list_issues(self, treatment: str) -> list[Issue]:
        """Return a warning on the column `treatment`, unless the arms look randomised."""
        details = {"subjects": self.imbalanced_subjects}
        issue = Issue("imbalanced_arms", "warning", treatment, {"overlap": self.overlap}, "adjusted", details=details)
        return [issue] if self.imbalanced_subjects else []

    @property
    def residuals(self) -> np.ndarray:
        """The arm, as 0 or 1, minus the propensity. The absolute values are the overlap weights (Li et al., 2018)."""
        return self.is_treated - self.propensity

    @property
    def overlap(self) -> float:
        """The fraction of the arm's variance that the propensity leaves: 1 if randomised, and 0 if determined."""
        return float(np.mean(self.residuals**2) / self.is_treated.var())


def build_baseline_table(cohort: Cohort) -> pd.DataFrame:
    """Return the covariates other than the arm, sorted by name, and the technical columns as text, if they vary."""
    technical_columns = {
        name: merge_rare_levels(pd.Series(codes), cohort.groups).astype(str).to_numpy()
        for name, codes in encode_technical_levels(cohort, list_nuisance_columns(cohort)).items()
    }
    covariates = cohort.covariates.drop(columns=str(cohort.roles.treatment)).sort_index(axis=1)
    baseline = covariates.assign(**technical_columns)
    return baseline.loc[:, baseline.nunique() > 1]


def encode_linear_terms(columns: pd.DataFrame) -> np.ndarray:
    """Return a standardised column for each number, and centred indicators for each category."""
    node = CovariateNode.fit(columns)
    return node(columns)[:, ~node.is_hinge]


def fit_propensity(
    balance: pd.DataFrame, baseline: pd.DataFrame, is_treated: np.ndarray, omics_scores: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Return the fitted probabilities of a logistic regression of the arm on the subjects that `balance` selects."""
    subjects = balance["subject"][balance["is_in_propensity"]].tolist()
    if not subjects:
        return np.full(len(is_treated), is_treated.mean())
    predictors = baseline.filter(subjects).assign(**omics_scores if OMICS_SUBJECT in subjects else {})
    task, node = ClassificationTask(is_treated), CovariateNode.fit(predictors)
    all_samples_mask = np.ones(len(is_treated), dtype=bool)
    design = node.build_design_matrix(predictors)
    model = CovariateModel.fit(task, task.encode_target(is_treated), all_samples_mask, node, design)
    return softmax(model.scores, axis=1)[:, 1].clip(_MIN_PROPENSITY, 1 - _MIN_PROPENSITY)


def compute_arm_prediction_p_value(
    cohort: Cohort, is_treated: np.ndarray, scores: np.ndarray, variance_inflation: float
) -> float:
    """Test whether held-out `scores`, of shape (n_samples,), predict the arm beyond the other covariates."""
    covariates = cohort.covariates.drop(columns=str(cohort.roles.treatment))
    task = ClassificationTask(is_treated)
    adjustment_set = AdjustmentSet(task, is_treated, cohort.groups, covariates, (), variance_inflation)
    standardised = np.outer(scores / (scores.std() or 1), [-1, 1])
    return compute_directional_p_value(adjustment_set.compute_added_value_z(standardised, adjust_for_confounders=False))


def compute_score_balance_p_value(groups: np.ndarray, is_treated: np.ndarray, scores: np.ndarray) -> float:
    """Test whether the arms differ in the `scores` of a fixed model, of shape (n_samples, n_scores)."""
    return _fit_arm_design(is_treated, groups).compute_association_p_value(scores)


def _fit_arm_design(is_treated: np.ndarray, groups: np.ndarray) -> Design:
    task = ClassificationTask(is_treated)
    return Design.fit(task, task.encode_target(is_treated), groups)

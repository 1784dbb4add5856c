"""Cox regression on a few columns, with standard errors and tests. With competing events it is the Fine-Gray model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyomic.stats.survival import RiskSets, compute_breslow_terms, reweight_survival_target

#: Per unit of column variance. It keeps the hazard ratio of a level without events finite, and is otherwise negligible.
_RIDGE_PENALTY = 1e-4
#: Newton steps are damped to this change in any sample's log hazard, so that they do not overshoot.
_MAX_LOG_HAZARD_STEP = 3
_TOLERANCE = 1e-8
_MAX_ITERATIONS = 50


@dataclass(frozen=True)
class CoxModel:
    """The partial likelihood at given coefficients, with Breslow's approximation for ties."""

    risk_sets: RiskSets
    #: Event indicators of shape (n_samples,), times any `weights`.
    events: np.ndarray
    #: Centred predictors of shape (n_columns, n_samples).
    columns: np.ndarray
    #: Log hazard ratios of shape (n_columns,).
    coefficients: np.ndarray
    #: Sampling weights of shape (n_samples,), under which every variance is the robust one.
    weights: np.ndarray | None = None

    @classmethod
    def from_target(cls, target: np.ndarray, X: np.ndarray, weights: np.ndarray | None = None) -> CoxModel:
        """Return the null model of a survival `target`, for predictors `X` of shape (n_samples, n_columns)."""
        events = target[:, 1]
        if weights is not None:
            # At this scale the model-based variance is about that of a full cohort with as many events.
            weights = weights / np.average(weights, weights=events if events.any() else None)
            target, events = reweight_survival_target(target, weights), events * weights
        return cls(RiskSets(target), events, (X - X.mean(axis=0)).T, np.zeros(X.shape[1]), weights)

    def fit(self) -> CoxModel:
        """Return the model that maximises the penalised partial likelihood, by damped Newton-Raphson steps."""
        model = self
        for _ in range(_MAX_ITERATIONS):
            gradient = model.schoenfeld_residuals.sum(axis=1) - model._penalty_matrix @ model.coefficients
            step = np.linalg.solve(model._penalised_information, gradient)
            max_change = np.abs(step @ self.columns).max()
            model = replace(model, coefficients=model.coefficients + step / max(1, max_change / _MAX_LOG_HAZARD_STEP))
            if max_change < _TOLERANCE:
                break
        return model

    def compute_standard_errors(self, groups: np.ndarray) -> np.ndarray:
        """Return the coefficients' standard errors. If any code in `groups` repeats, they are cluster-robust."""
        inverse = np.linalg.inv(self._penalised_information)
        return np.sqrt(np.diag(inverse @ self._compute_score_variance(groups) @ inverse))

    def compute_model_based_errors(self) -> np.ndarray:
        """Return the coefficients' standard errors from the information alone."""
        return np.sqrt(np.diag(np.linalg.inv(self._penalised_information)))

    def compute_score_statistic(self, groups: np.ndarray) -> float:
        """Return the chi-squared score statistic at these coefficients. For indicators at 0 it is the log-rank test."""
        score = self.schoenfeld_residuals.sum(axis=1)
        return float(score @ np.linalg.solve(self._compute_score_variance(groups), score))

    def compute_grambsch_therneau_statistic(self, transformed_time: np.ndarray) -> float:
        """Return the chi-squared statistic of the Grambsch-Therneau test of proportional hazards.

        Under the alternative, the coefficients are linear in `transformed_time`, of shape (n_samples,).
        """
        score = self.schoenfeld_residuals @ transformed_time
        cross_information = self.compute_information(transformed_time)
        projection = np.linalg.solve(self._penalised_information, cross_information)
        if self.weights is None:
            variance = self.compute_information(transformed_time**2) - cross_information @ projection
        else:
            residuals = self._compute_score_residuals(transformed_time) - projection.T @ self._compute_score_residuals()
            variance = residuals @ residuals.T
        return float(score @ np.linalg.pinv(variance) @ score)

    def compute_information(self, factors: np.ndarray | float = 1.0) -> np.ndarray:
        """Return the observed information matrix, with each event's contribution multiplied by `factors`."""
        events = self.events * factors
        exposure = self._relative_risk * self.risk_sets.sum_over_times_at_risk(events / self._risk_set_totals)
        return self.columns * exposure @ self.columns.T - self._risk_set_means * events @ self._risk_set_means.T

    @cached_property
    def schoenfeld_residuals(self) -> np.ndarray:
        """Schoenfeld residuals of shape (n_columns, n_samples), which are 0 for samples without an event."""
        return self.events * (self.columns - self._risk_set_means)

    def _compute_score_variance(self, groups: np.ndarray) -> np.ndarray:
        """Return the information or, with weights or repeats, the covariance of the groups' score residuals."""
        if self.weights is None and len(np.unique(groups)) == len(groups):
            return self._penalised_information
        group_sums = np.array([np.bincount(groups, residuals) for residuals in self._compute_score_residuals()])
        return group_sums @ group_sums.T + self._penalty_matrix

    def _compute_score_residuals(self, factors: np.ndarray | float = 1.0) -> np.ndarray:
        """Return each sample's influence on the score, with each event's contribution multiplied by `factors`."""
        hazard = self.events * factors / self._risk_set_totals
        accumulate = self.risk_sets.sum_over_times_at_risk
        compensator = self.columns * accumulate(hazard) - accumulate(hazard * self._risk_set_means)
        return self.schoenfeld_residuals * factors - self._relative_risk * compensator

    @cached_property
    def _penalised_information(self) -> np.ndarray:
        return self.compute_information() + self._penalty_matrix

    @cached_property
    def _penalty_matrix(self) -> np.ndarray:
        return np.diag(_RIDGE_PENALTY * self.columns.var(axis=1) + 1e-12)

    @cached_property
    def _relative_risk(self) -> np.ndarray:
        """Each sample's hazard ratio, times any sampling weight."""
        risk = np.exp(np.clip(self.coefficients @ self.columns, -300, 300))
        return risk if self.weights is None else risk * self.weights

    @cached_property
    def _risk_set_totals(self) -> np.ndarray:
        return compute_breslow_terms(self.risk_sets, self._relative_risk, self.events)[0]

    @cached_property
    def _risk_set_means(self) -> np.ndarray:
        """The risk-weighted mean of each column, over the risk set at each sample's time."""
        return self.risk_sets.sum_over_risk_set(self._relative_risk * self.columns) / self._risk_set_totals

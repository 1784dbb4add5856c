"""Conditional logistic regression of case status in matched sets, on one feature at a time and the covariates."""

import numpy as np
import pandas as pd

from polyomic.stats.design import compute_orthonormal_basis

#: Of the normal prior on each log odds ratio. It is weak, and only keeps the estimates finite under separation.
PRIOR_SD = 5
#: Bounds the cost. With this many controls, a case gives over 90% of the information that it can.
_MAX_CONTROLS = 10
_MAX_ITERATIONS = 25
_MAX_STEP = 1.5
_STEP_TOLERANCE = 1e-4
#: In values.
_CHUNK_SIZE = 2_000_000


def estimate_conditional_log_odds_ratios(
    values: np.ndarray, is_case: np.ndarray, sets: np.ndarray, covariates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's log odds ratio and its standard error. `values` is samples × features, with NaN left out.

    Each case is compared with the controls of its set. With one case a set, that is the conditional likelihood. With
    several it is a composite likelihood, and the variance is the larger of the model-based and the sandwich estimate.
    """
    members = _list_comparisons(is_case, sets)
    if not len(members):
        return np.full(values.shape[1], np.nan), np.full(values.shape[1], np.nan)
    within_covariates = covariates - pd.DataFrame(covariates).groupby(sets).transform("mean").to_numpy()
    basis = compute_orthonormal_basis(within_covariates) * np.sqrt(len(sets))
    n_chunks = min(values.shape[1], values.shape[1] * members.size * (basis.shape[1] + 1) // _CHUNK_SIZE + 1)
    results = [
        _fit_features(chunk, basis, members, sets[members[:, 0]]) for chunk in np.array_split(values.T, n_chunks)
    ]
    log_ratios, standard_errors = np.hstack(results)
    return log_ratios, standard_errors


def _list_comparisons(is_case: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Return a row of sample indices for each case that has controls: the case, its controls, and -1 as padding."""
    rows = []
    order = np.argsort(sets, kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(sets[order])) + 1):
        cases, controls = indices[is_case[indices]], indices[~is_case[indices]]
        if len(controls):
            # The cases of a large set take turns through its controls.
            n_used = min(len(controls), _MAX_CONTROLS)
            for position, case in enumerate(cases):
                rows.append([case, *controls.take(position * n_used + np.arange(n_used), mode="wrap")])
    return pd.DataFrame(rows).fillna(-1).to_numpy(int)


def _fit_features(features: np.ndarray, basis: np.ndarray, members: np.ndarray, case_sets: np.ndarray) -> np.ndarray:
    """Return the log odds ratios and standard errors of `features` (features × samples), by Newton's method."""
    member_values = features[:, members].astype(float)
    is_observed = ~np.isnan(member_values) & (members >= 0)
    is_observed &= is_observed[..., :1]
    is_observed[..., 0] = True
    member_covariates = np.broadcast_to(basis[members], (*member_values.shape, basis.shape[1]))
    # Features × cases × members × columns, relative to the case.
    predictors = np.concatenate([np.nan_to_num(member_values)[..., None], member_covariates], axis=-1)
    predictors -= predictors[:, :, :1].copy()
    n_features, _, _, n_columns = predictors.shape
    flat_predictors = predictors.reshape(n_features, -1, n_columns)

    def linearise(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each case's score, and the inverse of the penalised information."""
        odds = np.exp(np.matvec(flat_predictors, coefficients)).reshape(is_observed.shape) * is_observed
        weighted = predictors * (odds / odds.sum(axis=2, keepdims=True))[..., None]
        scores = -weighted.sum(axis=2)
        information = weighted.reshape(flat_predictors.shape).mT @ flat_predictors - scores.mT @ scores
        return scores, np.linalg.inv(information + np.eye(n_columns) / PRIOR_SD**2)

    coefficients = np.zeros((n_features, n_columns))
    scores, covariance = linearise(coefficients)
    for _ in range(_MAX_ITERATIONS):
        steps = np.matvec(covariance, scores.sum(axis=1) - coefficients / PRIOR_SD**2)
        coefficients += steps / np.maximum(np.abs(steps).max(axis=1, keepdims=True) / _MAX_STEP, 1)
        if np.abs(steps).max() < _STEP_TOLERANCE:
            break
        scores, covariance = linearise(coefficients)
    variances = covariance[:, 0, 0]
    if len(np.unique(case_sets)) < len(case_sets):
        set_influence = pd.DataFrame(np.matvec(scores, covariance[:, 0]).T).groupby(case_sets).sum()
        variances = np.maximum(variances, (set_influence.to_numpy() ** 2).sum(axis=0))
    return np.array([coefficients[:, 0], np.sqrt(variances)])

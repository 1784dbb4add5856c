"""Association tests of factors and subtypes with sample columns and survival, accounting for repeated subjects."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy

from polyomic.analysis.exploration.follow_up import SurvivalData
from polyomic.analysis.exploration.metadata import SampleMetadata
from polyomic.stats.cox import CoxModel
from polyomic.stats.design import compute_orthonormal_basis, is_paired_contrast
from polyomic.stats.multitest import compute_q_values
from polyomic.stats.permutation_bound import bound_p_value, encode_outcome
from polyomic.stats.pillai import compute_pillai_p_value, compute_pillai_trace
from polyomic.stats.tasks.survival import SurvivalTask

#: Heuristic minima for the chi-squared approximation. A pair with fewer samples or events is not tested.
MIN_OBSERVED_SAMPLES = 10
_MIN_EVENTS = 5
#: Smaller levels are pooled, for the same reason.
_MIN_SAMPLES_PER_LEVEL = 3
#: In standard deviations. Heuristic: factors are clipped so that one outlier cannot dominate R².
_MAX_ABS_FACTOR_SCORE = 4
_ASSOCIATION_COLUMNS = ["factor", "column", "kind", "n_samples", "r2", "p_value"]


def build_association_table(
    variables: pd.DataFrame, metadata: SampleMetadata, groups: np.ndarray, survival: SurvivalData | None
) -> pd.DataFrame:
    """Test each variable against each metadata column and against survival, with q-values over all tests.

    Parameters
    ----------
    variables : DataFrame
        Samples × factors (floats) or subtype labels. A value is missing where the sample's views do not determine it.
    metadata : SampleMetadata
    groups : ndarray of shape (n_samples,)
        Subject codes.
    survival : SurvivalData or None
    """
    rows = list(_iter_metadata_associations(variables, metadata, groups))
    if survival is not None:
        for name, variable in variables.items():
            rows.append((name, survival.name, "survival", *_compute_survival_association(variable, survival, groups)))
    table = pd.DataFrame(rows, columns=_ASSOCIATION_COLUMNS).astype({"r2": float, "p_value": float})
    table = table.dropna(subset="p_value")
    variable_indices = variables.columns.get_indexer(pd.Index(table["factor"]))
    table = table.iloc[np.argsort(variable_indices, kind="stable")].reset_index(drop=True)
    return table.assign(q_value=compute_q_values(table["p_value"]))


def _iter_metadata_associations(
    variables: pd.DataFrame, metadata: SampleMetadata, groups: np.ndarray
) -> Iterator[tuple]:
    for column, category in metadata.categories.items():
        values = metadata.table[column]
        has_value = values.notna().to_numpy()
        # A column that identifies subjects cannot be tested on the subjects' means.
        units = np.arange(len(groups)) if category == "subject" else groups
        # Most factors are observed in the same samples, and so can share a test's bases.
        tests_by_mask: dict[bytes, _ColumnAssociationTest] = {}
        for name, variable in variables.items():
            is_observed = variable.notna().to_numpy() & has_value
            if is_observed.sum() < MIN_OBSERVED_SAMPLES:
                continue
            key = is_observed.tobytes()
            if key not in tests_by_mask:
                tests_by_mask[key] = _ColumnAssociationTest(values[is_observed], units[is_observed])
            r2, p_value = tests_by_mask[key].compute_association(variable[is_observed])
            yield name, column, category, is_observed.sum(), r2, p_value


class _ColumnAssociationTest:
    """Pillai's trace test of variables against one column, on ranks of numbers and indicators of levels.

    Depending on the two types, it equals Spearman's, the Kruskal-Wallis or Pearson's chi-squared test. With repeated
    subjects it uses the deviations within subjects if the column varies there, and else the subjects' means.
    """

    def __init__(self, values: pd.Series, groups: np.ndarray) -> None:
        encoded = _encode_column(values)
        self.subject_codes = np.unique(groups, return_inverse=True)[1]
        self.n_subjects = int(self.subject_codes.max()) + 1
        within_variance = self._centre_within_subjects(encoded).var(axis=0).sum()
        self.is_paired = is_paired_contrast(within_variance, encoded.var(axis=0).sum())
        self.ordinal_values = _to_ordinal(encoded)
        self.basis = _compute_centred_basis(encoded)
        has_repeats = self.n_subjects < len(groups)
        self.test_basis = _compute_centred_basis(self._remove_repeated_measures(encoded)) if has_repeats else self.basis

    def compute_association(self, variable: pd.Series) -> tuple[float, float]:
        """Return the adjusted R² of `variable` on the column, and the p-value. Both are NaN if it cannot be tested."""
        n_samples = len(variable)
        n_predictors = self.basis.shape[1]
        encoded = _encode_column(variable)
        if variable.dtype == float:
            # R² refers to the factor's values, although the test is of its ranks.
            response = variable.to_numpy().clip(-_MAX_ABS_FACTOR_SCORE, _MAX_ABS_FACTOR_SCORE)[:, None]
        else:
            response = encoded
        response_basis = _compute_centred_basis(response)
        if not response_basis.size or not 0 < n_predictors < n_samples - 2:
            return np.nan, np.nan
        r2 = compute_pillai_trace(self.basis, response_basis) / response_basis.shape[1]
        null_r2 = n_predictors / (n_samples - 1)

        variable_basis = _compute_centred_basis(self._remove_repeated_measures(encoded))
        n_independent = n_samples - self.n_subjects if self.is_paired else self.n_subjects - 1
        p_value = compute_pillai_p_value(self.test_basis, variable_basis, n_independent)
        p_value = bound_p_value(p_value, _to_ordinal(encoded), self.ordinal_values, self.subject_codes)
        return max(0, (r2 - null_r2) / (1 - null_r2)), p_value

    def _remove_repeated_measures(self, encoded: np.ndarray) -> np.ndarray:
        if self.n_subjects == len(encoded):
            return encoded
        return self._centre_within_subjects(encoded) if self.is_paired else self._compute_subject_means(encoded)

    def _centre_within_subjects(self, encoded: np.ndarray) -> np.ndarray:
        return encoded - self._compute_subject_means(encoded)[self.subject_codes]

    def _compute_subject_means(self, encoded: np.ndarray) -> np.ndarray:
        return pd.DataFrame(encoded).groupby(self.subject_codes).mean().to_numpy()


def _compute_survival_association(
    variable: pd.Series, survival: SurvivalData, groups: np.ndarray
) -> tuple[int, float, float]:
    """Return the sample count, R² and p-value of the Cox score test, which for labels is the log-rank test.

    R² is Cox and Snell's, with the score statistic for the likelihood ratio and the events for the sample size.
    """
    is_observed = variable.notna().to_numpy() & survival.observed_mask
    y = survival.y[is_observed[survival.observed_mask]]
    n_events = y["event"].sum()
    if n_events < _MIN_EVENTS:
        return len(y), np.nan, np.nan
    encoded = _encode_column(variable[is_observed])
    basis = _compute_centred_basis(encoded)
    if not basis.size:
        return len(y), np.nan, np.nan
    subject_codes = np.unique(groups[is_observed], return_inverse=True)[1]
    task = SurvivalTask(y)
    target = task.encode_target(y)
    weights = survival.select_weights(is_observed[survival.observed_mask])
    statistic = CoxModel.from_target(target, basis, weights).compute_score_statistic(subject_codes)
    p_value = scipy.special.chdtrc(basis.shape[1], statistic)
    p_value = bound_p_value(p_value, _to_ordinal(encoded), encode_outcome(task, target), subject_codes)
    return len(y), -np.expm1(-statistic / n_events), p_value


def _encode_column(column: pd.Series) -> np.ndarray:
    """Return one column of ranks for floats, and else an indicator column for each level, with rare levels pooled."""
    if column.dtype == float:
        return column.rank(pct=True).to_numpy()[:, None]
    codes = pd.factorize(column, sort=True)[0]
    is_rare = np.bincount(codes)[codes] < _MIN_SAMPLES_PER_LEVEL
    return pd.get_dummies(np.where(is_rare, -1, codes)).to_numpy(float)


def _to_ordinal(encoded: np.ndarray) -> np.ndarray:
    """Reduce ranks or indicators to one number per sample. Levels are ordered by size, so equal partitions align."""
    return encoded @ (1 + np.argsort(np.argsort(encoded.sum(axis=0))))


def _compute_centred_basis(columns: np.ndarray) -> np.ndarray:
    return compute_orthonormal_basis(columns - columns.mean(axis=0))

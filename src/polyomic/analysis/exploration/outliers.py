"""Detection of samples in which a view is nearly empty, or is poorly reconstructed by the factors."""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation

from polyomic.data.cohort import Cohort
from polyomic.data.view import View
from polyomic.preprocessing.assay_detection import is_discrete

type _Reason = Literal["empty", "outlying"]

#: In robust standard deviations of the log statistic. Heuristic, and strict, since every sample and view is screened.
_OUTLIER_Z_THRESHOLD = 5
#: An outlier must also differ from the median by this factor, since a wide view's statistics barely vary. Heuristic.
_MIN_RATIO_BY_REASON: dict[_Reason, float] = {"empty": 2.0, "outlying": 1.5}
#: Heuristic: with fewer features, one extreme value decides a sample's statistic.
_MIN_FEATURES = 10


def find_outlier_samples(
    cohort: Cohort, prepared_views: Mapping[str, View], factors: pd.DataFrame, loadings: pd.DataFrame
) -> pd.DataFrame:
    """Return a row for each outlying sample of each continuous view.

    For the reason "empty", `value` is the fraction of features with a signal. For "outlying", it is the root mean
    square of the factor model's residuals. `typical` is the median of `value` over the samples.
    """
    rows = []
    for name in loadings.index.unique("view"):
        view = cohort.views[name]
        if len(view.features) < _MIN_FEATURES or is_discrete(view.values[view.present_mask]):
            continue
        sample_ids = cohort.sample_ids[view.present_mask]
        prepared_view = prepared_views[name]
        reconstruction = factors.to_numpy(np.float32) @ loadings.loc[name].to_numpy().T
        residuals = (prepared_view.select_observed(prepared_view.features) - reconstruction)[view.present_mask]
        residual_rms = np.sqrt(pd.DataFrame(residuals**2, sample_ids).mean(axis=1))
        detection_rates = pd.Series(_compute_detection_rate(view), sample_ids)
        rows += [(name, *row) for row in _find_extreme_values(detection_rates, "empty")]
        rows += [(name, *row) for row in _find_extreme_values(residual_rms, "outlying")]
    table = pd.DataFrame(rows, columns=["view", "sample_id", "reason", "value", "typical"])
    return table.drop_duplicates(["view", "sample_id"], ignore_index=True)


def _compute_detection_rate(view: View) -> np.ndarray:
    """Return the fraction of each sample's values above its minimum, where zeros and imputed floors lie."""
    values = view.values[view.present_mask]
    return (values > np.fmin.reduce(values, axis=1, keepdims=True)).mean(axis=1)


def _find_extreme_values(values: pd.Series, reason: _Reason) -> Iterator[tuple[str, _Reason, float, float]]:
    """Yield the ID, `reason`, value and median for each value that is far too low ("empty") or high ("outlying")."""
    log_values = np.log(values.dropna().clip(lower=1e-6))
    deviations = log_values - log_values.median()
    if reason == "empty":
        deviations = -deviations
    robust_sd = median_abs_deviation(log_values, scale="normal")
    threshold = max(_OUTLIER_Z_THRESHOLD * robust_sd, np.log(_MIN_RATIO_BY_REASON[reason]))
    for sample_id in deviations.index[deviations > threshold]:
        yield sample_id, reason, float(values[sample_id]), float(values.median())

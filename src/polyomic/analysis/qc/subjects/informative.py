"""Which views have enough independent features to tell one subject from another."""

import numpy as np

from polyomic.analysis.qc.subjects.similarity import select_probe_rows
from polyomic.data.view import View

#: With fewer informative features, unrelated samples match by chance, as patients who share one lesion do. A heuristic.
MIN_INFORMATIVE_FEATURES = 20
#: The interquartile range, in standard deviations, of a feature that varies in most samples. A normal one has 1.35.
_MIN_INFORMATIVE_IQR = 0.25
#: Enough samples that rounded values rarely make two features equal in all, and few enough that segments still do.
_N_SEGMENT_PROBE_SAMPLES = 4
_MIN_FEATURES_PER_SEGMENT = 4


def has_informative_features(prepared_view: View) -> bool:
    """Return whether enough features of the standardised `prepared_view` vary in most samples, not only in a few."""
    values = prepared_view.take(select_probe_rows(prepared_view.present_mask)).subsample_features()
    lower, upper = np.sort(values, axis=0)[[len(values) // 4, -1 - len(values) // 4]]
    return bool(np.count_nonzero(upper - lower >= _MIN_INFORMATIVE_IQR) >= MIN_INFORMATIVE_FEATURES)


def is_segmented(raw_view: View) -> bool:
    """Return whether the features of `raw_view` repeat few values, as the bins of copy-number segments do."""
    values = raw_view.values[select_probe_rows(raw_view.present_mask)[:_N_SEGMENT_PROBE_SAMPLES]]
    # Undetected values are equal too, and are left out.
    values = values[:, (values > np.fmin.reduce(values, axis=1, keepdims=True)).any(axis=0)]
    if np.array_equal(values, values.round(), equal_nan=True):  # low counts repeat too
        return False
    checksums = np.random.default_rng(0).random(len(values))[:, None] * np.nan_to_num(values)
    return _MIN_FEATURES_PER_SEGMENT * len(np.unique(checksums.sum(axis=0))) < values.shape[1]

"""The values of an exploration's heat map."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage

from polyomic.data.view import View
from polyomic.findings.exploration import select_top_loadings

#: Display limits.
_MAX_HEAT_MAP_FEATURES = 48
_MAX_HEAT_MAP_SAMPLES = 1500


def build_heat_map_table(
    factors: pd.DataFrame, labels: np.ndarray, loadings: pd.DataFrame, views: Mapping[str, View], seed: int
) -> pd.DataFrame:
    """Return samples × each factor's top features, with the samples ordered by subtype and then by Ward's linkage."""
    rows = np.sort(np.random.default_rng(seed).permutation(len(factors))[:_MAX_HEAT_MAP_SAMPLES])
    rows = rows[leaves_list(linkage(factors.to_numpy()[rows], "ward"))]
    rows = rows[np.argsort(np.where(labels > 0, labels, np.inf)[rows], kind="stable")]
    n_per_factor = max(2, _MAX_HEAT_MAP_FEATURES // factors.shape[1])
    features = [
        feature for _, column in loadings.items() for feature in select_top_loadings(column, n_per_factor).index
    ]
    values = {
        f"{feature} ({view})": views[view].select_observed(pd.Index([feature]))[rows, 0].astype(float).round(3)
        for view, feature in features[:_MAX_HEAT_MAP_FEATURES]
    }
    return pd.DataFrame({"sample_id": factors.index[rows]} | values)

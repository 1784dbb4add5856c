"""Locally weighted linear regression (LOWESS; Cleveland 1979), for trends over features."""

import numpy as np

#: The fraction of the points that each local fit uses, as in voom (Law et al. 2014).
_SPAN = 0.5
#: The curve is fitted at twice this many anchors and interpolated, from at most twice this many points.
_ANCHOR_COUNT = 15
_SUFFICIENT_POINT_COUNT = 2000
#: Cleveland's bisquare weights reach 0 at this multiple of the median absolute residual.
_BISQUARE_SCALE = 6


def fit_lowess(x: np.ndarray, y: np.ndarray, n_robust_iterations: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return ascending anchors and the curve's values at them, as arguments for `np.interp`."""
    indices = np.argsort(x, kind="stable")[:: max(1, len(x) // _SUFFICIENT_POINT_COUNT)]
    x, y = x[indices].astype(float), y[indices].astype(float)
    grid = np.linspace(0, 1, _ANCHOR_COUNT)
    anchors = np.unique(np.r_[np.quantile(x, grid), x[0] + grid * np.ptp(x)])
    offsets = x - anchors[:, None]
    bandwidths = np.maximum(np.quantile(np.abs(offsets), _SPAN, axis=1, keepdims=True), 1e-30)
    offsets = np.clip(offsets / bandwidths, -1, 1)
    kernel = (1 - np.abs(offsets) ** 3) ** 3 + 1e-12

    def fit_curve(weights: np.ndarray) -> np.ndarray:
        weights = weights / weights.sum(axis=1, keepdims=True)
        mean_offsets = (weights * offsets).sum(axis=1)
        deviations = offsets - mean_offsets[:, None]
        slopes = (weights * deviations) @ y / ((weights * deviations**2).sum(axis=1) + 1e-6)
        return weights @ y - slopes * mean_offsets

    curve = fit_curve(kernel)
    for _ in range(n_robust_iterations):
        distances = np.abs(y - np.interp(x, anchors, curve))
        scaled = np.minimum(distances / max(_BISQUARE_SCALE * np.median(distances), 1e-30), 1)
        curve = fit_curve(kernel * ((1 - scaled**2) ** 2 + 1e-6))
    return anchors, curve

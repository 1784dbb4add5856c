"""A view's leading principal components, on which the identity checks compare it with other views."""

from dataclasses import dataclass

import numpy as np

from polyomic.data.view import View
from polyomic.stats.decomposition import compute_truncated_svd

#: Heuristics: more components identify a sample better, but canonical correlation analysis overfits on too many.
_MAX_COMPONENTS = 60
_SAMPLES_PER_COMPONENT = 6
#: A component with a smaller singular value, relative to the first, is numerical noise.
_MIN_SINGULAR_VALUE_RATIO = 1e-3
#: In standard deviations. It clips about 0.05% of normally distributed scores.
_MAX_ABS_COMPONENT_SCORE = 3.5


@dataclass(frozen=True, eq=False)
class ViewPCA:
    """A preprocessed view with its principal component analysis."""

    view: View
    #: The scores, of shape (n_samples, n_components), with unit variance, and 0 for samples that lack the view.
    components: np.ndarray
    #: Each component's standard deviation before scaling.
    standard_deviations: np.ndarray
    explained_variance_ratio: np.ndarray

    @classmethod
    def fit(cls, view: View) -> ViewPCA:
        """Compute a truncated SVD of a subsample of the features of `view`, which must be centred."""
        values = view.subsample_features()[view.present_mask]
        n_samples, n_present = len(view.present_mask), len(values)
        if not values.any():
            return cls(view, np.zeros((n_samples, 0), np.float32), np.zeros(0), np.zeros(0))
        n_components = min(_MAX_COMPONENTS, max(2, n_present // _SAMPLES_PER_COMPONENT), *values.shape)
        left_vectors, singular_values = compute_truncated_svd(values, n_components, n_iter=2)
        is_retained = singular_values > _MIN_SINGULAR_VALUE_RATIO * singular_values[0]
        singular_values = singular_values[is_retained]
        components = np.zeros((n_samples, len(singular_values)), np.float32)
        components[view.present_mask] = left_vectors[:, is_retained] * n_present**0.5
        explained_variance_ratio = singular_values**2 / np.vecdot(values, values).sum()
        return cls(view, components, singular_values / n_present**0.5, explained_variance_ratio)

    @property
    def present_mask(self) -> np.ndarray:
        """The mask of the samples that have the view."""
        return self.view.present_mask

    @property
    def clipped_components(self) -> np.ndarray:
        """The scores, winsorised to limit the influence of outliers."""
        return self.components.clip(-_MAX_ABS_COMPONENT_SCORE, _MAX_ABS_COMPONENT_SCORE)

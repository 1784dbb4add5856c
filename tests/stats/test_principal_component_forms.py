"""Principal components from the scatter matrix and from the Gram matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polyomic.stats.decomposition import PrincipalComponents


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)], ids=["scatter", "gram"])
def test_principal_components_match_svd_of_training_rows(shape):
    values = np.random.default_rng(0).standard_normal(shape)
    train_mask = np.arange(len(values)) > 1
    components = PrincipalComponents.fit(np.hsplit(values, 2), train_mask, lambda: values @ values.T)
    assert_allclose(components.eigenvalues, np.linalg.svd(values[train_mask]).S ** 2)
    axes = components.to_feature_weights(np.eye(len(components.eigenvalues)))
    assert_allclose(values @ axes, components.coordinates, atol=1e-9)

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from polyomic.predictor.nodes.covariates import CovariateNode


def make_covariates(age, sex):
    return pd.DataFrame({"age": age, "sex": pd.Series(sex, dtype=object)})


def test_covariate_node_imputes_mean_for_missing_value_or_unseen_level():
    node = CovariateNode.fit(make_covariates([40, 60, np.nan, np.nan], ["f", "m", "m", "m"]))

    encoded = node(make_covariates([60, np.nan, 50], ["F", "other", None]))

    assert_allclose(encoded, [[1, 0.75, -0.75], [0, 0, 0], [0, 0, 0]])

import numpy as np
import pytest

from polyomic.predictor.training_summary import SCORE_QUANTILE_LEVELS, compute_score_quantiles


class IdentityLink:
    def predict_response(self, scores):
        return scores


@pytest.mark.parametrize("n_samples", [12, 51, 5000])
def test_score_quantiles_are_accurate_but_equal_no_sample(n_samples):
    scores = np.random.default_rng(0).normal(size=(n_samples, 1))
    quantiles = compute_score_quantiles(scores, IdentityLink())[:, 0]
    assert not np.isin(quantiles, scores.astype(np.float32)).any()
    assert np.abs((scores < quantiles).mean(axis=0) - SCORE_QUANTILE_LEVELS).max() < 0.005 + 4 / n_samples

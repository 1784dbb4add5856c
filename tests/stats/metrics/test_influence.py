"""Influence values against the effect of duplicating a sample."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.helpers.predictions import OUTCOMES, simulate_predictions

N_DUPLICATED_ROWS = 15


def compute_all_statistics(scorer, table):
    statistics = scorer.compute_metrics(table)
    predictions = scorer.to_binary_predictions(table)
    if predictions is None:
        return statistics | scorer.compute_calibration_metrics(table)
    statistics["average_precision"] = predictions.compute_average_precision()
    return statistics | predictions.compute_decision_metrics(0.1) | predictions.fit_calibration_line()


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_influence_equals_effect_of_duplicating_sample(outcome):
    scorer, table = simulate_predictions(outcome, 400)
    statistics = compute_all_statistics(scorer, table)
    perturbed = [
        compute_all_statistics(scorer, pd.concat([table, table[row : row + 1]])) for row in range(N_DUPLICATED_ROWS)
    ]

    for name, statistic in statistics.items():
        changes = [float(recomputed[name].value - statistic.value) for recomputed in perturbed]
        tolerance = 0.25 * statistic.influence.std()
        assert_allclose(changes, statistic.influence[:N_DUPLICATED_ROWS], atol=tolerance, err_msg=name)

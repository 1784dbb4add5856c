"""The confounders within whose levels predictions are scored, and what follows for tests of those predictions."""

from collections.abc import Sequence

import numpy as np

from polyomic.analysis.qc.confounders import Confounder
from polyomic.data.cohort import Cohort
from polyomic.data.technical_levels import encode_technical_levels, list_nuisance_columns
from polyomic.stats.metrics.scored_predictions import ScoredPredictions
from polyomic.stats.nuisance import determines_outcome
from polyomic.stats.tasks import Task


def list_confounded_columns(cohort: Cohort, task: Task, confounders: Sequence[Confounder]) -> list[str]:
    """Return the technical `confounders` that are no covariate, and within whose levels the outcome still varies."""
    names = {confounder.name for confounder in confounders if confounder.is_technical}
    if not names:
        return []
    levels = encode_technical_levels(cohort, [name for name in list_nuisance_columns(cohort) if name in names])
    target = task.encode_target(cohort.get_outcome())
    return [name for name, codes in levels.items() if not determines_outcome(task, target, codes)]


def combine_chance_p_values(scored: ScoredPredictions, score_test_p_value: float) -> tuple[float, float]:
    """Return the p-values against chance without and with adjustment, given that of the adjusted score test.

    A score that beats chance only across the levels of a confounder fails the second.
    """
    p_value = scored.p_value_against_chance
    pooled = scored.drop_case_mix()
    if pooled is scored:
        return p_value, score_test_p_value
    return min(p_value, pooled.p_value_against_chance), max(p_value, score_test_p_value)


def encode_stratum_indicators(scored: ScoredPredictions) -> np.ndarray:
    """Return an indicator of each stratum but the first, of shape (n_samples, n_strata - 1), in the cohort's order."""
    table = scored.select_first_repeat().table.sort_index()
    strata = table["stratum"].to_numpy() if "stratum" in table else np.zeros(len(table))
    return (strata[:, None] == np.unique(strata)[1:]).astype(float)

"""Scores and notes of leave-one-site-out cross-validation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.analysis.clinical.subgroups import score_by_level
from polyomic.formatting import format_count, format_list
from polyomic.notes import Note
from polyomic.stats.metrics.scored_predictions import ScoredPredictions
from polyomic.study.evaluation.plan import EvaluationPlan

#: A view is reported as uncorrected if most samples are in a batch that occurs at one site only.
_MAX_SINGLE_SITE_FRACTION = 0.5


def compute_site_scores(plan: EvaluationPlan, scored: ScoredPredictions) -> pd.DataFrame:
    """Return each site's scores, by decreasing weight.

    One model predicts a whole site, so the intervals are not inflated for overlapping training sets.
    """
    site_names = pd.Index([str(split.fold) for split in plan.splits])
    sites = pd.Series(pd.Categorical.from_codes(plan.test_split_indices, site_names))
    uninflated = replace(scored, cluster_variance=scored.cluster_variance.remove_inflation())
    table = score_by_level(uninflated, sites, with_calibration=False).rename(columns={"level": "site"})
    return table.sort_values("weight", ascending=False, kind="stable", ignore_index=True)


def build_site_notes(plan: EvaluationPlan, column: str) -> Iterator[Note]:
    """Yield notes on unscorable sites, inner folds that mix sites, and uncorrected batches. `column` has the sites."""
    y = plan.cohort.get_outcome()
    unscored_splits = [split for split in plan.splits if not plan.scorer.compute_fold_weight(y[split.test_mask])]
    if unscored_splits:
        n_samples = sum(int(split.test_mask.sum()) for split in unscored_splits)
        finding = (
            f"{format_count(len(unscored_splits), 'site')} with {format_count(n_samples, 'sample')} in all cannot be "
            "scored"
        )
        site_names = format_list(split.fold for split in unscored_splits)
        reason = (
            "since no two of a site's samples can be ranked by outcome. "
            "They are still predicted, and serve for training."
        )
        yield Note(f"{finding} ({site_names}), {reason}", "sites", anonymous_text=f"{finding}, {reason}")
    n_mixed_splits = sum(not plan.build_training_set(split, "none").is_split_by_site for split in plan.splits)
    if n_mixed_splits:
        yield Note(
            f"In {n_mixed_splits} of the {len(plan.splits)} training sets the sites are too few or too unequal to be "
            "held out in turn, so their inner folds mix them.",
            "sites",
        )
    uncorrected_views = [
        str(view)
        for view, batches in plan.cohort.batches.items()
        if _is_single_site_batch(batches, plan.test_split_indices).mean() > _MAX_SINGLE_SITE_FRACTION
    ]
    if uncorrected_views:
        yield Note(
            f"A held-out {column} is a batch that training did not see, so it stays uncorrected in "
            f"{format_list(sorted(uncorrected_views))}, as a new site's samples would.",
            "sites",
        )


def _is_single_site_batch(batches: pd.Series, sites: np.ndarray) -> pd.Series:
    """Return, for each sample, whether its batch occurs at only one site."""
    return pd.Series(sites, batches.index).groupby(batches).transform("nunique") == 1

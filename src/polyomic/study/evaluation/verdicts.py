"""Hypothesis tests on held-out predictions: against chance, beyond the covariates, and adjusted for confounders."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from polyomic.analysis.clinical.added_value import AdjustmentSet, compute_directional_p_value, decide_verdict
from polyomic.analysis.clinical.case_mix import combine_chance_p_values
from polyomic.analysis.qc.confounders import Confounder
from polyomic.stats.metrics.base import get_fold_codes, get_sample_weights, refine_by_stratum, standardise_within_strata
from polyomic.stats.metrics.intervals import CV_VARIANCE_INFLATION, Estimate
from polyomic.stats.metrics.scored_predictions import ScoredPredictions
from polyomic.stats.multitest import compute_holm_p_values
from polyomic.study.evaluation.plan import EvaluationPlan, FoldPrediction


@dataclass(frozen=True, eq=False)
class EvaluatedModel:
    """The held-out predictions of a candidate or a reference model."""

    label: dict[str, str]
    scored_predictions: ScoredPredictions
    #: The omics' contribution to the scores, standardised within folds, of shape (n_samples, n_outputs).
    omics_scores: np.ndarray
    #: The mean of the decision thresholds fitted in the folds.
    cutoff: float | None
    #: The views of a reference model, or None for a candidate.
    views: tuple[str, ...] | None = None

    @classmethod
    def from_predictions(
        cls,
        plan: EvaluationPlan,
        label: dict[str, str],
        predictions: Sequence[FoldPrediction],
        views: tuple[str, ...] | None = None,
    ) -> Self:
        """Pool `predictions`, which has one item for each split of `plan`."""
        scored = plan.score_predictions(predictions)
        omics_scores = np.vstack([prediction.omics_scores for prediction in predictions])
        omics_scores = standardise_within_strata(omics_scores, get_fold_codes(scored.table))
        fold_cutoffs = [getattr(prediction.link, "cutoff", None) for prediction in predictions]
        cutoffs = [cutoff for cutoff in fold_cutoffs if cutoff is not None]
        mean_cutoff = float(np.mean(cutoffs)) if cutoffs else None
        return cls(label, scored, scored.average_over_repeats(omics_scores), mean_cutoff, views)


class HypothesisTests:
    """The tests behind a study's verdicts. Holm's method controls the family-wise error rate of each `family`."""

    def __init__(self, plan: EvaluationPlan, confounders: Sequence[Confounder]) -> None:
        cohort = plan.cohort
        self.plan = plan
        self.adjustment_set = AdjustmentSet(
            plan.task,
            cohort.get_outcome(),
            cohort.groups,
            cohort.covariates,
            confounders,
            CV_VARIANCE_INFLATION,
            cohort.weights,
        )
        self._has_subject_leakage = plan.has_subject_leakage

    def compute_verdicts(self, family: Sequence[EvaluatedModel]) -> dict[EvaluatedModel, dict[str, str]]:
        """Return each model's `beats_chance` and `beats_covariates`, which are equal if there are no covariates."""
        chance_verdicts = self._test_against_chance(family)["verdict"]
        if self.plan.cohort.roles.covariates:
            covariate_verdicts = self._run_score_tests(family)["verdict"].tolist()
        else:
            covariate_verdicts = chance_verdicts
        return {
            model: {"beats_chance": chance_verdict, "beats_covariates": covariate_verdict}
            for model, chance_verdict, covariate_verdict in zip(
                family, chance_verdicts, covariate_verdicts, strict=True
            )
        }

    def compute_added_value(
        self, family: Sequence[EvaluatedModel], covariate_model: EvaluatedModel | None
    ) -> pd.DataFrame:
        """Return each model's score test beyond the covariates, and its gain in the primary metric."""
        table = self._run_score_tests(family)
        if not self.plan.cohort.roles.covariates:
            table = table.assign(**self._test_against_chance(family))
        if covariate_model is None:
            return table
        gains = [model.scored_predictions.estimate_difference(covariate_model.scored_predictions) for model in family]
        return table.join(pd.DataFrame([gain.to_difference_columns() for gain in gains]))

    def compute_conditional_view_tests(self, view_models: Sequence[EvaluatedModel]) -> pd.DataFrame:
        """Return each view's score test beyond the covariates and all other views. It is empty for a single view."""
        if len(view_models) < 2:
            return pd.DataFrame()
        return self._run_score_tests(view_models, adjust_for_other_models=True)

    def compute_stratified_scores(self, scored: ScoredPredictions) -> pd.DataFrame:
        """Return, for each confounder, the primary metric within its strata.

        The metric of `scored` is already within the plan's `confounded_columns`, so their rows repeat it.
        """
        rows = []
        for confounder in self.adjustment_set.confounders:
            is_standardised = confounder.name in self.plan.confounded_columns
            estimate = scored.estimate_metric() if is_standardised else self._estimate_within(scored, confounder.strata)
            rows.append(
                {
                    "confounder": confounder.name,
                    "n_levels": len(np.unique(confounder.strata)),
                    "p_tie": confounder.reported_p_value,
                    "is_standardised": is_standardised,
                    "metric": self.plan.scorer.primary_metric,
                    **estimate.to_interval_columns(),
                }
            )
        return pd.DataFrame(rows)

    def _estimate_within(self, scored: ScoredPredictions, strata: np.ndarray) -> Estimate:
        """Return the primary metric within `strata`, under the weights or strata of the case mix too."""
        scorer = self.plan.scorer
        metric = scorer.metrics[scorer.primary_metric]
        y = self.plan.cohort.get_outcome()
        samples = scored.select_first_repeat().table.sort_index()
        strata = refine_by_stratum(strata, samples)
        statistic = scorer.compute_stratified_metric(y, scored.comparable_scores, strata, get_sample_weights(samples))
        cluster_variance = self.plan.cluster_variance
        p_value_bound = cluster_variance.compute_p_value_bound(y, strata)
        return cluster_variance.estimate_metric(statistic, metric).apply_bound(p_value_bound, metric.chance_level)

    def _test_against_chance(self, family: Sequence[EvaluatedModel]) -> dict[str, list]:
        compute_p_value = self.adjustment_set.compute_confounder_adjusted_p_value
        predictions = [model.scored_predictions for model in family]
        pairs = [combine_chance_p_values(scored, compute_p_value(scored.comparable_scores)) for scored in predictions]
        return self._assign_verdicts([p_value for p_value, _ in pairs], [adjusted for _, adjusted in pairs])

    def _run_score_tests(
        self, family: Sequence[EvaluatedModel], *, adjust_for_other_models: bool = False
    ) -> pd.DataFrame:
        """Test each model's omics scores beyond the covariates, without and with the confounders."""

        def compute_z_score(model: EvaluatedModel, *, adjust_for_confounders: bool) -> float:
            other_models = [other for other in family if other is not model] if adjust_for_other_models else []
            return self.adjustment_set.compute_added_value_z(
                model.omics_scores,
                [other.omics_scores for other in other_models],
                adjust_for_confounders=adjust_for_confounders,
            )

        z_scores = [compute_z_score(model, adjust_for_confounders=False) for model in family]
        adjusted_z_scores = z_scores
        if self.adjustment_set.confounders:
            adjusted_z_scores = [compute_z_score(model, adjust_for_confounders=True) for model in family]
        p_values = [compute_directional_p_value(z) for z in z_scores]
        adjusted_p_values = [compute_directional_p_value(z) for z in adjusted_z_scores]
        return pd.DataFrame([model.label for model in family]).assign(
            beyond="other views" if adjust_for_other_models else "covariates",
            z=z_scores,
            p_value=p_values,
            z_adjusted=adjusted_z_scores,
            **self._assign_verdicts(p_values, adjusted_p_values),
        )

    def _assign_verdicts(self, p_values: list[float], confounder_adjusted_p_values: list[float]) -> dict[str, list]:
        """Return the columns `p_verdict` and `verdict`. A verdict is "yes" exactly if `p_verdict` is significant."""
        if self._has_subject_leakage:  # no adjustment can remove it, so every result counts as confounded
            confounder_adjusted_p_values = [1.0] * len(p_values)
        holm_p_values = compute_holm_p_values(np.array(p_values))
        holm_adjusted_p_values = compute_holm_p_values(np.array(confounder_adjusted_p_values))
        verdict_p_values = np.maximum(holm_p_values, holm_adjusted_p_values)
        is_confounding_shown = any(confounder.is_significant for confounder in self.adjustment_set.confounders)
        if not (self._has_subject_leakage or is_confounding_shown):
            # Without clear evidence of confounding, a test that fails after adjustment has merely lost power.
            holm_p_values = verdict_p_values
        verdicts = list(map(decide_verdict, holm_p_values, holm_adjusted_p_values, strict=True))
        return {"p_verdict": verdict_p_values.tolist(), "verdict": verdicts}

"""The effect of a treatment, on average and in each third of the predicted benefit, and the test of its variation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logit

from polyomic.analysis.clinical.added_value import AdjustmentSet, compute_directional_p_value, decide_verdict
from polyomic.analysis.markers.effect_sizes import regress_outcome
from polyomic.analysis.treatment.balance import ArmAssignment, build_baseline_table, encode_linear_terms
from polyomic.arrays import normalise_columns
from polyomic.data.cohort import Cohort
from polyomic.data.identifiers import MIN_CELL_SIZE, get_subject_codes
from polyomic.findings.schema.treatment import BENEFIT_THIRDS
from polyomic.findings.suppression import ALL_SAMPLES
from polyomic.predictor.benefit import get_outcome_direction
from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.stats.design import Design, is_paired_contrast
from polyomic.stats.metrics.base import standardise_within_strata
from polyomic.stats.metrics.influence import InfluenceStatistic, average_over_samples
from polyomic.stats.metrics.intervals import ClusterVariance
from polyomic.stats.metrics.survival import compute_survival_curve
from polyomic.stats.survival import FollowUp
from polyomic.stats.tasks.links import Link
from polyomic.stats.wald import (
    compute_confidence_bounds,
    compute_signed_z_scores,
    compute_wald_p_values,
    exponentiate_log_ratios,
)

#: The usual ten units for each parameter, in each arm. With fewer, the effect is not allowed a spline in a covariate,
#: or a value for each level of a technical column.
_MIN_GROUPS_PER_INTERACTION = 20
#: Unmeasured risk factors attenuate a constant odds or hazard ratio, and more so at high risk (non-collapsibility).
#: With such a factor of 0.5 to 1.5 standard deviations, numerical integration gives a change of up to 10% of the log
#: ratio for each standard deviation of prognosis. The test treats that as an error with this standard deviation.
_ATTENUATION_SD = 0.07
#: A further factor on a cross-validated variance, since all folds may select the same spurious feature. Without it, z
#: had a root mean square of 1.2 in five-fold null studies of benchmarks/treatment.py.
_SELECTION_VARIANCE_INFLATION = 1.5


@dataclass(frozen=True, eq=False)
class TreatmentAnalysis:
    """The comparison of a cohort's arms, given predictions from models that did not see the predicted samples."""

    cohort: Cohort
    #: Its covariates include the arm.
    adjustment_set: AdjustmentSet
    link: Link
    #: From `get_benefit_sign`.
    benefit_sign: int
    assignment: ArmAssignment
    #: The labels of the control arm and the treated arm.
    arms: tuple[str, str]
    #: From `BenefitModel.predict_arms`, with `repeat` and `fold`, indexed by row number in `cohort`.
    predictions: pd.DataFrame

    def build_tables(self, *, has_subject_leakage: bool = False) -> dict[str, pd.DataFrame]:
        """Return `treatment`, `treatment_effects`, `arm_balance` and, for survival, `treatment_curves`."""
        effects = pd.DataFrame([self._estimate_effects(name, mask) for name, mask in self._group_masks.items()])
        average_z, average_p_value = effects[["z", "p_value"]].iloc[0]
        variation_z = self._compute_variation_z(average_z)
        variation_p_value = compute_directional_p_value(variation_z)
        variation_verdict = decide_verdict(variation_p_value, 1 if has_subject_leakage else variation_p_value)
        rows = [
            ("average_effect", average_z, average_p_value, decide_verdict(average_p_value, average_p_value)),
            ("benefit_varies", variation_z, variation_p_value, variation_verdict),
        ]
        tables = {
            "treatment": pd.DataFrame(rows, columns=["question", "z", "p_value", "verdict"]),
            "treatment_effects": effects.drop(columns="z"),
            "arm_balance": self.assignment.balance,
        }
        if self.adjustment_set.task.is_censored:
            tables["treatment_curves"] = pd.concat(self._iter_curves(), ignore_index=True)
        return tables

    def _compute_variation_z(self, average_z: float) -> float:
        """Return the score test's z for the product of the arm and the predicted effect, on the link's scale.

        The null model has the main effects of the arm and of both scores, and lets the effect vary with the covariates
        and the technical columns, which the omics might otherwise stand for. `average_z` is that of the average effect.
        """
        arm_residuals = self.assignment.residuals[:, None]
        prognosis, effect = np.hsplit(self._standardised_scores, 2)
        modifiers = self._build_effect_modifiers()
        null_terms = [prognosis, effect, self._propensity_logits, arm_residuals, modifiers, arm_residuals * modifiers]
        z = self.adjustment_set.compute_added_value_z(
            arm_residuals * effect * self._direction, null_terms, adjust_for_confounders=True
        )
        if self.adjustment_set.variance_inflation > 1:
            z /= _SELECTION_VARIANCE_INFLATION**0.5
        if self.adjustment_set.task.has_dispersion:  # a difference in means is collapsible
            return z
        # The slope on a standardised score has about the standard error of the average effect, before inflation.
        correlation = normalise_columns(prognosis)[:, 0] @ normalise_columns(effect)[:, 0]
        bias_variance = (_ATTENUATION_SD * correlation * np.nan_to_num(average_z)) ** 2
        return z / np.sqrt(1 + bias_variance / self.adjustment_set.variance_inflation)

    @cached_property
    def _direction(self) -> np.ndarray:
        return get_outcome_direction(self.link, self.adjustment_set.task.n_outputs)

    @cached_property
    def _group_codes(self) -> np.ndarray:
        return np.unique(self.adjustment_set.groups, return_inverse=True)[1]

    @cached_property
    def _propensity_logits(self) -> np.ndarray:
        """Centred, of shape (n_samples, 1). They are 0 if the arms look randomised."""
        logits = logit(self.assignment.propensity)
        return (logits - logits.mean())[:, None]

    @cached_property
    def _standardised_scores(self) -> np.ndarray:
        """`prognosis` and `effect`, standardised within folds and averaged over repeats: (n_samples, 2)."""
        fold_codes = self.predictions.groupby(["repeat", "fold"]).ngroup().to_numpy()
        scores = standardise_within_strata(self.predictions[["prognosis", "effect"]].to_numpy(), fold_codes)
        return pd.DataFrame(scores, self.predictions.index).groupby(level=0).mean().to_numpy()

    @cached_property
    def _first_repeat(self) -> pd.DataFrame:
        return self.predictions.query("repeat == 1").sort_index()

    @cached_property
    def _group_masks(self) -> dict[str, np.ndarray]:
        """The masks of all samples and, unless an arm has few subjects in one, of the thirds of the benefit.

        Ranks are within folds: a fold's mean prediction is lower where its own effect is higher.
        """
        benefit = self._first_repeat.groupby("fold")["benefit"]
        quantiles = ((benefit.rank() - 0.5) / benefit.transform("size")).to_numpy()
        third_indices = (len(BENEFIT_THIRDS) * quantiles).astype(int)
        thirds = {BENEFIT_THIRDS[index]: third_indices == index for index in np.unique(third_indices).tolist()}
        subjects = get_subject_codes(self.adjustment_set.groups, self.cohort.roles.group)
        sizes = [len(np.unique(subjects[arm_mask])) for mask in thirds.values() for arm_mask in self._split_arms(mask)]
        has_thirds = len(thirds) > 1 and min(sizes) >= MIN_CELL_SIZE
        return {ALL_SAMPLES: np.ones(len(self.cohort), dtype=bool)} | (thirds if has_thirds else {})

    def _split_arms(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the masks of the control samples and the treated samples within `mask`."""
        return mask & ~self.assignment.is_treated, mask & self.assignment.is_treated

    def _build_effect_modifiers(self) -> np.ndarray:
        """Return the design matrix of the other covariates and the technical columns, as far as the sample allows."""
        baseline = build_baseline_table(self.cohort)
        max_columns = (self._group_codes.max() + 1) / _MIN_GROUPS_PER_INTERACTION
        baseline = baseline.loc[:, baseline.columns.isin(self.cohort.covariates) | (baseline.nunique() <= max_columns)]
        node = CovariateNode.fit(baseline)
        return node(baseline) if node.n_columns <= max_columns else encode_linear_terms(baseline)

    def _estimate_effects(self, name: str, mask: np.ndarray) -> dict[str, object]:
        """Return the row of `treatment_effects` for the samples in `mask`, with the `z` of the adjusted effect."""
        # Membership of a third comes from cross-validation; the comparison of all samples does not.
        variance_inflation = 1 if mask.all() else self.adjustment_set.variance_inflation
        estimate, error, degrees_of_freedom = self._regress_on_arm(mask)
        error *= variance_inflation**0.5
        p_value = compute_wald_p_values(estimate, error, degrees_of_freedom)
        bounds = compute_confidence_bounds(estimate, error, degrees_of_freedom)
        arm_masks = self._split_arms(mask)
        control, treated = map(self._estimate_mean_outcome, arm_masks)
        difference = (treated - control) * self.benefit_sign
        difference_error = ClusterVariance(self._group_codes, variance_inflation).compute_standard_error(difference)
        n_groups = min(len(np.unique(self._group_codes[arm_mask])) for arm_mask in arm_masks)
        difference_bounds = compute_confidence_bounds(difference.value, np.array(difference_error), n_groups - 1)
        if not self.adjustment_set.task.has_dispersion:
            bounds = exponentiate_log_ratios(bounds)
        if self.link.predicts_probability:
            difference_bounds = difference_bounds.clip(-1, 1)
        return {
            "group": name,
            **dict(zip(("control_arm", "treated_arm"), self.arms, strict=True)),
            **dict(zip(("n_control", "n_treated"), map(np.count_nonzero, arm_masks), strict=True)),
            "observed_control": float(control.value),
            "observed_treated": float(treated.value),
            **dict(zip(("benefit", "benefit_low", "benefit_high"), difference_bounds.tolist(), strict=True)),
            "predicted_benefit": np.average(self._first_repeat["benefit"], weights=mask * self._overlap_weights),
            **dict(zip(("effect", "effect_low", "effect_high"), bounds.tolist(), strict=True)),
            "p_value": p_value,
            "z": compute_signed_z_scores(p_value, self.benefit_sign * estimate),
        }

    @cached_property
    def _overlap_weights(self) -> np.ndarray:
        return np.abs(self.assignment.residuals)

    def _regress_on_arm(self, mask: np.ndarray) -> np.ndarray:
        """Return the arm's coefficient in the samples `mask`, with its standard error and degrees of freedom.

        The model adjusts for the prognostic score and the propensity. For all samples, it also adjusts for the
        covariates and confounders, for which a third may be too small.
        """
        adjustment_set = self.adjustment_set
        task = adjustment_set.task
        columns = [np.ones((len(mask), 1)), self._standardised_scores[:, :1], self._propensity_logits]
        if mask.all():
            columns.append(
                encode_linear_terms(adjustment_set.covariates.drop(columns=str(self.cohort.roles.treatment)))
            )
            columns += [confounder.columns for confounder in adjustment_set.confounders]
        design = Design.fit(task, adjustment_set.target[mask], self._group_codes[mask], np.hstack(columns)[mask])
        arm = self.assignment.is_treated[mask, None].astype(np.float32)
        within_group_variance = np.mean((arm - design.compute_group_means(arm)[design.groups]) ** 2)
        is_paired = task.supports_pairing and is_paired_contrast(within_group_variance, arm.var())
        # `regress_outcome` models the last output.
        return regress_outcome(arm, replace(design, is_paired=is_paired))[:, 0] * [self._direction[-1], 1, 1]

    def _estimate_mean_outcome(self, mask: np.ndarray) -> InfluenceStatistic:
        """Return the overlap-weighted mean of the outcome that `BenefitModel` predicts, in the samples `mask`.

        For survival, inverse probability of censoring weights make it the Kaplan-Meier or Aalen-Johansen estimate.
        """
        y, weights = self.adjustment_set.y, mask * self._overlap_weights
        horizon = self.link.get_horizon()
        if horizon is None:
            # The target is a class's indicator or a level's number, but a number's is standardised.
            values = self.adjustment_set.target[:, self._direction.argmax()]
            return average_over_samples(y if self.adjustment_set.task.has_dispersion else values, weights)
        follow_up = FollowUp.from_outcome(y)
        censoring_survival = follow_up[mask].life_table.estimate_censoring_survival()
        has_exited = (follow_up.time <= horizon) & (follow_up.event | follow_up.competing)
        at_horizon = censoring_survival.evaluate_at(horizon)
        probabilities = np.where(has_exited, censoring_survival.evaluate_before(follow_up.time), at_horizon)
        # If censoring ends all follow-up before the horizon, the weights are 0 and the mean is NaN.
        is_known = mask & (has_exited | (follow_up.time > horizon)) & (at_horizon > 0)
        weights = np.divide(weights, probabilities, out=np.zeros(len(mask)), where=is_known)
        return average_over_samples(has_exited & follow_up.event, weights)

    def _iter_curves(self) -> Iterator[pd.DataFrame]:
        follow_up = FollowUp.from_outcome(self.adjustment_set.y)
        for name, mask in self._group_masks.items():
            for arm, arm_mask in zip(self.arms, self._split_arms(mask), strict=True):
                yield compute_survival_curve(follow_up, arm_mask * self._overlap_weights).assign(group=name, curve=arm)

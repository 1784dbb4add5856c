"""Comparison of models by their held-out predictions, and the resulting tables."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from polyomic.analysis.qc.confounders import Confounder
from polyomic.exceptions import InputError
from polyomic.notes import Note
from polyomic.registry import format_candidate_name
from polyomic.stats.multitest import compute_holm_p_values
from polyomic.study.evaluation.fitting import FitResult
from polyomic.study.evaluation.model_selection import rank_by_inner_loss
from polyomic.study.evaluation.plan import EvaluationPlan, ModelSpec
from polyomic.study.evaluation.verdicts import EvaluatedModel, HypothesisTests

_DIFFERENCE_COLUMNS = ("difference", "difference_low", "difference_high", "p_value")


class ModelComparison:
    """The held-out performance of all models on the same folds.

    A model that failed in any fold is excluded, since its score on the remaining folds would be optimistic.

    Attributes
    ----------
    compared_models : list of EvaluatedModel
        The candidates that did not fail.
    models : list of EvaluatedModel
        Those and, if there are several, "selected": the candidate that `rank_fits` puts first in each outer fold.
    reference_models : list of EvaluatedModel
        The covariates alone, and each view with the covariates.
    failed_fits : dict
        The first failed fit of each `ModelSpec` that has one.
    """

    def __init__(self, plan: EvaluationPlan, fits: list[FitResult], confounders: Sequence[Confounder] = ()) -> None:
        self.plan = plan
        self.scorer = plan.scorer
        self.confounders = confounders
        self.hypothesis_tests = HypothesisTests(plan, confounders)
        self.failed_fits: dict[ModelSpec, FitResult] = {}
        for fit in fits:
            if fit.error:
                self.failed_fits.setdefault(self._get_spec(fit), fit)
        self.fits = [fit for fit in fits if self._get_spec(fit) not in self.failed_fits]
        evaluated_specs = [
            self._evaluate_fits(spec.label, (fit for fit in fits if fit.spec_index == spec_index), spec.views)
            for spec_index, spec in enumerate(plan.model_specs)
            if spec not in self.failed_fits
        ]
        self.compared_models = [model for model in evaluated_specs if model.views is None]
        self.reference_models = [model for model in evaluated_specs if model.views is not None]
        if not (self.compared_models and self.reference_models):
            raise InputError(
                f"Nothing is left to compare. {' '.join(self.build_failure_notes())} Try other models.",
                code="unsupported",
                setting="models",
            )
        self.models = list(self.compared_models)
        if len(self.compared_models) > 1:
            self.models.append(self._evaluate_model_selection())
        self.evaluated_models = self.models + self.reference_models
        self.best_reference = max(
            self.reference_models, key=lambda model: model.scored_predictions.estimate_metric().value
        )
        self.covariate_model = next((model for model in self.reference_models if not model.views), None)

    @property
    def primary_model(self) -> EvaluatedModel:
        """The model on which the study's conclusions rest: "selected", or the only candidate."""
        return self.models[-1]

    def list_fitted_model_specs(self) -> list[ModelSpec]:
        """Return the specifications of the candidates that did not fail."""
        return [spec for spec in self.plan.model_specs if not spec.is_reference and spec not in self.failed_fits]

    def rank_fits(self, split_index: int | None) -> list[FitResult]:
        """Return the candidates' fits for one split, or for all samples if None, in order of preference."""
        fits = [fit for fit in self.fits if fit.split_index == split_index and not self._get_spec(fit).is_reference]
        return rank_by_inner_loss(fits, lambda fit: self._get_spec(fit).model)

    def select_best_fit(self, split_index: int | None) -> FitResult:
        return self.rank_fits(split_index)[0]

    def build_failure_notes(self) -> list[Note]:
        notes = []
        for spec, fit in self.failed_fits.items():
            name = format_candidate_name(spec.model, spec.selector)
            if fit.split_index is None:
                location = anonymous_location = "on all samples"
            else:
                location, anonymous_location = f"in fold {self.plan.splits[fit.split_index].fold}", "in one fold"
            consequence = f"so it has no scores ({fit.error})."
            anonymous_text = f"{name} failed {anonymous_location}, {consequence}"
            notes.append(Note(f"{name} failed {location}, {consequence}", "failure", anonymous_text=anonymous_text))
        return notes

    def build_selection_notes(self) -> list[Note]:
        """Return a note for each selector that kept no feature of a view in some inner fold."""
        # All models share a selector's inner folds, so one model's feature counts suffice.
        spec_index_by_selector = {self._get_spec(fit).selector: fit.spec_index for fit in self.fits}
        spec_index_by_selector.pop("none", None)
        notes = []
        for selector, spec_index in spec_index_by_selector.items():
            counts = pd.concat(pd.DataFrame(fit.n_features) for fit in self.fits if fit.spec_index == spec_index)
            empty_views = [f"{view} ({n_folds})" for view, n_folds in (counts == 0).sum().items() if n_folds]
            if not empty_views:
                continue
            text = f"In some of the {len(counts)} inner folds, {selector} kept no feature of {', '.join(empty_views)}."
            n_empty_folds = (counts.sum(axis=1) == 0).sum()
            if n_empty_folds:
                text += f" In {n_empty_folds} it kept nothing at all, which leaves the covariates or the base rate."
            notes.append(Note(text, "selection"))
        return sorted(notes)

    @cached_property
    def score_tables(self) -> dict[str, Any]:
        """The tables that summarise the predictions, by their field of `Findings`."""
        return {
            "scores": self.build_score_table(),
            "comparisons": self.build_comparison_table(),
            "pairs": self.build_pairwise_table(),
            "fold_scores": self.build_fold_score_table(),
            "curves": self.build_curve_table(),
            "calibration": self.build_calibration_table(),
            "costs": self.build_cost_table(),
        }

    def build_score_table(self) -> pd.DataFrame:
        """Return each metric with its interval, and each candidate's paired difference from the best reference."""
        verdicts = self.hypothesis_tests.compute_verdicts(self.compared_models)
        if self.primary_model not in verdicts:  # a prespecified test needs no multiplicity adjustment
            verdicts |= self.hypothesis_tests.compute_verdicts([self.primary_model])
        rows: list[dict[str, Any]] = []
        for model in self.evaluated_models:
            scored = model.scored_predictions
            for metric_name in self.scorer.metrics:
                row: dict[str, Any] = {
                    **model.label,
                    "metric": metric_name,
                    **scored.estimate_metric(metric_name).to_interval_columns(),
                    "n_folds": self._fold_scores_by_model[model][metric_name].count(),
                    "status": "ok",
                }
                if model.views is None:
                    difference = scored.estimate_difference(self.best_reference.scored_predictions, metric_name)
                    row["reference"] = self.best_reference.label["model"]
                    row |= difference.to_difference_columns()
                    if metric_name == self.scorer.primary_metric:
                        row |= verdicts[model]
                rows.append(row)
        for spec in self.failed_fits:
            rows += [{**spec.label, "metric": name, "n_folds": 0, "status": "failed"} for name in self.scorer.metrics]
        return pd.DataFrame(rows)

    def build_comparison_table(self) -> pd.DataFrame:
        """Return each model minus each reference, on all samples and on those that have the reference's view."""
        rows = []
        for reference in self.reference_models:
            for subset_name, subset_mask in self._get_sample_subsets(reference).items():
                reference_scored = reference.scored_predictions.select_samples(subset_mask)
                for model in self.models:
                    scored = model.scored_predictions.select_samples(subset_mask)
                    for metric_name in scored.metric_statistics:
                        difference = scored.estimate_difference(reference_scored, metric_name)
                        rows.append(
                            {
                                **model.label,
                                "reference": reference.label["model"],
                                "samples": subset_name,
                                "n_samples": subset_mask.sum(),
                                "metric": metric_name,
                                **dict(zip(_DIFFERENCE_COLUMNS, difference, strict=True)),
                            }
                        )
        return pd.DataFrame(rows)

    @cached_property
    def added_value_table(self) -> pd.DataFrame:
        """The tests of all omics and of each view beyond the covariates, and of each view beyond the others."""
        view_models = [model for model in self.reference_models if model.views]
        tables = [
            self.hypothesis_tests.compute_added_value(family, self.covariate_model)
            for family in ([self.primary_model], view_models)
            if family
        ]
        tables.append(self.hypothesis_tests.compute_conditional_view_tests(view_models))
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def confounder_table(self) -> pd.DataFrame:
        """Each model's primary metric, stratified by each confounder."""
        return self._concat_model_tables(
            lambda model: self.hypothesis_tests.compute_stratified_scores(model.scored_predictions)
        )

    def build_pairwise_table(self) -> pd.DataFrame:
        """Return each candidate minus each later one, with Holm's adjustment over the pairs of each metric."""
        rows = []
        for first, second in combinations(self.compared_models, 2):
            for metric_name in self.scorer.metrics:
                difference = first.scored_predictions.estimate_difference(second.scored_predictions, metric_name)
                rows.append((*first.label.values(), *second.label.values(), metric_name, *difference))
        columns = ["model", "selector", "rival", "rival_selector", "metric", *_DIFFERENCE_COLUMNS]
        table = pd.DataFrame(rows, columns=columns)
        p_values_by_metric = table.groupby("metric")["p_value"]
        return table.assign(
            p_holm=p_values_by_metric.transform(lambda p_values: compute_holm_p_values(p_values.to_numpy()))
        )

    def build_fold_score_table(self) -> pd.DataFrame:
        return self._concat_model_tables(lambda model: self._fold_scores_by_model[model])

    def build_prediction_table(self) -> pd.DataFrame:
        """Return each model's held-out predictions, with `sample_id` as the first column."""
        table = self._concat_model_tables(lambda model: model.scored_predictions.table)
        return table.set_index("sample_id").reset_index()

    def build_curve_table(self) -> pd.DataFrame:
        """Return the points of each model's held-out ROC or Kaplan-Meier curves."""
        return self._concat_model_tables(lambda model: self.scorer.compute_curves(model.scored_predictions.table))

    def build_calibration_table(self) -> pd.DataFrame:
        """Return the points of each model's calibration curves, over all held-out predictions."""
        return self._concat_model_tables(
            lambda model: self.scorer.compute_calibration_curve(model.scored_predictions.table)
        )

    def build_cost_table(self) -> pd.DataFrame:
        """Return each candidate's mean time in seconds, and mean number of features, in an outer fold."""
        rows = []
        for fit in self.fits:
            spec = self._get_spec(fit)
            if fit.split_index is not None and not spec.is_reference:
                n_features = pd.DataFrame(fit.n_features).mean().sum()
                rows.append({**spec.label, "seconds": fit.seconds, "n_features": n_features})
        return pd.DataFrame(rows).groupby(["model", "selector"], sort=False, as_index=False).mean()

    @cached_property
    def _fold_scores_by_model(self) -> dict[EvaluatedModel, pd.DataFrame]:
        """Each model's table of splits × metrics."""
        return {model: self._compute_fold_scores(model.scored_predictions.table) for model in self.evaluated_models}

    def _compute_fold_scores(self, predictions: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            {"repeat": repeat, "fold": fold, **self.scorer.compute_metric_values(fold_predictions)}
            for (repeat, fold), fold_predictions in predictions.groupby(["repeat", "fold"], sort=False)
        )

    def _get_spec(self, fit: FitResult) -> ModelSpec:
        return self.plan.model_specs[fit.spec_index]

    def _get_sample_subsets(self, reference: EvaluatedModel) -> dict[str, np.ndarray]:
        """Return the mask of all samples and, if some lack the view of `reference`, that of those which have it."""
        subsets = {"all": np.ones(len(self.plan.cohort), dtype=bool)}
        if reference.views:
            present_mask = self.plan.cohort.views[reference.views[0]].present_mask
            if not present_mask.all():
                subsets["with view"] = present_mask
        return subsets

    def _evaluate_model_selection(self) -> EvaluatedModel:
        selectors = {model.label["selector"] for model in self.compared_models}
        label = {"model": "selected", "selector": selectors.pop() if len(selectors) == 1 else "selected"}
        return self._evaluate_fits(label, map(self.select_best_fit, range(len(self.plan.splits))))

    def _evaluate_fits(
        self, label: dict[str, str], fits: Iterable[FitResult], views: tuple[str, ...] | None = None
    ) -> EvaluatedModel:
        predictions = [fit.prediction for fit in fits if fit.prediction is not None]
        return EvaluatedModel.from_predictions(self.plan, label, predictions, views)

    def _concat_model_tables(self, build_table: Callable[[EvaluatedModel], pd.DataFrame]) -> pd.DataFrame:
        """Stack the tables of all models, each preceded by the columns `model` and `selector`."""
        tables = []
        for model in self.evaluated_models:
            table = build_table(model).reset_index(drop=True)
            tables.append(pd.DataFrame(model.label, table.index).join(table))
        return pd.concat(tables, ignore_index=True)

"""The evaluation plan: which models are fitted, on which splits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from polyomic.data.cohort import Cohort
from polyomic.data.technical_levels import encode_technical_levels, list_nuisance_columns
from polyomic.events import check_cancellation
from polyomic.models import Model
from polyomic.models.core.base import TrainingResult
from polyomic.models.core.training_set import TrainingSet
from polyomic.predictor.computation import GraphEvaluator, InputReader, make_input_reader
from polyomic.preprocessing.preprocessor import Preprocessor
from polyomic.selection import make_selector
from polyomic.stats.case_mix import CaseMix, multiply_weight_columns
from polyomic.stats.metrics import Scorer
from polyomic.stats.metrics.intervals import CV_VARIANCE_INFLATION, ClusterVariance
from polyomic.stats.metrics.scored_predictions import ScoredPredictions
from polyomic.stats.tasks import Task
from polyomic.stats.tasks.links import Link
from polyomic.study.evaluation.splits import OuterSplit

#: The tolerated fraction of held-out samples whose subject is also in training. It is a heuristic: a few such samples
#: barely move a score, and a lower limit would withhold verdicts for a few duplicates.
_MAX_LEAKED_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """An unfitted model with its selector. A candidate has `views=None`; a reference is limited to its `views`."""

    model: str
    selector: str
    estimator: Model
    views: tuple[str, ...] | None = None

    @property
    def label(self) -> dict[str, str]:
        """The columns that identify this model in result tables."""
        return {"model": self.model, "selector": self.selector}

    @property
    def is_reference(self) -> bool:
        return self.views is not None

    def train(self, data: TrainingSet) -> TrainingResult:
        """Fit and calibrate the estimator on `data`, unless the study was cancelled."""
        check_cancellation()
        return self.estimator.fit_calibrated(data if self.views is None else data.select_views(self.views))


class FoldPrediction(NamedTuple):
    """One model's output for the held-out samples of one split."""

    #: Raw scores, of shape (n_held_out, n_outputs).
    scores: np.ndarray
    #: The omics' contribution to `scores`, without that of the covariates.
    omics_scores: np.ndarray
    link: Link


@dataclass(frozen=True)
class EvaluationPlan:
    """The cohort, splits, models and settings of a nested cross-validation: all that a worker needs."""

    cohort: Cohort
    task: Task
    scorer: Scorer
    model_specs: Sequence[ModelSpec]
    splits: Sequence[OuterSplit]
    preprocessor: Preprocessor
    seed: int
    #: Whether one validation set replaces the inner folds.
    holdout: bool
    #: The device that computes Gram matrices.
    device: str = "cpu"
    cutoff: str | float | None = None
    #: Whether the splits hold out whole sites, as the inner folds then do too.
    is_leave_one_site_out: bool = False
    #: The technical columns within whose levels predictions are scored. No fit depends on them.
    confounded_columns: Sequence[str] = ()
    #: Those that each training set screens for an association with the outcome. By default, those of `cohort`.
    nuisance_columns: Sequence[str] | None = None
    #: The gene sets and annotations of the selector "pathways", if the study has it.
    pathway_parameters: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        # Finding them parses the whole sample table, which no worker should repeat.
        if self.nuisance_columns is None:
            object.__setattr__(self, "nuisance_columns", list_nuisance_columns(self.cohort))

    @cached_property
    def case_mix(self) -> CaseMix:
        """The sampling weights, and the weights or strata of `confounded_columns`."""
        levels = encode_technical_levels(self.cohort, self.confounded_columns)
        return CaseMix.fit(self.task, self.task.encode_target(self.cohort.get_outcome()), levels, self.cohort.weights)

    @property
    def has_subject_leakage(self) -> bool:
        """Whether predefined folds split so many of the detected subjects that the scores are confounded."""
        groups = self.cohort.groups
        leaked_fractions = [
            pd.Series(groups[split.test_mask]).isin(groups[~split.test_mask]).mean() for split in self.splits
        ]
        return bool(np.mean(leaked_fractions) > _MAX_LEAKED_FRACTION)

    @property
    def test_split_indices(self) -> np.ndarray:
        """For each sample, the index of the first split that holds it out."""
        return np.argmax([split.test_mask for split in self.splits], axis=0)

    @property
    def cluster_variance(self) -> ClusterVariance:
        """The cluster-robust variance estimator over the cohort's groups, inflated for overlapping training sets."""
        _, group_codes = np.unique(self.cohort.groups, return_inverse=True)
        return ClusterVariance(group_codes, CV_VARIANCE_INFLATION, multiply_weight_columns(self.case_mix.columns))

    def select_first_repeat(self) -> Self:
        return replace(self, splits=[split for split in self.splits if split.repeat == 1])

    def get_model_parameters(self) -> dict[str, Any]:
        """Return the parameters with which a standalone estimator fits as it does in this study."""
        return {
            "task": self.task.name,
            "preprocessor": self.preprocessor,
            "random_state": self.seed,
            "cutoff": self.cutoff or "prevalence",
            "horizon": self.task.horizon,
        }

    def build_training_set(self, split: OuterSplit | None, selector: str) -> TrainingSet:
        """Return the training set of `split`, or of all samples if it is None."""
        train_mask = np.ones(len(self.cohort), dtype=bool) if split is None else ~split.test_mask
        return self.build_training_subset(train_mask, selector)

    def build_training_subset(self, train_mask: np.ndarray, selector: str) -> TrainingSet:
        return TrainingSet(
            self.cohort[train_mask],
            task=self.task.name,
            preprocessor=self.preprocessor,
            selector=make_selector(selector, self.pathway_parameters),
            random_state=self.seed,
            holdout=self.holdout,
            device=self.device,
            cutoff=self.cutoff,
            horizon=self.task.horizon,
            sites=self.test_split_indices[train_mask] if self.is_leave_one_site_out else None,
            nuisance_columns=self.nuisance_columns,
        )

    def train_on_split(self, spec: ModelSpec, split: OuterSplit) -> TrainingResult:
        return spec.train(self.build_training_set(split, spec.selector))

    def make_held_out_reader(self, split: OuterSplit) -> InputReader:
        """Return a reader of the split's held-out samples. Models that share it preprocess those samples once."""
        return make_input_reader(self.cohort[split.test_mask])

    def predict_held_out(
        self, trained: TrainingResult, split: OuterSplit, reader: InputReader | None = None
    ) -> FoldPrediction:
        evaluate = GraphEvaluator(reader or self.make_held_out_reader(split), int(split.test_mask.sum()))
        return FoldPrediction(
            scores=evaluate(trained.score_node).values.astype(float),
            omics_scores=evaluate(trained.omics_node).values.astype(float),
            link=trained.calibrate_link(self.cohort.view_mask[split.test_mask]),
        )

    def score_predictions(self, predictions: Iterable[FoldPrediction]) -> ScoredPredictions:
        """Pool `predictions`, which has one item for each split, for scoring."""
        table = pd.concat(
            self._build_held_out_table(split, prediction)
            for split, prediction in zip(self.splits, predictions, strict=True)
        )
        return ScoredPredictions(self.scorer, table, self.cluster_variance[table.index.to_numpy()])

    def build_sample_table(self, split: OuterSplit) -> pd.DataFrame:
        """Return each sample's ID, its outcome group, and whether `split` holds it out."""
        labels = self.task.assign_group_labels(self.cohort.get_outcome())
        return pd.DataFrame({"sample_id": self.cohort.sample_ids, "outcome": labels, "held_out": split.test_mask})

    def _build_held_out_table(self, split: OuterSplit, prediction: FoldPrediction) -> pd.DataFrame:
        """Return the split's rows of `predictions.csv`, indexed by their row numbers in the cohort."""
        table = self.scorer.build_prediction_table(
            self.cohort.get_outcome()[split.test_mask],
            prediction.link,
            prediction.scores,
            self.cohort.view_mask[split.test_mask],
            sample_id=self.cohort.sample_ids[split.test_mask],
            repeat=split.repeat,
            fold=split.fold,
        )
        return table.assign(**self.case_mix.select_columns(split.test_mask)).set_axis(np.flatnonzero(split.test_mask))


def compute_uninflated_standard_error(scored: ScoredPredictions) -> float:
    """Return the standard error of the primary metric for a fixed model, that is, as if the folds were independent."""
    statistic = scored.metric_statistics[scored.scorer.primary_metric]
    return scored.cluster_variance.remove_inflation().compute_standard_error(statistic)

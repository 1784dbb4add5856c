"""Fusion, the default model: a stack of inexpensive learners within and across views."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from polyomic.data.cohort import MAX_SAMPLES
from polyomic.exceptions import InputError
from polyomic.models.core.base import Model
from polyomic.models.core.folds import list_view_names
from polyomic.models.core.learner import FoldEnsemble, Learner
from polyomic.models.core.stacking import fit_stacking_weights
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.models.fusion_learners import DeepBoostingLearner, make_base_learners
from polyomic.parameters import define_estimator
from polyomic.predictor.nodes.linear import build_weighted_sum
from polyomic.stats.tasks import Task

#: On subsamples of the suite's large tasks, deep trees gain 0.002 ± 0.001 at 300 and at 600 samples, and 0.004 ± 0.002
#: at 1,000. Below this size, that does not justify their time.
_MIN_LARGE_COHORT_GROUPS = 600


@define_estimator
class Fusion(Model):
    """Late fusion of dense, sparse and kernel ridge regressions on each view, with a ridge and trees across views.

    The learners fit the working residuals of the covariate model. A learner gives a score of 0 to a sample that lacks
    its view. The out-of-fold scores set each learner's penalty and its non-negative stacking weight. In a large cohort,
    the boosted trees are deeper and see the covariates, so that they can learn interactions with those.

    The other parameters are those of every `Model`.

    Parameters
    ----------
    learners : list of Model
        Further models to stack, such as `[SDGCCA(selector="fsd")]`. They share the stack's folds and seed.

    Attributes
    ----------
    weights_ : dict
        Each learner's weight in the stack.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.Fusion().fit(cohort[:50]).predict_proba(cohort[50:]).shape
    (10, 2)
    """

    _max_samples = MAX_SAMPLES

    learners: Sequence[Model] = ()

    def validate_parameters(self, views: Collection[str]) -> None:
        super().validate_parameters(views)
        for model in self.learners:
            model.validate_parameters(views)

    def get_unsupported_reason(self, task: Task, n_views: int) -> str | None:
        for model in self.learners:
            if reason := model.get_unsupported_reason(task, n_views):
                return f"of its learner {type(model).__name__}, {reason}"
        return super().get_unsupported_reason(task, n_views)

    def _fit_without_features(self, data: TrainingSet) -> FoldEnsemble:
        """Let the covariates interact, as they can in the trees that also have features."""
        if _has_deep_trees(data) and len(data.covariate_node.terms) > 1:
            return DeepBoostingLearner().fit_folds(data)
        return super()._fit_without_features(data)

    def _fit_folds(self, data: TrainingSet, folds: list[InnerFold]) -> FoldEnsemble:
        learners = make_base_learners(list_view_names(folds), has_deep_trees=_has_deep_trees(data))
        for number, model in enumerate(self.learners, start=1):
            learners[f"{type(model).__name__} {number}"] = model
        return stack_learners(data, learners)


def stack_learners(data: TrainingSet, learners: Mapping[str, Learner]) -> FoldEnsemble:
    """Fit `learners`, and return their weighted sum, with the weights by name as the detail `weights_`."""
    ensembles = {name: learner.fit_folds(data) for name, learner in learners.items()}
    for name, ensemble in ensembles.items():
        if ensemble.held_out_scores is None:
            raise InputError(
                f"The learner {name} holds no samples out, so it cannot be stacked. "
                "Set its patience to a number of epochs, not None.",
                code="conflicting_settings",
                setting="learners",
            )
    learner_scores = np.array([ensemble.held_out_scores for ensemble in ensembles.values()])
    weights, held_out_scores = fit_stacking_weights(data, learner_scores)
    weights_by_name = dict(zip(ensembles, weights.tolist(), strict=True))
    score_node = build_weighted_sum({ensembles[name].score_node: weight for name, weight in weights_by_name.items()})
    return FoldEnsemble(score_node, held_out_scores, details={"weights_": weights_by_name})


def _has_deep_trees(data: TrainingSet) -> bool:
    """Return whether boosting is deep. With more than two classes, XGBoost would grow trees for each."""
    return int(data.groups.max()) + 1 >= _MIN_LARGE_COHORT_GROUPS and data.task.n_outputs <= 2

"""An adapter that fits any scikit-learn estimator to the concatenated views."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor

from polyomic.data.cohort import MAX_SAMPLES
from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.screening import compute_feature_association
from polyomic.models.core.search import Candidate, GridSearchModel
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.parameters import define_estimator
from polyomic.predictor.node import Node, NodeOutputs, node_dataclass
from polyomic.predictor.nodes.linear import SelectNode
from polyomic.stats.tasks import Task

#: Each separately attributed feature costs two predictions. Heuristic: it trades resolution for time.
_MAX_SHAP_FEATURES = 100
#: Added before taking logarithms. Heuristic: it keeps a probability of 0 from dominating the mean over the folds.
_PROBABILITY_FLOOR = 0.01


@define_estimator
class Concatenated(GridSearchModel):
    """Fit a scikit-learn estimator to the concatenated, preprocessed views in each inner fold, and calibrate it.

    A classifier is fitted to the classes. A regressor is fitted to the working response of the covariate model, and
    so supports every task.

    The other parameters are those of every `Model`.

    Parameters
    ----------
    estimator : estimator, default LogisticRegression()

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.Concatenated(Ridge()).fit(cohort[:50]).predict_proba(cohort[50:]).shape
    (10, 2)
    """

    _max_samples = MAX_SAMPLES

    estimator: BaseEstimator | None = None

    def get_unsupported_reason(self, task: Task, n_views: int) -> str | None:
        if not task.has_class_scores and not is_regressor(self._make_estimator()):
            return f"it needs a regressor for {task.name}"
        return super().get_unsupported_reason(task, n_views)

    def _make_estimator(self) -> BaseEstimator:
        return sklearn.linear_model.LogisticRegression() if self.estimator is None else clone(self.estimator)

    def _fit_candidates(self, data: TrainingSet, fold: InnerFold, grid: list[Hyperparameters]) -> Iterator[Candidate]:
        features = fold.concatenate_views()
        estimator = self._make_estimator()
        unset_seed_names = [
            name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None
        ]
        estimator.set_params(**dict.fromkeys(unset_seed_names, fold.seed))
        targets = [data.target.argmax(axis=1)] if is_classifier(estimator) else fold.working_residuals.response.T
        estimators = [clone(estimator).fit(features[fold.train_mask], y[fold.train_mask]) for y in targets]
        associations = np.concatenate([compute_feature_association(fold, view) for view in fold.blocks])
        shap_columns = np.argsort(-associations, kind="stable")[:_MAX_SHAP_FEATURES]
        member = _EstimatorNode((SelectNode.from_sources(fold.nodes),), estimators, data.task.n_outputs, shap_columns)
        held_out_scores = member.predict_scores(features[~fold.train_mask])
        del features  # Otherwise the suspended generators of all folds would each keep a copy.
        yield Candidate(held_out_scores, lambda: member)


@node_dataclass
class _EstimatorNode(Node):
    """Fitted scikit-learn estimators as a node. It cannot be saved in a model file."""

    has_direct_attributions: ClassVar = True

    #: One classifier, or one regressor for each output.
    estimators: list[Any]
    n_outputs: int
    #: The columns that get separate Shapley values. The others form one group, whose value they divide equally.
    shap_columns: np.ndarray

    @property
    def n_columns(self) -> int:
        return self.n_outputs

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        return self.predict_scores(tables[0].values.copy())

    def compute_attributions(self, tables: NodeOutputs, direction: np.ndarray) -> np.ndarray:
        """Estimate Shapley values against a baseline of 0, from one antithetic pair of permutations."""
        features = tables[0].values
        column_groups = list(self.shap_columns[:, None])
        other_columns = np.setdiff1d(np.arange(features.shape[1]), self.shap_columns)
        if len(other_columns) > 0:
            column_groups.append(other_columns)
        attributions = np.zeros_like(features)
        permutation = np.random.default_rng(0).permutation(len(column_groups))
        # A permutation and its reverse together are exact for interactions between two features.
        for order in (permutation, permutation[::-1]):
            masked_features = np.zeros_like(features)
            previous_scores = self.predict_scores(masked_features)
            for group_index in order:
                columns = column_groups[group_index]
                masked_features[:, columns] = features[:, columns]
                scores = self.predict_scores(masked_features)
                contribution = ((scores - previous_scores) * direction).sum(axis=1, keepdims=True)
                attributions[:, columns] += contribution / (2 * len(columns))
                previous_scores = scores
        return attributions

    def predict_scores(self, features: np.ndarray) -> np.ndarray:
        """Return predicted values, centred log-probabilities or margins, of shape (n_samples, n_outputs)."""
        if not is_classifier(self.estimators[0]):
            return np.column_stack([regressor.predict(features) for regressor in self.estimators])
        classifier = self.estimators[0]
        # A fold's training samples may lack a class.
        class_indicators = np.eye(self.n_outputs)[classifier.classes_]
        if hasattr(classifier, "predict_proba"):
            logits = np.log(classifier.predict_proba(features) @ class_indicators + _PROBABILITY_FLOOR)
            return logits - logits.mean(axis=1, keepdims=True)
        margins = classifier.decision_function(features)
        if margins.ndim == 1:
            margins = np.column_stack([-margins, margins])
        return margins @ class_indicators

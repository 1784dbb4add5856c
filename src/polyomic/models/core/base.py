"""The base class of all models: the fitting procedure, and the scikit-learn interface to the fitted predictor."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, asdict, replace
from itertools import product
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from polyomic.data.cohort import Cohort, validate_cohort
from polyomic.data.identifiers import check_model_columns
from polyomic.exceptions import InputError
from polyomic.formatting import join_words
from polyomic.messages import Setting
from polyomic.models.core.calibration import ScoreCalibration
from polyomic.models.core.learner import FoldEnsemble, make_null_ensemble
from polyomic.models.core.loadings import add_loadings
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.parameters import PositiveFloat, check_parameters, define_estimator, serialise_estimator
from polyomic.predictor.feature_matching import collect_feature_ids
from polyomic.predictor.fingerprints import Fingerprints
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.linear import LinearNode, build_weighted_sum, fuse_linear_nodes
from polyomic.predictor.nodes.preprocessing import ViewTransform
from polyomic.predictor.omics_scores import build_omics_node
from polyomic.predictor.prediction_intervals import IntervalCalibrator
from polyomic.predictor.predictor import Predictor
from polyomic.predictor.training_summary import (
    TrainingSummary,
    ViewProfile,
    compute_score_quantiles,
    transform_feature_subsample,
)
from polyomic.preprocessing.preprocessor import Preprocessor
from polyomic.registry import CATEGORICAL_TASKS, get_supported_tasks
from polyomic.selection import Selector, make_selector
from polyomic.stats.horizon import check_horizon
from polyomic.stats.metrics.thresholds import MOST_PROBABLE_CUTOFF, CutoffRule, fit_thresholds
from polyomic.stats.tasks import Task
from polyomic.stats.tasks.links import CategoricalLink, Link, RegressionLink

#: One point of a search grid, by parameter name.
Hyperparameters = dict[str, Any]


class TrainingResult(NamedTuple):
    """A calibrated fit, with the intermediate results that cross-validation needs."""

    predictor: Predictor
    #: The mean loss of `held_out_scores`.
    inner_loss: float
    #: Computes the calibrated scores.
    score_node: Node
    #: Computes the omics term of the calibrated scores, without the covariates.
    omics_node: Node
    #: The calibrated out-of-fold scores, of shape (n_validation_samples, n_outputs).
    held_out_scores: np.ndarray
    #: None unless the link has prediction intervals.
    interval_calibrator: IntervalCalibrator | None

    def calibrate_link(self, has_view: pd.DataFrame) -> Link:
        """Return the predictor's link, with prediction intervals for the view sets that occur in `has_view`."""
        if self.interval_calibrator is None:
            return self.predictor.outcome_link
        return self.interval_calibrator.calibrate_for_samples(has_view)

    def build_final_predictor(self, data: TrainingSet) -> Predictor:
        """Return the predictor to save: with fused layers, loadings, prediction intervals and a training summary."""
        predictor = add_loadings(self.predictor.fuse_row_space_nodes(), data.cohort)
        if self.interval_calibrator is not None:
            predictor = replace(predictor, link=self.interval_calibrator.calibrate_for_any_cohort())
        from polyomic.models.fusion import Fusion  # deferred, since it is a subclass of `Model`

        # As a study's reference, so that a validation does not credit the covariates' interactions to the omics.
        covariate_reference = Fusion().fit_calibrated(data.select_views(())).predictor
        weights = data.weight_samples(data.all_samples_mask)
        strata = data.task.assign_strata(data.y)
        summary = TrainingSummary(
            covariate_score_node=covariate_reference.score_node,
            covariate_link=covariate_reference.outcome_link,
            quantiles=compute_score_quantiles(
                self.held_out_scores, predictor.outcome_link, weights[data.validation_mask]
            ),
            profiles={
                transform.view: ViewProfile.from_view(transform_feature_subsample(transform, data.cohort), strata)
                for transform in predictor.find_nodes(ViewTransform)
            },
            fingerprints=Fingerprints.from_cohort(data.cohort, predictor.needed_features()),
        )
        return replace(predictor, development=summary)


@define_estimator
class Model(BaseEstimator):
    """A model of the omics, added to a lightly penalised model of the covariates.

    One ensemble member is fitted in each inner fold. The out-of-fold scores tune and calibrate the model, and the
    prediction is the members' mean. The cohort's technical columns, such as the site, are fitted as nuisance terms,
    which predictions do not need.

    Parameters
    ----------
    task : {"classification", "ordinal", "regression", "survival"}, optional
        By default the cohort's. It also sets the scikit-learn tags, which are otherwise a classifier's.
    preprocessor : Preprocessor, optional
    selector : Selector or str, optional
        Such as `FSD()` or "fsd+rfe". It is refitted to each view in each inner fold.
    cutoff : str or float, optional
        The probability from which the positive class, or high risk, is predicted: a number, or a rule that sets it in
        the inner folds ("prevalence", "youden", "sensitivity=0.9" or "specificity=0.9"). The default is 0.5 for two
        classes, as in scikit-learn, and otherwise "prevalence".
    horizon : float, optional
        For survival, the time of `p_event`.
    random_state : int or None

    Attributes
    ----------
    predictor_ : Predictor
        The fitted model, as a model file stores it.
    """

    #: The parameters whose lists of values span the search grid.
    _grid_parameters: ClassVar[tuple[str, ...]] = ()
    #: The default suits a model with n_samples × n_samples matrices: at this size each takes 400 MB in float32.
    _max_samples: ClassVar[int] = 10_000

    _: KW_ONLY
    task: str | None = None
    preprocessor: Preprocessor | None = None
    selector: Selector | str | None = None
    cutoff: str | float | None = None
    horizon: PositiveFloat | None = None
    random_state: int | None = 0

    def fit(self, X: Cohort, y: Any = None) -> Self:
        """Tune, fit and calibrate the model.

        Parameters
        ----------
        X : Cohort
        y : array or Series, optional
            The outcome, by default the cohort's. A Series is matched by sample ID.

        Returns
        -------
        Model
            The fitted estimator.
        """
        self.validate_parameters(validate_cohort(X).views)
        check_model_columns(X)
        if X.roles.entry is not None and X.roles.time is None:
            raise InputError(
                t"{Setting('entry')} needs {Setting('time')} and {Setting('event')}. With a separate y, give the entry "
                t"times to survival_outcome.",
                code="missing_setting",
            )
        data = TrainingSet(
            X, y, task=self.task, random_state=self.random_state, cutoff=self.cutoff, horizon=self.horizon
        )
        if self.cutoff != "prevalence":  # which a study gives the estimators of every task
            data.task.fit_null_link(data.y).check_decision_settings(cutoff=self.cutoff)
        if self.cutoff is None and data.task.n_outputs == 2:
            data.cutoff = MOST_PROBABLE_CUTOFF
        if self.horizon is not None and data.task.horizon is not None:
            check_horizon(self.horizon, data.y)
        data.task.check_predictability(data.y)
        return self.set_predictor(self.fit_calibrated(data).build_final_predictor(data))

    def fit_calibrated(self, data: TrainingSet) -> TrainingResult:
        """Call `fit_folds` and calibrate the resulting scores, without modifying the estimator."""
        ensemble = self.fit_folds(data)
        calibration = ScoreCalibration(data, ensemble.held_out_scores)
        intercept, coefficients = np.vsplit(calibration.covariate_coefficients, [1])
        covariate_node = data.working_residuals.covariate_model.node
        uncalibrated_node = fuse_linear_nodes(build_weighted_sum({ensemble.score_node: 1}))
        omics_node = build_omics_node(LinearNode.from_weights({uncalibrated_node: calibration.mixing_matrix}))
        score_node = LinearNode.from_weights(
            {covariate_node: coefficients, uncalibrated_node: calibration.mixing_matrix}, intercept[0]
        )

        held_out_scores = calibration.scores[data.validation_mask]
        weights = data.weight_samples(data.validation_mask)[data.validation_mask]
        link = data.task.fit_link(held_out_scores, data.target[data.validation_mask], weights)
        case_mix_columns = data.case_mix.select_columns(data.validation_mask)
        cutoff_rule = CutoffRule.from_setting(data.cutoff)
        link = fit_thresholds(link, held_out_scores, data.y[data.validation_mask], cutoff_rule, case_mix_columns)
        calibrator = None
        if link.has_prediction_intervals:
            validation_cohort = data.cohort[data.validation_mask]
            calibrator = IntervalCalibrator(score_node, cast(RegressionLink, link), validation_cohort, held_out_scores)

        metadata = self._build_metadata(data.cohort) | {"task": data.task.name, "cutoff": data.cutoff}
        predictor = Predictor(score_node, link, ensemble.outputs, ensemble.details, ensemble.by_sample, metadata)
        return TrainingResult(predictor, calibration.loss, score_node, omics_node, held_out_scores, calibrator)

    def fit_folds(self, data: TrainingSet) -> FoldEnsemble:
        """Fit an uncalibrated ensemble. The model's `preprocessor` and `selector`, if set, override those of `data`."""
        reason = self.get_unsupported_reason(data.task, len(data.cohort.views))
        reason = reason or self.get_unsupported_size_reason(len(data.cohort))
        if reason:
            raise InputError(
                f"{type(self).__name__} cannot be fitted here: {reason}. Choose another model.", code="unsupported"
            )
        selector = data.selector if self.selector is None else self._resolve_selector()
        data = data.replace_preprocessing(self._resolve_preprocessor(data.preprocessor), selector)
        folds = self._get_folds(data)
        if not any(fold.blocks for fold in folds):
            return self._fit_without_features(data)
        return self._fit_folds(data, folds)

    def set_predictor(self, predictor: Predictor) -> Self:
        """Set `predictor_` and the other fitted attributes from `predictor`, and return the estimator."""
        self.predictor_ = predictor
        for name, value in (predictor.details | predictor.by_sample).items():
            setattr(self, name, value)
        return self

    def validate_parameters(self, views: Collection[str]) -> None:
        """Raise an `InputError` if a parameter is invalid, or refers to a view that is not in `views`."""
        check_parameters(self, views)
        CutoffRule.from_setting(self.cutoff)

    def get_unsupported_reason(self, task: Task, n_views: int) -> str | None:
        """Return a clause that says why the model does not support `task` with `n_views`, or None if it does."""
        supported_tasks = get_supported_tasks(type(self))
        if task.name not in supported_tasks:
            return f"it supports only {join_words(supported_tasks)}"
        if self.task not in (None, task.name):
            return f"its task is set to {self.task}, not {task.name}"
        return None

    def get_unsupported_size_reason(self, n_samples: int) -> str | None:
        """Return a clause that says that `n_samples` exceeds the model's limit, or None if it does not."""
        if n_samples > self._max_samples:
            return f"it takes up to {self._max_samples:,} samples, and there are {n_samples:,}"
        return None

    @property
    def about_(self) -> dict[str, Any]:
        """Metadata of the fit, such as the parameters, the task and the number of training samples."""
        return self.predictor_.about

    @property
    def classes_(self) -> np.ndarray:
        """A classifier's class labels, in the order of the columns of `predict_proba`."""
        # Any other link raises the AttributeError that `hasattr` expects.
        return cast(CategoricalLink, self.predictor_.link).classes

    @property
    def coef_(self) -> pd.Series | pd.DataFrame:
        """A linear model's coefficients, as `Predictor.coef_` gives them."""
        return self._supervised_predictor.coef_

    @property
    def preprocessor_(self) -> Preprocessor:
        """The fitted preprocessor of the views that the model uses."""
        preprocessor = clone(self._resolve_preprocessor(Preprocessor()))
        transforms = {transform.view: transform for transform in self.predictor_.find_nodes(ViewTransform)}
        preprocessor.steps_ = dict(sorted(transforms.items()))
        return preprocessor

    def needed_features(self) -> dict[str, pd.Index]:
        """Return the measured features that predictions depend on.

        Returns
        -------
        dict of Index
            By view.
        """
        return self._fitted_predictor.needed_features()

    def predict(self, X: Cohort) -> np.ndarray:
        """Predict the outcome of each sample, independently of the other samples.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.

        Returns
        -------
        ndarray of shape (samples,)
            Classes, values, or risks as log hazard ratios: a higher risk is an earlier event.
        """
        return self._supervised_predictor.predict(X)

    @available_if(lambda self: self._get_task_name() in CATEGORICAL_TASKS)
    def predict_proba(self, X: Cohort) -> np.ndarray:
        """Predict calibrated class probabilities.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.

        Returns
        -------
        ndarray of shape (samples, classes)
            In the order of `classes_`.
        """
        return self._supervised_predictor.predict_proba(X)

    @available_if(lambda self: self._get_task_name() == "survival")
    def predict_survival(self, X: Cohort, times: Sequence[float]) -> np.ndarray:
        """Predict the probability of surviving beyond each time.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.
        times : list of float
            In the unit of the training follow-up.

        Returns
        -------
        ndarray of shape (samples, times)
        """
        return self._supervised_predictor.predict_survival(X, times)

    def score(self, X: Cohort, y: Any = None) -> float:
        """Score the predictions. The score is optimistic on the training samples.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.
        y : array or Series, optional
            The outcome, by default the cohort's. A Series is matched by sample ID.

        Returns
        -------
        float
            Accuracy, concordance, R² or Harrell's C.
        """
        return self._supervised_predictor.score(X, y)

    def raw_scores(self, X: Cohort) -> np.ndarray:
        """Return the scores to which the link function is applied.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.

        Returns
        -------
        ndarray of shape (samples, outputs)
            Calibrated logits, standardised values or log hazard ratios.
        """
        return self._supervised_predictor.raw_scores(X)

    def explain(self, X: Cohort, target: object = None) -> pd.DataFrame:
        """Attribute each prediction to the features and covariates.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.
        target : class, optional
            The class whose log-odds to explain. By default the positive class or, with more than two classes, each
            sample's predicted class.

        Returns
        -------
        DataFrame
            Samples × (view, feature). A row adds up to the sample's log-odds, value or risk, less that of an average
            training sample with the same views.
        """
        return self._supervised_predictor.explain(X, target)

    def _fit_folds(self, data: TrainingSet, folds: list[InnerFold]) -> FoldEnsemble:
        """Fit the ensemble to `folds`, of which at least one has a usable view."""
        raise NotImplementedError

    def _fit_without_features(self, data: TrainingSet) -> FoldEnsemble:
        """Fit the ensemble if no fold has a usable view."""
        return make_null_ensemble(data)

    def _resolve_preprocessor(self, default: Preprocessor) -> Preprocessor:
        return self.preprocessor or default

    def _resolve_selector(self) -> Selector | None:
        return make_selector(self.selector) if isinstance(self.selector, str) else self.selector

    def _get_folds(self, data: TrainingSet) -> list[InnerFold]:
        return data.folds

    def _build_grid(self, names: Sequence[str] | None = None) -> list[Hyperparameters]:
        """Return the Cartesian product of the parameters `names`, by default `_grid_parameters`.

        The last parameter varies fastest.
        """
        names = names or self._grid_parameters
        value_lists = [np.array(getattr(self, name), dtype=object, ndmin=1).tolist() for name in names]
        return [dict(zip(names, values, strict=True)) for values in product(*value_lists)]

    def _build_metadata(self, cohort: Cohort) -> dict[str, Any]:
        selector = self._resolve_selector()
        return {
            "model": type(self).__name__.lower(),
            "selector": "none" if selector is None else repr(selector),
            "parameters": serialise_estimator(self),
            "n_samples": len(cohort),
            "roles": asdict(cohort.roles),
            "event_codes": cohort.event_codes,
            "feature_ids": collect_feature_ids(cohort),
            **cohort.source.get_model_metadata(),
        }

    @property
    def _fitted_predictor(self) -> Predictor:
        check_is_fitted(self)
        return self.predictor_

    @property
    def _supervised_predictor(self) -> Predictor:
        if self._fitted_predictor.link is None:
            raise NotFittedError(f"Fit this {type(self).__name__} to a cohort with an outcome first.")
        return self.predictor_

    def _get_task_name(self) -> str:
        """Return the fitted task or, before fitting, the `task` parameter, which defaults to classification."""
        link = self.predictor_.link if hasattr(self, "predictor_") else None
        return link.task_name if link else self.task or "classification"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        if self._get_task_name() in CATEGORICAL_TASKS:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags()
        elif self._get_task_name() == "regression":
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        return tags

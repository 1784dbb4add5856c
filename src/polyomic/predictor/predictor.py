"""`Predictor`: a fitted model's graph, link and metadata."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from polyomic.data.aggregation import check_aggregation
from polyomic.data.cohort import Cohort, validate_cohort
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.predictor.attribution import compute_graph_attributions
from polyomic.predictor.benefit import BenefitModel, add_arm_covariate
from polyomic.predictor.computation import GraphEvaluator, make_input_reader
from polyomic.predictor.feature_matching import match_feature_names
from polyomic.predictor.node import Node, rewrite_graph, sort_topologically
from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.predictor.nodes.linear import LinearNode, RowSpaceNode, fuse_linear_nodes
from polyomic.predictor.nodes.pathways import PathwayNode
from polyomic.predictor.nodes.preprocessing import ViewTransform
from polyomic.predictor.signature import extract_linear_model
from polyomic.predictor.training_summary import TrainingSummary
from polyomic.stats.metrics import make_scorer
from polyomic.stats.tasks.links import CategoricalLink, Link, SurvivalLink

#: A heuristic. Absent features are imputed, so below this fraction a prediction would rest mostly on training means.
_MIN_FEATURE_COVERAGE = 0.5
_UNSUPERVISED_MESSAGE = "This model was fitted without an outcome, so it can only project."


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """A fitted model, without the code that fits it. It has `Model`'s methods for predicting and explaining.

    Attributes
    ----------
    scores : Node or None
        The node that computes the logits, standardised values or log hazard ratios. None if the model was fitted
        without an outcome.
    link : Link or None
        The conversion of those scores to predictions.
    outputs : dict
        Further nodes by name and view, such as each view's projection.
    details : dict
        The estimator's fitted attributes, such as `best_params_`.
    by_sample : dict
        The fitted attributes that have a row for each training sample. They are never saved.
    about : dict
        The method, its parameters, the columns' roles, and a study's versions and checksums.
    development : TrainingSummary or None
        Statistics of the training cohort, with which a new cohort is compared.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.Linear().fit(cohort).predictor_.predict(cohort).shape
    (60,)
    """

    scores: Node | None
    link: Link | None
    outputs: dict[str, dict[str, Node]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    by_sample: dict[str, Any] = field(default_factory=dict)
    about: dict[str, Any] = field(default_factory=dict)
    development: TrainingSummary | None = None

    def predict(self, X: Cohort) -> np.ndarray:
        """Predict classes, values or risks. A risk is a log hazard ratio: higher means an earlier event."""
        return self.outcome_link.predict(self.raw_scores(X))

    def predict_proba(self, X: Cohort) -> np.ndarray:
        """Predict calibrated probabilities, of shape (n_samples, n_classes), in the order of `classes_`."""
        return self._require_link(CategoricalLink).predict_proba(self.raw_scores(X))

    def predict_survival(self, X: Cohort, times: Sequence[float]) -> np.ndarray:
        """Predict the probability of surviving beyond each of `times`, with shape (n_samples, n_times)."""
        return self._require_link(SurvivalLink).predict_survival(self.raw_scores(X), np.asarray(times))

    def raw_scores(self, X: Cohort) -> np.ndarray:
        """Return calibrated logits, standardised values or log hazard ratios, of shape (n_samples, n_outputs)."""
        return self.make_evaluator(X)(self.score_node).values.astype(float)

    def score(self, X: Cohort, y: Any = None) -> float:
        """Return the accuracy, concordance, R² or Harrell's C against `y`, which defaults to the cohort's outcome."""
        scores = self.raw_scores(X)
        y = X.get_outcome(y)
        scorer = make_scorer(self.outcome_link, y).reweight(y, X.weights)
        predictions = scorer.build_prediction_table(y, self.outcome_link, scores)
        if X.weights is not None:
            predictions["sampling_weight"] = X.weights
        return float(scorer.compute_metric_values(predictions)[scorer.sklearn_score])

    def explain(self, X: Cohort, target: object = None) -> pd.DataFrame:
        """Attribute each prediction to the features and covariates.

        The result has a row for each sample and a column for each (view, feature). `target` is the class to explain:
        by default the positive one of two classes, and each sample's predicted one of more.
        """
        cohort = self.match_features(X)
        evaluator = self.make_evaluator(cohort)
        direction = self.outcome_link.compute_attribution_weights(evaluator(self.score_node).values, target)
        return build_attribution_table(compute_graph_attributions(self.score_node, evaluator, direction), cohort)

    def needed_features(self) -> dict[str, pd.Index]:
        """Return, for each view, the measured features on which the predictions depend."""
        features_by_view: dict[str, pd.Index] = {}
        for transform in sorted(self.find_nodes(ViewTransform), key=lambda transform: transform.view):
            features = transform.input_features
            if transform.view in features_by_view:
                features = features_by_view[transform.view].union(features)
            features_by_view[transform.view] = features
        return features_by_view

    @property
    def coef_(self) -> pd.Series | pd.DataFrame:
        """A linear model's weights by (view, feature), for one standard deviation of the preprocessed feature.

        They are in the units of `explain`. With more than two classes there is a column for each.
        """
        linear_model = extract_linear_model(self.score_node)
        if linear_model is None:
            raise AttributeError("Only a linear model has coef_.")
        names: list[tuple[str, str]] = []
        blocks = [np.zeros((0, linear_model.n_columns))]
        for source, weights in zip(linear_model.sources, linear_model.weights, strict=True):
            if isinstance(source, ViewTransform | PathwayNode):
                names += [(source.view, feature) for feature in source.features]
                blocks.append(weights)
        index = pd.MultiIndex.from_tuples(names, names=["view", "feature"])
        coefficients = pd.DataFrame(np.vstack(blocks), index).sort_index()
        return self.outcome_link.convert_coefficients(coefficients)

    @property
    def score_node(self) -> Node:
        """`scores`, for callers that need a supervised model. Any other raises InputError."""
        if self.scores is None:
            raise InputError(_UNSUPERVISED_MESSAGE, code="unsupported")
        return self.scores

    @property
    def outcome_link(self) -> Link:
        """`link`, for callers that need a supervised model. Any other raises InputError."""
        if self.link is None:
            raise InputError(_UNSUPERVISED_MESSAGE, code="unsupported")
        return self.link

    @property
    def benefit_model(self) -> BenefitModel | None:
        """The model of the outcome under each arm, which a study with a treatment adds to its final models."""
        if "benefit" not in self.outputs:
            return None
        return BenefitModel(**self.outputs["benefit"], link=self.details["benefit_link_"])

    @property
    def is_exploration_model(self) -> bool:
        """Whether this holds the subtypes or the factors of an exploration."""
        return "subtypes" in self.about or (self.link is None and "factors" in self.outputs)

    @property
    def has_training_samples(self) -> bool:
        """Whether the model file would hold a row of values for each training sample."""
        return any(node.has_training_samples for node in self.find_nodes(Node))

    @property
    def categorical_covariates(self) -> list[str]:
        """The sorted names of the covariates that the model encodes as categories."""
        return sorted({name for node in self.find_nodes(CovariateNode) for name in node.levels})

    @property
    def root_nodes(self) -> list[Node]:
        """`scores`, if any, and the nodes in `outputs`."""
        output_nodes = [node for nodes_by_view in self.outputs.values() for node in nodes_by_view.values()]
        return output_nodes if self.scores is None else [self.scores, *output_nodes]

    def find_nodes[NodeType: Node](self, node_class: type[NodeType]) -> list[NodeType]:
        """Return the instances of `node_class` in the graph, in topological order."""
        return [node for node in sort_topologically(*self.root_nodes) if isinstance(node, node_class)]

    def match_features(self, X: Cohort) -> Cohort:
        """Return `X` with the model's feature names, with dosages that count its alleles, and with a trial's arm."""
        needed_features = self.needed_features()
        check_aggregation(validate_cohort(X).source.aggregation, self.about.get("aggregation"), needed_features)
        cohort = add_arm_covariate(X, self.about.get("roles", {}).get("treatment"))
        return match_feature_names(
            cohort, needed_features, self.find_nodes(ViewTransform), self.about.get("feature_ids")
        )

    def make_evaluator(self, X: Cohort) -> GraphEvaluator:
        """Return an evaluator for `X`, after matching its features and checking their coverage."""
        cohort = self.match_features(X)
        self.check_coverage(cohort)
        return GraphEvaluator(make_input_reader(cohort), len(cohort))

    def check_coverage(self, cohort: Cohort) -> None:
        """Raise InputError if `cohort` has none of the model's views, or too few features of one that it has."""
        model_views = self.needed_features().keys()
        if model_views and not cohort.views.keys() & model_views:
            raise InputError(
                f"The cohort has the views {format_list(cohort.views)}, but the model knows "
                f"{format_list(model_views)}. Use the view names of the training cohort.",
                code="model_mismatch",
                setting="views",
            )
        for transform in self.find_nodes(ViewTransform):
            if transform.view not in cohort.views or not transform.n_columns:
                continue
            coverage = transform.compute_coverage(cohort)
            if coverage < _MIN_FEATURE_COVERAGE:
                raise InputError(
                    f"View {transform.view!r} has {coverage:.0%} of the training features "
                    f"({format_list(cohort.views[transform.view].features[:3])} against "
                    f"{format_list(transform.input_features[:3])}), and needs {_MIN_FEATURE_COVERAGE:.0%}. "
                    "Use the feature names of the training cohort, or omit the view.",
                    code="model_mismatch",
                    setting="views",
                )

    def map_nodes(self, rewrite_node: Callable[[Node], Node]) -> Self:
        """Return a copy with `rewrite_node` applied to every node, sources first."""
        replacements = rewrite_graph(self.root_nodes, rewrite_node)
        outputs = {
            name: {view: replacements[node] for view, node in nodes_by_view.items()}
            for name, nodes_by_view in self.outputs.items()
        }
        return replace(self, scores=None if self.scores is None else replacements[self.scores], outputs=outputs)

    def add_benefit_model(self, model: BenefitModel) -> Self:
        """Return a copy with `model` as its `benefit_model`. Both must have been fitted to the same cohort."""
        transforms = self.find_nodes(ViewTransform)

        def share_transform(node: Node) -> Node:
            return next((transform for transform in transforms if _is_same_transform(transform, node)), node)

        nodes = rewrite_graph([model.control, model.effect], share_transform)
        outputs = self.outputs | {"benefit": {"control": nodes[model.control], "effect": nodes[model.effect]}}
        return replace(self, outputs=outputs, details=self.details | {"benefit_link_": model.link})

    def fuse_row_space_nodes(self) -> Self:
        """Return a copy with feature weights in place of each `RowSpaceNode`, which holds training samples."""

        def is_row_space(node: Node) -> bool:
            return isinstance(node, RowSpaceNode)

        def fuse_node(node: Node) -> Node:
            if not isinstance(node, LinearNode) or is_row_space(node):
                return node
            if any(map(is_row_space, node.sources)):
                node = fuse_linear_nodes(node, is_row_space)
            # Model files store arrays in C order. The same order here makes sums round alike before and after saving.
            return replace(node, weights=tuple(map(np.ascontiguousarray, node.weights)))

        return self.map_nodes(fuse_node)

    def _require_link[LinkType: Link](self, link_class: type[LinkType]) -> LinkType:
        if not isinstance(self.link, link_class):
            raise InputError(
                f"This method is for {link_class.task_name}, but this model's task is {self.outcome_link.task_name}.",
                code="unsupported",
            )
        return self.link


def _is_same_transform(transform: ViewTransform, node: Node) -> bool:
    """Return whether `node`, which was fitted to the same cohort as `transform`, gives the same output."""
    return (
        isinstance(node, ViewTransform)
        and (node.view, node.clip) == (transform.view, transform.clip)
        and (node.size_factor_correction is None) == (transform.size_factor_correction is None)
        and node.features.equals(transform.features)
        and np.array_equal([node.mean, node.scale], [transform.mean, transform.scale])
    )


def build_attribution_table(attributions: dict[Node, np.ndarray], cohort: Cohort) -> pd.DataFrame:
    """Combine the `attributions` of input nodes into a table of samples × (view, feature).

    The covariates come last, as the view "covariates", with each one's spline or indicator columns summed.
    """
    sample_ids = cohort.sample_ids
    view_tables: dict[str, pd.DataFrame] = {}
    covariate_table = pd.DataFrame(index=sample_ids)
    for node, values in attributions.items():
        if isinstance(node, ViewTransform | PathwayNode):
            table = pd.DataFrame(values, sample_ids, node.features)
            is_panel = isinstance(node, ViewTransform) and node.is_featurewise and node.promoters is None
            if is_panel and node.view in cohort.views:
                # The features that a panel does not use are listed too, with an attribution of 0.
                table = table.reindex(columns=node.features.union(cohort.views[node.view].features), fill_value=0)
            if node.view in view_tables:
                table = view_tables[node.view].add(table, fill_value=0)
            view_tables[node.view] = table
        elif isinstance(node, CovariateNode):
            table = pd.DataFrame(values.T, node.column_covariates, sample_ids).groupby(level=0).sum().T
            covariate_table = covariate_table.add(table, fill_value=0)
    tables = dict(sorted(view_tables.items())) | {"covariates": covariate_table}
    return pd.concat(tables, axis=1, names=["view", "feature"]).astype(np.float32)

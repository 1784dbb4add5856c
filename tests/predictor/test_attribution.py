"""Attributions sum to the prediction, and match Captum's."""

import numpy as np
import pytest
import torch
from captum.attr import DeepLiftShap, IntegratedGradients
from numpy.testing import assert_allclose
from torch import nn

import polyomic as po
from polyomic.models.core.training_set import TrainingSet
from polyomic.models.networks import trainer
from polyomic.predictor.attribution import compute_graph_attributions
from polyomic.predictor.computation import GraphEvaluator, make_input_reader
from polyomic.predictor.node import sort_topologically
from polyomic.predictor.nodes.layers import ActivationNode
from tests.helpers.cohorts import (
    MODELS,
    ROLES,
    make_fast_estimator,
    make_small_cohort,
    make_small_tables,
    pair_with_tasks,
)

#: Their baseline is the mean prediction, not the prediction at the mean.
TREE_MODELS = (po.Fusion, po.Forest, po.XGBoost)
N_SIGNAL_FEATURES = 24


def compute_explained_output(model, cohort, explained_class="case"):
    """Return the prediction or, for classes, the logit of `explained_class` minus the mean of the others."""
    if model.about_["task"] != "classification":
        return model.predict(cohort)
    scores = model.raw_scores(cohort)
    index = model.classes_.tolist().index(explained_class)
    return scores[:, index] - np.delete(scores, index, axis=1).mean(axis=1)


def assert_constant_baseline(attributions, outputs, cohort):
    """Check that `outputs` minus the summed `attributions` is constant among samples with the same views."""
    baselines = outputs - attributions.sum(axis=1)
    for _, group_baselines in baselines.groupby(cohort.views["cnv"].present_mask):
        assert np.ptp(group_baselines) < 0.03 * outputs.std()


def convert_to_torch(unit):
    """Return the encoder of one of SDGCCA's units as a torch module on the standardised features."""
    modules = []
    for node in sort_topologically(unit)[1:]:
        if isinstance(node, ActivationNode):
            modules.append(nn.Tanh())
        else:
            layer = nn.Linear(*node.weights[0].shape)
            layer.weight.data = torch.tensor(node.weights[0].T)
            layer.bias.data = torch.tensor(node.bias)
            modules.append(layer)
    return nn.Sequential(*modules)


@pytest.mark.parametrize(("model_class", "task"), pair_with_tasks(MODELS))
def test_explain_sums_to_output_and_favours_signal_features(model_class, task):
    roles = {"covariates": ["age", "sex"]}
    train = make_small_cohort(task, **roles)
    test = make_small_cohort(task, n=30, seed=1, **roles)
    model = make_fast_estimator(model_class).fit(train)

    attributions = model.explain(test)
    outputs = compute_explained_output(model, test)

    assert_constant_baseline(attributions, outputs, test)
    importances = attributions["rna"].abs().mean()
    assert importances[:N_SIGNAL_FEATURES].mean() > 1.3 * importances[N_SIGNAL_FEATURES:].mean()
    assert_allclose(model.explain(test[[3]]), attributions.iloc[[3]], atol=1e-3 * attributions.abs().max(axis=None))
    if model_class not in TREE_MODELS:
        # A view needs one value to be present. The others are imputed, which a kernel tells from a measured mean.
        mean_views = {name: train.frame(name).mean().to_frame("mean").T for name in train.views}
        for view in mean_views.values():
            view.iloc[0, 1:] = np.nan
        mean_sample = train.samples.iloc[:1].set_axis(["mean"]).assign(age=np.nan, sex=None)
        expected = compute_explained_output(model, po.Cohort(mean_views, mean_sample, **roles))[0]
        baselines = outputs - attributions.sum(axis=1)
        assert_allclose(baselines[test.views["cnv"].present_mask], expected, atol=0.03 * outputs.std())


@pytest.mark.parametrize("model_class", MODELS)
def test_explain_sums_to_output_for_one_of_three_classes(model_class):
    model = make_fast_estimator(model_class).fit(make_small_cohort(outcome="grade"))
    test = make_small_cohort(n=20, seed=1)

    assert_constant_baseline(model.explain(test, target="low"), compute_explained_output(model, test, "low"), test)


@pytest.mark.parametrize(
    "model",
    [
        po.Fusion([make_fast_estimator(po.DIABLO)], selector="anova"),
        make_fast_estimator(po.SDGCCA, selector="fsd+pca:3", vote="equal"),
        po.SVM("polynomial", selector="rfe"),
    ],
    ids=["extra_learner", "chain", "polynomial"],
)
def test_explain_attributes_to_measured_features_with_selector(model):
    test = make_small_cohort(n=20, seed=1)
    attributions = model.fit(make_small_cohort()).explain(test)

    assert_constant_baseline(attributions, compute_explained_output(model, test), test)
    assert attributions["rna"].shape == (20, 120)


def test_explain_ranks_informative_covariate_first():
    views, samples = make_small_tables(effect=0)
    cohort = po.Cohort(views, samples, covariates=["grade", "age"], **ROLES["regression"])

    importances = po.Linear().fit(cohort).explain(cohort).abs().mean()

    assert importances.idxmax() == ("covariates", "grade")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_explain_units_matches_captum_deep_shap():
    model = make_fast_estimator(po.SDGCCA, patience=None, widths=(32, 16, 8)).fit(make_small_cohort())
    test = make_small_cohort(n=9, seed=1)
    features = torch.tensor(model.preprocessor_.transform(test).views["rna"].values)
    unit = model.predictor_.outputs["units"]["rna"]

    expected = DeepLiftShap(convert_to_torch(unit)).attribute(features, torch.zeros(2, 120), target=0)

    assert np.count_nonzero(unit.weights[0]) == 1
    assert_allclose(model.explain_units(test)["rna"], expected.detach(), atol=1e-4)


def test_graph_attributions_match_captum_integrated_gradients_for_attention(monkeypatch):
    trained_networks = []
    extract_fold_network = trainer._extract_fold_network

    def record_network(network, *args):
        trained_networks.append(network)
        return extract_fold_network(network, *args)

    monkeypatch.setattr(trainer, "_extract_fold_network", record_network)
    training_set = TrainingSet(make_small_cohort("survival", n=130))
    score_node = (
        make_fast_estimator(po.AttentionMOI, emphasis=None, n_tokens=4, patience=None)
        .fit_folds(training_set)
        .score_node
    )
    (network,) = trained_networks
    test = make_small_cohort("survival", n=12, seed=1)
    test = test[test.views["cnv"].present_mask]
    evaluator = GraphEvaluator(make_input_reader(test), len(test))
    input_nodes = [block.node for block in training_set.blocks.values()]

    def predict_risk(*views):
        tokens = [network.layers[f"tokens/{i}"](view[None]).unflatten(2, (4, -1)) for i, view in enumerate(views)]
        n_samples = len(views[0])
        return network._compute_scores(tokens, torch.ones(1, 2, n_samples, 1), torch.zeros(1, n_samples, 0))[0, 0, :, 0]

    inputs = tuple(torch.tensor(evaluator(node).values) for node in input_nodes)
    expected = torch.cat(IntegratedGradients(predict_risk).attribute(inputs, n_steps=48), 1).detach()
    attributions = compute_graph_attributions(score_node, evaluator, np.ones((len(test), 1)))

    actual = np.hstack([attributions[node] for node in input_nodes])
    assert_allclose(actual, expected, atol=2e-3 * np.abs(actual).max())

"""Row-space coordinates as a network's input."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.models.core.training_set import TrainingSet
from polyomic.models.networks.inputs import NetworkInput
from polyomic.models.networks.network import BatchedLinear
from polyomic.predictor.node import sort_topologically
from polyomic.predictor.nodes.linear import RowSpaceNode
from tests.helpers.cohorts import ROLES, evaluate_node, make_fast_estimator, make_small_cohort


def build_full_width_input(model, fold, view):
    block = fold.blocks[view]
    return NetworkInput(block.node, block.values, block.node.n_columns)


@pytest.mark.parametrize("task", ROLES)
@pytest.mark.parametrize("model_class", [po.SDGCCA, po.AttentionMOI, po.MLP, po.MOANNA])
def test_training_in_row_space_equals_training_at_full_width(model_class, task, monkeypatch):
    data = TrainingSet(make_small_cohort(task, n=50))
    test = make_small_cohort(task, seed=1)
    model = make_fast_estimator(model_class, patience=None, max_epochs=15, weight_decay=1e-2)
    if model_class is po.MOANNA:  # It would concatenate the views, and so change their row space.
        data = data.select_views(["rna"])
    else:
        model.set_params(emphasis=None)
    expected = evaluate_node(model.fit_folds(data).score_node, test)
    block = data.full_fold.blocks["rna"]
    basis = torch.tensor(block.values.T @ block.row_space.dual_basis)
    n_features, rank = basis.shape
    assert (n_features, rank) == (120, 49)
    draw_xavier_layer = BatchedLinear.from_xavier_normal

    def draw_equivalent_layer(n_inputs, fan_in, n_units, generator, gain):
        """Draw the initial weights of the row-space network, and express them in terms of the features."""
        if fan_in[0] == n_features:
            layer = draw_xavier_layer(torch.tensor([rank]), fan_in, n_units, generator, gain)
            return BatchedLinear(basis @ layer.weight, layer.bias, layer.fan_in)
        if n_units == n_features:  # The last layer of MOANNA's decoder.
            layer = draw_xavier_layer(
                n_inputs, fan_in, rank, generator, gain * ((256 + rank) / (256 + n_features)) ** 0.5
            )
            return BatchedLinear(layer.weight @ basis.T, layer.bias @ basis.T, layer.fan_in)
        return draw_xavier_layer(n_inputs, fan_in, n_units, generator, gain)

    monkeypatch.setattr(BatchedLinear, "from_xavier_normal", draw_equivalent_layer)
    monkeypatch.setattr(model_class, "_build_input", build_full_width_input)
    full_width_node = model.fit_folds(data).score_node
    assert not any(isinstance(node, RowSpaceNode) for node in sort_topologically(full_width_node))
    assert_allclose(evaluate_node(full_width_node, test), expected, atol=2e-3)

    # The agreement is not merely that of the initial weights.
    one_epoch_node = model.set_params(max_epochs=1).fit_folds(data).score_node
    assert np.abs(evaluate_node(one_epoch_node, test) - expected).max() > 0.05

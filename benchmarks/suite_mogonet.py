"""A direct implementation of MOGONET with its authors' settings for ROSMAP, as a reference for polyomic's version."""

import time
import warnings
from functools import reduce
from itertools import pairwise, starmap

import numpy as np
import torch
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from torch import nn
from torch.nn.functional import cross_entropy, dropout, leaky_relu, normalize

import polyomic as po

_MAX_FEATURES = 200
_HIDDEN_WIDTHS = (200, 200, 100)
_MEAN_DEGREE = 2
_NEGATIVE_SLOPE = 0.25
#: For each training stage: the epochs, the graph networks' learning rate, and whether the VCDN is trained.
_STAGES = ((500, 1e-3, False), (2500, 5e-4, True))
_VCDN_LEARNING_RATE = 1e-3


def run_reference_mogonet(train: po.Cohort, test: po.Cohort) -> tuple[np.ndarray, float]:
    """Return the test class probabilities and the processor seconds. An absent view is imputed by its training mean."""
    start = time.process_time()
    torch.manual_seed(0)
    labels = torch.tensor(np.unique(train.y, return_inverse=True)[1])
    class_fractions = labels.bincount() / len(labels)
    preprocessor = po.Preprocessor().fit(train)
    train_views, test_views = (preprocessor.transform(cohort).views for cohort in (train, test))
    networks = [ViewNetwork(train_views[name].values, test_views[name].values, labels) for name in train_views]
    n_combinations = len(class_fractions) ** len(networks)
    vcdn = nn.Sequential(
        make_linear_layer(n_combinations, n_combinations),
        nn.LeakyReLU(_NEGATIVE_SLOPE),
        make_linear_layer(n_combinations, len(class_fractions)),
    )

    def fuse_logits(view_logits):
        """Apply the view correlation discovery network (VCDN) to the outer product of the views' outputs."""
        product = reduce(lambda a, b: torch.einsum("ni,nj->nij", a, b).flatten(1), map(torch.sigmoid, view_logits))
        return vcdn(product) if len(view_logits) > 1 else view_logits[0]

    def update_weights(optimiser, logits):
        optimiser.zero_grad()
        losses = [
            (cross_entropy(output, labels, reduction="none") * class_fractions[labels]).mean() for output in logits
        ]
        sum(losses).backward()
        optimiser.step()

    vcdn_optimiser = torch.optim.Adam(vcdn.parameters(), _VCDN_LEARNING_RATE, fused=True)
    for n_epochs, learning_rate, trains_vcdn in _STAGES:
        view_optimiser = torch.optim.Adam(nn.ModuleList(networks).parameters(), learning_rate, fused=True)
        for _ in range(n_epochs):
            update_weights(view_optimiser, [network() for network in networks])
            if trains_vcdn and len(networks) > 1:
                with torch.no_grad():
                    view_logits = [network() for network in networks]
                update_weights(vcdn_optimiser, [fuse_logits(view_logits)])
    with torch.no_grad():
        logits = fuse_logits([network.eval()() for network in networks])[len(train) :]
    return logits.double().softmax(1).numpy(), time.process_time() - start


def make_linear_layer(n_inputs: int, n_outputs: int) -> nn.Linear:
    layer = nn.Linear(n_inputs, n_outputs)
    nn.init.xavier_normal_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class ViewNetwork(nn.Module):
    """One view's graph convolutional network.

    In training mode it returns the logits of the training samples. In evaluation mode the test samples' follow them.
    """

    def __init__(self, train_values: np.ndarray, test_values: np.ndarray, labels: torch.Tensor) -> None:
        super().__init__()
        pipeline = make_pipeline(SelectKBest(k=min(_MAX_FEATURES, train_values.shape[1])), MinMaxScaler())
        with warnings.catch_warnings(action="ignore"):
            features = torch.tensor(
                pipeline.fit(train_values, labels.numpy()).transform(np.vstack([train_values, test_values]))
            )
        n_train = len(train_values)
        cosines = normalize(features) @ normalize(features).T
        threshold = cosines[:n_train, :n_train].flatten().sort(descending=True).values[_MEAN_DEGREE * n_train]
        adjacency = cosines * (cosines >= threshold)
        # To predict, the authors keep only the links between a training sample and a test sample.
        is_test = torch.arange(len(features)) >= n_train
        graphs = (adjacency[:n_train, :n_train].clone(), adjacency * (is_test[:, None] != is_test))
        train_graph, test_graph = (normalize(graph.fill_diagonal_(1), p=1).to_sparse() for graph in graphs)
        self.inputs = {True: (features[:n_train], train_graph), False: (features, test_graph)}
        widths = (features.shape[1], *_HIDDEN_WIDTHS, int(labels.max()) + 1)
        self.layers = nn.ModuleList(starmap(make_linear_layer, pairwise(widths)))

    def forward(self) -> torch.Tensor:
        hidden, graph = self.inputs[self.training]
        for depth, layer in enumerate(self.layers[:-1]):
            hidden = leaky_relu(graph @ layer(dropout(hidden, 0.5, self.training and depth > 0)), _NEGATIVE_SLOPE)
        return self.layers[-1](hidden)

"""The generalised CCA step and the correlation loss, compared with the formulas of the SDGCCA paper."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from polyomic.models.networks.encoders import compute_correlation_loss, solve_shared_space, whiten_label_view

COMPONENT_MASK = torch.ones(1, 1, 2)


def make_encodings_and_labels():
    """Return centred encodings of 3 views with 5 units, and centred one-hot labels of 3 classes, for 40 samples."""
    generator = torch.Generator().manual_seed(0)
    encodings = torch.randn(1, 3, 40, 5, generator=generator, dtype=torch.float64)
    labels = torch.eye(3, dtype=torch.float64)[torch.arange(40) % 3][None]
    return encodings - encodings.mean(2, keepdim=True), labels - labels.mean(1, keepdim=True)


@pytest.mark.parametrize(("ridge", "label_weight"), [(1e-3, 1), (1, 10)])
def test_solve_shared_space_matches_full_eigenproblem(ridge, label_weight):
    encodings, labels = make_encodings_and_labels()
    solution = solve_shared_space(encodings, whiten_label_view(labels, label_weight), COMPONENT_MASK, ridge)
    shared_space, projections, decoder = (tensor[0].numpy() for tensor in solution)

    views, Y = encodings[0].numpy(), labels[0].numpy()
    ridge_operators = [np.linalg.inv(H.T @ H + ridge * (H**2).sum() / 5 * np.eye(5)) @ H.T for H in views]
    projector_sum = sum(H @ operator for H, operator in zip(views, ridge_operators, strict=True))
    projector_sum += label_weight * Y @ np.linalg.pinv(Y)
    expected_space = np.linalg.eigh(projector_sum).eigenvectors[:, -2:]
    assert_allclose(shared_space @ shared_space.T, expected_space @ expected_space.T, atol=1e-8)
    assert_allclose(projections, [operator @ shared_space for operator in ridge_operators], atol=1e-8)
    assert_allclose(decoder[0], np.linalg.pinv(np.linalg.pinv(Y) @ shared_space), atol=1e-8)


def test_correlation_loss_gradient_matches_paper():
    encodings, labels = make_encodings_and_labels()
    shared_space, projections, _ = solve_shared_space(encodings, whiten_label_view(labels, 1), COMPONENT_MASK, 1e-3)
    loss = compute_correlation_loss(encodings.requires_grad_(), projections, shared_space)
    (gradients,) = torch.autograd.grad(loss, encodings)
    for H, U, gradient in zip(encodings[0].detach(), projections[0], gradients[0], strict=True):
        assert_allclose(gradient, 2 * (H @ U - shared_space[0]) @ U.T, atol=1e-12)

"""Self-attention among a sample's tokens."""

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from polyomic.models.networks.attention import compute_attention


@pytest.mark.parametrize("n_tokens", [1, 2, 4, 5])
def test_compute_attention_matches_torch_kernel_with_masked_keys(n_tokens):
    generator = torch.Generator().manual_seed(n_tokens)
    projected = torch.randn(2, 7, n_tokens, 3 * 6, generator=generator)
    key_mask = torch.rand(2, 7, n_tokens, 1, generator=generator) < 0.7
    key_mask[:, :, 0] = True

    expected = scaled_dot_product_attention(*projected.chunk(3, 3), key_mask.mT)

    assert torch.allclose(compute_attention(projected, (key_mask.float() - 1) * 1e9), expected, atol=1e-5)

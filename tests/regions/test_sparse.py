"""Sparse passes."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from fibo_model.networks.sparse import SparsePasses, kept_bytes
from fibo_model.networks.transformer import context_for
from fibo_model.sampling.pipeline import Pipeline

REGION = torch.rand(6, 5, generator=torch.Generator().manual_seed(0)) < 0.3


@pytest.mark.parametrize("reference_count", [0, 2])
@torch.no_grad()
def test_a_sparse_pass_is_exact_on_the_inputs_of_its_full_pass(folder, reference_count):
    pipeline = Pipeline.load(folder)
    network, states = pipeline.transformer, pipeline.encode_text("a red chair")[None]
    latent, references = torch.randn(2, 48, 6, 5), [torch.randn(1, 48, 2, 3)] * reference_count
    context = context_for(network.config, states.shape[1], latent, references)
    inputs = network.project_text(states), network.modulate(torch.ones(1), latent.dtype), context, references
    passes = SparsePasses(REGION, torch.linspace(1, 0, 31).tolist(), lambda: 0)

    def cost(sigma, latent=latent):
        with FlopCounterMode(display=False) as counter:
            return passes.denoise(network, "caption", sigma, latent, *inputs), counter.get_total_flops()

    (full, full_flops), (sparse, flops) = cost(1), cost(0.9)
    torch.testing.assert_close(full, network.denoise(latent, *inputs))
    torch.testing.assert_close(sparse[..., REGION], full[..., REGION], atol=1e-4, rtol=1e-4)
    assert flops < 0.35 * full_flops and not torch.allclose(cost(0.8, latent + REGION)[0], sparse, atol=1e-3)
    assert [cost(sigma)[1] == full_flops for sigma in (0.7, 0.66, 0.6, 0.3, 0.1)] == [False, True, False, True, False]
    outside = 2 * (len(context.rope) - int(REGION.sum()))
    stored = sum(each.nbytes for each in passes.kept["caption"].layers.values())
    assert stored == kept_bytes(network.config, outside, torch.float32)

"""The denoising loop."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from ..networks.compiling import CompiledBlocks
from ..networks.transformer import Transformer, context_for
from ..networks.vae import CHANNELS
from .placement import require_finite


def initial_noise(rows: int, columns: int, seed: int) -> Tensor:
    """Made on the CPU, so that a seed means the same on any device, in KSampler and in diffusers."""
    return torch.randn(1, CHANNELS, rows, columns, generator=torch.Generator().manual_seed(seed))


def denoise(
    network: Transformer,
    *,
    noise: Tensor,
    texts: list[list[Tensor]],
    sigmas: Tensor,
    cfg: float,
    references: Sequence[Tensor] = (),
    compiled: CompiledBlocks | None = None,
    on_step: Callable[[], object] = lambda: None,
) -> Tensor:
    """Euler flow matching. `texts` holds the projected caption and, for guidance, the projected negative."""
    x, dtype = noise, texts[0][0].dtype
    contexts = [context_for(network.config, t[0].shape[1], x, references)._replace(compiled=compiled) for t in texts]
    table = network.modulate(sigmas[:-1].to(x.device), dtype)
    for step, (sigma, sigma_next) in enumerate(pairwise(sigmas.tolist())):
        modulations = [rows[step : step + 1] for rows in table]
        velocity, *negative = (
            network.denoise(x.to(dtype), text, modulations, context, references).float()
            for text, context in zip(texts, contexts)
        )
        if negative:
            velocity = torch.lerp(negative[0], velocity, cfg)
        x = x + (sigma_next - sigma) * velocity
        if dtype == torch.float16:  # so that the error comes at once, and not after the last step
            require_finite(x, dtype)
        on_step()
    return x

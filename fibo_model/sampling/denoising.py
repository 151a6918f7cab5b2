"""The denoising loop."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor

from ..networks.compiling import CompiledBlocks
from ..networks.sparse import SparsePasses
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
    table: list[Tensor] | None = None,
    start: Tensor | None = None,
    region: Tensor | None = None,
    references: Sequence[Tensor] = (),
    compiled: CompiledBlocks | None = None,
    sparse: SparsePasses | None = None,
    on_step: Callable[[], object] = lambda: None,
) -> Tensor:
    """Euler flow matching. `texts` holds the projected caption and, for guidance, the projected negative.

    `start` is a clean latent to begin from. Where `region` [h, w] is False, the run leads back to it.
    `table` is the modulation of these sigmas, if it is known.
    """
    x, dtype = noise if start is None else torch.lerp(start, noise, float(sigmas[0])), texts[0][0].dtype
    contexts = [context_for(network.config, t[0].shape[1], x, references)._replace(compiled=compiled) for t in texts]
    table = table or network.modulate(sigmas[:-1].to(x.device), dtype)
    for step, (sigma, sigma_next) in enumerate(pairwise(sigmas.tolist())):
        modulations = [rows[step : step + 1] for rows in table]
        passes = [partial(sparse.denoise, network, i, sigma) if sparse else network.denoise for i in range(len(texts))]
        velocity, *negative = (
            run(x.to(dtype), text, modulations, context, references).float()
            for run, text, context in zip(passes, texts, contexts)
        )
        if negative:
            velocity = torch.lerp(negative[0], velocity, cfg)
        if start is not None and region is not None:
            velocity = torch.where(region, velocity, noise - start)
        x = x + (sigma_next - sigma) * velocity
        if dtype == torch.float16:  # so that the error comes at once, and not after the last step
            require_finite(x, dtype)
        on_step()
    return x

"""Sparse passes: only a region's tokens are computed, against keys and values kept from a full pass.

The text, the references and the picture outside the region change little from step to step, so a few full passes serve
a whole run. This is the region-aware cache of RegionE (arXiv 2510.25590), with the region known beforehand.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from .transformer import Context, Transformer, TransformerConfig

FULL_PASSES = 3  # in a run, for each caption
MIN_INTERVAL = 3  # steps from one to the next


def kept_bytes(config: TransformerConfig, tokens: int, dtype: torch.dtype) -> int:
    """For so many tokens outside the region, summed over the captions."""
    return 2 * config.blocks * tokens * config.dim * dtype.itemsize


@dataclass
class Kept:
    """One caption's keys and values outside the region, stacked, by attention layer."""

    stretch: int = -1  # of the run, in which they were computed
    layers: dict[nn.Module, Tensor] = field(default_factory=dict)

    def add_to(self, layer: nn.Module, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = self.layers[layer].to(k.device)
        return torch.cat([keys, k], 1), torch.cat([values, v], 1)


class SparsePasses:
    """For one run. `region` [h, w] is True at the tokens being drawn; only their velocities are right.

    `spare_bytes` tells how much of the device's memory the keys and values may take. The rest of them live in RAM.
    """

    def __init__(self, region: Tensor, sigmas: Sequence[float], spare_bytes: Callable[[], float]) -> None:
        steps = len(sigmas) - 1
        self.region, self.spare_bytes, self.room = region.cpu(), spare_bytes, 0.0
        self.starts = sigmas[: steps : max(math.ceil(steps / FULL_PASSES), MIN_INTERVAL)]
        self.kept: dict[Hashable, Kept] = {}

    def _recorder(self, kept: Kept, outside: Tensor) -> Callable[..., tuple[Tensor, Tensor]]:
        def record(layer: nn.Module, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
            pair = torch.stack([k[:, outside], v[:, outside]])
            if layer in kept.layers:
                kept.layers[layer].copy_(pair)
            elif pair.nbytes <= self.room:
                self.room -= pair.nbytes
                kept.layers[layer] = pair
            else:
                kept.layers[layer] = pair.cpu()
            return k, v

        return record

    def denoise(
        self,
        network: Transformer,
        caption: Hashable,
        sigma: float,
        latent: Tensor,
        texts: list[Tensor],
        modulations: list[Tensor],
        context: Context,
        references: Sequence[Tensor] = (),
    ) -> Tensor:
        """As `network.denoise`. `caption` tells the passes of a step apart."""
        if latent.shape[-2:] != self.region.shape or (self.region.all() and not references):
            return network.denoise(latent, texts, modulations, context, references)
        if not self.kept:  # by now, the host has loaded the weights
            self.room = self.spare_bytes()
        kept, stretch = self.kept.setdefault(caption, Kept()), sum(sigma <= start for start in self.starts)
        first = len(context.rope) - context.targets
        context, inside = context._replace(compiled=None), self.region.flatten().nonzero()[:, 0].to(latent.device)
        if kept.stretch != stretch:
            outside = torch.cat([torch.arange(first), first + (~self.region).flatten().nonzero()[:, 0]])
            kept.stretch = stretch
            recording = context._replace(kept=self._recorder(kept, outside.to(latent.device)))
            return network.denoise(latent, texts, modulations, recording, references)
        context = context._replace(rope=context.rope[first + inside], targets=len(inside), kept=kept.add_to)
        tokens = latent.flatten(2)[:, :, inside, None]
        velocity = network.denoise(tokens, [text[:, :0] for text in texts], modulations, context)
        return torch.zeros_like(latent).flatten(2).index_copy(2, inside, velocity[..., 0]).view(latent.shape)

"""Which examples each step sees, and with what noise.

Everything random is derived from the seed and the example's position in the run. So there is no random state to lose
on resuming, and it doesn't matter how a step is split over passes and processes.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from random import Random

import torch
from torch import Tensor

from ..networks.vae import SCALE
from ..schedule import Size, shift_for, shifted
from .caches import LatentCache, TextCache
from .config import TrainConfig
from .dataset import Example

UNIFORM_SHARE = 0.1  # of noise levels, as in Bria's trainer; the rest are logit-normal


@dataclass(frozen=True)
class Draw:
    """One use of an example."""

    example: Example
    size: Size
    text: str
    sigma: float
    noise_seed: int
    reference_sizes: tuple[Size, ...] = ()

    @property
    def sizes(self) -> tuple[Size, ...]:
        return (self.size, *self.reference_sizes)


@dataclass(frozen=True)
class Batch:
    draws: list[Draw]
    clean: Tensor  # [B, C, h, w], float32
    rejected: Tensor | None
    noise: Tensor
    sigmas: Tensor  # [B]
    states: Tensor  # [B, L, S, E]
    lengths: list[int]
    references: tuple[Tensor, ...] = ()


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, count: int) -> list[int]:
    return Random(f"order {seed} {epoch}").sample(range(count), count)


def draw_at(position: int, examples: list[Example], size: int, config: TrainConfig) -> Draw:
    epoch, index = divmod(position, len(examples))
    example = examples[_epoch_order(config.seed, epoch, len(examples))[index]]
    rng, (width, height) = Random(f"draw {config.seed} {position}"), example.picture.bucket(size)
    mu = shift_for(width * height // SCALE**2) + config.timestep_bias
    sigma = rng.random() if rng.random() < UNIFORM_SHARE else shifted(0.5, rng.gauss(mu, 1))
    dropped = rng.random() < config.caption_dropout and config.stage != "dpo"
    sizes = tuple(picture.bucket(size) for picture in example.references)
    return Draw(example, (width, height), "" if dropped else example.caption, sigma, rng.getrandbits(63), sizes)


def passes(draws: list[Draw], batch_size: int) -> list[list[Draw]]:
    """Groups of one image size, with captions of similar length together."""
    ordered = sorted(draws, key=lambda draw: (draw.sizes, len(draw.text)))
    buckets = [list(group) for _, group in groupby(ordered, key=lambda draw: draw.sizes)]
    return [bucket[i : i + batch_size] for bucket in buckets for i in range(0, len(bucket), batch_size)]


def make_batch(draws: list[Draw], latents: LatentCache, texts: TextCache, device: torch.device, pairs: bool) -> Batch:
    clean = torch.stack([latents(d.example.picture, d.size) for d in draws])
    worse = [latents(d.example.rejected, d.size) for d in draws if pairs and d.example.rejected]
    noise = [torch.randn(clean.shape[1:], generator=torch.Generator().manual_seed(d.noise_seed)) for d in draws]
    references = zip(*([*map(latents, d.example.references, d.reference_sizes)] for d in draws))
    return Batch(
        draws,
        clean.to(device),
        torch.stack(worse).to(device) if worse else None,
        torch.stack(noise).to(device),
        torch.tensor([d.sigma for d in draws], device=device),
        *texts([d.text for d in draws]),
        tuple(torch.stack(each).to(device) for each in references),
    )

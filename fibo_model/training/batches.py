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
from ..sampling.schedule import shift_for, shifted
from ..sampling.sizes import Size
from .caches import LatentCache, TextCache
from .config import TrainConfig
from .examples import Example

UNIFORM_SHARE = 0.1  # of noise levels, as in Bria's trainer; the rest are logit-normal


@dataclass(frozen=True)
class TrainingSample:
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
    samples: list[TrainingSample]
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


def sample_at(position: int, examples: list[Example], size: int, config: TrainConfig) -> TrainingSample:
    epoch, index = divmod(position, len(examples))
    example = examples[_epoch_order(config.seed, epoch, len(examples))[index]]
    rng, (width, height) = Random(f"draw {config.seed} {position}"), example.picture.bucket(size)
    mu = shift_for(width * height // SCALE**2) + config.timestep_bias
    sigma = rng.random() if rng.random() < UNIFORM_SHARE else shifted(0.5, rng.gauss(mu, 1))
    dropped = rng.random() < config.caption_dropout and config.stage != "dpo"
    sizes = tuple(picture.bucket(size) for picture in example.references)
    return TrainingSample(
        example=example,
        size=(width, height),
        text="" if dropped else example.caption,
        sigma=sigma,
        noise_seed=rng.getrandbits(63),
        reference_sizes=sizes,
    )


def micro_batches(samples: list[TrainingSample], batch_size: int) -> list[list[TrainingSample]]:
    """Groups of one image size, with captions of similar length together."""
    ordered = sorted(samples, key=lambda sample: (sample.sizes, len(sample.text)))
    buckets = [list(group) for _, group in groupby(ordered, key=lambda sample: sample.sizes)]
    return [bucket[i : i + batch_size] for bucket in buckets for i in range(0, len(bucket), batch_size)]


def make_batch(
    samples: list[TrainingSample], latents: LatentCache, texts: TextCache, device: torch.device, pairs: bool
) -> Batch:
    clean = torch.stack([latents(each.example.picture, each.size) for each in samples])
    rejected = [latents(each.example.rejected, each.size) for each in samples if pairs and each.example.rejected]
    generators = [torch.Generator().manual_seed(each.noise_seed) for each in samples]
    noise = [torch.randn(clean.shape[1:], generator=generator) for generator in generators]
    references = zip(*([*map(latents, each.example.references, each.reference_sizes)] for each in samples))
    states, lengths = texts([each.text for each in samples])
    return Batch(
        samples=samples,
        clean=clean.to(device),
        rejected=torch.stack(rejected).to(device) if rejected else None,
        noise=torch.stack(noise).to(device),
        sigmas=torch.tensor([each.sigma for each in samples], device=device),
        states=states,
        lengths=lengths,
        references=tuple(torch.stack(each).to(device) for each in references),
    )

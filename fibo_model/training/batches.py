"""Which examples each step sees, and with what noise.

Everything random is derived from the seed and the example's position in the run. So there is no random state to lose
on resuming, and it doesn't matter how a step is split over passes and processes.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from random import Random
from statistics import NormalDist

import torch
from torch import Tensor

from ..networks.vae import SCALE
from ..sampling.schedule import shift_for, shifted
from ..sampling.sizes import Size
from .caches import LatentCache, ModulationTable, TextCache
from .config import TrainConfig
from .examples import Example
from .subjects import KEPT_SHARES, shortened

UNIFORM_SHARE = 0.1  # of noise levels, as in Bria's trainer; the rest are logit-normal
VALIDATION_PASSES, MAX_LEVELS = 64, 8  # a few held-out pictures are each tried at several noise levels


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
    weights: Tensor | None = None  # [B, 1, h, w]: loss masks, each with a mean of 1
    modulations: list[Tensor] | None = None  # the frozen model's, for these sigmas


@lru_cache(maxsize=2)
def epoch_order(seed: int, epoch: int, count: int) -> list[int]:
    return Random(f"order {seed} {epoch}").sample(range(count), count)


def sample_at(
    position: int, examples: list[Example], size: int, config: TrainConfig, trigger: str = ""
) -> TrainingSample:
    epoch, index = divmod(position, len(examples))
    example = examples[epoch_order(config.seed, epoch, len(examples))[index]]
    rng, (width, height) = Random(f"draw {config.seed} {position}"), example.picture.bucket(size)
    mu = shift_for(width * height // SCALE**2) + config.timestep_bias
    sigma = rng.random() if rng.random() < UNIFORM_SHARE else shifted(0.5, rng.gauss(mu, 1))
    dropped = rng.random() < config.caption_dropout and config.stage != "dpo"
    noise_seed, text = rng.getrandbits(63), example.caption
    if rng.random() < config.field_dropout:
        text = shortened(text, rng.choice(KEPT_SHARES), trigger)
    return _sample(example, size, "" if dropped else text, sigma, noise_seed)


def validation_samples(examples: list[Example], size: int) -> list[TrainingSample]:
    """The same in every run. Their noise levels are spread evenly over those of training."""
    uses = examples * min(max(VALIDATION_PASSES // max(len(examples), 1), 1), MAX_LEVELS)
    levels = NormalDist(shift_for((size // SCALE) ** 2))
    return [
        _sample(example, size, example.caption, shifted(0.5, levels.inv_cdf((index + 0.5) / len(uses))), index)
        for index, example in enumerate(uses)
    ]


def _sample(example: Example, size: int, text: str, sigma: float, noise_seed: int) -> TrainingSample:
    sizes = tuple(picture.bucket(size) for picture in example.references)
    return TrainingSample(example, example.picture.bucket(size), text, sigma, noise_seed, sizes)


def micro_batches(samples: list[TrainingSample], batch_size: int) -> list[list[TrainingSample]]:
    """Groups of one image size, with captions of similar length together."""
    ordered = sorted(samples, key=lambda sample: (sample.sizes, len(sample.text)))
    buckets = [list(group) for _, group in groupby(ordered, key=lambda sample: sample.sizes)]
    return [bucket[i : i + batch_size] for bucket in buckets for i in range(0, len(bucket), batch_size)]


def _loss_weights(samples: list[TrainingSample]) -> Tensor:
    masks = [each.example.mask.cells(each.size, SCALE) if each.example.mask else None for each in samples]
    ones = torch.ones(samples[0].size[1] // SCALE, samples[0].size[0] // SCALE)
    return torch.stack([ones if mask is None else torch.tensor(mask / mask.mean()) for mask in masks])[:, None]


def make_batch(
    samples: list[TrainingSample], latents: LatentCache, texts: TextCache, table: ModulationTable | None, pairs: bool
) -> Batch:
    device, sigmas = texts.pipeline.device, [each.sigma for each in samples]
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
        sigmas=torch.tensor(sigmas, device=device),
        states=states,
        lengths=lengths,
        references=tuple(torch.stack(each).to(device) for each in references),
        weights=_loss_weights(samples).to(device) if any(each.example.mask for each in samples) else None,
        modulations=table(sigmas) if table else None,
    )

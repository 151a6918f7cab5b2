"""What the work on regions needs of a model. The command and the nodes each supply it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from ..caption import CaptionData, default_negative, to_wire, with_scores
from ..networks.vae import CHANNELS, SCALE
from ..sampling.denoising import initial_noise
from ..sampling.pipeline import Pipeline
from ..sampling.schedule import shift_for, shifted

FEW_TEXTS = 3  # for so few, it is cheaper to fetch the encoder's layers each time than to make room for them


@dataclass(kw_only=True)
class Painter(ABC):
    """Pictures are [C, H, W] in 0..1, and latents [1, C, h, w] with unit variance, both on the CPU.

    A noise level runs from 0 to 1 along the model's own schedule, so it means the same at any size.
    """

    size: int  # the side of the square that the model draws best
    steps: int
    cfg: float
    seed: int = 0
    negative: str | None = None  # None is each caption's default negative
    fast: bool = False
    encoded: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    @abstractmethod
    def cell(self) -> int:
        """Pixels along a latent cell's side."""

    @abstractmethod
    def encode(self, picture: Tensor) -> Tensor: ...

    @abstractmethod
    def decode(self, latent: Tensor) -> Tensor: ...

    @abstractmethod
    def encode_text(self, text: str) -> Any: ...

    def encode_texts(self, texts: list[str]) -> list[Any]:
        return [*map(self.encode_text, texts)]

    @abstractmethod
    def blank(self, width: int, height: int) -> Tensor:
        """The latent for a picture that starts from noise alone."""

    @abstractmethod
    def sample(self, latent: Tensor, texts: list[Any], levels: Sequence[float], region: Tensor | None) -> Tensor:
        """Noise the latent to the first level, and take Euler steps through the others. A second text guides."""

    def _prompts(self, caption: CaptionData) -> list[str]:
        negative = default_negative(caption) if self.negative is None else self.negative
        return [to_wire(with_scores(caption)), *[negative] * (self.cfg != 1)]

    @contextmanager
    def reading(self, captions: Iterable[CaptionData]) -> Iterator[None]:
        """Encodes these at once, so that a small card swaps its models once. They are large, and soon dropped."""
        new = {text: None for caption in captions for text in self._prompts(caption) if text not in self.encoded}
        self.encoded |= zip(new, self.encode_texts([*new]))
        try:
            yield
        finally:
            for text in new:
                del self.encoded[text]

    def _texts(self, prompts: list[str]) -> list[Any]:
        return [self.encoded[text] if text in self.encoded else self.encode_text(text) for text in prompts]

    def guess(self, latent: Tensor, caption: CaptionData, level: float) -> Tensor:
        """The clean latent that the model expects, when it sees this one under so much noise. It takes one pass."""
        return self.sample(latent, self._texts(self._prompts(caption)[:1]), [level, 0], None)

    def draw(self, latent: Tensor, caption: CaptionData, region: Tensor | None, strength: float = 1) -> Tensor:
        """`region` [h, w] is True at the cells to draw. A `strength` below 1 starts at that noise level."""
        levels = torch.linspace(strength, 0, max(math.ceil(self.steps * strength), 1) + 1, dtype=torch.float64)
        return self.sample(latent, self._texts(self._prompts(caption)), levels.tolist(), region)


@dataclass(kw_only=True)
class PipelinePainter(Painter):
    pipeline: Pipeline
    on_step: Callable[[], object] = lambda: None
    modulations: dict[Any, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, pipeline: Pipeline, **changes: Any) -> "PipelinePainter":
        defaults = pipeline.defaults
        return replace(cls(pipeline=pipeline, size=defaults.size, steps=defaults.steps, cfg=defaults.cfg), **changes)

    @property
    def cell(self) -> int:
        return SCALE

    def encode(self, picture: Tensor) -> Tensor:
        return self.pipeline.encode_images(picture[None])

    def decode(self, latent: Tensor) -> Tensor:
        return self.pipeline.decode(latent)[0]

    def encode_text(self, text: str) -> Tensor:
        return self.pipeline.encode_text(text).cpu()

    def encode_texts(self, texts: list[str]) -> list[Any]:
        with self.pipeline.encoder_on_device(texts) if len(texts) > FEW_TEXTS else nullcontext():
            return super().encode_texts(texts)

    def blank(self, width: int, height: int) -> Tensor:
        return torch.zeros(1, CHANNELS, height // SCALE, width // SCALE)

    def sample(self, latent: Tensor, texts: list[Any], levels: Sequence[float], region: Tensor | None) -> Tensor:
        rows, columns = latent.shape[2:]
        shift = shift_for(rows * columns, self.pipeline.defaults.scheduler)
        sigmas = shifted(torch.tensor(levels, dtype=torch.float64), shift).float()
        noise = initial_noise(rows, columns, self.seed)
        return self.pipeline.sample(
            texts,
            noise,
            sigmas,
            self.cfg,
            start=latent,
            region=region,
            fast=self.fast,
            modulations=self.modulations,
            on_step=self.on_step,
        )

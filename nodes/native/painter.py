"""A MODEL, CLIP and VAE as a painter. It uses only core's sampling interface, so any family of model will do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import comfy.sample
import comfy.samplers
import latent_preview
import torch
from torch import Tensor

from ...fibo_model.caption import encoder_text
from ...fibo_model.checkpoint.variants import Defaults
from ...fibo_model.errors import naming
from ...fibo_model.regions.painter import Painter
from .model import Fibo
from .sparse import with_sparse_passes


@dataclass(kw_only=True)
class ComfyPainter(Painter):
    model: Any
    clip: Any
    vae: Any

    @classmethod
    def of(
        cls, model: Any, clip: Any, vae: Any, seed: int = 0, negative: str = "", fast: bool = False, **settings: Any
    ) -> "ComfyPainter":
        """A size, steps or cfg of 0 is the model's own."""
        is_fibo = isinstance(model.model, Fibo)
        defaults = model.model.defaults if is_fibo else Defaults()
        given = {name: settings.get(name) or getattr(defaults, name) for name in ("size", "steps", "cfg")}
        with naming("negative"):
            against = encoder_text(negative) or (None if is_fibo else "")
        model = with_sparse_passes(model) if fast else model
        return cls(model=model, clip=clip, vae=vae, seed=seed, negative=against, **given)

    @property
    def cell(self) -> int:
        return int(self.vae.spacial_compression_encode())

    @property
    def _format(self) -> Any:
        return self.model.get_model_object("latent_format")

    def _ours(self, latent: Tensor) -> Tensor:
        return self._format.process_in(latent.float().cpu()).reshape(*latent.shape[:2], *latent.shape[-2:])

    def _cores(self, latent: Tensor) -> Tensor:
        return self._format.process_out(latent.unsqueeze(2) if self._format.latent_dimensions == 3 else latent)

    def encode(self, picture: Tensor) -> Tensor:
        return self._ours(self.vae.encode(picture.movedim(0, -1)[None]))

    def decode(self, latent: Tensor) -> Tensor:
        pixels = self.vae.decode(self._cores(latent))
        return pixels.reshape(pixels.shape[-3:]).movedim(-1, 0)[:3].float().cpu()

    def encode_text(self, text: str) -> Any:
        return self.clip.encode_from_tokens_scheduled(self.clip.tokenize(text))

    def blank(self, width: int, height: int) -> Tensor:
        return torch.zeros(1, self._format.latent_channels, height // self.cell, width // self.cell)

    def sample(self, latent: Tensor, texts: list[Any], levels: Sequence[float], region: Tensor | None) -> Tensor:
        schedule, start = self.model.get_model_object("model_sampling"), self._cores(latent)
        sigmas = torch.tensor([min(float(schedule.percent_to_sigma(1 - t)), float(schedule.sigma_max)) for t in levels])
        positive, *negative = texts
        return self._ours(
            comfy.sample.sample_custom(
                self.model,
                comfy.sample.prepare_noise(start, self.seed),
                self.cfg if negative else 1.0,
                comfy.samplers.sampler_object("euler"),
                sigmas,
                positive,
                negative[0] if negative else positive,
                start,
                noise_mask=None if region is None else region[None].float(),
                callback=latent_preview.prepare_callback(self.model, len(levels) - 1) if len(levels) > 2 else None,
                disable_pbar=len(levels) <= 2,
                seed=self.seed,
            )
        )

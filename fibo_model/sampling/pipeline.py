"""The three networks together, outside ComfyUI: caption in, image out."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from ..caption import CaptionData, default_negative, encoder_text, to_wire, with_scores
from ..checkpoint.components import build, encoder_weights, transformer_json, transformer_weights, vae_weights
from ..checkpoint.files import read_stored
from ..checkpoint.folder import model_folder, write_folder
from ..checkpoint.tokenizer import find_tokenizer
from ..checkpoint.variants import Defaults, defaults_of
from ..errors import naming
from ..files.pixels import to_image, to_tensor
from ..networks.compiling import compiled_blocks
from ..networks.host import plain_weights
from ..networks.memory import decode_bytes, encoder_bytes, projected_text_bytes, sampling_bytes
from ..networks.sparse import SparsePasses
from ..networks.text_encoder import CaptionTokenizer, TextEncoder
from ..networks.tiling import tiled
from ..networks.transformer import Transformer
from ..networks.vae import SCALE, Vae, denormalize, normalize
from .denoising import denoise, initial_noise
from .placement import best_device, best_dtype, free_bytes, margin, place, require_finite
from .schedule import sigmas_for
from .sizes import check_size

MAX_SCHEDULES = 8  # whose modulation is kept: 65 MB each for 50 steps


@dataclass(frozen=True)
class Sampling:
    width: int
    height: int
    steps: int
    cfg: float
    seed: int = 0
    negative: str | None = None  # None is the caption's default negative

    def __post_init__(self) -> None:
        check_size(self.width, self.height)

    @classmethod
    def of(cls, defaults: Defaults, **changes: Any) -> "Sampling":
        return replace(
            cls(width=defaults.size, height=defaults.size, steps=defaults.steps, cfg=defaults.cfg), **changes
        )

    def for_caption(self, caption: CaptionData, edit: bool = False) -> "Sampling":
        """With the negative as the encoder will get it. An edit has no default negative."""
        if self.negative is not None:
            with naming("negative"):
                return replace(self, negative=encoder_text(self.negative))
        return replace(self, negative="" if edit else default_negative(caption))


def load_encoder(folder: Path) -> tuple[TextEncoder, CaptionTokenizer]:
    stored = read_stored(folder / "text_encoder")
    encoder = build(TextEncoder, *encoder_weights(stored))
    return encoder, find_tokenizer(stored, encoder.config)


@dataclass
class Pipeline:
    """Weights may stay on the CPU in their stored dtype; `device` and `dtype` are where and how they compute."""

    transformer: Transformer
    tokenizer: CaptionTokenizer
    encoder: TextEncoder
    vae: Vae
    device: torch.device
    dtype: torch.dtype
    defaults: Defaults
    compile: bool = False
    places_weights: bool = True  # off where the caller has placed them for a job of its own

    @classmethod
    def load(cls, name: str | Path, dtype: torch.dtype | None = None, device: torch.device | None = None) -> "Pipeline":
        """`name` is a folder in the published layout, or "demo"."""
        folder, device = model_folder(name), device or best_device()
        transformer = build(Transformer, *transformer_weights(read_stored(folder / "transformer")))
        encoder, tokenizer = load_encoder(folder)
        vae = build(Vae, *vae_weights(read_stored(folder / "vae")))
        return cls(
            transformer=transformer,
            tokenizer=tokenizer,
            encoder=encoder,
            vae=vae,
            device=device,
            dtype=dtype or best_dtype(device),
            defaults=defaults_of(folder),
        )

    def save(self, folder: Path, dtype: torch.dtype) -> None:
        """As a new folder that `load` reads."""
        components = {
            "transformer": (transformer_json(self.transformer.config), dict(plain_weights(self.transformer))),
            "text_encoder": (self.encoder.config, dict(plain_weights(self.encoder))),
            "vae": ({}, self.vae.state_dict()),
        }
        write_folder(folder, components, self.tokenizer.definition, self.defaults, dtype)

    @torch.no_grad()
    def encode_text(self, text: str) -> Tensor:
        """The encoder's states [L, S, E]."""
        ids = torch.tensor([self.tokenizer(text)], device=self.device)
        # A language model's largest activations can overflow float16.
        return self.encoder(ids, torch.float32 if self.dtype == torch.float16 else self.dtype)[0].to(self.dtype)

    def _run_vae(self, half: Callable[[Tensor], Tensor], x: Tensor, cell: int) -> Tensor:
        def run(part: Tensor) -> Tensor:
            return half(part.to(self.device, self.dtype)).float().cpu()

        try:
            return run(x)
        except torch.cuda.OutOfMemoryError:
            pass  # leave the handler first: the exception holds the activations
        return tiled(run, x, cell)

    @torch.no_grad()
    def encode_images(self, pixels: Tensor) -> Tensor:
        """[B, 3, H, W] in 0..1 -> normalised latents on the CPU."""
        return normalize(self._run_vae(self.vae.encode, pixels * 2 - 1, SCALE))

    @torch.no_grad()
    def decode(self, latent: Tensor) -> Tensor:
        pixels = self._run_vae(self.vae.decode, denormalize(latent), 1)
        require_finite(pixels, self.dtype)
        return pixels.add_(1).div_(2).clamp_(0, 1)

    def make_room(self, tokens: int, text_tokens: int, pixels: int) -> None:
        """Keep as much of the transformer on the device as an image of this size leaves room for."""
        config = self.transformer.config
        working = max(sampling_bytes(config, tokens, self.dtype), decode_bytes(self.vae.config, pixels, self.dtype))
        working += projected_text_bytes(config, text_tokens, self.dtype)
        place(self.transformer.step_parameters(), self.device, self.dtype, working)

    @contextmanager
    def encoder_on_device(self, texts: Iterable[str]) -> Iterator[None]:
        """For many captions in a row. If the pipeline places its weights, the transformer makes way."""
        weights = [*self.encoder.parameters()]
        homes, size = [each.data for each in weights], sum(each.numel() for each in weights) * self.dtype.itemsize
        working = encoder_bytes(self.encoder.model.config, max(len(self.tokenizer(text)) for text in texts), self.dtype)
        if self.places_weights:
            place(self.transformer.step_parameters(), self.device, self.dtype, size + working)
        place(weights, self.device, self.dtype, working)
        try:
            yield
        finally:
            for weight, home in zip(weights, homes):
                weight.data = home

    def _modulation(self, sigmas: Tensor, kept: dict[Any, list[Tensor]]) -> list[Tensor]:
        if (key := tuple(sigmas.tolist())) not in kept:
            if len(kept) == MAX_SCHEDULES:
                del kept[next(iter(kept))]
            kept[key] = [rows.cpu() for rows in self.transformer.modulate(sigmas[:-1].to(self.device), self.dtype)]
        return [rows.to(self.device) for rows in kept[key]]

    @torch.no_grad()
    def sample(
        self,
        states: Sequence[Tensor],
        noise: Tensor,
        sigmas: Tensor,
        cfg: float,
        *,
        start: Tensor | None = None,
        region: Tensor | None = None,
        references: Sequence[Tensor] = (),
        fast: bool = False,
        modulations: dict[Any, list[Tensor]] | None = None,
        on_step: Callable[[], object] = lambda: None,
    ) -> Tensor:
        """`denoise`, from and to the CPU. `states` are the encoded caption and, for guidance, the negative.

        `modulations` keeps those of the last few schedules, for a caller whose weights don't change between runs.
        """
        cells, lengths = math.prod(noise.shape[2:]), [*map(len, states)]
        tokens = cells + sum(math.prod(each.shape[2:]) for each in references) + max(lengths)
        if self.places_weights:
            self.make_room(tokens, sum(lengths), cells * SCALE**2)

        def spare_bytes() -> float:
            return free_bytes(self.device) - sampling_bytes(self.transformer.config, tokens, self.dtype) - margin()

        drawn = torch.ones(noise.shape[2:], dtype=torch.bool) if region is None else region
        return denoise(
            self.transformer,
            noise=noise.to(self.device),
            texts=[self.transformer.project_text(each.to(self.device)[None]) for each in states],
            sigmas=sigmas,
            cfg=cfg,
            table=None if modulations is None else self._modulation(sigmas, modulations),
            start=None if start is None else start.to(self.device),
            region=None if region is None else region.to(self.device),
            references=[each.to(self.device, self.dtype) for each in references],
            compiled=compiled_blocks() if self.compile else None,
            sparse=SparsePasses(drawn, sigmas.tolist(), spare_bytes) if fast else None,
            on_step=on_step,
        ).cpu()

    def generate(
        self,
        caption: CaptionData,
        settings: Sampling,
        on_step: Callable[[], object] = lambda: None,
        references: Sequence[Image] = (),
        **options: Any,
    ) -> Image:
        """An image of a caption, with the quality scores and the default negative filled in.

        `references` are for the Edit models, and their sides are multiples of 16. `options` are those of `sample`.
        """
        prompts = [to_wire(with_scores(caption))]
        if settings.cfg != 1:
            prompts.append(settings.for_caption(caption, edit=bool(references)).negative or "")
        rows, columns = settings.height // SCALE, settings.width // SCALE
        latent = self.sample(
            [self.encode_text(prompt).cpu() for prompt in prompts],
            initial_noise(rows, columns, settings.seed),
            sigmas_for(settings.steps, rows * columns, self.defaults.scheduler),
            settings.cfg,
            references=[self.encode_images(to_tensor(each)[None]) for each in references],
            on_step=on_step,
            **options,
        )
        return to_image(self.decode(latent)[0])

"""The three networks together, outside ComfyUI: caption in, image out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from .caption import CaptionData, default_negative, encoder_text, to_wire, with_scores
from .checkpoint.components import build, encoder_weights, transformer_json, transformer_weights, vae_weights
from .checkpoint.files import read_stored
from .checkpoint.folder import Defaults, defaults_of, model_folder, write_folder
from .checkpoint.tokenizer import find_tokenizer
from .devices import GIB, best_device, best_dtype, place
from .errors import FiboError
from .images import to_image, to_tensor
from .networks.compiling import compiled_blocks
from .networks.memory import decode_bytes, sampling_bytes
from .networks.text_encoder import CaptionTokenizer, TextEncoder
from .networks.tiling import tiled
from .networks.transformer import Transformer, context_for
from .networks.vae import CHANNELS, SCALE, Vae, denormalize, normalize
from .schedule import check_size, shift_for, shifted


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
        return replace(cls(defaults.size, defaults.size, defaults.steps, defaults.cfg), **changes)

    def for_caption(self, caption: CaptionData) -> "Sampling":
        """With the negative as the encoder will get it."""
        return replace(
            self, negative=default_negative(caption) if self.negative is None else encoder_text(self.negative)
        )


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

    @classmethod
    def load(cls, name: str | Path, dtype: torch.dtype | None = None, device: torch.device | None = None) -> "Pipeline":
        """`name` is a folder in the published layout, or "demo"."""
        folder, device = model_folder(name), device or best_device()
        transformer = build(Transformer, *transformer_weights(read_stored(folder / "transformer")))
        encoder, tokenizer = load_encoder(folder)
        vae = build(Vae, *vae_weights(read_stored(folder / "vae")))
        return cls(transformer, tokenizer, encoder, vae, device, dtype or best_dtype(device), defaults_of(folder))

    def save(self, folder: Path, dtype: torch.dtype) -> None:
        """As a new folder that `load` reads."""
        components = {
            "transformer": (transformer_json(self.transformer.config), self.transformer.state_dict()),
            "text_encoder": (self.encoder.config, self.encoder.state_dict()),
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
        if not pixels.isfinite().all():  # it would be saved as a black image
            raise FiboError(
                f"The image overflowed {str(self.dtype)[6:]}. Use float32, or check the model and its LoRAs."
            )
        return pixels.add_(1).div_(2).clamp_(0, 1)

    @torch.no_grad()
    def sample(
        self,
        positive: str,
        negative: str,
        settings: Sampling,
        on_step: Callable[[], object],
        references: Sequence[Image] = (),
    ) -> Tensor:
        """Euler flow matching from two encoder texts to a normalised latent."""
        network, steps, cfg = self.transformer, settings.steps, settings.cfg
        width, height = settings.width // SCALE, settings.height // SCALE
        prompts = [positive] if cfg == 1 else [positive, negative]
        texts = [network.project_text(self.encode_text(prompt)[None]) for prompt in prompts]
        clean = [self.encode_images(to_tensor(image)[None]).to(self.device, self.dtype) for image in references]
        generator = torch.Generator().manual_seed(settings.seed)
        x = torch.randn(1, CHANNELS, height, width, generator=generator).to(self.device)
        compiled = compiled_blocks() if self.compile else None
        contexts = [context_for(network.config, t[0].shape[1], x, clean)._replace(compiled=compiled) for t in texts]
        sigmas = shifted(torch.arange(steps, -1, -1).double() / steps, shift_for(width * height)).float()
        table = network.modulate(sigmas[:-1].to(self.device), self.dtype)
        tokens = max(len(context.rope) for context in contexts)
        decoding = decode_bytes(self.vae.config, settings.width * settings.height, self.dtype)
        working = max(sampling_bytes(network.config, tokens, self.dtype), decoding)
        place(network.step_parameters(), self.device, self.dtype, working + GIB)

        for step, (sigma, following) in enumerate(pairwise(sigmas.tolist())):
            modulations = [rows[step : step + 1] for rows in table]
            velocity, *unguided = (
                network.denoise(x.to(self.dtype), text, modulations, context, clean).float()
                for text, context in zip(texts, contexts)
            )
            x = x + (following - sigma) * (torch.lerp(unguided[0], velocity, cfg) if unguided else velocity)
            on_step()
        return x.cpu()

    def generate(
        self,
        caption: CaptionData,
        settings: Sampling,
        on_step: Callable[[], object] = lambda: None,
        references: Sequence[Image] = (),
    ) -> Image:
        """An image of a caption, with the quality scores and the default negative filled in.

        `references` are for the Edit models, and their sides are multiples of 16.
        """
        positive, negative = to_wire(with_scores(caption)), settings.for_caption(caption).negative or ""
        return to_image(self.decode(self.sample(positive, negative, settings, on_step, references))[0])

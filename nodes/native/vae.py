"""The still-image network as a VAE. Its latents have a time axis of one, as those of core's Wan 2.2 do."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import comfy.model_management as management
import comfy.ops
import comfy.sd
import torch
from torch import Tensor

from ...fibo_model.checkpoint.components import build, vae_weights
from ...fibo_model.checkpoint.files import whole_files
from ...fibo_model.errors import FiboError
from ...fibo_model.networks.memory import decode_bytes, encode_bytes
from ...fibo_model.networks.tiling import OVERLAP, TILE, tiled
from ...fibo_model.networks.vae import CHANNELS, SCALE, Vae
from ...fibo_model.sampling.placement import require_finite
from .host import ComfyHost
from .internals import set_fast_disk
from .weights import is_dynamic, patcher_class, read


def _by_frame(run: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """[B, C, T, H, W], with each frame taken as an image."""
    result = run(x.transpose(1, 2).flatten(0, 1))
    if x.dtype == torch.float16:
        require_finite(result, x.dtype, remedy="Start ComfyUI without --fp16-vae")
    return result.unflatten(0, (len(x), -1)).transpose(1, 2)


def _checked(latent: Tensor) -> Tensor:
    if latent.shape[1] != CHANNELS:
        raise FiboError(f"This latent has {latent.shape[1]} channels; the Wan 2.2 VAE's have {CHANNELS}.")
    return latent.unsqueeze(2) if latent.ndim == 4 else latent


class FirstStage(Vae):
    def encode(self, pixels: Tensor) -> Tensor:
        return _by_frame(super().encode, pixels)

    def decode(self, latent: Tensor) -> Tensor:
        return _by_frame(super().decode, _checked(latent))

    def encode_tiled(
        self,
        pixels: Tensor,
        tile_x: int = TILE * SCALE,
        tile_y: int = TILE * SCALE,
        overlap: int = OVERLAP * SCALE,
        **_: Any,
    ) -> Tensor:
        tile, encode = (tile_y // SCALE, tile_x // SCALE), super().encode
        return _by_frame(lambda x: tiled(encode, x, SCALE, tile, overlap // SCALE), pixels)

    def decode_tiled(
        self, latent: Tensor, tile_x: int = TILE, tile_y: int = TILE, overlap: int = OVERLAP, **_: Any
    ) -> Tensor:
        decode = super().decode
        return _by_frame(lambda x: tiled(decode, x, 1, (tile_y, tile_x), overlap), _checked(latent))


def _blank_vae() -> Any:
    """Core's VAE with its defaults and no network yet. Its warning about the missing weights is kept out of the log."""

    def unrelated(record: logging.LogRecord) -> bool:
        return "No VAE weights" not in record.getMessage()

    logging.root.addFilter(unrelated)
    try:
        return comfy.sd.VAE(sd={})
    finally:
        logging.root.removeFilter(unrelated)


def load_vae(path: Path, disable_dynamic: bool = False) -> Any:
    vae = _blank_vae()
    vae.device, vae.output_device = management.vae_device(), management.intermediate_device()
    dynamic = is_dynamic(vae.device, disable_dynamic)
    config, tensors = vae_weights(read(path, dynamic))
    vae.working_dtypes = [torch.bfloat16, torch.float32]  # float16 could overflow into a black image
    vae.vae_dtype = management.vae_dtype(vae.device, vae.working_dtypes)
    tensors = {name: tensor.to(vae.vae_dtype) for name, tensor in tensors.items()}
    host = ComfyHost(comfy.ops.disable_weight_init, vae.vae_dtype, vae.device)
    vae.first_stage_model = build(FirstStage, config, tensors, host)
    management.archive_model_dtypes(vae.first_stage_model)

    vae.latent_channels, vae.latent_dim, vae.upscale_ratio, vae.downscale_ratio = CHANNELS, 3, SCALE, SCALE
    vae.not_video = vae.handles_tiling = True
    vae.memory_used_encode = lambda shape, dtype: encode_bytes(config, math.prod(shape[2:]), dtype)
    vae.memory_used_decode = lambda shape, dtype: decode_bytes(config, math.prod(shape[2:]) * SCALE**2, dtype)
    vae.patcher = patcher_class(dynamic)(vae.first_stage_model, vae.device, management.vae_offload_device())
    set_fast_disk(vae.patcher, whole_files(path))
    vae.patcher.cached_patcher_init = (lambda **options: load_vae(path, **options).patcher, ())
    return vae

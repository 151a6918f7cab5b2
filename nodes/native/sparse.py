"""Sparse passes for any sampler. The region is the run's noise mask, or else the mask of FIBO Edit Encode."""

from typing import Any

import comfy.model_management as management
import comfy.sampler_helpers
import torch
from torch import Tensor

from ...fibo_model.errors import FiboError
from ...fibo_model.networks.sparse import SparsePasses, kept_bytes
from ...fibo_model.networks.vae import SCALE

FAST, SPARSE = "fibo_fast", "fibo_sparse"  # in transformer_options: the wish, and one run's passes
EDIT_AREA = "fibo_edit_area"  # in a conditioning: from a (width, height) to the picture's latent and the mask's cells


def with_sparse_passes(model: Any) -> Any:
    if not hasattr(model.model, "per_run_layers"):
        raise FiboError("Sparse passes need FIBO's own transformer. Turn fast off for this model.")
    model = model.clone()
    model.model_options["transformer_options"][FAST] = True
    return model


def held_edit(guider: Any, latent: Tensor) -> tuple[Tensor, Tensor | None]:
    """The latent and the noise mask with which a masked edit draws only its area."""
    area = next((each[EDIT_AREA] for group in guider.conds.values() for each in group if EDIT_AREA in each), None)
    if not area or latent.any():
        return latent, None
    picture, cells = area((latent.shape[-1] * SCALE, latent.shape[-2] * SCALE))
    return picture.expand_as(latent), cells.float().expand_as(latent).to(guider.model_patcher.load_device)


def _tokens_of(conditioning: dict[str, Any]) -> int:
    references = conditioning.get("reference_latents") or ()
    return conditioning["cross_attn"].shape[1] + sum(latent.shape[-2] * latent.shape[-1] for latent in references)


def passes_for(guider: Any, noise: Tensor, sigmas: Tensor, mask: Tensor | None) -> SparsePasses:
    patcher, model = guider.model_patcher, guider.model_patcher.model
    region = torch.ones(noise.shape[-2:], dtype=torch.bool) if mask is None else (mask > 0).flatten(0, -3).any(0)
    working, _ = comfy.sampler_helpers.estimate_memory(patcher, noise.shape, guider.conds)
    tokens = sum(int((~region).sum()) + _tokens_of(each) for group in guider.conds.values() for each in group)
    wanted = kept_bytes(model.config, len(noise) * tokens, model.get_dtype_inference())

    def spare_bytes() -> float:
        """Idle models make way. The transformer's weights don't, nor those that dynamic VRAM has yet to fetch."""
        reserved = max(model.resident_bytes - patcher.loaded_size(), 0) + working + management.extra_reserved_memory()
        in_use = [loaded for loaded in management.current_loaded_models if loaded.real_model() is model]
        management.free_memory(reserved + wanted, patcher.load_device, in_use)
        return management.get_free_memory(patcher.load_device) - reserved

    return SparsePasses(region, sigmas.tolist(), spare_bytes)

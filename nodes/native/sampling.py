"""What happens around each sampling run: the schedule follows the image's size, and modulation is computed once."""

import inspect
from typing import Any
from weakref import WeakKeyDictionary

import comfy.model_sampling
import comfy.utils
import torch
from comfy.patcher_extension import WrappersMP
from comfy_api.torch_helpers.torch_compile import COMPILE_KEY, TORCH_COMPILE_KWARGS
from torch import Tensor

from ...fibo_model.errors import FiboError
from ...fibo_model.networks.compiling import compiled_blocks
from ...fibo_model.networks.transformer import Transformer
from ...fibo_model.networks.vae import CHANNELS
from ...fibo_model.schedule import shift_for, shifted

BASE_SHIFT = shift_for(64 * 64)  # schedulers don't know the size, so they give the sigmas of 1024²
TABLE, COMPILED = "fibo_modulation", "fibo_compiled"  # in transformer_options


class FiboSampling(comfy.model_sampling.ModelSamplingFlux, comfy.model_sampling.CONST):
    # The simple scheduler picks from a table. This many entries hold k/N exactly for the usual step counts.
    ENTRIES = 1_008_000

    def set_parameters(self, shift: float = BASE_SHIFT, **_: Any) -> None:
        self.shift = shift
        table = shifted(torch.arange(1, self.ENTRIES + 1).double() / self.ENTRIES, shift).float()
        self.register_buffer("sigmas", table, persistent=False)

    @property
    def sigma_min(self) -> Tensor:
        return self.sigmas[self.ENTRIES // 1000 - 1]


class ModulationTable:
    """A schedule's modulation, from a single pass over those weights. It waits in RAM for the MODEL's next run."""

    MOST_STEPS = 100  # in one pass: each is 1.3 MB

    def __init__(self) -> None:
        self.schedule: list[float] = []
        self.rows: dict[float, Tensor] = {}
        self.widths: list[int] = []

    def at(self, network: Transformer, sigma: Tensor, schedule: Tensor, dtype: torch.dtype) -> list[Tensor]:
        now, planned = float(sigma), schedule.tolist()
        rows = self.rows if planned == self.schedule else {}
        if now not in rows:
            # Always in the same groups, so that rounding doesn't depend on earlier runs.
            group = [now]  # a sampler's intermediate point
            if now in planned:
                group = planned[planned.index(now) // self.MOST_STEPS * self.MOST_STEPS :][: self.MOST_STEPS]
            parts = network.modulate(sigma.new_tensor(group), dtype)
            rows = (rows if len(rows) < 2 * self.MOST_STEPS else {}) | dict(zip(group, torch.cat(parts, -1).cpu()))
            self.schedule, self.rows, self.widths = planned, rows, [part.shape[-1] for part in parts]
        return [*rows[now][None].to(sigma.device).split(self.widths, -1)]


_tables: WeakKeyDictionary[Any, ModulationTable] = WeakKeyDictionary()  # by patcher: a LoRA makes another


def _compile_by_block(options: dict[str, Any]) -> None:
    """TorchCompileModel would compile all 46 blocks as one graph, and again when a caption's length changes."""
    wrappers = options["transformer_options"]["wrappers"]
    if COMPILE_KEY in (theirs := wrappers.get(WrappersMP.APPLY_MODEL, {})):
        wrappers[WrappersMP.APPLY_MODEL] = {key: each for key, each in theirs.items() if key != COMPILE_KEY}
        options["transformer_options"][COMPILED] = compiled_blocks(options[TORCH_COMPILE_KWARGS]["backend"])


def _mask_per_image(mask: Tensor, batch: int) -> Tensor:
    """Undo core's reading of a batch of masks as the frames of one video, which leaves every image the same mask.

    That happens before any hook runs, and the masks as given survive only in the sampler node's own call.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        given = frame.f_locals.get("noise_mask")
        if torch.is_tensor(given) and given.ndim < 5:
            flat = comfy.utils.reshape_mask(given, (batch, CHANNELS, *mask.shape[-2:]))
            return flat.unsqueeze(2).to(mask)
    return mask


def around_sampling(
    executor: Any,
    noise: Tensor,
    latent: Tensor,
    sampler: Any,
    sigmas: Tensor,
    mask: Any = None,
    *rest: Any,
    **more: Any,
) -> Tensor:
    """An OUTER_SAMPLE wrapper."""
    if noise.ndim != 5 or noise.shape[1:3] != (CHANNELS, 1):
        raise FiboError(
            f"FIBO takes still images from a Wan 2.2 VAE, with {CHANNELS} channels, but this latent is "
            f"{list(noise.shape)}. Use FIBO Empty Latent, or VAE Encode with the VAE of a FIBO loader."
        )
    guider = executor.class_obj
    guider.model_options["transformer_options"][TABLE] = _tables.setdefault(guider.model_patcher, ModulationTable())
    _compile_by_block(guider.model_options)
    if mask is not None and len(noise) > 1:
        mask = _mask_per_image(mask, len(noise))
    schedule = guider.model_patcher.get_model_object("model_sampling")
    if not isinstance(schedule, FiboSampling):  # a ModelSampling node has set a shift, which then holds at any size
        return executor(noise, latent, sampler, sigmas, mask, *rest, **more)
    schedule.shift = shift_for(noise.shape[-2] * noise.shape[-1])  # for start and end percentages
    try:
        sigmas = shifted(sigmas.cpu().double(), schedule.shift - BASE_SHIFT).float()
        return executor(noise, latent, sampler, sigmas, mask, *rest, **more)
    finally:
        schedule.shift = BASE_SHIFT

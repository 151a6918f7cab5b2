"""What happens around each sampling run, once the latent's size is known."""

from typing import Any
from weakref import WeakKeyDictionary

from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ...fibo_model.errors import FiboError
from ...fibo_model.networks.compiling import compiled_blocks
from ...fibo_model.networks.vae import CHANNELS, SCALE
from .internals import take_compile_request
from .masks import fit_areas, noise_mask_per_image
from .modulation import TABLE, ModulationTable
from .schedule import sized_run
from .sparse import FAST, SPARSE, held_edit, passes_for

COMPILED = "fibo_compiled"  # in transformer_options
ENCODE_REFERENCE = "fibo_encode_reference"  # in a conditioning: from a (width, height) to the one reference's latent

_tables: WeakKeyDictionary[Any, ModulationTable] = WeakKeyDictionary()  # by patcher: a LoRA makes another


def _compile_by_block(options: dict[str, Any]) -> None:
    """TorchCompileModel would compile all 46 blocks as one graph, and again when a caption's length changes."""
    wrappers = options["transformer_options"]["wrappers"]
    others, backend = take_compile_request(options, wrappers.get(WrappersMP.APPLY_MODEL, {}))
    if backend:
        wrappers[WrappersMP.APPLY_MODEL] = others
        options["transformer_options"][COMPILED] = compiled_blocks(backend)


def around_sampling(
    executor: Any,
    noise: Tensor,
    latent: Tensor,
    sampler: Any,
    sigmas: Tensor,
    mask: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    """An OUTER_SAMPLE wrapper."""
    if noise.ndim != 5 or noise.shape[1:3] != (CHANNELS, 1):
        raise FiboError(
            f"FIBO takes still images from a Wan 2.2 VAE, with {CHANNELS} channels, but this latent is "
            f"{list(noise.shape)}. Use FIBO Empty Latent, or VAE Encode with the VAE of a FIBO loader."
        )
    guider, (rows, columns) = executor.class_obj, noise.shape[-2:]
    patcher = guider.model_patcher
    guider.model_options["transformer_options"][TABLE] = _tables.setdefault(patcher, ModulationTable())
    _compile_by_block(guider.model_options)
    for conditioning in (each for group in guider.conds.values() for each in group):
        fit_areas(conditioning, (rows, columns))
        has_one_reference = ENCODE_REFERENCE in conditioning and len(conditioning["reference_latents"]) == 1
        if has_one_reference and patcher.model.defaults.resizes_reference:
            conditioning["reference_latents"] = [conditioning[ENCODE_REFERENCE]((columns * SCALE, rows * SCALE))]
    if mask is not None and len(noise) > 1:
        mask = noise_mask_per_image(mask)
    if mask is not None and not mask.any():
        raise FiboError("The inpainting mask is empty, so nothing would change. Paint the area to redraw.")
    options = guider.model_options["transformer_options"]
    if options.get(FAST) and mask is None:
        latent, mask = held_edit(guider, latent)
    with sized_run(patcher.get_model_object("model_sampling"), sigmas, rows * columns) as own_sigmas:
        if options.get(FAST):
            options[SPARSE] = passes_for(guider, noise, own_sigmas, mask)
        return executor(noise, latent, sampler, own_sigmas, mask, *args, **kwargs)

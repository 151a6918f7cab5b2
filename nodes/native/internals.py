"""Every use of ComfyUI's private parts. Each is checked when the pack loads, and one that has changed turns off only
the feature that needs it."""

import inspect
import logging
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import Any

from torch import Tensor, nn

COMPILE = "comfy_api.torch_helpers.torch_compile"
PATCHER = "comfy.model_patcher:ModelPatcher"
BYPASS_LOADER = "comfy.sd:load_bypass_lora_for_models"
LORA_LOADERS = ("comfy.sd:load_lora_for_models", BYPASS_LOADER, "comfy.hooks:load_hook_lora_for_models")
BYPASS_INJECTION = "bypass_lora"
NAG_PATCH = "nag_attention_output_patch"

core = pkgutil.resolve_name  # "module:attribute"


@dataclass
class Feature:
    consequence: str  # of being off
    check: Callable[[], object]  # fails or gives nothing if core has changed

    @cached_property
    def on(self) -> bool:
        try:
            if self.check():
                return True
            reason = "it has changed"
        except Exception as error:  # a newer ComfyUI can fail in any way
            reason = f"{type(error).__name__}: {error}"
        logging.warning(
            "ComfyUI-FIBO doesn't know a part of this ComfyUI (%s). %s Updating the pack may help.",
            reason,
            self.consequence,
        )
        return False


def _all_exist(*names: str) -> bool:
    return all(core(name) is not None for name in names)


def _takes(function: str, *parameters: str) -> bool:
    return set(parameters) <= inspect.signature(core(function)).parameters.keys()


def _quantized_linear_is_known() -> bool:
    layer = core("comfy.ops:mixed_precision_ops")().Linear(1, 1)
    return hasattr(layer, "_full_precision_mm") and hasattr(layer, "_forward")


def _load_list_is_known() -> bool:
    layer = core("comfy.ops:manual_cast.RMSNorm")(1)
    [entry] = core(PATCHER)(nn.Sequential(layer), layer.weight.device, layer.weight.device)._load_list()
    return entry[-2] is layer and _takes("comfy.model_patcher:LowVramPatch", "key", "patches")


COMPILE_BY_BLOCK = Feature(
    "TorchCompileModel will compile the whole model, and again for each caption's length.",
    lambda: _all_exist(f"{COMPILE}:COMPILE_KEY", f"{COMPILE}:TORCH_COMPILE_KWARGS"),
)
OFFLOADED_MODULATION = Feature("Without dynamic VRAM, FIBO will take 4 GB more VRAM.", _load_list_is_known)
WEIGHT_ONLY_INT8 = Feature("int8 files may round activations too, which is less exact.", _quantized_linear_is_known)
FUSED_ROPE = Feature("Sampling will be a little slower.", lambda: _all_exist("comfy.quant_ops:ck.rms_rope1"))
WHOLE_LORAS = Feature(
    "LoRAs will be read by ComfyUI alone, which ignores peft's settings and layers that FIBO lacks.",
    lambda: all(_takes(name, "lora", "clip", "strength_model", "strength_clip") for name in LORA_LOADERS),
)
HOOKS_ON_USE = Feature(
    "Hook LoRAs will take more memory, and won't work on quantized files.",
    lambda: _all_exist(
        *(f"{PATCHER}.{name}" for name in ("patch_hooks", "unpatch_hooks", "get_combined_hook_patches")),
        "comfy.ops:manual_cast.Linear.weight_function",
    ),
)
FEATURES = [COMPILE_BY_BLOCK, OFFLOADED_MODULATION, WEIGHT_ONLY_INT8, FUSED_ROPE, WHOLE_LORAS, HOOKS_ON_USE]


def check_features() -> list[Feature]:
    """Those that are off. Each says so in the log."""
    return [feature for feature in FEATURES if not feature.on]


def take_compile_request(model_options: dict[str, Any], wrappers: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    """The APPLY_MODEL wrappers without TorchCompileModel's, and the backend that it asked for."""
    if not COMPILE_BY_BLOCK.on or (key := core(f"{COMPILE}:COMPILE_KEY")) not in wrappers:
        return wrappers, None
    others = {name: wrapper for name, wrapper in wrappers.items() if name != key}
    return others, model_options[core(f"{COMPILE}:TORCH_COMPILE_KWARGS")]["backend"]


def without_layers(patcher: Any, left_out: Callable[[Any], set[Any]]) -> type:
    """A patcher class that never loads the layers `left_out(model)`."""

    class Patcher(patcher):
        def _load_list(self, *args: Any, **kwargs: Any) -> list[Any]:
            layers = left_out(self.model)
            return [entry for entry in super()._load_list(*args, **kwargs) if entry[-2] not in layers]

    return Patcher


def patch_on_use(key: str, patches: dict[str, Any]) -> Callable[[Tensor], Tensor]:
    return core("comfy.model_patcher:LowVramPatch")(key, patches)


def weight_functions(layer: Any, part: str) -> list[Callable[[Tensor], Tensor]]:
    """What core applies to a copy of the layer's weight or bias at each use."""
    return getattr(layer, f"{part}_function", [])


def set_weight_functions(layer: Any, part: str, functions: list[Callable[[Tensor], Tensor]]) -> None:
    setattr(layer, f"{part}_function", functions)


def fetch_on_use(layer: Any) -> None:
    layer.comfy_cast_weights = True


def weight_only_operations(operations: Any, linear: Callable[[Tensor, Tensor, Tensor | None], Tensor]) -> Any:
    """Core's quantized operations, with `linear` for the layers whose file asks for `full_precision_matrix_mult`.

    Core hands an int8 weight that needs no cast to the 8-bit kernel even so, and that rounds the activations too.
    """

    class Linear(operations.Linear):
        def _forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
            return linear(x, weight, bias) if self._full_precision_mm else super()._forward(x, weight, bias)

    return type(operations.__name__, (operations,), {"Linear": Linear}) if WEIGHT_ONLY_INT8.on else operations


def fused_rope_kernel() -> Callable[..., Tensor] | None:
    return core("comfy.quant_ops:ck.rms_rope1") if FUSED_ROPE.on else None


def is_nag(patch: Any) -> bool:
    return getattr(patch, "__name__", "") == NAG_PATCH


def set_fast_disk(patcher: Any, files: list[Path]) -> None:
    """ComfyUI 0.33 reads --fast-disk by itself. Later versions decide for each patcher, from its files."""
    if hasattr(patcher, "fast_disk"):
        try:
            patcher.fast_disk = core("comfy.storage:model_fast_disk")([*map(str, files)])
        except (ImportError, AttributeError):
            patcher.fast_disk = core("comfy.cli_args:args").fast_disk


def calling_frames() -> Iterator[FrameType]:
    """From the nearest caller outwards."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


@dataclass(frozen=True)
class LoraCall:
    """A call of one of core's LoRA loaders, which hand a patcher only the tensors that they could match."""

    tensors: dict[str, Tensor]
    path: Path | None  # of the file, if the calling node shows it
    metadata: dict[str, str]
    strength_model: float
    strength_clip: float
    has_clip: bool
    bypass: bool


def current_lora_call() -> LoraCall | None:
    """The one that this code is running under."""
    if not WHOLE_LORAS.on:
        return None
    loaders = {inspect.unwrap(core(name)).__code__: name for name in LORA_LOADERS}
    frame = next((frame for frame in calling_frames() if frame.f_code in loaders), None)
    if frame is None:
        return None
    given, node = frame.f_locals, frame.f_back.f_locals if frame.f_back else {}
    path = node.get("lora_path") if node.get("lora") is given["lora"] else None
    return LoraCall(
        tensors=given["lora"],
        path=Path(path) if path else None,
        metadata=given.get("lora_metadata") or {},
        strength_model=given["strength_model"],
        strength_clip=given["strength_clip"],
        has_clip=given["clip"] is not None,
        bypass=loaders[frame.f_code] == BYPASS_LOADER,
    )


def hook_lora_tensors(hook: Any) -> dict[str, Tensor] | None:
    """The whole file, if the hook is Create Hook LoRA's."""
    return hook.weights if WHOLE_LORAS.on and getattr(hook, "need_weight_init", False) else None


def keys_read_by_core(patches: dict[Any, Any]) -> set[str]:
    return next((patch.loaded_keys for patch in patches.values() if hasattr(patch, "loaded_keys")), set())


def running_prompt_texts() -> set[str]:
    """The text inputs of every node of the prompt that is being run."""
    server = getattr(core("server:PromptServer"), "instance", None)
    running = server.prompt_queue.get_current_queue_volatile()[0] if server else []
    inputs = (node.get("inputs", {}) for item in running for node in item[2].values())
    return {value for each in inputs for value in each.values() if isinstance(value, str)}

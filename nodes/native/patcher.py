"""LoRAs through the stock loaders: every key spelling loads, and one that can't apply is an error.

Core maps a LoRA's keys by the model's class and state dict. Being a QwenImage brings `transformer.` and bare names.
No class brings peft's `base_model.model.`, so the model lists each weight under that name too, and the patcher
turns those aliases back.
"""

from functools import cache
from typing import Any

from ...fibo_model.errors import FiboError
from .residency import sparing

PREFIX = "diffusion_model."
ALIAS = f"{PREFIX}base_model.model."


def _checked(patcher: Any, patches: dict[Any, Any]) -> dict[Any, Any]:
    if not patches:
        raise FiboError("This LoRA matches no layer of FIBO. It was probably trained for another model.")
    real = {key.replace(ALIAS, PREFIX) if isinstance(key, str) else key: patch for key, patch in patches.items()}
    for key, patch in real.items():
        if getattr(patch, "name", None) == "lora" and key.startswith(PREFIX):  # the rest are the text encoder's
            layer, (up, down, *_) = patcher.model.get_submodule(key.removesuffix(".weight")), patch.weights
            if (len(up), down.shape[1]) != (layer.out_features, layer.in_features):
                raise FiboError(f"This LoRA doesn't fit {key.removeprefix(PREFIX)}. It was trained for another model.")
    return real


@cache
def _fibo_class(base: Any) -> type:
    class FiboPatcher(base):
        is_fibo = True

        def clone(self, *rest: Any, **more: Any) -> Any:
            return for_fibo(super().clone(*rest, **more))  # core and other packs choose a clone's class

        def add_patches(self, patches: dict[Any, Any], *rest: Any, **more: Any) -> list[Any]:
            applied = super().add_patches(_checked(self, patches), *rest, **more)
            return [*applied, *(key for key in patches if ALIAS in key)]

        def add_hook_patches(self, hook: Any, patches: dict[Any, Any], *rest: Any, **more: Any) -> list[Any]:
            return super().add_hook_patches(hook, _checked(self, patches), *rest, **more)

        def model_state_dict(self, *rest: Any, **more: Any) -> dict[str, Any]:
            return {key: t for key, t in super().model_state_dict(*rest, **more).items() if ALIAS not in key}

    return FiboPatcher


def for_fibo(patcher: Any) -> Any:
    if not hasattr(patcher, "is_fibo"):
        patcher.__class__ = _fibo_class(type(patcher) if patcher.is_dynamic() else sparing(patcher.__class__))
    return patcher

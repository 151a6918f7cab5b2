"""The patcher of our MODEL and CLIP. It has the stock LoRA nodes' files read by our own reader.

Those nodes pass on only the tensors that they can match, and none of a file's settings. So the patcher takes the whole
file from the call that it is running under, and puts its own patches in place of theirs.
"""

from functools import cache
from typing import Any

from comfy.patcher_extension import WrappersMP

from ...fibo_model.checkpoint.lora import TRANSFORMER, Lora, UnknownKey, lora_updates
from ...fibo_model.errors import FiboError
from . import internals
from .adapters import BYPASS, Updates, as_patches, bypass_wrapper, is_low_rank
from .hooks import with_hooks_on_use
from .lora_files import find_lora, lora_of
from .residency import with_offloaded_modulation

PREFIX = "diffusion_model."
# The model also lists each weight under peft's and OneTrainer's names, or core would log each as "not loaded".
PEFT_ALIAS, ONETRAINER_ALIAS = f"{PREFIX}base_model.model.", f"{PREFIX}lora_transformer_"
NO_LAYER = "matches no layer of FIBO's transformer. It was probably trained for another model."


def aliases(key: str) -> tuple[str, str]:
    layer = key.removeprefix(PREFIX).removesuffix(".weight")
    return f"{PEFT_ALIAS}{layer}.weight", f"{ONETRAINER_ALIAS}{layer.replace('.', '_')}.weight"


def _is_alias(key: Any) -> bool:
    return isinstance(key, str) and key.startswith((PEFT_ALIAS, ONETRAINER_ALIAS))


def _is_transformer(patcher: Any) -> bool:
    return patcher.model.component == TRANSFORMER


def _updates(patcher: Any, lora: Lora) -> Updates:
    network = patcher.model.diffusion_model if _is_transformer(patcher) else patcher.model
    return lora_updates(lora, network, patcher.model.component)


def _checked(patcher: Any, patches: dict[Any, Any]) -> dict[Any, Any]:
    """Patches that core or another pack has made: a merge, or a LoRA whose file we can't see or read."""
    if not _is_transformer(patcher):
        return patches
    if not patches:
        raise FiboError(f"This LoRA {NO_LAYER}")
    names = {alias: key for key in patcher.model_state_dict(PREFIX) for alias in aliases(key)}
    patches = {names.get(key, key): patch for key, patch in patches.items()}
    for key, patch in patches.items():
        if getattr(patch, "name", None) == "lora" and key.startswith(PREFIX):  # the rest are the text encoder's
            layer, (up, down, *_) = patcher.model.get_submodule(key.removesuffix(".weight")), patch.weights
            if (len(up), down.shape[1]) != (layer.out_features, layer.in_features):
                raise FiboError(f"This LoRA doesn't fit {key.removeprefix(PREFIX)}. It was trained for another model.")
    return patches


def _our_patches(patcher: Any, lora: Lora, theirs: dict[Any, Any], may_be_empty: bool) -> dict[Any, Any]:
    try:
        updates = _updates(patcher, lora)
    except UnknownKey:
        if lora.tensors.keys() <= internals.keys_read_by_core(theirs):  # a kind that core knows, such as OFT
            return _checked(patcher, theirs)
        raise
    if not updates and not may_be_empty:
        raise FiboError(f"{lora.name} {NO_LAYER}")
    return as_patches(updates, PREFIX if _is_transformer(patcher) else "")


@cache
def _reading_loras(base: Any) -> type:
    class FiboPatcher(base):
        is_fibo = True

        def clone(self, *args: Any, **kwargs: Any) -> Any:
            clone = for_fibo(super().clone(*args, **kwargs))  # core and other packs choose a clone's class
            if (call := internals.current_lora_call()) and call.bypass:  # which may call nothing else of ours
                clone.add_bypass_lora(call)
            return clone

        def add_bypass_lora(self, call: internals.LoraCall) -> None:
            """The transformer's low-rank updates stay apart from its weights. All others are merged."""
            lora, is_transformer = lora_of(call), _is_transformer(self)
            updates, strength = _updates(self, lora), call.strength_model if is_transformer else call.strength_clip
            if not updates and not call.has_clip:
                raise FiboError(f"{lora.name} {NO_LAYER}")
            if apart := [each for each in updates if is_transformer and is_low_rank(each[1])]:
                self.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, BYPASS, bypass_wrapper(apart, strength))
            if merged := [each for each in updates if not (is_transformer and is_low_rank(each[1]))]:
                super().add_patches(as_patches(merged, PREFIX if is_transformer else ""), strength)

        def set_injections(self, key: str, injections: Any) -> None:
            if key != internals.BYPASS_INJECTION or not internals.current_lora_call():
                super().set_injections(key, injections)

        def add_patches(self, patches: dict[Any, Any], *args: Any, **kwargs: Any) -> list[Any]:
            if not (call := internals.current_lora_call()):
                applied = super().add_patches(_checked(self, patches), *args, **kwargs)
                return [*applied, *filter(_is_alias, patches)]
            if not call.bypass:
                super().add_patches(_our_patches(self, lora_of(call), patches, call.has_clip), *args, **kwargs)
            return [*patches]

        def add_hook_patches(self, hook: Any, patches: dict[Any, Any], *args: Any, **kwargs: Any) -> list[Any]:
            if call := internals.current_lora_call():
                ours = _our_patches(self, lora_of(call), patches, call.has_clip)
            elif tensors := internals.hook_lora_tensors(hook):
                ours = _our_patches(self, find_lora(tensors), patches, may_be_empty=True)
            else:
                ours = _checked(self, {key: patch for key, patch in (patches or {}).items() if not _is_alias(key)})
            super().add_hook_patches(hook, ours, *args, **kwargs)
            return [*(patches or ())]

        def model_state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
            return {key: t for key, t in super().model_state_dict(*args, **kwargs).items() if not _is_alias(key)}

    return FiboPatcher


def for_fibo(patcher: Any) -> Any:
    """Gives the patcher, of whichever class, our additions."""
    if hasattr(patcher, "is_fibo"):
        return patcher
    kind: Any = type(patcher)
    if not patcher.is_dynamic():  # core turns to a patcher of this kind for hooks
        if internals.HOOKS_ON_USE.on:
            kind = with_hooks_on_use(kind)
        if internals.OFFLOADED_MODULATION.on and _is_transformer(patcher):
            kind = with_offloaded_modulation(kind)
    patcher.__class__ = _reading_loras(kind)
    return patcher


def with_lora(patcher: Any, lora: Lora) -> Any:
    clone = patcher.clone()
    clone.add_patches(_our_patches(clone, lora, {}, may_be_empty=False))
    return clone

"""Hook LoRAs, added to a copy of each weight as it is used.

Core would write them into the weights, keep a second copy to undo that, and do both again whenever the sampler turns
from one conditioning to another. It can't write into a quantized weight at all.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import comfy.lora
from torch import Tensor

from ...fibo_model.errors import FiboError
from .internals import set_weight_functions, weight_functions

PARTS = ("weight", "bias")


@dataclass(frozen=True)
class HookPatch:
    key: str
    patches: list[Any]
    original: Tensor  # Create Hook Model as LoRA subtracts it

    def __call__(self, weight: Tensor) -> Tensor:
        return comfy.lora.calculate_weight(self.patches, weight, self.key, weight.dtype, {self.key: [(self.original,)]})


@cache
def with_hooks_on_use(base: Any) -> type:
    class HookingPatcher(base):
        def patch_hooks(self, hooks: Any) -> None:
            self.unpatch_hooks()
            patches = self.get_combined_hook_patches(hooks)
            for key in patches:
                name, _, part = key.rpartition(".")
                layer = self.model.get_submodule(name)
                if hasattr(layer, "is_ggml_quantized"):
                    raise FiboError("Hook LoRAs don't work on a GGUF file. Use LoRA Loader, or an int8 file.")
                original = self.backup[key].weight if key in self.backup else getattr(layer, part)
                patch = HookPatch(key, patches[key], original)
                set_weight_functions(layer, part, [*weight_functions(layer, part), patch])
            self.current_hooks = hooks

        def unpatch_hooks(self, *_: Any, **__: Any) -> None:
            for layer in self.model.modules():
                for part in PARTS:
                    if functions := weight_functions(layer, part):
                        set_weight_functions(layer, part, [f for f in functions if not isinstance(f, HookPatch)])
            self.current_hooks = None

    return HookingPatcher

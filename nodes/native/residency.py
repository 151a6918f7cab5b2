"""Keeping the layers that serve once a run, a quarter of the transformer, off the GPU.

They are left as core leaves a layer that doesn't fit: in RAM, fetched and patched when used.
"""

from functools import cache
from typing import Any

from comfy.model_patcher import LowVramPatch

UNLIMITED = 1e32  # core's own word for it


@cache
def sparing(base: Any) -> type:
    """For a patcher that loads weights up front. Dynamic VRAM has `Fibo.get_dynamic_vram__units` instead."""

    class SparingPatcher(base):
        def model_size(self) -> int:
            return self.model.resident_bytes

        def _load_list(self, *rest: Any, **more: Any) -> list[Any]:
            once = set(self.model.once_layers().values())
            return [entry for entry in super()._load_list(*rest, **more) if entry[-2] not in once]

        def load(
            self, device_to: Any = None, lowvram_model_memory: float = 0, *, full_load: bool = False, **more: Any
        ) -> None:
            for name, layer in self.model.once_layers().items():
                self._fetch_on_use(name, layer)
            # A full load would end by moving every layer.
            super().load(device_to, lowvram_model_memory=UNLIMITED if full_load else lowvram_model_memory, **more)

        def _fetch_on_use(self, name: str, layer: Any) -> None:
            layer.comfy_cast_weights = True
            for part in ("weight", "bias"):
                key, functions = f"{name}.{part}", []
                if key in self.patches and hasattr(layer, "is_ggml_quantized"):  # its tensors carry their own patches
                    self.patch_weight_to_device(key)
                elif key in self.patches:
                    functions.append(LowVramPatch(key, self.patches))
                setattr(layer, f"{part}_function", functions + self.weight_wrapper_patches.get(key, []))

    return SparingPatcher

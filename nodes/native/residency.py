"""Keeping modulation and the text projections off the GPU. They are a quarter of the transformer, and serve once a run.

They are left as core leaves a layer that doesn't fit: in RAM, fetched and patched when used.
"""

from functools import cache
from typing import Any

from . import internals

UNLIMITED = 1e32  # core's own value for it


@cache
def with_offloaded_modulation(base: Any) -> type:
    """For a patcher that loads weights up front. Dynamic VRAM has `Fibo.get_dynamic_vram__units` instead."""
    partial_loader: Any = internals.without_layers(base, lambda model: set(model.per_run_layers().values()))

    class OffloadingPatcher(partial_loader):
        def model_size(self) -> int:
            return self.model.resident_bytes

        def load(
            self, device_to: Any = None, lowvram_model_memory: float = 0, *, full_load: bool = False, **more: Any
        ) -> None:
            for name, layer in self.model.per_run_layers().items():
                self.leave_in_ram(name, layer)
            # A full load would end by moving every layer.
            super().load(device_to, lowvram_model_memory=UNLIMITED if full_load else lowvram_model_memory, **more)

        def leave_in_ram(self, name: str, layer: Any) -> None:
            internals.fetch_on_use(layer)
            for part in ("weight", "bias"):
                key, functions = f"{name}.{part}", []
                if key in self.patches and hasattr(layer, "is_ggml_quantized"):  # its tensors carry their own patches
                    self.patch_weight_to_device(key)
                elif key in self.patches:
                    functions.append(internals.patch_on_use(key, self.patches))
                internals.set_weight_functions(layer, part, functions + self.weight_wrapper_patches.get(key, []))

    return OffloadingPatcher

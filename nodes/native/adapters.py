"""Our LoRA updates in the two forms that ComfyUI applies: merged into a weight, or added to a layer's output."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from comfy.model_management import free_memory
from comfy.weight_adapter import WeightAdapterBase
from torch import Tensor, nn

from ...fibo_model.checkpoint.lora_updates import Update

Updates = list[tuple[str, Update]]  # by parameter name
BYPASS = "fibo_bypass"  # the key of our sampling wrappers


class Adapter(WeightAdapterBase):
    """Core rebuilds an adapter from `weights` as plain tuples when it uploads the tensors in them."""

    name = "fibo"

    def __init__(self, loaded_keys: set[str], weights: tuple[tuple[Any, ...], ...]) -> None:
        self.loaded_keys, self.weights = loaded_keys, weights

    def calculate_weight(
        self,
        weight: Tensor,
        key: str,
        strength: float,
        strength_model: float,
        offset: Any,
        function: Any,
        intermediate_dtype: torch.dtype = torch.float32,
        *_: Any,
        **__: Any,
    ) -> Tensor:
        merged = weight.to(intermediate_dtype)
        for update in self.weights:
            merged = Update(*update).applied(merged, strength)
        return merged.to(weight.dtype)


def as_patches(updates: Updates, prefix: str) -> dict[str, Adapter]:
    grouped = defaultdict(list)
    for key, update in updates:
        grouped[prefix + key].append(update)
    return {key: Adapter(set(), tuple(each)) for key, each in grouped.items()}


def is_low_rank(update: Update) -> bool:
    return update.kind == "lora" and update.magnitude is None


@contextmanager
def _bypassing(layer: nn.Module, up: Tensor, down: Tensor, scale: float) -> Iterator[None]:
    base, had_own = layer.forward, "forward" in vars(layer)

    def forward(x: Tensor) -> Tensor:
        return base(x).add(F.linear(F.linear(x, down), up), alpha=scale)

    layer.forward = forward
    try:
        yield
    finally:
        if had_own:
            layer.forward = base
        else:
            del layer.forward


def bypass_wrapper(updates: Updates, strength: float) -> Callable[..., Tensor]:
    """An OUTER_SAMPLE wrapper. The layers are changed only during a run, so nothing is left for another to find."""
    size = sum(each.nbytes for _, update in updates for each in update.factors if each is not None)

    def around_run(executor: Any, *args: Any, **kwargs: Any) -> Tensor:
        main = executor.class_obj.model_patcher
        free_memory(size, main.load_device)
        with ExitStack() as stack:
            for patcher in (main, *main.get_additional_models_with_key("multigpu")):
                model = patcher.model
                for key, update in updates:
                    layer = model.diffusion_model.get_submodule(key.removesuffix(".weight"))
                    where = patcher.load_device, model.get_dtype_inference()
                    up, down = (each.to(*where) for each in update.factors if each is not None)
                    stack.enter_context(_bypassing(layer, up, down, strength * update.scale))
            return executor(*args, **kwargs)

    return around_run

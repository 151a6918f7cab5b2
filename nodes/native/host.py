"""ComfyUI as the networks' host: its layers, its attention, and its way of reading weights."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import comfy.ldm.modules.attention
import comfy.model_management
import comfy.ops
import comfy.utils
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...fibo_model.checkpoint.files import Stored, Tensors, read_stored
from ...fibo_model.networks.host import Host

T = TypeVar("T")
PLAIN_LINEARS = (comfy.ops.disable_weight_init.Linear, comfy.ops.manual_cast.Linear)


class ComfyHost(Host):
    def __init__(self, operations: Any, dtype: torch.dtype) -> None:
        for name in ("Linear", "Conv2d", "ConvTranspose2d", "RMSNorm", "Embedding"):
            setattr(self, name, partial(getattr(operations, name), dtype=dtype))

    def attention(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, options: Any) -> Tensor:
        core = comfy.ldm.modules.attention
        attend = core.attention_pytorch if q.device.type == "cpu" else core.optimized_attention
        return attend(q, k, v, q.shape[1], mask=mask, skip_reshape=True, transformer_options=options)

    def with_weights(self, layer: nn.Module, x: Tensor, use: Callable[[Tensor, Tensor], T]) -> T | None:
        if type(layer) not in PLAIN_LINEARS or "forward" in vars(layer):  # quantized, or under a bypass LoRA
            return None
        with comfy.ops.CastBiasWeightContext(layer, x, offloadable=True) as (weight, bias):
            return use(weight, bias)

    def unembed(self, embedding: nn.Module, x: Tensor) -> Tensor:
        with comfy.ops.CastBiasWeightContext(embedding, x, offloadable=True) as (weight, _):
            return F.linear(x, weight)


def read(path: Path) -> Stored:
    return read_stored(path, comfy.utils.load_torch_file)


def storable(tensors: Tensors, wanted: torch.dtype) -> tuple[torch.dtype, Tensors]:
    """Weights in the wanted dtype, unless the file's is smaller: widening them would only cost memory."""
    stored = comfy.utils.weight_dtype(tensors)
    dtype = stored if stored.itemsize < wanted.itemsize else wanted
    if dtype == stored and dtype.itemsize == 1:  # an fp8 file keeps its sensitive layers wider on purpose
        return dtype, tensors
    return dtype, {name: tensor.to(dtype) for name, tensor in tensors.items()}


def compute_dtype(device: torch.device, wanted: torch.dtype) -> torch.dtype:
    """Never float16: FIBO and SmolLM3 were trained in bfloat16, and may leave float16's range."""
    narrow = wanted != torch.float32 and comfy.model_management.should_use_bf16(device)
    return torch.bfloat16 if narrow else torch.float32

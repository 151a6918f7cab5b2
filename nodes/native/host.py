"""ComfyUI as the networks' host: its layers, its attention and its fused kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import comfy.ldm.modules.attention
import comfy.ops
import comfy.quant_ops
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...fibo_model.networks.host import Host, product

T = TypeVar("T")


class CpuLinear(comfy.ops.manual_cast.Linear):
    """Core's layer, with the products that the command uses."""

    def forward_comfy_cast_weights(self, x: Tensor) -> Tensor:
        with comfy.ops.CastBiasWeightContext(self, x, offloadable=True) as (weight, bias):
            return product(F.linear, x, weight, bias)


PLAIN_LINEARS = (comfy.ops.disable_weight_init.Linear, comfy.ops.manual_cast.Linear, CpuLinear)


def widening(operations: Any) -> Any:
    """Core's quantized operations, keeping to `full_precision_matrix_mult`.

    Core hands an int8 weight that needs no cast to the 8-bit kernel even so, and that rounds the activations too.
    """

    class Linear(operations.Linear):
        def _forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
            if not self._full_precision_mm:
                return super()._forward(x, weight, bias)
            packed = isinstance(weight, comfy.quant_ops.QuantizedTensor)
            return product(F.linear, x, weight.dequantize() if packed else weight, bias)

    return type(operations.__name__, (operations,), {"Linear": Linear})


def fused_norm_and_rotate(norm: Any, x: Tensor, rotations: Tensor) -> Tensor:
    with comfy.ops.CastBiasWeightContext(norm, x, offloadable=True) as (weight, _):
        return comfy.quant_ops.ck.rms_rope1(x, rotations[None], weight, norm.eps)


class ComfyHost(Host):
    def __init__(self, operations: Any, dtype: torch.dtype, device: torch.device, quantized: Any = None) -> None:
        """`dtype` is that of the weights. `quantized` are the operations for the layers that a file has quantized."""
        self.quantized = quantized
        for name in ("Linear", "Conv2d", "ConvTranspose2d", "RMSNorm", "Embedding"):
            setattr(self, name, partial(getattr(operations, name), dtype=dtype))
        if device.type == "cpu":
            self.Linear = partial(CpuLinear, dtype=dtype)

    def quantized_layer(self, layer: Any) -> nn.Module:
        if isinstance(layer, nn.Embedding):
            return self.quantized.Embedding(layer.num_embeddings, layer.embedding_dim)
        return self.quantized.Linear(layer.in_features, layer.out_features, layer.bias is not None, device="cpu")

    def attention(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, options: Any) -> Tensor:
        core, on_cpu = comfy.ldm.modules.attention, q.device.type == "cpu"
        if on_cpu and "optimized_attention_override" not in (options or {}):
            return super().attention(q, k, v, mask, options)
        attend = core.attention_pytorch if on_cpu else core.optimized_attention
        return attend(q, k, v, q.shape[1], mask=mask, skip_reshape=True, transformer_options=options)

    def norm_and_rotate(self, norm: Any, x: Tensor, rotations: Tensor) -> Tensor:
        """Core's kernel is for GPUs and has no gradient, and the compiler fuses these by itself."""
        fused = x.is_cuda and not torch.is_grad_enabled() and not torch.compiler.is_compiling()
        return (fused_norm_and_rotate if fused else super().norm_and_rotate)(norm, x, rotations)

    def with_weights(self, layer: nn.Module, x: Tensor, use: Callable[[Tensor, Tensor], T]) -> T | None:
        if type(layer) not in PLAIN_LINEARS or "forward" in vars(layer):  # quantized, or under a bypass LoRA
            return None
        with comfy.ops.CastBiasWeightContext(layer, x, offloadable=True) as (weight, bias):
            return use(weight, bias)

    def unembed(self, embedding: nn.Module, x: Tensor) -> Tensor:
        with comfy.ops.CastBiasWeightContext(embedding, x, offloadable=True) as (weight, _):
            return product(F.linear, x, weight, None)

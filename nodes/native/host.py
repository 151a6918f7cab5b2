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
from . import internals
from .guidance import NEGATIVE_TOKENS, nag_attention

T = TypeVar("T")


class ComfyCpuLinear(comfy.ops.manual_cast.Linear):
    """Core's layer, with the products that the command uses."""

    def forward_comfy_cast_weights(self, x: Tensor) -> Tensor:
        with comfy.ops.CastBiasWeightContext(self, x, offloadable=True) as (weight, bias):
            return product(F.linear, x, weight, bias)


PLAIN_LINEARS = (comfy.ops.disable_weight_init.Linear, comfy.ops.manual_cast.Linear, ComfyCpuLinear)


def _dequantized_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    packed = isinstance(weight, comfy.quant_ops.QuantizedTensor)
    return product(F.linear, x, weight.dequantize() if packed else weight, bias)


def weight_only(operations: Any) -> Any:
    """Core's quantized operations, rounding activations only where the file allows it."""
    return internals.weight_only_operations(operations, _dequantized_linear)


class ComfyHost(Host):
    def __init__(self, operations: Any, dtype: torch.dtype, device: torch.device, quantized: Any = None) -> None:
        """`dtype` is that of the weights. `quantized` are the operations for the layers that a file has quantized."""
        self.quantized, self.fused_rope = quantized, internals.fused_rope_kernel()
        for name in ("Linear", "Conv2d", "ConvTranspose2d", "RMSNorm", "Embedding"):
            setattr(self, name, partial(getattr(operations, name), dtype=dtype))
        if device.type == "cpu":
            self.Linear = partial(ComfyCpuLinear, dtype=dtype)

    def quantized_layer(self, layer: Any, bias: bool) -> nn.Module:
        if isinstance(layer, nn.Embedding):
            return self.quantized.Embedding(layer.num_embeddings, layer.embedding_dim)
        return self.quantized.Linear(layer.in_features, layer.out_features, bias, device="cpu")

    def _attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, options: Any) -> Tensor:
        core, on_cpu = comfy.ldm.modules.attention, q.device.type == "cpu"
        if on_cpu and "optimized_attention_override" not in (options or {}):
            return super().attention(q, k, v, mask, options)
        attend = core.attention_pytorch if on_cpu else core.optimized_attention
        return attend(q, k, v, q.shape[1], mask=mask, skip_reshape=True, transformer_options=options)

    def attention(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, options: Any) -> Tensor:
        if options and NEGATIVE_TOKENS in options:
            return nag_attention(partial(self._attend, mask=None, options=options), q, k, v, options)
        return self._attend(q, k, v, mask, options)

    def norm_and_rotate(self, norm: Any, x: Tensor, rotations: Tensor) -> Tensor:
        """Core's kernel is for GPUs and has no gradient, and the compiler fuses these by itself."""
        if not self.fused_rope or not x.is_cuda or torch.is_grad_enabled() or torch.compiler.is_compiling():
            return super().norm_and_rotate(norm, x, rotations)
        with comfy.ops.CastBiasWeightContext(norm, x, offloadable=True) as (weight, _):
            return self.fused_rope(x, rotations[None], weight, norm.eps)

    def with_weights(self, layer: nn.Module, x: Tensor, use: Callable[[Tensor, Tensor], T]) -> T | None:
        if type(layer) not in PLAIN_LINEARS or "forward" in vars(layer):  # quantized, or under a bypass LoRA
            return None
        with comfy.ops.CastBiasWeightContext(layer, x, offloadable=True) as (weight, bias):
            return use(weight, bias)

    def unembed(self, embedding: nn.Module, x: Tensor) -> Tensor:
        with comfy.ops.CastBiasWeightContext(embedding, x, offloadable=True) as (weight, _):
            return product(F.linear, x, weight, None)

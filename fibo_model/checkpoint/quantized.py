"""ComfyUI's quantized format: a layer has a `comfy_quant` tensor of JSON beside its weight and its scales."""

import json

import torch
from torch import Tensor

from .files import Tensors, text_tensor

MARKER = ".comfy_quant"
# Our name: ComfyUI's name, and the dtype of the weights.
FORMATS = {"fp8": ("float8_e4m3fn", torch.float8_e4m3fn), "int8": ("int8_tensorwise", torch.int8)}


def quantized_layers(tensors: Tensors) -> set[str]:
    """Those with a marker, and those whose weight is a packed tensor from a GGUF file."""
    return {
        name.rpartition(".")[0] for name, t in tensors.items() if name.endswith(MARKER) or hasattr(t, "tensor_type")
    }


def eight_bits(weight: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Values, and the scale to multiply them by: one for each row in int8, and one in all in fp8."""
    weight = weight.float()
    if dtype == torch.int8:
        scale = weight.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
        return (weight / scale).round().to(dtype), scale
    scale = weight.abs().amax().clamp(min=1e-12) / torch.finfo(dtype).max
    return (weight / scale).to(dtype), scale


def quantize(tensors: Tensors, layers: list[str], kind: str, weights_only: bool) -> Tensors:
    """Unless `weights_only`, ComfyUI rounds a layer's input to 8 bits too, on cards that multiply them."""
    name, dtype = FORMATS[kind]
    settings = json.dumps({"format": name, "full_precision_matrix_mult": weights_only})
    tensors = dict(tensors)
    for layer in layers:
        tensors[f"{layer}.weight"], tensors[f"{layer}.weight_scale"] = eight_bits(tensors[f"{layer}.weight"], dtype)
        tensors[layer + MARKER] = text_tensor(settings)
    return tensors

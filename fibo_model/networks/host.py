"""What a network takes from the program that runs it: its weighted layers and its attention.

The layers here compute in the dtype and on the device of their input, wherever and however the weights are stored.
ComfyUI supplies its own, which add LoRA patches and its memory management.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import FiboError
from . import cpu

T = TypeVar("T")


def product(op: Callable[..., Tensor], x: Tensor, weight: Tensor, bias: Tensor | None, *args: Any) -> Tensor:
    """Run a linear or convolution `op` in x's dtype.

    A CPU without 16-bit instructions emulates them at a tenth of the speed or less. Converting the operands to float32
    gives the same sums, since those kernels accumulate in float32 too.
    """
    emulated = x.device.type == "cpu" and x.dtype.itemsize == 2 and x.dtype not in cpu.processor().native_dtypes
    dtype = torch.float32 if emulated else x.dtype
    weight = weight.to(x.device).to(dtype)
    bias = None if bias is None else bias.to(x.device, dtype)
    if op is F.linear:
        op = cpu.linear
    return op(x.to(dtype), weight, bias, *args).to(x.dtype)


def _rotate(x: Tensor, rotations: Tensor) -> Tensor:
    pairs = x.float().unflatten(-1, (-1, 2))
    if torch.compiler.is_compiling():  # which can't fuse complex numbers
        turned = rotations[..., 0] * pairs[..., :1] + rotations[..., 1] * pairs[..., 1:]
    else:
        turned = torch.view_as_real(torch.view_as_complex(pairs) * torch.complex(*rotations[..., 0].unbind(-1)))
    return turned.flatten(-2).to(x.dtype)


class _Uninitialised:
    def reset_parameters(self) -> None:
        """Weights come from a checkpoint."""


class Linear(_Uninitialised, nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return product(F.linear, x, self.weight, self.bias)


class PackedLinear(nn.Module):
    """A frozen layer that stays in 8 bits. `unpack` gives its weight at each use, on the device of its `values`."""

    def __init__(self, like: Any, values: Tensor, unpack: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.in_features, self.out_features, self.unpack = like.in_features, like.out_features, unpack
        self.weight, self.bias = nn.Parameter(values, requires_grad=False), like.bias

    def unpacked(self, device: torch.device) -> Tensor:
        return self.unpack(self.weight.to(device))

    def forward(self, x: Tensor) -> Tensor:
        return product(F.linear, x, self.unpacked(x.device), self.bias)


def plain_weights(network: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Its state, in order of name. Packed layers are unpacked one at a time."""
    for name, tensor in sorted(network.state_dict().items()):
        path, _, part = name.rpartition(".")
        layer = network.get_submodule(path)
        yield name, layer.unpacked(tensor.device) if isinstance(layer, PackedLinear) and part == "weight" else tensor


class Conv2d(_Uninitialised, nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        return product(F.conv2d, x, self.weight, self.bias, self.stride, self.padding)


class ConvTranspose2d(_Uninitialised, nn.ConvTranspose2d):
    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return product(F.conv_transpose2d, x, self.weight, self.bias, self.stride, self.padding)


class RMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight.to(x), self.eps)


class Embedding(_Uninitialised, nn.Embedding):
    def forward(self, ids: Tensor) -> Tensor:
        return F.embedding(ids.to(self.weight.device), self.weight).to(ids.device)


class Host:
    """Plain PyTorch."""

    Linear: Callable[..., nn.Module] = Linear
    Conv2d: Callable[..., nn.Module] = Conv2d
    ConvTranspose2d: Callable[..., nn.Module] = ConvTranspose2d
    RMSNorm: Callable[..., nn.Module] = RMSNorm
    Embedding: Callable[..., nn.Module] = Embedding

    def quantized_layer(self, layer: Any, bias: bool) -> nn.Module:
        """In place of `layer`, whose weights a file has quantized."""
        raise FiboError("Quantized weights load only in ComfyUI. Give the command the published folder.")

    def attention(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, options: Any) -> Tensor:
        """[B, heads, N, d] three times -> [B, N, heads·d]. `options` is whatever the host gave the network."""
        if mask is None and cpu.use_onednn(q, q.shape[2] * k.shape[2] * q.shape[3]):
            return cpu.attention(q, k, v).flatten(2)
        return F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)

    def norm_and_rotate(self, norm: Any, x: Tensor, rotations: Tensor) -> Tensor:
        """RMS norm, then RoPE, of x [B, N, heads, d]. `rotations` is a 2×2 matrix for each pair of features."""
        if torch.compiler.is_compiling() or x.device.type != "cpu" or x.shape[1] <= cpu.CHUNK_ROWS:
            return _rotate(norm(x), rotations)
        chunks = zip(x.split(cpu.CHUNK_ROWS, 1), rotations.split(cpu.CHUNK_ROWS))
        return torch.cat([_rotate(norm(rows), their_rotations) for rows, their_rotations in chunks], 1)

    def with_weights(self, layer: Any, x: Tensor, use: Callable[[Tensor, Any], T]) -> T | None:
        """`use(weight, bias)` with the values that `layer(x)` would use; None if the layer is more than a product."""
        if isinstance(layer, PackedLinear):
            return use(layer.unpacked(x.device), layer.bias)
        return use(layer.weight.to(x.device), layer.bias) if type(layer) is Linear else None

    def unembed(self, embedding: Any, x: Tensor) -> Tensor:
        """The logits of a language model whose head is its embedding."""
        return product(F.linear, x, embedding.weight, None)


class DecodingLinear(Linear):
    def forward(self, x: Tensor) -> Tensor:
        return cpu.decoding_linear(x, self.weight, self.bias)


class CpuDecodingHost(Host):
    """For a language model that writes on the CPU."""

    Linear = DecodingLinear

    def unembed(self, embedding: Any, x: Tensor) -> Tensor:
        return cpu.decoding_linear(x, embedding.weight, None)


TORCH = Host()


def replace_layers(root: nn.Module, make: Callable[[str, nn.Module], nn.Module | None]) -> None:
    """Put `make(name, layer)` in the place of each layer for which it gives one."""
    for parent in list(root.modules()):
        for name, layer in parent.named_children():
            if (made := make(name, layer)) is not None:
                setattr(parent, name, made)


def set_layer(root: nn.Module, name: str, layer: nn.Module) -> None:
    parent, _, attribute = name.rpartition(".")
    setattr(root.get_submodule(parent), attribute, layer)

"""Making a transformer trainable: a LoRA over frozen weights, a full copy, or new weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..checkpoint.components import build
from ..checkpoint.quantized import eight_bits
from ..networks.host import Linear, product, set_layer
from ..networks.transformer import Transformer

QK_GAIN = 1.4  # attention that can be sharp from the start learns to read a long caption sooner


class Int8Linear(nn.Module):
    """A frozen linear layer with one scale for each output feature."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.scale = (nn.Parameter(t, requires_grad=False) for t in eight_bits(layer.weight, torch.int8))
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return product(F.linear, x, self.weight.to(x.device) * self.scale.to(x), self.bias)


class LoraLinear(nn.Module):
    """base(x) + up(down(x)), with alpha equal to the rank. The pair is kept in float32."""

    def __init__(self, base: nn.Module, down: Tensor, up: Tensor) -> None:
        super().__init__()
        self.base, self.down, self.up, self.enabled = base, nn.Parameter(down), nn.Parameter(up), True

    def forward(self, x: Tensor) -> Tensor:
        if not self.enabled:
            return self.base(x)
        return self.base(x) + product(F.linear, product(F.linear, x, self.down, None), self.up, None)


def lora_targets(network: Transformer) -> dict[str, Linear]:
    """Bria's: each linear layer in a block, and the last."""
    layers = {name: layer for name, layer in network.named_modules() if isinstance(layer, Linear)}
    return {name: layer for name, layer in layers.items() if "transformer_blocks." in name or name == "proj_out"}


def with_lora(base: Transformer, rank: int, int8: bool, generator: torch.Generator) -> Transformer:
    """A network that shares `base`'s weights."""
    network = build(Transformer, base.config, base.state_dict())
    for name, layer in lora_targets(network).items():
        down = torch.randn(rank, layer.in_features, generator=generator) / layer.in_features**0.5
        # Modulation stays off the device, and the last layer is small.
        frozen = Int8Linear(layer) if int8 and not name.endswith(".linear") and name != "proj_out" else layer
        set_layer(network, name, LoraLinear(frozen, down, torch.zeros(layer.out_features, rank)))
    return network


def lora_pairs(network: nn.Module) -> dict[str, tuple[Tensor, Tensor]]:
    return {name: (layer.down, layer.up) for name, layer in network.named_modules() if isinstance(layer, LoraLinear)}


@contextmanager
def lora_off(network: nn.Module) -> Iterator[None]:
    layers = [layer for layer in network.modules() if isinstance(layer, LoraLinear)]
    for layer in layers:
        layer.enabled = False
    try:
        yield
    finally:
        for layer in layers:
            layer.enabled = True


def full_copy(base: Transformer) -> Transformer:
    tensors = {name: tensor.to(torch.float32, copy=True) for name, tensor in base.state_dict().items()}
    return build(Transformer, base.config, tensors).requires_grad_(True)


def from_scratch(base: Transformer, generator: torch.Generator) -> Transformer:
    """New weights of `base`'s shape. As in DiT, modulation and the output start at zero: each block is the identity."""

    def initial(name: str, shape: torch.Size) -> Tensor:
        if len(shape) == 1:
            return torch.full(shape, 0.0 if name.endswith("bias") else QK_GAIN)
        if name.startswith("proj_out") or "norm" in name:
            return torch.zeros(shape)
        return torch.randn(shape, generator=generator) / shape[1] ** 0.5

    tensors = {name: initial(name, tensor.shape) for name, tensor in base.state_dict().items()}
    return build(Transformer, base.config, tensors).requires_grad_(True)

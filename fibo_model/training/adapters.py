"""Making a transformer trainable: a LoRA over frozen weights, a full copy, or new weights."""

import copy
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..checkpoint.components import build
from ..checkpoint.lora import TEXT_ENCODER, TRANSFORMER, Lora, lora_updates
from ..checkpoint.quantized import eight_bits
from ..errors import FiboError
from ..networks.host import TORCH, Linear, PackedLinear, plain_weights, product, set_layer
from ..networks.transformer import Projection, Transformer, linear_half_text
from ..sampling.pipeline import Pipeline
from .config import TrainConfig

Pairs = dict[str, tuple[Tensor, Tensor]]  # each layer's (down, up)
QK_GAIN = 1.4  # attention that can be sharp from the start learns to read a long caption sooner


def new_pair(layer: Any, rank: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    down = torch.randn(rank, layer.in_features, generator=generator) / layer.in_features**0.5
    return down, torch.zeros(layer.out_features, rank)


class LoraLinear(nn.Module):
    """base(x) + up(down(x)), with alpha equal to the rank. The pair is kept in float32."""

    def __init__(self, base: nn.Module, down: Tensor, up: Tensor) -> None:
        super().__init__()
        self.base, self.down, self.up, self.enabled = base, nn.Parameter(down), nn.Parameter(up), True

    def update(self, x: Tensor, outputs: int | None = None) -> Tensor:
        return product(F.linear, product(F.linear, x, self.down, None), self.up[:outputs], None)

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + self.update(x) if self.enabled else self.base(x)

    def half_text(self, x: Tensor, length: int) -> tuple[Tensor, Tensor]:
        text, image = linear_half_text(TORCH, self.base, x, length)
        if not self.enabled:
            return text, image
        text = text + self.update(x[:, :length], text.shape[-1])
        return text, image + self.update(x[:, length:]) if length < x.shape[1] else image


def _chosen_blocks(text: str, count: int) -> set[int]:
    chosen = set[int]()
    for part in filter(None, re.split(r"[\s,;]+", re.sub(r"\s*[-–]\s*", "-", text))):
        match = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) < count:
            raise FiboError(f"blocks has {part[:40]!r}. It takes numbers and ranges within 0-{count - 1}.")
        chosen.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return chosen or {*range(count)}


def lora_targets(network: Transformer, config: TrainConfig) -> dict[str, Any]:
    """By default Bria's: each linear layer in a block, and the last."""
    blocks = [network.blocks[index] for index in _chosen_blocks(config.blocks, network.config.blocks)]
    wanted = {layer for block in blocks for layer in (block.attn if config.layers == "attention" else block).modules()}
    if config.layers != "all":
        wanted -= {*network.per_run_layers().values()}
    elif not config.blocks.strip():
        wanted.add(network.proj_out)
    linears = ((name, layer) for name, layer in network.named_modules() if isinstance(layer, Linear | PackedLinear))
    return {name: layer for name, layer in linears if layer in wanted}


def pairs_to_continue(lora: Lora, pipeline: Pipeline) -> Pairs:
    updates = lora_updates(lora, pipeline.transformer, TRANSFORMER)
    is_plain = all(update.kind == "lora" and update.magnitude is None for _, update in updates)
    in_blocks = {f"{name}.weight" for name in lora_targets(pipeline.transformer, TrainConfig.of({}))} >= dict(
        updates
    ).keys()
    if not (is_plain and in_blocks) or lora_updates(lora, pipeline.encoder, TEXT_ENCODER):
        raise FiboError(
            f"Training can't go on from {lora.name}: it is more than a plain LoRA of the transformer's blocks. "
            "Apply it to the model instead, and train a new one on top."
        )
    factors: Any = [(key, update.scale, *update.factors) for key, update in updates]
    return {key.removesuffix(".weight"): (down.float(), up.float() * scale) for key, scale, up, down in factors}


def _sharing_weights(base: Transformer) -> Transformer:
    """Its parameters are its own, so moving them leaves `base` where it is."""
    shared: dict[int, Any] = {id(each): nn.Parameter(each.data, requires_grad=False) for each in base.parameters()}
    return copy.deepcopy(base, shared)


def to_narrow(network: Transformer) -> dict[str, Any]:
    """The layers that base_8bit concerns. Modulation stays off the device, and the last layer is small."""
    layers = lora_targets(network, TrainConfig.of({"layers": "attention_and_mlp"}))
    return {name: layer for name, layer in layers.items() if isinstance(layer, Linear)}


def _in_8_bits(layer: Any, dtype: torch.dtype) -> PackedLinear:
    values, scale = eight_bits(layer.weight, torch.int8)
    return PackedLinear(layer, values, lambda packed: packed * scale.to(packed.device, dtype))


def with_lora(
    base: Transformer,
    config: TrainConfig,
    dtype: torch.dtype,
    generator: torch.Generator,
    start: Pairs,
    progress: Callable[[int, int], object] = lambda *_: None,
) -> Transformer:
    """A network that shares `base`'s weights. Pairs in `start` for layers that aren't chosen stay as they are."""
    network = _sharing_weights(base)
    targets, narrowed = lora_targets(network, config), to_narrow(network) if config.base_8bit else {}
    for done, (name, layer) in enumerate(narrowed.items(), 1):
        set_layer(network, name, _in_8_bits(layer, dtype))
        progress(done, len(narrowed))
    for name in targets | start:
        layer = network.get_submodule(name)
        down, up = new_pair(layer, config.rank, generator)
        if name in start:
            rank = len(start[name][0])
            down[:rank], up[:, :rank] = start[name]
        adapted = LoraLinear(layer, down, up)
        adapted.down.requires_grad = adapted.up.requires_grad = name in targets
        set_layer(network, name, adapted)
    return network


def with_modulation_updates(network: Transformer, frozen: list[Tensor], sigmas: Tensor) -> list[Tensor]:
    """`network.modulate`, given what its base model's gives."""
    time, rows = network.embed_time(sigmas, frozen[0].dtype), []
    for block, own in zip(network.blocks, frozen):
        layers: list[Any] = [part.linear for part in block.children() if isinstance(part, Projection)]
        if any(isinstance(layer, LoraLinear) for layer in layers):
            parts = zip(layers, own.chunk(len(layers), -1))
            own = torch.cat([x + layer.update(time) if isinstance(layer, LoraLinear) else x for layer, x in parts], -1)
        rows.append(own)
    return [*rows, frozen[-1]]


def lora_pairs(network: nn.Module) -> Pairs:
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
    tensors = {name: tensor.to(torch.float32, copy=True) for name, tensor in plain_weights(base)}
    return build(Transformer, base.config, tensors).requires_grad_(True)


def initial_weights(base: Transformer, generator: torch.Generator) -> dict[str, Tensor]:
    """As in DiT, modulation and the output start at zero: each block is the identity."""

    def initial(name: str, shape: torch.Size) -> Tensor:
        if len(shape) == 1:
            return torch.full(shape, 0.0 if name.endswith("bias") else QK_GAIN)
        if name.startswith("proj_out") or "norm" in name:
            return torch.zeros(shape)
        return torch.randn(shape, generator=generator) / shape[1] ** 0.5

    return {name: initial(name, tensor.shape) for name, tensor in base.state_dict().items()}


def from_scratch(base: Transformer, generator: torch.Generator) -> Transformer:
    return build(Transformer, base.config, initial_weights(base, generator)).requires_grad_(True)

"""How much VRAM a training step needs, how to make the most of the card, and what to change if it has too little."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import psutil
from torch import nn

from ..errors import FiboError
from ..networks.memory import decode_bytes, kept_product_bytes, projected_text_bytes, training_bytes
from ..networks.transformer import MLP_RATIO, Transformer
from ..networks.vae import SCALE
from ..sampling.pipeline import Pipeline
from ..sampling.placement import free_bytes, gigabytes, margin
from .adapters import LoraLinear, lora_targets, to_narrow
from .config import TrainConfig
from .parallel import rank_and_world_size

SIZES = (1024, 768, 640, 512, 384, 256)  # to suggest
RANKS = (64, 32, 16, 8)


def resident_weights(network: Transformer) -> list[nn.Parameter]:
    """Those that each pass uses, the blocks' first. A frozen model's modulation is computed ahead."""
    pairs = [half for layer in network.modules() if isinstance(layer, LoraLinear) for half in (layer.down, layer.up)]
    return [*dict.fromkeys([*pairs, *network.step_parameters(), *network.caption_projection.parameters()])]


@dataclass(frozen=True)
class VramEstimate:
    """The frozen weights are not counted: those that don't fit are fetched from RAM at each use."""

    pipeline: Pipeline
    text_tokens: int  # of the longest caption
    images: int  # in one example: the target and its references

    def trained_bytes(self, config: TrainConfig) -> int:
        """One float32 copy of this process's share of the trained weights."""
        network = self.pipeline.transformer
        if config.trains_lora:
            layers = lora_targets(network, config).values()
            return 4 * config.rank * sum(layer.in_features + layer.out_features for layer in layers)
        return 4 * sum(weight.numel() for weight in network.parameters()) // rank_and_world_size()[1]

    def frozen_bytes(self, config: TrainConfig) -> int:
        """Of the weights that had best stay on the device."""
        network, width = self.pipeline.transformer, self.pipeline.dtype.itemsize
        narrowed = {layer.weight for layer in to_narrow(network).values() if config.base_8bit}
        sizes = (w.numel() * (1 if w in narrowed else min(w.itemsize, width)) for w in resident_weights(network))
        return sum(sizes) if config.trains_lora else 0

    def _tokens(self, config: TrainConfig) -> int:
        return config.batch_size * (self.text_tokens + self.images * (config.size // SCALE) ** 2)

    def product_bytes(self, config: TrainConfig) -> int:
        """For each block that keeps all of its products."""
        tokens = self._tokens(config) * (2 if config.stage == "dpo" else 1)
        return kept_product_bytes(self.pipeline.transformer.config, tokens, self.pipeline.dtype)

    def working_bytes(self, config: TrainConfig) -> int:
        """The peak on top of the trained weights: their gradients, the optimizer's two moments, and activations."""
        network, dtype = self.pipeline.transformer, self.pipeline.dtype
        sizes, trained = network.config, self.trained_bytes(config)
        passes = 2 if config.stage == "dpo" else 1  # whose activations are alive together
        text_tokens = config.batch_size * self.text_tokens
        activations = passes * training_bytes(sizes, self._tokens(config), dtype, config.gradient_checkpointing)
        states = text_tokens * (self.pipeline.encoder.model.config.num_hidden_layers + 1) * sizes.text_dim
        text = states * dtype.itemsize + passes * projected_text_bytes(sizes, text_tokens, dtype)
        # A weight that is fetched or converted stays until the backward pass has used it.
        streams = 2 if config.gradient_checkpointing else passes * (sizes.blocks + sizes.dual_blocks)
        weights = streams * (4 + 2 * MLP_RATIO) * sizes.dim**2 * dtype.itemsize
        backward = trained + activations + text + weights
        update = 2 * trained  # the gradients, and the optimizer's temporary copy
        sample = decode_bytes(self.pipeline.vae.config, config.size**2, dtype) if config.sample_every else 0
        return 2 * trained + max(backward, update, sample)

    def total_bytes(self, config: TrainConfig) -> int:
        return self.trained_bytes(config) + self.working_bytes(config) + margin()


def _savings(config: TrainConfig) -> Iterator[dict[str, Any]]:
    """Changes that save VRAM, beginning with those that leave the result as it is."""
    yield {"gradient_checkpointing": True}
    yield {"batch_size": 1, "accumulation": config.batch_size * config.accumulation}
    if config.stage != "pretrain":
        yield {"full": False}
    if config.trains_lora:
        yield from ({"rank": rank} for rank in RANKS[:2] if rank < config.rank)
    yield from ({"size": size} for size in SIZES if size < config.size)
    yield from ({"rank": rank} for rank in RANKS[2:] if rank < config.rank and config.stage != "pretrain")


def _remedy(config: TrainConfig, fits: Callable[[TrainConfig], bool]) -> dict[str, Any]:
    """The mildest savings that are enough together, less any that can be spared. Empty if none are enough."""
    changes: dict[str, Any] = {}
    for saving in _savings(config):
        changes |= {name: value for name, value in saving.items() if value != getattr(config, name)}
        if fits(config.model_copy(update=changes)):
            break
    else:
        return {}
    for name in ("rank", "full", "gradient_checkpointing"):
        without = {other: value for other, value in changes.items() if other != name}
        if fits(config.model_copy(update=without)):
            changes = without
    return changes


def _require_vram(estimate: VramEstimate, config: TrainConfig, free: float) -> None:
    if (needed := estimate.total_bytes(config)) <= free:
        return
    changes = _remedy(config, lambda changed: estimate.total_bytes(changed) <= free)
    settings = " and ".join(f"{name} = {str(value).lower()}" for name, value in changes.items())
    advice = f"It would fit with {settings}." if changes else "No setting would make it fit on this card."
    raise FiboError(f"This run needs about {gigabytes(needed)} of VRAM, and {gigabytes(free)} are free. {advice}")


@dataclass(frozen=True)
class Fit:
    config: TrainConfig  # with the batch_size and gradient_checkpointing that are used
    keeping_products: int  # blocks
    working_bytes: int
    remark: str


def _largest_batch(estimate: VramEstimate, config: TrainConfig, free: float) -> TrainConfig:
    total = config.batch_size * config.accumulation
    for size in (size for size in range(config.batch_size, 0, -1) if total % size == 0):
        config = config.model_copy(update={"batch_size": size, "accumulation": total // size})
        if estimate.total_bytes(config) <= free:
            break
    return config


def fit_to_memory(estimate: VramEstimate, config: TrainConfig) -> Fit:
    """Only what leaves the result as it is gets chosen. Memory goes first to the weights, then to saving work."""
    device, blocks, keeping = estimate.pipeline.device, estimate.pipeline.transformer.config.blocks, 0
    free, processes = free_bytes(device), rank_and_world_size()[1]
    chooses = config.auto_fit and (config.trains_lora or processes == 1)  # FSDP's processes must all choose alike
    if chooses:
        config = _largest_batch(estimate, config.model_copy(update={"gradient_checkpointing": True}), free)
    _require_vram(estimate, config, free)
    room = (
        free - estimate.frozen_bytes(config)
        if device.type == "cuda"
        else psutil.virtual_memory().available / 2 / processes
    )
    if chooses and estimate.total_bytes(whole := config.model_copy(update={"gradient_checkpointing": False})) <= room:
        config = whole
    elif chooses:
        keeping = min(max(int((room - estimate.total_bytes(config)) // estimate.product_bytes(config)), 0), blocks)

    recomputed = blocks - keeping if config.gradient_checkpointing else 0
    remark = f"Batch {config.batch_size} × {config.accumulation}; {recomputed} of {blocks} blocks are recomputed."
    if device.type == "cuda" and (fetched := estimate.total_bytes(config) - room) > 0:
        saved = estimate.frozen_bytes(config) - estimate.frozen_bytes(config.model_copy(update={"base_8bit": True}))
        remark += f" {gigabytes(fetched)} of weights stay in RAM, which is slower."
        remark += f" base_8bit would make that {gigabytes(max(fetched - saved, 0))}." if saved else ""
    return Fit(config, keeping, estimate.working_bytes(config) + keeping * estimate.product_bytes(config), remark)

"""How much VRAM a training step needs, and what to change if the card has less."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ..errors import FiboError
from ..networks.memory import decode_bytes, projected_text_bytes, training_bytes
from ..networks.transformer import MLP_RATIO
from ..networks.vae import SCALE
from ..sampling.pipeline import Pipeline
from ..sampling.placement import free_bytes, gigabytes, margin
from .adapters import lora_targets
from .config import TrainConfig
from .parallel import rank_and_world_size

SIZES = (1024, 768, 640, 512, 384, 256)  # to suggest
RANKS = (64, 32, 16, 8)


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
            return (
                4 * config.rank * sum(each.in_features + each.out_features for each in lora_targets(network).values())
            )
        return 4 * sum(weight.numel() for weight in network.parameters()) // rank_and_world_size()[1]

    def working_bytes(self, config: TrainConfig) -> int:
        """The peak on top of the trained weights: their gradients, the optimizer's two moments, and activations."""
        network, dtype = self.pipeline.transformer, self.pipeline.dtype
        sizes, trained = network.config, self.trained_bytes(config)
        passes = 2 if config.stage == "dpo" else 1  # whose activations are alive together
        text_tokens = config.batch_size * self.text_tokens
        tokens = text_tokens + config.batch_size * self.images * (config.size // SCALE) ** 2
        activations = passes * training_bytes(sizes, tokens, dtype, config.gradient_checkpointing)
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


def require_vram(estimate: VramEstimate, config: TrainConfig, device: torch.device) -> None:
    free, needed = free_bytes(device), estimate.total_bytes(config)
    if needed <= free:
        return
    changes = _remedy(config, lambda changed: estimate.total_bytes(changed) <= free)
    settings = " and ".join(f"{name} = {str(value).lower()}" for name, value in changes.items())
    advice = f"It would fit with {settings}." if changes else "No setting would make it fit on this card."
    raise FiboError(f"This run needs about {gigabytes(needed)} of VRAM, and {gigabytes(free)} are free. {advice}")

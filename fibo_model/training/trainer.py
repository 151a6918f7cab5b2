"""What a stage trains and how: its network, loss and optimizer, and their state as tensors."""

import math
from pathlib import Path

import torch
from torch import Tensor

from ..checkpoint.files import Tensors
from ..errors import FiboError
from ..sampling.pipeline import Pipeline
from .adapters import from_scratch, full_copy, lora_off, with_lora
from .batches import Batch
from .config import TrainConfig
from .muon import Muon
from .objectives import Alignment, dpo_loss, flow_error
from .parallel import average_gradients, full_tensor, placed_like, rank_and_world_size, shard

ADAM_EPSILON = 1e-15  # the paper's


def learning_rate_at(step: int, config: TrainConfig) -> float:
    warmup = min(config.warmup_steps, config.steps // 10)
    if step < warmup:
        return config.learning_rate * (step + 1) / warmup
    done = (step - warmup) / (config.steps - warmup)
    factors = {"constant": 1, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
    return config.learning_rate * factors[config.schedule]


class Trainer:
    """The pipeline's own transformer is never changed."""

    def __init__(self, pipeline: Pipeline, config: TrainConfig, dino: Path | None = None) -> None:
        """The trained weights go to the device. Placing the frozen ones is left to the caller."""
        self.config, self.base, device = config, pipeline.transformer, pipeline.device
        generator = torch.Generator().manual_seed(config.seed)
        if config.trains_lora:
            self.network = with_lora(self.base, config.rank, config.base_8bit, generator)
        else:
            self.network = from_scratch(self.base, generator) if config.stage == "pretrain" else full_copy(self.base)
        for block in self.network.blocks:
            block.recompute = config.gradient_checkpointing
        self.alignment = None
        if config.repa_weight:
            if dino is None:
                raise FiboError("repa_weight needs a DINOv2 model: download dinov2-small and give it as repa_model.")
            self.alignment = Alignment(self.network, dino, device, generator)
        self.sharded = not config.trains_lora and rank_and_world_size()[1] > 1
        if self.sharded:
            shard(self.network, self.alignment.projector if self.alignment else None, device, pipeline.dtype)

        self.parameters = {name: p for name, p in self.network.named_parameters() if p.requires_grad}
        if self.alignment:
            self.parameters |= dict(self.alignment.projector.named_parameters("projector"))
        if not self.sharded:
            for parameter in self.parameters.values():
                parameter.data = parameter.data.to(device)
        kind = Muon if config.optimizer == "muon" else torch.optim.AdamW
        self.optimizer = kind(self.parameters.values(), eps=ADAM_EPSILON, weight_decay=config.weight_decay)

    def _reference(self, *inputs: object) -> Tensor:
        with lora_off(self.network):
            return (self.network if self.config.trains_lora else self.base)(*inputs)

    def losses(self, batch: Batch, step: int) -> Tensor:
        config = self.config
        if config.stage == "dpo":
            return dpo_loss(self.network, self._reference, batch, config.beta, config.dynamic_beta)
        losses = flow_error(self.network, batch, batch.clean)
        if self.alignment and step < config.repa_share * config.steps:
            return losses - config.repa_weight * self.alignment.similarity(batch)
        return losses

    def clip_gradients(self) -> float:
        """Average the gradients over the processes and clip them. Returns the norm that they had."""
        average_gradients([*self.parameters.values()])
        norm = torch.nn.utils.clip_grad_norm_(self.parameters.values(), self.config.clip_norm or math.inf)
        return float(full_tensor(norm))

    def update(self, step: int) -> None:
        self.optimizer.param_groups[0]["lr"] = learning_rate_at(step, self.config)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def state(self) -> Tensors:
        """Keys are `weight/NAME`, and the optimizer's such as `exp_avg/NAME`."""
        return {
            f"{kind}/{name}": full_tensor(tensor).cpu()
            for name, parameter in self.parameters.items()
            for kind, tensor in {"weight": parameter, **self.optimizer.state.get(parameter, {})}.items()
        }

    @torch.no_grad()
    def restore(self, state: Tensors) -> None:
        for key, tensor in sorted(state.items()):
            kind, name = key.split("/")
            parameter = self.parameters[name]
            if kind == "weight":
                parameter.copy_(placed_like(tensor, parameter))
            else:
                self.optimizer.state[parameter][kind] = (
                    tensor.clone() if kind == "step" else placed_like(tensor, parameter)
                )

"""What a stage trains, and with which loss."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from ..errors import FiboError
from ..sampling.pipeline import Pipeline
from .adapters import Pairs, from_scratch, full_copy, lora_off, with_lora, with_modulation_updates
from .batches import Batch
from .config import TrainConfig
from .objectives import Alignment, Predictor, dpo_loss, flow_error, prior_error
from .optimizing import Optimization
from .parallel import rank_and_world_size, shard


class Trainer(Optimization):
    """The pipeline's own transformer is never changed."""

    config: TrainConfig

    def __init__(
        self,
        pipeline: Pipeline,
        config: TrainConfig,
        dino: Path | None = None,
        start: Pairs | None = None,
        progress: Callable[[int, int], object] = lambda *_: None,
    ) -> None:
        """The trained weights go to the device. Placing the frozen ones is left to the caller."""
        self.base, device = pipeline.transformer, pipeline.device
        generator = torch.Generator().manual_seed(config.seed)
        if config.trains_lora:
            self.network = with_lora(self.base, config, pipeline.dtype, generator, start or {}, progress)
        else:
            self.network = from_scratch(self.base, generator) if config.stage == "pretrain" else full_copy(self.base)
        self.recompute(config.gradient_checkpointing)
        self.alignment = None
        if config.repa_weight:
            if dino is None:
                raise FiboError("repa_weight needs a DINOv2 model: download dinov2-small and give it as repa_model.")
            self.alignment = Alignment(self.network, dino, device, generator)
        self.sharded = not config.trains_lora and rank_and_world_size()[1] > 1
        if self.sharded:
            shard(self.network, self.alignment.projector if self.alignment else None, device, pipeline.dtype)

        parameters = {name: p for name, p in self.network.named_parameters() if p.requires_grad}
        if self.alignment:
            parameters |= dict(self.alignment.projector.named_parameters("projector"))
        if not self.sharded:
            for parameter in parameters.values():
                parameter.data = parameter.data.to(device)
        super().__init__(parameters, config)

    def recompute(self, on: bool, keeping_products: int = 0) -> None:
        """Gradient checkpointing. The last so many blocks keep all of their products."""
        for index, block in enumerate(reversed(self.network.blocks)):
            block.recompute, block.keeps_products = on, index < keeping_products

    def _policy(self, batch: Batch) -> Predictor:
        if not batch.modulations:
            return self.network
        return partial(self.network, modulations=with_modulation_updates(self.network, batch.modulations, batch.sigmas))

    def _reference(self, batch: Batch) -> Predictor:
        def predict(*inputs: object) -> Tensor:
            with lora_off(self.network):
                return (self.network if self.config.trains_lora else self.base)(*inputs, modulations=batch.modulations)

        return predict

    def losses(self, batch: Batch, step: int | None = None) -> Tensor:
        """Without a step, only the stage's own loss, as for validation."""
        config = self.config
        if config.stage == "dpo":
            return dpo_loss(self._policy(batch), self._reference(batch), batch, config.beta, config.dynamic_beta)
        losses = flow_error(self._policy(batch), batch, batch.clean)
        if self.alignment and step is not None and step < config.repa_share * config.steps:
            return losses - config.repa_weight * self.alignment.similarity(batch)
        return losses

    def prior_losses(self, batch: Batch) -> Tensor:
        return self.config.prior_weight * prior_error(self._policy(batch), self._reference(batch), batch)

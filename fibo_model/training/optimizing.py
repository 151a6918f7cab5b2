"""Trained weights with their optimizer, and the state of both as tensors."""

import math

import torch
from torch import nn

from ..checkpoint.files import Tensors
from .config import LoopSettings
from .muon import Muon
from .parallel import average_gradients, full_tensor, placed_like

ADAM_EPSILON = 1e-15  # the paper's


class Optimization:
    def __init__(self, parameters: dict[str, nn.Parameter], config: LoopSettings) -> None:
        self.parameters, self.config = parameters, config
        kind = Muon if config.optimizer == "muon" else torch.optim.AdamW
        self.optimizer = kind(parameters.values(), eps=ADAM_EPSILON, weight_decay=config.weight_decay)

    def clip_gradients(self) -> float:
        """Average the gradients over the processes and clip them. Returns the norm that they had."""
        average_gradients([*self.parameters.values()])
        norm = torch.nn.utils.clip_grad_norm_(self.parameters.values(), self.config.clip_norm or math.inf)
        return float(full_tensor(norm))

    def update(self, step: int) -> None:
        self.optimizer.param_groups[0]["lr"] = self.config.learning_rate_at(step)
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
            if (parameter := self.parameters.get(name)) is None:  # a LoRA's layer that this run leaves as it is
                continue
            if kind == "weight":
                parameter.copy_(placed_like(tensor, parameter))
            else:
                self.optimizer.state[parameter][kind] = (
                    tensor.clone() if kind == "step" else placed_like(tensor, parameter)
                )

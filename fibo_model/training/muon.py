"""Muon (Keller Jordan, 2024), which trains small models from scratch in far fewer steps than AdamW.

torch.optim.Muon takes only matrices and orthogonalises in bfloat16, which most CPUs emulate very slowly.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
MOMENTUM = 0.95
ADAMW_RMS = 0.2  # updates get AdamW's typical size, so learning rates carry over (arXiv 2502.16982)


def orthogonalize(update: Tensor) -> Tensor:
    x = update.flatten(1)
    tall = x.shape[0] > x.shape[1]
    x = (x.T if tall else x) / (x.norm() + 1e-12)
    a, b, c = NEWTON_SCHULZ
    for _ in range(ITERATIONS):
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return (x.T if tall else x).reshape(update.shape) * (ADAMW_RMS * max(x.shape) ** 0.5)


class Muon(torch.optim.AdamW):
    """Muon for weights of two or more dimensions, AdamW for the rest."""

    def __init__(self, parameters: Iterable[Tensor], **settings: Any) -> None:
        super().__init__(parameters, foreach=True, **settings)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.ndim > 1 and weight.grad is not None:
                    momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                    momentum.lerp_(weight.grad, 1 - MOMENTUM)
                    update = orthogonalize(weight.grad.lerp(momentum, MOMENTUM))
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])
                    weight.grad = None  # AdamW skips it
        super().step()

"""The noise schedule, which depends on the image's size."""

import math
from typing import TypeVar

import torch
from torch import Tensor

from ..checkpoint.scheduler import SchedulerConfig
from ..errors import FiboError

Sigma = TypeVar("Sigma", float, Tensor)


def shift_for(tokens: int, config: SchedulerConfig | None = None) -> float:
    """μ for an image of so many tokens. FIBO's is 0.5 at 256 and 1.15 at 4096, and on the same line beyond."""
    config = config or SchedulerConfig()
    if not config.use_dynamic_shifting:
        return math.log(config.shift)
    rise, run = config.max_shift - config.base_shift, config.max_image_seq_len - config.base_image_seq_len
    shift = config.base_shift + rise * (tokens - config.base_image_seq_len) / run
    if config.time_shift_type == "exponential":
        return shift
    if shift <= 0:
        raise FiboError(f"The model's scheduler config gives a shift of {shift:.2g} at this size; it must be above 0.")
    return math.log(shift)


def shifted(sigma: Sigma, mu: float) -> Sigma:
    """Add μ to sigma's logit. Shifts add up, and 0 and 1 stay where they are."""
    return math.exp(mu) * sigma / (math.exp(mu) * sigma + (1 - sigma))


def sigmas_for(steps: int, tokens: int, config: SchedulerConfig) -> Tensor:
    """From 1 down to 0, shifted for an image of so many tokens."""
    return shifted(torch.arange(steps, -1, -1).double() / steps, shift_for(tokens, config)).float()

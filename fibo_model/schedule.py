"""Image sizes, and the noise schedule that follows from them."""

import math
from typing import TypeVar

import torch
from torch import Tensor

from .checkpoint.scheduler import SchedulerConfig
from .errors import FiboError
from .networks.vae import SCALE

Sigma = TypeVar("Sigma", float, Tensor)

TRAINED_SIZES = (
    (1024, 1024), (832, 1248), (896, 1152), (960, 1088), (1088, 960), (1152, 896),
    (1216, 832), (1280, 800), (1344, 768),
)  # fmt: skip
# Those, each also on its side, and 2:1.
BUCKETS = sorted({pair for w, h in (*TRAINED_SIZES, (1440, 720)) for pair in ((w, h), (h, w))})
MAX_SIDE = 4096
Size = tuple[int, int]


def on_grid(width: float, height: float) -> Size:
    return max(round(width / SCALE), 1) * SCALE, max(round(height / SCALE), 1) * SCALE


def bucket_for(aspect: float, size: int) -> Size:
    """The (width, height) nearest in shape, with an area of about size²."""
    width, height = min(BUCKETS, key=lambda pair: abs(math.log(pair[0] / pair[1] / aspect)))
    return on_grid(width * size / 1024, height * size / 1024)


def check_size(width: int, height: int) -> None:
    if any(side % SCALE or not SCALE <= side <= MAX_SIDE for side in (width, height)):
        raise FiboError(f"Width and height must be multiples of {SCALE}, up to {MAX_SIDE}; got {width}x{height}.")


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

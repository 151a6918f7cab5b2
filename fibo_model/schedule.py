"""Image sizes, and the noise schedule that follows from them."""

import math
from typing import TypeVar

from torch import Tensor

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


def shift_for(tokens: int) -> float:
    """μ: 0.5 at 256 image tokens, 1.15 at 4096, and on the same line beyond."""
    return 0.5 + (1.15 - 0.5) * (tokens - 256) / (4096 - 256)


def shifted(sigma: Sigma, mu: float) -> Sigma:
    """Add μ to sigma's logit. Shifts add up, and 0 and 1 stay where they are."""
    return math.exp(mu) * sigma / (math.exp(mu) * sigma + (1 - sigma))

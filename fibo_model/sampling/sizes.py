"""Image sizes: those that FIBO was trained at, and those that it can draw."""

import math

from ..errors import FiboError
from ..networks.vae import SCALE

TRAINED_SIZES = (
    (1024, 1024), (832, 1248), (896, 1152), (960, 1088), (1088, 960), (1152, 896),
    (1216, 832), (1280, 800), (1344, 768),
)  # fmt: skip
# Those, each also on its side, and 2:1.
BUCKETS = sorted({pair for w, h in (*TRAINED_SIZES, (1440, 720)) for pair in ((w, h), (h, w))})
# The sizes that Bria's pipeline edits at.
EDIT_SIZES = (
    (832, 1248), (880, 1184), (912, 1136), (1024, 1024), (1136, 912), (1184, 880), (1216, 848), (1248, 832),
    (1264, 816), (1296, 800), (1360, 768),
)  # fmt: skip
MAX_STRETCH = 0.11  # as a logarithm: half the widest gap between those shapes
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


def edit_size(original: Size, side: int = 1024) -> Size:
    """Of about side² pixels: the nearest of Bria's shapes, or the image's own where they would squeeze it."""
    aspect = original[0] / original[1]
    width, height = min(EDIT_SIZES, key=lambda size: abs(size[0] / size[1] - aspect))
    if abs(math.log(width / height / aspect)) <= MAX_STRETCH:
        return on_grid(width * side / 1024, height * side / 1024)
    root = min(side, MAX_SIDE / max(aspect, 1 / aspect) ** 0.5)
    return on_grid(root * aspect**0.5, root / aspect**0.5)

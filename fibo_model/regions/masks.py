"""Working with masks, which are [H, W]."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

from ..caption.boxes import Box
from ..caption.hold import Stroke
from ..errors import FiboError
from ..files.pixels import to_tensor


def frame_of(picture: Tensor) -> Box:
    return Box(0, 0, picture.shape[-1], picture.shape[-2])


def box_around(mask: Tensor) -> Box:
    """The mask must not be empty."""
    columns, rows = ((mask > 0).any(axis).nonzero()[:, 0].tolist() for axis in (0, 1))
    return Box(columns[0], rows[0], columns[-1] + 1 - columns[0], rows[-1] + 1 - rows[0])


def box_mask(box: Box, frame: Box) -> Tensor:
    mask = torch.zeros(frame.height, frame.width, dtype=torch.bool)
    mask[(box & frame).within(frame).slices] = True
    return mask


def blurred(values: Tensor, radius: int) -> Tensor:
    """The mean of a square around each pixel, with the edges continued. Its cost doesn't grow with the radius."""
    values = values.float()
    for axis in (-1, -2) if radius > 0 else ():
        size = values.shape[axis]
        places = torch.arange(-radius - 1, size + radius).clamp(0, size - 1)
        sums = values.index_select(axis, places).cumsum(axis, dtype=torch.float64)
        values = ((sums.narrow(axis, 2 * radius + 1, size) - sums.narrow(axis, 0, size)) / (2 * radius + 1)).float()
    return values


def grown(mask: Tensor, radius: int) -> Tensor:
    """A radius below 0 shrinks it."""
    return blurred(mask, radius) > 0 if radius >= 0 else ~grown(~mask, -radius)


def feathered(mask: Tensor, radius: int) -> Tensor:
    """Weights that rise from the mask's edge inwards, and are 0 outside it. A thin mask still reaches 1."""
    inside = mask > 0
    while radius and not grown(inside, -radius).any():
        radius //= 2
    return (2 * blurred(inside, radius) - 1).clamp(0, 1) * mask


def resized(values: Tensor, width: int, height: int, mode: str = "bicubic") -> Tensor:
    """[..., H, W]"""
    if values.shape[-2:] == (height, width):
        return values.float()
    planes = values.float().reshape(1, -1, *values.shape[-2:])
    return F.interpolate(planes, (height, width), mode=mode, antialias=True).view(*values.shape[:-2], height, width)


def thumbnail(values: Tensor, side: int = 512) -> Tensor:
    frame = frame_of(values)
    width, height = (max(round(length * min(side / frame.side, 1)), 1) for length in frame[2:])
    return resized(values, width, height, "bilinear")


def filled(mask: Tensor) -> Tensor:
    """With whatever lies between its parts, both across and down."""
    across, down = ((mask.cumsum(axis) > 0) & (mask.flip(axis).cumsum(axis).flip(axis) > 0) for axis in (1, 0))
    return across & down


def connected(mask: Tensor, seeds: Tensor) -> Tensor:
    """The parts of a small mask that touch a seed."""
    reached = mask & seeds
    while not torch.equal(wider := grown(reached, 1) & mask, reached):
        reached = wider
    return reached


def without_holes(mask: Tensor) -> Tensor:
    """Of a small mask."""
    border = F.pad(torch.zeros_like(mask[1:-1, 1:-1]), (1, 1, 1, 1), value=True) if min(mask.shape) > 2 else ~mask
    return ~connected(~mask, border)


def fitted(mask: Tensor, picture: Tensor) -> Tensor:
    (height, width), (rows, columns) = picture.shape[1:], mask.shape
    if abs(columns / rows * height / width - 1) > 0.02:
        raise FiboError(f"The mask is {columns}x{rows}, and its image {width}x{height}.")
    return resized(mask, width, height, "bilinear").clamp(0, 1)


def painted(mask: Tensor, strokes: Iterable[Stroke]) -> Tensor:
    height, width = mask.shape
    layer = Image.new("RGB", (width, height))  # red adds, and green erases
    draw = ImageDraw.Draw(layer)
    for stroke in strokes:
        points, radius = [(x * width, y * height) for x, y in stroke.points], stroke.radius * width
        color = (0, 255, 0) if stroke.erase else (255, 0, 0)
        draw.line(points, color, round(2 * radius))
        for x, y in points:
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), color)
    added, erased, _ = to_tensor(layer)
    return torch.maximum(mask, added) * (1 - erased)

"""Upscaling in tiles, detailing one item, and extending a picture. Each window gets a caption of its own."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise, product

import torch
import torch.nn.functional as F
from torch import Tensor

from ..caption import CaptionData
from ..caption.boxes import Box, Boxes, ItemPath
from ..caption.schema import format_path
from ..caption.windows import window_caption
from ..errors import FiboError
from .canvas import Canvas
from .masks import box_mask, frame_of, resized
from .painter import Painter
from .placing import area_of

Progress = Callable[[int, int], object]  # windows done, and in all
MAX_SIDE = 8192
STRENGTH = 0.25
OVERLAP = 1 / 8  # of a tile
GROUP = 8  # tiles whose captions are encoded together
NEW_SHARE = 1 / 3  # the most of a window that is new, when a picture is extended


def _checked(frame: Box) -> Box:
    if frame.side > MAX_SIDE:
        raise FiboError(f"The result would be {frame.width}x{frame.height}; the limit is {MAX_SIDE} pixels a side.")
    return frame


def _starts(length: int, tile: int) -> list[int]:
    """Evenly spread, and overlapping by at least OVERLAP."""
    count = max(math.ceil((length - tile * OVERLAP) / (tile * (1 - OVERLAP))), 1)
    return [round(index * (length - tile) / max(count - 1, 1)) for index in range(count)]


def _ramp(length: int, overlap: int) -> Tensor:
    return (torch.arange(1, length + 1) / (overlap + 1)).clamp(max=1)


def _with_detail(canvas: Canvas, caption: CaptionData, strength: float, coarseness: float) -> Tensor:
    """The canvas redrawn, but unchanged when seen `coarseness` times smaller. So the model can only add detail."""
    painter, pixels = canvas.painter, canvas.pixels
    drawn = painter.decode(painter.draw(canvas.latent, caption, None, strength))
    width, height = (max(round(side / coarseness), 1) for side in canvas.size)
    for _ in range(2):
        drawn = drawn + resized(resized(pixels - drawn, width, height), *canvas.size)
    return drawn


def scaled_frame(frame: Box, scale: float) -> Box:
    if not scale >= 1:
        raise FiboError(f"The scale must be 1 or more; got {scale}.")
    return _checked(frame.scaled(scale))


def _tiles(frame: Box, side: int) -> Iterator[tuple[Box, int, int]]:
    """Each with how far it overlaps the one to its left, and the one above."""
    width, height = min(side, frame.width), min(side, frame.height)
    lefts, tops = _starts(frame.width, width), _starts(frame.height, height)
    for (row, top), (column, left) in product(enumerate(tops), enumerate(lefts)):
        overlaps = column and lefts[column - 1] + width - left, row and tops[row - 1] + height - top
        yield Box(left, top, width, height), *overlaps


def _enlarged_part(picture: Tensor, frame: Box, tile: Box) -> Tensor:
    """One tile of the picture as it would be at the frame's size, without making the whole of that."""
    if frame == frame_of(picture):
        return picture[tile.slices]
    xs, ys = (
        (torch.arange(start, start + length) + 0.5) / side * 2 - 1
        for start, length, side in zip(tile, tile[2:], frame[2:])
    )
    grid = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)[None]
    return F.grid_sample(picture[None], grid, "bicubic", "border", align_corners=False)[0].clamp(0, 1)


def upscale(
    painter: Painter,
    picture: Tensor,
    caption: CaptionData,
    boxes: Boxes,
    scale: float,
    strength: float = STRENGTH,
    on_window: Progress = lambda *_: None,
) -> Tensor:
    """With a `scale` of 1, the picture is one that something else has enlarged."""
    frame = scaled_frame(frame_of(picture), scale)
    boxes = {path: box.scaled(scale) for path, box in boxes.items()}
    coarseness = max(scale, math.sqrt(frame.area) / painter.size, 2)
    result, tiles = torch.zeros(3, frame.height, frame.width), [*_tiles(frame, painter.size)]
    for first in range(0, len(tiles), GROUP):
        group = tiles[first : first + GROUP]
        captions = [window_caption(caption, boxes, frame, tile) or caption for tile, _, _ in group]
        with painter.reading(captions):
            for number, ((tile, left, above), own) in enumerate(zip(group, captions), first):
                on_window(number, len(tiles))
                own_noise = replace(painter, seed=(painter.seed + number) % 2**64)  # or its grain would repeat
                canvas = Canvas(own_noise, _enlarged_part(picture, frame, tile))
                drawn = canvas.back(
                    _with_detail(canvas, own, strength, coarseness * canvas.size[0] / canvas.window.width)
                )
                weight = _ramp(tile.height, above)[:, None] * _ramp(tile.width, left)
                result[tile.slices] = torch.lerp(result[tile.slices], drawn, weight)
    return result


def detail(
    painter: Painter, picture: Tensor, caption: CaptionData, boxes: Boxes, path: ItemPath, strength: float = STRENGTH
) -> Tensor:
    """One item, redrawn as large as the model draws. Only its box and a margin change."""
    if path not in boxes:
        raise FiboError(f"{format_path(path)} can't be found in the picture. Give its box.")
    frame, box = frame_of(picture), boxes[path]
    canvas = Canvas(painter, picture, box.square(area_of(box).side))
    drawn = _with_detail(canvas, window_caption(caption, boxes, frame, canvas.window), strength, painter.cell)
    return canvas.pasted(drawn, box_mask(box.padded(box.side / 8), frame))


def extended_frame(old: Box, aspect: float, position: float = 0.5) -> Box:
    """Around the picture, whose corner is at 0, 0. `position` puts the picture first at 0, and last at 1."""
    width, height = max(round(old.height * aspect), old.width), max(round(old.width / aspect), old.height)
    left, top = (round(new * min(max(position, 0), 1)) for new in (width - old.width, height - old.height))
    return _checked(Box(-left, -top, width, height))


def _strips(known: Box, frame: Box) -> Iterator[tuple[Box, Box]]:
    """Windows of the picture's own size that move outwards in equal steps, each with its new part."""
    for axis in (0, 1):
        before, side = known[axis] - frame[axis], known[2 + axis]
        for direction, length in ((-1, before), (1, frame[2 + axis] - side - before)):
            count = math.ceil(length / max(side * NEW_SHARE, 1))
            edges = [round(length * step / max(count, 1)) for step in range(count + 1)]
            for done, reached in pairwise(edges):
                window, strip = [*known], [*known]
                window[axis] += direction * reached
                strip[axis] += side + done if direction > 0 else -reached
                strip[2 + axis] = reached - done
                yield Box(*window), Box(*strip)


def extend(
    painter: Painter,
    picture: Tensor,
    caption: CaptionData,
    boxes: Boxes,
    frame: Box,
    on_window: Progress = lambda *_: None,
) -> Tensor:
    """The picture's own pixels stay as they are. `frame` is from `extended_frame`."""
    old = frame_of(picture)
    inner = old.within(frame)
    padding = inner.x, frame.width - inner.x - old.width, inner.y, frame.height - inner.y - old.height
    result = F.pad(picture[None], padding, "replicate")[0]
    steps = [*_strips(old, frame)]
    captions = [window_caption(caption, boxes, old, window) or caption for window, _ in steps]
    with painter.reading(captions[:GROUP]):
        for number, ((window, strip), own) in enumerate(zip(steps, captions)):
            on_window(number, len(steps))
            # A window of its own, so that the strips still to come are not taken for part of the picture.
            area = window.within(frame)
            canvas, new = Canvas(painter, result[area.slices]), strip.within(window)
            drawn = canvas.back(canvas.continued(own, box_mask(new, frame_of(canvas.picture))))
            result[strip.within(frame).slices] = drawn[new.slices]
    return result

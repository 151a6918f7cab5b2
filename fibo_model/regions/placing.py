"""Putting an item into a box. It is cut out with its shadow, from the picture or a new drawing, and scaled."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..caption import CaptionData
from ..caption.boxes import SPANS, Box, restated
from ..caption.windows import with_items
from ..errors import FiboError
from .canvas import Canvas
from .finding import Finder, shade_of
from .masks import blurred, box_around, box_mask, feathered, frame_of, resized
from .painter import Painter

SHADOW = 0.3  # how far it may reach, as a share of the item's side
MAX_STRETCH = 1.5  # beyond this, an item keeps nearer to its own proportions and doesn't fill the box


def area_of(box: Box) -> Box:
    """With room for a shadow."""
    return box.padded(SHADOW * box.side)


class Cutout(NamedTuple):
    layers: Tensor  # [5, H, W]: its colours, its opacity, and its shadow as a factor
    box: Box  # of the item itself, in the layers

    @classmethod
    def of(cls, finder: Finder, mask: Tensor) -> "Cutout":
        canvas, box = finder.canvas, box_around(mask)
        area = area_of(box) & canvas.part
        pixels, plate = canvas.picture[area.slices], canvas.back(finder.plate)[area.within(canvas.part).slices]
        inside, shade = mask[area.slices], shade_of(pixels, plate)
        is_shadow = ~inside & ((pixels - shade * plate).norm(dim=0) < 0.1)
        if is_shadow.any():  # most of the surroundings are not in it, however dark the plate has come out
            shade = (shade / shade[is_shadow].median()).clamp(max=1)
        softness = max(box.side // 24, 1)
        shade = 1 - blurred((1 - shade) * is_shadow, softness) / blurred(~inside, softness).clamp(min=0.1)
        reach = feathered(box_mask(area, area.padded(1)).float(), round(SHADOW * box.side / 2))[1:-1, 1:-1]
        layers = [blurred(inside, 1).mul(1.5).clamp(max=1), 1 - (1 - shade) * reach]
        return cls(torch.cat([pixels, torch.stack(layers)]), box.within(area))

    def onto(self, picture: Tensor, box: Box) -> Tensor:
        across, down = box.width / self.box.width, box.height / self.box.height
        across, down = min(across, down * MAX_STRETCH), min(down, across * MAX_STRETCH)
        height, width = self.layers.shape[1:]
        x, y = box.centre[0] - self.box.centre[0] * across, box.centre[1] - self.box.centre[1] * down
        target = Box(round(x), round(y), max(round(width * across), 1), max(round(height * down), 1))
        part = target & frame_of(picture)
        layers = resized(self.layers, *target[2:]).clamp(0, 1)[part.within(target).slices]
        result = picture.clone()
        result[part.slices] = torch.lerp(picture[part.slices] * layers[4], layers[:3], layers[3])
        return result


def drawn_cutout(painter: Painter, picture: Tensor, caption: CaptionData, name: str, item: Any, box: Box) -> Cutout:
    """The model draws an item best large and in the middle, so it gets a window that is centred on the box."""
    frame = frame_of(picture)
    window = box.square(min(box.side / SPANS["large"], max(frame.side, area_of(box).side)))
    alone = with_items(caption, [(name, restated(name, item, box, window) | {"relationship": None})])
    # The window is a picture of its own from here on, so that nothing is cut off at the real one's edge.
    stage = Canvas(painter, Canvas(painter, picture, window).pixels)
    room = frame_of(stage.picture).square(area_of(box).side * stage.size[0] / window.width)
    with painter.reading([alone, *Finder(stage, alone).captions([(name, 0)])[:1]]):
        drawn = stage.redrawn(alone, box_mask(room, frame_of(stage.picture)), has_margin=True)
        finder = Finder(Canvas(painter, drawn), alone)
        mask = finder.outline(*(box_mask(room.padded(-by), frame_of(drawn)) for by in (stage.cell / 2, room.side / 4)))
    if not mask.any():
        raise FiboError("Nothing was drawn in the box. Try another seed, or describe the item more fully.")
    return Cutout.of(finder, mask)

"""Finding an object or a text in a picture, from the model and the caption alone.

The model guesses the clean picture from a noised one, with and without the item in its caption. The item is where
mentioning it makes the guess truer. Its outline is where the picture differs from the guess without it, the plate.
"""

from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..caption import CaptionData
from ..caption.boxes import Box, Boxes, ItemPath, as_section, items_of, names_a_place
from ..caption.schema import PLACES
from ..caption.windows import setting_of, with_items
from ..errors import FiboError
from .canvas import Canvas
from .changes import LEVELS, SHARE, smoothed
from .masks import blurred, box_around, box_mask, connected, frame_of, grown, resized

AGREEMENT = 0.5  # the share of what an item changes in the guess that must bring it nearer to the picture
DARKEST_SHADOW = 0.55
MAX_ITEMS = 32


def shade_of(picture: Tensor, plate: Tensor) -> Tensor:
    """The shadow on the plate that comes nearest to the picture, as a factor."""
    return ((picture * plate).sum(0) / plate.square().sum(0).clamp(min=1e-6)).clamp(DARKEST_SHADOW, 1)


class Trial(NamedTuple):
    """What one caption explains of the picture, beyond the plate."""

    gain: Tensor  # by latent cell: how much nearer to the picture its guess is
    agreement: float  # gain over change: 1 if the change is all for the better
    completeness: float  # gain over what the plate missed there


class Finder:
    """Masks are those of the canvas's whole picture."""

    def __init__(self, canvas: Canvas, caption: CaptionData) -> None:
        self.canvas, self.caption, self.items = canvas, caption, dict(items_of(caption))

    def _alone(self, path: ItemPath, **changes: str) -> CaptionData:
        return with_items(self.caption, [(path[0], as_section(self.items[path]) | {"relationship": None} | changes)])

    def captions(self, paths: list[ItemPath]) -> list[CaptionData]:
        """Those that finding these items is likely to need."""
        return [self.empty, *map(self._alone, paths)] if paths else []

    @property
    def empty(self) -> CaptionData:
        return setting_of(self.caption) or {"short_description": "An empty background."}

    @cached_property
    def _without(self) -> Tensor:
        return self.canvas.painter.guess(self.canvas.latent, self.empty, LEVELS[-1])

    @cached_property
    def plate(self) -> Tensor:
        everywhere = torch.ones(self._without.shape[2:], dtype=torch.bool)
        return self.canvas.matched(self.canvas.painter.decode(self._without), everywhere)

    def _trial(self, caption: CaptionData, free: Tensor) -> Trial:
        latent, guess = self.canvas.latent, self.canvas.painter.guess(self.canvas.latent, caption, LEVELS[-1])
        pairs = (latent, self._without), (latent, guess), (guess, self._without)
        missed, still_missed, change = ((a - b)[0].square().sum(0) for a, b in pairs)
        affected = smoothed(change) > SHARE**2 * smoothed(change).max()
        gain = (missed - still_missed) * free
        total, changed, missing = (float(each[affected].sum()) for each in (gain, change, missed))
        return Trial(gain * affected, total / max(changed, 1e-9), total / max(missing, 1e-9))

    def outline(self, near: Tensor, core: Tensor) -> Tensor:
        """What differs from the plate, and from any shadow on it, inside the canvas's mask `near`.

        A part counts only if it differs strongly somewhere in `core`. Specks, stains and neighbours' edges don't.
        """
        pixels, plate = self.canvas.pixels, self.plate
        difference = (pixels - shade_of(pixels, plate) * plate).norm(dim=0) * near
        strong = (difference * core).flatten().topk(max(int(core.sum()) // 20, 1)).values.min()
        mask = blurred(difference > SHARE * strong, max(min(near.shape) // 256, 1)) > 0.5
        step = max(self.canvas.painter.cell // 4, 1)  # a coarser grid tells that quickly
        parts, seeds = (
            F.avg_pool2d(each[None].float(), step)[0] for each in (mask, core & (difference > (1 - SHARE) * strong))
        )
        kept = grown(connected(parts > 0.5, seeds > 0.5), 1)
        return self.canvas.mask_of(mask & (resized(kept, *self.canvas.size, "bilinear") > 0))

    def in_box(self, box: Box) -> Tensor:
        """The outline of what is known to be there, or else the box itself."""
        frame, margin = frame_of(self.canvas.picture), min(box[2:]) / 10
        near, core = (self.canvas.view(box_mask(box.padded(by), frame), "bilinear") > 0.5 for by in (margin, -margin))
        mask = self.outline(near, core)
        return mask if mask.any() else box_mask(box, frame)

    def find(self, path: ItemPath, taken: Tensor | None = None) -> Tensor:
        """Empty if it isn't found. Unless its own `location` leads to it, each of the nine places is tried."""
        canvas = self.canvas
        untaken = torch.ones(canvas.pixels.shape[1:]) if taken is None else 1 - canvas.view(taken, "bilinear")
        free = F.avg_pool2d(untaken[None], canvas.painter.cell)[0]
        trials = [self._trial(self._alone(path), free)]
        if trials[0].agreement < AGREEMENT or not names_a_place(self.items[path]):
            elsewhere = [self._alone(path, location=place) for place in PLACES]
            with canvas.painter.reading(elsewhere):
                trials += [self._trial(caption, free) for caption in elsewhere]
        best = max(trials, key=lambda trial: trial.completeness)
        if best.agreement <= 0:
            return canvas.mask_of(torch.zeros_like(free))
        gain = smoothed(best.gain).clamp(min=0).sqrt()
        cells = connected(gain > SHARE * gain.max(), peaks := gain > (1 - SHARE) * gain.max())
        near, core = (resized(each, *canvas.size, "bilinear") * untaken > 0.5 for each in (grown(cells, 1), peaks))
        return self.outline(near, core)

    def locate(self, path: ItemPath, known: Boxes) -> Tensor:
        return self.in_box(known[path]) if path in known else self.find(path)

    def find_all(self, known: Boxes) -> dict[ItemPath, Tensor]:
        """Those that are found, in the caption's order. One that says where it is has the first choice."""
        unknown = [path for path in self.items if path not in known]
        if len(unknown) > MAX_ITEMS:
            raise FiboError(f"The caption has {len(unknown)} objects and texts to find; the limit is {MAX_ITEMS}.")
        frame = frame_of(self.canvas.picture)
        masks, taken = {path: box_mask(box, frame) for path, box in known.items()}, box_mask(Box(0, 0, 0, 0), frame)
        for path, mask in masks.items():
            taken |= mask & (path[0] == "objects")
        with self.canvas.painter.reading(self.captions(unknown)):
            for path in sorted(unknown, key=lambda path: not names_a_place(self.items[path])):
                # Lettering lies on top of other things, so it may be where one of them is.
                masks[path] = self.find(path, taken if path[0] == "objects" else None)
                taken |= masks[path] & (path[0] == "objects")
        return {path: masks[path] for path in self.items if masks[path].any()}


def find_boxes(canvas: Canvas, caption: CaptionData, known: Boxes) -> Boxes:
    return {path: box_around(mask) for path, mask in Finder(canvas, caption).find_all(known).items()} | known

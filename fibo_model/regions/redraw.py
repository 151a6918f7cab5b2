"""Redraw: find the region that a change to the caption concerns, and draw only that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from ..caption import CaptionData
from ..caption.boxes import Box, Boxes, ItemPath, box_from_phrases
from ..caption.hold import Stroke
from ..caption.schema import format_path
from ..errors import FiboError
from .canvas import Canvas
from .changes import changed_cells
from .finding import Finder
from .masks import box_around, box_mask, filled, fitted, frame_of, grown, painted, thumbnail
from .painter import Painter
from .placing import SHADOW, Cutout, area_of, drawn_cutout
from .scope import Pair, Scope

KEEPS_LAYOUT = 0.85  # the noise level from which a whole picture is redrawn
TINT = torch.tensor([1.0, 0.3, 0.6])[:, None, None]


@dataclass(frozen=True)
class Wishes:
    """The artist's say."""

    mask: Tensor | None = None  # in place of the region that would be found
    grow: int = 0  # pixels
    strokes: Sequence[Stroke] = ()
    locks: Sequence[str] = ()
    strength: float = 1
    boxes: Boxes = field(default_factory=dict)  # where items of the new caption go
    placed: Boxes = field(default_factory=dict)  # the boxes that those of the old one were put in
    found: Boxes = field(default_factory=dict)  # and where others are known to be


class Move(NamedTuple):
    """An item that leaves a box or enters one. It is drawn anew unless it has a cutout."""

    pair: Pair
    old: Tensor | None  # its outline in the picture
    box: Box | None
    keeps_look: bool


class Region(NamedTuple):
    found: Tensor  # before the artist's corrections
    kept_out: Tensor
    mask: Tensor  # no pixel changes outside it
    remarks: list[str]

    def overlay(self, picture: Tensor, side: int = 512) -> Tensor:
        """A small picture with the region tinted, and the rest dimmed."""
        small, mask = thumbnail(picture, side), thumbnail(self.mask, side)
        return torch.lerp(small * 0.55, torch.lerp(small, TINT, 0.3), mask).clamp(0, 1)


class Result(NamedTuple):
    picture: Tensor
    region: Region
    placed: Boxes  # of the new caption's items


def _box_after(pair: Pair, wishes: Wishes, frame: Box) -> Box | None:
    """An item that was put in a box stays in it, until its phrases send it elsewhere."""
    if pair.new is None:
        return None
    if box := wishes.boxes.get((pair.name, pair.new)):
        return box
    if pair.old is None or not (box := wishes.placed.get((pair.name, pair.old))):
        return None
    was, now = (box_from_phrases(pair.name, item, frame) for item in (pair.before, pair.after))
    return box if was == now else (box if was.centre == now.centre else now).square(box.side * now.side / was.side)


class Redraw:
    """`picture` is [3, H, W]. Items with boxes are taken out, the rest is drawn, and they are put back."""

    def __init__(self, painter: Painter, picture: Tensor, scope: Scope, wishes: Wishes) -> None:
        self.painter, self.scope, self.wishes, self.frame = painter, scope, wishes, frame_of(picture)
        self.canvas = Canvas(painter, picture)
        self.finder, self.nothing = Finder(self.canvas, scope.before), box_mask(Box(0, 0, 0, 0), self.frame)
        self.boxes = {pair[:3]: _box_after(pair, wishes, self.frame) for pair in scope.pairs}
        self.boxed = [pair for pair in scope.pairs if self._moves(pair)]
        self.rest = scope.without(self.boxed)
        self.locked = [pair for pair in scope.locked(wishes.locks) if pair not in self.boxed]
        self.is_whole = wishes.mask is None and bool(scope.look or scope.is_another_picture)
        self.searches = wishes.mask is None and not self.is_whole and not self.rest.is_empty
        self.widespread = bool(self.rest.changed_in("background_setting"))

    def _placed(self, pair: Pair) -> Box | None:
        return None if pair.old is None else self.wishes.placed.get((pair.name, pair.old))

    def _moves(self, pair: Pair) -> bool:
        old, new = self._placed(pair), self.boxes[pair[:3]]
        return bool(old or new) and (old != new or pair.looks_different or bool(self.scope.look))

    def _outline(self, pair: Pair) -> Tensor:
        return self.finder.locate((pair.name, pair.old or 0), self.wishes.found | self.wishes.placed)

    def _kept_out(self) -> Tensor:
        """Locked items, and those in boxes, which the model would draw where their phrases say."""
        in_boxes = [pair for pair in self.scope.pairs if self._placed(pair) and pair not in self.boxed]
        mask = self.nothing
        for pair in self.locked + [pair for pair in in_boxes if self.wishes.mask is None and not self.wishes.strokes]:
            if not (outline := self._outline(pair)).any():
                raise FiboError(
                    f"{format_path((pair.name, pair.new or 0))} is locked, but can't be found in the picture, so it "
                    "can't be kept out of the region. Unlock it, and paint the region yourself."
                )
            mask = mask | grown(filled(outline), round(self.canvas.cell / 4))
        return mask

    def _move(self, pair: Pair) -> Move:
        old = None if pair.old is None else self._outline(pair)
        old = old if old is not None and old.any() else None
        keeps_look = old is not None and not pair.looks_different and not self.scope.look
        return Move(pair, old, self.boxes[pair[:3]], keeps_look)

    def _rest_region(self) -> tuple[Tensor, list[str]]:
        if self.wishes.mask is not None:
            return fitted(self.wishes.mask, self.canvas.picture), []
        if self.searches:
            afters = [self.rest.after, *self.rest.one_at_a_time()]
            return self.canvas.mask_of(changed_cells(self.canvas, self.rest.before, afters, self.widespread)), []
        if self.scope.is_another_picture:
            return ~self.nothing, ["The new caption has nothing of the old one, so the whole picture is drawn anew."]
        if self.is_whole:
            paths = ", ".join(map(format_path, self.scope.look[:3]))
            return ~self.nothing, [f"{paths} concerns everything, so the whole picture is redrawn over its old layout."]
        return self.nothing, []

    def _corrected(self, mask: Tensor, adding: bool = True) -> Tensor:
        mask = grown(mask > 0, self.wishes.grow) if self.wishes.grow and adding else mask
        strokes = [stroke for stroke in self.wishes.strokes if adding or stroke.erase]
        return painted(mask.float(), strokes) if strokes else mask.float()

    def _captions(self) -> list[CaptionData]:
        """Those that are known to be needed."""
        looked_for: list[ItemPath] = [(p.name, p.old) for p in self.locked + self.boxed if p.old is not None]
        searched = [self.rest.before, *self.rest.one_at_a_time()] if self.searches else []
        return [each for each in (self.rest.after, *searched, *self.finder.captions(looked_for)) if each]

    def _erased(self, area: Tensor) -> Canvas:
        """Neighbours that reach into the area stay."""
        if not area.any():
            return self.canvas
        known, bounds = self.wishes.found | self.wishes.placed, box_around(area)
        for pair in self.scope.pairs:
            if pair.old is not None and pair not in self.boxed:
                box = known.get((pair.name, pair.old)) or area_of(box_from_phrases(pair.name, pair.before, self.frame))
                area = area & ~grown(self._outline(pair), 1) if (box & bounds).area else area
        erased = self.canvas.continued(self.finder.empty, area)
        return Canvas(self.painter, self.canvas.pasted(erased, area))

    def run(self, show: Callable[[Region], object] = lambda _: None, preview: bool = False) -> Result:
        """`show` gets the region before the drawing starts. A `preview` draws nothing."""
        wishes, picture = self.wishes, self.canvas.picture
        placed = {(p.name, p.new): box for p in self.scope.pairs if (box := self.boxes[p[:3]]) and p.new is not None}
        if self.scope.is_empty and wishes.mask is None and not wishes.strokes and not self.boxed:
            remark = "The captions are the same, so nothing is redrawn."
            show(region := Region(self.nothing, self.nothing, self.nothing.float(), [remark]))
            return Result(picture, region, placed)
        with self.painter.reading(self._captions()):
            (found, remarks), kept_out = self._rest_region(), self._kept_out()
            moves, left, entered = [*map(self._move, self.boxed)], self.nothing, self.nothing
            for move in moves:
                if move.old is not None:
                    left = left | grown(filled(move.old), round(SHADOW * box_around(move.old).side))
                if move.box:
                    entered = entered | box_mask(area_of(move.box), self.frame)
            rest = self._corrected(found) * ~kept_out
            mask = torch.maximum(rest, self._corrected(left | entered, adding=False) * ~kept_out)
            share = float((mask > 0).float().mean())
            remarks.append(f"The region is {max(share, 0.01):.0%} of the picture." if share else "The region is empty.")
            show(region := Region(torch.maximum(found.float(), (left | entered).float()), kept_out, mask, remarks))
            if preview or not share:
                return Result(picture, region, placed)
            result = self._draw(moves, left, rest)
        return Result(torch.where(mask > 0, result, picture), region, placed)

    def _draw(self, moves: list[Move], left: Tensor, rest: Tensor) -> Tensor:
        canvas = self._erased(left)
        result = canvas.picture
        if rest.any():
            strength = self.wishes.strength * (
                KEEPS_LAYOUT if self.is_whole and not self.scope.is_another_picture else 1
            )
            has_margin = self.searches and not self.widespread and self.wishes.grow >= 0 and not self.wishes.strokes
            result = canvas.redrawn(self.rest.after or self.scope.after, rest, strength, has_margin)
        for pair, old, box, keeps_look in moves:
            if box and old is not None and keeps_look:
                result = Cutout.of(self.finder, old).onto(result, box)
            elif box:
                result = drawn_cutout(self.painter, result, self.scope.after, pair.name, pair.after, box).onto(
                    result, box
                )
        return result

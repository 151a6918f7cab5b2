"""Boxes in a picture, and the phrases for them. A box is never part of the text that the encoder reads."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import FiboError
from .paths import list_in, parse_path, split_setting
from .schema import LISTS, PLACES, CaptionData, format_path

ItemPath = tuple[str, int]  # ("objects", 1)
SIZE_KEYS = {"objects": "relative_size", "text_render": "size"}
# An item's longer side as a share of the frame's, as on the editor's stage.
SPANS = {"very small": 0.12, "small": 0.17, "medium": 0.23, "large": 0.31, "very large": 0.42}
_SIDES = (("left", "right"), ("top|upper|above|overhead", "bottom|lower|below"))


class Box(NamedTuple):
    """In pixels."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def centred(cls, x: float, y: float, width: float, height: float) -> "Box":
        return cls(round(x - width / 2), round(y - height / 2), max(round(width), 1), max(round(height), 1))

    @classmethod
    def from_shares(cls, shares: Sequence[float], frame: "Box") -> "Box":
        x, y, width, height = (share * side for share, side in zip(shares, frame[2:] * 2))
        return cls(round(x), round(y), max(round(width), 1), max(round(height), 1))

    def shares(self, frame: "Box") -> list[float]:
        return [round(value / side, 5) for value, side in zip(self.within(frame), frame[2:] * 2)]

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def side(self) -> int:
        return max(self.width, self.height)

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def slices(self) -> tuple[Any, slice, slice]:
        return ..., slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def __and__(self, other: "Box") -> "Box":
        x, y = max(self.x, other.x), max(self.y, other.y)
        right = min(self.x + self.width, other.x + other.width)
        bottom = min(self.y + self.height, other.y + other.height)
        return Box(x, y, max(right - x, 0), max(bottom - y, 0))

    def iou(self, other: "Box") -> float:
        return (self & other).area / max(self.area + other.area - (self & other).area, 1)

    def within(self, frame: "Box") -> "Box":
        """Measured from the frame's corner."""
        return self._replace(x=self.x - frame.x, y=self.y - frame.y)

    def padded(self, margin: float) -> "Box":
        margin = round(margin)
        return Box(self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin)

    def scaled(self, factor: float) -> "Box":
        return Box(*(round(value * factor) for value in self))

    def square(self, side: float) -> "Box":
        return self.centred(*self.centre, side, side)


Boxes = dict[ItemPath, Box]


def items_of(caption: CaptionData) -> Iterator[tuple[ItemPath, Any]]:
    return (((name, index), item) for name in LISTS for index, item in enumerate(list_in(caption, name)))


def item_path(caption: CaptionData, text: str) -> ItemPath:
    paths = [path for path, _ in items_of(caption)]
    if (path := parse_path(text)) not in paths:
        listed = ", ".join(map(format_path, paths[:12])) or "none"
        raise FiboError(f"{text.strip()[:60]} is not one of the caption's objects or texts, which are: {listed}.")
    return str(path[0]), int(path[1])


def read_box(text: str) -> Box:
    if not (match := re.fullmatch(r"\s*(-?\d{1,6})\s*,\s*(-?\d{1,6})\s*,\s*(\d{1,6})\s*,\s*(\d{1,6})\s*", text)):
        raise FiboError(f"{text[:60]!r} is not a box of the form X,Y,W,H in pixels.")
    return Box(*map(int, match.groups()))


def checked(box: Box, frame: Box, name: str) -> Box:
    if not (box & frame).area or box.side > 2 * frame.side:
        raise FiboError(
            f"The box of {name}, {','.join(map(str, box))}, is not in the {frame.width}x{frame.height} picture."
        )
    return box


def read_boxes(settings: list[str], caption: CaptionData, frame: Box) -> Boxes:
    """From `objects[1]=40,60,80,80`."""
    pairs = map(split_setting, settings)
    return {item_path(caption, path): checked(read_box(value), frame, path) for path, value in pairs}


def boxes_from_shares(shares: Mapping[str, Sequence[float]], caption: CaptionData, frame: Box) -> Boxes:
    return {
        item_path(caption, path): checked(Box.from_shares(each, frame), frame, path) for path, each in shares.items()
    }


def as_shares(boxes: Boxes, frame: Box) -> dict[str, list[float]]:
    return {format_path(path): box.shares(frame) for path, box in boxes.items()}


def read_aspect(text: str) -> float:
    """From 16:9, 16x9, 16/9 or 1.78."""
    match = re.fullmatch(r"\s*(\d{1,5}(?:\.\d+)?)\s*(?:[:xX×/]\s*(\d{1,5}(?:\.\d+)?)\s*)?", text)
    if not match or not float(match[1]) or not float(match[2] or 1):
        raise FiboError(f"{text[:40]!r} is not an aspect ratio such as 16:9.")
    return float(match[1]) / float(match[2] or 1)


def _has(text: Any, words: str) -> bool:
    return re.search(rf"\b(?:{words})\b", str(text), re.IGNORECASE) is not None


def as_section(item: Any) -> dict[str, Any]:
    return item if isinstance(item, dict) else {"description": item}


def read_place(phrase: Any) -> tuple[int | None, int | None]:
    """A column and a row of the 3×3 grid. Each is None if the phrase says nothing of it."""
    middle = 1 if _has(phrase, r"cent(?:er|re)\w*|central|middle") else None
    sides = ((_has(phrase, low), _has(phrase, high)) for low, high in _SIDES)
    column, row = (1 + high - low if low or high else middle for low, high in sides)
    return column, row


def names_a_place(item: Any) -> bool:
    return read_place(as_section(item).get("location")) != (None, None)


def box_from_phrases(name: str, item: Any, frame: Box) -> Box:
    """A rough guess, for an item that nobody has looked for."""
    place, size = (as_section(item).get(key) for key in ("location", SIZE_KEYS[name]))
    column, row = (1 if each is None else each for each in read_place(place))
    step = _has(size, "large|big|huge|dominant|fills") - _has(size, "small|tiny|little")
    span = [*SPANS.values()][2 + step * (1 + _has(size, "very|extremely|tiny|huge|dominant|fills"))]
    side = span * math.sqrt(frame.area)
    x, y = frame.x + (column + 0.5) * frame.width / 3, frame.y + (row + 0.5) * frame.height / 3
    return Box.centred(x, y, side, side / (3 if name == "text_render" else 1))


def restated(name: str, item: Any, box: Box, frame: Box) -> dict[str, Any]:
    """The item with the location and the size that its box has in this frame. A word for its depth is kept."""
    column, row = (min(max(int(3 * at / side), 0), 2) for at, side in zip(box.within(frame).centre, frame[2:]))
    depth = re.search(r"\b(?:fore|mid-?|back)ground\b", str(as_section(item).get("location")), re.IGNORECASE)
    size = min(SPANS, key=lambda phrase: abs(SPANS[phrase] - box.side / math.sqrt(frame.area)))
    place = PLACES[3 * row + column] + (f" {depth[0].lower()}" if depth else "")
    return as_section(item) | {"location": place, SIZE_KEYS[name]: size}


def with_boxes_stated(caption: CaptionData, boxes: Boxes, frame: Box) -> CaptionData:
    """Only a phrase whose meaning its box contradicts is rewritten."""
    result = caption | {name: [*list_in(caption, name)] for name, _ in boxes}
    for (name, index), box in boxes.items():
        item = as_section(result[name][index])
        said = restated(name, item, box_from_phrases(name, item, frame), frame)
        new = {key: value for key, value in restated(name, item, box, frame).items() if value != said[key]}
        result[name][index] = said | item | new
    return result


def assigned(caption: CaptionData, labelled: list[tuple[str, Box]], frame: Box) -> list[ItemPath | None]:
    """The item that each box is of. A label is a path, a detector's word for the thing, or empty.

    A box without a path goes to the item that has its label's words, and then to the one that is said to be nearest.
    """
    items = dict(items_of(caption))

    def fit(pair: tuple[int, ItemPath]) -> tuple[bool, bool, float]:
        (label, box), path = labelled[pair[0]], pair[1]
        named = bool(label) and _has([*as_section(items[path]).values()][:1], re.escape(label))
        return (
            label == format_path(path),
            named,
            -math.dist(box.centre, box_from_phrases(path[0], items[path], frame).centre),
        )

    result: list[ItemPath | None] = [None] * len(labelled)
    for index, path in sorted(((i, path) for i in range(len(labelled)) for path in items), key=fit, reverse=True):
        if result[index] is None and path not in result:
            result[index] = path
    return result

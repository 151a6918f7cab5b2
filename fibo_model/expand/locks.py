"""Putting locked values back after a Refine. A lock follows its object, wherever the model has moved it in the list."""

import re
from itertools import product
from typing import Any

from PIL.ImageColor import colormap

from ..caption import CaptionData
from ..caption.alignment import overlap, word_counts
from ..caption.paths import list_in, value_at, with_value
from ..caption.schema import LISTS, AttributePath
from .request import Request

# Words that don't say what a thing is.
COMMON = {
    "a",
    "an",
    "the",
    "and",
    "of",
    "in",
    "on",
    "with",
    "is",
    "it",
    "its",
    "that",
    "very",
    "small",
    "large",
    *colormap,
}
MIN_OVERLAP = 0.3  # of the words that do, for two items to be the same thing
PLACEMENT = ("location", "relative_size", "relationship", "orientation")  # which also suit a thing that replaces it


def is_item_lock(path: AttributePath) -> bool:
    return path[0] in LISTS and len(path) > 1 and isinstance(path[1], int)


def _naming_words(name: str, item: Any) -> str:
    texts = [item.get(key, "") for key in LISTS[name]] if isinstance(item, dict) else [item]
    words = re.findall(r"\w+", " ".join(map(str, texts)).casefold())
    return " ".join([word for word in words if word not in COMMON] or words)


def _matches(name: str, old: list[Any], new: list[Any]) -> dict[int, int]:
    """The new position of each old item that is still there. The most alike are paired first."""
    old_names, new_names = ([word_counts(_naming_words(name, item)) for item in items] for items in (old, new))
    old_words, new_words = [*map(word_counts, old)], [*map(word_counts, new)]
    candidates = []
    for i, j in product(range(len(old)), range(len(new))):
        if (named := overlap(old_names[i], new_names[j])) >= MIN_OVERLAP or old[i] == new[j]:
            candidates.append((named + overlap(old_words[i], new_words[j]), -abs(i - j), i, j))
    found: dict[int, int] = {}
    for *_, i, j in sorted(candidates, reverse=True):
        if i not in found and j not in found.values():
            found[i] = j
    return found


def _passes_to_replacement(name: str, fields: list[AttributePath], old: Any, new: Any) -> bool:
    """Whether these locks apply to another thing in the item's place. A ring must not get a square's shape."""
    if () in fields:  # the whole item, which then takes its place back
        return value_at(old, ("location",)) == value_at(new, ("location",))
    return name == "text_render" or all(field[0] in PLACEMENT for field in fields)


def _with_item_locks(name: str, old: list[Any], new: list[Any], locks: dict[int, list[AttributePath]]) -> list[Any]:
    """`locks` has the locked fields of each old position. A locked item that is gone comes back after its neighbour."""
    positions, new = _matches(name, old, new), [*new]
    for index, fields in locks.items():
        replaced = index not in positions and len(old) == len(new) and index not in positions.values()
        if replaced and _passes_to_replacement(name, fields, old[index], new[index]):
            positions[index] = index
        for field in fields if index in positions else ():
            new[positions[index]] = with_value(new[positions[index]], field, value_at(old[index], field))
    for index in sorted(locks.keys() - positions.keys()):
        place = max((position + 1 for earlier, position in positions.items() if earlier < index), default=0)
        new.insert(place, old[index])
        positions = {i: position + (position >= place) for i, position in positions.items()} | {index: place}
    return new


def with_locks(caption: CaptionData, request: Request) -> CaptionData:
    for name in LISTS:
        old, locks = list_in(request.caption, name), dict[int, list[AttributePath]]()
        for path in request.locked:
            if path[0] == name and is_item_lock(path) and int(path[1]) < len(old):
                locks.setdefault(int(path[1]), []).append(path[2:])
        if locks:
            caption = caption | {name: _with_item_locks(name, old, list_in(caption, name), locks)}
    for path, value in request.locked.items():
        if not is_item_lock(path) or value_at(request.caption, path[:2]) is None:
            caption = with_value(caption, path, value)
    return caption

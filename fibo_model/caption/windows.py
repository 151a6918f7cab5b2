"""A caption for a window of its picture: what lies outside is dropped, and what is left is restated."""

import re
from typing import Any

from .boxes import Box, Boxes, box_from_phrases, items_of, restated
from .schema import LISTS, CaptionData
from .wire import tidy

SLIVER = 0.04  # an item doesn't count if what shows is under this share of both itself and the window
WHOLE = 0.9  # the share of an item from which it counts as whole
# These speak of the items, or of how they are arranged in the frame.
OF_THE_WHOLE = (("context",), ("aesthetics", "composition"), ("photographic_characteristics", "focus"))


def setting_of(caption: CaptionData) -> CaptionData:
    """Its background, light, camera and style, with nothing in it."""
    result = {key: value for key, value in caption.items() if key not in (*LISTS, "short_description")}
    for key, *inner in OF_THE_WHOLE:
        section = result.get(key)
        result[key] = section | dict.fromkeys(inner) if inner and isinstance(section, dict) else None
    return tidy(result)


def _first_sentence(text: Any) -> str:
    return re.split(r"(?<=[.!?])\s", str(text).strip())[0].rstrip(".!?") + "."


def with_items(caption: CaptionData, items: list[tuple[str, dict[str, Any]]]) -> CaptionData:
    """The caption's setting with these items in it, and a summary of them."""
    lists = {name: [item for kind, item in items if kind == name] for name in LISTS}
    subjects = [item["description"] for item in lists["objects"] if item.get("description")]
    summary = " ".join(map(_first_sentence, subjects))
    return tidy(setting_of(caption) | lists | {"short_description": summary})


def window_caption(caption: CaptionData, boxes: Boxes, frame: Box, window: Box) -> CaptionData:
    """`frame` is the picture. The window may reach beyond it. An item without a box is where its phrases say."""
    kept, intact = [], True
    for path, item in items_of(caption := tidy(caption)):
        box = boxes.get(path) or box_from_phrases(path[0], item, frame)
        visible = box & window
        is_whole = visible.area >= WHOLE * box.area
        intact &= is_whole
        # Lettering that is cut would be written out again in full.
        if is_whole or (path[0] == "objects" and visible.area >= SLIVER * min(box.area, window.area)):
            new = restated(path[0], item, visible, window)
            cut = {"number_of_objects": None, "relationship": "Only part of it is in the frame, cut off by the edge."}
            kept.append((path[0], new if is_whole else new | cut, is_whole))
    if intact and (frame & window).area >= WHOLE * frame.area:
        return tidy(caption | {name: [item for kind, item, _ in kept if kind == name] for name in LISTS})
    alone = {} if intact else {"relationship": None}  # it may name an item that was dropped
    return with_items(caption, [(name, item | alone if is_whole else item) for name, item, is_whole in kept])

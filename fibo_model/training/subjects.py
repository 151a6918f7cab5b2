"""What a trigger does to a caption. A LoRA learns what the caption leaves unsaid, and ties it to the trigger."""

import json
import re
from functools import lru_cache
from random import Random
from typing import Any

from ..caption import CaptionData, tidy, to_wire
from ..caption.boxes import as_section
from ..caption.library import IDENTITY
from ..caption.limits import leaves
from ..caption.paths import list_in, with_value
from ..errors import FiboError

PLACEHOLDER = re.compile(r"\[trigger\]", re.IGNORECASE)
OF_A_PERSON = ("gender", "skin_tone_and_texture", "clothing", "expression")
KEPT_SHARES = (0.6, 0.3, 0.0)  # of a caption's fields. So each has three short forms, which can be encoded ahead
LIBRARY_KINDS = {"character": "Character", "product": "Product", "style": "Style"}


def _words(trigger: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(trigger)}(?!\w)", re.IGNORECASE)


def _texts(caption: Any) -> list[tuple[Any, str]]:
    return [(path, value) for path, value in leaves(caption) if isinstance(value, str)]


def with_trigger(caption: CaptionData, field: str, trigger: str) -> CaptionData:
    """In place of each placeholder, and at the start of `field` unless it has those very words."""
    for path, text in _texts(caption):
        if PLACEHOLDER.search(text):
            if not trigger:
                raise FiboError("Its caption has [trigger], but no trigger is set.")
            caption = with_value(caption, path, trigger.join(PLACEHOLDER.split(text)))
    summary = str(caption.get(field) or "")
    if not trigger or _words(trigger).search(summary):
        return caption
    return caption | {field: f"{trigger}, {summary}" if summary else trigger}


def without_trigger(caption: CaptionData, trigger: str) -> CaptionData:
    mention = re.compile(rf"(?:{PLACEHOLDER.pattern}|{_words(trigger).pattern}),? ?", re.IGNORECASE)
    for path, text in _texts(caption):
        caption = with_value(caption, path, mention.sub("", text).strip())
    return tidy(caption)


def in_place_of_trigger(caption: CaptionData, trigger: str, words: str) -> CaptionData:
    for path, text in _texts(caption):
        caption = with_value(caption, path, _words(trigger).sub(lambda _: words, text))
    return caption


def _subject_index(objects: list[dict[str, Any]], subject: str, trigger: str) -> int:
    """The object that names the trigger; or else the first person for a character, and the first thing otherwise."""

    def rank(index: int) -> tuple[bool, bool]:
        texts = [text for key, text in objects[index].items() if key in IDENTITY and isinstance(text, str)]
        is_named = any(PLACEHOLDER.search(text) or _words(trigger).search(text) for text in texts)
        return is_named, any(key in objects[index] for key in OF_A_PERSON) == (subject == "character")

    return max(range(len(objects)), key=rank)


def _first_sentence(text: Any) -> str:
    return re.split(r"(?<=[.!?])\s", str(text or "").strip())[0].rstrip(".!?")


def as_entry(subject: str, trigger: str) -> CaptionData:
    """The fields that stand for the subject, in the dataset and in its library entry."""
    if subject == "style":
        return {"style_medium": trigger, "artistic_style": trigger}
    return {"objects": [{"description": trigger, "shape_and_color": trigger}]}


def with_subject(caption: CaptionData, subject: str, trigger: str) -> CaptionData:
    """The fields that describe the subject give way to the trigger. A character's clothes stay, so they can change."""
    objects = [*map(as_section, list_in(caption, "objects"))]
    if subject == "style":
        return tidy(with_value(caption, ("aesthetics", "color_scheme"), None) | as_entry(subject, trigger))
    if subject == "none" or not objects:
        return caption
    own = objects[index := _subject_index(objects, subject, trigger)]
    shot = {key: value for key, value in own.items() if key not in IDENTITY or key == "clothing"}
    objects[index] = shot | as_entry(subject, trigger)["objects"][0]
    # The summary describes the subject too, in words that can't be told from the rest. It is put together anew.
    parts = [own.get("action"), *(each.get("description") for each in objects if each is not objects[index])]
    summary = [trigger, *map(_first_sentence, [*parts, caption.get("background_setting")])]
    return caption | {"objects": objects, "short_description": ", ".join(filter(None, summary)) + "."}


@lru_cache(maxsize=4096)
def shortened(wire: str, share: float, trigger: str) -> str:
    """With about that share of its fields; with 0, only its summary. What names the trigger or an item stays."""
    caption, rng = json.loads(wire), Random(f"{share} {wire}")
    for path, value in list(leaves(caption)):
        is_summary = path[0] in ("short_description", "edit_instruction") or str(path[-1]).endswith("_score")
        names = path[-1] in ("description", "text") or (trigger and _words(trigger).search(str(value)))
        if not is_summary and not (share and names) and rng.random() >= share:
            caption = with_value(caption, path, None)
    return to_wire(caption) if tidy(caption) else wire

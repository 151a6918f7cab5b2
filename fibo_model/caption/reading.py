"""The one reader: from what people paste or save to a caption."""

import json
import re
from typing import Any

from ..errors import FiboError
from .json_text import BLANK, is_prose, read_json_value, without_fence
from .limits import check_characters, leaves
from .schema import THRESHOLDS, Caption, CaptionData, Section, level_of, slots

_NUMERIC_SCORES = {"pickascore": "preference_score", "aesthetic_score": "aesthetic_score"}


def read_caption(text: str, prose_field: str = "short_description") -> CaptionData:
    """A caption as it was written, out of any wrapping. Prose becomes `prose_field`."""
    check_characters(text, "The caption")
    if is_prose(text):
        return prose_caption(without_fence(text), prose_field)
    return scores_as_levels(_unwrap(read_json_value(text)))


def prose_caption(text: str, field: str) -> CaptionData:
    prose = "\n".join(line.rstrip() for line in text.strip(BLANK).splitlines())
    return {field: prose} if prose else {}


def is_foreign(caption: CaptionData) -> bool:
    """Whether it has content, and none of it in FIBO's fields. Quality scores are no content."""
    used = {path[0] for path, value in leaves(caption) if value not in (None, "") and path[-1] not in THRESHOLDS}
    return bool(used) and used.isdisjoint(Caption.model_fields)


def require_fields(caption: CaptionData) -> CaptionData:
    if is_foreign(caption):
        has_nodes = "nodes" in caption or any(path[-1] == "class_type" for path, _ in leaves(caption))
        kind = "is a ComfyUI workflow, not a caption" if has_nodes else "has none of FIBO's fields"
        raise FiboError(
            f"This JSON {kind}. To turn an idea or another model's prompt into a caption, give it to FIBO Generate "
            "(fibo expand)."
        )
    return caption


def _plain(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()


def with_our_keys(value: Any, section: type[Section] | None = Caption) -> Any:
    """`Lighting`, `shortDescription` and `Style Medium` are our keys, unless the exact one has a value too."""
    if section and isinstance(value, list):
        return [with_our_keys(item, section) for item in value]
    if not section or not isinstance(value, dict):
        return value
    known, result = slots(section), dict(value)
    spellings = {_plain(key): key for key in known}
    for key in value:
        ours = spellings.get(_plain(key), key)
        if ours != key and result.get(ours) in (None, "", [], {}):
            result[ours] = result.pop(key)
    return {key: with_our_keys(item, known[key].section) if key in known else item for key, item in result.items()}


def _unwrap(value: Any) -> CaptionData:
    """Peel off JSON encoded again, an API's reply, Fibo 2.0's wrapper, and a list of one."""
    if isinstance(value, str) and not is_prose(value):
        return _unwrap(read_json_value(value))
    if isinstance(value, list) and len(value) == 1:
        return _unwrap(value[0])
    if not isinstance(value, dict):
        found = f"a list of {len(value)} items" if isinstance(value, list) else json.dumps(value)[:40]
        raise FiboError(f"A caption is one JSON object in braces, but this is {found}.")
    value = with_our_keys(value)
    fields = value.keys() & Caption.model_fields.keys()
    if "structured_caption" in value and fields <= {"edit_instruction"}:
        inner = value.pop("structured_caption") or {}
        caption = read_caption(inner) if isinstance(inner, str) else _unwrap(inner)
        return caption | {key: item for key, item in value.items() if item not in (None, "")}
    for holder in () if fields else (value, value.get("result")):
        if isinstance(holder, dict) and "structured_prompt" in holder:
            return _unwrap(holder["structured_prompt"])
    return value


def scores_as_levels(caption: CaptionData) -> CaptionData:
    """Datasets give the two scores as numbers at the top level; the model knows them as levels in `aesthetics`."""
    aesthetics = caption.get("aesthetics") or {}
    if not isinstance(aesthetics, dict):
        return caption
    for key, score in _NUMERIC_SCORES.items():
        if _is_number(caption.get(key)):
            aesthetics[score] = caption.pop(key)
    aesthetics |= {s: level_of(s, aesthetics[s]) for s in THRESHOLDS if _is_number(aesthetics.get(s))}
    return caption | {"aesthetics": aesthetics} if aesthetics else caption


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and value == value

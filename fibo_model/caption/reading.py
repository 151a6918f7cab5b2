"""The one reader: from what people paste or save to a caption."""

import json
import re
from collections import Counter
from typing import Any

from ..errors import FiboError
from .limits import MAX_DEPTH, MAX_ITEMS, MAX_VALUES, check_characters
from .schema import THRESHOLDS, Caption, CaptionData, level_of

_BLANK = "\ufeff\u200b\u00a0 \t\r\n"
# A bracket, JSON in a string, or a first key whose brace was lost.
_STARTS_LIKE_JSON = re.compile(r"""[{\[]|```|"(?:\\+["nrt]|\s)*[{\[`]|"\w+"\s*:|'\{""")
_HOLDS_JSON = re.compile(r'\{\s*"\w+"\s*:')
_FENCE = re.compile(r"^[ \t]*```[A-Za-z0-9]*\s*(?=[{\[\"])", re.MULTILINE)
_NUMERIC_SCORES = {"pickascore": "preference_score", "aesthetic_score": "aesthetic_score"}


def is_prose(text: str) -> bool:
    return not (_STARTS_LIKE_JSON.match(text.lstrip(_BLANK)) or _HOLDS_JSON.search(text))


def read_caption(text: str, prose_field: str = "short_description") -> CaptionData:
    """A caption as it was written, out of any wrapping. Prose becomes `prose_field`."""
    check_characters(text, "The caption")
    if is_prose(text):
        prose = "\n".join(line.rstrip() for line in text.strip(_BLANK).splitlines())
        return {prose_field: prose} if prose else {}
    return _scores_as_levels(_unwrap(read_json_value(text)))


def read_json_value(text: str) -> Any:
    """JSON, bare or in a code fence."""
    text = text.removeprefix("\ufeff")
    fences = [] if text.lstrip(_BLANK).startswith(("{", "[", '"')) else list(_FENCE.finditer(text))
    if len(fences) > 1:
        raise FiboError(f"The text has {len(fences)} code blocks of JSON. Keep only the caption's.")
    start = fences[0].end() if fences else len(text) - len(text.lstrip(_BLANK))
    # Not strict: a line break typed inside a string is taken as it stands.
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_unique_keys)
    try:
        value, end = decoder.raw_decode(text, start)
        rest = text[end:].lstrip(_BLANK)
        if rest and not (fences and rest.startswith("```")):
            raise json.JSONDecodeError("More text after the caption", text, len(text) - len(rest))
    except json.JSONDecodeError as error:
        near = " ".join(text[max(error.pos - 25, 0) : error.pos + 25].split())
        where = f"line {error.lineno}, column {error.colno}"
        raise FiboError(f"The caption is not valid JSON at {where}: {error.msg}, near `{near}`.") from None
    except ValueError:
        raise FiboError("The caption has a number with too many digits.") from None
    except RecursionError:
        raise _too_deep() from None
    if (count := _count_values(value, MAX_DEPTH)) > MAX_VALUES:
        raise FiboError(f"The caption has {count:,} values; the limit is {MAX_VALUES:,}.")
    return value


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    if clash := next((key for key, value in pairs if value is not merged[key] and value != merged[key]), None):
        count = Counter(key for key, _ in pairs)[clash]
        raise FiboError(f"The key {json.dumps(clash)} has {count} values in one place in the caption. Keep one.")
    return merged


def _unwrap(value: Any) -> CaptionData:
    """Peel off JSON encoded again, an API's reply, and a list of one."""
    if isinstance(value, str) and not is_prose(value):
        return _unwrap(read_json_value(value))
    if isinstance(value, list) and len(value) == 1:
        return _unwrap(value[0])
    if not isinstance(value, dict):
        found = f"a list of {len(value)} items" if isinstance(value, list) else json.dumps(value)[:40]
        raise FiboError(f"A caption is one JSON object in braces, but this is {found}.")
    if value.keys().isdisjoint(Caption.model_fields):
        for holder in (value, value.get("result")):
            if isinstance(holder, dict) and "structured_prompt" in holder:
                return _unwrap(holder["structured_prompt"])
    return value


def _too_deep() -> FiboError:
    return FiboError(f"The caption is nested more than {MAX_DEPTH} levels deep.")


def _count_values(value: Any, levels: int) -> int:
    if isinstance(value, dict | list):
        if not levels:
            raise _too_deep()
        if isinstance(value, list) and len(value) > MAX_ITEMS:
            raise FiboError(f"A list in the caption has {len(value):,} items; the limit is {MAX_ITEMS}.")
        return 1 + sum(
            _count_values(item, levels - 1) for item in (value.values() if isinstance(value, dict) else value)
        )
    if value in (float("inf"), float("-inf")):
        raise FiboError("The caption has an infinite number, which JSON can't carry.")
    return 1


def _scores_as_levels(caption: CaptionData) -> CaptionData:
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

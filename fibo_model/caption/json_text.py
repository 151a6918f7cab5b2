"""Telling JSON from prose, and reading it out of the text around it."""

import json
import re
from collections import Counter
from typing import Any

from ..errors import FiboError
from .limits import MAX_DEPTH, MAX_ITEMS, MAX_VALUES
from .schema import Caption

BLANK = "\ufeff\u200b\u00a0 \t\r\n"
_QUOTE = "[\"'“”„‘’]"
_FIELD = "(?i:{})".format("|".join(name.replace("_", "[_ -]?") for name in Caption.model_fields))
_GAP = r"\s*(?:(?:(?://|#)[^\r\n]{0,200}[\r\n]|/\*[^*]{0,400}\*+/)\s*){0,9}"
_OBJECT = rf"\{{{_GAP}(?:{_QUOTE}\w[\w -]{{0,60}}{_QUOTE}|{_FIELD})\s*:"
_OBJECT_IN_TEXT = re.compile(rf"(?:\[\s*)?{_OBJECT}")
_MEMBER = re.compile(rf"{_QUOTE}\w{{1,60}}{_QUOTE}\s*:\s*(?:{_QUOTE}|[{{\[\d])")
_STARTS_LIKE_JSON = re.compile(
    "|".join(
        [
            rf"\{{{_GAP}(?:{_QUOTE}|\}}|$)",  # not {red|blue}
            rf"\[[\[\s]*(?:$|\{{{_GAP}(?:{_QUOTE}|\}}|$))",  # not [draft]
            r'\[[\d\s,.]*\]\s*$|\[\s*"(?:[^"]*"\s*(?:,|\]\s*$)|[^"]*$|\{)',  # a list of numbers or texts
            r'"(?:\\+["nrt]|\s)*(?:\{(?:\\+[nrt]|\s)*[\\\'}]|\[(?:\\+[nrt]|\s)*\{|```)',  # JSON in a string
        ]
    )
)
_LOST_BRACE = re.compile(rf"{_QUOTE}{_FIELD}{_QUOTE}\s*:\s*(?:{_QUOTE}|[{{\[])")  # not "OPEN": a neon sign
FENCE = re.compile(r"^[ \t]*```[A-Za-z0-9]*\s*(?=[{\[\"])", re.MULTILINE)


def without_fence(text: str) -> str:
    """What a code fence holds, if the text is nothing but one."""
    match = re.fullmatch(r"```[A-Za-z0-9]*[ \t]*[\r\n]([^`]*)```", text.strip(BLANK))
    return (match[1] if match else text).strip(BLANK)


def is_prose(text: str) -> bool:
    text = without_fence(text)
    holds_json = _OBJECT_IN_TEXT.search(text) or _LOST_BRACE.search(text)
    return not (holds_json or text.startswith("```") or _STARTS_LIKE_JSON.match(text))


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    if clash := next((key for key, value in pairs if value is not merged[key] and value != merged[key]), None):
        count = Counter(key for key, _ in pairs)[clash]
        raise FiboError(f"The key {json.dumps(clash)} has {count} values in one place in the caption. Keep one.")
    return merged


def _start(text: str) -> tuple[int, bool]:
    """Where the JSON begins, and whether it is in a code fence."""
    first = len(text) - len(text.lstrip(BLANK))
    if _STARTS_LIKE_JSON.match(text, first):
        return first, False
    fences = list(FENCE.finditer(text))
    if len(fences) > 1:
        raise FiboError(f"The text has {len(fences)} code blocks of JSON. Keep only the caption's.")
    if fences:
        return fences[0].end(), True
    found = _OBJECT_IN_TEXT.search(text)
    if member := _MEMBER.search(text, 0, found.start() + 1 if found else len(text)):
        raise json.JSONDecodeError("The { before this key is missing", text, member.start())
    return found.start() if found else first, False


def _decode(text: str, start: int) -> tuple[Any, int]:
    try:  # not strict: a line break typed inside a string is kept
        return json.JSONDecoder(strict=False, object_pairs_hook=unique_keys).raw_decode(text, start)
    except json.JSONDecodeError:
        from .lenient import parse_prefix  # slower, to import and to run
    try:
        value, length = parse_prefix(text[start:], unique_keys)
    except json.JSONDecodeError as error:
        raise json.JSONDecodeError(error.msg, text, start + error.pos) from None
    return value, start + length


def _check_rest(text: str, end: int, fenced: bool) -> None:
    """A remark may follow. More JSON may not: it is a second caption, or the rest of one that was closed too soon."""
    rest = text[end:].lstrip(BLANK)
    if fenced and rest.startswith("```"):
        return
    if re.match(r"[\]}{]|,\s*(?:[{\[]|$)", rest) or _MEMBER.search(rest) or re.search(_OBJECT, rest):
        raise json.JSONDecodeError("More JSON follows the closing bracket", text, len(text) - len(rest))


def read_json_value(text: str) -> Any:
    """The one JSON value in `text`."""
    text = text.removeprefix("\ufeff")
    try:
        start, fenced = _start(text)
        value, end = _decode(text, start)
        _check_rest(text, end, fenced)
    except json.JSONDecodeError as error:
        near = " ".join(text[max(error.pos - 25, 0) : error.pos + 25].split())
        where = f"line {error.lineno}, column {error.colno}"
        raise FiboError(f"This is not valid JSON at {where}, near `{near}`. {error.msg}.") from None
    except ValueError:
        raise FiboError("The caption has a number with too many digits.") from None
    except RecursionError:
        raise _too_deep() from None
    check_size(value)
    return value


def _too_deep() -> FiboError:
    return FiboError(f"The caption is nested more than {MAX_DEPTH} levels deep.")


def _count_values(value: Any, levels: int) -> int:
    if isinstance(value, dict | list):
        if not levels:
            raise _too_deep()
        if isinstance(value, list) and len(value) > MAX_ITEMS:
            raise FiboError(f"A list in the caption has {len(value):,} items; the limit is {MAX_ITEMS}.")
        items = value.values() if isinstance(value, dict) else value
        return 1 + sum(_count_values(item, levels - 1) for item in items)
    if value in (float("inf"), float("-inf")):
        raise FiboError("The caption has an infinite number, which JSON can't carry.")
    return 1


def check_size(value: Any) -> None:
    if (count := _count_values(value, MAX_DEPTH)) > MAX_VALUES:
        raise FiboError(f"The caption has {count:,} values; the limit is {MAX_VALUES:,}.")

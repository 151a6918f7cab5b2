"""Attribute paths, such as `lighting.direction` and `objects[0].shape_and_color`."""

import copy
import json
import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import islice
from typing import Any

from ..errors import FiboError
from .json_text import read_json_value
from .limits import MAX_DEPTH, check_characters
from .reading import with_our_keys
from .schema import AttributePath, Caption, CaptionData, Section, format_path, slots
from .wire import tidy

MAX_PATH, MAX_PATHS = 300, 500  # characters, and paths in a list
# A key, an index, or an unusual key as a JSON string in brackets.
_STEP = re.compile(r'(?:^|\.)\s*(?P<key>[^.\[\]"]+)|\[\s*(?P<index>[0-9]{1,6})\s*\]|\[(?P<quoted>"(?:[^"\\]|\\.)*")\]')
_LISTED_PATH = re.compile(r'(?:\["(?:[^"\\\n]|\\.){0,300}"\]|[^,\n])+')  # a quoted key may hold a comma


def parse_path(text: str) -> AttributePath:
    text, steps, end = text.strip(), list[str | int](), 0
    while len(text) <= MAX_PATH and (match := _STEP.match(text, end)):
        try:
            steps.append(
                match["key"].strip() if match["key"] else json.loads(match["quoted"] or str(int(match["index"])))
            )
        except ValueError:
            break
        end = match.end()
    if end < len(text) or not 0 < len(steps) <= MAX_DEPTH:
        raise FiboError(f"{text[:60]!r} is not an attribute path such as lighting.direction or objects[0].location.")
    return tuple(steps)


def split_paths(*texts: str) -> tuple[str, ...]:
    """From lists with commas or line breaks."""
    parts = (part.strip() for text in texts for part in _LISTED_PATH.findall(text))
    paths = tuple(dict.fromkeys(filter(None, parts)))
    if len(paths) > MAX_PATHS:
        raise FiboError(f"There are {len(paths):,} paths; the limit is {MAX_PATHS}.")
    return paths


def known_paths(value: Any, section: type[Section] | None = Caption, at: AttributePath = ()) -> Iterator[AttributePath]:
    """Those that the caption has, and those that the schema allows in it, with room for one more item in each list."""
    if isinstance(value, list):
        items: list[Any] = [*value, {}] if section else value
        for index, item in enumerate(items):
            yield (*at, index)
            yield from known_paths(item, section, (*at, index))
    elif isinstance(value, dict):
        fields = slots(section) if section else {}
        for key in {**fields, **value}:
            inner, many = fields.get(key, (None, False))
            yield (*at, key)
            yield from known_paths(value.get(key, [] if many else {}), inner, (*at, key))


def resolve_path(caption: CaptionData, text: str) -> AttributePath:
    """The path, if the caption can have it. A misspelt one is an error that names the nearest."""
    if (path := parse_path(text)) in known_paths(caption):
        return path

    def likeness(other: AttributePath) -> float:
        pairs = (format_path(path), format_path(other)), (str(path[-1]), str(other[-1]))
        return sum(SequenceMatcher(None, typed.lower(), real[:MAX_PATH]).ratio() for typed, real in pairs)

    nearest = max(islice(known_paths(caption), 2000), key=likeness)
    raise FiboError(f"There is no attribute {format_path(path)}. Did you mean {format_path(nearest)}?")


def value_at(value: Any, path: AttributePath) -> Any:
    """None where there is nothing."""
    for step in path:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and step < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def list_in(caption: CaptionData | None, name: str) -> list[Any]:
    return value if isinstance(value := (caption or {}).get(name), list) else []


def with_value(container: Any, path: AttributePath, value: Any) -> Any:
    """A copy with `value` at `path`. A list that is too short is padded with None, which `tidy` drops."""
    if not path:
        return copy.deepcopy(value)
    step, inner = path[0], with_value(value_at(container, path[:1]), path[1:], value)
    if isinstance(step, int):
        items = container if isinstance(container, list) else []
        return [*items[:step], *[None] * (step - len(items)), inner, *items[step + 1 :]]
    return (container if isinstance(container, dict) else {}) | {step: inner}


def get_attribute(caption: CaptionData, text: str) -> str:
    """Text as it is, anything else as JSON, and nothing as empty text."""
    value = value_at(caption, resolve_path(caption, text))
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _shape_at(path: AttributePath) -> type | None:
    """dict or list where the schema has a section or a list of them."""
    if (slot := slots(Caption).get(str(path[0]))) and slot.section:
        return {1: list if slot.many else dict, 2: dict if slot.many else None}.get(len(path))
    return None


def split_setting(setting: str) -> tuple[str, str]:
    path, equals, value = setting.partition("=")
    if not equals:
        raise FiboError(f"{setting[:60]!r} is not a setting of the form PATH=VALUE.")
    return path.strip(), value.strip()


def set_attribute(caption: CaptionData, text: str, value: str) -> CaptionData:
    """Empty text removes the attribute. A whole section, list or object is given as JSON."""
    check_characters(value, "The value")
    path, value = resolve_path(caption, text), value.strip()
    parsed: Any = value or None
    if value and path[-1] == "number_of_objects":
        if not re.fullmatch(r"[0-9]{1,9}", value):
            raise FiboError(f"{format_path(path)} takes a whole number; got {value[:40]!r}.")
        parsed = int(value)
    elif value and (shape := _shape_at(path)):
        parsed = (
            with_our_keys(read_json_value(value), slots(Caption)[str(path[0])].section) if value[0] in "{[" else value
        )
        if not isinstance(parsed, shape):
            fields = (p for p in known_paths(with_value(caption, path, shape())) if not _shape_at(p))
            inner = format_path(next(p for p in fields if p[: len(path)] == path))
            kind = "list" if shape is list else "object"
            raise FiboError(f"{format_path(path)} takes a JSON {kind}. For text, name a field, such as {inner}.")
    return with_value(caption, path, parsed)


def take_from(caption: CaptionData, donor: CaptionData, paths: Iterable[str]) -> tuple[CaptionData, list[str]]:
    """`caption` with the donor's values at these paths, and the paths where the donor has none to give."""
    donor, lacking = tidy(donor), []
    for text in paths:
        if (value := value_at(donor, resolve_path(donor, text))) is None:
            lacking.append(text)
        else:
            caption = with_value(caption, resolve_path(donor, text), value)
    return caption, lacking


def overlay(base: Any, top: Any) -> Any:
    """`top`'s fields over `base`'s; lists go item by item."""
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {key: overlay(base.get(key), value) for key, value in top.items()}
    if isinstance(base, list) and isinstance(top, list):
        return [*map(overlay, base, top), *base[len(top) :], *top[len(base) :]]
    return top

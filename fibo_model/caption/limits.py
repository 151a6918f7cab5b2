"""How large a caption may be."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from ..errors import FiboError
from .schema import AttributePath, format_path

MAX_TOKENS = 3000
MAX_CHARACTERS = 200_000
MAX_BYTES = 4 * MAX_CHARACTERS + 8  # room for one character too many, in any encoding
MAX_DEPTH = 16
MAX_ITEMS, MAX_VALUES = 200, 10_000  # in one list, and in all


def leaves(value: Any, path: AttributePath = ()) -> Iterator[tuple[AttributePath, Any]]:
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, step))
    else:
        yield path, value


def check_characters(text: str, what: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise FiboError(f"{what} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")


def check_length(text: str, count: Callable[[str], int]) -> None:
    """Refuse encoder input of more than `MAX_TOKENS`, and say what to shorten."""
    total = count(text)
    if total <= MAX_TOKENS:
        return
    message = f"The caption has {total:,} tokens; FIBO takes at most {MAX_TOKENS:,}."
    if text.startswith('{"'):
        fields = ((count(json.dumps(value)), format_path(path)) for path, value in leaves(json.loads(text)))
        sizes = sorted(fields, reverse=True)
        message += " Its longest fields: " + ", ".join(f"{path} ({size:,})" for size, path in sizes[:3]) + "."
    raise FiboError(message)

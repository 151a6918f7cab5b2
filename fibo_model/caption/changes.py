"""Differences between captions, in steps that can each be taken back alone."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .alignment import aligned
from .paths import value_at
from .schema import LISTS, AttributePath, CaptionData, format_path
from .wire import tidy
from .words import WordRun, word_diff

MAX_QUOTED = 80  # characters of a value in a brief change


def _label(value: Any) -> str:
    """A text as it is; an object or a piece of lettering by its first field."""
    first = next(iter(value.values())) if isinstance(value, dict) else value
    if first is None or isinstance(first, str):
        return first or ""
    return json.dumps(first, ensure_ascii=False)


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_QUOTED else f"{text[:MAX_QUOTED]}…"


def _in_words(run: WordRun) -> str:
    before, after = map(_shortened, run)
    if before and after:
        return f"{before} → {after}"
    return f"added “{after}”" if after else f"removed “{before}”"


class Change(NamedTuple):
    path: AttributePath
    before: Any  # None where there was nothing
    after: Any

    def __str__(self) -> str:
        before, after = ("(nothing)" if v is None else json.dumps(v, ensure_ascii=False) for v in self[1:])
        return f"{format_path(self.path)}: {before} → {after}"

    def words(self) -> list[WordRun]:
        return word_diff(_label(self.before), _label(self.after))

    def brief(self) -> str:
        """Only the words that differ."""
        edits = dict.fromkeys(_in_words(run) for run in self.words() if run.before != run.after)
        return f"{format_path(self.path)}: {'; '.join(edits) or 'changed'}"

    def as_json(self) -> dict[str, Any]:
        """For the editor, which neither formats paths nor compares words itself."""
        return self._asdict() | {"name": format_path(self.path), "words": self.words()}


def same(a: Any, b: Any) -> bool:
    """As the text encoder would see them: empty values don't count, and true is not 1."""
    return json.dumps(tidy([a], None), sort_keys=True) == json.dumps(tidy([b], None), sort_keys=True)


def _item_changes(name: str, before: list[Any], after: list[Any]) -> Iterator[Change]:
    index = 0
    for old, new in aligned(before, after):
        if old is None or new is None:
            yield Change((name, index), old, new)
        else:
            yield from _changes(old, new, (name, index))
        if new is not None:
            index += 1


def _changes(before: Any, after: Any, path: AttributePath) -> Iterator[Change]:
    steps: Iterable[str | int]
    if {type(before), type(after)} <= {dict, type(None)}:
        steps = {**(before or {}), **(after or {})}
    elif isinstance(before, list) and isinstance(after, list):
        steps = range(max(len(before), len(after)))
    else:
        if not same(before, after):
            yield Change(path, before, after)
        return
    for step in steps:
        yield from _changes(value_at(before, (step,)), value_at(after, (step,)), (*path, step))


def diff(before: CaptionData, after: CaptionData) -> list[Change]:
    """Field by field. An object or a text that was added or removed is one change. Indices are those of `after`."""
    before, after, changes = tidy(before), tidy(after), list[Change]()
    for key in tidy(before | after):
        old, new = before.get(key), after.get(key)
        if key in LISTS and {type(old), type(new)} <= {list, type(None)}:
            changes += _item_changes(key, old or [], new or [])
        else:
            changes += _changes(old, new, (key,))
    return changes

"""Differences between captions."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from .paths import resolve_path, value_at, with_value
from .schema import AttributePath, CaptionData, format_path
from .wire import tidy

MOST_MATCHES = 2000  # pairs of equal words in a field, whose comparison takes time for each
WORDINGS = {"replace": "{old} → {new}", "insert": "added “{new}”", "delete": "removed “{old}”"}


class Change(NamedTuple):
    path: AttributePath
    before: Any  # None where there was nothing
    after: Any

    def __str__(self) -> str:
        before, after = ("(nothing)" if v is None else json.dumps(v, ensure_ascii=False) for v in self[1:])
        return f"{format_path(self.path)}: {before} → {after}"

    def brief(self) -> str:
        """Only the words that differ."""
        if not isinstance(self.before, str) or not isinstance(self.after, str):
            value = self.before if self.after is None else self.after
            name = next(iter(value.values())) if isinstance(value, dict) else value
            verb = "removed" if self.after is None else "added" if self.before is None else "now"
            return f"{format_path(self.path)}: {verb} {str(name)[:80]}"
        old, new = self.before.split(), self.after.split()
        if sum(map(Counter(old).__getitem__, new)) > MOST_MATCHES:
            return f"{format_path(self.path)}: rewritten"
        edits = (
            WORDINGS[kind].format(old=" ".join(old[a:b]), new=" ".join(new[c:d]))
            for kind, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
            if kind != "equal"
        )
        return f"{format_path(self.path)}: {'; '.join(dict.fromkeys(edits))}"


def same(a: Any, b: Any) -> bool:
    """As the encoder would see them: empty values don't count, and true is not 1."""
    return json.dumps(tidy([a], None), sort_keys=True) == json.dumps(tidy([b], None), sort_keys=True)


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
    """Field by field; lists are compared by position."""
    return list(_changes(tidy(before), tidy(after), ()))


def take_from(caption: CaptionData, donor: CaptionData, paths: Iterable[str]) -> tuple[CaptionData, list[str]]:
    """`caption` with the donor's values at these paths, and the paths where the donor has none to give."""
    donor, lacking = tidy(donor), []
    for text in paths:
        if (value := value_at(donor, resolve_path(donor, text))) is None:
            lacking.append(text)
        else:
            caption = with_value(caption, resolve_path(donor, text), value)
    return caption, lacking

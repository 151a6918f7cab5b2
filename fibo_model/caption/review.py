"""What a rewrite changed, in steps that can each be taken back alone."""

import re
from collections import Counter
from functools import cache
from itertools import product, zip_longest
from typing import Any

from .changes import Change, diff
from .editor import LISTS
from .limits import leaves
from .schema import CaptionData
from .wire import tidy

Pair = tuple[Any, Any]  # an item before and after; None where it was added or removed
MOST_ALIGNED = 40  # items in a list; longer ones are compared by position


def _aligned(before: list[Any], after: list[Any]) -> list[Pair]:
    """The likest two are the same item, and so on to either side of them."""
    words = [
        [Counter(re.findall(r"\w+", " ".join(str(v) for _, v in leaves(item)))) for item in side]
        for side in (before, after)
    ]

    @cache
    def likeness(at: tuple[int, int]) -> float:
        a, b = words[0][at[0]], words[1][at[1]]
        return (a & b).total() / max(a.total() + b.total(), 1)

    def within(old: range, new: range) -> list[Pair]:
        if len(old) == len(new) or not (old and new) or max(len(old), len(new)) > MOST_ALIGNED:
            return list(zip_longest(before[old.start : old.stop], after[new.start : new.stop]))
        i, j = max(product(old, new), key=likeness)
        earlier = within(range(old.start, i), range(new.start, j))
        return [*earlier, (before[i], after[j]), *within(range(i + 1, old.stop), range(j + 1, new.stop))]

    return within(range(len(before)), range(len(after)))


def review(before: CaptionData, after: CaptionData) -> list[Change]:
    """As `diff`, but an item that came or went is one change, and shifts no other. Indices are those of `after`."""
    before, after, changes = tidy(before), tidy(after), []
    for key in tidy(before | after):
        old, new = before.get(key), after.get(key)
        if key not in LISTS or not all(isinstance(side or [], list) for side in (old, new)):
            changes += diff({key: old}, {key: new})
            continue
        index = 0
        for was, now in _aligned(old or [], new or []):
            inner = [Change((key,), was, now)] if was is None or now is None else diff({key: was}, {key: now})
            changes += [change._replace(path=(key, index, *change.path[1:])) for change in inner]
            index += now is not None
    return changes

"""What a rewrite changed, in steps that can each be taken back alone."""

import re
from difflib import SequenceMatcher
from itertools import zip_longest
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
    if len(before) == len(after) or not (before and after) or max(len(before), len(after)) > MOST_ALIGNED:
        return list(zip_longest(before, after))
    old, new = (
        [re.findall(r"\w+", " ".join(str(v) for _, v in leaves(item))) for item in side] for side in (before, after)
    )
    i, j = max(
        ((i, j) for i in range(len(old)) for j in range(len(new))),
        key=lambda at: SequenceMatcher(None, old[at[0]], new[at[1]]).quick_ratio(),
    )
    return [*_aligned(before[:i], after[:j]), (before[i], after[j]), *_aligned(before[i + 1 :], after[j + 1 :])]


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

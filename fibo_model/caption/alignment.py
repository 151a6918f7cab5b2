"""Pairing the items of two lists, so that one which was added or removed doesn't shift the others."""

import re
from collections import Counter
from functools import cache
from itertools import product, zip_longest
from typing import Any

from .limits import leaves

Pair = tuple[Any, Any]  # an item before and after; None where it was added or removed
MAX_ALIGNED = 40  # items in a list; longer ones are paired by position


def word_counts(item: Any) -> Counter[str]:
    return Counter(word for _, value in leaves(item) for word in re.findall(r"\w+", str(value)))


def overlap(a: Counter[str], b: Counter[str]) -> float:
    """The share of their words that the two have in common."""
    return 2 * (a & b).total() / max(a.total() + b.total(), 1)


def aligned(before: list[Any], after: list[Any]) -> list[Pair]:
    """The two most similar items are a pair, and the same is done on either side of them."""
    old_words, new_words = [*map(word_counts, before)], [*map(word_counts, after)]

    @cache
    def similarity(indices: tuple[int, int]) -> float:
        return overlap(old_words[indices[0]], new_words[indices[1]])

    def pairs_within(old: range, new: range) -> list[Pair]:
        by_position = len(old) == len(new) or not old or not new or max(len(old), len(new)) > MAX_ALIGNED
        if by_position:
            return list(zip_longest(before[old.start : old.stop], after[new.start : new.stop]))
        i, j = max(product(old, new), key=similarity)
        earlier = pairs_within(range(old.start, i), range(new.start, j))
        later = pairs_within(range(i + 1, old.stop), range(j + 1, new.stop))
        return [*earlier, (before[i], after[j]), *later]

    return pairs_within(range(len(before)), range(len(after)))

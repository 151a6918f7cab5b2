"""Recognising an object or a piece of lettering in another version of a caption."""

from typing import Any

from .alignment import overlap, word_counts
from .schema import LISTS


def _identity(list_name: str, item: Any) -> Any:
    """Its first identifying field, whatever the case, the spacing and a final full stop."""
    if isinstance(item, dict):
        for key in LISTS[list_name]:
            if item.get(key):
                return " ".join(str(item[key]).casefold().split()).rstrip(".")
    return item


def _shared_fields(a: Any, b: Any) -> int:
    if not (isinstance(a, dict) and isinstance(b, dict)):
        return 0
    return sum(b.get(key) == value for key, value in a.items())


class Matcher:
    """Tells where an item of the old list is in the new one. Among look-alikes, a match must be the best for both."""

    def __init__(self, list_name: str, old: list[Any], new: list[Any]) -> None:
        self.list_name, self.old, self.new = list_name, old, new
        self.old_identities = [_identity(list_name, item) for item in old]
        self.new_identities = [_identity(list_name, item) for item in new]
        self.best_old: dict[int, list[int]] = {}

    def _best(self, item: Any, candidates: list[Any], identities: list[Any]) -> list[int]:
        """The positions of those with the item's identity that share the most fields with it."""
        identity = _identity(self.list_name, item)
        scores = {i: _shared_fields(item, candidates[i]) for i, other in enumerate(identities) if other == identity}
        highest = max(scores.values(), default=0)
        return [i for i, score in scores.items() if score == highest]

    def _has_no_rival(self, item: Any, new_position: int) -> bool:
        if new_position not in self.best_old:
            self.best_old[new_position] = self._best(self.new[new_position], self.old, self.old_identities)
        return all(self.old[i] == item for i in self.best_old[new_position])

    def find(self, item: Any, position: int) -> int | None:
        """`position` is the item's old one, which decides among identical matches."""
        found = [i for i in self._best(item, self.new, self.new_identities) if self._has_no_rival(item, i)]
        if position in found and all(self.new[i] == self.new[position] for i in found):
            return position
        return found[0] if len(found) == 1 else None


def most_similar(item: Any, candidates: list[Any]) -> int | None:
    """By the share of words that they have in common."""
    words = word_counts(item)
    return max(range(len(candidates)), key=lambda i: overlap(words, word_counts(candidates[i])), default=None)

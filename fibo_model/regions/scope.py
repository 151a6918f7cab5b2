"""What the change from one caption to another concerns. It reads only the captions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..caption import CaptionData, tidy
from ..caption.alignment import aligned
from ..caption.boxes import SIZE_KEYS, as_section, items_of
from ..caption.changes import Change, diff, same
from ..caption.paths import list_in, resolve_path
from ..caption.schema import LISTS, THRESHOLDS, AttributePath, format_path
from ..caption.windows import with_items
from ..errors import FiboError

LOOK = ("lighting", "photographic_characteristics", "style_medium", "artistic_style")
MAX_APART = 4  # changed items that are each looked for alone


class Pair(NamedTuple):
    """An object or a text in both captions. Its index is None in the one that lacks it."""

    name: str
    old: int | None
    new: int | None
    before: Any
    after: Any

    @property
    def changed(self) -> bool:
        """In more than its relation to the others, which changes when they do."""
        return self._differs_beyond("relationship")

    @property
    def looks_different(self) -> bool:
        return self._differs_beyond("relationship", "location", SIZE_KEYS[self.name])

    def _differs_beyond(self, *keys: str) -> bool:
        before, after = (v | dict.fromkeys(keys) if isinstance(v, dict) else v for v in (self.before, self.after))
        return not same(before, after)


def pairs_of(before: CaptionData, after: CaptionData) -> list[Pair]:
    """Items that only changed their place in a list are the same."""
    pairs = []
    for name in LISTS:
        old, new = (dict(enumerate(list_in(caption, name))) for caption in (before, after))
        for j, value in list(new.items()):
            if (i := next((i for i, other in old.items() if same(value, other)), None)) is not None:
                pairs.append(Pair(name, i, j, old.pop(i), new.pop(j)))
        olds, news = iter(old), iter(new)
        for a, b in aligned([*old.values()], [*new.values()]):
            pairs.append(Pair(name, None if a is None else next(olds), None if b is None else next(news), a, b))
    return pairs


def _words(texts: Iterable[Any]) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w{3,}", str(text).casefold())} - {"the", "and"}


@dataclass(frozen=True)
class Scope:
    before: CaptionData
    after: CaptionData
    pairs: list[Pair]
    changes: list[Change]  # outside the lists

    @classmethod
    def of(cls, before: CaptionData, after: CaptionData) -> "Scope":
        before, after = tidy(before), tidy(after)
        changes = [c for c in diff(before, after) if c.path[0] not in LISTS and c.path[-1] not in THRESHOLDS]
        return cls(before, after, pairs_of(before, after), changes)

    @property
    def changed_items(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.changed]

    @property
    def is_empty(self) -> bool:
        return not self.changes and all(same(pair.before, pair.after) for pair in self.pairs)

    @property
    def is_same_scene(self) -> bool:
        """But for the phrases that boxes restate."""
        return not self.changes and not any(pair.looks_different for pair in self.pairs)

    def _is_echo(self, change: Change) -> bool:
        """Whether it only follows a changed item, as "focus on the teapot" does when that becomes a vase."""
        runs = [run for run in change.words() if run.before != run.after]
        gone, come = _words(run.before for run in runs), _words(run.after for run in runs)
        items = self.changed_items
        return bool(gone | come) and gone <= _words(p.before for p in items) and come <= _words(p.after for p in items)

    def changed_in(self, *keys: str) -> list[AttributePath]:
        return [change.path for change in self.changes if change.path[0] in keys and not self._is_echo(change)]

    @property
    def look(self) -> list[AttributePath]:
        """The changes that concern the whole picture. Colours and mood do so only when no item has changed."""
        return self.changed_in(*LOOK, *([] if self.changed_items else ["aesthetics"]))

    @property
    def is_another_picture(self) -> bool:
        """Nothing is left to hold: the summary, the background and every item are different."""
        described = {change.path[0] for change in self.changes} >= {"short_description", "background_setting"}
        return described and all(pair.changed for pair in self.pairs) and not any(map(self._stays, self.pairs))

    @staticmethod
    def _stays(pair: Pair) -> bool:
        both = isinstance(pair.before, dict) and isinstance(pair.after, dict)
        return both and len(diff(pair.before, pair.after)) <= len(pair.before) // 2

    def without(self, pairs: list[Pair]) -> "Scope":
        """The rest of the change, once these items are gone from both captions, and the summaries that name them."""
        if not pairs:
            return self
        sides = []
        for caption, side in ((self.before, "old"), (self.after, "new")):
            gone = {(pair.name, getattr(pair, side)) for pair in pairs}
            items = [(path[0], as_section(item)) for path, item in items_of(caption) if path not in gone]
            sides.append(with_items(caption, items))
        return Scope.of(*sides)

    def one_at_a_time(self) -> list[CaptionData]:
        """Where several items have changed, the old caption with each one's change alone."""
        captions = []
        for name, old, _, _, after in self.changed_items:
            items = list_in(self.before, name)
            index = len(items) if old is None else old
            captions.append(tidy(self.before | {name: [*items[:index], after, *items[index + 1 :]]}))
        return captions if 1 < len(captions) <= MAX_APART else []

    def locked(self, locks: Iterable[str]) -> list[Pair]:
        """The unchanged items that have a lock. The paths are those of the new caption."""
        paths = [resolve_path(self.after, text) for text in locks]
        held = []
        for pair in self.pairs:
            own = [path for path in paths if pair.new is not None and (pair.name, pair.new)[: len(path)] == path[:2]]
            if pair.changed and (whole := [path for path in own if len(path) <= 2]):
                raise FiboError(f"{format_path(whole[0])} is locked, but the new caption changes it.")
            if own and not pair.changed:
                held.append(pair)
        return held

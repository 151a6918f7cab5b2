"""Carrying the editor's edits over to another caption. The browser edits the state; all merging is done here.

The edits are the difference between the state's caption and its base, which is the caption that last came in.
"""

from typing import Any, NamedTuple

from .changes import same
from .editor_state import (
    Conflict,
    Entry,
    Item,
    State,
    effective_caption,
    read_state,
    with_locked_fields,
    with_locked_keys,
)
from .matching import Matcher, most_similar
from .paths import list_in
from .reading import read_caption
from .rejections import without_rejections
from .schema import LISTS, CaptionData
from .wire import tidy, to_wire


def merge(before: Any, after: Any, incoming: Any) -> Any:
    """`incoming`, with whatever changed from `before` to `after`."""
    if same(before, after):
        return incoming
    if not {type(before), type(after), type(incoming)} <= {dict, type(None)}:
        return after
    before, after, incoming = before or {}, after or {}, incoming or {}
    return {key: merge(before.get(key), after.get(key), incoming.get(key)) for key in incoming | after}


class ItemEdit(NamedTuple):
    """What the user did to one item of the base, which may be nothing."""

    before: Any
    after: Any  # None if it was removed
    item: Item

    @property
    def changes_anything(self) -> bool:
        return self.item.muted or self.item.box is not None or not same(self.before, self.after)


class ListRebase:
    """One of the caption's lists. Positions are those in the incoming list, and origins those in the base's."""

    def __init__(self, state: State, name: str, incoming: list[Any]) -> None:
        self.name, self.incoming = name, incoming
        self.base, self.entries = list_in(state.base, name), state.entries(name)
        self.waiting = [conflict for conflict in state.conflicts if conflict.list == name]
        # The base's items that the user still has, by origin, in the user's order.
        self.kept = {
            item.origin: (value, item)
            for value, item in self.entries
            if item.origin is not None and item.origin < len(self.base)
        }
        self.merged = {position: (value, Item(origin=position)) for position, value in enumerate(incoming)}
        self.edited: set[int] = set()
        self.conflicts: list[Conflict] = []

    def _apply(self, edit: ItemEdit, position: int | None) -> None:
        """An edit applies only to an item still in its place, that no other edit has changed. Locks follow theirs."""
        displaced = edit.changes_anything and position != (edit.item.origin or 0)
        homeless = (edit.changes_anything or edit.item.locks) and (position is None or position in self.edited)
        if displaced or homeless:
            candidate = most_similar(edit.before, self.incoming) if position is None else position
            self.conflicts.append(Conflict(list=self.name, candidate=candidate, **edit._asdict()))
            return
        if position is None or position in self.edited:
            return
        if edit.changes_anything or edit.item.locks:
            self.edited.add(position)
        if edit.after is None:
            del self.merged[position]
        else:
            value = with_locked_keys(merge(edit.before, edit.after, self.incoming[position]), (edit.after, edit.item))
            self.merged[position] = value, edit.item.model_copy(update={"origin": position})

    def _in_the_users_order(self, positions: dict[int, int | None]) -> list[Entry]:
        """Items that the user has reordered swap places among themselves. New ones stay where they came."""
        order = [*self.merged]
        if [*self.kept] != sorted(self.kept):
            moved = (positions[origin] for origin in self.kept)
            wanted = [*dict.fromkeys(position for position in moved if position in self.merged)]
            remaining = iter(wanted)
            order = [next(remaining) if position in wanted else position for position in order]
        return [self.merged[position] for position in order]

    def _insert_added(self, result: list[Entry]) -> None:
        """An item that the user added keeps its index, or stays at the end if it was there."""
        for index, (value, item) in enumerate(self.entries):
            if item.origin not in self.kept:
                at_the_end = all(later.origin not in self.kept for _, later in self.entries[index:])
                result.insert(len(result) if at_the_end else index, (value, item.model_copy(update={"origin": None})))

    def run(self) -> list[Entry]:
        matcher = Matcher(self.name, self.base, self.incoming)
        positions = {origin: matcher.find(before, origin) for origin, before in enumerate(self.base)}
        for origin, before in enumerate(self.base):
            after, item = self.kept.get(origin, (None, Item(origin=origin)))
            self._apply(ItemEdit(before, after, item), positions[origin])
        for conflict in self.waiting:  # its item may have come back
            alone = Matcher(self.name, [conflict.before], self.incoming)
            edit = ItemEdit(conflict.before, conflict.after, conflict.item)
            self._apply(edit, alone.find(conflict.before, conflict.item.origin or 0))
        result = self._in_the_users_order(positions)
        self._insert_added(result)
        return result


def _unedited(state: State) -> State:
    """The editor's own caption as a base, so that only its locks are carried over."""
    result = State(caption=dict(state.caption), base=state.caption, locks=state.locks)
    for name in LISTS:
        result.items[name] = [Item(origin=i, locks=item.locks) for i, (_, item) in enumerate(state.entries(name))]
    return result


def rebase(state: State, incoming: CaptionData) -> State:
    """The same edits over another caption. It replaces a whole caption that came from no base."""
    incoming = tidy(incoming)
    if state.base is None and tidy(state.caption).keys() & {"short_description", "objects"}:
        state = _unedited(state)
    elif not same(state.base, incoming):
        state = without_rejections(state)
    caption = with_locked_fields(merge(state.base or {}, state.caption, incoming), state)
    result = State(caption=caption, base=incoming, locks=state.locks, rejected=state.rejected)
    for name in LISTS:
        versions = (state.base or {}, state.caption, incoming)
        if all(isinstance(caption.get(name) or [], list) for caption in versions):
            items = ListRebase(state, name, list_in(incoming, name))
            result.set_entries(name, items.run())
            result.conflicts += items.conflicts
    return result


def resolve_conflict(state: State, number: int) -> State:
    """Apply a conflict's edit to its candidate, because the user says that it is the same thing."""
    state = state.model_copy(deep=True)
    conflict = state.conflicts.pop(number)
    entries = []
    for value, item in state.entries(conflict.list):
        if item.origin is None or item.origin != conflict.candidate:
            entries.append((value, item))
        elif conflict.after is not None:
            marks = conflict.item.model_copy(update={"origin": item.origin})
            merged = merge(conflict.before, conflict.after, value)
            entries.append((with_locked_keys(merged, (conflict.after, conflict.item)), marks))
    state.set_entries(conflict.list, entries)
    return state


def run_editor(saved: str, incoming: str | None) -> tuple[str, State]:
    """The node's caption, and the state as the browser should now show it."""
    state = read_state(saved)
    if incoming is None:
        return to_wire(effective_caption(state)), state
    state = rebase(state, read_caption(incoming))
    caption = effective_caption(state)
    return incoming if same(caption, state.base) else to_wire(caption), state

"""Putting a whole caption into the editor: typed as JSON, imported, or taken from an earlier render."""

from typing import Any

from ..errors import FiboError
from .changes import diff
from .editor_state import Entry, Item, State, with_locked_fields, with_locked_keys
from .matching import Matcher
from .paths import list_in
from .rebase import merge
from .schema import LISTS, CaptionData, format_path


def _positions(name: str, old: list[Any], new: list[Any], retyped: bool = False) -> dict[int, int]:
    """Where each old item is in the new list. In a `retyped` list of the same length, the rest keep their place."""
    matcher = Matcher(name, old, new)
    found = {i: position for i, value in enumerate(old) if (position := matcher.find(value, i)) is not None}
    if retyped and len(old) == len(new):
        found |= {i: i for i in range(len(old)) if i not in found and i not in found.values()}
    return found


def _locks_held(state: State, new: State) -> State:
    """`new` with the state's locks and locked values. An item with a lock stays, even if `new` lacks it."""
    held = new.model_copy(deep=True, update={"locks": [*dict.fromkeys(state.locks + new.locks)]})
    held.caption = with_locked_fields(held.caption, state)
    for name in LISTS:
        entries = held.entries(name)
        positions = _positions(name, list_in(state.caption, name), list_in(held.caption, name))
        for index, (value, item) in enumerate(state.entries(name)):
            if not item.locks:
                continue
            if index in positions:
                other, marks = entries[positions[index]]
                marks.locks = item.locks
                entries[positions[index]] = with_locked_keys(other, (value, item)), marks
            else:
                entries.append((value, item.model_copy(update={"origin": None})))
        if entries:
            held.set_entries(name, entries)
    return held


def replaced(state: State, new: State) -> tuple[State, list[str]]:
    """Only the locks of `state` are carried over. Also gives the paths where they kept `new` out."""
    held = _locks_held(state, new)
    return held, [format_path(change.path) for change in diff(new.caption, held.caption)]


def imported(caption: CaptionData, base: CaptionData | None) -> State:
    """A state with no marks, in which the caption counts as edits to the base."""
    state = State(caption=caption, base=base)
    for name in LISTS:
        values = list_in(caption, name)
        origins = {position: i for i, position in _positions(name, list_in(base, name), values).items()}
        state.items[name] = [Item(origin=origins.get(position)) for position in range(len(values))]
    return state


def _retyped_entries(state: State, name: str, was: list[Any], typed: list[Any]) -> list[Entry]:
    entries = state.entries(name)
    indices = _positions(name, was, [value for value, _ in entries], retyped=True)
    positions = _positions(name, was, typed, retyped=True)
    result = {position: (value, Item()) for position, value in enumerate(typed) if position not in positions.values()}
    kept = sorted(positions.keys() & indices.keys())
    slots = [positions[origin] for origin in kept]
    if slots == sorted(slots):  # the order was not retyped, so it is the state's
        kept.sort(key=indices.__getitem__)
    for slot, origin in zip(slots, kept):
        mine, item = entries[indices[origin]]
        merged = merge(was[origin], mine, typed[positions[origin]])
        if locked := diff({"item": with_locked_keys(merged, (mine, item))}, {"item": merged}):
            raise _locked(format_path((name, slot, *locked[0].path[1:])))
        result[slot] = merged, item
    added_since = [entry for index, entry in enumerate(entries) if index not in indices.values()]
    return [result[position] for position in sorted(result)] + added_since


def _locked(path: str) -> FiboError:
    return FiboError(f"{path} is locked. Unlock it to change it.")


def retyped(state: State, was: CaptionData, typed: CaptionData) -> State:
    """What was typed into the JSON of `was`, together with the edits that the state has had since. Marks are kept."""
    result = state.model_copy(update={"caption": dict(merge(was, state.caption, typed)), "items": {}})
    if locked := diff(result.caption, with_locked_fields(result.caption, state)):
        raise _locked(format_path(locked[0].path))
    for name in LISTS:
        if isinstance(typed.get(name), list):
            result.set_entries(name, _retyped_entries(state, name, list_in(was, name), typed[name]))
    return result

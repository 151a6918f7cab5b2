"""The caption editor's state, and the caption that it gives. The browser edits the state; all merging is done here.

The state holds the caption as edited and, downstream of another node, the `base` that it was edited from. The edits
are the difference, and `rebase` carries them over to whatever comes in next.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from ..errors import FiboError
from .changes import same
from .reading import read_caption
from .schema import CaptionData, format_path
from .wire import tidy, to_wire

FORMAT = 1
# The caption's lists, and the fields that say which thing an item is.
LISTS = {"objects": ("description", "shape_and_color"), "text_render": ("text",)}


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Item(Part):
    """What the editor knows about the entry at the same position in one of the caption's lists."""

    origin: NonNegativeInt | None = None  # its position in the base; None if it was added
    muted: bool = False
    locks: list[str] = []


class Conflict(Part):
    """An edit whose item is no longer at its place in the incoming caption. It is kept, and not applied."""

    list: str
    before: Any
    after: Any  # None if the edit removed it
    item: Item
    candidate: NonNegativeInt | None = None  # the incoming item that is most like it


class State(Part):
    fibo_editor: int = FORMAT
    caption: CaptionData = {}
    base: CaptionData | None = None
    items: dict[str, list[Item]] = {}
    locks: list[str] = []
    conflicts: list[Conflict] = []

    def entries(self, name: str) -> list[tuple[Any, Item]]:
        values, items = _listed(self.caption, name), self.items.get(name, [])
        return [(value, items[i] if i < len(items) else Item()) for i, value in enumerate(values)]

    def set_entries(self, name: str, entries: list[tuple[Any, Item]]) -> None:
        self.caption[name], self.items[name] = [value for value, _ in entries], [item for _, item in entries]


def _listed(caption: CaptionData | None, name: str) -> list[Any]:
    return value if isinstance(value := (caption or {}).get(name), list) else []


def read_state(text: str) -> State:
    """A plain caption stands for a state that holds it."""
    values = read_caption(text)
    if "fibo_editor" not in values:
        return State(caption=values)
    if values["fibo_editor"] != FORMAT:
        raise FiboError("This editor was saved by a newer version of ComfyUI-FIBO. Update the pack to open it.")
    try:
        state = State(**values)
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise FiboError(f"The editor's saved state is damaged at {where}.") from None
    return state


def _merge(before: Any, after: Any, incoming: Any) -> Any:
    """`incoming`, with whatever changed from `before` to `after`."""
    if same(before, after):
        return incoming
    if not {type(before), type(after), type(incoming)} <= {dict, type(None)}:
        return after
    before, after, incoming = before or {}, after or {}, incoming or {}
    return {key: _merge(before.get(key), after.get(key), incoming.get(key)) for key in incoming | after}


def _identity(name: str, value: Any) -> Any:
    names = (value.get(key) for key in LISTS[name]) if isinstance(value, dict) else ()
    return next((" ".join(str(text).casefold().split()).rstrip(".") for text in names if text), value)


def _shared_fields(a: Any, b: Any) -> int:
    return sum(b.get(key) == value for key, value in a.items()) if isinstance(a, dict) and isinstance(b, dict) else 0


def _finder(name: str, old: list[Any], new: list[Any]) -> Callable[[Any, int], int | None]:
    """Tells where an item of `old`, at a position, is in `new`. Among look-alikes, the match must be best for both."""
    olds, news = ([(_identity(name, value), value) for value in side] for side in (old, new))

    def best(item: Any, among: list[tuple[Any, Any]]) -> list[int]:
        identity = _identity(name, item)
        alike = {i: _shared_fields(item, value) for i, (other, value) in enumerate(among) if other == identity}
        most = max(alike.values(), default=0)
        return [i for i, score in alike.items() if score == most]

    @cache
    def claimants(i: int) -> list[Any]:
        return [old[j] for j in best(new[i], olds)]

    def find(value: Any, position: int) -> int | None:
        found = [i for i in best(value, news) if claimants(i).count(value) == len(claimants(i))]
        if position in found and all(new[i] == new[position] for i in found):
            return position
        return found[0] if len(found) == 1 else None

    return find


def _most_like(value: Any, among: list[Any]) -> int | None:
    words = [set(str(item).casefold().split()) for item in (value, *among)]
    return max(
        range(len(among)), key=lambda i: len(words[0] & words[i + 1]) / len(words[0] | words[i + 1]), default=None
    )


def _rebase_list(state: State, name: str, incoming: list[Any]) -> tuple[list[tuple[Any, Item]], list[Conflict]]:
    old, entries = _listed(state.base, name), state.entries(name)
    kept = {item.origin: (value, item) for value, item in entries if item.origin is not None and item.origin < len(old)}
    fates = [(before, *kept.get(i, (None, Item(origin=i)))) for i, before in enumerate(old)]
    held = [(c.before, c.after, c.item) for c in state.conflicts if c.list == name]

    merged = {i: (value, Item(origin=i)) for i, value in enumerate(incoming)}
    moved_to, edited, conflicts, find = {}, set(), [], _finder(name, old, incoming)
    for number, (before, after, item) in enumerate(fates + held):
        position = item.origin or 0
        found = (find if number < len(fates) else _finder(name, [before], incoming))(before, position)
        is_edit = item.muted or not same(before, after)
        if found is not None and number < len(fates):
            moved_to[position] = found
        if is_edit and (found != position or found in edited):
            candidate = _most_like(before, incoming) if found is None else found
            conflicts.append(Conflict(list=name, before=before, after=after, item=item, candidate=candidate))
        elif found is not None and found not in edited:
            edited |= {found} if is_edit else set()
            merged[found] = (_merge(before, after, incoming[found]), item.model_copy(update={"origin": found}))
            if after is None:
                del merged[found]

    order = [*merged]
    if [*kept] != sorted(kept):  # the user's order, in the places that those items have
        wanted = [*dict.fromkeys(moved_to[i] for i in kept if moved_to.get(i) in merged)]
        remaining = iter(wanted)
        order = [next(remaining) if i in wanted else i for i in order]
    result = [merged[i] for i in order]
    for position, (value, item) in enumerate(entries):
        if item.origin not in kept:
            last = all(later.origin not in kept for _, later in entries[position:])
            result.insert(len(result) if last else position, (value, item.model_copy(update={"origin": None})))
    return result, conflicts


def rebase(state: State, incoming: CaptionData) -> State:
    """The same edits over another caption."""
    incoming = tidy(incoming)
    result = State(caption=dict(_merge(state.base or {}, state.caption, incoming)), base=incoming, locks=state.locks)
    for name in LISTS:
        if all(isinstance((c or {}).get(name) or [], list) for c in (state.base, state.caption, incoming)):
            entries, conflicts = _rebase_list(state, name, _listed(incoming, name))
            result.set_entries(name, entries)
            result.conflicts += conflicts
    return result


def settle(state: State, number: int) -> State:
    """Apply a conflict's edit to its candidate, because the user says that it is the same thing."""
    state = state.model_copy(deep=True)
    conflict = state.conflicts.pop(number)
    entries = []
    for value, item in state.entries(conflict.list):
        if item.origin is None or item.origin != conflict.candidate:
            entries.append((value, item))
        elif conflict.after is not None:
            edit = conflict.item.model_copy(update={"origin": item.origin})
            entries.append((_merge(conflict.before, conflict.after, value), edit))
    state.set_entries(conflict.list, entries)
    return state


def with_caption(state: State, caption: CaptionData) -> State:
    """The state after the whole caption was retyped or imported. Items that can be recognised keep their marks."""
    result = state.model_copy(update={"caption": dict(caption), "items": {}})
    for name in LISTS:
        old, new = _listed(state.caption, name), _listed(caption, name)
        places = [*map(_finder(name, old, new), old, range(len(old)))]
        items = {place: item for place, (_, item) in zip(places, state.entries(name)) if place is not None}
        for i, (place, (_, item)) in enumerate(zip(places, state.entries(name))):
            if place is None and len(old) == len(new):  # retyped where it stands
                items.setdefault(i, item)
        result.items[name] = [items.get(i, Item()) for i in range(len(new))]
    return result


def outcome(state: State) -> tuple[CaptionData, list[str]]:
    """The caption without its muted items, and the paths of its locked fields."""
    caption, locks = dict(state.caption), list(state.locks)
    for name in LISTS:
        if entries := state.entries(name):
            heard = [(value, item) for value, item in entries if not item.muted and not same(value, None)]
            caption[name] = [value for value, _ in heard]
            locks += [format_path((name, i, key)) for i, (_, item) in enumerate(heard) for key in item.locks]
    return tidy(caption), locks


def run_editor(saved: str, incoming: str | None) -> tuple[str, State]:
    """The node's caption, and the state as the browser should now show it."""
    state = read_state(saved)
    if incoming is None:
        return to_wire(outcome(state)[0]), state
    state = rebase(state, read_caption(incoming))
    caption = outcome(state)[0]
    return incoming if same(caption, state.base) else to_wire(caption), state

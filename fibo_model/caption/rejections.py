"""A rejection answers one Refine. Unlike an edit, it is not carried over to the next incoming caption."""

from .changes import same
from .editor_state import Conflict, Item, Rejection, State
from .paths import value_at, with_value
from .schema import LISTS, AttributePath


def _take_back(state: State, rejection: Rejection) -> None:
    """A field that the user has since made something else stays as it is."""
    path: AttributePath = rejection.path
    refined = value_at(state.base, path)
    if len(path) > 1 and path[0] in LISTS and isinstance(origin := path[1], int):
        name = str(path[0])
        entries = state.entries(name)
        origins = [item.origin for _, item in entries]
        if origin not in origins:
            if len(path) == 2:
                later = (i for i, other in enumerate(origins) if other is not None and other > origin)
                entries.insert(next(later, len(entries)), (refined, Item(origin=origin)))
                state.set_entries(name, entries)
            return
        path = (name, origins.index(origin), *path[2:])
    if path and same(value_at(state.caption, path), rejection.before):
        state.caption = with_value(state.caption, path, refined)


def without_rejections(state: State) -> State:
    """An edit to an item that a rejection brought back waits for that item in the next caption."""
    state = state.model_copy(deep=True)
    for rejection in state.rejected:
        _take_back(state, rejection)
    state.rejected = []
    for name in LISTS:
        entries = state.entries(name)
        for index, (value, item) in enumerate(entries):
            if item.restored is not None:
                marks = item.model_copy(update={"origin": index, "restored": None})
                state.conflicts.append(Conflict(list=name, before=item.restored, after=value, item=marks))
        if entries:
            state.set_entries(name, [(value, item) for value, item in entries if item.restored is None])
    return state

"""The caption editor's saved state, and the caption and locks that it gives."""

from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from ..errors import FiboError
from .changes import same
from .paths import known_paths, list_in
from .reading import read_caption
from .schema import LISTS, CaptionData, format_path
from .wire import tidy

FORMAT = 1


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Item(Part):
    """What the editor knows about the entry at the same position in one of the caption's lists."""

    origin: NonNegativeInt | None = None  # its position in the base; None if it was added
    muted: bool = False
    locks: list[str] = []


Entry = tuple[Any, Item]  # a value in one of the caption's lists, and its marks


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

    def entries(self, name: str) -> list[Entry]:
        values, items = list_in(self.caption, name), self.items.get(name, [])
        return [(value, items[i] if i < len(items) else Item()) for i, value in enumerate(values)]

    def set_entries(self, name: str, entries: list[Entry]) -> None:
        self.caption[name], self.items[name] = [value for value, _ in entries], [item for _, item in entries]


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


def _active_entries(state: State, name: str) -> list[Entry]:
    return [(value, item) for value, item in state.entries(name) if not item.muted and not same(value, None)]


def effective_caption(state: State) -> CaptionData:
    """The caption without its muted items."""
    lists = {name: [value for value, _ in _active_entries(state, name)] for name in LISTS if state.entries(name)}
    return tidy(state.caption | lists)


def locked_paths(state: State) -> list[str]:
    """As FIBO Refine reads them. A lock on a key that the caption no longer has is left out.

    The browser joins a locked field's keys with dots and quotes none, so the caption must say where they part.
    """
    paths = [*known_paths(effective_caption(state))]
    spellings = {format_path(path): path for path in paths} | {".".join(map(str, path)): path for path in paths}
    locked = [spellings[lock] for lock in state.locks if lock in spellings]
    for name in LISTS:
        for index, (_, item) in enumerate(_active_entries(state, name)):
            locked += [(name, index, key) for key in item.locks if format_path((name, index, key)) in spellings]
    return [*map(format_path, locked)]

"""The caption editor's saved state, and the caption and locks that it gives."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PlainSerializer, ValidationError

from ..errors import FiboError
from .changes import same
from .paths import known_paths, list_in, value_at, with_value
from .reading import read_caption
from .schema import LISTS, AttributePath, CaptionData, format_path
from .wire import tidy

FORMAT = 2  # format 1 is the same without rejections and boxes
# Whole ones are written without .0, which the browser would keep as text, as it does a caption's numbers.
Share = Annotated[
    float, Field(ge=-1, le=2), PlainSerializer(lambda x: x if x % 1 else int(x))
]  # of the picture's width or height
Shares = tuple[Share, Share, Share, Share]  # a box's x, y, width and height


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Item(Part):
    """What the editor knows about the entry at the same position in one of the caption's lists."""

    origin: NonNegativeInt | None = None  # its position in the base; None if it was added
    muted: bool = False
    locks: list[str] = []
    box: Shares | None = None  # where the user wants it
    restored: Any = None  # the item as it was, if a Refine removed it and the user rejected that


Entry = tuple[Any, Item]  # a value in one of the caption's lists, and its marks


class Conflict(Part):
    """An edit whose item is no longer at its place in the incoming caption. It is kept, and not applied."""

    list: str
    before: Any
    after: Any  # None if the edit removed it
    item: Item
    candidate: NonNegativeInt | None = None  # the incoming item that is most like it


class Rejection(Part):
    """A change of the Refine that wrote the base, which the user took back."""

    path: AttributePath  # in the base
    before: Any  # None for an item that the Refine added


class State(Part):
    fibo_editor: int = FORMAT
    caption: CaptionData = {}
    base: CaptionData | None = None
    items: dict[str, list[Item]] = {}
    locks: list[str] = []
    conflicts: list[Conflict] = []
    rejected: list[Rejection] = []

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
    if values["fibo_editor"] not in (1, FORMAT):
        raise FiboError("This editor was saved by a newer version of ComfyUI-FIBO. Update the pack to open it.")
    try:
        state = State.model_validate(values | {"fibo_editor": FORMAT})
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


def _locked_fields(caption: CaptionData, locks: list[str]) -> list[AttributePath]:
    """The browser joins a locked field's keys with dots and quotes none, so the caption must say where they part."""
    paths = [*known_paths(caption)] if locks else []
    spellings = {format_path(path): path for path in paths} | {".".join(map(str, path)): path for path in paths}
    return [spellings[lock] for lock in locks if lock in spellings]


def locked_paths(state: State) -> list[str]:
    """As FIBO Refine reads them. A lock on a key that the caption no longer has is left out."""
    caption = effective_caption(state)
    locked, known = _locked_fields(caption, state.locks), {*known_paths(caption)}
    for name in LISTS:
        for index, (_, item) in enumerate(_active_entries(state, name)):
            locked += [(name, index, key) for key in item.locks if (name, index, key) in known]
    return [*map(format_path, locked)]


def wanted_boxes(state: State) -> dict[str, Shares]:
    """By path in the effective caption."""
    entries = ((name, index, item) for name in LISTS for index, (_, item) in enumerate(_active_entries(state, name)))
    return {format_path((name, index)): item.box for name, index, item in entries if item.box}


def _held(value: Any, source: Any, paths: list[AttributePath]) -> Any:
    for path in paths:
        if not same(value_at(value, path), value_at(source, path)):
            value = with_value(value, path, value_at(source, path))
    return value


def with_locked_fields(caption: CaptionData, state: State) -> CaptionData:
    """`caption` with the state's values wherever that has a lock, outside its lists."""
    return dict(_held(caption, state.caption, _locked_fields(state.caption, state.locks)))


def with_locked_keys(value: Any, entry: Entry) -> Any:
    """An item with the entry's values wherever that has a lock."""
    return _held(value, entry[0], [(key,) for key in entry[1].locks])

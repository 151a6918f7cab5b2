"""From a base caption and a table, or from a list of captions, to jobs."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from random import Random

from ..caption import CaptionData, require_fields, tidy, with_scores
from ..caption.colors import with_color_names
from ..caption.library import MENTION, Library
from ..caption.limits import leaves
from ..caption.paths import known_paths, set_attribute, value_at, with_value
from ..caption.schema import LISTS, format_path
from ..data.tables import Record, plain_name, read_table
from ..errors import FiboError
from ..files.names import check_file_name
from ..sampling.sizes import Size
from .jobs import Job, in_sizes, read_sizes

PLACEHOLDER = re.compile(r"\{\{\s*([^{}|]+?)\s*\}\}")
_OPTION = r"(?:[^{}|]|\{\{[^{}|]+\}\})*"  # it may hold a placeholder
CHOICE = re.compile(rf"\\([{{}}|])|\{{({_OPTION}(?:\|{_OPTION})+)\}}")
SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")
OWN_COLUMNS = {
    "name": "name",
    "filename": "name",
    "seed": "seed",
    "size": "size",
    "sizes": "size",
    "library": "library",
}
Rows = Iterator[tuple[str, Callable[[], list[Job]]]]


@dataclass(frozen=True)
class RowDefaults:
    """For what a row doesn't say."""

    sizes: Sequence[Size]
    seed: int
    library: Library


def _chosen(text: str, key: str) -> str:
    return CHOICE.sub(lambda match: match[1] or Random(f"{key} {match[2]}").choice(match[2].split("|")).strip(), text)


def _seed(text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,20})(\.0+)?", text)) or int(match[1]) >= 2**64:
        raise FiboError(f"The seed {text[:40]!r} is not a whole number. A spreadsheet shortens long ones.")
    return int(match[1])


class Table:
    """Each column is one of our own, fills a placeholder, sets an attribute, or is only passed on to the manifest."""

    def __init__(self, path: Path, base: CaptionData) -> None:
        self.name, self.base = path.name, tidy(require_fields(base))
        texts = (text for _, text in leaves(self.base) if isinstance(text, str))
        self.placeholders = {plain_name(name): name for text in texts for name in PLACEHOLDER.findall(text)}
        room = self.base | {name: [{}] * 12 for name in LISTS}  # a row may add items
        self.paths = {plain_name(format_path(each)): each for each in (*known_paths(room), *known_paths(self.base))}
        self.columns, self.records = read_table(path, {*self.placeholders, *self.paths, *OWN_COLUMNS})
        self.unused = [column for column in self.columns if not self._is_used(plain_name(column))]
        self._check_columns()

    def _is_used(self, key: str) -> bool:
        return key in self.placeholders or key in self.paths or key in OWN_COLUMNS

    def _check_columns(self) -> None:
        keys = [*map(plain_name, self.columns)]
        if missing := [name for key, name in self.placeholders.items() if key not in keys]:
            raise FiboError(
                f"{self.name} has no column for {{{{{missing[0]}}}}}. It has: {', '.join(self.columns[:20])}."
            )
        for column in self.unused:  # a misspelt one would silently do nothing
            similar = get_close_matches(plain_name(column), [*self.paths, *OWN_COLUMNS], 1, 0.85)
            if similar or re.fullmatch(r"\w+(\[\d+\]|\.[a-z_]{3,})+", column):
                meant = (
                    format_path(self.paths[similar[0]]) if similar and similar[0] in self.paths else "".join(similar)
                )
                advice = f"Did you mean {meant}? If not, rename it." if meant else "No attribute has that path."
                raise FiboError(f"The column {column[:60]!r} of {self.name} sets nothing. {advice}")

    @property
    def remarks(self) -> list[str]:
        return [f"These columns only go to the manifest: {', '.join(self.unused)}."] if self.unused else []

    def _filled(self, cells: dict[str, str], key: str) -> CaptionData:
        """The same choice in two fields falls the same way."""
        caption = self.base
        for path, written in leaves(self.base):
            if not isinstance(written, str) or "{" not in written:
                continue
            names = PLACEHOLDER.findall(text := _chosen(written, key))
            if (empty := [name for name in names if plain_name(name) not in cells]) and not PLACEHOLDER.fullmatch(text):
                raise FiboError(f"The cell for {{{{{empty[0]}}}}} is empty, which leaves a gap in {format_path(path)}.")
            caption = with_value(caption, path, PLACEHOLDER.sub(lambda m: cells.get(plain_name(m[1]), ""), text))
        return caption

    def _with_attributes(self, caption: CaptionData, cells: dict[str, str]) -> CaptionData:
        paths = [
            (self.paths[key], text) for key, text in cells.items() if key in self.paths and key not in self.placeholders
        ]
        for path, text in sorted(paths, key=lambda pair: [str(step).zfill(3) for step in pair[0]]):
            is_item = path[0] in LISTS and len(path) > 1
            if is_item and value_at(caption, path[:2]) is None:
                caption = with_value(caption, path[:2], {})
            if is_item and len(path) == 2 and not text.startswith(('{"', "{ ")):
                path = (*path, LISTS[str(path[0])][0])
            caption = set_attribute(caption, format_path(path), text)
        return caption

    def _without_emptied_items(self, caption: CaptionData) -> CaptionData:
        for name, (key, *_) in LISTS.items():
            for index in range(len(caption.get(name) or ())):
                if value_at(self.base, path := (name, index, key)) and not value_at(caption, path):
                    caption = with_value(caption, path[:2], None)
        return caption

    def _jobs(self, number: int, record: Record, defaults: RowDefaults) -> list[Job]:
        if record.fault:
            raise FiboError(record.fault)
        cells = {plain_name(column): text.strip() for column, text in record.values.items()}
        if broken := next(
            (text for key, text in cells.items() if self._is_used(key) and SPREADSHEET_ERROR.fullmatch(text)), None
        ):
            raise FiboError(f"A cell holds the spreadsheet's error {broken}.")
        own = {OWN_COLUMNS[key]: text for key, text in cells.items() if key in OWN_COLUMNS}
        seed, name = _seed(own["seed"]) if "seed" in own else defaults.seed, own.get("name", f"{number:04}")

        def cell_for(match: re.Match[str]) -> str:
            if (key := plain_name(match[1])) != "size" and key not in cells:
                raise FiboError(f"The name has {match[0]}, but this row has no such cell.")
            return "{{size}}" if key == "size" else cells[key]

        name = check_file_name(PLACEHOLDER.sub(cell_for, name), ".png")
        cells = {key: _chosen(text, f"{seed} {name}") for key, text in cells.items()}
        caption = self._without_emptied_items(self._with_attributes(self._filled(cells, f"{seed} {name}"), cells))
        caption = _finished(caption, defaults.library, own.get("library", ""))
        label = ", ".join(text for key, text in cells.items() if self._is_used(key) and key not in OWN_COLUMNS)
        sizes = read_sizes(own.get("size", "")) or defaults.sizes
        return in_sizes(name, caption, sizes, seed=seed, where=f"line {record.line}", label=label, cells=record.values)

    def rows(self, defaults: RowDefaults) -> Rows:
        for number, record in enumerate(self.records, 1):
            yield f"{self.name} line {record.line}", partial(self._jobs, number, record, defaults)


def _finished(caption: CaptionData, library: Library, entries: str = "") -> CaptionData:
    for path, text in list(leaves(caption := tidy(caption))):
        if isinstance(text, str) and path[-1] != "text" and "#" in text:
            caption = with_value(caption, path, with_color_names(text))
    if MENTION.sub("", entries).strip(" ,;"):
        raise FiboError(f"The library cell takes names such as @house-style; got {entries[:60]!r}.")
    return with_scores(library.applied(caption, entries))


def caption_rows(
    captions: Sequence[CaptionData], names: Sequence[str], labels: Sequence[str], defaults: RowDefaults
) -> Rows:
    """Each caption as it is, as from a folder or a sweep."""
    for index, caption in enumerate(captions):
        name = names[index] if names else f"{index + 1:04}"

        def make(caption: CaptionData = caption, name: str = name, index: int = index) -> list[Job]:
            more = {"seed": defaults.seed, "where": name, "label": labels[index] if labels else ""}
            return in_sizes(name, with_scores(require_fields(caption)), defaults.sizes, **more)

        yield f"caption {index + 1} ({name[:60]})", make

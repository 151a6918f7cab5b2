"""The migration for checkpoints of format 1.

Such a checkpoint holds nothing of its dataset but a hash in its name, taken over the captions as version 0.2.0 read
them. To find and finish that run, the dataset is read that way once more. Nothing else may use this module.
"""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..caption import Caption, CaptionData, tidy, to_wire
from ..caption.json_text import BLANK, FENCE, check_size, unique_keys
from ..caption.limits import MAX_BYTES, check_characters
from ..caption.paths import overlay
from ..caption.reading import prose_caption, scores_as_levels
from ..caption.wire import require_instruction
from ..data.folder import COLUMNS, REQUIRED, Row
from ..data.listing import Listing
from ..data.pictures import Picture
from ..data.tables import find_columns, find_header, read_lines
from ..errors import FiboError
from ..files.text import read_text
from .config import DatasetSettings
from .examples import Example

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif")
STARTS_LIKE_JSON = re.compile(r"""[{\[]|```|"(?:\\+["nrt]|\s)*[{\[`]|"\w+"\s*:|'\{""")
LATER_COLUMNS = ("mask_file_name", "repeats")
UNREADABLE = (FiboError, ValueError, RecursionError)


def _is_prose(text: str) -> bool:
    return not (STARTS_LIKE_JSON.match(text.lstrip(BLANK)) or re.search(r'\{\s*"\w+"\s*:', text))


def _unwrap(value: Any) -> CaptionData:
    if isinstance(value, str) and not _is_prose(value):
        text = value.lstrip(BLANK)
        fences = [] if text.startswith(("{", "[", '"')) else list(FENCE.finditer(text))
        decoder = json.JSONDecoder(strict=False, object_pairs_hook=unique_keys)
        value, end = decoder.raw_decode(text, fences[0].end() if fences else 0)
        rest = text[end:].lstrip(BLANK)
        if len(fences) > 1 or (rest and not (fences and rest.startswith("```"))):
            raise ValueError("text after the caption")
        check_size(value)
        return _unwrap(value)
    if isinstance(value, list) and len(value) == 1:
        return _unwrap(value[0])
    if not isinstance(value, dict):
        raise ValueError("no object")
    for holder in (value, value.get("result")) if value.keys().isdisjoint(Caption.model_fields) else ():
        if isinstance(holder, dict) and "structured_prompt" in holder:
            return _unwrap(holder["structured_prompt"])
    return value


def _read(text: str, field: str = "short_description") -> CaptionData:
    check_characters(text, "The caption")
    return prose_caption(text, field) if _is_prose(text) else scores_as_levels(_unwrap(text))


def _example(row: Row, settings: DatasetSettings) -> Example:
    field, trigger = "edit_instruction" if row.references else "short_description", settings.trigger.strip()
    caption = overlay(tidy(_read(row.caption, field)), _read(settings.constants))
    summary = str(caption.get(field) or "")
    if trigger.casefold() not in summary.casefold():
        caption[field] = f"{trigger}, {summary}" if summary else trigger
    if row.references:
        require_instruction(caption)
    if not tidy(caption) or row.image is None:
        raise ValueError("no caption")
    rejected, references = Picture.of(row.rejected) if row.rejected else None, tuple(map(Picture.of, row.references))
    return Example(row.where, Picture.of(row.image), to_wire(caption), rejected, references)


def examples_of(rows: Iterable[Row], settings: DatasetSettings) -> list[Example]:
    """Bad rows are left out: a run that got as far as a checkpoint had none, or skipped them."""
    examples = []
    for row in rows:
        with suppress(*UNREADABLE):
            examples.append(_example(row, settings))
    return examples


class FolderReader(Listing):
    def _walk(self) -> list[Path]:
        ignored = self.ignore if self.ignore and self.ignore.is_relative_to(self.path) else None
        files = (file for file in self.path.rglob("*") if file.is_file() and ignored not in file.parents)
        return [file for file in files if not re.search(r"(^|/)(\.|__MACOSX)", self.name(file))]

    def _records(self, table: Path) -> Iterator[tuple[list[str], list[Any]]]:
        """Column names and cells."""
        lines = read_lines(table)
        if table.suffix.lower() == ".jsonl":
            for line in lines:
                with suppress(*UNREADABLE):
                    if isinstance(record := json.loads(line), dict):
                        yield [*record], [*record.values()]
        elif found := find_header(lines, COLUMNS, REQUIRED):
            start, delimiter, header = found
            width = max(i for i, name in enumerate(header) if name.strip()) + 1
            with suppress(csv.Error):
                for cells in csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True):
                    if not "".join(cells[width:]).strip():
                        yield header, cells

    def _table_rows(self, table: Path) -> Iterator[Row]:
        for names, cells in self._records(table):
            columns = [each for each in find_columns(names, COLUMNS).items() if each[0] not in LATER_COLUMNS]
            values = {column: cells[index] for column, index in columns if index < len(cells) and cells[index]}
            caption = values.pop("caption", "")
            files = {column: self.find(str(name)) for column, name in values.items() if str(name).strip()}
            if "file_name" in files and all(files.values()):
                text = caption if isinstance(caption, str) else json.dumps(caption)
                references = tuple(file for column, file in files.items() if file and column.startswith("input"))
                yield Row(table.name, files["file_name"], text, files.get("rejected_file_name"), references)

    def rows(self) -> Iterator[Row]:
        table = self.find("metadata.csv") or self.find("metadata.jsonl")
        loose = (Row(self.name(file), file) for file in self.images)
        for row in self._table_rows(table) if table else loose:
            if not isinstance(row.image, Path) or row.image.suffix.lower() not in SUFFIXES:
                continue
            name = self.name(row.image)
            names = [stem + end for end in (".json", ".txt") for stem in (name.removesuffix(row.image.suffix), name)]
            sidecar = None if row.caption.strip() else next(filter(None, map(self.find, names)), None)
            with suppress(FiboError):
                yield replace(row, caption=read_text(sidecar, MAX_BYTES)) if sidecar else row

"""The layouts of a dataset folder, each read as rows of (image, caption, rejected image, input images)."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from PIL import Image

from ..caption.limits import MAX_BYTES
from ..errors import FiboError
from ..files.images import SUFFIXES, upright_rgb
from ..files.text import read_text

MAX_TABLE_BYTES = 1_000_000_000
COLUMNS = {
    "file_name": ("filename", "file", "image", "chosenfilename", "chosen", "outputfilename"),
    "caption": ("caption", "text", "prompt"),
    "rejected_file_name": ("rejectedfilename", "rejected"),
    "input_file_name": ("inputfilename", "inputfilename1"),
    **{f"input_file_name_{n}": (f"inputfilename{n}",) for n in (2, 3, 4)},
}


@dataclass(frozen=True)
class Row:
    """As it was found, and not yet checked. A row with a `fault` has nothing else."""

    where: str
    image: Path | Image.Image | None = None
    caption: str = ""
    rejected: Path | Image.Image | None = None
    references: tuple[Path | Image.Image, ...] = ()  # what an edit starts from
    fault: str = ""


def _columns(names: list[str]) -> dict[str, int]:
    """Where each of our columns is, whatever its case, spaces and underscores."""
    plain = [re.sub(r"[\W_]", "", name).lower() for name in names]
    found = {column: [plain.index(a) for a in aliases if a in plain] for column, aliases in COLUMNS.items()}
    return {column: places[0] for column, places in found.items() if places}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class Folder:
    def __init__(self, path: Path, ignore: Path | None = None) -> None:
        if not path.is_dir():
            raise FiboError(f"{path} is not a folder; a folder of images and captions was expected.")
        self.path = path = path.resolve()
        ignore = ignore and ignore.resolve()
        if ignore == path:
            raise FiboError(f"A run can't be written into its dataset's folder, {path}. Give it one of its own.")
        skipped = ignore if ignore and ignore.is_relative_to(path) else None
        relative = {f: f.relative_to(path) for f in sorted(path.rglob("*")) if f.is_file() and skipped not in f.parents}
        visible = {f: r for f, r in relative.items() if not any(p.startswith((".", "__MACOSX")) for p in r.parts)}
        self.files = {name.as_posix(): file for file, name in visible.items()}
        # Windows and macOS ignore case, and macOS spells accents differently, so tables written there do too.
        self.folded = {_folded(name): file for name, file in self.files.items()}
        self.images = [file for file in visible if file.suffix.lower() in SUFFIXES]

    def find(self, name: str) -> Path | None:
        """Only files that were listed in the folder are found, so no name leads out of it."""
        name = name.strip().replace("\\", "/").removeprefix("./")
        return self.files.get(name) or self.folded.get(_folded(name))

    def name(self, file: Path) -> str:
        return file.relative_to(self.path).as_posix()

    def rows(self) -> list[Row]:
        table, lines = self.find("metadata.csv"), self.find("metadata.jsonl")
        if table and lines:
            raise FiboError(f"{self.path} has both metadata.csv and metadata.jsonl. Keep one.")
        return list(self._csv(table) if table else self._jsonl(lines) if lines else self._sidecars())

    def unnamed(self, rows: list[Row]) -> list[str]:
        """The images that these rows pass over."""
        named = {file for row in rows for file in (row.image, row.rejected, *row.references, self.find(row.where))}
        return [self.name(image) for image in self.images if image not in named]

    def _row(self, where: str, names: dict[str, int], cells: list[Any]) -> Row:
        values = {column: cells[index] for column, index in names.items() if index < len(cells) and cells[index]}
        if "file_name" not in values:
            return Row(where, fault="It has no file_name.")
        files = {c: self.find(str(name)) for c, name in values.items() if c != "caption" and str(name).strip()}
        if missing := [str(values[column]) for column, file in files.items() if not file]:
            return Row(where, fault=f"{missing[0][:200]} is not in the folder.")
        caption = values.get("caption", "")
        text = caption if isinstance(caption, str) else json.dumps(caption)
        references = tuple(file for column, file in files.items() if file and column.startswith("input"))
        row = Row(where, files.get("file_name"), text, files.get("rejected_file_name"), references)
        return row if text.strip() else self._with_sidecar(row)

    def _csv(self, path: Path) -> Iterator[Row]:
        lines = io.StringIO(read_text(path, MAX_TABLE_BYTES), newline=None).readlines()
        headers = (
            (start, delimiter, next(csv.reader([line[:10_000]], delimiter=delimiter), []))
            for start, line in enumerate(lines[:20])  # a spreadsheet may put a title or `sep=;` first
            for delimiter in ",;\t|"
        )
        found = next((h for h in headers if {"file_name", "caption"} <= _columns(h[2]).keys()), None)
        if not found:
            raise FiboError(f"{path} has no header row with the columns file_name (or output_file_name) and caption.")
        start, delimiter, header = found
        reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
        width = max(i for i, name in enumerate(header) if name.strip()) + 1
        line = start + 2
        try:
            for cells in reader:
                where = f"{path.name} line {line}"
                line = start + 2 + reader.line_num
                if "".join(cells[width:]).strip():
                    yield Row(where, fault="It has more cells than the header. Is the caption in double quotes?")
                elif "".join(cells).strip() and cells != header:
                    yield self._row(where, _columns(header), cells)
        except csv.Error as error:
            raise FiboError(f"{path} can't be read from line {line} on: {error}. Is a quote left open?") from None

    def _jsonl(self, path: Path) -> Iterator[Row]:
        for number, line in enumerate(io.StringIO(read_text(path, MAX_TABLE_BYTES), newline=None), 1):
            where = f"{path.name} line {number}"
            if not line.strip():
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                yield Row(where, fault=f"It is not valid JSON: {error}.".replace("line 1 ", ""))
                continue
            if isinstance(record, dict):
                yield self._row(where, _columns([*record]), [*record.values()])
            else:
                yield Row(where, fault="It is not a JSON object.")

    def _sidecars(self) -> Iterator[Row]:
        return (self._with_sidecar(Row(self.name(image), image)) for image in self.images)

    def _with_sidecar(self, row: Row) -> Row:
        if not isinstance(row.image, Path):
            return row
        name = self.name(row.image)
        names = [stem + end for end in (".json", ".txt") for stem in (name.removesuffix(row.image.suffix), name)]
        sidecar = next(filter(None, map(self.find, names)), None)
        try:
            return replace(row, caption=read_text(sidecar, MAX_BYTES)) if sidecar else row
        except FiboError as error:
            return Row(row.where, fault=str(error))


def rows_in_memory(
    images: Sequence[Image.Image],
    captions: Sequence[str],
    rejected: Sequence[Image.Image],
    inputs: Sequence[Image.Image],
) -> list[Row]:
    """One caption may serve all the images."""
    count = len(images)
    if len(captions) not in (0, 1, count) or {len(rejected), len(inputs)} - {0, count}:
        given = f"{count} images, {len(captions)} captions, {len(rejected)} rejected and {len(inputs)} input images"
        raise FiboError(f"There are {given}. Give one caption for each image or one for all, and whole pairs.")
    texts = captions if len(captions) == count else [*(captions or [""])] * count
    return [
        Row(
            f"image {i + 1}",
            upright_rgb(image),
            texts[i],
            upright_rgb(rejected[i]) if rejected else None,
            tuple(map(upright_rgb, inputs[i : i + 1])),
        )
        for i, image in enumerate(images)
    ]

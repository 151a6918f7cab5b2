"""The layouts of a dataset folder, each read as rows of (image, caption, rejected image, input images)."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from ..caption import CaptionData, read_caption, tidy
from ..caption.limits import MAX_BYTES
from ..caption.reading import is_foreign
from ..errors import FiboError
from ..files.images import upright_rgb
from ..files.text import read_text
from .listing import Listing
from .tables import Record, find_columns, read_csv, read_jsonl

TABLES = ("metadata.csv", "metadata.jsonl")
SIDECARS = (".json", ".txt", ".caption")  # in order of preference
MAX_LISTED = 50  # names in one line of a report
REQUIRED = {"file_name", "caption"}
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


def listed(what: str, names: Sequence[str]) -> list[str]:
    """A line for a report, if there are any names."""
    more = ", …" if len(names) > MAX_LISTED else ""
    return [f"{what} ({len(names)}): {', '.join(names[:MAX_LISTED])}{more}"] if names else []


def _parsed(text: str) -> CaptionData:
    try:
        return tidy(read_caption(text))
    except FiboError:  # it is reported if this is the caption that counts
        return {"short_description": text}


class Folder(Listing):
    """A table covers its own folder and those below it. Images elsewhere have their captions in files beside them."""

    def __init__(self, path: Path, ignore: Path | None = None) -> None:
        super().__init__(path, ignore)
        self.tables = [file for file in self.files.values() if file.name.lower() in TABLES]
        self.read_files = set(self.tables)
        self.overruled: list[str] = []

    def rows(self) -> list[Row]:
        covered = [table.parent for table in self.tables]
        if twice := next((folder for folder in covered if covered.count(folder) > 1), None):
            raise FiboError(f"{twice} has both metadata.csv and metadata.jsonl. Keep one.")
        rows: list[Row] = []
        for table in sorted(self.tables, key=lambda file: len(file.parts)):  # an outer table overrules an inner one
            earlier = {row.image for row in rows if row.image}
            rows += [row for row in self._table_rows(table) if row.image not in earlier]
        loose = (image for image in self.images if set(covered).isdisjoint(image.parents))
        named = self._named(rows)
        return rows + [self._with_sidecar(Row(self.name(image), image)) for image in loose if image not in named]

    def _named(self, rows: list[Row]) -> set[Path]:
        sources = (each for row in rows for each in (row.image, row.rejected, *row.references, self.find(row.where)))
        return {source for source in sources if isinstance(source, Path)}

    def unnamed(self, rows: list[Row]) -> list[str]:
        """The images that these rows don't use."""
        named = self._named(rows)
        return [self.name(image) for image in self.images if image not in named]

    def remarks(self, rows: list[Row]) -> list[str]:
        """Accounts for every file that is in none of these rows."""
        known = self._named(rows) | self.read_files | set(self.images)
        others = [name for name, file in self.files.items() if file not in known]
        return [
            *listed("Images that no usable row names", self.unnamed(rows)),
            *listed("Captions that differ from the one in use, and are ignored", self.overruled),
            *listed("Other files, which are not used", others),
            *listed("Left out", self.left_out),
        ]

    def _table_rows(self, table: Path) -> Iterator[Row]:
        def names_a_file(record: Record) -> bool:
            return self.find(record.values.get("file_name", ""), table.parent) is not None

        is_csv = table.suffix.lower() == ".csv"
        for record in read_csv(table, COLUMNS, REQUIRED, names_a_file) if is_csv else read_jsonl(table, COLUMNS):
            yield self._row(table, record)

    def _row(self, table: Path, record: Record) -> Row:
        where, values = f"{self.name(table)} line {record.line}", record.values
        if record.fault or "file_name" not in values:
            return Row(where, fault=record.fault or "It has no file_name.")
        files = {column: self.find(name, table.parent) for column, name in values.items() if column != "caption"}
        if missing := [values[column] for column, file in files.items() if not file]:
            return Row(where, fault=f"{missing[0][:200]} is not in the folder.")
        references = tuple(file for column, file in files.items() if file and column.startswith("input"))
        row = Row(where, files["file_name"], values.get("caption", ""), files.get("rejected_file_name"), references)
        return self._with_sidecar(row)

    def _sidecars(self, image: Path) -> Iterator[Path]:
        name = self.name(image)
        names = (stem + suffix for suffix in SIDECARS for stem in (name, name.removesuffix(image.suffix)))
        return filter(None, map(self.find, names))

    def _with_sidecar(self, row: Row) -> Row:
        """The table's caption, or else the first file's. A downloader's record counts only for a caption inside it."""
        assert isinstance(row.image, Path)
        found, recorded = [(row.where, row.caption)] if row.caption.strip() else [], []
        for file in self._sidecars(row.image):
            try:
                text = read_text(file, MAX_BYTES)
            except FiboError as error:
                if not found:
                    return Row(row.where, fault=str(error))
                continue
            if file.suffix.lower() == ".json" and is_foreign(values := _parsed(text)):
                column = find_columns([*values], COLUMNS).get("caption")
                inner = None if column is None else [*values.values()][column]
                recorded += [(file, inner if isinstance(inner, str) else json.dumps(inner))] if inner else []
            elif text.strip():
                self.read_files.add(file)
                found.append((self.name(file), text))
        if not found and recorded:
            self.read_files.add(recorded[0][0])
            return replace(row, caption=recorded[0][1])
        for name, text in found[1:]:
            if _parsed(text) != _parsed(found[0][1]):
                self.overruled.append(f"{name} (for {found[0][0]})")
        return replace(row, caption=found[0][1]) if found else row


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

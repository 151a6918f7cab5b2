"""The layouts of a dataset folder, each read as rows of (image, caption, rejected image, input images)."""

import json
import re
from collections import Counter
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
    "mask_file_name": ("maskfilename",),
    "repeats": ("repeats", "numrepeats"),
}
MASK_ENDINGS = ("-masklabel", "_mask", "-mask", ".mask")  # of a mask's stem, after that of its picture
REPEATED = re.compile(r"([1-9]\d{0,2})_.+")  # a folder's name, as kohya's trainer reads it


@dataclass(frozen=True)
class Row:
    """As it was found, and not yet checked. A row with a `fault` may have nothing else."""

    where: str
    image: Path | Image.Image | None = None
    caption: str = ""
    rejected: Path | Image.Image | None = None
    references: tuple[Path | Image.Image, ...] = ()  # what an edit starts from
    fault: str = ""
    mask: Path | Image.Image | None = None
    repeats: int = 1
    origin: Path | None = None  # the file that its caption is in
    line: int = 0  # where its record starts, if it is in a table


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
        self._stems = Counter(str(image.with_suffix("")).casefold() for image in self.images)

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
        rows += [self._with_sidecar(Row(self.name(image), image)) for image in loose if image not in named]
        return self._with_masks(rows)

    def _with_masks(self, rows: list[Row]) -> list[Row]:
        """A mask is named after its picture, or is in a folder `masks` beside it. One with a caption is a picture."""
        pictures = self._named([row for row in rows if row.caption.strip() or row.line])
        spare = {self.name(each.with_suffix("")).casefold(): each for each in self.images if each not in pictures}

        def mask_of(image: Path) -> Path | None:
            places = [image.with_name(name + end) for name in (image.stem, image.name) for end in MASK_ENDINGS]
            folders = [folder for folder in image.parents[:2] if folder.is_relative_to(self.path)]
            places += [folder / "masks" / image.stem for folder in folders]
            found = (spare.get(self.name(place).casefold()) for place in places)
            return next((mask for mask in found if mask not in (None, image)), None)

        rows = [replace(r, mask=r.mask or mask_of(r.image)) if isinstance(r.image, Path) else r for r in rows]
        masks = {row.mask for row in rows if row.mask}
        return [row for row in rows if row.image not in masks or row.image in pictures]

    def _repeats(self, image: Path) -> int:
        matches = filter(None, map(REPEATED.fullmatch, self.name(image).split("/")[:-1]))
        return next((int(match[1]) for match in matches), 1)

    def _named(self, rows: list[Row]) -> set[Path]:
        sources = (each for row in rows for each in (row.image, row.rejected, row.mask, *row.references))
        return {each for each in (*sources, *(self.find(row.where) for row in rows)) if isinstance(each, Path)}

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
        files = {column: self.find(name, table.parent) for column, name in values.items() if "file_name" in column}
        if not (repeats := re.fullmatch(r"(\d{1,3})(\.0+)?", values.get("repeats", "1").strip())):
            return Row(where, fault="Its repeats are not a whole number up to 999.")
        if missing := [values[column] for column, file in files.items() if not file]:
            return Row(where, fault=f"{missing[0][:200]} is not in the folder.")
        references = tuple(file for column, file in files.items() if file and column.startswith("input"))
        row = Row(where, files["file_name"], values.get("caption", ""), files.get("rejected_file_name"), references)
        row = self._with_sidecar(
            replace(
                row, mask=files.get("mask_file_name"), origin=table if values.get("caption") else None, line=record.line
            )
        )
        return replace(row, repeats=int(repeats[1])) if "repeats" in values else row

    def _sidecars(self, image: Path) -> Iterator[Path]:
        name = self.name(image)
        names = (stem + suffix for suffix in SIDECARS for stem in (name, name.removesuffix(image.suffix)))
        return filter(None, map(self.find, names))

    def new_sidecar(self, image: Path) -> Path | None:
        """A free name for its caption's file. None if others' files have taken them."""
        names = [image.with_name(f"{image.name}.json")]  # also where a downloader's record has the shorter name
        if self._stems[str(image.with_suffix("")).casefold()] == 1:  # unlike a.png and a.jpg
            names.insert(0, image.with_suffix(".json"))
        return next((file for file in names if not self.find(self.name(file))), None)

    def _with_sidecar(self, row: Row) -> Row:
        """The table's caption, or else the first file's. A downloader's record counts only for a caption inside it."""
        assert isinstance(row.image, Path)
        found, recorded = [(row.where, row.caption)] if row.caption.strip() else [], []
        image, row = row.image, replace(row, repeats=self._repeats(row.image))
        for file in self._sidecars(image):
            try:
                text = read_text(file, MAX_BYTES)
            except FiboError as error:
                if not found:
                    return replace(row, fault=str(error), origin=file)
                continue
            if file.suffix.lower() == ".json" and is_foreign(values := _parsed(text)):
                column = find_columns([*values], COLUMNS).get("caption")
                inner = None if column is None else [*values.values()][column]
                recorded += [(file, inner if isinstance(inner, str) else json.dumps(inner))] if inner else []
            elif text.strip():
                self.read_files.add(file)
                row = row if found else replace(row, origin=file)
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
    masks: Sequence[Image.Image] = (),
) -> list[Row]:
    """One caption may serve all the images."""
    count = len(images)
    if len(captions) not in (0, 1, count) or {len(rejected), len(inputs)} - {0, count}:
        given = f"{count} images, {len(captions)} captions, {len(rejected)} rejected and {len(inputs)} input images"
        raise FiboError(f"There are {given}. Give one caption for each image or one for all, and whole pairs.")
    if len(masks) not in (0, count):
        raise FiboError(f"There are {count} images and {len(masks)} masks. Give one mask for each image.")
    texts = captions if len(captions) == count else [*(captions or [""])] * count
    return [
        Row(
            f"image {i + 1}",
            upright_rgb(image),
            texts[i],
            upright_rgb(rejected[i]) if rejected else None,
            tuple(map(upright_rgb, inputs[i : i + 1])),
            mask=masks[i] if masks else None,
        )
        for i, image in enumerate(images)
    ]

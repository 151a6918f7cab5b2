"""A checked dataset, and the report on it."""

from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from PIL import Image

from ..caption import CaptionData, is_prose, notes, read_caption, tidy, to_wire
from ..caption.wire import require_instruction
from ..data.folder import Folder, Row
from ..data.pictures import Picture
from ..errors import FiboError
from ..files.sheets import labelled_sheet
from .config import DatasetSettings

SHEET_IMAGES, SHEET_COLUMNS, SHEET_CELL = 48, 8, 160


@dataclass(frozen=True)
class Example:
    where: str
    picture: Picture
    caption: str  # in wire format
    rejected: Picture | None = None  # the worse image of a preference pair
    references: tuple[Picture, ...] = ()  # what an edit starts from

    def with_caption(self, change: Callable[[CaptionData], CaptionData]) -> "Example":
        return replace(self, caption=to_wire(change(read_caption(self.caption))))


@dataclass(frozen=True)
class Dataset:
    examples: list[Example]
    bad_rows: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    skip_bad_rows: bool = False

    def without(self, fault_of: Callable[[Example], str | None]) -> "Dataset":
        """With each example that has a fault moved to the bad rows."""
        faults = [(example, fault_of(example)) for example in self.examples]
        bad = [f"{example.where}: {fault}" for example, fault in faults if fault]
        return replace(self, examples=[e for e, fault in faults if not fault], bad_rows=self.bad_rows + bad)

    def require_usable(self) -> None:
        if self.bad_rows and not self.skip_bad_rows:
            count = len(self.bad_rows)
            raise FiboError(
                f"Bad rows in the dataset: {count}. Fix them, or set skip_bad_rows. First: {self.bad_rows[0]}"
            )
        if not self.examples:
            raise FiboError("The dataset has no usable images.")

    def report(self) -> str:
        pairs = sum(example.rejected is not None for example in self.examples)
        edits = sum(bool(example.references) for example in self.examples)
        shapes = Counter(example.picture.bucket(1024) for example in self.examples)
        lines = [f"Usable: {len(self.examples)}" + (f" (preference pairs: {pairs})" if pairs else "")]
        lines[0] += f" (edits: {edits})" if edits else ""
        if shapes:
            lines.append("Buckets at size 1024: " + ", ".join(f"{w}x{h} ({n})" for (w, h), n in shapes.most_common()))
        lines.append(f"Bad rows: {len(self.bad_rows)}" + (", skipped" if self.bad_rows and self.skip_bad_rows else ""))
        return "\n".join([*lines, *(f"  {row}" for row in self.bad_rows), *self.remarks])

    def contact_sheet(self) -> Image.Image:
        """Evenly spaced examples, cropped as training crops them."""
        shown = self.examples[:: -(-len(self.examples) // SHEET_IMAGES) or 1]
        cells: list[tuple[Picture, str]] = []
        for example in shown:
            cells += [(reference, "input") for reference in example.references]
            cells.append((example.picture, example.where))
            if example.rejected:
                cells.append((example.rejected, "rejected"))
        images = [picture.fitted(picture.bucket(SHEET_CELL)) for picture, _ in cells]
        title = f"{len(shown)} of {len(self.examples)}"
        columns = max(min(len(cells), SHEET_COLUMNS), 2)
        return labelled_sheet(images, [label for _, label in cells], columns, (SHEET_CELL, SHEET_CELL), title)


def overlay(base: Any, top: Any) -> Any:
    """`top`'s fields over `base`'s; lists go item by item."""
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {key: overlay(base.get(key), value) for key, value in top.items()}
    if isinstance(base, list) and isinstance(top, list):
        return [*map(overlay, base, top), *base[len(top) :], *top[len(base) :]]
    return top


def _caption(row: Row, trigger: str, constants: CaptionData) -> str:
    field = "edit_instruction" if row.references else "short_description"
    caption = overlay(tidy(read_caption(row.caption, field)), constants)
    summary = str(caption.get(field) or "")
    if trigger.casefold() not in summary.casefold():
        caption[field] = f"{trigger}, {summary}" if summary else trigger
    if row.references:
        require_instruction(caption)
    if not tidy(caption):
        raise FiboError("It has no caption.")
    return to_wire(caption)


def check_rows(rows: Iterable[Row], settings: DatasetSettings) -> Dataset:
    """Decode every image and read every caption."""
    if settings.constants.strip() and is_prose(settings.constants):
        raise FiboError('constants must be a partial JSON caption, such as {"artistic_style": "linocut"}.')
    constants = read_caption(settings.constants)

    def check(row: Row) -> Example | str:
        if row.fault or row.image is None:
            return f"{row.where}: {row.fault or 'It has no file_name.'}"
        try:
            caption = _caption(row, settings.trigger.strip(), constants)
            rejected = Picture.of(row.rejected) if row.rejected else None
            return Example(row.where, Picture.of(row.image), caption, rejected, tuple(map(Picture.of, row.references)))
        except FiboError as error:
            return f"{row.where}: {error}"

    rows = list(rows)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(check, rows))
    examples = [result for result in results if isinstance(result, Example)]
    counted = Counter(note for example in examples for note in notes(read_caption(example.caption)))
    remarks = [f"Captions ({count}): {note}" for note, count in counted.most_common(20)]
    texts = [row.caption for row, result in zip(rows, results) if isinstance(result, Example)]
    if blank := sum(not text.strip() for text in texts):
        remarks.append(f"Images with no caption of their own, only the trigger and constants: {blank}")
    if prose := sum(map(is_prose, texts)) - blank:
        remarks.append(f"Plain-text captions, used as short_description or edit_instruction: {prose}")
    return Dataset(examples, [r for r in results if isinstance(r, str)], remarks, settings.skip_bad_rows)


def read_dataset(path: Path, settings: DatasetSettings, ignore: Path | None = None) -> Dataset:
    """`ignore` is a run's folder, which may lie inside."""
    folder = Folder(path, ignore)
    rows = folder.rows()
    dataset = check_rows(rows, settings)
    if unused := folder.unnamed(rows):
        dataset.remarks.append(f"Images that no usable row names ({len(unused)}): {', '.join(unused)}")
    return dataset

"""A checked dataset, and the report on it."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import Image

from ..caption import CaptionData, is_prose, notes, read_caption, require_fields, tidy, to_wire
from ..caption.limits import leaves
from ..caption.paths import overlay, with_value
from ..caption.wire import require_instruction
from ..data.folder import Folder, Row
from ..data.pictures import Picture
from ..errors import FiboError, naming
from ..files.sheets import labelled_sheet
from . import format_1
from .config import DatasetSettings
from .examples import Example

SHEET_IMAGES, SHEET_COLUMNS, SHEET_CELL = 48, 8, 160
PLACEHOLDER = re.compile(r"\[trigger\]", re.IGNORECASE)
EMPTY = "Put images in the folder, each with a .txt or .json caption of the same name, or with a metadata.csv."


@dataclass(frozen=True)
class Dataset:
    examples: list[Example]
    bad_rows: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    skip_bad_rows: bool = False
    in_format_1: Callable[[], list[Example]] = list  # the examples that an unfinished run of that format began with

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
            raise FiboError(f"The dataset has no usable images. {EMPTY}")

    def report(self) -> str:
        pairs = sum(example.rejected is not None for example in self.examples)
        edits = sum(bool(example.references) for example in self.examples)
        shapes = Counter(example.picture.bucket(1024) for example in self.examples)
        lines = [f"Usable: {len(self.examples)}" + (f" (preference pairs: {pairs})" if pairs else "")]
        lines[0] += f" (edits: {edits})" if edits else ""
        if shapes:
            lines.append("Buckets at size 1024: " + ", ".join(f"{w}x{h} ({n})" for (w, h), n in shapes.most_common()))
        lines.append(f"Bad rows: {len(self.bad_rows)}" + (", skipped" if self.bad_rows and self.skip_bad_rows else ""))
        if not self.examples and not self.bad_rows:
            lines.insert(1, f"There are no images to train on. {EMPTY}")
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


def _with_trigger(caption: CaptionData, field: str, trigger: str) -> CaptionData:
    """In place of each placeholder, and at the start of `field` unless it has those very words."""
    for path, value in list(leaves(caption)):
        if isinstance(value, str) and PLACEHOLDER.search(value):
            if not trigger:
                raise FiboError("Its caption has [trigger], but no trigger is set.")
            caption = with_value(caption, path, trigger.join(PLACEHOLDER.split(value)))
    summary = str(caption.get(field) or "")
    if not trigger or re.search(rf"(?<!\w){re.escape(trigger)}(?!\w)", summary, re.IGNORECASE):
        return caption
    return caption | {field: f"{trigger}, {summary}" if summary else trigger}


def _caption(row: Row, trigger: str, constants: CaptionData) -> str:
    field = "edit_instruction" if row.references else "short_description"
    caption = overlay(tidy(require_fields(read_caption(row.caption, field))), constants)
    caption = _with_trigger(caption, field, trigger)
    if row.references:
        require_instruction(caption)
    if not tidy(caption):
        raise FiboError("It has no caption.")
    return to_wire(caption)


def check_rows(rows: Iterable[Row], settings: DatasetSettings) -> Dataset:
    """Decode every image and read every caption."""
    if settings.constants.strip() and is_prose(settings.constants):
        raise FiboError('constants must be a partial JSON caption, such as {"artistic_style": "linocut"}.')
    with naming("constants"):
        constants = read_caption(settings.constants)

    def check(row: Row) -> Example | str:
        if row.fault or row.image is None:
            return f"{row.where}: {row.fault or 'It has no file_name.'}"
        try:
            caption = _caption(row, tidy(settings.trigger.strip()), constants)
            rejected = Picture.of(row.rejected) if row.rejected else None
            return Example(row.where, Picture.of(row.image), caption, rejected, tuple(map(Picture.of, row.references)))
        except FiboError as error:
            return f"{row.where}: {error}"

    rows = list(rows)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(check, rows))
    examples = [result for result in results if isinstance(result, Example)]
    counted = Counter(note for example in examples for note in notes(json.loads(example.caption)))
    remarks = [f"Captions ({count}): {note}" for note, count in counted.most_common(20)]
    texts = [row.caption for row, result in zip(rows, results) if isinstance(result, Example)]
    if blank := sum(not text.strip() for text in texts):
        remarks.append(f"Images with no caption of their own, only the trigger and constants: {blank}")
    if prose := sum(map(is_prose, texts)) - blank:
        remarks.append(f"Plain-text captions, used as short_description or edit_instruction: {prose}")
    return Dataset(
        examples=examples,
        bad_rows=[result for result in results if isinstance(result, str)],
        remarks=remarks,
        skip_bad_rows=settings.skip_bad_rows,
        in_format_1=lambda: format_1.examples_of(rows, settings),
    )


def read_dataset(path: Path, settings: DatasetSettings, ignore: Path | None = None) -> Dataset:
    """`ignore` is a run's folder, which may lie inside."""
    folder = Folder(path, ignore)
    rows = folder.rows()
    dataset = check_rows(rows, settings)

    def in_format_1() -> list[Example]:
        return format_1.examples_of(format_1.FolderReader(path, ignore).rows(), settings)

    return replace(dataset, remarks=[*dataset.remarks, *folder.remarks(rows)], in_format_1=in_format_1)

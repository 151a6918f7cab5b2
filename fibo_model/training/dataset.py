"""A checked dataset, and the report on it."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from PIL import Image

from ..caption import CaptionData, is_prose, notes, read_caption, require_fields, tidy, to_wire
from ..caption.paths import overlay
from ..caption.wire import require_instruction
from ..data.duplicates import near_duplicates
from ..data.folder import Folder, Row, listed
from ..data.masks import LossMask
from ..data.pictures import Picture
from ..errors import FiboError, naming
from ..files.sheets import labelled_sheet
from . import format_1
from .config import DatasetSettings
from .examples import Example
from .subjects import with_subject, with_trigger, without_trigger

SHEET_IMAGES, SHEET_COLUMNS, SHEET_CELL = 48, 8, 160
Progress = Callable[[int, int], object]  # images checked, and in all
EMPTY = "Put images in the folder, each with a .txt or .json caption of the same name, or with a metadata.csv."


@dataclass(frozen=True)
class Dataset:
    examples: list[Example]
    bad_rows: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    settings: DatasetSettings = field(default_factory=lambda: DatasetSettings.of({}))
    in_format_1: Callable[[], list[Example]] = list  # the examples that an unfinished run of that format began with

    def without(self, fault_of: Callable[[Example], str | None]) -> "Dataset":
        """With each example that has a fault moved to the bad rows."""
        faults = [(example, fault_of(example)) for example in self.examples]
        bad = [f"{example.where}: {fault}" for example, fault in faults if fault]
        return replace(self, examples=[e for e, fault in faults if not fault], bad_rows=self.bad_rows + bad)

    def require_usable(self) -> None:
        if self.bad_rows and not self.settings.skip_bad_rows:
            count = len(self.bad_rows)
            raise FiboError(
                f"Bad rows in the dataset: {count}. Fix them, or set skip_bad_rows. First: {self.bad_rows[0]}"
            )
        if not self.examples:
            raise FiboError(f"The dataset has no usable images. {EMPTY}")

    def split(self, share: float) -> tuple[list[Example], list[Example]]:
        """Those to train on, with their repeats, and those that are held out.

        A picture is never on both sides. One with a near-duplicate is held out last, since it would be no test.
        """
        held = set[str]()
        if share:
            pictures = [*{example.picture.digest: example.picture for example in self.examples}.values()]
            if len(pictures) < 2:
                raise FiboError("validation needs at least two pictures: one to train on, and one to hold out.")
            alike = near_duplicates(pictures)
            order = sorted((index in alike, picture.digest) for index, picture in enumerate(pictures))
            held = {digest for _, digest in order[: min(max(round(share * len(order)), 1), len(order) - 1)]}
        trained = [each for each in self.examples if each.picture.digest not in held for _ in range(each.repeats)]
        if not trained:
            raise FiboError("Every picture has 0 repeats or is held out, so there is nothing to train on.")
        return trained, [example for example in self.examples if example.picture.digest in held]

    def report(self) -> str:
        pairs = sum(example.rejected is not None for example in self.examples)
        edits = sum(bool(example.references) for example in self.examples)
        shapes = Counter(example.picture.bucket(1024) for example in self.examples)
        lines = [f"Usable: {len(self.examples)}" + (f" (preference pairs: {pairs})" if pairs else "")]
        lines[0] += f" (edits: {edits})" if edits else ""
        if shapes:
            lines.append("Buckets at size 1024: " + ", ".join(f"{w}x{h} ({n})" for (w, h), n in shapes.most_common()))
        lines.append(
            f"Bad rows: {len(self.bad_rows)}" + ", skipped" * bool(self.bad_rows and self.settings.skip_bad_rows)
        )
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


def _captions(row: Row, settings: DatasetSettings, constants: CaptionData) -> tuple[str, str]:
    """As it is trained, and without the trigger."""
    field, trigger = "edit_instruction" if row.references else "short_description", tidy(settings.trigger.strip())
    own = tidy(require_fields(read_caption(row.caption, field)))
    caption = with_trigger(overlay(with_subject(own, settings.subject, trigger), constants), field, trigger)
    if row.references:
        require_instruction(caption)
    if not tidy(caption):
        raise FiboError("It has no caption.")
    return to_wire(caption), to_wire(plain) if trigger and (plain := without_trigger(own, trigger)) else ""


def row_checker(
    settings: DatasetSettings, picture_of: Callable[[Any], Picture] = Picture.of
) -> Callable[[Row], Example | str]:
    """It gives a row's example, or its fault."""
    if settings.constants.strip() and is_prose(settings.constants):
        raise FiboError('constants must be a partial JSON caption, such as {"artistic_style": "linocut"}.')
    if settings.subject != "none" and not settings.trigger.strip():
        raise FiboError(f"The {settings.subject} needs a trigger: a word or phrase that will stand for it.")
    with naming("constants"):
        constants = read_caption(settings.constants)

    def check(row: Row) -> Example | str:
        if row.fault or row.image is None:
            return row.fault or "It has no file_name."
        try:
            (caption, plain), picture = _captions(row, settings, constants), picture_of(row.image)
            own_alpha = LossMask(picture, is_alpha=True) if settings.alpha_masks else None
            return Example(
                row.where,
                picture,
                caption,
                rejected=picture_of(row.rejected) if row.rejected else None,
                references=tuple(map(picture_of, row.references)),
                mask=LossMask.of(row.mask, picture) if row.mask else own_alpha,
                repeats=row.repeats,
                plain_caption=plain,
            )
        except FiboError as error:
            return str(error)

    return check


def _remarks(examples: list[Example], texts: list[str], settings: DatasetSettings) -> list[str]:
    """`texts` are their captions as they were found."""
    captions = [json.loads(example.caption) for example in examples]
    counted = Counter(note for caption in captions for note in notes(caption))
    blank, has_subject = sum(not text.strip() for text in texts), settings.subject in ("character", "product")
    counts = {
        "Images with no caption of their own, only the trigger and constants": blank,
        "Plain-text captions, used as short_description or edit_instruction": sum(map(is_prose, texts)) - blank,
        f"Captions with no objects, in which the {settings.subject} can't be replaced": has_subject
        and sum("objects" not in caption for caption in captions),
        "Images with a loss mask": sum(example.mask is not None for example in examples),
    }
    repeats = Counter(example.repeats for example in examples if example.repeats != 1)
    distinct = [*{example.picture.digest: example for example in examples}.values()]
    alike = near_duplicates([example.picture for example in distinct])
    return [
        *(f"Captions ({count}): {note}" for note, count in counted.most_common(20)),
        *(f"{what}: {count}" for what, count in counts.items() if count),
        *(f"Images that are repeated {times} times: {count}" for times, count in sorted(repeats.items())),
        *listed("Near-duplicates", [f"{distinct[a].where} of {distinct[b].where}" for a, b in alike.items() if b < a]),
    ]


def check_rows(rows: Iterable[Row], settings: DatasetSettings, progress: Progress = lambda *_: None) -> Dataset:
    """Decode every image and read every caption."""
    rows, results = list(rows), []
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(row_checker(settings), rows):
            results.append(result)
            progress(len(results), len(rows))
    examples = [result for result in results if isinstance(result, Example)]
    texts = [row.caption for row, result in zip(rows, results) if isinstance(result, Example)]
    return Dataset(
        examples=examples,
        bad_rows=[f"{row.where}: {result}" for row, result in zip(rows, results) if isinstance(result, str)],
        remarks=_remarks(examples, texts, settings),
        settings=settings,
        in_format_1=lambda: format_1.examples_of(rows, settings),
    )


def excluded_in(folder: Folder, settings: DatasetSettings) -> set[Path]:
    return {file for name in settings.exclude.splitlines() if (file := folder.find(name))}


def read_dataset(
    path: Path, settings: DatasetSettings, ignore: Path | None = None, progress: Progress = lambda *_: None
) -> Dataset:
    """`ignore` is a run's folder, which may lie inside."""
    folder = Folder(path, ignore)
    rows, excluded = folder.rows(), excluded_in(folder, settings)
    dataset = check_rows((row for row in rows if row.image not in excluded), settings, progress)
    remarks = [*listed("Excluded", sorted(map(folder.name, excluded))), *folder.remarks(rows)]

    def in_format_1() -> list[Example]:
        return format_1.examples_of(format_1.FolderReader(path, ignore).rows(), settings)

    return replace(dataset, remarks=[*dataset.remarks, *remarks], in_format_1=in_format_1)

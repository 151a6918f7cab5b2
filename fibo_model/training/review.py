"""Going through a dataset picture by picture: each one's problems, and changes to one caption or to many."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..caption import CaptionData, is_prose, notes, read_caption
from ..caption.limits import leaves
from ..caption.paths import parse_path, set_attribute, with_value
from ..data.caption_edits import earlier_caption, save_captions
from ..data.duplicates import MAX_PICTURES, near_duplicates
from ..data.folder import Folder, Row
from ..data.pictures import Picture
from ..errors import FiboError, naming
from .config import DatasetSettings
from .dataset import row_checker

MIN_KEPT = 0.8  # of a picture's area, by the crop


@lru_cache(maxsize=MAX_PICTURES)
def _picture_as_of(path: Path, *_: int) -> Picture:
    return Picture.of(path)


def _picture(path: Path) -> Picture:
    return _picture_as_of(path, path.stat().st_mtime_ns, path.stat().st_size)


def _caption_of(row: Row) -> CaptionData:
    return read_caption(row.caption, "edit_instruction" if row.references else "short_description")


class Review:
    """A row is known by its `where`. Problems are by kind, each with a sentence."""

    def __init__(self, path: Path) -> None:
        self.folder = Folder(path)
        self.rows = {row.where: row for row in self.folder.rows()}
        if len(self.rows) > MAX_PICTURES:
            raise FiboError(f"This dataset has {len(self.rows):,} rows. Review takes up to {MAX_PICTURES:,}.")

    def _row(self, where: str, name: str | None = None) -> Row:
        row = self.rows.get(where)
        if not row or not isinstance(row.image, Path) or name not in (None, self.folder.name(row.image)):
            raise FiboError(f"{where[:100]} has no picture, or the dataset has changed. Open Review again.")
        return row

    def overview(self, settings: DatasetSettings, size: int) -> list[dict[str, Any]]:
        check, items, pictures = row_checker(settings, _picture), list[dict[str, Any]](), {}
        for row in self.rows.values():
            problems, item = dict[str, str](), dict[str, Any](where=row.where, repeats=row.repeats)
            if isinstance(example := check(row), str):
                problems["bad" if row.caption.strip() or row.fault else "no caption"] = example
            elif not row.caption.strip():
                problems["no caption"] = "It has no caption of its own."
            elif is_prose(row.caption):
                problems["plain text"] = "Its caption is plain text. FIBO learns better from a full one."
            elif found := notes(json.loads(example.caption)):
                problems["odd fields"] = " ".join(found[:3])
            if isinstance(row.image, Path):
                item |= {"name": self.folder.name(row.image), "masked": row.mask is not None}
                try:
                    pictures[len(items)] = picture = _picture(row.image)
                except FiboError as error:
                    problems["bad"] = str(error)
                else:
                    item |= {
                        "aspect": picture.aspect,
                        "crop": (crop := picture.crop(size)),
                        "stamp": picture.digest[:12],
                    }
                    if picture.is_small_for(size):
                        problems["too small"] = f"It is too small for size {size}, and would be enlarged."
                    if crop[0] * crop[1] < MIN_KEPT:
                        problems["cropped"] = f"The crop keeps only {crop[0] * crop[1]:.0%} of it."
            items.append(item | {"problems": problems})
        numbers = [*pictures]
        for one, other in near_duplicates([*pictures.values()]).items():
            items[numbers[one]]["problems"]["near-duplicate"] = (
                f"It is nearly the same as {items[numbers[other]]['name']}."
            )
        return items

    def caption(self, where: str) -> dict[str, Any]:
        """`caption` is None if the text can't be read."""
        row = self._row(where)
        assert isinstance(row.image, Path)
        try:
            caption = _caption_of(row)
        except FiboError:
            caption = None
        return {"text": row.caption, "caption": caption, "earlier": earlier_caption(self.folder, row.image)}

    def save(self, where: str, name: str, was: str, caption: CaptionData) -> None:
        """`was` is the text that the user has edited."""
        if (row := self._row(where, name)).caption != was:
            raise FiboError(f"The caption of {name} was changed elsewhere meanwhile, so yours isn't saved.")
        save_captions(self.folder, [(row, caption)])

    def change_all(self, wheres: Sequence[str], path: str, find: str, value: str) -> dict[str, Any]:
        """Sets the attribute; or with `find`, replaces those whole words in it, or anywhere if there is no path."""
        if not (path.strip() or find.strip()):
            raise FiboError("Give a field to set, or words to replace.")
        within = parse_path(path) if path.strip() else ()
        words, changes, skipped = re.compile(rf"(?<!\w){re.escape(find.strip())}(?!\w)", re.IGNORECASE), [], []
        for where in dict.fromkeys(wheres):
            try:
                with naming(where):
                    before = after = _caption_of(row := self._row(where))
                    if row.fault:
                        raise FiboError(row.fault)
                    if not find.strip():
                        after = set_attribute(before, path, value)
            except FiboError as error:
                skipped.append(str(error))
                continue
            for at, text in leaves(before) if find.strip() else ():
                if isinstance(text, str) and at[: len(within)] == within:
                    after = with_value(after, at, words.sub(lambda _: value, text))
            changes += [(row, after)] if after != before else []
        if skipped and len(skipped) == len(set(wheres)):
            raise FiboError(skipped[0])
        save_captions(self.folder, changes)
        return {"changed": len(changes), "skipped": skipped}

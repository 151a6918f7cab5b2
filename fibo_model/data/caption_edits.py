"""Writing a dataset's captions back to where they came from. Each earlier one is kept."""

from collections.abc import Sequence
from pathlib import Path

from ..caption import CaptionData, is_prose, read_caption, tidy
from ..caption.files import to_readable
from ..caption.limits import MAX_BYTES
from ..errors import FiboError
from ..files.atomic import atomic
from ..files.text import read_bytes, read_text
from .folder import COLUMNS, REQUIRED, Folder, Row
from .tables import MISSING, with_cells

EARLIER = ".earlier-captions"  # hidden, so it is no part of the dataset


def _versions(folder: Folder, image: Path) -> list[Path]:
    files = (folder.path / EARLIER / folder.name(image)).glob("*.txt")
    return sorted((file for file in files if file.stem.isdigit()), key=lambda file: int(file.stem))


def earlier_caption(folder: Folder, image: Path) -> str | None:
    return read_text(versions[-1], MAX_BYTES) if (versions := _versions(folder, image)) else None


def _text(row: Row, caption: CaptionData, in_table: bool) -> str:
    """Plain text stays plain text, for the other trainers that read it."""
    only = "edit_instruction" if row.references else "short_description"
    text = caption.get(only)
    if caption.keys() == {only} and isinstance(text, str) and row.caption.strip() and is_prose(row.caption):
        is_formula = in_table and text.startswith(("=", "+", "-", "@"))
        if is_prose(text) and read_caption(text, only) == caption and not is_formula and text not in MISSING:
            return text
    readable = to_readable(caption).decode()
    return " ".join(line.strip() for line in readable.splitlines()) if in_table else readable


def _target(folder: Folder, row: Row) -> Path:
    assert isinstance(row.image, Path)
    if not (path := row.origin or folder.new_sidecar(row.image)):
        raise FiboError(f"{row.where} has a .json file that holds no caption. Delete it, and save again.")
    if not path.resolve().is_relative_to(folder.path):
        raise FiboError(f"{folder.name(path)} is linked from outside the dataset's folder, so it isn't changed.")
    return path.resolve()


def _write(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def save_captions(folder: Folder, changes: Sequence[tuple[Row, CaptionData]]) -> None:
    """Everything is checked before anything is written."""
    files, tables, kept = dict[Path, bytes](), dict[Path, dict[int, str]](), dict[Path, bytes]()
    for row, caption in changes:
        if not isinstance(row.image, Path) or not (caption := tidy(caption, keep_unknown=True)):
            raise FiboError(f"The caption of {row.where} would be empty. To leave a picture out, exclude it.")
        path, in_table = _target(folder, row), row.origin in folder.tables
        if in_table:
            tables.setdefault(path, {})[row.line] = _text(row, caption, in_table)
        elif files.setdefault(path, content := _text(row, caption, in_table).encode()) != content:
            raise FiboError(f"{path.name} is the caption of several pictures, which would get different ones.")
        number = int(versions[-1].stem) + 1 if (versions := _versions(folder, row.image)) else 1
        earlier = read_bytes(path, 100 * MAX_BYTES) if path.exists() and not in_table else row.caption.encode()
        if earlier.strip():
            kept[folder.path / EARLIER / folder.name(row.image) / f"{number}.txt"] = earlier
    files |= {path: with_cells(path, COLUMNS, REQUIRED, "caption", cells) for path, cells in tables.items()}
    if outside := next((path for path in kept if not path.resolve().is_relative_to(folder.path)), None):
        raise FiboError(f"{outside.parent} is linked from outside the dataset's folder, so nothing is saved.")
    for path, content in (kept | files).items():
        _write(path, content)

"""A caption over lists of values for one or two attributes."""

from itertools import product
from typing import NamedTuple

from ..errors import FiboError
from .paths import parse_path, set_attribute, split_setting
from .schema import CaptionData

MAX_CELLS = 4096
EDIT_COLUMNS = 4

Setting = tuple[str, str]  # a path and its value


class Cell(NamedTuple):
    caption: CaptionData
    label: str


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _check_count(count: int) -> None:
    if count > MAX_CELLS:
        raise FiboError(f"This sweep has {count:,} cells; the limit is {MAX_CELLS:,}.")


def _cell(caption: CaptionData, *settings: Setting) -> Cell:
    for path, value in settings:
        caption = set_attribute(caption, path, value)
    label = "\n".join(
        f"{path.strip().removeprefix('photographic_characteristics.')}: {value}" for path, value in settings
    )
    return Cell(caption, label or "the original")


def _axis(path: str, text: str) -> list[Setting]:
    if not (values := _lines(text)):
        raise FiboError(f"The sweep has no values for {path.strip()[:60]}. Write one on each line.")
    return [(path, value) for value in values]


def sweep(caption: CaptionData, across: tuple[str, str], down: tuple[str, str] = ("", "")) -> tuple[list[Cell], int]:
    """The cells by row, and how many columns they make.

    Each axis is a path and its values, one on each line; `down` may be blank. With no path at all, each line is an edit
    of its own, `PATH=VALUE`, and the original comes first.
    """
    if not "".join((across[0], *down)).strip():
        _check_count(len(edits := _lines(across[1])) + 1)
        cells = [_cell(caption), *(_cell(caption, split_setting(edit)) for edit in edits)]
        return cells, min(len(cells), EDIT_COLUMNS)
    columns = _axis(*across)
    if not "".join(down).strip():
        _check_count(len(columns))
        return [_cell(caption, setting) for setting in columns], len(columns)
    _check_count(len(columns) * len(rows := _axis(*down)))
    if all(a == b for a, b in zip(parse_path(across[0]), parse_path(down[0]))):
        raise FiboError(f"Both of the sweep's attributes would set {across[0].strip()}.")
    return [_cell(caption, column, row) for row, column in product(rows, columns)], len(columns)

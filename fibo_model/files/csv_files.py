"""Writing a table that a spreadsheet opens as text."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from .atomic import atomic


def _cell(value: Any) -> Any:
    """A spreadsheet would run a text that begins like a formula."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with atomic(path) as partial, partial.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        table = csv.writer(file)
        table.writerow(map(_cell, header))
        table.writerows(map(_cell, row) for row in rows)

"""CSV and JSONL tables as people save them, read as records."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import FiboError
from ..files.text import decode, read_bytes, read_text

MAX_TABLE_BYTES = 1_000_000_000
MISSING = ("", "nan", "NaN", "NULL", "null", "None", "#N/A", "<NA>")  # as pandas, databases and spreadsheets write it
SPACE_AFTER_CELL = re.compile(r'(?<!")((?:"")*") +$')
Aliases = Mapping[str, Sequence[str]]  # each column's names, in lower case and without separators
Header = tuple[int, str, list[str]]  # its line's index, its delimiter and its cells


@dataclass(frozen=True)
class Record:
    line: int
    values: dict[str, str] = field(default_factory=dict)  # by column; empty cells are left out
    fault: str = ""


def plain_name(column: str) -> str:
    return re.sub(r"[\W_]", "", column).lower()


def find_columns(names: Sequence[str], aliases: Aliases) -> dict[str, int]:
    """Where each column is, whatever its case, spaces and underscores."""
    plain = [*map(plain_name, names)]
    found = {column: [plain.index(name) for name in known if name in plain] for column, known in aliases.items()}
    return {column: places[0] for column, places in found.items() if places}


def _record(line: int, columns: dict[str, int], cells: Sequence[Any], missing: Sequence[str] = MISSING) -> Record:
    present = {
        column: cells[index] for column, index in columns.items() if index < len(cells) and cells[index] is not None
    }
    texts = {column: cell if isinstance(cell, str) else json.dumps(cell) for column, cell in present.items()}
    return Record(line, {column: text for column, text in texts.items() if text.strip() not in missing})


def read_lines(path: Path) -> list[str]:
    return io.StringIO(read_text(path, MAX_TABLE_BYTES), newline=None).readlines()


def _possible_headers(lines: list[str]) -> Iterator[Header]:
    """A spreadsheet may put a title or `sep=;` first."""
    for index, line in enumerate(lines[:20]):
        for delimiter in ",;\t|":
            yield index, delimiter, next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])


def find_header(lines: list[str], aliases: Aliases, required: set[str]) -> Header | None:
    return next((each for each in _possible_headers(lines) if required <= find_columns(each[2], aliases).keys()), None)


def _typed_cells(line: str, delimiter: str) -> list[str]:
    """Of a line that no spreadsheet wrote. Quotes are text, unless they enclose a whole cell."""
    cell = rf' *"((?:[^"]|"")*)" *(?={re.escape(delimiter)})|([^{re.escape(delimiter)}]*)'
    found = re.findall(rf"(?:{cell}){re.escape(delimiter)}", line.rstrip("\n") + delimiter)
    return [quoted.replace('""', '"') or bare.lstrip(" ") for quoted, bare in found]


def _cells_at(lines: list[str], index: int, delimiter: str, is_row: Callable[[str], bool]) -> tuple[list[str], int]:
    """The cells of the record that starts at this line, and its number of lines. Raises if a quote is left open."""
    following = (SPACE_AFTER_CELL.sub(r"\1", lines[i]) for i in range(index, len(lines)))
    reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        if lines[index].count('"') % 2:
            raise
        return _typed_cells(lines[index], delimiter), 1
    if any(map(is_row, lines[index + 1 : index + reader.line_num])):
        raise csv.Error  # a quote in a later row has closed it
    return cells, reader.line_num


def read_csv(path: Path, aliases: Aliases, required: set[str], is_row: Callable[[Record], bool]) -> Iterator[Record]:
    """`is_row` tells whether a line inside quotes is really a row of its own."""
    lines = read_lines(path)
    if not (found := find_header(lines, aliases, required)):
        raise FiboError(f"{path} has no header row with the columns {' and '.join(sorted(required))}.")
    return _csv_records(lines, found, find_columns(found[2], aliases), is_row)


def _csv_records(
    lines: list[str],
    found: Header,
    columns: dict[str, int],
    is_row: Callable[[Record], bool],
    missing: Sequence[str] = MISSING,
) -> Iterator[Record]:
    index, delimiter, header = found[0] + 1, found[1], found[2]
    width = max(i for i, name in enumerate(header) if name.strip()) + 1

    def line_is_row(line: str) -> bool:
        return delimiter in line and is_row(_record(0, columns, _typed_cells(line, delimiter)))

    while index < len(lines):
        try:
            cells, count = _cells_at(lines, index, delimiter, line_is_row)
        except csv.Error:
            cells, count = [], 1
            yield Record(index + 1, fault='A double quote is not closed. Inside a quoted cell, write " as "".')
        if "".join(cells[width:]).strip():
            yield Record(
                index + 1, fault="It has more cells than the header. Is each text with a comma in double quotes?"
            )
        elif "".join(cells).strip() and cells != header:
            yield _record(index + 1, columns, cells, missing)
        index += count


def with_cells(path: Path, aliases: Aliases, required: set[str], column: str, cells: Mapping[int, str]) -> bytes:
    """The table with new cells in one column, by each record's line. Every other record stays letter for letter."""
    data = read_bytes(path, MAX_TABLE_BYTES)
    stored, lines = io.StringIO(decode(data, path.name), newline="").readlines(), read_lines(path)
    for line, cell in sorted(cells.items(), reverse=True):
        if path.suffix.lower() == ".jsonl":
            values = json.loads(lines[line - 1])
            key = [*values][find_columns([*values], aliases)[column]]
            values[key] = cell if isinstance(values[key], str) or not cell.startswith("{") else json.loads(cell)
            text, count = json.dumps(values, ensure_ascii=False), 1
        elif found := find_header(lines, aliases, required):
            (row, count), index = (
                _cells_at(lines, line - 1, found[1], lambda _: False),
                find_columns(found[2], aliases)[column],
            )
            row += [""] * (index + 1 - len(row))
            row[index] = cell
            csv.writer(written := io.StringIO(), delimiter=found[1]).writerow(row)
            text = written.getvalue().removesuffix("\r\n")
        last = stored[line - 2 + count]
        stored[line - 1 : line - 1 + count] = [text + last[len(last.rstrip("\r\n")) :]]
    return "".join(stored).encode(json.detect_encoding(data))


def read_jsonl(path: Path, aliases: Aliases | None) -> Iterator[Record]:
    """Without aliases, every key is a column, and only an empty text is a missing value."""
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        try:
            values = json.loads(line)
        except (ValueError, RecursionError) as error:
            yield Record(number, fault=f"It is not valid JSON: {error}.".replace("line 1 ", ""))
            continue
        if not isinstance(values, dict):
            yield Record(number, fault="It is not a JSON object.")
        elif aliases:
            yield _record(number, find_columns([*values], aliases), [*values.values()])
        else:
            yield _record(number, {key: index for index, key in enumerate(values)}, [*values.values()], [""])


def read_table(path: Path, known: set[str]) -> tuple[list[str], list[Record]]:
    """Every column, with every cell as it stands. The header is the line with the most `known` plain names."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise FiboError(f"{path.name} is a spreadsheet's own file. Save it as CSV UTF-8.")
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        records = [*read_jsonl(path, None)]
        return [*dict.fromkeys(column for record in records for column in record.values)], records

    def known_columns(header: Header) -> int:
        return len(known.intersection(map(plain_name, header[2])))

    found = max(_possible_headers(lines := read_lines(path)), key=known_columns, default=None)
    if not found or not known_columns(found):
        raise FiboError(f"{path.name} has no header row with a placeholder, an attribute path, name, seed or size.")
    columns = {name.strip(): index for index, name in enumerate(found[2]) if name.strip()}
    keys = [plain_name(name) for name in found[2] if plain_name(name)]
    if twice := next((name for name in columns if keys.count(plain_name(name)) > 1), None):
        raise FiboError(f"{path.name} has two columns called {twice[:60]}.")
    return [*columns], [*_csv_records(lines, found, columns, lambda _: False, [""])]

"""Text files, in UTF-8 or UTF-16."""

import json
from pathlib import Path

from ..errors import FiboError


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FiboError(f"{name} is not UTF-8 or UTF-16 text (line {line}). Save it as UTF-8.") from None


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(min(limit, path.stat().st_size or limit) + 1)  # a pipe has no size
    except FileNotFoundError:
        raise FiboError(f"Can't read {path}: no such file.") from None
    except OSError as error:
        raise FiboError(f"Can't read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise FiboError(f"{path} is over the limit of {limit:,} bytes.")
    return data


def read_text(path: Path, limit: int) -> str:
    return decode(read_bytes(path, limit), str(path))

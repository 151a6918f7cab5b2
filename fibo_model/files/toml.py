"""Settings files."""

import sys
from pathlib import Path
from typing import Any

from ..errors import FiboError
from .text import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_BYTES = 1_000_000


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, MAX_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise FiboError(f"{path} is not valid TOML: {error}") from None

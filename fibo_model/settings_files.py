"""Settings files."""

import sys
from pathlib import Path
from typing import Any

from .caption import read_text
from .errors import FiboError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise FiboError(f"{path} is not valid TOML: {error}") from None

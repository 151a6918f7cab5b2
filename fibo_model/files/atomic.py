"""Writing files so that a crash or a full disk never leaves a part under the name of a whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from ..errors import FiboError


def commit(partial: Path, path: Path) -> None:
    with partial.open("rb+") as file:
        os.fsync(file.fileno())
    partial.replace(path)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a temporary file to write, which takes the place of `path` once it is complete and on disk."""
    # In a folder of its own, because safetensors writes a temporary file beside it, which a crash would strand.
    folder = path.with_name(f".{path.name}.partial")
    shutil.rmtree(folder, ignore_errors=True)
    partial = folder / "partial"
    try:
        folder.mkdir(parents=True)
        partial.touch()
        mode = partial.stat().st_mode  # safetensors would leave the file to its owner alone
        yield partial
        with suppress(PermissionError):  # FAT and network drives have no modes
            partial.chmod(mode)
        commit(partial, path)
    except OSError as error:
        raise FiboError(f"Can't write {path}: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def unused(path: Path) -> Path:
    """`path`, or the first of name-2, name-3, … that doesn't exist."""
    names = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(name for name in names if not name.exists())

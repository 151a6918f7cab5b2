"""Writing files so that a crash or a full disk never leaves a part under the name of a whole."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from glob import glob
from itertools import count
from pathlib import Path

from filelock import FileLock

from ..errors import FiboError

ATTEMPTS = 20


def commit(partial: Path, path: Path) -> None:
    with partial.open("rb+") as file:
        os.fsync(file.fileno())
    partial.replace(path)


def _remove_abandoned(root: Path) -> None:
    """What a killed process has left. A living writer holds its lock from before its file exists."""
    # Path.glob may fail if another writer removes the folder meanwhile.
    for partial in (root / name for name in glob("*/partial", root_dir=root)):  # noqa: PTH207
        with suppress(OSError):  # which a held lock's Timeout is
            with FileLock(partial.with_name("lock"), timeout=0):
                partial.unlink(missing_ok=True)
            shutil.rmtree(partial.parent, ignore_errors=True)


def _scratch(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def remove_scratch(path: Path) -> None:
    """For a file that is whole and won't be written again. Its writer may have been killed before it could tidy up."""
    shutil.rmtree(_scratch(path), ignore_errors=True)


def _new_folder(root: Path) -> Path:
    folder = root / secrets.token_hex(4)
    for _ in range(ATTEMPTS):
        with suppress(FileNotFoundError, FileExistsError):  # another writer has just removed the empty root
            folder.mkdir(parents=True)
            return folder
    folder.mkdir(parents=True)
    return folder


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a temporary file to write, which takes the place of `path` once it is complete and on disk."""
    # Each writer has a folder of its own, since safetensors writes a temporary file beside the one that it is given.
    root, folder = _scratch(path), None
    try:
        _remove_abandoned(root)
        folder = _new_folder(root)
        with FileLock(folder / "lock"):
            (partial := folder / "partial").touch()
            mode = partial.stat().st_mode  # safetensors would leave the file to its owner alone
            yield partial
            with suppress(PermissionError):  # FAT and network drives have no modes
                partial.chmod(mode)
            commit(partial, path)
    except OSError as error:
        raise FiboError(f"Can't write {path}: {error.strerror or error}.") from None
    finally:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):  # another writer is still in it
            root.rmdir()


def unused(path: Path, is_free: Callable[[Path], bool] = lambda name: not name.exists()) -> Path:
    """`path`, or the first of name-2, name-3, … that is free."""
    names = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(filter(is_free, names))

"""Telling our own output from a user's files, so that a command replaces only what it made."""

from collections.abc import Iterable
from pathlib import Path

from ..errors import FiboError
from .atomic import unused

# The names of text chunks that mark our PNGs.
RENDER, DEMO_SHEET, CHANGES_SHEET, DATASET_SHEET = "fibo_settings", "fibo_demo", "fibo_changes", "fibo_dataset"
MASK, BATCH, BATCH_SHEET = "fibo_mask", "fibo_batch", "fibo_batch_sheet"
# What the start of TaBR's and a batch's other files holds.
TABR_PAGE, TABR_TABLE = "<title>TaBR</title>", "file_name,similarity_a,"
BATCH_MANIFEST, BATCH_PAIRS = "file,size,seed,check,failed,", "file_name,rejected_file_name,caption\r\n./"
HEAD_BYTES = 1_000_000  # a render's mark follows its caption


def has_mark(path: Path, mark: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    return (f"tEXt{mark}\0" if path.suffix.lower() == ".png" else mark).encode() in head


def is_replaceable(path: Path, mark: str) -> bool:
    return not path.exists() or (path.is_file() and not path.stat().st_size) or has_mark(path, mark)


def require_replaceable(path: Path, mark: str, inputs: Iterable[Path] = (), flag: str = "--out") -> None:
    if path.exists() and any(each.exists() and each.samefile(path) for each in inputs):
        raise FiboError(f"{path} is one of this command's inputs. Give {flag} another name.")
    if not is_replaceable(path, mark):
        raise FiboError(f"{path} exists, and this command didn't make it. Remove it, or give {flag} another name.")


def require_png_output(path: Path, mark: str, inputs: Iterable[Path] = (), flag: str = "--out") -> None:
    if path.suffix.lower() != ".png" or path.is_dir():
        raise FiboError(f"{flag} must name a .png file; got {path}.")
    require_replaceable(path, mark, inputs, flag)


def replaceable_name(path: Path, mark: str) -> Path:
    """`path`, or the first of name-2, name-3, … that is free or ours."""
    return unused(path, lambda name: is_replaceable(name, mark))


def is_output_folder(folder: Path) -> bool:
    """Whether a training or TaBR run has written into it."""
    return (
        any(folder.glob("checkpoints/*.checkpoint"))
        or any(folder.glob("latents/*/*.latent"))
        or has_mark(folder / "dataset.png", DATASET_SHEET)
        or has_mark(folder / "report.html", TABR_PAGE)
    )

"""Captions in files: JSON, text, and the PNGs that we save."""

import json
import re
from pathlib import Path

from ..errors import FiboError, naming
from ..files.png import PNG_SIGNATURE, png_caption
from ..files.text import decode, read_bytes
from .limits import MAX_BYTES
from .reading import read_caption
from .schema import CaptionData
from .wire import tidy

TEXT_SUFFIXES = (".json", ".txt")
SUFFIXES = (*TEXT_SUFFIXES, ".png")
MAX_PNG_BYTES = 100_000_000
MAX_FILES = 10_000


def caption_text(data: bytes, name: str) -> str:
    """The caption in a file's bytes, not yet parsed."""
    if not data.startswith(PNG_SIGNATURE):
        if len(data) > MAX_BYTES:
            raise FiboError(f"{name} is over the limit of {MAX_BYTES:,} bytes for a caption.")
        return decode(data, name)
    if (text := png_caption(data, name)) is None:
        raise FiboError(f"{name} carries no FIBO caption. PNGs from FIBO Save Image and `fibo generate` do.")
    return text


def read_caption_text(path: Path) -> str:
    return caption_text(read_bytes(path, MAX_PNG_BYTES), str(path))


def load_captions(path: Path) -> tuple[dict[Path, CaptionData], list[Path]]:
    """The caption of a file, or those of a folder in natural order; and the folder's files that gave none."""
    files = [path]
    others: list[Path] = []
    if path.is_dir():
        listed = [file for file in path.iterdir() if file.is_file() and not file.name.startswith(".")]
        listed.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name.casefold()))
        if sum(file.suffix.lower() in SUFFIXES for file in listed) > MAX_FILES:
            raise FiboError(f"{path.name} has more than {MAX_FILES:,} caption files.")
        texts = {file.stem for file in listed if file.suffix.lower() in TEXT_SUFFIXES}

        def has_caption(file: Path) -> bool:
            if file.suffix.lower() == ".png" and file.stem not in texts:
                return png_caption(read_bytes(file, MAX_PNG_BYTES), file.name) is not None
            return file.suffix.lower() in TEXT_SUFFIXES

        files = list(filter(has_caption, listed))
        taken = set(files)
        others = [file for file in listed if file not in taken and file.stem not in texts]
        if not files:
            raise FiboError(f"{path.name} has no .json or .txt files, and no PNGs with captions.")
    captions = {}
    for file in files:
        text = read_caption_text(file)
        with naming(file.name):
            captions[file] = read_caption(text)
            if not tidy(captions[file]):
                raise FiboError("The caption is empty.")
    return captions, others


def to_readable(caption: CaptionData) -> bytes:
    """Indented UTF-8, for a file that people will open."""
    text = json.dumps(tidy(caption, keep_unknown=True), indent=2, ensure_ascii=False)
    return f"{text}\n".encode(errors="backslashreplace")

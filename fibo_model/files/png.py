"""PNGs that carry their caption in a text chunk."""

import io
import json
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from ..errors import FiboError
from .atomic import atomic

CAPTION_KEY = "fibo_caption"  # its text is in wire format
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def png_caption(data: bytes, name: str) -> str | None:
    try:
        return PngImageFile(io.BytesIO(data)).info.get(CAPTION_KEY)  # the pixels are never decoded
    except (OSError, SyntaxError, ValueError):
        raise FiboError(f"{name} is a damaged PNG.") from None


def save_png(image: Image.Image, path: Path, caption: str | None = None, /, **chunks: Any) -> None:
    """`caption` is in wire format. Each of `chunks` becomes a text chunk of JSON."""
    info = PngInfo()
    if caption:
        info.add_text(CAPTION_KEY, caption)
    for name, value in chunks.items():
        info.add_text(name, json.dumps(value))
    with atomic(path) as partial:
        image.save(partial, "PNG", pnginfo=info, compress_level=4)

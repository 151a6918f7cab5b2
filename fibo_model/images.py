"""Images as tensors and files."""

import json
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps
from PIL.PngImagePlugin import PngInfo
from torch import Tensor

from .caption.files import CAPTION_KEY
from .fonts import legible
from .storage import atomic

MOST_LETTERS = 600  # of a label


def to_tensor(image: Image.Image) -> Tensor:
    """An RGB image -> [3, H, W] in 0..1."""
    return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255


def to_image(pixels: Tensor) -> Image.Image:
    return Image.fromarray(pixels.float().clamp(0, 1).mul(255).round().byte().permute(1, 2, 0).cpu().numpy())


def save_png(image: Image.Image, path: Path, caption: str | None = None, /, **chunks: Any) -> None:
    """`caption` is in wire format. Each of `chunks` becomes a text chunk of JSON."""
    info = PngInfo()
    if caption:
        info.add_text(CAPTION_KEY, caption)
    for name, value in chunks.items():
        info.add_text(name, json.dumps(value))
    with atomic(path) as partial:
        image.save(partial, "PNG", pnginfo=info, compress_level=4)


def labelled_sheet(
    images: Sequence[Image.Image], labels: Sequence[str], columns: int, cell: tuple[int, int], title: str = ""
) -> Image.Image:
    """A grid of images, each fitted into `cell` above its label."""
    gap, size, (width, height) = 12, 14, cell
    texts, letters = [legible(label[:MOST_LETTERS], size) for label in labels], max(width * 15 // (8 * size), 1)
    wrapped = [[line for part in text.splitlines() for line in textwrap.wrap(part, letters)][:4] for text, _ in texts]
    pitch = height + (size + 4) * max(map(len, wrapped), default=0) + 2 * gap
    top, rows = gap + (3 * size if title else 0), -(-len(images) // columns)
    sheet = Image.new("RGB", (columns * (width + gap) + gap, top + rows * pitch), "#202226")
    draw = ImageDraw.Draw(sheet)
    title, font = legible(title, size + 6)
    draw.text((gap, gap), title, "white", font)
    for index, (image, lines, (_, font)) in enumerate(zip(images, wrapped, texts)):
        x, y = gap + index % columns * (width + gap), top + index // columns * pitch
        sheet.paste(ImageOps.pad(image, cell, color="#202226"), (x, y))
        draw.multiline_text((x, y + height + gap // 2), "\n".join(lines), "#d8dae0", font)
    return sheet

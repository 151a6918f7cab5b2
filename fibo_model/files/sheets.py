"""Labelled grids of images."""

import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageOps

from .fonts import text_and_font

MAX_LETTERS = 600  # of a label


def labelled_sheet(
    images: Sequence[Image.Image], labels: Sequence[str], columns: int, cell: tuple[int, int], title: str = ""
) -> Image.Image:
    """A grid of images, each fitted into `cell` above its label."""
    gap, size, (width, height) = 12, 14, cell
    texts, letters = [text_and_font(label[:MAX_LETTERS], size) for label in labels], max(width * 15 // (8 * size), 1)
    wrapped = [[line for part in text.splitlines() for line in textwrap.wrap(part, letters)][:4] for text, _ in texts]
    pitch = height + (size + 4) * max(map(len, wrapped), default=0) + 2 * gap
    top, rows = gap + (3 * size if title else 0), -(-len(images) // columns)
    sheet = Image.new("RGB", (columns * (width + gap) + gap, top + rows * pitch), "#202226")
    draw = ImageDraw.Draw(sheet)
    title, font = text_and_font(title, size + 6)
    draw.text((gap, gap), title, "white", font)
    for index, (image, lines, (_, font)) in enumerate(zip(images, wrapped, texts)):
        x, y = gap + index % columns * (width + gap), top + index // columns * pitch
        sheet.paste(ImageOps.pad(image, cell, color="#202226"), (x, y))
        draw.multiline_text((x, y + height + gap // 2), "\n".join(lines), "#d8dae0", font)
    return sheet

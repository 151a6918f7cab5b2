"""Labelled grids of images."""

import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageOps

from .fonts import text_and_font

MAX_LETTERS, MAX_LINES = 600, 4  # of each line of a label, and what it may wrap to


def _wrapped(text: str, letters: int) -> list[str]:
    """Each of the label's own lines is shown, or at least its start."""
    parts = (textwrap.wrap(part, letters, max_lines=MAX_LINES, placeholder=" ...") for part in text.splitlines())
    return [line for part in parts for line in part]


def labelled_sheet(
    images: Sequence[Image.Image], labels: Sequence[str], columns: int, cell: tuple[int, int], title: str = ""
) -> Image.Image:
    """A grid of images, each fitted into `cell` above its label. Text grows with the cells."""
    width, height = cell
    gap, size = max(width // 32, 12), max(width // 22, 14)
    cut = ("\n".join(line[:MAX_LETTERS] for line in label.splitlines()[:MAX_LINES]) for label in labels)
    texts, letters = [text_and_font(label, size) for label in cut], max(width * 15 // (8 * size), 4)
    wrapped = [_wrapped(text, letters) for text, _ in texts]
    leading = size * 9 // 7
    pitch = height + leading * max(map(len, wrapped), default=0) + 2 * gap
    top, rows = gap + (3 * size if title else 0), -(-len(images) // columns)
    sheet = Image.new("RGB", (columns * (width + gap) + gap, top + rows * pitch), "#202226")
    draw = ImageDraw.Draw(sheet)
    title, font = text_and_font(title, size + 6)
    draw.text((gap, gap), title, "white", font)
    for index, (image, lines, (_, font)) in enumerate(zip(images, wrapped, texts)):
        x, y = gap + index % columns * (width + gap), top + index // columns * pitch
        sheet.paste(ImageOps.pad(image, cell, color="#202226"), (x, y))
        for number, line in enumerate(lines):
            draw.text((x, y + height + gap // 2 + number * leading), line, "#d8dae0", font)
    return sheet

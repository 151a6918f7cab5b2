"""A font for a label. Pillow's own has only ASCII, so other text takes one of the system's."""

from contextlib import suppress
from functools import cache

from PIL import ImageFont

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
# Those of Windows, macOS and Linux: for alphabets, then for Chinese, Japanese and Korean.
SYSTEM_FONTS = (
    "segoeui.ttf", "Arial.ttf", "DejaVuSans.ttf", "LiberationSans-Regular.ttf", "NotoSans-Regular.ttf",
    "msyh.ttc", "malgun.ttf", "Arial Unicode.ttf", "NotoSansCJK-Regular.ttc",
)  # fmt: skip


@cache
def _font(name: str | None, size: int) -> Font:
    with suppress(OSError):
        if name:
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def _lacking(font: Font, text: str) -> set[str]:
    blank = bytes(font.getmask("\uffff"))
    return {letter for letter in set(text) if not letter.isascii() and bytes(font.getmask(letter)) == blank}


def text_and_font(text: str, size: int) -> tuple[str, Font]:
    """The text and its font. Letters that no font has are spelt as escapes, so that labels still differ."""
    if text.isascii():
        return text, _font(None, size)
    font = min((_font(name, size) for name in SYSTEM_FONTS), key=lambda font: len(_lacking(font, text)))
    return text.translate({ord(letter): ascii(letter)[1:-1] for letter in _lacking(font, text)}), font

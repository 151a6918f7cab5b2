"""Reading images as a viewer shows them."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps

from ..errors import FiboError

SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".webp",
    ".bmp",
    ".tif",
    ".tiff",
    ".gif",
    ".avif",
    ".jp2",
    ".tga",
    ".qoi",
    ".ppm",
    ".heic",
    ".heif",
    ".jxl",
)
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "JPEG2000", "QOI", "PPM", "HEIF", "JXL", "TGA")
# Pillow reads these only with a plugin, which may fail in its own ways on a newer Pillow.
PLUGINS = {".heic": "pillow-heif", ".heif": "pillow-heif", ".jxl": "pillow-jxl-plugin"}
MAX_PIXELS = 160_000_000


def _grey_in_8_bits(image: Image.Image) -> Image.Image:
    """convert() would clip 16-bit values, and round those of a float image to black."""
    values = np.nan_to_num(np.asarray(image, np.float32))
    top, whole_numbers = values.max(), (values == values.round()).all()
    if image.mode == "F" and top <= 1.1:  # resampling overshoots a little
        white = 1
    elif image.mode.startswith("I;16") or (whole_numbers and 255 < top <= 65535):
        white = 65535
    elif whole_numbers and top <= 255:
        white = 255
    else:
        raise FiboError(f"The image has values up to {top:g}, so its white is unknown. Save it with 8 or 16 bits.")
    return Image.fromarray((values.clip(0, white) * (255 / white)).round().astype(np.uint8))


@cache
def _formats() -> list[str]:
    with suppress(ImportError):
        import_module("pillow_heif").register_heif_opener()
    with suppress(ImportError):
        import_module("pillow_jxl")
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def upright_rgb(image: Image.Image) -> Image.Image:
    """Rotated as its EXIF says, in sRGB, with white behind any transparency."""
    profile, image = image.info.get("icc_profile"), ImageOps.exif_transpose(image) or image
    if image.mode.startswith(("I", "F")):
        image = _grey_in_8_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    if profile and profile[16:20].strip() == image.mode.encode():  # the header names the space that it describes
        srgb = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGB")


def upright_with_alpha(image: Image.Image) -> Image.Image:
    """As `upright_rgb`, but RGBA if it has transparency, with its colours left as they are behind that."""
    if not image.has_transparency_data:
        return upright_rgb(image)
    layers = (ImageOps.exif_transpose(image) or image).convert("RGBA")
    result = upright_rgb(layers.convert("RGB"))
    result.putalpha(layers.getchannel("A"))
    return result


@contextmanager
def open_image(path: Path, content: bytes | None = None) -> Iterator[Image.Image]:
    """Not yet decoded. A failure to decode it inside the block names the file. `content` is its bytes, if read."""
    try:
        with Image.open(path if content is None else io.BytesIO(content), formats=_formats()) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except FileNotFoundError:
        raise FiboError(f"{path.name} is missing.") from None
    except Image.DecompressionBombError:
        raise FiboError(f"{path.name} has more than {MAX_PIXELS:,} pixels.") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, AttributeError, ImageCms.PyCMSError):
        if package := PLUGINS.get(path.suffix.lower()):
            raise FiboError(f"Can't read {path.name}. Install or update {package}, or convert it to JPEG.") from None
        raise FiboError(f"{path.name} is damaged, or is not an image of a kind that this reads.") from None


def read_image(path: Path, min_side: int | None = None, content: bytes | None = None) -> Image.Image:
    """With `min_side`, a JPEG may be decoded at a fraction of its size, which is several times faster."""
    with open_image(path, content) as image:
        if min_side:
            image.draft(None, (min_side, min_side))
        return upright_rgb(image)


def jpeg_url(image: Image.Image, quality: int) -> str:
    image.save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def png_url(image: Image.Image) -> str:
    image.save(file := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"

"""Reading images as a viewer shows them."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps

from ..errors import FiboError

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif")
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "AVIF")
MAX_PIXELS = 160_000_000


def upright_rgb(image: Image.Image) -> Image.Image:
    """Rotated as its EXIF says, in sRGB, with white behind any transparency."""
    profile, image = image.info.get("icc_profile"), ImageOps.exif_transpose(image) or image
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip
        image = Image.fromarray((np.asarray(image) // 257).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    if profile and profile[16:20].strip() == image.mode.encode():  # the header names the space that it describes
        srgb = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGB")


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Not yet decoded. A failure to decode it inside the block names the file."""
    Image.init()
    try:
        with Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except FileNotFoundError:
        raise FiboError(f"{path.name} is missing.") from None
    except Image.DecompressionBombError:
        raise FiboError(f"{path.name} has more than {MAX_PIXELS:,} pixels.") from None
    except (OSError, SyntaxError, ValueError, ImageCms.PyCMSError):
        raise FiboError(f"{path.name} is damaged, or is not an image of a kind that this reads.") from None


def read_image(path: Path, min_side: int | None = None) -> Image.Image:
    """With `min_side`, a JPEG may be decoded at a fraction of its size, which is several times faster."""
    with open_image(path) as image:
        if min_side:
            image.draft(None, (min_side, min_side))
        return upright_rgb(image)


def jpeg_url(image: Image.Image, quality: int) -> str:
    image.save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"

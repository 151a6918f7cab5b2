"""Training images: their identity, and their aspect-ratio buckets."""

import hashlib
import math
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image, ImageOps

from ..errors import FiboError
from ..files.images import open_image, read_image
from ..files.text import read_bytes
from ..sampling.sizes import Size, bucket_for

MAX_BYTES = 1_000_000_000
THUMBNAIL = 16
MAX_ENLARGEMENT = 1.25


@dataclass(frozen=True)
class Picture:
    """An image that is known to decode, in a file or in memory."""

    source: Path | Image.Image
    digest: str  # of its content
    aspect: float
    pixels: int = 0
    thumbnail: bytes = field(default=b"", repr=False)  # RGB, for telling near-duplicates

    @classmethod
    def of(cls, source: Path | Image.Image) -> "Picture":
        if isinstance(source, Path):
            content = read_bytes(source, MAX_BYTES)
            with open_image(source, content) as whole:
                pixels = whole.width * whole.height
            image = read_image(source, 128, content)
        else:
            image, content = source, f"{source.size}".encode() + source.tobytes()
            pixels = image.width * image.height
        thumbnail = image.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BOX).convert("RGB").tobytes()
        return cls(source, hashlib.sha256(content).hexdigest(), image.width / image.height, pixels, thumbnail)

    def bucket(self, size: int) -> Size:
        return bucket_for(self.aspect, size)

    def crop(self, size: int) -> tuple[float, float]:
        """The shares of its width and its height that training keeps."""
        width, height = self.bucket(size)
        return min(width / height / self.aspect, 1), min(self.aspect * height / width, 1)

    def is_small_for(self, size: int) -> bool:
        return math.prod(self.bucket(size)) > MAX_ENLARGEMENT**2 * self.pixels * math.prod(self.crop(size))

    def content(self) -> bytes:
        """Caches are keyed by the digest, so these must be the very bytes that it was taken of."""
        assert isinstance(self.source, Path)
        content = read_bytes(self.source, MAX_BYTES)
        if hashlib.sha256(content).hexdigest() != self.digest:
            raise FiboError(f"{self.source.name} was changed after the dataset was checked. Start the run again.")
        return content

    def image(self, min_side: int) -> Image.Image:
        return read_image(self.source, min_side, self.content()) if isinstance(self.source, Path) else self.source

    def fitted(self, size: Size) -> Image.Image:
        """Scaled to cover `size` and cropped about its centre."""
        return ImageOps.fit(self.image(2 * max(size)), size, Image.Resampling.LANCZOS)

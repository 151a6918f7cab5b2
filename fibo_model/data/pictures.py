"""Training images: their identity, and their aspect-ratio buckets."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps

from ..files.images import read_image
from ..sampling.sizes import Size, bucket_for


@dataclass(frozen=True)
class Picture:
    """An image that is known to decode, in a file or in memory."""

    source: Path | Image.Image
    digest: str  # of its content
    aspect: float

    @classmethod
    def of(cls, source: Path | Image.Image) -> "Picture":
        image = read_image(source, 128) if isinstance(source, Path) else source
        content = source.read_bytes() if isinstance(source, Path) else f"{source.size}".encode() + source.tobytes()
        return cls(source, hashlib.sha256(content).hexdigest(), image.width / image.height)

    def bucket(self, size: int) -> Size:
        return bucket_for(self.aspect, size)

    def image(self, min_side: int) -> Image.Image:
        return read_image(self.source, min_side) if isinstance(self.source, Path) else self.source

    def fitted(self, size: Size) -> Image.Image:
        """Scaled to cover `size` and cropped about its centre."""
        return ImageOps.fit(self.image(2 * max(size)), size, Image.Resampling.LANCZOS)

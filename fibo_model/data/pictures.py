"""Training images: their identity, and their aspect-ratio buckets."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps

from ..errors import FiboError
from ..files.images import read_image
from ..files.text import read_bytes
from ..sampling.sizes import Size, bucket_for

MAX_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Picture:
    """An image that is known to decode, in a file or in memory."""

    source: Path | Image.Image
    digest: str  # of its content
    aspect: float

    @classmethod
    def of(cls, source: Path | Image.Image) -> "Picture":
        if isinstance(source, Path):
            content = read_bytes(source, MAX_BYTES)
            image = read_image(source, 128, content)
        else:
            image, content = source, f"{source.size}".encode() + source.tobytes()
        return cls(source, hashlib.sha256(content).hexdigest(), image.width / image.height)

    def bucket(self, size: int) -> Size:
        return bucket_for(self.aspect, size)

    def image(self, min_side: int) -> Image.Image:
        """Caches are keyed by the digest, so these must be the very bytes that it was taken of."""
        if not isinstance(self.source, Path):
            return self.source
        content = read_bytes(self.source, MAX_BYTES)
        if hashlib.sha256(content).hexdigest() != self.digest:
            raise FiboError(f"{self.source.name} was changed after the dataset was checked. Start the run again.")
        return read_image(self.source, min_side, content)

    def fitted(self, size: Size) -> Image.Image:
        """Scaled to cover `size` and cropped about its centre."""
        return ImageOps.fit(self.image(2 * max(size)), size, Image.Resampling.LANCZOS)

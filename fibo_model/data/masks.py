"""Loss masks: white is learned, and black is left out."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..errors import FiboError
from ..files.images import open_image, upright_with_alpha
from ..sampling.sizes import Size
from .pictures import Picture

MAX_ASPECT_ERROR = 0.02
DARK = 32  # out of 255


@dataclass(frozen=True)
class LossMask:
    picture: Picture  # a mask, or the training image itself
    is_alpha: bool = False  # of the training image
    known: dict[Size, np.ndarray] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, source: Path | Image.Image, target: Picture) -> "LossMask":
        mask = cls(Picture.of(source))
        if abs(mask.picture.aspect / target.aspect - 1) > MAX_ASPECT_ERROR:
            raise FiboError("Its mask has another shape than the picture.")
        if not np.asarray(mask.image()).any():
            raise FiboError("Its mask is all black, which leaves nothing to learn.")
        return mask

    def image(self) -> Image.Image:
        """A mask with a clear layer is its opaque part, unless that is painted black."""
        if isinstance(layers := self.picture.source, Path):
            with open_image(layers, self.picture.content()) as stored:
                layers = upright_with_alpha(stored)
        grey, alpha = layers.convert("L"), layers.convert("RGBA").getchannel("A")
        if self.is_alpha:
            return alpha
        if (opacity := np.asarray(alpha)).min() == 255:
            return grey
        return ImageOps.invert(alpha) if (np.asarray(grey)[opacity > 127] < DARK).all() else alpha

    def cells(self, size: Size, cell: int) -> np.ndarray:
        """For the picture as it is fitted to `size`. A cell counts as its darkest pixel, so nothing masked gets in."""
        if size not in self.known:
            pixels = np.asarray(ImageOps.fit(self.image(), size, Image.Resampling.BOX), np.float32)
            darkest = pixels.reshape(size[1] // cell, cell, size[0] // cell, cell).min((1, 3))
            self.known[size] = np.where(darkest < DARK, 0, darkest / 255)
        return self.known[size]

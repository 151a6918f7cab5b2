"""Where two renders differ."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFilter

from ..errors import FiboError
from ..files.sheets import labelled_sheet

THRESHOLD = 0.06  # of the full range, in the channel that moved most
GRAIN = 512  # both images are blurred by their longer side over this, so that noise and texture don't count
AMBER, RED = np.array([255, 200, 40]), np.array([255, 30, 70])
PLACES = (("top-left", "top", "top-right"), ("left", "center", "right"), ("bottom-left", "bottom", "bottom-right"))


@dataclass(frozen=True)
class ChangeMap:
    before: Image.Image
    after: Image.Image
    distance: np.ndarray  # [H, W] in 0..1
    changed: np.ndarray

    @classmethod
    def of(cls, before: Image.Image, after: Image.Image, threshold: float = THRESHOLD) -> "ChangeMap":
        if abs(math.log(before.width / before.height * after.height / after.width)) > 0.12:
            shapes = f"{before.width}x{before.height} and {after.width}x{after.height}"
            raise FiboError(f"The images are {shapes}; a change map needs two of one shape.")
        size = min(before.size, after.size)
        before, after = (image.resize(size, Image.Resampling.LANCZOS) for image in (before, after))
        blur = ImageFilter.GaussianBlur(max(size) / GRAIN)
        a, b = (np.asarray(image.filter(blur), np.int16) for image in (before, after))
        distance = np.abs(a - b).max(-1).astype(np.float32) / 255
        return cls(before, after, distance, distance > threshold)

    @property
    def held(self) -> float:
        """The share of the image that did not change."""
        return 1 - float(self.changed.mean())

    def summary(self) -> str:
        if not self.changed.any():
            return "All of the image held still."
        thirds = {
            name: int(part.sum())
            for names, band in zip(PLACES, np.array_split(self.changed, 3))
            for name, part in zip(names, np.array_split(band, 3, 1))
        }
        most = [name for name, count in thirds.items() if 2 * count >= max(thirds.values())]
        where = "all over" if len(most) > 5 else f"mostly at {', '.join(most)}"
        return f"{min(self.held, 0.999):.1%} of the image held still. It changed {where}."

    def picture(self) -> Image.Image:
        """The later image in grey, with slight changes in amber and strong ones in red."""
        grey = np.asarray(self.after.convert("L"), np.float32)[..., None] * 0.55
        heat = AMBER + (RED - AMBER) * np.minimum(self.distance * 2, 1)[..., None]
        return Image.fromarray(np.where(self.changed[..., None], 0.3 * grey + 0.8 * heat, grey).astype(np.uint8))

    def sheet(self) -> Image.Image:
        scale = min(1, 640 / max(self.after.size))
        cell = max(round(self.after.width * scale), 128), max(round(self.after.height * scale), 1)
        return labelled_sheet([self.before, self.after, self.picture()], ["Before", "After", self.summary()], 3, cell)

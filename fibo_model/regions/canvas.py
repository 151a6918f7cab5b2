"""A window of a picture, as the model sees it: at about its own size, on its grid."""

import math
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from ..caption import CaptionData
from ..caption.boxes import Box
from ..errors import FiboError
from ..networks.vae import SCALE
from ..sampling.sizes import MAX_SIDE, on_grid
from .masks import blurred, feathered, frame_of, grown, resized
from .painter import Painter

MAX_PIXELS = 8192**2
MAX_CAST = 0.2  # a larger difference in colour is one of content
FAR = 1e-3  # the weight of the overall colour cast, which decides only far from any measured cell
TOLERANCE = 1.35  # a window whose area is within this factor of the model's is not resampled


def _working_size(window: Box, side: int) -> tuple[int, int] | None:
    """None if it needs no resampling."""
    if 1 / TOLERANCE <= window.area / side**2 <= TOLERANCE and max(window[2:]) <= MAX_SIDE:
        return None
    scale = min(side / math.sqrt(window.area), MAX_SIDE / max(window[2:]))
    return on_grid(window.width * scale, window.height * scale)


class Canvas:
    """`picture` is [3, H, W]. Where the window reaches beyond it, its edges are continued."""

    def __init__(self, painter: Painter, picture: Tensor, window: Box | None = None) -> None:
        if frame_of(picture).area > MAX_PIXELS:
            raise FiboError(f"This picture has more than {MAX_PIXELS:,} pixels, which is the limit.")
        window = window or frame_of(picture)
        if not (size := _working_size(window, painter.size)):
            size = math.ceil(window.width / SCALE) * SCALE, math.ceil(window.height / SCALE) * SCALE
            window = Box(window.x, window.y, *size)
        self.painter, self.picture, self.window, self.size = painter, picture, window, size
        self.part = window & frame_of(picture)

    @property
    def cell(self) -> float:
        """A latent cell's side, in the picture's pixels."""
        return self.painter.cell * self.window.width / self.size[0]

    def view(self, values: Tensor, mode: str = "bicubic") -> Tensor:
        """[..., H, W] of the picture -> of the canvas."""
        inner, planes = self.part.within(self.window), values[self.part.slices].float()
        sides = inner.x, self.window.width - inner.x - inner.width, inner.y, self.window.height - inner.y - inner.height
        padded = F.pad(planes.reshape(1, -1, inner.height, inner.width), sides, "replicate")
        return resized(padded.view(*planes.shape[:-2], *padded.shape[-2:]), *self.size, mode).clamp(0, 1)

    def back(self, values: Tensor, mode: str = "bicubic") -> Tensor:
        """[..., h, w] of the canvas, at any resolution -> of `part`, the picture's share of the window."""
        return resized(values, *self.window[2:], mode)[self.part.within(self.window).slices].clamp(0, 1)

    def mask_of(self, values: Tensor) -> Tensor:
        """A mask of the canvas, at any resolution -> of the whole picture, with round corners."""
        mask = torch.zeros(self.picture.shape[1:], dtype=torch.bool)
        mask[self.part.slices] = self.back(values, "bilinear") > 0.5
        return mask

    def cells_of(self, mask: Tensor) -> Tensor:
        """The latent cells that a mask of the picture touches."""
        return F.max_pool2d(self.view(mask, "bilinear")[None], self.painter.cell)[0] > 0

    @cached_property
    def pixels(self) -> Tensor:
        return self.view(self.picture)

    @cached_property
    def latent(self) -> Tensor:
        return self.painter.encode(self.pixels)

    def matched(self, drawn: Tensor, cells: Tensor) -> Tensor:
        """`drawn` without its colour cast, as measured in cells that should look as they did. Outliers don't count."""
        shift = F.avg_pool2d(self.pixels - drawn, self.painter.cell)
        if not (cells := cells & (shift.norm(dim=0) < MAX_CAST)).any():
            return drawn
        deviation = (shift - shift[:, cells].median(1).values[:, None, None]).norm(dim=0)
        weight, reach = (cells & (deviation <= 3 * deviation[cells].median())).float(), max(cells.shape) // 8
        local, local_weight = (blurred(blurred(each, reach), reach) for each in (shift * weight, weight))
        overall = (shift * weight).sum((1, 2), keepdim=True) / weight.sum()
        return drawn + resized((local + FAR * overall) / (local_weight + FAR), *self.size, "bilinear")

    def pasted(self, drawn: Tensor, mask: Tensor) -> Tensor:
        """The picture, with the canvas's pixels inside the mask and its own, bit for bit, outside."""
        result, old = self.picture.clone(), self.picture[self.part.slices]
        weights = feathered(mask[self.part.slices].float(), round(self.cell / 3))
        result[self.part.slices] = torch.where(weights > 0, torch.lerp(old, self.back(drawn), weights), old)
        return result

    def redrawn(self, caption: CaptionData, mask: Tensor, strength: float = 1, has_margin: bool = False) -> Tensor:
        """With `has_margin`, the mask's own rim is known to show nothing that should change."""
        cells = self.cells_of(mask)
        drawn = self.painter.decode(self.painter.draw(self.latent, caption, cells, strength))
        return self.pasted(self.matched(drawn, cells & grown(~cells, 1) if has_margin else ~cells), mask)

    def continued(self, caption: CaptionData, mask: Tensor) -> Tensor:
        """The canvas with the mask filled in. A rim around it is drawn too, only to measure the colour cast there."""
        cells = self.cells_of(mask)
        wider = grown(cells, max(min(cells.shape) // 32, 1))
        return self.matched(self.painter.decode(self.painter.draw(self.latent, caption, wider)), wider & ~cells)

"""Asking the model where a change is, by how its guess at a noised picture changes with the caption.

Every threshold is a share of the map's own range, and every length a share of the canvas or of what was found.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..caption import CaptionData
from .canvas import Canvas
from .masks import blurred, grown, without_holes

# At the first, the model decides where new things go. At the second, it also sees where the old ones are.
LEVELS = (0.96, 0.8)
SHARE = 0.3  # of a map's range, above which a cell counts
FLOOR = 0.2  # the quantile of a map that is taken for its noise
FAINT = 0.25  # a change that is weaker than this share of the strongest is not enlarged any further
MARGIN = 0.15  # around a region, for its shadow and its seam, as a share of its side


def smoothed(values: Tensor) -> Tensor:
    return blurred(values, min(values.shape) // 32)


def changed_cells(canvas: Canvas, before: CaptionData, afters: Sequence[CaptionData], widespread: bool) -> Tensor:
    """Where any of the new captions would draw something else. A `widespread` change may leave no cell as it was."""
    maps = torch.zeros(len(afters), *canvas.latent.shape[2:])
    for level in LEVELS:
        old = canvas.painter.guess(canvas.latent, before, level)
        for heat, after in zip(maps, afters):
            heat += smoothed((canvas.painter.guess(canvas.latent, after, level) - old)[0].norm(dim=0))
    if not widespread:
        maps = maps - maps.flatten(1).quantile(FLOOR, dim=1)[:, None, None]
    peaks = maps.amax((1, 2), keepdim=True)
    cells = (maps > SHARE * peaks.clamp(min=FAINT * float(peaks.max()))).any(0)
    cells = grown(cells, max(round(MARGIN * math.sqrt(int(cells.sum()))), 1))
    return cells if widespread else without_holes(cells)

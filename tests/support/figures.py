"""Reading shapes back from a picture of any size, wherever they are, with no knowledge of the caption."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from fibo_model.caption.boxes import Box
from fibo_model.demo.scenes import COLORS, RADII, SHAPES, SIDE, TINTS, centre, distance

FULL = 60  # a radius at which to draw an outline


def _bounds(mask):
    [(rows, columns)] = ndimage.find_objects(mask.astype(int))
    return Box(columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start)


def true_box(figure):
    (x, y), (rows, columns) = centre(figure.location), np.mgrid[:SIDE, :SIDE] + 0.5
    return _bounds(distance(figure.shape, columns - x, rows - y, RADII[figure.size]) < 0)


def _outline(shape, width, height):
    rows, columns = np.mgrid[-2 * FULL : 2 * FULL, -2 * FULL : 2 * FULL] + 0.5
    mask = distance(shape, columns, rows, FULL) < 0
    mask = mask[_bounds(mask).slices]
    return mask[np.arange(height) * len(mask) // height][:, np.arange(width) * mask.shape[1] // width]


class Seen(NamedTuple):
    shape: str
    color: str
    box: Box
    mask: np.ndarray


def figures_in(image, scene, scale=1):
    """Patches that are no shade of the wall. Only the light's tint is taken from `scene`."""
    pixels = np.asarray(image.convert("RGB"), np.float32) / np.array(TINTS[scene.conditions])
    wall = np.median(pixels.reshape(-1, 3), axis=0)
    shade = (pixels @ wall / (wall @ wall)).clip(0.4, 1.1)[..., None]
    labels, _ = ndimage.label(np.linalg.norm(pixels - shade * wall, axis=-1) > (65 if wall.mean() < 100 else 45))
    seen = []
    for index, area in enumerate(ndimage.find_objects(labels), 1):
        if (mask := labels[area] == index).sum() >= 150 * scale**2:
            box, typical = _bounds(labels == index), np.median(pixels[area][mask], axis=0)
            shape = max(SHAPES, key=lambda name: (_outline(name, *box[2:]) == mask).mean())
            seen.append(
                Seen(shape, min(COLORS, key=lambda name: np.linalg.norm(typical - COLORS[name])), box, labels == index)
            )
    return seen

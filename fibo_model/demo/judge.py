"""Reading a demo scene back from its pixels, with no knowledge of the caption."""

from functools import cache
from itertools import product

import numpy as np
from PIL import Image

from .scenes import BACKGROUNDS, COLORS, LOCATIONS, RADII, SHAPES, SIDE, TINTS, Figure, Scene, centre, distance

CELL = SIDE // 3
CONTRAST = 45  # out of 255: how far a thing's colour is from any shade of the wall
MIN_AREA = 200  # pixels; the smallest thing has over 700


def _cell(location: str) -> tuple[slice, slice]:
    left, top = (round(c - CELL / 2) for c in centre(location))
    return slice(top, top + CELL), slice(left, left + CELL)


@cache
def _outlines(location: str) -> dict[tuple[str, str], np.ndarray]:
    (x, y), (rows, columns) = centre(location), np.mgrid[_cell(location)] + 0.5
    return {(s, size): distance(s, columns - x, rows - y, RADII[size]) < 0 for s, size in product(SHAPES, RADII)}


def _thing_at(location: str, pixels: np.ndarray, wall: np.ndarray) -> Figure | None:
    cell = pixels[_cell(location)]
    shade = (cell @ wall / (wall @ wall)).clip(0.4, 1.1)[..., None]
    mask = np.linalg.norm(cell - shade * wall, axis=-1) > CONTRAST + (20 if wall.mean() < 100 else 0)
    if mask.sum() < MIN_AREA:
        return None
    outlines, typical = _outlines(location), np.median(cell[mask], axis=0)
    shape, size = max(outlines, key=lambda key: (outlines[key] & mask).sum() / (outlines[key] | mask).sum())
    return Figure(shape, min(COLORS, key=lambda name: float(np.linalg.norm(typical - COLORS[name]))), location, size)


def read_scene(image: Image.Image) -> Scene:
    """The things, background and lighting conditions of a 256² image. Light direction and depth are not read."""
    pixels = np.asarray(image.convert("RGB"), np.float32)
    wall = np.median(pixels.reshape(-1, 3), axis=0)
    background, conditions = min(
        product(BACKGROUNDS, TINTS),
        key=lambda pair: float(np.linalg.norm(0.96 * np.multiply(BACKGROUNDS[pair[0]], TINTS[pair[1]]) - wall)),
    )
    # A dark wall says too little about the light, so any tint is undone only where it is plain.
    tint = np.array(TINTS[conditions] if wall.max() > 40 else (0.92, 0.92, 0.92))
    things = (_thing_at(location, pixels / tint, wall / tint) for location in LOCATIONS)
    return Scene(tuple(filter(None, things)), background, conditions=conditions)


def marks(image: Image.Image, scene: Scene) -> dict[str, bool]:
    """Whether each attribute is right for every thing in the scene. An extra thing makes `location` wrong."""
    seen = read_scene(image)
    found = {thing.location: thing for thing in seen.things}
    result = {
        name: all(getattr(found.get(thing.location), name, None) == getattr(thing, name) for thing in scene.things)
        for name in ("color", "shape", "size")
    }
    located = found.keys() == {thing.location for thing in scene.things}
    return result | {"location": located, "background": seen.background == scene.background}

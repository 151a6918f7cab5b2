"""The demo's world: shaded shapes on a 3×3 grid, drawn from signed distance fields."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np
from PIL import Image

SIDE = 256
SHAPES = ("circle", "square", "triangle", "diamond", "star", "ring")
COLORS = {
    "red": (226, 48, 52), "green": (52, 184, 78), "blue": (48, 104, 236), "yellow": (248, 216, 48),
    "orange": (250, 134, 32), "purple": (146, 66, 214), "pink": (250, 116, 186), "cyan": (44, 204, 220),
}  # fmt: skip
LOCATIONS = (
    "top-left", "top-center", "top-right", "center-left", "center", "center-right",
    "bottom-left", "bottom-center", "bottom-right",
)  # fmt: skip
RADII = {"small": 25, "medium": 32, "large": 39}
BACKGROUNDS = {
    "black": (16, 16, 19), "white": (244, 244, 244), "gray": (132, 134, 138),
    "beige": (222, 200, 168), "navy": (28, 42, 88), "mint": (170, 218, 196),
}  # fmt: skip
# Towards the light, with y down.
LIGHTS = {
    "left": (-1, 0), "top-left": (-0.7, -0.7), "top": (0, -1), "top-right": (0.7, -0.7), "right": (1, 0),
    "bottom-right": (0.7, 0.7), "bottom": (0, 1), "bottom-left": (-0.7, 0.7), "front": (0, 0),
}  # fmt: skip
TINTS = {"studio": (1, 1, 1), "warm": (1.03, 0.95, 0.84), "cool": (0.86, 0.94, 1.03), "dim": (0.8, 0.8, 0.8)}
DEPTHS = ("deep", "shallow")

_Y, _X = np.mgrid[:SIDE, :SIDE].astype(np.float32) + 0.5


@dataclass(frozen=True)
class Figure:
    shape: str
    color: str
    location: str
    size: str = "medium"


@dataclass(frozen=True)
class Scene:
    things: tuple[Figure, ...]
    background: str = "gray"
    light: str = "top-left"
    conditions: str = "studio"
    depth: str = "deep"


def random_scene(rng: Random) -> Scene:
    places = rng.sample(LOCATIONS, rng.choice((1, 2, 2, 3, 3)))
    things = [Figure(rng.choice(SHAPES), rng.choice([*COLORS]), place, rng.choice([*RADII])) for place in places]
    return Scene(tuple(things), *(rng.choice([*options]) for options in (BACKGROUNDS, LIGHTS, TINTS, DEPTHS)))


def centre(location: str) -> tuple[float, float]:
    row, column = divmod(LOCATIONS.index(location), 3)
    return (column + 0.5) * SIDE / 3, (row + 0.5) * SIDE / 3


def distance(shape: str, x: np.ndarray, y: np.ndarray, radius: float) -> np.ndarray:
    """Pixels from the shape's edge, negative inside."""
    r, ax, ay = np.hypot(x, y), np.abs(x), np.abs(y)
    match shape:
        case "circle":
            return r - 0.94 * radius
        case "ring":
            return np.abs(r - 0.72 * radius) - 0.27 * radius
        case "square":
            return np.maximum(ax, ay) - 0.84 * radius
        case "diamond":
            return (ax / 0.8 + ay / 1.06 - radius) * 0.64
        case "triangle":
            return np.maximum(0.866 * ax - 0.5 * y - 0.47 * radius, y - 0.82 * radius)
    # A star: fold the plane onto half of one of its five points.
    angle = np.abs((np.arctan2(x, 0.08 * radius - y) + math.pi / 5) % (2 * math.pi / 5) - math.pi / 5)
    r = np.hypot(x, y - 0.08 * radius)
    return r * np.sin(angle + 0.42) - 0.425 * radius


def _step(x: np.ndarray, softness: float) -> np.ndarray:
    """1 inside, 0 outside, with a soft edge."""
    return (0.5 - 0.5 * np.tanh(x / softness))[..., None]


def draw(scene: Scene) -> Image.Image:
    (lx, ly), shallow = LIGHTS[scene.light], scene.depth == "shallow"
    base = np.array(BACKGROUNDS[scene.background], np.float32) / 255
    # A pegboard wall, brighter towards the light. Its holes blur away when the focus is shallow.
    holes = _step(np.hypot(_X % 16 - 8, _Y % 16 - 8) - 2, 4 if shallow else 0.9) * (0.04 if shallow else 0.1)
    glow = (lx * (_X / SIDE - 0.5) + ly * (_Y / SIDE - 0.5))[..., None]
    canvas = base * (0.97 + 0.1 * glow) + holes * (1 if base.mean() < 0.4 else -1)

    layers = []
    for thing in scene.things:
        (cx, cy), radius = centre(thing.location), RADII[thing.size]
        area = tuple(slice(max(int(c) - 72, 0), int(c) + 72) for c in (cy, cx))
        x, y = _X[area] - cx, _Y[area] - cy
        shadow = distance(thing.shape, x + 8 * lx, y + 8 * ly, radius) - 1
        canvas[area] *= 1 - 0.36 * _step(shadow, 7 if shallow else 3)
        layers.append((thing, area, x, y, radius))
    for thing, area, x, y, radius in layers:
        edge = distance(thing.shape, x, y, radius)
        slope_y, slope_x = np.gradient(edge)
        bevel = (slope_x * lx + slope_y * ly) * np.exp(np.minimum(edge, 0) / 4)
        lit = (0.2 * bevel + 0.13 * (x * lx + y * ly) / radius)[..., None]
        gleam = 0.2 * np.exp(-(np.hypot(x - 0.4 * radius * lx, y - 0.4 * radius * ly) ** 2) / (0.45 * radius) ** 2)
        color = np.array(COLORS[thing.color], np.float32) / 255 * (1 + np.minimum(lit, 0))
        color += (1 - color) * (np.maximum(lit, 0) + gleam[..., None])
        canvas[area] += (color - canvas[area]) * _step(edge, 0.8)
    return Image.fromarray((canvas * TINTS[scene.conditions] * 255).clip(0, 255).round().astype(np.uint8))

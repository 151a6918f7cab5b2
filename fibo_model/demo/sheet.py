"""The demo's showpiece: one scene, then one attribute changed at a time."""

from collections.abc import Callable

from PIL.Image import Image

from ..caption.sweep import sweep
from ..files.sheets import labelled_sheet
from ..sampling.pipeline import Pipeline, Sampling
from .scenes import SIDE, Figure, Scene
from .wording import describe

TITLE = "Demo model, not FIBO: one attribute changed at a time, at one seed"
SCENE = Scene((Figure("circle", "red", "center-left", "large"), Figure("star", "yellow", "top-right")), "beige")
EDITS = (
    "objects[0].shape_and_color = green circle",
    "objects[0].shape_and_color = red ring",
    "objects[0].location = bottom-center",
    "objects[0].relative_size = small",
    "objects[1].shape_and_color = purple diamond",
    "background_setting = navy wall",
    "background_setting = mint wall",
    "lighting.direction = from the bottom-right",
    "lighting.conditions = cool light",
    "lighting.conditions = dim light",
    "photographic_characteristics.depth_of_field = shallow",
)


def edit_sheet(pipeline: Pipeline, on_step: Callable[[], object]) -> Image:
    cells, columns = sweep(describe(SCENE), ("", "\n".join(EDITS)))
    images = [pipeline.generate(cell.caption, Sampling.of(pipeline.defaults), on_step) for cell in cells]
    return labelled_sheet(images, [cell.label for cell in cells], columns, (SIDE, SIDE), TITLE)

"""The demo's showpiece: one scene, then one attribute redrawn at a time."""

from collections.abc import Callable

from PIL.Image import Image

from ..caption.sweep import sweep
from ..files.pixels import to_image, to_tensor
from ..files.sheets import labelled_sheet
from ..regions.masks import grown
from ..regions.painter import PipelinePainter
from ..regions.redraw import Redraw, Wishes
from ..regions.scope import Scope
from ..sampling.pipeline import Pipeline, Sampling
from .scenes import SIDE, Figure, Scene
from .wording import describe

TITLE = "Demo model, not FIBO: one change at a time. Outside the outline, every pixel stays"
SCENE = Scene((Figure("circle", "red", "center-left", "large"), Figure("star", "yellow", "top-right")), "beige")
EDITS = (
    "objects[0].shape_and_color = green circle",
    "objects[0].shape_and_color = red ring",
    "objects[0].location = bottom-center",
    "objects[0].relative_size = small",
    "objects[1].shape_and_color = purple diamond",
    "objects[1].location = center",
    "objects[1] = ",
    'objects[2] = {"description": "A blue square", "location": "bottom-right"}',
    "background_setting = navy wall",
    "lighting.direction = from the bottom-right",
    "lighting.conditions = cool light",
)


def edit_sheet(pipeline: Pipeline, on_step: Callable[[], object]) -> Image:
    cells, columns = sweep(describe(SCENE), ("", "\n".join(EDITS)))
    (original, *edited), painter = cells, PipelinePainter.of(pipeline, on_step=on_step)
    images = [pipeline.generate(original.caption, Sampling.of(pipeline.defaults), on_step)]
    labels = [original.label]
    for cell in edited:
        result = Redraw(painter, to_tensor(images[0]), Scope.of(original.caption, cell.caption), Wishes()).run()
        inside = result.region.mask > 0
        images.append(to_image(result.picture.masked_fill(inside & grown(~inside, 1), 1)))
        labels.append(
            f"{cell.label}{'(removed)' * cell.label.endswith(' ')}\n{float((~inside).float().mean()):.0%} held"
        )
    return labelled_sheet(images, labels, columns, (SIDE, SIDE), TITLE)

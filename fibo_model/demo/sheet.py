"""The demo's showpiece: the paper's loop from an idea, and then one attribute redrawn at a time."""

from collections.abc import Callable

from PIL.Image import Image

from ..caption import CaptionData
from ..caption.sweep import sweep
from ..expand.operations import write_caption
from ..expand.request import Request, Writer
from ..files.pixels import to_image, to_tensor
from ..files.sheets import labelled_sheet
from ..regions.masks import grown
from ..regions.painter import PipelinePainter
from ..regions.redraw import Redraw, Wishes
from ..regions.scope import Scope
from ..sampling.pipeline import Pipeline, Sampling
from .scenes import SIDE

TITLE = "Demo model, not FIBO: from an idea, one change at a time. Outside an outline, every pixel stays"
IDEA = "a large red circle on the left and a medium yellow star in the top right on a beige wall"
INSTRUCTIONS = ("make the circle green", "add a blue square in the bottom right")
COLUMNS = 4
EDITS = (
    "objects[0].shape_and_color = red ring",
    "objects[0].location = bottom-center",
    "objects[0].relative_size = small",
    "objects[1].shape_and_color = purple diamond",
    "objects[1].location = center",
    "objects[1] = ",
    "background_setting = navy wall",
    "lighting.conditions = cool light",
)


def demo_sheet(pipeline: Pipeline, writer: Writer, on_step: Callable[[], object]) -> Image:
    painter, sampling = PipelinePainter.of(pipeline, on_step=on_step), Sampling.of(pipeline.defaults)
    caption = write_caption(writer, Request("generate", IDEA)).caption
    first = pipeline.generate(caption, sampling, on_step)

    def redrawn(changed: CaptionData, label: str) -> tuple[Image, str]:
        result = Redraw(painter, to_tensor(first), Scope.of(caption, changed), Wishes()).run()
        inside = result.region.mask > 0
        outlined = to_image(result.picture.masked_fill(inside & grown(~inside, 1), 1))
        return outlined, f"{label}\n{float((~inside).float().mean()):.0%} held"

    cells = [(first, f"Generate: {IDEA}")]
    for text in INSTRUCTIONS:
        cells.append(redrawn(write_caption(writer, Request("refine", text, caption)).caption, f"Refine: {text}"))
    seen = write_caption(writer, Request("inspire", images=(first,))).caption
    cells.append((pipeline.generate(seen, sampling, on_step), f"Inspire, from the first: {seen['short_description']}"))
    for cell in sweep(caption, ("", "\n".join(EDITS)))[0][1:]:
        cells.append(redrawn(cell.caption, cell.label + "(removed)" * cell.label.endswith(" ")))
    return labelled_sheet([image for image, _ in cells], [label for _, label in cells], COLUMNS, (SIDE, SIDE), TITLE)

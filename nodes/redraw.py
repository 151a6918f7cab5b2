"""Redraw, and sparse passes for any sampler."""

from typing import Any

import torch
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from ..fibo_model.caption import CaptionData, read_caption, read_to_generate, to_wire, with_scores
from ..fibo_model.caption.boxes import as_shares, boxes_from_shares, with_boxes_stated
from ..fibo_model.caption.hold import Hold, read_hold
from ..fibo_model.caption.paths import split_paths
from ..fibo_model.errors import FiboError, naming
from ..fibo_model.files.images import open_image, png_url, upright_with_alpha
from ..fibo_model.files.pixels import to_image, to_tensor
from ..fibo_model.files.png import CAPTION_KEY
from ..fibo_model.regions.masks import frame_of, thumbnail
from ..fibo_model.regions.redraw import Redraw, Region, Wishes
from ..fibo_model.regions.scope import Scope
from . import painting
from .common import caption_input, caption_output, schema, show_status, status
from .folders import named_image
from .native.painter import ComfyPainter
from .native.sparse import with_sparse_passes

START_ANEW = "Choose another render in the editor's strip, or run once with Hold the rest off."


def _starts_from(hold: Hold, caption: CaptionData) -> bool:
    return bool(hold.on and hold.image) and not Scope.of(read_caption(hold.caption), caption).is_another_picture


def _held_render(hold: Hold) -> torch.Tensor:
    assert hold.image
    if not (path := named_image(**hold.image.model_dump())).is_file():
        raise FiboError(f"{path.name}, the render that this starts from, is not on this machine. {START_ANEW}")
    with open_image(path) as image:
        shown = image.info.get(CAPTION_KEY)
        if shown and not Scope.of(read_caption(shown), read_caption(hold.caption)).is_same_scene:
            raise FiboError(f"{path.name} is no longer the render that this starts from. {START_ANEW}")
        return to_tensor(upright_with_alpha(image)).movedim(0, -1)[None]


def _for_the_editor(region: Region) -> dict[str, str]:
    """Masks as opacity, on which the editor paints."""
    layers = {"found": region.found, "keptOut": region.kept_out}
    masks = {name: to_image(thumbnail(mask).expand(2, -1, -1)) for name, mask in layers.items()}
    return {name: png_url(mask) for name, mask in masks.items()}


class FiboRedraw(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboRedraw",
            "FIBO Redraw",
            "Draws only what a change to the caption concerns. Every other pixel stays as it is.",
            menu="drawing",
            inputs=[
                *painting.model_inputs(),
                caption_input(tooltip="The changed caption."),
                io.Image.Input("image", optional=True, lazy=True, tooltip="The picture, unless hold names a render."),
                caption_input("before", "The caption that the picture shows. Without it, the new one.", optional=True),
                io.Mask.Input("mask", optional=True, tooltip="The region, in place of the one that would be found."),
                painting.boxes_input("Boxes to put the new caption's objects and texts in."),
                caption_input(
                    "hold", "From FIBO Caption Editor: its chosen render, brush, boxes and locks.", optional=True
                ),
                painting.strength_input(1, "1 draws the region anew. Lower keeps more of the old object's form."),
                io.Int.Input(
                    "grow",
                    default=0,
                    min=-1024,
                    max=1024,
                    optional=True,
                    tooltip="Pixels to grow or shrink the region by.",
                ),
                io.Boolean.Input("preview", default=False, optional=True, tooltip="Show the region, and draw nothing."),
                painting.fast_input(),
                io.String.Input(
                    "locks",
                    default="",
                    optional=True,
                    advanced=True,
                    tooltip="Objects to keep out of the region, such as: objects[1].",
                ),
                *painting.sampling_inputs(),
            ],
            outputs=[
                io.Image.Output(tooltip="The picture, at its own size."),
                io.Mask.Output(tooltip="The region. Outside it, no pixel has changed."),
                caption_output("The caption that the picture now shows, for FIBO Save Image."),
                io.BoundingBox.Output("bboxes_out", "bboxes", tooltip="The boxes that items were put in."),
            ],
        )

    @classmethod
    def check_lazy_status(cls, caption: str, hold: str = "", **inputs: Any) -> list[str]:
        return ["image"] if "image" in inputs and not _starts_from(read_hold(hold), read_caption(caption)) else []

    @classmethod
    def execute(
        cls,
        caption: str,
        image: Any = None,
        before: str = "",
        mask: Any = None,
        bboxes: Any = None,
        hold: str = "",
        strength: float = 1,
        grow: int = 0,
        preview: bool = False,
        locks: str = "",
        **sampling: Any,
    ) -> io.NodeOutput:
        (after, _), held = read_to_generate(caption), read_hold(hold)
        if _starts_from(held, after):
            image, before = _held_render(held), held.caption
        elif image is None:
            raise FiboError("There is no picture to redraw. Connect image.")
        else:
            held = held.model_copy(update={"placed": {}, "found": {}})
        with naming("before"):
            old = with_scores(read_caption(before)) if before else after
        painter, frame, preview = ComfyPainter.of(**sampling), frame_of(image[..., 0]), preview or held.preview
        masks = mask.reshape(-1, *mask.shape[-2:]).cpu() if mask is not None and mask.any() else None
        boxes = boxes_from_shares(held.boxes, after, frame) | painting.boxes_from(bboxes, after, frame)
        after = with_boxes_stated(after, boxes, frame)

        results = []
        for index, each in enumerate(image):
            wishes = Wishes(
                mask=None if masks is None else masks[min(index, len(masks) - 1)],
                grow=grow + round(held.grow * frame.width),
                strokes=held.strokes,
                locks=[*split_paths(locks), *held.locks],
                strength=strength,
                boxes=boxes,
                placed=boxes_from_shares(held.placed, old, frame),
                found=boxes_from_shares(held.found, old, frame),
            )
            picture = painting.colours_of(each)

            def show(region: Region, picture: torch.Tensor = picture) -> None:
                overlay = None if hold or not region.mask.any() else to_image(region.overlay(picture))
                show_status(cls.hidden.unique_id, "\n".join(region.remarks), overlay)

            results.append(Redraw(painter, picture, Scope.of(old, after), wishes).run(show, preview))

        region, placed = results[0].region, results[0].placed
        is_shown = preview or region.mask.any()
        shown = status(
            *(region.remarks if is_shown or before else []),
            pictures=[to_image(region.overlay(painting.colours_of(image[0])))] if is_shown and not hold else [],
            report={"region": _for_the_editor(region), "of": caption, "placed": as_shares(placed, frame)},
        )
        return io.NodeOutput(
            ExecutionBlocker(None) if preview else painting.as_image(image, [result.picture for result in results]),
            torch.stack([result.region.mask for result in results]),
            to_wire(after),
            [painting.as_bboxes(placed)],
            ui=shown,
        )


class FiboFast(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboFast",
            "FIBO Sparse Passes",
            "Speeds up inpainting and Fibo-Edit in any sampler, by computing only the tokens that are being drawn.",
            menu="drawing",
            inputs=[
                io.Model.Input("model", tooltip="From a FIBO loader."),
                io.Boolean.Input("fast", default=True, optional=True, tooltip="It changes the image a little."),
            ],
            outputs=[io.Model.Output(tooltip="For a sampler.")],
        )

    @classmethod
    def execute(cls, model: Any, fast: bool = True) -> io.NodeOutput:
        return io.NodeOutput(with_sparse_passes(model) if fast else model)


NODES = [FiboRedraw, FiboFast]

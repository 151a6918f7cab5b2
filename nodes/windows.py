"""Finding a caption's items in its picture, and what follows from that: window captions, upscaling and extending."""

from typing import Any

import torch
from comfy_api.latest import io

from ..fibo_model.caption import CaptionData, read_to_generate, to_wire, with_scores
from ..fibo_model.caption.boxes import Boxes, as_shares, assigned, item_path, items_of, read_aspect
from ..fibo_model.caption.schema import format_path
from ..fibo_model.caption.windows import window_caption
from ..fibo_model.errors import FiboError
from ..fibo_model.regions import enlarging
from ..fibo_model.regions.canvas import Canvas
from ..fibo_model.regions.finding import Finder, find_boxes
from ..fibo_model.regions.masks import box_around, box_mask, fitted, frame_of
from . import painting
from .common import caption_input, caption_output, schema, status
from .native.painter import ComfyPainter

KNOWN_TIP = "Where the caption's items are, from FIBO Find Objects, SAM or a detector. The others are looked for."


def _picture_inputs() -> list[Any]:
    return [io.Image.Input("image", tooltip="The picture."), caption_input(tooltip="The caption that it shows.")]


def _missing(caption: CaptionData, found: Any) -> list[str]:
    paths = [format_path(path) for path, _ in items_of(caption) if path not in found]
    return [f"Not found: {', '.join(paths)}."] if paths else []


def _located(painter: ComfyPainter, image: Any, caption: CaptionData, bboxes: Any) -> list[tuple[torch.Tensor, Boxes]]:
    pictures = map(painting.colours_of, image)
    return [
        (each, find_boxes(Canvas(painter, each), caption, painting.boxes_from(bboxes, caption, frame_of(each), index)))
        for index, each in enumerate(pictures)
    ]


class FiboFind(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboFind",
            "FIBO Find Objects",
            "Finds each object and text of a caption in its picture. An editor before it puts its markers on them.",
            menu="drawing",
            inputs=[
                *painting.model_inputs(),
                *_picture_inputs(),
                painting.boxes_input("Boxes from SAM, a detector or FIBO Redraw. Items without one are looked for."),
                io.Mask.Input("masks", optional=True, tooltip="Instead of boxes: one mask for each thing."),
                painting.size_input(),
            ],
            outputs=[
                io.Mask.Output(
                    "masks_out", "masks", tooltip="One for each object, then for each text; empty if not found."
                ),
                io.BoundingBox.Output(
                    "bboxes_out", "bboxes", tooltip="Those that were found, labelled with their paths."
                ),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, image: Any, caption: str, bboxes: Any = None, masks: Any = None, **model: Any) -> io.NodeOutput:
        (data, _), painter, frame = read_to_generate(caption), ComfyPainter.of(**model, cfg=1), frame_of(image[..., 0])
        outlines, boxes = [], []
        for index, picture in enumerate(map(painting.colours_of, image)):
            given = [] if masks is None else [fitted(mask.cpu(), picture) > 0.5 for mask in masks if mask.max() > 0.5]
            paths = assigned(data, [("", box_around(mask)) for mask in given], frame)
            own = {path: mask for path, mask in zip(paths, given) if path}
            known = painting.boxes_from(bboxes, data, frame, index) | {path: box_around(own[path]) for path in own}
            found = Finder(Canvas(painter, picture), data).find_all(known) | own
            boxes.append({path: known.get(path) or box_around(mask) for path, mask in found.items()})
            outlines += [found.get(path, torch.zeros(picture.shape[1:])).float() for path, _ in items_of(data)]
        items = {format_path(path): item for path, item in items_of(data)}
        report = {"items": items, "found": [as_shares(each, frame) for each in boxes]}
        return io.NodeOutput(
            torch.stack(outlines or [torch.zeros(frame.height, frame.width)]),
            [*map(painting.as_bboxes, boxes)],
            ui=status(*_missing(data, boxes[0]), report=report),
        )


class FiboWindowCaption(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboWindowCaption",
            "FIBO Window Caption",
            "Rewrites a caption for a crop of its picture: it drops what lies outside, and restates the rest.",
            menu="captions",
            inputs=[
                *_picture_inputs(),
                io.BoundingBox.Input("window", socketless=False, tooltip="The crop, in pixels. Or connect several."),
                painting.boxes_input("Where the items are, from FIBO Find Objects. Without it, their phrases decide."),
            ],
            outputs=[caption_output("One for each window.", is_output_list=True)],
        )

    @classmethod
    def execute(cls, image: Any, caption: str, window: Any, bboxes: Any = None) -> io.NodeOutput:
        (data, _), frame = read_to_generate(caption), frame_of(image[..., 0])
        boxes, windows = painting.boxes_from(bboxes, data, frame), painting.labelled_boxes(window)
        if not windows or not all(box.area > 0 for _, box in windows):
            raise FiboError("The window is empty.")
        return io.NodeOutput([to_wire(window_caption(data, boxes, frame, box)) for _, box in windows])


class FiboUpscale(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboUpscale",
            "FIBO Upscale",
            "Enlarges a picture in tiles that each have their own caption, or adds detail to one object.",
            menu="drawing",
            inputs=[
                *painting.model_inputs(),
                *_picture_inputs(),
                painting.boxes_input(KNOWN_TIP),
                io.Float.Input(
                    "scale", default=2, min=1, max=8, step=0.5, tooltip="1 is for a picture that is enlarged already."
                ),
                painting.strength_input(enlarging.STRENGTH, "How much of the fine detail is drawn anew."),
                io.String.Input(
                    "only",
                    default="",
                    optional=True,
                    tooltip="Such as objects[0]: detail only this, and keep the picture's size and every other pixel.",
                ),
                *painting.sampling_inputs(),
            ],
            outputs=[io.Image.Output(tooltip="At most 8,192 pixels a side.")],
        )

    @classmethod
    def execute(
        cls,
        image: Any,
        caption: str,
        scale: float,
        bboxes: Any = None,
        strength: float = enlarging.STRENGTH,
        only: str = "",
        **sampling: Any,
    ) -> io.NodeOutput:
        (data, _), painter = read_to_generate(caption), ComfyPainter.of(**sampling)
        path = item_path(data, only) if only.strip() else None
        enlarging.scaled_frame(frame_of(image[..., 0]), 1 if path else scale)
        located, watch = _located(painter, image, data, bboxes), painting.progress_on(cls, "Tile")
        results = [
            enlarging.detail(painter, picture, data, boxes, path, strength)
            if path
            else enlarging.upscale(painter, picture, data, boxes, scale, strength, watch)
            for picture, boxes in located
        ]
        return io.NodeOutput(painting.as_image(image, results), ui=status(*_missing(data, located[0][1])))


class FiboExtend(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboExtend",
            "FIBO Extend",
            "Extends a picture to another aspect ratio. Its own pixels stay as they are.",
            menu="drawing",
            inputs=[
                *painting.model_inputs(),
                *_picture_inputs(),
                painting.boxes_input(KNOWN_TIP),
                io.String.Input("aspect", default="16:9", tooltip="Width to height, such as 16:9 or 4:5."),
                io.Float.Input(
                    "position",
                    default=0.5,
                    min=0,
                    max=1,
                    step=0.05,
                    optional=True,
                    tooltip="Where the picture goes: 0 is left or top, and 1 is right or bottom.",
                ),
                painting.fast_input(),
                *painting.sampling_inputs(),
            ],
            outputs=[
                io.Image.Output(tooltip="The larger picture."),
                io.Mask.Output(tooltip="Its new part."),
                caption_output("The caption, restated for the new frame."),
            ],
        )

    @classmethod
    def execute(
        cls, image: Any, caption: str, aspect: str, bboxes: Any = None, position: float = 0.5, **sampling: Any
    ) -> io.NodeOutput:
        (data, _), painter, old = read_to_generate(caption), ComfyPainter.of(**sampling), frame_of(image[..., 0])
        frame = enlarging.extended_frame(old, read_aspect(aspect), position)
        located, watch = _located(painter, image, data, bboxes), painting.progress_on(cls, "Strip")
        results = [enlarging.extend(painter, picture, data, boxes, frame, watch) for picture, boxes in located]
        return io.NodeOutput(
            torch.stack(results).movedim(1, -1),
            (~box_mask(old, frame)).float().expand(len(image), -1, -1),
            to_wire(with_scores(window_caption(data, located[0][1], old, frame))),
            ui=status(f"{frame.width}x{frame.height}", *_missing(data, located[0][1])),
        )


NODES = [FiboFind, FiboWindowCaption, FiboUpscale, FiboExtend]

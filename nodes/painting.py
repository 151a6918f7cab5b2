"""What the nodes that draw part of a picture share: their inputs, and core's forms of boxes."""

from collections.abc import Callable
from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..fibo_model.caption import CaptionData
from ..fibo_model.caption.boxes import Box, Boxes, assigned, checked
from ..fibo_model.caption.schema import format_path
from ..fibo_model.errors import FiboError
from ..fibo_model.regions.masks import resized
from ..fibo_model.sampling.sizes import MAX_SIDE
from .common import seed_input, show_status

MAX_BOXES = 200


def model_inputs() -> list[Any]:
    return [
        io.Model.Input("model", tooltip="FIBO, or another model that reads its captions."),
        io.Clip.Input("clip", tooltip="That model's text encoder."),
        io.Vae.Input("vae", tooltip="That model's VAE."),
    ]


def size_input() -> Any:
    tooltip = "The side of the square that the model draws best. 0 is the model's own, or 1024 if it is not FIBO."
    return io.Int.Input("size", default=0, min=0, max=MAX_SIDE, step=16, optional=True, advanced=True, tooltip=tooltip)


def sampling_inputs() -> list[Any]:
    return [
        seed_input("For the noise."),
        io.Int.Input("steps", default=0, min=0, max=10_000, optional=True, tooltip="0 is the model's own number."),
        io.Float.Input(
            "cfg", default=0, min=0, max=100, step=0.1, optional=True, tooltip="0 is the model's own scale."
        ),
        io.String.Input(
            "negative", default="", optional=True, advanced=True, tooltip="If empty, the default negative is used."
        ),
        size_input(),
    ]


def strength_input(default: float, tooltip: str) -> Any:
    return io.Float.Input("strength", default=default, min=0.01, max=1, step=0.01, optional=True, tooltip=tooltip)


def fast_input() -> Any:
    tooltip = "Compute only the region between a few full passes. Several times faster; it changes the result a little."
    return io.Boolean.Input("fast", default=False, optional=True, tooltip=tooltip)


def boxes_input(tooltip: str) -> Any:
    return io.BoundingBox.Input("bboxes", force_input=True, socketless=False, optional=True, tooltip=tooltip)


def colours_of(image: Tensor) -> Tensor:
    """One of an IMAGE's pictures, as [3, H, W]."""
    return image[..., :3].expand(-1, -1, 3).movedim(-1, 0).float().cpu()


def as_image(original: Tensor, pictures: list[Tensor]) -> Tensor:
    """The other way, with the original IMAGE's transparency."""
    image = (torch.stack(pictures) if len(pictures) > 1 else pictures[0][None]).movedim(1, -1)  # one may be a gigabyte
    if original.shape[-1] < 4:
        return image
    alpha = resized(original[..., 3].cpu(), image.shape[2], image.shape[1], "bilinear")
    return torch.cat([image, alpha[..., None]], -1)


def progress_on(node: Any, noun: str) -> Callable[[int, int], None]:
    return lambda done, count: show_status(node.hidden.unique_id, f"{noun} {done + 1} of {count}")


def labelled_boxes(bboxes: Any, index: int = 0) -> list[tuple[str, Box]]:
    """Core gives one box, a list of them, or a list for each image of a batch."""
    listed = [bboxes] if isinstance(bboxes, dict) else bboxes or []
    if listed and isinstance(listed[0], list):
        listed = listed[min(index, len(listed) - 1)]
    if len(listed) > MAX_BOXES:
        raise FiboError(f"There are {len(listed):,} boxes; the limit is {MAX_BOXES}.")
    try:
        return [(str(each.get("label", "")), Box(*(round(each[key]) for key in Box._fields))) for each in listed]
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise FiboError("A box needs numbers for x, y, width and height.") from None


def boxes_from(bboxes: Any, caption: CaptionData, frame: Box, index: int = 0) -> Boxes:
    labelled = labelled_boxes(bboxes, index)
    pairs = zip(assigned(caption, labelled, frame), labelled)
    return {path: checked(box, frame, format_path(path)) for path, (_, box) in pairs if path}


def as_bboxes(boxes: Boxes) -> list[dict[str, Any]]:
    """For one image. The label is the item's path."""
    return [box._asdict() | {"label": format_path(path), "score": 1.0} for path, box in boxes.items()]

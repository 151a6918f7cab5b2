"""What the nodes share."""

from collections.abc import Sequence
from typing import Any

import torch
from comfy_api.latest import io, ui
from PIL.Image import Image
from server import PromptServer

from ..fibo_model.files.images import jpeg_url
from ..fibo_model.files.pixels import to_image, to_tensor
from .folders import NONE, helper_models


def schema(node_id: str, title: str, description: str, *, menu: str, **parts: Any) -> io.Schema:
    hidden = [io.Hidden.unique_id, *parts.pop("hidden", ())]
    parts["has_intermediate_output"] = not parts.get("is_output_node")  # a cached run shows its status again
    category = f"FIBO/{menu}"
    return io.Schema(node_id, display_name=title, category=category, description=description, hidden=hidden, **parts)


def caption_input(name: str = "caption", tooltip: str = "A caption, as JSON or plain text.", **more: Any) -> Any:
    return io.String.Input(name, force_input=True, tooltip=tooltip, **more)


def caption_output(tooltip: str, **more: Any) -> Any:
    return io.String.Output("caption_out", "caption", tooltip=tooltip, **more)


def library_input() -> Any:
    tooltip = "The library entries that this node's @names stand for. The browser fills it in."
    return io.String.Input("library", default="", optional=True, socketless=True, tooltip=tooltip)


def helper_input(name: str, tooltip: str, usual: str = NONE, **more: Any) -> io.Combo.Input:
    options = [*helper_models()]
    return io.Combo.Input(
        name, options, default=usual if usual in options else NONE, optional=True, tooltip=tooltip, **more
    )


def show_status(node_id: str, text: str, picture: Image | None = None, lasting: bool = False) -> None:
    """On the node, while it runs. A `lasting` text stays when the run is cancelled. web/results routes it."""
    server = PromptServer.instance
    message = {"prompt_id": server.last_prompt_id, "node": node_id, "text": text, "lasting": lasting}
    server.send_sync("fibo.status", message | ({"picture": jpeg_url(picture, 88)} if picture else {}), server.client_id)


def status(*lines: str, pictures: Sequence[Image] = (), report: Any = None) -> dict[str, list[Any]]:
    """A result for the node's status box. `report` is for our scripts."""
    files = [file for picture in pictures for file in ui.PreviewImage(as_batch(picture)).as_dict()["images"]]
    more = {"fibo_pictures": files, "fibo_report": [report] if report else []}
    return {"text": ["\n".join(lines)]} | {key: values for key, values in more.items() if values}


def as_batch(*images: Image) -> torch.Tensor:
    return torch.stack([to_tensor(image.convert("RGB")) for image in images]).movedim(1, -1)


def as_images(batches: list[torch.Tensor]) -> list[Image]:
    """RGB or RGBA, as the tensors are."""
    return [to_image(image.movedim(-1, 0)) for batch in batches for image in batch]


def seed_input(tooltip: str) -> io.Int.Input:
    """It stays as it is from run to run."""
    fixed = io.ControlAfterGenerate.fixed
    return io.Int.Input(
        "seed", default=0, min=0, max=2**64 - 1, optional=True, control_after_generate=fixed, tooltip=tooltip
    )

"""What the nodes share."""

from typing import Any

import torch
from comfy_api.latest import io
from PIL.Image import Image
from server import PromptServer

from ..fibo_model.files.pixels import to_image, to_tensor
from .folders import NONE, helper_models


def schema(node_id: str, title: str, description: str, **parts: Any) -> io.Schema:
    hidden = [io.Hidden.unique_id, *parts.pop("hidden", ())]
    parts["has_intermediate_output"] = not parts.get("is_output_node")  # a cached run shows its status again
    return io.Schema(node_id, display_name=title, category="FIBO", description=description, hidden=hidden, **parts)


def caption_input(name: str = "caption", tooltip: str = "A caption, as JSON or plain text.", **more: Any) -> Any:
    return io.String.Input(name, force_input=True, tooltip=tooltip, **more)


def caption_output(tooltip: str, **more: Any) -> Any:
    return io.String.Output("caption_out", "caption", tooltip=tooltip, **more)


def helper_input(name: str, tooltip: str, usual: str = NONE) -> io.Combo.Input:
    options = [*helper_models()]
    return io.Combo.Input(name, options, default=usual if usual in options else NONE, optional=True, tooltip=tooltip)


def show_status(node_id: str, text: str) -> None:
    """On the node, while it runs. web/status.js shows this, and the `text` of a node's result, as plain text."""
    PromptServer.instance.send_sync("fibo.status", {"node": node_id, "text": text}, PromptServer.instance.client_id)


def status(*lines: str) -> dict[str, list[str]]:
    return {"text": ["\n".join(lines)]}


def as_batch(*images: Image) -> torch.Tensor:
    return torch.stack([to_tensor(image.convert("RGB")) for image in images]).movedim(1, -1)


def as_images(batches: list[torch.Tensor]) -> list[Image]:
    """RGB or RGBA, as the tensors are."""
    return [to_image(image.movedim(-1, 0)) for batch in batches for image in batch]

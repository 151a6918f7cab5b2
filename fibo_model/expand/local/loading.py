"""Opening a local writer outside ComfyUI's memory management."""

from collections.abc import Callable
from pathlib import Path

import torch

from ...checkpoint.folder import model_folder
from ...checkpoint.locate import INDEX
from ...errors import FiboError
from ...sampling.pipeline import load_encoder
from ...sampling.placement import place
from ..messages import AUTO
from .chat import ChatWriter
from .encoder import EncoderWriter
from .trained import read_card
from .writer import LocalWriter, working_bytes

Finder = Callable[[str], Path | None]  # a model's folder, by its name


def base_of(folder: Path, find: Finder) -> Path | None:
    """The model that a writer's LoRA was trained on. None if the writer is a whole model."""
    if not (name := read_card(folder).get("base")):
        return None
    if not (base := find(str(name))) or read_card(base).get("base"):
        raise FiboError(f"{folder.name} is a LoRA for {str(name)[:100]}, which is not here. Put that in models/fibo.")
    return base


def unplaced_writer(folder: Path, device: torch.device, dtype: torch.dtype, messages: str = AUTO) -> LocalWriter:
    """A FIBO model's text encoder, or any other language model. Its linear layers are still on the CPU."""
    if not (folder / INDEX).is_file():
        (chat := ChatWriter(folder, device, dtype, messages)).place_unhosted_layers()
        return chat
    encoder, tokenizer = load_encoder(model_folder(folder))
    for parameter in encoder.parameters():
        parameter.data = parameter.data.to(dtype)
    encoder.model.rotary_emb.to(device)
    return EncoderWriter(encoder, tokenizer, device, dtype)


def load_writer(
    folder: Path, device: torch.device, dtype: torch.dtype, messages: str = AUTO, find: Finder = lambda _: None
) -> LocalWriter:
    base = base_of(folder, find)
    writer = unplaced_writer(base or folder, device, dtype, messages)
    place(writer.model.parameters(), device, dtype, working_bytes(writer.config, dtype))
    return writer.with_lora(folder, messages) if base else writer

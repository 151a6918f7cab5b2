"""Caption writers whose weights ComfyUI loads and evicts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import comfy.model_management as management
import comfy.model_patcher
import comfy.ops
from torch import nn

from ...fibo_model.checkpoint.locate import INDEX
from ...fibo_model.errors import FiboError
from ...fibo_model.expand.request import Progress, Request, Writer
from ..folders import writer_bases
from .clip import tokenizer_of
from .host import ComfyHost
from .weights import compute_dtype

_encoder_writers: WeakKeyDictionary[Any, Writer] = WeakKeyDictionary()  # indexing a vocabulary takes a second


@dataclass(repr=False)
class ManagedWriter:
    """Brings the weights to their device for each caption."""

    writer: Any
    patcher: Any
    working_bytes: int

    @property
    def name(self) -> str:
        return self.writer.name

    @property
    def dialect(self) -> Any:
        return self.writer.dialect

    @property
    def count(self) -> Callable[[str], int]:
        return self.writer.count

    def write(self, request: Request, progress: Progress) -> str:
        management.load_models_gpu([self.patcher], memory_required=self.working_bytes)
        with management.cuda_device_context(self.patcher.load_device):
            return self.writer.write(request, progress)


class LanguageModel(nn.Module):
    """The patcher sets `device` on its model, which transformers' models don't allow."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model


def _load_language_model(folder: Path, messages: str) -> Writer:
    from ...fibo_model.expand.local.chat import ChatWriter
    from ...fibo_model.expand.local.writer import working_bytes

    device = management.get_torch_device()
    dtype = compute_dtype(device, management.text_encoder_dtype(device))
    writer = ChatWriter(folder, device, dtype, messages, ComfyHost(comfy.ops.manual_cast, dtype, device))
    # Not the dynamic patcher, which takes all of a model's layers to be core's.
    patcher = comfy.model_patcher.ModelPatcher(
        LanguageModel(writer.model), device, management.text_encoder_offload_device()
    )
    return ManagedWriter(writer, patcher, working_bytes(writer.config, dtype))


def as_writer(source: Any) -> Writer:
    """What arrives at a `vlm` socket: a writer, or FIBO's CLIP."""
    if hasattr(source, "write"):
        return source
    from ...fibo_model.expand.local.encoder import EncoderWriter
    from ...fibo_model.expand.local.writer import working_bytes

    tokenizer, encoder = tokenizer_of(source), source.cond_stage_model
    if source not in _encoder_writers:
        moves = source.patcher.is_dynamic()
        writer = EncoderWriter(encoder, tokenizer, source.patcher.load_device, encoder.compute, graphs=not moves)
        _encoder_writers[source] = ManagedWriter(
            writer, source.patcher, working_bytes(encoder.model.config, encoder.compute)
        )
    return _encoder_writers[source]


def _listed(name: str) -> Path | None:
    """The command may have known the model by its path or its repository."""
    bases, last = writer_bases(), name.replace("\\", "/").rpartition("/")[2]
    return bases.get(name) or next((path for path in bases.values() if path.name == last), None)


def load_writer(folder: Path, messages: str, clip: Any = None) -> Writer:
    """A writer's LoRA for FIBO's text encoder goes on `clip`, and acts only while it writes."""
    from ...fibo_model.expand.local.loading import base_of
    from ...fibo_model.expand.local.trained import read_card

    if not read_card(folder).get("base"):
        return _load_language_model(folder, messages)
    if clip is not None:
        managed: Any = as_writer(clip)
    elif not (base := base_of(folder, _listed)) or (base / INDEX).is_file():
        raise FiboError(
            f"{folder.name} is a LoRA for FIBO's text encoder. Connect a FIBO loader's CLIP output to clip."
        )
    else:
        managed = _load_language_model(base, messages)
    return replace(managed, writer=managed.writer.with_lora(folder, messages))

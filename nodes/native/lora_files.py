"""From the tensors that a stock LoRA node has read back to their file, whose metadata and config it leaves out."""

from pathlib import Path

import folder_paths
import torch

from ...fibo_model.checkpoint.files import METADATA, SUFFIXES, Tensors, read_header, read_metadata
from ...fibo_model.checkpoint.lora import Lora, read_lora
from ...fibo_model.checkpoint.lora_config import stated_settings
from ...fibo_model.errors import FiboError
from .internals import LoraCall, running_prompt_texts

MAX_HEADER_BYTES = 20_000_000


def _settings(path: Path) -> dict[str, object]:
    is_safetensors = path.suffix.lower() in SUFFIXES
    return stated_settings(path, read_metadata(path) if is_safetensors else {})


def _has_layout_of(path: Path, tensors: Tensors, data_bytes: int) -> bool:
    try:
        if not 0 < path.stat().st_size - data_bytes < MAX_HEADER_BYTES:
            return False
        return read_header(path).keys() - {METADATA} == tensors.keys()
    except (FiboError, OSError):  # some other file is damaged
        return False


def _holds(path: Path, tensors: Tensors) -> bool:
    stored = read_lora(path).tensors
    return all(
        stored[key].dtype == tensor.dtype and torch.equal(stored[key], tensor) for key, tensor in tensors.items()
    )


def find_lora(tensors: Tensors) -> Lora:
    """By content, for a node that doesn't say which file it read."""
    size = sum(tensor.nbytes for tensor in tensors.values())
    names = [name for name in folder_paths.get_filename_list("loras") if name.lower().endswith(SUFFIXES)]
    paths = {name: Path(folder_paths.get_full_path("loras", name) or name) for name in names}
    alike = {name: path for name, path in paths.items() if _has_layout_of(path, tensors, size)}
    named = alike.keys() & running_prompt_texts()
    settings = {name: _settings(alike[name]) for name in sorted(named or alike)}
    if len(settings) > 1 or any(settings.values()):
        settings = {name: stated for name, stated in settings.items() if _holds(alike[name], tensors)}
    name, stated = next(iter(settings.items()), ("This LoRA", {}))
    if any(other != stated for other in settings.values()):
        raise FiboError(
            f"{' and '.join(settings)} have the same tensors but different settings, and this node doesn't say which "
            "it read. Use one of them in a workflow, or use LoRA Loader."
        )
    return Lora(tensors, name, stated)


def lora_of(call: LoraCall) -> Lora:
    if call.path:
        return Lora(call.tensors, call.path.name, _settings(call.path))
    if stated := stated_settings(None, call.metadata):
        return Lora(call.tensors, settings=stated)
    return find_lora(call.tensors)

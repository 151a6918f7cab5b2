"""Reading weights as ComfyUI does, and choosing the dtypes that they are kept and used in."""

from pathlib import Path
from typing import Any

import comfy.memory_management
import comfy.model_management
import comfy.model_patcher
import comfy.utils
import torch

from ...fibo_model.checkpoint.files import Stored, Tensors, read_metadata, read_stored
from ...fibo_model.checkpoint.quantized import quantized_layers
from ...fibo_model.networks import cpu


def is_dynamic(device: torch.device, disable_dynamic: bool) -> bool:
    return comfy.memory_management.aimdo_enabled and not disable_dynamic and device.type != "cpu"


def read(path: Path, dynamic: bool) -> Stored:
    """With dynamic VRAM on, core maps files read-only. Its other patcher writes into weights, which would crash."""
    needs_own_mapping = comfy.memory_management.aimdo_enabled and not dynamic
    stored = read_stored(path) if needs_own_mapping else read_stored(path, comfy.utils.load_torch_file)
    if path.is_file():  # core has other ways than tensors to mark quantized layers
        prefix = next((name.removesuffix("scaled_fp8") for name in stored.tensors if name.endswith("scaled_fp8")), "")
        stored.tensors, _ = comfy.utils.convert_old_quants(stored.tensors, prefix, read_metadata(path))
    return stored


def in_storage_dtype(tensors: Tensors, wanted: torch.dtype) -> tuple[torch.dtype, Tensors]:
    """Weights in the wanted dtype, if that is smaller than the file's. Any other conversion would only copy them."""
    quantized = quantized_layers(tensors)
    plain = {name: t for name, t in tensors.items() if name.rpartition(".")[0] not in quantized}
    stored = comfy.utils.weight_dtype(plain)
    dtype = stored if stored.itemsize <= wanted.itemsize else wanted
    if dtype == stored and dtype.itemsize == 1:  # an fp8 file keeps its sensitive layers wider on purpose
        return dtype, tensors
    return dtype, tensors | {name: tensor.to(dtype) for name, tensor in plain.items()}


def compute_dtype(device: torch.device, wanted: torch.dtype) -> torch.dtype:
    """Never float16: FIBO and SmolLM3 were trained in bfloat16, and may leave float16's range.

    A CPU computes in float32 unless a flag such as --bf16-unet asks otherwise.
    """
    if device.type == "cpu":
        return wanted if wanted == torch.bfloat16 and wanted in cpu.processor().native_dtypes else torch.float32
    narrow = wanted != torch.float32 and comfy.model_management.should_use_bf16(device)
    return torch.bfloat16 if narrow else torch.float32


def transformer_dtype(device: torch.device, wanted: torch.dtype) -> torch.dtype:
    """On a card without bfloat16, --fp16-unet is honoured. Each pass is then checked for overflow."""
    dtype = compute_dtype(device, wanted)
    return wanted if wanted == torch.float16 and dtype == torch.float32 and device.type != "cpu" else dtype


def would_gain_from_float16(device: torch.device) -> bool:
    """Core knows which cards are slow or faulty in float16, such as the GTX 16 series."""
    return comfy.model_management.should_use_fp16(device) and not comfy.model_management.should_use_bf16(device)


def patcher_class(dynamic: bool) -> Any:
    """Looked up when called, because core rebinds CoreModelPatcher as it starts."""
    return comfy.model_patcher.CoreModelPatcher if dynamic else comfy.model_patcher.ModelPatcher

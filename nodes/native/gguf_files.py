"""GGUF transformers, on the layers and the patcher of the ComfyUI-GGUF pack. Its own loader refuses FIBO."""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import nodes

from ...fibo_model.checkpoint.files import Stored
from ...fibo_model.errors import FiboError

SUFFIX = ".gguf"


def gguf_pack(module: str) -> Any:
    if (loader := nodes.NODE_CLASS_MAPPINGS.get("UnetLoaderGGUF")) is None:
        raise FiboError("GGUF files need the ComfyUI-GGUF node pack. Install it and restart ComfyUI.")
    return sys.modules[f"{loader.__module__.rpartition('.')[0]}.{module}"]


def read_gguf(path: Path) -> Stored:
    """Quantized matrices stay packed, as that pack's tensors. The rest become ordinary ones."""
    packed, dequantize = gguf_pack("ops").GGMLTensor, gguf_pack("dequant").dequantize_tensor
    import gguf  # which that pack requires

    try:
        file = gguf.GGUFReader(path, "c")
    except (ValueError, IndexError, KeyError):
        raise FiboError(f"{path} is not a whole GGUF file. Download it again.") from None
    floats = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}

    def tensor(entry: Any) -> Tensor:
        stated = file.get_field(f"comfy.gguf.orig_shape.{entry.name}")
        shape = torch.Size(stated.contents() if stated else entry.shape[::-1].tolist())
        data = torch.from_numpy(entry.data)
        if entry.tensor_type.name in floats:
            return data.view(floats[entry.tensor_type.name]).view(shape)
        weight = packed(data, tensor_type=entry.tensor_type, tensor_shape=shape)
        return weight if len(shape) == 2 else dequantize(weight, torch.float32).as_subclass(Tensor)

    return Stored(path, {entry.name: tensor(entry) for entry in file.tensors}, {})

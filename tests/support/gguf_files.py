"""GGUF files laid out as the published ones: architecture `fibo`, and diffusers' names."""

import gguf
import torch


def write_gguf(path, tensors, kind):
    """Returns the values that the file holds."""
    writer, held = gguf.GGUFWriter(path, "fibo"), {}
    for name, tensor in tensors.items():
        packs = tensor.ndim == 2 and tensor.shape[1] % 32 == 0
        stored = gguf.GGMLQuantizationType[
            kind if packs and "blocks" in name else "BF16" if tensor.ndim == 2 else "F32"
        ]
        data = gguf.quantize(tensor.float().numpy(), stored)
        writer.add_tensor(name, data, raw_dtype=stored)
        held[name] = torch.from_numpy(gguf.dequantize(data, stored))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return held

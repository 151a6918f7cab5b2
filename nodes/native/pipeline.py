"""From a MODEL, CLIP and VAE back to plain networks, for training."""

from pathlib import Path
from typing import Any

import comfy.lora
import comfy.model_management as management
import torch
from comfy.patcher_extension import WrappersMP
from comfy.quant_ops import QuantizedTensor
from torch import Tensor

from ...fibo_model.checkpoint.components import build, vae_weights
from ...fibo_model.checkpoint.files import Stored, Tensors
from ...fibo_model.errors import FiboError
from ...fibo_model.networks.text_encoder import TextEncoder
from ...fibo_model.networks.transformer import Transformer
from ...fibo_model.networks.vae import Vae
from ...fibo_model.sampling.pipeline import Pipeline
from .adapters import BYPASS
from .clip import tokenizer_of
from .model import Fibo
from .patcher import PREFIX


def _ordinary(tensor: Tensor) -> Tensor:
    """The same memory, without the mark of inference mode that would keep it out of a backward pass."""
    tensor = tensor.cpu()
    return torch.empty(0, dtype=tensor.dtype).set_(
        tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
    )


def _weights(patcher: Any, prefix: str = "") -> Tensors:
    """With LoRAs and merges applied. Only weights that have a patch are copied."""
    tensors = {}
    for key, weight in patcher.model.named_parameters():
        if hasattr(weight, "tensor_type"):
            raise FiboError("Training can't start from a GGUF file. Load the published weights, or an 8-bit file.")
        if not key.endswith((".weight", ".bias")):  # a quantized layer's scales
            continue
        weight = patcher.backup[key].weight if key in patcher.backup else weight
        if isinstance(weight, QuantizedTensor):
            weight = weight.dequantize().bfloat16()
        if patches := patcher.patches.get(key):
            weight = comfy.lora.calculate_weight(patches, weight.to(torch.float32, copy=True), key).to(weight.dtype)
        tensors[key.removeprefix(prefix)] = _ordinary(weight)
    return tensors


def plain_pipeline(model: Any, clip: Any, vae: Any) -> Pipeline:
    """Call this outside inference mode. It frees the device of ComfyUI's models, which come back when next used."""
    if not isinstance(model.model, Fibo):
        raise FiboError("This MODEL is not FIBO's transformer. Load it with a FIBO loader.")
    if model.injections or model.get_wrappers(WrappersMP.OUTER_SAMPLE, BYPASS):
        raise FiboError("Training can't start from a bypass LoRA. Apply it with the ordinary LoRA Loader.")
    tokenizer, dtype = tokenizer_of(clip), model.model.get_dtype_inference()
    with torch.inference_mode():
        management.unload_all_models()
    return Pipeline(
        transformer=build(Transformer, model.model.config, _weights(model, PREFIX)),
        tokenizer=tokenizer,
        encoder=build(TextEncoder, clip.tokenizer.config, _weights(clip.patcher)),
        vae=build(Vae, *vae_weights(Stored(Path("The VAE input"), _weights(vae.patcher), {}))),
        device=model.load_device,
        dtype=torch.float32 if dtype == torch.float16 else dtype,  # gradients would underflow in float16
        defaults=model.model.defaults,
    )

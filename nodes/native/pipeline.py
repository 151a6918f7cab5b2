"""From a MODEL, CLIP and VAE back to plain networks, for training."""

from collections.abc import Callable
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
from ...fibo_model.networks.host import PackedLinear, set_layer
from ...fibo_model.networks.text_encoder import TextEncoder
from ...fibo_model.networks.transformer import Transformer
from ...fibo_model.networks.vae import Vae
from ...fibo_model.sampling.pipeline import Pipeline
from .adapters import BYPASS
from .clip import tokenizer_of
from .model import Fibo
from .patcher import PREFIX

Packed = tuple[Tensor, Callable[[Tensor], Tensor]]


def _ordinary(tensor: Tensor) -> Tensor:
    """The same memory, without the mark of inference mode that would keep it out of a backward pass."""
    tensor = tensor.cpu()
    return torch.empty(0, dtype=tensor.dtype).set_(
        tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
    )


def _patched(weight: Tensor, patches: Any, key: str) -> Tensor:
    if not patches:
        return weight
    return comfy.lora.calculate_weight(patches, weight.to(torch.float32, copy=True), key).to(weight.dtype)


def _packed(weight: QuantizedTensor, patches: Any, key: str) -> Packed:
    """Its values, and the way from them to the weight, with any LoRAs."""
    layout, params = weight.layout_cls, weight.params.to_device(torch.device("cpu"))

    def unpack(values: Tensor) -> Tensor:
        return _patched(layout.dequantize(values, params.to_device(values.device)).bfloat16(), patches, key)

    return _ordinary(layout.get_plain_tensors(weight)[0]), unpack


def _weights(patcher: Any, prefix: str = "") -> tuple[Tensors, dict[str, Packed]]:
    """With LoRAs and merges applied. Only plain weights that have a patch are copied, and 8-bit layers stay so."""
    tensors, packed = {}, {}
    for key, weight in patcher.model.named_parameters():
        if hasattr(weight, "tensor_type"):
            raise FiboError("Training can't start from a GGUF file. Load the published weights, or an 8-bit file.")
        if not key.endswith((".weight", ".bias")):  # a quantized layer's scales
            continue
        name, weight = key.removeprefix(prefix), patcher.backup[key].weight if key in patcher.backup else weight
        is_linear = hasattr(patcher.model.get_submodule(key.rpartition(".")[0]), "in_features")
        if isinstance(weight, QuantizedTensor) and is_linear and not weight.is_padded:
            packed[name.removesuffix(".weight")] = _packed(weight, patcher.patches.get(key), key)
            tensors[name] = torch.empty(weight.shape, device="meta")
        else:
            weight = weight.dequantize().bfloat16() if isinstance(weight, QuantizedTensor) else weight
            tensors[name] = _ordinary(_patched(weight, patcher.patches.get(key), key))
    return tensors, packed


def _network(kind: Any, config: Any, patcher: Any, prefix: str = "") -> Any:
    tensors, packed = _weights(patcher, prefix)
    network = build(kind, config, tensors)
    for name, (values, unpack) in packed.items():
        set_layer(network, name, PackedLinear(network.get_submodule(name), values, unpack))
    return network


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
        transformer=_network(Transformer, model.model.config, model, PREFIX),
        tokenizer=tokenizer,
        encoder=_network(TextEncoder, clip.tokenizer.config, clip.patcher),
        vae=build(Vae, *vae_weights(Stored(Path("The VAE input"), _weights(vae.patcher)[0], {}))),
        device=model.load_device,
        dtype=torch.float32 if dtype == torch.float16 else dtype,  # gradients would underflow in float16
        defaults=model.model.defaults,
    )

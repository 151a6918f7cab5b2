"""Recognising FIBO's three components in stored weights, and building their networks. Sizes come from the tensors."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import nn

from ..errors import FiboError
from ..networks.host import TORCH, Host, set_layer
from ..networks.text_encoder import TextEncoder
from ..networks.transformer import Transformer, TransformerConfig
from ..networks.vae import CHANNELS, LATENT_MEAN, LATENT_STD, Vae, VaeConfig
from .files import Stored, Tensors, parse_config, tensor_text
from .folder import FIBO_2
from .quantized import quantized_layers
from .wan import restate_latents, still_weights

Network = TypeVar("Network", bound=nn.Module)
Config = TypeVar("Config")

TRANSFORMER, ENCODER, VAE = "a FIBO transformer", "a SmolLM3 text encoder", "a Wan 2.2 VAE"
# A tensor that each has. Whatever stands before it is a prefix that a saving tool added.
MARKERS = {
    TRANSFORMER: ("time_embed.timestep_embedder.linear_1.weight",),
    ENCODER: ("embed_tokens.weight",),
    VAE: ("decoder.up_blocks.0.upsampler.resample.1.weight", "decoder.upsamples.0.upsamples.0.residual.2.weight"),
}
# Tensors of bytes that make a single-file encoder complete.
EMBEDDED_TOKENIZER, EMBEDDED_CONFIG = "fibo_tokenizer", "fibo_encoder_config"
# What SmolLM3-3B's tensors don't show.
SMOLLM3 = {"rope_theta": 5e6, "max_position_embeddings": 65536, "bos_token_id": 128000}
SMOLLM3_HEAD_DIM, SMOLLM3_VOCABULARY = 128, 128256


def _prefix(tensors: Tensors, kind: str) -> str | None:
    return next((n.removesuffix(m) for n in tensors for m in MARKERS[kind] if n.endswith(m)), None)


def _looks_like(stored: Stored) -> str:
    names = " ".join(stored.tensors)
    if re.search(r"lora_(A|down)\b", names):
        return "a LoRA"
    if "noise_refiner." in names and "perceiver." in names:
        return FIBO_2
    if found := next((kind for kind in MARKERS if _prefix(stored.tensors, kind) is not None), None):
        return found
    return "another model"


def _select(stored: Stored, kind: str) -> Tensors:
    prefix = _prefix(stored.tensors, kind)
    if prefix is None:
        raise FiboError(f"{stored.path} holds {_looks_like(stored)}; {kind} was expected.")
    return {name.removeprefix(prefix): t for name, t in stored.tensors.items() if name.startswith(prefix)}


def _count(tensors: Tensors, prefix: str) -> int:
    return len({name.removeprefix(prefix).split(".")[0] for name in tensors if name.startswith(prefix)})


@contextmanager
def _expecting(stored: Stored, kind: str) -> Iterator[None]:
    try:
        yield
    except KeyError as missing:
        raise FiboError(f"{stored.path} lacks {missing.args[0]}, which {kind} has.") from None


def _verify(stored: Stored, kind: str, tensors: Tensors, network: Callable[[], nn.Module]) -> None:
    """The tensors must be exactly the network's."""
    with torch.device("meta"):
        expected = network().state_dict()
    quantized = quantized_layers(tensors)
    for name, wanted in expected.items():
        shape = tensors[name].shape
        packed = name.removesuffix(".weight") in quantized and shape[0] == len(wanted)  # two 4-bit values to a byte
        if shape != wanted.shape and not packed:
            raise FiboError(f"In {stored.path}, {name} is {list(shape)}; {list(wanted.shape)} was expected.")
    if extra := sorted(name for name in tensors.keys() - expected.keys() if name.rpartition(".")[0] not in quantized):
        scaled = any("scale" in name or "quant" in name for name in extra)
        reason = "Its quantization is not in ComfyUI's format." if scaled else f"It is not {kind}."
        raise FiboError(f"{stored.path} has {len(extra)} unexpected tensors, such as {extra[0]}. {reason}")


def transformer_weights(stored: Stored) -> tuple[TransformerConfig, Tensors]:
    tensors, stated = _select(stored, TRANSFORMER), stored.config
    with _expecting(stored, TRANSFORMER):
        dim, channels = tensors["x_embedder.weight"].shape
        head_dim = len(tensors["single_transformer_blocks.0.attn.norm_q.weight"])
        config = TransformerConfig(
            channels=channels,
            heads=dim // head_dim,
            head_dim=head_dim,
            dual_blocks=_count(tensors, "transformer_blocks."),
            single_blocks=_count(tensors, "single_transformer_blocks."),
            text_dim=tensors["caption_projection.0.linear.weight"].shape[1],
            rope_axes=tuple(stated.get("axes_dims_rope") or (head_dim * part // 16 for part in (2, 7, 7))),
            rope_theta=stated.get("rope_theta", TransformerConfig.rope_theta),
            time_theta=stated.get("time_theta", TransformerConfig.time_theta),
        )
        _verify(stored, TRANSFORMER, tensors, lambda: Transformer(config))
    if channels != CHANNELS:
        raise FiboError(f"{stored.path} takes latents of {channels} channels; FIBO's have {CHANNELS}.")
    if sum(config.rope_axes) != head_dim or any(size % 2 for size in config.rope_axes):
        raise FiboError(f"{stored.path} doesn't state RoPE axes that fit heads of {head_dim}. Load it from its folder.")
    return config, tensors


def transformer_json(config: TransformerConfig) -> dict[str, Any]:
    """The config.json that diffusers would write."""
    return {
        "_class_name": "BriaFiboTransformer2DModel",
        "in_channels": config.channels,
        "num_attention_heads": config.heads,
        "attention_head_dim": config.head_dim,
        "num_layers": config.dual_blocks,
        "num_single_layers": config.single_blocks,
        "text_encoder_dim": config.text_dim,
        "joint_attention_dim": 2 * config.text_dim,
        "axes_dims_rope": list(config.rope_axes),
        "rope_theta": config.rope_theta,
        "time_theta": config.time_theta,
    }


def embedded(stored: Stored, name: str) -> str | None:
    return next((tensor_text(t) for key, t in stored.tensors.items() if key.endswith(name)), None)


def encoder_weights(stored: Stored) -> tuple[dict[str, Any], Tensors]:
    inner = _select(stored, ENCODER)
    tensors = {f"model.{name}": t for name, t in inner.items() if name.startswith(("embed_tokens", "layers", "norm"))}
    with _expecting(stored, ENCODER):
        config = stored.config or parse_config(embedded(stored, EMBEDDED_CONFIG) or "{}", stored.path)
        if not config:
            vocabulary, width = inner["embed_tokens.weight"].shape
            if vocabulary != SMOLLM3_VOCABULARY:
                raise FiboError(f"{stored.path} holds another language model; {ENCODER} was expected.")
            config = SMOLLM3 | {
                "vocab_size": vocabulary,
                "hidden_size": width,
                "num_hidden_layers": _count(inner, "layers."),
                "intermediate_size": len(inner["layers.0.mlp.up_proj.weight"]),
                "num_attention_heads": width // SMOLLM3_HEAD_DIM,
                "num_key_value_heads": len(inner["layers.0.self_attn.k_proj.weight"]) // SMOLLM3_HEAD_DIM,
            }
        if config.get("model_type", "smollm3") != "smollm3":
            raise FiboError(f"{stored.path} holds a {config['model_type']} model; {ENCODER} was expected.")
        _verify(stored, ENCODER, tensors, lambda: TextEncoder(config))
    return config, tensors


def vae_weights(stored: Stored) -> tuple[VaeConfig, Tensors]:
    tensors = still_weights(_select(stored, VAE))

    def widths(half: str, stages: str) -> tuple[int, ...]:
        convolutions = [f"{half}.conv_in", *(f"{half}.{stages}.{i}.resnets.0.conv1" for i in range(4))]
        return tuple(len(tensors[f"{name}.weight"]) for name in convolutions)

    with _expecting(stored, VAE):
        blocks = _count(tensors, "encoder.down_blocks.0.resnets.")
        config = VaeConfig(widths("encoder", "down_blocks"), widths("decoder", "up_blocks"), blocks)
        _verify(stored, VAE, tensors, lambda: Vae(config))
    statistics = (
        tuple(stored.config.get("latents_mean", LATENT_MEAN)),
        tuple(stored.config.get("latents_std", LATENT_STD)),
    )
    if any(len(values) != CHANNELS for values in statistics):
        raise FiboError(f"The config of {stored.path} should give {CHANNELS} values of latents_mean and latents_std.")
    if statistics != (LATENT_MEAN, LATENT_STD):
        tensors = restate_latents(tensors, *statistics)
    return config, {name: tensor.contiguous() for name, tensor in tensors.items()}


def build(network: Callable[[Config, Host], Network], config: Config, tensors: Tensors, host: Host = TORCH) -> Network:
    """A frozen network that uses these very tensors."""
    with torch.device("meta"):
        module = network(config, host)
        for name in quantized_layers(tensors):
            # A host's layer may have no bias until it is loaded, so the file must say.
            layer = host.quantized_layer(module.get_submodule(name), bias=f"{name}.bias" in tensors)
            set_layer(module, name, layer)
    module.requires_grad_(False).eval().load_state_dict(tensors, assign=True)
    return module

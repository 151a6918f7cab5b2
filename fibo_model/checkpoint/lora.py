"""LoRA files: the one reader for the nodes and the command. A LoRA applies whole, or it is refused."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import FiboError
from .files import Tensors, read_metadata, read_stored
from .lora_config import PEFT_WEIGHTS, LoraConfig, component_config, stated_settings
from .lora_updates import Update

TRANSFORMER, TEXT_ENCODER = "transformer", "text_encoder"
PREFIX = f"{TRANSFORMER}."  # the spelling that we write; Bria's trainer and diffusers use it too
# What trainers put before a layer's name: diffusers, peft, ComfyUI and ai-toolkit, kohya, OneTrainer, LyCORIS.
_PREFIXES = re.compile(
    r"(?:(?:transformer|base_model\.model|model\.diffusion_model|diffusion_model)\.|lora_(?:unet|transformer)_|lycoris_)*"
)
_ENCODER_PREFIX = re.compile(r"text_encoders?\.(?:base_model\.model\.)?(?:model\.)?|lora_te\d?_(?:model_)?")
_LOHA = ("hada_w1_a", "hada_w1_b", "hada_w2_a", "hada_w2_b")
# The role of a tensor, by the end of its key. peft may put the adapter's name before `.weight`.
_NAME = r"(?:\.(?!weight$|bias$)\w+)?"
_SAVED = rf"(?:\.base_layer|\.modules_to_save{_NAME})?"  # layers that peft has trained whole
_ROLES = {
    "down": rf"\.lora_A{_NAME}(?:\.weight)?|[._]lora(?:_linear_layer)?[._]down\.weight",
    "up": rf"\.lora_B{_NAME}(?:\.weight)?|[._]lora(?:_linear_layer)?[._]up\.weight",
    "up_bias": rf"\.lora_B{_NAME}\.bias",
    "magnitude": rf"\.lora_magnitude_vector{_NAME}(?:\.weight)?|\.dora_scale|\.magnitude",
    "alpha": r"\.alpha",
    **{name: rf"\.{name}" for name in ("lokr_w1", "lokr_w1_a", "lokr_w1_b", "lokr_w2", "lokr_w2_a", "lokr_w2_b")},
    **{name: rf"\.{name}" for name in _LOHA},
    "diff": r"\.diff|\.w_norm",
    "diff_bias": r"\.diff_b|\.b_norm",
    "weight": rf"\.set_weight|{_SAVED}\.weight",
    "bias": rf"{_SAVED}\.bias",
}
_KEY = re.compile("(?P<layer>.+?)(?:" + "|".join(f"(?P<{role}>{ending})" for role, ending in _ROLES.items()) + ")")


class UnknownKey(FiboError):
    """A tensor is of no kind of adapter that this reader knows."""


@dataclass(frozen=True)
class Lora:
    """A file's contents, not yet matched with a network."""

    tensors: Tensors
    name: str = "This LoRA"
    settings: dict[str, Any] = field(default_factory=dict)  # peft's


def lora_tensors(pairs: dict[str, tuple[Tensor, Tensor]]) -> Tensors:
    """A file's tensors from each layer's (down, up). Any scale belongs in `up`: some loaders ignore alpha."""
    return {
        f"{PREFIX}{layer}.lora_{half}.weight": tensor
        for layer, pair in pairs.items()
        for half, tensor in zip("AB", pair)
    }


def read_lora(path: Path) -> Lora:
    """`path` is a file, or a folder that peft or diffusers saved."""
    if path.is_dir():
        files = [path / PEFT_WEIGHTS] if (path / PEFT_WEIGHTS).exists() else [*path.glob("[!.]*.safetensors")]
        if len(files) != 1:
            raise FiboError(f"{path} has {len(files)} .safetensors files. Name the LoRA's own file.")
        path = files[0]
    return Lora(read_stored(path).tensors, str(path), stated_settings(path, read_metadata(path)))


def _weight_shape(layer: Any) -> tuple[int, ...]:
    """A quantized layer's weight may be packed."""
    return (layer.out_features, layer.in_features) if hasattr(layer, "in_features") else tuple(layer.weight.shape)


def _by_layer(lora: Lora, network: nn.Module, component: str) -> dict[str, Tensors]:
    """The component's tensors, by their layer's name in `network` and their role."""
    inner = "model." if component == TEXT_ENCODER else ""
    weighted = (name for name, layer in network.named_modules() if hasattr(layer, "weight"))
    layers = {name.removeprefix(inner).replace(".", "_"): name for name in weighted}
    found: dict[str, Tensors] = {}
    for key, tensor in lora.tensors.items():
        encoder_prefix = _ENCODER_PREFIX.match(key)
        if (component == TEXT_ENCODER) != bool(encoder_prefix) or ".original_module." in key:  # peft's untrained copy
            continue
        prefix = encoder_prefix or _PREFIXES.match(key)
        match = _KEY.fullmatch(key, prefix.end() if prefix else 0)
        if not match:
            raise UnknownKey(f"{lora.name} is not a LoRA, DoRA, LoKr or LoHa: it has the tensor {key}.")
        if (name := layers.get(match["layer"].replace(".", "_"))) is None:
            kind = UnknownKey if match.lastgroup in ("weight", "bias") else FiboError
            raise kind(f"{lora.name} was trained for another model: {key} matches no layer of this one.")
        roles = found.setdefault(name, {})
        if match.lastgroup in roles and not torch.equal(roles[match.lastgroup], tensor):
            raise FiboError(f"{lora.name} holds more than one adapter for {name}. Save each in a file of its own.")
        roles[str(match.lastgroup)] = tensor
    return found


def _take_factors(roles: Tensors) -> tuple[str, tuple[Tensor | None, ...], int | None] | None:
    """The kind, factors and rank of a layer's adapter, if it has one. Their tensors leave `roles`."""
    if {"up", "down"} <= roles.keys():
        up, down = roles.pop("up"), roles.pop("down")
        return "lora", (up, down), len(down)
    if set(_LOHA) <= roles.keys():
        factors = tuple(map(roles.pop, _LOHA))
        return "loha", factors, len(factors[1])
    halves = [[name] if name in roles else [f"{name}_a", f"{name}_b"] for name in ("lokr_w1", "lokr_w2")]
    if all(name in roles for half in halves for name in half):
        pairs = [(roles.pop(half[0]), roles.pop(half[1]) if half[1:] else None) for half in halves]
        ranks = [len(second) for _, second in pairs if second is not None]
        return "lokr", (*pairs[0], *pairs[1]), ranks[-1] if ranks else None
    return None


def _layer_updates(name: str, roles: Tensors, config: LoraConfig) -> list[tuple[str, Update]]:
    """Each with the parameter that it changes. Replacements come first, since an adapter adds to them."""
    updates: list[tuple[str, Update]] = []
    updates += [(part, Update("set", (roles.pop(part),))) for part in ("weight", "bias") if part in roles]
    differences = {"diff": "weight", "diff_bias": "bias"}
    updates += [(part, Update("diff", (roles.pop(role),))) for role, part in differences.items() if role in roles]
    alpha = roles.pop("alpha", None)
    if adapter := _take_factors(roles):
        kind, factors, rank = adapter
        scale = config.scale(name, rank)
        if alpha is not None:  # kohya's and LyCORIS's way, where a LoKr of two whole matrices is not scaled
            scale = float(alpha) / rank if rank else 1.0
        magnitude = roles.pop("magnitude", None)
        if magnitude is None and config.values.get("use_dora"):
            raise FiboError(f"{config.source} is a DoRA, but has no magnitudes for {name}.")
        if magnitude is not None and magnitude.ndim == 1:
            magnitude = magnitude[:, None]
        updates.append(("weight", Update(kind, factors, scale, magnitude)))
        if "up_bias" in roles:
            updates.append(("bias", Update("diff", (roles.pop("up_bias"),), scale)))
    if roles or not updates:
        raise FiboError(f"{config.source} is incomplete: it has only a part of the adapter for {name}.")
    return updates


def lora_updates(lora: Lora, network: nn.Module, component: str) -> list[tuple[str, Update]]:
    """What the LoRA changes in one component, by parameter name. Each of its tensors must find its place."""
    if not lora.tensors:
        raise FiboError(f"{lora.name} holds no tensors; a LoRA was expected.")
    if all(re.fullmatch(r"(?!.*lora).*\.(weight|bias)", key) for key in lora.tensors):
        raise FiboError(f"{lora.name} holds a model's own weights; a LoRA was expected.")
    config, found = component_config(lora.settings, component, lora.name), []
    for name, roles in _by_layer(lora, network, component).items():
        layer = network.get_submodule(name)
        shape = _weight_shape(layer)
        for part, update in _layer_updates(name, roles, config):
            if getattr(layer, part, None) is None or not update.fits(shape if part == "weight" else shape[:1]):
                raise FiboError(f"{lora.name} was trained for another model: it doesn't fit {name}.")
            found.append((f"{name}.{part}", update))
    return found


@torch.no_grad()
def merge_updates(network: nn.Module, updates: list[tuple[str, Update]], strength: float) -> None:
    for key, update in updates:
        layer, _, part = key.rpartition(".")
        weight = network.get_parameter(key)
        merged = update.applied(weight.float(), strength).to(weight.dtype)
        setattr(network.get_submodule(layer), part, nn.Parameter(merged, requires_grad=False))

"""A writer that `fibo train-writer` has made: its card, and its LoRA."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from ...checkpoint.files import read_json, read_stored, write_tensors
from ...checkpoint.locate import WRITER_CARD
from ...checkpoint.lora_config import PEFT_WEIGHTS
from ...errors import FiboError
from ...networks.host import product

FORMAT = 1
PREFIX = "base_model.model."  # peft's
Pairs = dict[str, tuple[Tensor, Tensor]]  # each layer's (down, up)


def read_card(folder: Path) -> dict[str, Any]:
    """`messages`; and for a LoRA, the name of its `base`. Empty for any other model."""
    if not (folder / WRITER_CARD).is_file():
        return {}
    if (card := read_json(folder / WRITER_CARD)).get("format") != FORMAT:
        raise FiboError(f"{folder / WRITER_CARD} was written by a newer version of this pack. Update to load it.")
    return card


def write_card(folder: Path, **card: Any) -> None:
    (folder / WRITER_CARD).write_text(json.dumps({"format": FORMAT} | card, indent=1), encoding="utf-8")


def read_pairs(folder: Path) -> Pairs:
    tensors = read_stored(folder / PEFT_WEIGHTS).tensors
    layers = (key.removesuffix(".lora_A.weight") for key in tensors if key.endswith(".lora_A.weight"))
    return {
        key.removeprefix(PREFIX): (tensors[f"{key}.lora_A.weight"], tensors[f"{key}.lora_B.weight"]) for key in layers
    }


def write_pairs(folder: Path, pairs: Pairs, base: str) -> None:
    """As peft saves an adapter."""
    halves = {
        f"{PREFIX}{name}.lora_{x}.weight": half.cpu() for name, pair in pairs.items() for x, half in zip("AB", pair)
    }
    write_tensors(folder / PEFT_WEIGHTS, halves, {"format": "pt"})
    rank = max(len(down) for down, _ in pairs.values())
    config = {"peft_type": "LORA", "base_model_name_or_path": base, "r": rank, "lora_alpha": rank}
    (folder / "adapter_config.json").write_text(json.dumps(config | {"target_modules": [*pairs]}, indent=1))


def require_fit(model: nn.Module, pairs: Pairs, name: str) -> None:
    layers = dict(model.named_modules())
    for path, (down, up) in pairs.items():
        sizes = [getattr(layers.get(path), side, None) for side in ("in_features", "out_features")]
        if sizes != [down.shape[1], len(up)]:
            raise FiboError(f"{name} was trained on another model: it doesn't fit {path}.")


@contextmanager
def adapted(model: nn.Module, pairs: Pairs) -> Iterator[None]:
    """The LoRA acts only inside this block. No weight is changed, so the same model can go on encoding for FIBO."""

    def add(pair: tuple[Tensor, Tensor], _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output + product(F.linear, product(F.linear, inputs[0], pair[0], None), pair[1], None)

    with ExitStack() as hooks:
        for name, pair in pairs.items():
            hooks.enter_context(model.get_submodule(name).register_forward_hook(partial(add, pair)))
        yield

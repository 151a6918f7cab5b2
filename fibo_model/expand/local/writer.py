"""The base of the writers that run on this machine."""

import copy
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from llguidance import LLTokenizer
from torch import Tensor, nn

from ...errors import FiboError
from ..messages import AUTO, Dialect, dialect_of, turns
from ..request import Progress, Request
from .constraint import Constraint
from .decoding import MAX_NEW_TOKENS, Passes, decode
from .trained import Pairs, adapted, read_card, read_pairs, require_fit

ANSWER_TOKENS = 3000  # tokens of context that a prompt must leave


def as_text(text: str, control_tokens: Iterable[str]) -> str:
    """A user's `<|im_end|>` stays text, and ends no turn."""
    present = sorted((token for token in control_tokens if token in text and token.strip()[1:]), key=len, reverse=True)
    return re.sub("|".join(map(re.escape, present)), lambda m: f"{m[0][0]} {m[0][1:]}", text) if present else text


def can_use_cuda_graphs(model: nn.Module, device: torch.device) -> bool:
    """A graph replays fixed addresses, so no weight may be fetched or patched on the way."""
    patched = any(getattr(layer, "weight_function", None) for layer in model.modules())
    return device.type == "cuda" and not patched and all(p.device.type == "cuda" for p in model.parameters())


class LocalWriter:
    name: str
    dialect: Dialect
    has_vision: bool
    context: int
    control_tokens: list[str]
    model: Any
    config: Any  # of its language model
    device: torch.device
    dtype: torch.dtype
    lora: Pairs = {}  # noqa: RUF012

    def with_lora(self, folder: Path, messages: str) -> "LocalWriter":
        """A writer on the same weights, with the LoRA that was trained in `folder`."""
        writer = copy.copy(self)
        writer.name, writer.lora = folder.name, read_pairs(folder)
        writer.dialect = dialect_of("", read_card(folder).get("messages", AUTO) if messages == AUTO else messages)
        require_fit(self.model, writer.lora, folder.name)
        return writer

    def prompt(self, request: Request) -> dict[str, Any]:
        """The model's inputs, with a batch of one."""
        raise NotImplementedError

    def logits(self, keep: int, **inputs: Any) -> Tensor:
        """After each of the last `keep` tokens, with no cache. For training."""
        raise NotImplementedError

    def answer(self, text: str) -> list[int]:
        """Its tokens, and the one that ends the turn."""
        raise NotImplementedError

    def make_vocabulary(self) -> LLTokenizer:
        raise NotImplementedError

    def start(self, request: Request) -> Passes:
        raise NotImplementedError

    def for_decoding(self) -> "LocalWriter":
        return self

    @cached_property
    def vocabulary(self) -> LLTokenizer:
        try:
            return self.make_vocabulary()
        except ValueError as error:
            raise FiboError(
                f"{self.name} can't write captions: its tokenizer is of an unknown kind ({error})."
            ) from None

    def turns(self, request: Request) -> list[tuple[str, str]]:
        if request.images and not self.has_vision:
            raise FiboError(f"{self.name} can't see images. Use a vision model, such as FIBO-vlm.")
        return [(role, as_text(text, self.control_tokens)) for role, text in turns(request, self.dialect)]

    def check_room(self, prompt_tokens: int) -> None:
        if prompt_tokens + min(ANSWER_TOKENS, self.context // 3) > self.context:
            raise FiboError(
                f"The request has {prompt_tokens:,} tokens, which leaves {self.name} too few of its {self.context:,}."
            )

    def count(self, text: str) -> int:
        return len(self.vocabulary.tokenize_str(text))

    @torch.no_grad()
    def write(self, request: Request, progress: Progress) -> str:
        constraint = Constraint(self.vocabulary, request, self.dialect)
        lora = {
            name: (down.to(self.device, self.dtype), up.to(self.device, self.dtype))
            for name, (down, up) in self.lora.items()
        }
        writer = self.for_decoding()
        with adapted(writer.model, lora):
            return decode(writer.start(request), constraint, request, self.dialect, progress)


def working_bytes(config: object, dtype: torch.dtype) -> int:
    """A full cache, and the activations of a long prompt."""
    width, heads, layers = (getattr(config, n, 1) for n in ("hidden_size", "num_attention_heads", "num_hidden_layers"))
    cached = 2 * layers * getattr(config, "num_key_value_heads", heads) * getattr(config, "head_dim", width // heads)
    return (2 * cached + 16 * width) * MAX_NEW_TOKENS * dtype.itemsize

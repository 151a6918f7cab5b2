"""Running a language model a few tokens at a time, over a cache of keys and values that can be wound back."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

Forward = Callable[..., Tensor]  # from a transformers model's arguments, the cache first, to its logits
GROWTH = 1024  # tokens by which the cache grows


def cache_name(model: Any) -> str:
    """transformers 5 has renamed this argument, and ignores the old name without an error."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


class Cache(DynamicCache):
    """transformers' cache without its copy of everything on each pass: keys and values go into room made ahead."""

    def __init__(self) -> None:
        super().__init__()
        self.length = 0
        self.on_layer: Callable[[], object] = lambda: None
        self.stores: dict[int, list[Tensor]] = {}

    def store(self, layer: int, keys: Tensor, values: Tensor, size: int) -> list[Tensor]:
        stored = self.stores.get(layer)
        if stored is None or stored[0].shape[2] < size:
            self.stores[layer] = [t.new_zeros(*t.shape[:2], size + GROWTH, t.shape[3]) for t in (keys, values)]
            for new, old in zip(self.stores[layer], stored or ()):
                new[:, :, : self.length] = old[:, :, : self.length]
        return self.stores[layer]

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        self.on_layer()
        end = self.length + keys.shape[2]
        all_keys, all_values = self.store(layer, keys, values, end)
        all_keys[:, :, self.length : end], all_values[:, :, self.length : end] = keys, values
        return all_keys[:, :, :end], all_values[:, :, :end]

    def get_seq_length(self, *_: Any, **__: Any) -> int:
        return self.length

    def get_mask_sizes(self, query: Any, *_: Any, **__: Any) -> tuple[int, int]:
        return self.length + (query if isinstance(query, int) else len(query)), 0


class CachedPasses:
    rewinds = True

    def __init__(self, forward: Forward, prompt: dict[str, Any], device: torch.device) -> None:
        self.forward, self.device, self.cache = forward, device, Cache()
        self.prompt: dict[str, Any] | None = prompt

    def during_prefill(self, call: Callable[[], object]) -> None:
        self.cache.on_layer = call

    def _inputs(self, tokens: list[int]) -> dict[str, Any]:
        """The first time, `tokens` follow the prompt and its images."""
        ids = torch.tensor([tokens], dtype=torch.long, device=self.device)
        prompt, self.prompt = self.prompt, None
        if prompt is None:
            return {"input_ids": ids}
        kinds = {name: torch.cat([t, torch.zeros_like(ids)], 1) for name, t in prompt.items() if "type_ids" in name}
        return prompt | kinds | {"input_ids": torch.cat([prompt["input_ids"], ids], 1)}

    def __call__(self, tokens: list[int], keep: int) -> Tensor:
        inputs = self._inputs(tokens)
        logits = self.forward(self.cache, **inputs, use_cache=True, logits_to_keep=keep)
        self.during_prefill(lambda: None)
        self.cache.length += inputs["input_ids"].shape[1]
        return logits[0, -keep:]

    def rewind(self, count: int) -> None:
        self.cache.length -= count


class RecurrentPasses(CachedPasses):
    """For a model with a state of its own kind, such as linear attention's, which only goes on one token at a time."""

    rewinds = False

    def __init__(self, model: Any, prompt: dict[str, Any], device: torch.device) -> None:
        super().__init__(model, prompt, device)
        self.model, self.state = model, dict[str, Any]()

    def __call__(self, tokens: list[int], keep: int) -> Tensor:
        for part in [tokens] if self.prompt else [[token] for token in tokens]:
            result = self.model(**self._inputs(part), **self.state, use_cache=True, logits_to_keep=1)
            self.state = {cache_name(self.model): result[cache_name(self.model)]}
        return result.logits[0, -1:]

"""Passes of fixed shapes, replayed as CUDA graphs. On a GPU, launching a pass's kernels takes longer than running them.

The graphs are PyTorch's own, so they need no Triton. Without CUDA the same passes run directly.
"""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .passes import Cache, CachedPasses, Forward

WIDTHS = (8, 48)  # tokens in a pass; the unused ones are padding, whose keys the next pass overwrites
# Full attention in every layer, and nothing on the way that waits for the GPU.
MODEL_TYPES = ("smollm3", "llama", "qwen3", "qwen3_vl")


class _FixedCache(Cache):
    def __init__(self, stores: dict[int, list[Tensor]], positions: Tensor) -> None:
        super().__init__()
        self.stores, self.positions = stores, positions

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        all_keys, all_values = self.stores[layer]
        return all_keys.index_copy_(2, self.positions, keys), all_values.index_copy_(2, self.positions, values)


def _captured(run: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """`run` must be safe to repeat."""
    main_stream, stream, graph = torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(main_stream)
    try:
        with torch.cuda.stream(stream):  # around the capture too, which leaves its stream current if it fails
            run()  # cuBLAS sets itself up on its first use in a stream
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                result = run()
    except RuntimeError as error:  # a layer that another node pack has patched may wait for the GPU
        logging.warning("FIBO: writing without CUDA graphs: %s", error)
        return run
    finally:
        main_stream.wait_stream(stream)

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


class FixedPasses(CachedPasses):
    """The prompt, a long run of forced tokens and a pass that outgrows the cache go the ordinary way."""

    def __init__(
        self, forward: Forward, prompt: dict[str, Any], device: torch.device, offset: Callable[[], int] = int
    ) -> None:
        """After the prompt, `offset` gives a token's position less its place in the cache. Images make them differ."""
        super().__init__(forward, prompt, device)
        self.offset, self.size = offset, 0
        self.runs: dict[int, tuple[Tensor, Callable[[], Tensor]]] = {}

    def _prepare(self, inputs: Tensor) -> Callable[[], Tensor]:
        """`inputs` holds the first token's place, then the tokens."""
        stores, size, offset = self.cache.stores, self.size, self.offset()

        def run() -> Tensor:
            positions = inputs[0] + torch.arange(len(inputs) - 1, device=self.device)
            future = torch.arange(size, device=self.device) > positions[:, None]
            mask = torch.zeros_like(future, dtype=stores[0][0].dtype).masked_fill(future, -torch.inf)
            return self.forward(
                _FixedCache(stores, positions),
                input_ids=inputs[None, 1:],
                position_ids=positions[None] + offset,
                attention_mask=mask[None, None],
                use_cache=True,
                logits_to_keep=0,
            )[0]

        return _captured(run) if self.device.type == "cuda" else run

    def __call__(self, tokens: list[int], keep: int) -> Tensor:
        width, start = next((width for width in WIDTHS if width >= len(tokens)), 0), self.cache.length
        if not width or start + width > self.size:
            logits = super().__call__(tokens, keep)
            if (size := self.cache.stores[0][0].shape[2]) != self.size:
                self.size, self.runs = size, {}
            return logits
        inputs = torch.tensor([start, *tokens, *[0] * (width - len(tokens))], device=self.device)
        if width not in self.runs:
            self.runs[width] = inputs, self._prepare(inputs)
        self.runs[width][0].copy_(inputs)
        self.cache.length += len(tokens)
        return self.runs[width][1]()[len(tokens) - keep : len(tokens)]

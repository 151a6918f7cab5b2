"""torch.compile for one block at a time. Blocks of a kind share their code, whatever the caption's and image's size."""

import logging
from functools import cache
from typing import Any

import torch
from torch import Tensor

from . import cpu
from .transformer import Block, Context, DualBlock, SingleBlock


class CompiledBlocks:
    """For `Context.compiled`. Where there is no Triton or C++ compiler, it says so once and runs blocks as they are."""

    def __init__(self, backend: str) -> None:
        cpu.processor()  # probed now, and not inside compiled code
        kinds: tuple[Any, ...] = (DualBlock, SingleBlock)
        self.code = {kind: torch.compile(kind.compute, backend=backend) for kind in kinds}

    def __call__(
        self, block: Block, text: Tensor, image: Tensor, modulation: Tensor, context: Context
    ) -> tuple[Tensor, Tensor]:
        if self.code and not block.last:  # the last block is of its own kind, and not worth a compilation
            for tensor, axis in ((text, 1), (image, 1), (context.rope, 0)):
                if tensor.shape[axis] > 1:
                    torch._dynamo.maybe_mark_dynamic(tensor, axis)
            try:
                return self.code[type(block)](block, text, image, modulation, context)
            except torch._dynamo.exc.TorchDynamoException as error:
                logging.warning("FIBO runs uncompiled, because compiling failed: %s", str(error).strip().split("\n")[0])
                self.code = {}
        return block(text, image, modulation, context)


@cache
def compiled_blocks(backend: str = "inductor") -> CompiledBlocks:
    return CompiledBlocks(backend)

"""Gradient checkpointing that keeps the two results which are small but slow to recompute."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts

T = TypeVar("T")


def _policy(_: Any, op: Any, *args: Any, **__: Any) -> CheckpointPolicy:
    """Attention and the MLP's down projection are over half of a block's work, and their outputs are small."""
    narrows = op is torch.ops.aten.addmm.default and args[2].shape[0] > args[2].shape[1]
    keep = narrows or op.__name__.startswith("_scaled_dot_product")
    return CheckpointPolicy.MUST_SAVE if keep else CheckpointPolicy.PREFER_RECOMPUTE


def recomputed(run: Callable[..., T], *args: Any) -> T:
    return checkpoint(run, *args, use_reentrant=False, context_fn=lambda: create_selective_checkpoint_contexts(_policy))

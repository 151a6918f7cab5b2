"""Gradient checkpointing that keeps the results which are slow to recompute."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts

T = TypeVar("T")


def _policy(all_products: bool, _: Any, op: Any, *args: Any, **__: Any) -> CheckpointPolicy:
    """Attention and the MLP's down projection are over half of a block's work, and their outputs are small."""
    is_kept_product = op is torch.ops.aten.addmm.default and (all_products or args[2].shape[0] > args[2].shape[1])
    keep = is_kept_product or op.__name__.startswith("_scaled_dot_product")
    return CheckpointPolicy.MUST_SAVE if keep else CheckpointPolicy.PREFER_RECOMPUTE


def recomputed(run: Callable[..., T], *args: Any, all_products: bool = False) -> T:
    """With `all_products`, only norms, activations and a LoRA's small products are computed twice."""
    contexts = partial(create_selective_checkpoint_contexts, partial(_policy, all_products))
    return checkpoint(run, *args, use_reentrant=False, context_fn=contexts)

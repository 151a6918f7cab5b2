"""Peak device memory of a 1024² LoRA step at full depth in bf16, with the default settings.

On a GPU it is measured. Elsewhere it is an estimate: the same code runs on tensors without data, and the bytes of all
that are alive at once are added to those of the weights that would be on the GPU and of the optimizer's state.
"""

import weakref
from contextlib import nullcontext
from unittest.mock import patch

import torch
from common import DEVICE, ON_GPU, STATES, TEXT_TOKENS
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fibo_model.checkpoint.variants import Defaults
from fibo_model.networks.cpu import Processor
from fibo_model.networks.transformer import Transformer, TransformerConfig, rope
from fibo_model.sampling.pipeline import Pipeline
from fibo_model.sampling.placement import place
from fibo_model.training.batches import Batch
from fibo_model.training.config import TrainConfig
from fibo_model.training.trainer import Trainer


class LiveBytes(TorchDispatchMode):
    def __init__(self, existing):
        super().__init__()
        self.seen, self.now, self.peak = weakref.WeakSet(t.untyped_storage() for t in existing), 0, 0

    def free(self, count):
        self.now -= count

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        for storage in (t.untyped_storage() for t in tree_leaves(result) if torch.is_tensor(t)):
            if storage not in self.seen:
                self.seen.add(storage)
                self.now += storage.nbytes()
                self.peak = max(self.peak, self.now)
                weakref.finalize(storage, self.free, storage.nbytes())
        return result


def peak_bytes(int8):
    torch.set_default_dtype(torch.bfloat16)
    base = Transformer(TransformerConfig()).requires_grad_(False)
    torch.set_default_dtype(torch.float32)
    pipeline = Pipeline(base, None, None, None, DEVICE, torch.bfloat16, Defaults())
    trainer = Trainer(pipeline, TrainConfig(base_8bit=int8))
    place(trainer.network.step_parameters(), DEVICE, torch.bfloat16, 0)

    def backward():
        latent = torch.zeros(1, 48, 64, 64, device=DEVICE)
        states = torch.zeros(1, TEXT_TOKENS, STATES, 2048, device=DEVICE, dtype=torch.bfloat16)
        sigmas = torch.ones(1, device=DEVICE)
        batch = Batch([], clean=latent, rejected=None, noise=latent, sigmas=sigmas, states=states, lengths=[])
        trainer.losses(batch, 0).sum().backward()

    if ON_GPU:
        torch.cuda.reset_peak_memory_stats()
        for step in range(2):
            backward()
            backward()
            trainer.update(step)
        return torch.cuda.max_memory_allocated()
    with LiveBytes(trainer.network.parameters()) as live:
        backward()
        backward()  # the second pass of a step holds the first one's gradients
    rope.cache_clear()
    frozen = sum(p.nbytes for p in trainer.network.step_parameters() if not p.requires_grad)
    weights_and_moments = 3 * sum(p.nbytes for p in trainer.parameters.values())
    print(
        f"  frozen {frozen / 1e9:.1f} GB, LoRA and moments {weights_and_moments / 1e9:.1f}, rest {live.peak / 1e9:.1f}"
    )
    return frozen + weights_and_moments + live.peak


if __name__ == "__main__":
    for name, int8 in (("bf16", False), ("8-bit base", True)):
        with (
            patch("fibo_model.networks.cpu._processor", Processor(native_dtypes=(torch.bfloat16,))),
            nullcontext() if ON_GPU else FakeTensorMode(),
        ):
            print(f"{name}: {peak_bytes(int8) / 1e9:.1f} GB, {'measured' if ON_GPU else 'estimated'}", flush=True)

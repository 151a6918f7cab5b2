"""The card's memory: which tensors are on it, and how much they take."""

import weakref

import torch

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
SCALE = 1024
GIB = 2**30 // SCALE


def _storages(tensor):
    if hasattr(tensor, "__tensor_flatten__"):  # a quantized tensor: values and scales
        return [storage for name in tensor.__tensor_flatten__()[0] for storage in _storages(getattr(tensor, name))]
    with torch._C.DisableTorchFunction():
        return [tensor.untyped_storage()] if torch._C._has_storage(tensor) else []


def on_card(value):
    storages = _storages(value) if isinstance(value, torch.Tensor) else ()
    return bool(storages) and hasattr(storages[0], "on_card")


def shares_memory(a, b):
    return any(mine is theirs for mine in _storages(a) for theirs in _storages(b))


class Card:
    def __init__(self, gib, capability=8):
        self.capacity, self.capability = int(gib * GIB), capability
        self.used = self.peak = self.uploaded = 0
        self.evict = lambda size: None  # dynamic VRAM gives up weights when PyTorch needs their room
        self.capture = None  # the CUDA graph that is being captured
        self.replays = 0

    @property
    def free(self):
        return self.capacity - self.used

    def allocate(self, size):
        if size > self.free:
            self.evict(size - self.free)
        if size > self.free:
            raise torch.cuda.OutOfMemoryError(f"CUDA out of memory (simulated): {size:,} wanted, {self.free:,} free")
        self.used += size
        self.peak = max(self.peak, self.used)

    def release(self, size):
        self.used -= size

    def take(self, tensor):
        """Count a new tensor as the card's, for as long as it lives."""
        for storage in _storages(tensor):
            if not hasattr(storage, "on_card") and storage.device.type == "cpu":
                self.allocate(storage.nbytes())
                storage.on_card = True
                weakref.finalize(storage, self.release, storage.nbytes())
        return tensor

    def wait(self, reason):
        """The host waits for the card, which spoils a graph that is being captured."""
        if self.capture:
            self.capture.spoilt = True
            raise RuntimeError(f"CUDA error: {reason} is not permitted when stream is capturing")

"""`torch.cuda` on the simulated card: its properties, streams and graphs."""

from collections import defaultdict
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import torch
import torch._dynamo
import torch.utils.checkpoint

from .memory import GIB, Card, shares_memory
from .tensors import Functions, Kernels, calling, tensor_attributes, tensors_in


def nothing(*_, **__):
    pass


class Stream:
    """Work is done at once, so all that a stream can show is which one is current."""

    cuda_stream = 0
    current = None
    __init__ = wait_stream = synchronize = nothing

    def __enter__(self):
        self.context = StreamContext(self)
        self.context.__enter__()

    def __exit__(self, *_):
        self.context.__exit__()


class StreamContext:
    def __init__(self, stream):
        self.stream = stream

    def __enter__(self):
        self.before, Stream.current = Stream.current, self.stream

    def __exit__(self, *_):
        Stream.current = self.before


class Graph:
    """Replays the very kernels that it captured, on the very tensors."""

    card = None

    def __init__(self):
        self.kernels, self.spoilt = [], False

    def capture_begin(self, *_, **__):
        self.card.capture = self

    def capture_end(self):
        self.card.capture = None
        if self.spoilt:
            raise RuntimeError("CUDA error: operation failed due to a previous error during capture")

    def replay(self):
        self.card.replays += 1
        with calling(unchecked=True):
            for kernel, args, kwargs, result in self.kernels:
                for old, new in zip(tensors_in(result), tensors_in(kernel(*args, **kwargs))):
                    if not shares_memory(old, new):
                        old.copy_(new)


def cuda_attributes(card):
    name = "NVIDIA Simulated"

    def properties(*_):
        return SimpleNamespace(name=name, major=card.capability, minor=5, total_memory=card.capacity)

    idle = "_lazy_init empty_cache ipc_collect reset_peak_memory_stats set_device set_rng_state get_rng_state"
    return dict.fromkeys(idle.split(), nothing) | {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "device": lambda *_: nullcontext(),
        "get_device_name": lambda *_: name,
        "get_device_properties": properties,
        "get_device_capability": lambda *_: (card.capability, 5),
        "is_bf16_supported": lambda including_emulation=True: card.capability >= 8 or including_emulation,
        "get_allocator_backend": lambda: "native",
        "mem_get_info": lambda *_: (card.free, card.capacity),
        "memory_stats": lambda *_: defaultdict(int),
        "memory_summary": lambda *_: "",
        "synchronize": lambda *_: card.wait("synchronize"),
        "Stream": Stream,
        "stream": StreamContext,
        "current_stream": lambda *_: Stream.current,
        "CUDAGraph": type("CUDAGraph", (Graph,), {"card": card}),
        "is_current_stream_capturing": lambda: card.capture is not None,
    }


class HostGenerator(torch.Generator):
    def __new__(cls, device=None):
        return super().__new__(cls)


@contextmanager
def plugged_in(card):
    """`torch` finds the card. A thread must also be inside `computing_on` to use it."""
    replacements = [
        (torch.Tensor, tensor_attributes(card)),
        (torch.cuda, cuda_attributes(card)),
        (torch, {"Generator": HostGenerator}),
        (torch._C, {"_host_emptyCache": nothing}),
        (torch.backends.cudnn, {"version": lambda: 99_000}),
        (torch.utils.checkpoint, {"_infer_device_type": lambda *_: "cpu"}),
        (torch.optim.Optimizer, {"_accelerator_graph_capture_health_check": nothing}),
    ]
    Stream.current = Stream()
    with ExitStack() as stack:
        for owner, attributes in replacements:
            for name, value in attributes.items():
                stack.enter_context(patch.object(owner, name, value, create=True))
        yield


@contextmanager
def computing_on(card):
    with Functions(card), Kernels(card):
        yield


@contextmanager
def simulated_card(gib):
    """Outside pytest, which has a fixture for this."""
    with plugged_in(card := Card(gib, 8)), computing_on(card), patch("fibo_model.sampling.placement.GIB", GIB):
        yield card

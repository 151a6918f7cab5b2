"""Tensor operations on the simulated card. Each runs on the CPU, under CUDA's rules for devices."""

import threading
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from .memory import CPU, GPU, on_card, shares_memory

Base = torch._C.TensorBase
READ_VALUES = {"_local_scalar_dense", "item", "is_nonzero", "nonzero", "equal", "masked_select"}
INDEXING = {"index", "index_put", "index_put_"}  # these take indices from the host
READ_NO_VALUES = {"_has_compatible_shallow_copy_type", "set_", "is_same_size", "result_type"}
FROM_PYTHON_DATA = {"tensor", "as_tensor", "new_tensor"}


class Call(threading.local):
    """About the PyTorch function that this thread is inside."""

    on_card = False  # it was given the card's tensors, so the temporaries that it makes in C++ are the card's too
    unchecked = False  # it is the simulation's own


call = Call()


@contextmanager
def calling(**facts):
    before = {name: getattr(call, name) for name in facts}
    vars(call).update(facts)
    try:
        yield
    finally:
        vars(call).update(before)


def is_card(device):
    return device is not None and (isinstance(device, int) or torch.device(device).type == "cuda")


def tensors_in(*values):
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_in(*value)
    return found


class Kernels(TorchDispatchMode):
    """Sees each kernel, those of backward passes too."""

    def __init__(self, card):
        super().__init__()
        self.card = card

    def check_devices(self, name, args, inputs):
        on_host = [t for t in inputs if t.dim() and not on_card(t) and not t.is_meta]
        if name in READ_VALUES:
            self.card.wait(name)
        if not on_host or name in READ_NO_VALUES:
            return
        if name != "copy_" and not (name in INDEXING and on_card(args[0])):
            raise RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu ({name})")
        self.card.wait("a copy to or from the host")
        if on_card(args[0]):
            self.card.uploaded += sum(t.nbytes for t in on_host)

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = tensors_in(*args, *kwargs.values())
        if any(hasattr(t, "__tensor_flatten__") for t in inputs):
            return NotImplemented  # a quantized tensor unpacks itself, and comes back as plain ones
        if call.unchecked:
            return kernel(*args, **kwargs)
        given = any(map(on_card, inputs))
        if given:
            self.check_devices(kernel.overloadpacket.__name__, args, inputs)
        asked = is_card(kwargs.get("device"))
        if asked:
            kwargs = kwargs | {"device": CPU}
        result = kernel(*args, **kwargs)
        if given or asked or (call.on_card and not inputs):
            for tensor in tensors_in(result):
                if not on_card(tensor) and not any(shares_memory(tensor, old) for old in inputs if not on_card(old)):
                    self.card.take(tensor)
            if self.card.capture:
                self.card.capture.kernels.append((kernel, args, kwargs, result))
        return result


class Functions(TorchFunctionMode):
    """Sees each call from Python, before a `device` argument can reach the CUDA runtime."""

    def __init__(self, card):
        super().__init__()
        self.card = card

    def create(self, function, args, kwargs):
        device = kwargs.get("device")
        to_card = on_card(args[0]) if device is None else is_card(device)
        if to_card and function.__name__ in FROM_PYTHON_DATA:
            self.card.wait("an upload")
        with calling(unchecked=True):
            result = function(*args, **kwargs | {"device": CPU})
            if any(shares_memory(result, t) and on_card(t) != to_card for t in tensors_in(args)):
                result = result.clone()
        return self.card.take(result) if to_card else result

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if call.unchecked or function in (torch._C._nn._parse_to, torch.device):
            return function(*args, **kwargs)
        if function is torch.Tensor.backward:
            # Checkpointing calls Python again from inside the engine, where this mode would be off.
            with self, calling(on_card=on_card(args[0])):
                seeds = (torch.ones_like(args[0]),)
                return torch.autograd.graph._engine_run_backward(
                    args[:1], seeds, False, False, (), allow_unreachable=True, accumulate_grad=True
                )
        device = kwargs.get("device")
        if name == "new_tensor" or (device is not None and torch.device(device).type != "meta"):
            return self.create(function, args, kwargs)
        if name in ("numpy", "__array__") and on_card(args[0]):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name == "tolist" and on_card(args[0]):
            self.card.wait(name)
        if name == "__get__":  # such as `shape`
            return function(*args, **kwargs)
        with calling(on_card=any(map(on_card, tensors_in(*args, *kwargs.values())))):
            return function(*args, **kwargs)


class Transfer(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, card):
        context.card = card
        card.wait("a copy to or from the host")
        with calling(unchecked=True):
            copy = Base.clone(tensor)
        if on_card(tensor):
            return copy
        card.uploaded += tensor.nbytes
        return card.take(copy)

    @staticmethod
    def backward(context, gradient):
        return Transfer.apply(gradient, context.card), None


def tensor_attributes(card):
    """What `torch.Tensor` gets in place of its own."""

    def to(tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], torch.Tensor):
            args = args[0].device, args[0].dtype
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        if device is not None and device.type == "meta":
            return Base.to(tensor, *args, **kwargs)
        moves = device is not None and is_card(device) != on_card(tensor)
        if hasattr(tensor, "__tensor_flatten__") and device is not None and (moves or copy):
            names, details = tensor.__tensor_flatten__()
            parts = {name: to(getattr(tensor, name), device, copy=True) for name in names}
            tensor, copy = type(tensor).__tensor_unflatten__(parts, details, 0, 0), False
        elif moves:
            tensor, copy = Transfer.apply(tensor, card), False
        return Base.to(tensor, dtype=dtype or tensor.dtype, copy=copy, **{"memory_format": layout} if layout else {})

    def make_wrapper(*args, **kwargs):
        return Base._make_wrapper_subclass(*args, **kwargs | ({"device": CPU} if is_card(kwargs.get("device")) else {}))

    return {
        "device": property(lambda tensor: GPU if on_card(tensor) else Base.device.__get__(tensor)),
        "is_cuda": property(on_card),
        "is_cpu": property(lambda tensor: tensor.device.type == "cpu"),
        "to": to,
        "cpu": lambda tensor: to(tensor, CPU),
        "cuda": lambda tensor, *_: to(tensor, GPU),
        "_make_wrapper_subclass": staticmethod(make_wrapper),
    }

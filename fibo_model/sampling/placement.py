"""Choosing a device and a dtype, and deciding which weights live there. ComfyUI does this for itself."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ..errors import FiboError

GIB = 2**30
NO_BFLOAT16 = (
    "This card has no bfloat16, so FIBO computes in float32, which is slow. For faster sampling, start with {flag}; "
    "if float16 overflows, you get an error and not a wrong image."
)


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def best_dtype(device: torch.device) -> torch.dtype:
    """bfloat16, which FIBO was trained in, on GPUs that have it. Never float16, whose range may be too small."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return torch.bfloat16 if device.type == "mps" else torch.float32


def require_finite(values: Tensor, dtype: torch.dtype, remedy: str = "Use float32") -> None:
    """An overflow would be saved as a black image."""
    if not values.isfinite().all():
        name = str(dtype).removeprefix("torch.")
        raise FiboError(f"The image overflowed {name}. {remedy}, or check the model and its LoRAs.")


def margin() -> int:
    """Bytes of VRAM that are left for the allocator's waste, kernels' workspaces and the desktop."""
    return GIB


def gigabytes(size: float) -> str:
    """As a card's VRAM is stated."""
    return f"{size / GIB:.1f} GB"


def free_bytes(device: torch.device) -> float:
    """Unlimited unless the device has VRAM of its own."""
    if device.type != "cuda":
        return math.inf
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def place(parameters: Iterable[nn.Parameter], device: torch.device, dtype: torch.dtype, reserve: int) -> None:
    """Keep as many of the weights on the device, no wider than `dtype`, as leave `reserve` bytes and the margin free.

    The first have priority. The host's layers fetch the rest on each use.
    """
    parameters = list(parameters)
    room = free_bytes(device) - reserve - margin()
    for parameter in reversed(parameters):  # an earlier, smaller job may have left less room
        if room < 0 and parameter.device.type == device.type:
            room += parameter.nbytes
            parameter.data = parameter.data.cpu()
    for parameter in parameters:
        narrow = dtype if parameter.itemsize > dtype.itemsize else parameter.dtype
        size = parameter.numel() * narrow.itemsize
        if parameter.device.type != device.type and size < room:
            room -= size
            parameter.data = parameter.data.to(device, narrow)

"""comfy-aimdo's native library on the simulated card, so that ComfyUI's own dynamic patcher can run.

A model has a range of addresses. A layer's part of it gets memory when the layer is used, if there is room, and loses
it again when PyTorch or a later model needs that room. Lower addresses and later models have priority.
"""

import ctypes
import mmap
import os
import weakref
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import comfy_aimdo.control
import comfy_aimdo.host_buffer
import comfy_aimdo.model_mmap
import comfy_aimdo.model_vbar
import comfy_aimdo.torch
import comfy_aimdo.vram_buffer
import numpy as np
import torch

from .memory import GIB, GPU
from .runtime import nothing
from .tensors import calling

HEADROOM = GIB // 4
NOT_A_NUMBER = 0xFF  # in every float format
clock = count()


class AddressRange(comfy_aimdo.model_vbar.ModelVBAR):
    card, every = None, weakref.WeakSet()

    def __init__(self, size, _device):
        self.max_size, self.base_addr, self.offset = size, 0, 0
        self.parts, self.signatures, self.pinned = {}, {}, set()
        self.every.add(self)
        self.prioritize()

    def prioritize(self):
        self.priority = next(clock)

    def fault(self, address, size):
        if address not in self.parts:
            self.evict(size + HEADROOM - self.card.free, below=self.priority)
            self.free_memory(size + HEADROOM - self.card.free, above=address)
            if size + HEADROOM > self.card.free:
                return None
            self.card.allocate(size)
            with calling(unchecked=True):
                self.parts[address] = torch.empty(size, dtype=torch.uint8)
            self.parts[address].untyped_storage().on_card = True
            self.signatures[address] = next(clock).to_bytes(8, "little")
        self.pinned.add(address)
        return self.signatures[address]

    def unpin(self, address, _size):
        self.pinned.discard(address)

    def loaded_size(self):
        return sum(map(len, self.parts.values()))

    def free_memory(self, size, above=-1):
        freed = 0
        for address in sorted(self.parts.keys() - self.pinned, reverse=True):
            if freed >= size or address <= above:
                break
            with calling(unchecked=True):  # core keeps its views, and whoever reads them now must notice
                freed += len(self.parts.pop(address).fill_(NOT_A_NUMBER))
        self.card.release(freed)
        return freed

    @classmethod
    def evict(cls, size, below=float("inf")):
        for other in sorted(cls.every, key=lambda each: each.priority):
            if other.priority < below:
                size -= other.free_memory(size)

    def __del__(self):
        self.card.release(sum(part.numel() for part in self.parts.values()))


class CastBuffer:
    """Where a layer without memory of its own is uploaded to."""

    def __init__(self, *_):
        self.parts = {}

    def size(self):
        return sum(map(len, self.parts.values()))

    def get(self, size, offset=0):
        self.parts = {at: part for at, part in self.parts.items() if at < offset}
        self.parts[offset] = torch.empty(size, dtype=torch.uint8, device=GPU)
        return self, offset, size


class ReadOnlyMapping:
    """As with aimdo's, a write into it kills the process."""

    def __init__(self, path):
        self.file = Path(path).open("rb")  # noqa: SIM115
        self.mapping = mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ)

    def get(self):
        return np.frombuffer(self.mapping, np.uint8).ctypes.data

    def get_file_handle(self):
        return self.file.fileno()

    bounce = nothing


def install(card):
    def upload(file, offset, size, _stream, pointer, _device, **_):
        card.uploaded += size
        ctypes.memmove(pointer, os.pread(file, size, offset), size)

    AddressRange.card, card.evict = card, AddressRange.evict
    comfy_aimdo.control.init = comfy_aimdo.control.set_log_info = nothing
    comfy_aimdo.control.init_devices = lambda _: True
    comfy_aimdo.model_vbar.ModelVBAR = AddressRange
    comfy_aimdo.model_vbar.vbars_analyze = lambda *_: sum(each.loaded_size() for each in AddressRange.every)
    comfy_aimdo.vram_buffer.VRAMBuffer = CastBuffer
    comfy_aimdo.model_mmap.ModelMMAP = ReadOnlyMapping
    comfy_aimdo.host_buffer.HostBuffer = lambda *_: SimpleNamespace(size=0)
    comfy_aimdo.host_buffer.read_file_to_device = upload
    comfy_aimdo.host_buffer.cleanup_file_reader = nothing
    comfy_aimdo.torch.aimdo_to_tensor = lambda allocation, _device: allocation[0].parts[allocation[1]]

"""Peak memory and loading at full size, each measured in a fresh process."""

import gc
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from types import SimpleNamespace

import psutil
import torch
from common import DEVICE, ON_GPU

from fibo_model.checkpoint.components import build, transformer_weights
from fibo_model.checkpoint.files import read_stored
from fibo_model.networks.vae import Vae, VaeConfig


def alone(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@contextmanager
def peak(on_gpu=ON_GPU):
    """Gets the `bytes` that were added at most, and the `seconds`."""
    gc.collect()
    used = torch.cuda.max_memory_allocated if on_gpu else lambda: psutil.Process().memory_info().rss
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    result, before, done = SimpleNamespace(bytes=0), used(), threading.Event()

    def watch():
        while not done.wait(0.003):
            result.bytes = max(result.bytes, used() - before)

    threading.Thread(target=watch).start()
    start = time.perf_counter()
    try:
        yield result
    finally:
        done.set()
    result.seconds, result.bytes = time.perf_counter() - start, max(result.bytes, used() - before)


@torch.inference_mode()
def decode(size, dtype):
    """The bytes of all the VAE's weights, and the peak on top of them."""
    vae = Vae(VaeConfig()).to(DEVICE, dtype)
    for weight in vae.parameters():
        weight.normal_(std=0.01)
    vae.decode(torch.randn(1, 48, 2, 2, device=DEVICE, dtype=dtype))
    with peak() as measured:
        vae.decode(torch.randn(1, 48, size // 16, size // 16, device=DEVICE, dtype=dtype))
    return sum(weight.nbytes for weight in vae.parameters()), measured


def load(folder, loader):
    """Until each page of the weights is in RAM: both sides map their files."""
    if loader == "diffusers":
        from diffusers import BriaFiboTransformer2DModel

        def run():
            return BriaFiboTransformer2DModel.from_pretrained(folder, torch_dtype=torch.bfloat16)
    elif loader == "ComfyUI":
        from in_comfyui import native

        load_model = native("model").load_model

        def run():
            return load_model(folder).model
    else:
        from fibo_model.networks.transformer import Transformer

        def run():
            return build(Transformer, *transformer_weights(read_stored(folder)))

    with peak(on_gpu=False) as measured:
        network = run()
        for weight in network.parameters():
            weight.detach().flatten()[::2048].sum()
    return measured

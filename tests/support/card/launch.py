"""ComfyUI's own main.py on a simulated card: python -m support.card.launch CAPABILITY main.py [its flags].

It has one more node, SimulatedCard, which reports on the card, and can first swap it for an empty one of another size.
"""

import gc
import json
import runpy
import sys
import threading
from pathlib import Path

import comfy_kitchen  # noqa: F401 (before there seems to be a GPU, so that it keeps to its plain kernels)
import torch

from . import dynamic_vram
from .memory import GIB, SCALE, Card
from .runtime import computing_on, plugged_in

card = Card(gib=1024, capability=int(sys.argv[1]))
uploads = []  # bytes so far, at each step of a progress bar


class SimulatedCard:
    RETURN_TYPES, FUNCTION, OUTPUT_NODE, CATEGORY = (), "run", True, "testing"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}, "optional": {"gib": ("FLOAT", {"max": 1024}), "after": ("IMAGE",)}}

    @classmethod
    def IS_CHANGED(cls, **_):
        return float("nan")

    def run(self, gib=None, after=None):
        """Reports in GiB at full scale, since the last report."""
        import comfy.model_management

        if gib:
            comfy.model_management.unload_all_models()
            gc.collect()
            card.capacity = int(gib * GIB)
        last_step = uploads[-1] - uploads[-2] if len(uploads) > 1 else 0
        report = {"peak": card.peak / GIB, "uploaded in the last step": last_step / GIB}
        card.peak = card.used
        uploads.clear()
        return {"ui": {"text": [json.dumps(report)]}}


def count_uploads(update):
    def counting(*args, **kwargs):
        uploads.append(card.uploaded)
        return update(*args, **kwargs)

    return counting


def at_full_scale(load_list):
    """The dynamic patcher keeps any layer under 16 KiB on the card, and here most would be."""

    def scaled(*args, **kwargs):
        return [(*entry[:-4], entry[-4] * SCALE, *entry[-3:]) for entry in load_list(*args, **kwargs)]

    return scaled


def aligned_size(value):
    """Core aligns tensors to 1 KiB, which is most of a layer here."""
    if hasattr(value, "__tensor_flatten__"):
        value = [getattr(value, name) for name in value.__tensor_flatten__()[0]]
    if isinstance(value, list):
        return sum(map(aligned_size, value))
    return 0 if value is None else -(-value.numel() * value.element_size() // 16) * 16


def prepare_comfyui():
    """Once its modules are loaded. Its sizes in bytes, and ours, shrink with the card."""
    import comfy.memory_management
    import comfy.model_management as management
    from comfy.model_patcher import ModelPatcherDynamic
    from comfy.utils import ProgressBar

    import nodes

    nodes.NODE_CLASS_MAPPINGS["SimulatedCard"] = SimulatedCard
    ProgressBar.update_absolute = count_uploads(ProgressBar.update_absolute)
    ModelPatcherDynamic._load_list = at_full_scale(ModelPatcherDynamic._load_list)
    comfy.memory_management.vram_aligned_size = aligned_size
    inference = management.minimum_inference_memory() / SCALE
    management.minimum_inference_memory = lambda: inference
    management.EXTRA_RESERVED_VRAM /= SCALE
    for name, module in list(sys.modules.items()):
        if name.endswith(".fibo_model.sampling.placement"):
            module.GIB = GIB


def run_thread(thread, run=threading.Thread.run):
    if "prompt_worker" not in thread.name:
        return run(thread)
    prepare_comfyui()
    with computing_on(card):
        return run(thread)


def construct(cls, *args, **kwargs):
    """ComfyUI-GGUF changes a tensor's class by constructing it, which PyTorch can't do while kernels are watched."""
    if args and torch.is_tensor(args[0]):
        return args[0].as_subclass(cls)
    return torch._C.TensorBase.__new__(cls, *args, **kwargs)


torch.Tensor.__new__ = construct
threading.Thread.run = run_thread
dynamic_vram.install(card)
sys.argv = [*sys.argv[2:], "--disable-pinned-memory", "--use-pytorch-cross-attention"]
sys.path.insert(0, str(Path(sys.argv[0]).parent))
with plugged_in(card):
    runpy.run_path(sys.argv[0], run_name="__main__")

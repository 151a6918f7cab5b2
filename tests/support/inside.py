"""ComfyUI and the pack in this very process, for what a server doesn't show. Use it in a process of its own."""

import asyncio
import importlib
import sys
import types

import torch

from fibo_model.cli.comfyui import find_comfyui
from support.server import ROOT


def enter(*flags):
    """Returns a function that imports a module of the pack's `nodes.native`."""
    sys.path.insert(0, str(find_comfyui()))
    import comfy.options

    comfy.options.enable_args_parsing()
    given, sys.argv = sys.argv, ["main.py", *flags, *([] if torch.cuda.is_available() else ["--cpu"])]
    import nodes

    sys.argv = given
    if (gguf := find_comfyui() / "custom_nodes" / "ComfyUI-GGUF").is_dir():
        asyncio.run(nodes.load_custom_node(str(gguf)))
    sys.modules["pack"] = types.ModuleType("pack")
    sys.modules["pack"].__path__ = [str(ROOT)]
    return lambda name: importlib.import_module(f"pack.nodes.native.{name}")


def ksampler(model, positive, negative, size=64, steps=4, cfg=5.0, seed=7, batch=1, sampler="euler"):
    """The stock node, from an empty latent and the encoder's states [1, L, S·E]."""
    import nodes

    conditions = ([[states, {}]] for states in (positive, negative))
    latent = {"samples": torch.zeros(batch, 48, 1, size // 16, size // 16)}
    return nodes.KSampler().sample(model, seed, steps, cfg, sampler, "simple", *conditions, latent)[0]["samples"]


def encode(clip, text):
    return clip.encode_from_tokens(clip.tokenize(text))

"""Rendering, redrawing and training in a real ComfyUI server, at full size on random weights. It needs a GPU.

A smaller card is imitated by filling the rest of this one's memory, so its time shows the cost of offloading alone.
"""

import re
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import torch
from common import DEVICE, TEXT_TOKENS, options, row
from PIL import Image
from transformers import SmolLM3Config

from fibo_model.checkpoint.convert import convert
from fibo_model.checkpoint.variants import Defaults
from fibo_model.cli.comfyui import find_comfyui
from fibo_model.networks.text_encoder import CaptionTokenizer, TextEncoder
from fibo_model.networks.transformer import Transformer, TransformerConfig
from fibo_model.networks.vae import Vae, VaeConfig
from fibo_model.sampling.pipeline import Pipeline
from support.data import write_dataset
from support.graphs import TextToImage
from support.server import comfyui
from support.tiny import byte_tokenizer

INT8 = [f"FIBO-{part}.safetensors" for part in ("transformer-int8", "text_encoder-int8", "vae")]
DESKTOP = 0.5  # GiB
SCORES = 101  # bytes of JSON around the text, each of which is a token here
SAMPLE_STEPS = 2


def write_model(models):
    with DEVICE:
        networks = Transformer(TransformerConfig()), TextEncoder(SmolLM3Config().to_dict()), Vae(VaeConfig())
    for name, weight in (pair for network in networks for pair in network.requires_grad_(False).named_parameters()):
        if weight.ndim > 1:
            weight.normal_(std=weight[0].numel() ** -0.5)
        else:
            weight.normal_(mean=float(name.endswith("weight")), std=0.05)
    tokenizer = CaptionTokenizer(byte_tokenizer().backend_tokenizer.to_str(), 0)
    pipeline = Pipeline(networks[0], tokenizer, *networks[1:], DEVICE, torch.bfloat16, Defaults(steps=SAMPLE_STEPS))
    pipeline.save(models / "fibo" / "FIBO", torch.bfloat16)
    list(convert(models / "fibo" / "FIBO", "FIBO", models, "int8"))


def caption(letter):
    return {"short_description": letter * (TEXT_TOKENS - SCORES)}


def node_times(server, graph):
    """When the run began, when each node did, and under None when it ended."""
    started = {"run": time.perf_counter()}

    def watch(message):
        if isinstance(message, dict) and message["type"] == "executing":
            started[message["data"]["node"]] = time.perf_counter()

    server.run(graph, watch)
    return started


def render(server, size, steps, files=None, compiled=False):
    """A new caption to a PNG, after a short run that loads the models."""
    for letter, count in (("a", 2), ("b", steps)):
        g = TextToImage("FIBO", caption(letter), files)
        model = g.TorchCompileModel(model=g.model, backend="inductor")[0] if compiled else g.model
        latent = g.sampler(model, g.text[0], g.text[1], g.empty(size, size), steps=count)
        decoded = g.VAEDecode(samples=latent, vae=g.vae)
        g.FiboSaveImage(images=decoded[0], caption=g.text[2], filename_prefix="fibo")
        at = node_times(server, g)
        yield f"{count} steps: {at[None] - at['run']:.1f} s, {at[decoded] - at[latent[0]]:.1f} in KSampler"


def compiled(server, size, steps):
    return render(server, size, steps, compiled=True)


def int8(server, size, steps):
    return render(server, size, steps, INT8)


def redraw(server, size, steps):
    """A sixth of the picture with `fast`, in int8."""
    g = TextToImage("FIBO", caption("c"), INT8)
    sides = (0, size), (1, round(size / 6**0.5))
    blank, patch = (g.SolidMask(value=value, width=side, height=side)[0] for value, side in sides)
    mask = g.MaskComposite(destination=blank, source=patch, x=size // 4, y=size // 4, operation="add")[0]
    picture = {"image": g.EmptyImage(width=size, height=size, batch_size=1, color=0)[0], "mask": mask}
    parts = {"model": g.model, "clip": g.clip, "vae": g.vae}
    g.PreviewImage(images=g.FiboRedraw(**parts, caption=g.caption, **picture, steps=steps, cfg=5, fast=True)[0])
    at = node_times(server, g)
    yield f"{at[None] - at['run']:.1f} s"


def train(server, size, _steps):
    """A LoRA of the default rank, with a sample. The pace is that of the steps after the first."""
    write_dataset(server.path("input", "set"), [(caption("d"), Image.new("RGB", (size, size)))])
    g, reached = TextToImage("FIBO"), []
    settings = {"name": "run", "steps": 8, "size": size, "accumulation": 1, "sample_every": 8, "caption_dropout": 0}
    node = g.FiboTrain(model=g.model, clip=g.clip, vae=g.vae, dataset=g.FiboDataset(folder="set")[0], **settings)

    def watch(message):
        if isinstance(message, dict) and (step := re.match(r"Step ([1-7]) of", str(message["data"].get("text")))):
            reached.append((int(step[1]), time.perf_counter()))

    said = server.run(g, watch)[node]["text"][0]
    (first, start), (last, end) = reached[0], reached[-1]
    yield f"{(end - start) / max(last - first, 1):.2f} s a pass"
    yield re.search(r"Batch .*", said)[0]


def train_768(server, size, steps):
    return train(server, size * 3 // 4, steps)


CARDS = {
    "whole": [render, compiled],
    "24": [render, train],
    "16": [render],
    "12": [int8, redraw, train],
    "8": [int8, train_768],
}


@contextmanager
def imitating(card):
    torch.cuda.empty_cache()
    spare = 0 if card == "whole" else torch.cuda.mem_get_info()[0] - int((int(card) - DESKTOP) * 2**30)
    yield torch.empty(max(spare, 0), dtype=torch.uint8, device=DEVICE)


if __name__ == "__main__":
    args = options(__doc__, [1024], cards=[*CARDS], steps=50)
    with tempfile.TemporaryDirectory() as scratch:
        write_model(models := Path(scratch, "models"))
        for card in args.cards:
            flags = "--models-directory", models, "--preview-method", "none"
            with imitating(card) as filler, comfyui(find_comfyui(), Path(scratch, card), *flags) as server:
                for job in CARDS[card]:
                    row(card, job.__name__, *job(server, args.sizes[0], args.steps))
            del filler

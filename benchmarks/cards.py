"""From caption to PNG in a real ComfyUI server, at full size on random weights. It needs a GPU.

A smaller card is imitated by filling the rest of this one's memory, so its time shows the cost of offloading alone.
"""

import tempfile
import time
from pathlib import Path

import torch
from common import DEVICE, TEXT_TOKENS, options, row
from transformers import SmolLM3Config

from fibo_model.checkpoint.convert import convert
from fibo_model.checkpoint.variants import Defaults
from fibo_model.cli.comfyui import find_comfyui
from fibo_model.networks.text_encoder import CaptionTokenizer, TextEncoder
from fibo_model.networks.transformer import Transformer, TransformerConfig
from fibo_model.networks.vae import Vae, VaeConfig
from fibo_model.sampling.pipeline import Pipeline
from support.graphs import TextToImage
from support.server import comfyui
from support.tiny import byte_tokenizer

INT8 = [f"FIBO-{part}.safetensors" for part in ("transformer-int8", "text_encoder-int8", "vae")]
DESKTOP = 0.5  # GiB
SCORES = 101  # bytes of JSON around the text, each of which is a token here
CARDS = {"whole": (None, None), "compiled": (None, None), "24": (24, None), "16": (16, None), "12": (12, INT8)}
CARDS["8"] = 8, INT8


def write_model(folder):
    with DEVICE:
        networks = Transformer(TransformerConfig()), TextEncoder(SmolLM3Config().to_dict()), Vae(VaeConfig())
    for name, weight in (pair for network in networks for pair in network.requires_grad_(False).named_parameters()):
        if weight.ndim > 1:
            weight.normal_(std=weight[0].numel() ** -0.5)
        else:
            weight.normal_(mean=float(name.endswith("weight")), std=0.05)
    tokenizer = CaptionTokenizer(byte_tokenizer().backend_tokenizer.to_str(), 0)
    Pipeline(networks[0], tokenizer, *networks[1:], DEVICE, torch.bfloat16, Defaults()).save(folder, torch.bfloat16)


def render(server, files, letter, size, steps, compiled):
    """Seconds in all, and for the sampler."""
    g, started = TextToImage("FIBO", {"short_description": letter * (TEXT_TOKENS - SCORES)}, files), {}
    model = g.TorchCompileModel(model=g.model, backend="inductor")[0] if compiled else g.model
    latent = g.sampler(model, g.text[0], g.text[1], g.empty(size, size), steps=steps)
    decoded = g.VAEDecode(samples=latent, vae=g.vae)
    g.FiboSaveImage(images=decoded[0], caption=g.text[2], filename_prefix="fibo")

    def watch(message):
        if isinstance(message, dict) and message["type"] == "executing":
            started[message["data"]["node"]] = time.perf_counter()

    start = time.perf_counter()
    server.run(g, watch)
    return started[None] - start, started[decoded] - started[latent[0]]


if __name__ == "__main__":
    args = options(__doc__, [1024], cards=[*CARDS], steps=50)
    with tempfile.TemporaryDirectory() as scratch:
        models = Path(scratch) / "models"
        write_model(models / "fibo" / "FIBO")
        if any(CARDS[card][1] for card in args.cards):
            list(convert(models / "fibo" / "FIBO", "FIBO", models, "int8"))
        torch.cuda.empty_cache()
        unused = torch.cuda.mem_get_info()[0]
        for card in args.cards:
            gib, files = CARDS[card]
            filler = torch.empty(unused - int((gib - DESKTOP) * 2**30) if gib else 0, dtype=torch.uint8, device=DEVICE)
            flags = "--models-directory", models, "--preview-method", "none"
            with comfyui(find_comfyui(), Path(scratch) / card, *flags) as server:
                for size in args.sizes:
                    first = render(server, files, "a", size, 2, card == "compiled")[0]
                    whole, sampling = render(server, files, "b", size, args.steps, card == "compiled")
                    times = f"{whole:.1f} s, of which {sampling:.1f} in KSampler", f"2 steps from cold: {first:.1f} s"
                    row(f"{card}, {'int8' if files else 'bf16'}, {size}²", *times)
            del filler
            torch.cuda.empty_cache()

"""The table's rows that need ComfyUI: KSampler's cost and quantization."""

import json
from functools import cache
from pathlib import Path
from statistics import mean

import torch
from common import ON_GPU, row, timed
from huggingface_hub import try_to_load_from_cache

from fibo_model.caption import to_wire, with_scores
from fibo_model.checkpoint.convert import convert
from fibo_model.checkpoint.files import write_tensors
from fibo_model.checkpoint.folder import DEMO_FOLDER
from fibo_model.checkpoint.tokenizer import SMOLLM3_REPOSITORY
from fibo_model.demo.judge import marks
from fibo_model.demo.wording import describe
from fibo_model.files.pixels import to_image
from support.data import scenes
from support.full_size import link_smollm3
from support.gguf_files import write_gguf
from support.inside import encode, enter, ksampler
from support.tiny import psnr
from support.writers import EXAMPLE

FLAGS = ["--bf16-unet", "--bf16-text-enc"]
SCENES = scenes(100, "table")


@cache
def native(name):
    return importer()(name)


@cache
def importer():
    found = enter(*FLAGS)
    import comfy.utils

    comfy.utils.PROGRESS_BAR_ENABLED = False
    return found


def through_ksampler(step, scratch, repeats):
    """Seconds for each step, with its own share of the run's set-up."""
    write_tensors(path := scratch / "step.safetensors", step.ours.state_dict())
    model, (negative, positive) = native("model").load_model(path), (states.flatten(2) for states in step.states)
    steps = 50 if ON_GPU else 2
    ksampler(model, positive, negative, 64, steps)
    seconds = timed(lambda: ksampler(model, positive, negative, step.size, steps), min(repeats, 2))[0] / steps
    path.unlink()
    return seconds


def demo_images(model, clip, steps=8, cfg=1.0, scenes=SCENES):
    vae, negative = native("vae").load_vae(DEMO_FOLDER / "vae"), encode(clip, "")
    captions = (encode(clip, to_wire(with_scores(describe(scene)))) for scene in scenes)
    latents = (ksampler(model, states, negative, 256, steps, cfg, seed) for seed, states in enumerate(captions))
    return [to_image(vae.decode(latent)[0, 0].movedim(-1, 0)) for latent in latents]


def accuracy(images):
    return mean(mark for image, scene in zip(images, SCENES) for mark in marks(image, scene).values())


def nearness(images, expected):
    return f"{mean(map(psnr, images, expected)):.1f} dB; attributes {accuracy(images):.1%} for {accuracy(expected):.1%}"


def demo_parts():
    return native("model").load_model(DEMO_FOLDER / "transformer"), native("clip").load_clip(
        DEMO_FOLDER / "text_encoder"
    )


def quantized_demo(scratch):
    import nodes

    model, clip = demo_parts()
    expected = demo_images(model, clip)
    for kind, activations in (("int8", False), ("int8", True), ("fp8", False), ("fp8", True)):
        files = [*convert(DEMO_FOLDER, f"{kind}{activations}", scratch, kind, activations)]
        if not activations or kind == "int8" or ON_GPU:  # only a GPU multiplies fp8
            images = demo_images(native("model").load_model(files[0]), native("clip").load_clip(files[1]))
            row(f"{kind}{' with `--activations`' * activations}, demo model", nearness(images, expected))
    for kind in ("Q8_0", "Q4_0") if "UnetLoaderGGUF" in nodes.NODE_CLASS_MAPPINGS else ():
        write_gguf(path := scratch / f"{kind}.gguf", model.model.diffusion_model.cpu().state_dict(), kind)
        row(f"GGUF {kind}, demo model", nearness(demo_images(native("model").load_model(path), clip), expected))


def quantized_smollm3(scratch):
    """Each token's error in each state, relative to that state, so that a few huge activations don't hide the rest."""
    if not try_to_load_from_cache(SMOLLM3_REPOSITORY, "model.safetensors.index.json"):
        return row("quantized SmolLM3-3B", "not measured: it is not in Hugging Face's cache")
    (folder := Path(scratch / "real")).mkdir()
    link_smollm3(folder)
    for part in ("transformer", "vae"):
        (folder / part).symlink_to(DEMO_FOLDER / part)

    def states(path):
        return encode(native("clip").load_clip(path), json.dumps(EXAMPLE)).float().unflatten(-1, (37, -1))

    expected = states(folder / "text_encoder")
    for kind in ("int8", "fp8"):
        path = [*convert(folder, kind, scratch, kind)][1]
        errors = ((states(path) - expected).norm(dim=-1) / expected.norm(dim=-1)).mean((0, 1))
        size = path.stat().st_size / 1e9
        row(f"{kind}, SmolLM3-3B", f"{errors.mean():.1%}, and {errors.max():.1%} in the worst state; {size:.1f} GB")
        torch.cuda.empty_cache()
        path.unlink()

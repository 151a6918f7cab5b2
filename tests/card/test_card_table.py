"""Each row of the manual's table of cards, for a 1024² image at full depth. Sizes are in GiB at full scale."""

import json

import pytest

from fibo_model.checkpoint.convert import convert
from support.card.miniature import CAPTION, SIZE
from support.graphs import TextToImage
from support.server import Graph
from support.tiny import psnr

DESKTOP = 0.5  # what Windows and the CUDA context leave out of a card
INT8 = [f"miniature-{part}.safetensors" for part in ("transformer-int8", "text_encoder-int8", "vae")]


@pytest.fixture(scope="module", params=["dynamic", "legacy"])
def comfy(request, start_comfyui, miniature):
    flags = ["--disable-dynamic-vram"] * (request.param == "legacy")
    with start_comfyui([miniature], *flags, needs_simulation=True) as running:
        list(convert(miniature, "miniature", running.base / "models", "int8"))
        running.roomy = {}
        yield running


@pytest.mark.parametrize(
    ("gib", "files", "fetched"),
    [(24, None, 0), (16, None, 1.5), (16, INT8, 0), (12, INT8, 0), (8, INT8, 4)],
    ids=["24", "16", "16 int8", "12 int8", "8 int8"],
)
def test_a_row(comfy, gib, files, fetched):
    """`fetched` is the most of the weights that a step may have to upload."""
    g = Graph()
    g.SimulatedCard(gib=gib - DESKTOP)
    comfy.run(g)
    g = TextToImage("miniature", CAPTION, files)
    latent = g.sampler(g.model, g.text[0], g.text[1], g.empty(SIZE, SIZE), steps=2, cfg=1, denoise=1 - gib * 1e-7)
    pixels = g.VAEDecode(samples=latent, vae=g.vae)[0]
    shown, reported = g.PreviewImage(images=pixels), g.SimulatedCard(after=pixels)
    outputs = comfy.run(g)
    image, report = comfy.pictures(outputs[shown])[0], json.loads(outputs[reported]["text"][0])
    print(gib, report)
    assert psnr(image, comfy.roomy.setdefault(str(files), image)) > 100
    assert report["uploaded in the last step"] < fetched + 0.1 and report["peak"] > 6
    assert "tiled VAE" not in comfy.log


@pytest.mark.parametrize(("gib", "fetched"), [(24, 0), (12, 1.5)])
def test_a_fast_redraw_in_int8(comfy, gib, fetched):
    """What doesn't fit of the kept keys and values is in RAM, and `fetched` at each step."""
    g = Graph()
    g.SimulatedCard(gib=gib - DESKTOP)
    comfy.run(g)
    g = TextToImage("miniature", CAPTION, INT8)
    blank, patch = (g.SolidMask(value=value, width=side, height=side)[0] for value, side in ((0, SIZE), (1, 64)))
    mask = g.MaskComposite(destination=blank, source=patch, x=32, y=32, operation="add")[0]
    picture = {"image": g.EmptyImage(width=SIZE, height=SIZE, batch_size=1, color=gib)[0], "mask": mask}
    node = g.FiboRedraw(model=g.model, clip=g.clip, vae=g.vae, caption=g.caption, **picture, steps=3, cfg=2, fast=True)
    reported = g.SimulatedCard(after=node[0])
    report = json.loads(comfy.run(g)[reported]["text"][0])
    print(gib, report)
    assert report["uploaded in the last step"] < fetched + 0.1 and report["peak"] > 9

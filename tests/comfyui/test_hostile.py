"""Workflows from strangers: each is refused with its cause or simply works, and the next run is sound."""

import json

import pytest
import torch

from support.server import Graph, RunFailed

PLAIN = '{"short_description":"a red circle"}'
MANY = json.dumps({str(i): [0] * 100 for i in range(200)})


def linked_batch(g):
    return g.FiboEmptyLatent(size="custom", width=64, height=64, batch_size=g.PrimitiveInt(value=10**9)[0])


REFUSED = {
    "not a safetensors file": lambda g: g.FiboDiffusionModelLoader(unet_name="pickle.safetensors"),
    "not in": lambda g: g.FiboVAELoader(vae_name="../diffusion_models/pickle.safetensors"),
    "limit is 200,000": lambda g: g.FiboCaptionEditor(state="x" * 1_000_000),
    "nested more than 16": lambda g: g.FiboCaptionEditor(state='{"a":' * 30_000),
    "201 items": lambda g: g.FiboCaptionEditor(state=json.dumps({"objects": [{}] * 201})),
    "20,201 values": lambda g: g.FiboCaptionDiff(before=MANY, after=PLAIN),
    "The value has": lambda g: g.FiboSetAttribute(caption=PLAIN, path="context", value="x" * 1_000_000),
    "9,999 paths": lambda g: g.FiboTakeSections(caption=PLAIN, source=PLAIN, paths=",".join(map(str, range(9999)))),
    "1,000,000 cells": lambda g: g.FiboSweep(
        caption=PLAIN, path="context", values="a\n" * 1000, second_path="style_medium", second_values="b\n" * 1000
    ),
    "batch_size must be": linked_batch,
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused_and_the_next_run_works(comfy, message):
    torch.save({}, comfy.path("models", "diffusion_models", "pickle.safetensors"))
    g = Graph()
    g.PreviewAny(source=REFUSED[message](g)[0])
    with pytest.raises(RunFailed, match=message):
        comfy.run(g)
    g = Graph()
    shown = g.PreviewAny(source=g.FiboGetAttribute(caption=message, path="short_description")[0])
    assert comfy.run(g)[shown]["text"] == [message]


def test_repetitive_captions_are_compared_in_passing(comfy):
    """Word by word, these would take minutes."""
    g = Graph()
    before, after = (json.dumps({str(i): words for i in range(300)}) for words in ("a b " * 150, "b a a " * 100))
    image = g.EmptyImage(width=64, height=64, batch_size=1, color=0)[0]
    mapped = g.FiboChangeMap(before=image, after=image, caption_before=before, caption_after=after)
    assert comfy.run(g)[mapped]["text"][0].count("… → b a a") == 300

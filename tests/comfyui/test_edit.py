"""Fibo-Edit through KSampler, against diffusers."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from support.edits import INSTRUCTION, MASK, PHOTO_WIRE, PICTURES, edited
from support.server import Graph, RunFailed
from support.tiny import psnr


@pytest.fixture
def edit(comfy):
    for index, picture in enumerate(PICTURES):
        picture.save(comfy.path("input", f"reference{index}.png"))
    erased = PICTURES[0].convert("RGBA")
    erased.putalpha(ImageOps.invert(MASK))
    erased.save(comfy.path("input", "referenceM.png"))

    def run(*names, mask=False, batch=1, model="tiny", caption=INSTRUCTION, **sampling):
        graph = Graph()
        load = graph.FiboLoader(model=model)
        loaded = [graph.LoadImage(image=f"reference{name}.png") for name in names]
        images = {key: node[0] for key, node in zip(("image", "image_2", "image_3", "image_4"), loaded)}
        images |= {"mask": loaded[0][1]} if mask else {}
        encoded = graph.FiboEditEncode(clip=load[1], vae=load[2], caption=caption, **images)
        latent = graph.empty(96, 64, batch) if batch else encoded[3]
        return comfy.images(
            graph, graph.show(graph.sampler(load[0], encoded[0], encoded[1], latent, **sampling), load[2])
        )

    return run


@pytest.mark.parametrize("count", [1, 4])
def test_same_edit_as_diffusers(edit, oracle, count):
    assert psnr(edit(*range(count), batch=2)[0], edited(oracle, PICTURES[:count])) > 50


def test_swapped_references_fail(edit, oracle):
    assert psnr(edit(3, 1, 2, 0)[0], edited(oracle, PICTURES)) < 45


def test_a_mask(edit, oracle):
    assert psnr(edit("M", mask=True)[0], edited(oracle, PICTURES[:1], MASK)) > 50
    with pytest.raises(RunFailed, match="The mask is empty"):
        edit(0, mask=True)


def test_the_first_fibo_edit_gets_its_reference_at_the_outputs_size(comfy, edit, oracle, folder):
    shutil.copytree(folder, comfy.path("models", "fibo", "Fibo-Edit"))
    resized = PICTURES[1].resize((96, 64), Image.Resampling.LANCZOS)
    assert psnr(edit(1, model="Fibo-Edit")[0], edited(oracle, [resized])) > 50


def test_an_edit_of_a_photograph_has_an_empty_negative(edit, oracle):
    assert psnr(edit(0, caption=PHOTO_WIRE)[0], edited(oracle, PICTURES[:1], wire=PHOTO_WIRE)) > 50


def test_its_own_latent_has_the_first_images_shape(comfy, edit):
    graph = Graph()
    load, image = graph.FiboLoader(model="tiny"), graph.LoadImage(image="reference0.png")
    encoded = graph.FiboEditEncode(clip=load[1], vae=load[2], image=image[0], caption="x")
    saved = graph.SaveLatent(samples=encoded[3], filename_prefix="edit")
    assert np.shape(comfy.latent(comfy.run(graph)[saved])) == (1, 48, 1, 848 // 16, 1216 // 16)

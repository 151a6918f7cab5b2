"""Fibo-Edit through `fibo generate`, against diffusers."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fibo_model.caption import edit_caption
from fibo_model.errors import FiboError
from fibo_model.sampling.references import read_mask, sized_references
from fibo_model.sampling.sizes import edit_size
from support.edits import INSTRUCTION, MASK, PHOTO_WIRE, PICTURES, WIRE, edited
from support.tiny import psnr


@pytest.fixture
def edit(fibo, folder, tmp_path):
    def run(images, *options, caption=INSTRUCTION, size=("--size", "96x64"), model=folder):
        for index, image in enumerate(images):
            image.save(tmp_path / f"{index}.png")
            options += ("--image", tmp_path / f"{index}.png")
        MASK.save(tmp_path / "mask.png")
        fixed = "--steps", 4, "--seed", 7, "--dtype", "float32", "--out", tmp_path / "out.png"
        result = fibo("generate", caption, "--model", model, *fixed, *size, *options)
        return Image.open(tmp_path / "out.png").copy() if result.status == 0 else result.err

    return run


@pytest.mark.parametrize("count", [1, 4])
def test_same_edit_as_diffusers(edit, oracle, count):
    image = edit(PICTURES[:count])
    assert image.info["fibo_caption"] == WIRE
    assert psnr(image, edited(oracle, PICTURES[:count])) > 50


def test_swapped_references_fail(edit, oracle):
    assert psnr(edit([PICTURES[i] for i in (3, 1, 2, 0)]), edited(oracle, PICTURES)) < 45


def test_a_mask(edit, oracle, tmp_path):
    masked, expected = ("--mask", tmp_path / "mask.png"), edited(oracle, PICTURES[:1], MASK)
    assert psnr(edit(PICTURES[:1], *masked), expected) > 50 > 40 > psnr(edit(PICTURES[:1]), expected)
    same = (np.asarray(edit(PICTURES[:1], *masked, "--keep-unmasked")) == np.asarray(PICTURES[0])).all(-1)
    assert same[np.asarray(MASK) == 0].all() and not same[np.asarray(MASK) == 255].any()


def test_the_first_fibo_edit_gets_its_reference_at_the_outputs_size(edit, oracle, folder, tmp_path):
    resized = edited(oracle, [PICTURES[1].resize((96, 64), Image.Resampling.LANCZOS)])
    first, later = (shutil.copytree(folder, tmp_path / name) for name in ("fibo_edit", "Fibo-Edit-1.5-base"))
    assert psnr(edit(PICTURES[1:2], model=first), resized) > 50
    assert (
        psnr(edit(PICTURES[1:2], model=later), edited(oracle, PICTURES[1:2]))
        > 50
        > psnr(edited(oracle, PICTURES[1:2]), resized)
    )


def test_an_edit_of_a_photograph_has_an_empty_negative(edit, oracle):
    image = edit(PICTURES[:1], caption=PHOTO_WIRE)
    assert psnr(image, edited(oracle, PICTURES[:1], wire=PHOTO_WIRE)) > 50


def test_an_instruction_that_names_the_masked_area_stays():
    assert (
        edit_caption("Fill the Masked area with ivy", masked=True)["edit_instruction"]
        == "Fill the Masked area with ivy"
    )


def test_bad_edits(edit, tmp_path):
    masked = "--mask", tmp_path / "mask.png"
    assert "the limit is 4" in edit([*PICTURES, PICTURES[0]])
    assert "one reference image" in edit(PICTURES[:2], *masked)
    assert "The mask is 100x70" in edit(PICTURES[1:2], *masked)
    assert "--mask needs --image" in edit([], *masked)
    assert "needs an instruction" in edit(PICTURES[:1], caption=json.dumps({"short_description": "a fox"}))
    assert "needs an instruction" in edit(PICTURES[:1], caption=" ")


def test_masks_as_people_save_them(tmp_path):
    hard, path = MASK.point(lambda value: 255 * (value > 127)), tmp_path / "mask.png"
    strokes, erased = Image.new("RGBA", hard.size, "white"), PICTURES[0].convert("RGBA")
    strokes.putalpha(hard)
    erased.putalpha(hard.point(lambda value: 255 - value))
    deep = Image.fromarray(np.asarray(hard).astype(np.uint16) * 257)
    for saved in (hard, hard.convert("1"), hard.convert("P"), hard.convert("RGBA"), deep, strokes, erased):
        saved.save(path)
        assert read_mask(path).tobytes() == hard.tobytes(), saved.mode
    Image.merge("LA", [Image.new("L", hard.size), hard]).save(path)
    with pytest.raises(FiboError, match="either could be the mask"):
        read_mask(path)


def test_sizes_are_those_of_diffusers():
    from diffusers.pipelines.bria_fibo.pipeline_bria_fibo_edit import _vae_safe_dims

    for size in ((4032, 3024), (1000, 1500), (24, 40), (1920, 1080)):
        assert sized_references([Image.new("RGB", size)])[0].size == _vae_safe_dims(*size)
    assert [*map(edit_size, [(500, 500), (4032, 3024), (1920, 1080)])] == [(1024, 1024), (1184, 880), (1360, 768)]


@given(st.integers(50, 9000), st.integers(50, 9000))
def test_the_result_keeps_the_shape(width, height):
    across, down = edit_size((width, height))
    assert across % 16 == down % 16 == 0 and max(across, down) <= 4096
    assert abs(torch.tensor(across / down * height / width).log()) < (0.12 if min(across, down) > 200 else 0.4)

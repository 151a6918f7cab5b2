"""Redraw, boxes, windows and sparse passes through the nodes."""

import json
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

from fibo_model.caption.boxes import Box
from fibo_model.demo.scenes import COLORS, Figure, Scene
from fibo_model.demo.wording import describe
from support import measures
from support.changes import shows
from support.edits import INSTRUCTION, MASK, PICTURES
from support.figures import figures_in, true_box
from support.graphs import TextToImage
from support.measures import Rendered
from support.server import RunFailed
from support.tiny import psnr

CIRCLE, STAR = Figure("circle", "red", "center-left", "large"), Figure("star", "yellow", "center", "large")
SCENE = Scene((CIRCLE, STAR), "navy")


def recoloured(color):
    return Scene((Figure("circle", color, "center-left", "large"), STAR), "navy")


def test_six_kinds_of_edit(comfy):
    figures = measures.redraws(comfy, 6, "tests")
    assert figures["made"] == figures["made, fast"] == 1 and figures["changed outside"] == 0
    assert figures["mask"] < 0.25 and 35 < figures["least dB"] < 90


def test_ten_redraws_leave_a_locked_neighbour_as_it_was(comfy):
    g, colors = Rendered(SCENE, 1), ["red", *[*COLORS][1:], "red", "green", "blue"]
    image = g.image
    for before, after in pairwise(colors):
        captions = describe(recoloured(after)), describe(recoloured(before))
        image = g.redraw(*captions, image=image, locks="objects[1]", steps=2, grow=24)[0]
    first, last = g.pictures(comfy, g.image, image)
    [star] = (seen.mask for seen in figures_in(first, SCENE) if seen.color == "yellow")
    assert (np.asarray(first) == np.asarray(last))[star].all() and shows(last, recoloured("blue"))


def test_a_preview_shows_the_region_and_saves_nothing(comfy):
    g = Rendered(SCENE, 1)
    node = g.redraw(describe(recoloured("green")), preview=True)
    saved, mask = g.FiboSaveImage(images=node[0], caption=node[2], filename_prefix="never"), g.MaskPreview(mask=node[1])
    outputs = comfy.run(g)
    assert saved not in outputs and outputs[node]["fibo_pictures"] and "The region is" in outputs[node]["text"][0]
    assert np.asarray(comfy.pictures(outputs[mask])[0])[true_box(CIRCLE).slices[1:]].mean() > 240


@pytest.mark.parametrize(
    ("name", "message"),
    [("../log.txt", "not in ComfyUI's output"), ("gone.png", "not on this machine"), ("other.png", "no longer")],
)
def test_a_held_render_is_the_one_that_was_chosen(comfy, fibo, name, message):
    fibo(
        "generate", "a ring", "--model", "demo", "--size", 32, "--steps", 1, "--out", comfy.path("output", "other.png")
    )
    g = Rendered(SCENE, 1)
    hold = json.dumps({"on": True, "image": {"filename": name}, "caption": g.caption})
    with pytest.raises(RunFailed, match=message):
        g.pictures(comfy, g.redraw(describe(recoloured("green")), hold=hold)[0])


def test_finding_placing_and_moving(comfy):
    assert measures.finding(comfy, 2, vague=True)["found"] == 1
    placed, moved = measures.placing(comfy, 3), measures.moving(comfy, 2)
    assert placed["IoU"] > 0.8 and placed["right"] == 1 and moved["least dB"] > 28 and moved["same objects"] == 1


def test_upscaling_and_extending_keep_the_objects(comfy):
    assert set(measures.enlarging(comfy, 2, scale=2).values()) == {0}


def test_cores_boxes_and_masks_stand_in_and_a_window_gets_its_caption(comfy):
    g, box = Rendered(SCENE, 1), Box(150, 20, 60, 60)
    placed = g.redraw(describe(SCENE), bboxes=g.box(box))  # nearest to the star, by its phrase
    picture = g.parts | {"image": placed[0], "caption": placed[2]}
    found = g.FiboFind(**picture, bboxes=placed[3])
    again = g.FiboFind(**picture, masks=found[0])
    window = Box(128, 0, 128, 128)._asdict()
    cropped = g.PreviewAny(
        source=g.FiboWindowCaption(image=placed[0], caption=placed[2], window=window, bboxes=again[1])[0]
    )
    detailed = g.FiboUpscale(**picture, bboxes=again[1], scale=2, only="objects[1]")
    before, after = g.pictures(comfy, placed[0], detailed[0])
    [thing] = json.loads(comfy.run(g)[cropped]["text"][0])["objects"]
    assert (thing["shape_and_color"], thing["location"], thing["relative_size"]) == (
        "yellow star",
        "center",
        "very large",
    )
    different = (np.asarray(before) != np.asarray(after)).any(-1)
    assert different[box.slices].any() and different.sum() == different[box.padded(8).slices].sum()


def test_sparse_passes_in_any_sampler(comfy):
    g = TextToImage()
    fast, latent = g.FiboFast(model=g.model)[0], g.empty(96, 64)
    half = g.MaskComposite(
        destination=g.SolidMask(value=0, width=96, height=64)[0],
        source=g.SolidMask(value=1, width=48, height=64)[0],
        x=0,
        y=0,
        operation="add",
    )[0]
    masked = g.SetLatentNoiseMask(samples=g.sampler(g.model, g.text[0], g.text[1], latent, seed=1), mask=half)[0]
    nodes = [g.draw(model, latent=start, steps=9) for start in (latent, masked) for model in (g.model, fast)]
    outputs = comfy.run(g)
    whole, whole_fast, part, part_fast = (comfy.pictures(outputs[node])[0] for node in nodes)
    assert whole.tobytes() == whole_fast.tobytes() and 20 < psnr(part, part_fast) < 90


def test_a_fast_masked_edit_is_the_commands(comfy, fibo, folder, tmp_path):
    PICTURES[0].save(picture := comfy.path("input", "to edit.png"))
    MASK.point(lambda shade: 255 * (shade > 250)).convert("RGB").save(mask := comfy.path("input", "to edit mask.png"))
    g = TextToImage()
    area = g.LoadImageMask(image=mask.name, channel="red")[0]
    edit = g.FiboEditEncode(
        clip=g.clip, vae=g.vae, image=g.LoadImage(image=picture.name)[0], mask=area, caption=INSTRUCTION
    )
    nodes = [g.draw(m, edit[0], edit[1], g.empty(96, 64), steps=6) for m in (g.FiboFast(model=g.model)[0], g.model)]
    options = "--size", "96x64", "--steps", 6, "--cfg", 5, "--seed", 7, "--image", picture, "--mask", mask, "--fast"
    assert fibo("generate", INSTRUCTION, "--model", folder, *options, "--out", tmp_path / "a.png").status == 0
    outputs = comfy.run(g)
    fast, plain = (psnr(comfy.pictures(outputs[node])[0], Image.open(tmp_path / "a.png")) for node in nodes)
    assert fast > 45 > plain

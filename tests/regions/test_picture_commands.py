"""`fibo redraw`, `find`, `upscale` and `extend`, on the demo model."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from fibo_model.caption import to_wire, with_scores
from fibo_model.caption.boxes import Box, read_box
from fibo_model.demo.scenes import Figure, Scene, draw
from fibo_model.demo.wording import describe
from fibo_model.files.png import save_png
from fibo_model.regions.masks import box_mask, feathered, grown
from support.changes import shows
from support.figures import figures_in, true_box

CIRCLE, STAR = Figure("circle", "red", "center-left", "large"), Figure("star", "yellow", "top-right")
SCENE = Scene((CIRCLE, STAR), "navy")
GREEN, GREEN_SCENE = (
    ("--set", "objects[0].shape_and_color=green circle"),
    replace(SCENE, things=(replace(CIRCLE, color="green"), STAR)),
)


@pytest.fixture
def run(fibo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_png(draw(SCENE), tmp_path / "ours.png", to_wire(with_scores(describe(SCENE))))
    (tmp_path / "shown.json").write_text(json.dumps(describe(SCENE)))
    return lambda command, image, *options: fibo(command, image, "--model", "demo", *options)


def pixels(name):
    return np.asarray(Image.open(name))


def differing(a, b):
    return (pixels(a) != pixels(b)).any(-1)


@pytest.mark.parametrize(
    ("size", "mode"), [((256, 256), "RGB"), ((263, 251), "RGBA"), ((1001, 997), "RGB"), ((90, 90), "RGB")]
)
def test_no_pixel_changes_outside_the_mask_at_any_size(run, size, mode):
    picture = draw(SCENE).resize(size).convert(mode)
    if mode == "RGBA":
        picture.putalpha(Image.linear_gradient("L").resize(size))
    picture.save("photo.png")
    result = run("redraw", "photo.png", "--before", "shown.json", *GREEN, "--out", "a.png", "--save-mask", "m.png")
    assert (result.status, result.out) == (0, "a.png\n")
    changed, inside = differing("a.png", "photo.png"), pixels("m.png") > 0
    assert not changed[~inside].any() and inside.mean() < 0.25
    assert shows(Image.open("a.png").convert("RGB").resize((256, 256)), GREEN_SCENE)
    assert (pixels("a.png")[..., 3:] == pixels("photo.png")[..., 3:]).all()


def test_the_artist_has_the_last_word(run):
    def region(*options):
        assert (
            run("redraw", "ours.png", *GREEN, "--preview", "--out", "p.png", "--save-mask", "m.png", *options).status
            == 0
        )
        return pixels("m.png") > 0

    found, everything = region(), region("--grow", 300, "--lock", "objects[1]")
    assert region("--grow", -6).sum() < found.sum() < everything.sum()
    [star] = (seen.mask for seen in figures_in(draw(SCENE), SCENE) if seen.color == "yellow")
    assert not everything[star].any()

    given = Image.new("L", (256, 256))
    ImageDraw.Draw(given).rectangle((0, 80, 41, 180), 255)
    given.save("half.png")
    run("redraw", "ours.png", *GREEN, "--mask", "half.png", "--out", "a.png")
    assert differing("a.png", "ours.png").sum() == differing("a.png", "ours.png")[80:181, :42].sum() > 2000


def test_a_lower_strength_keeps_more(run):
    distances = []
    for strength in (1, 0.3):
        run("redraw", "ours.png", *GREEN, "--strength", strength, "--out", "a.png")
        distances.append(np.abs(pixels("a.png").astype(int) - pixels("ours.png")).sum())
    assert distances[1] < 0.8 * distances[0]


def test_another_light_redraws_everything_and_says_so(run):
    result = run("redraw", "ours.png", "--set", "lighting.conditions=dim light", "--out", "a.png")
    assert "lighting.conditions concerns everything" in result.err and differing("a.png", "ours.png").mean() > 0.9
    assert shows(Image.open("a.png"), SCENE)


def test_two_changes_are_both_made(run):
    after = replace(SCENE, things=(replace(CIRCLE, color="orange"), replace(STAR, location="bottom-center")))
    run("redraw", "ours.png", "--out", "a.png", json.dumps(describe(after)))
    assert shows(Image.open("a.png"), after)


def test_an_object_stays_in_its_box_from_one_command_to_the_next(run):
    box = Box(120, 130, 90, 80)
    run("generate", "shown.json", "--box", "objects[0]=120,130,90,80", "--out", "a.png")
    run("redraw", "a.png", *GREEN, "--out", "b.png")
    run("redraw", "b.png", "--set", "objects[1].shape_and_color=pink ring", "--out", "c.png")
    seen = {each.color: each for each in figures_in(Image.open("c.png"), SCENE)}
    assert seen.keys() == {"green", "pink"} and seen["green"].box.iou(box) > 0.85
    assert "120" not in Image.open("c.png").info["fibo_caption"]
    assert run("find", "c.png").out.splitlines()[0] == "objects[0]=120,130,90,80"


def test_find_upscale_and_extend(run):
    found = [read_box(line.split("=")[1]) for line in run("find", "ours.png").out.splitlines()]
    assert min(box.iou(true_box(thing)) for box, thing in zip(found, SCENE.things, strict=True)) > 0.7
    assert json.loads(run("find", "ours.png", "--window", "128,0,128,128").out)["short_description"] == "A star."

    draw(SCENE).resize((500, 500), Image.Resampling.LANCZOS).save("enlarged.png")
    assert run("upscale", "enlarged.png", "--caption", "shown.json", "--scale", 1, "--out", "u.png").status == 0
    change = pixels("u.png").astype(float) - pixels("enlarged.png")
    assert 0 < np.abs(change).mean() < 4 and np.abs(np.diff(change.mean((0, 2)))).max() < 1  # no seam

    assert run("extend", "ours.png", "--aspect", "2:3", "--position", 1, "--fast", "--out", "e.png").status == 0
    assert pixels("e.png").shape == (384, 256, 3) and (pixels("e.png")[128:] == pixels("ours.png")).all()
    assert len(figures_in(Image.open("e.png"), SCENE)) == 2
    assert json.loads(Image.open("e.png").info["fibo_caption"])["objects"][1]["location"] == "center-right"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("redraw", "ours.png"), "Nothing would change"),
        (("redraw", "bare.png", *GREEN), "carries no caption. Give --before"),
        (("redraw", "ours.png", "--box", "objects[2]=1,2,3,4"), "objects[0], objects[1]"),
        (("redraw", "ours.png", "--box", "objects[0]=300,0,10,10"), "is not in the 256x256 picture"),
        (("redraw", "ours.png", "--box", "objects[0]=1,2,3"), "X,Y,W,H"),
        (("redraw", "ours.png", *GREEN, "--lock", "objects[0]"), "is locked"),
        (("redraw", "ours.png", *GREEN, "--save-mask", "bare.png"), "give --save-mask another name"),
        (("upscale", "bare.png", "--caption", "a wall", "--scale", 8), "the limit is 8192"),
        (("upscale", "ours.png"), "--scale"),
        (("extend", "ours.png", "--aspect", "40:1"), "the limit is 8192"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(run, tmp_path, arguments, message):
    Image.new("RGB", (1100, 16)).save("bare.png")
    result = run(*arguments, "--out", "a.png")
    assert result.status == 2 and message in result.err.splitlines()[-1] and not (tmp_path / "a.png").exists()


@given(st.builds(Box, *[st.integers(0, 20)] * 2, *[st.integers(1, 20)] * 2), st.integers(0, 8))
def test_growing_and_feathering(box, radius):
    frame = Box(0, 0, 48, 40)
    mask = box_mask(box, frame)
    assert torch.equal(grown(mask, radius), box_mask(box.padded(radius), frame))
    weights = feathered(mask.float(), radius)
    assert weights.max() == 1 and not weights[~mask].any()

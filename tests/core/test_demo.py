"""The bundled model, judged from its pixels."""

import json
import os
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from random import Random

import pytest
from PIL import Image

from fibo_model.checkpoint.folder import DEMO_FOLDER, DEMO_WRITER
from fibo_model.cli.writing import open_writer
from fibo_model.demo import make_writer
from fibo_model.demo.judge import marks, read_scene
from fibo_model.demo.recipe import Recipe, reproduce
from fibo_model.demo.scenes import BACKGROUNDS, COLORS, LIGHTS, LOCATIONS, RADII, SHAPES, Figure, draw
from fibo_model.demo.wording import CaptionSampler, describe
from fibo_model.sampling.pipeline import Pipeline, Sampling
from fibo_model.training.loop import Monitor
from support.asking import generate, inspire, refine, share_right
from support.data import scenes

JUDGED = ("color", "shape", "location", "background")
SHARE = 1 if os.environ.get("ALL_SCENES") else 5  # the manual's figures are for all of them


@pytest.fixture(scope="module")
def render():
    pipeline = Pipeline.load("demo")
    return lambda caption, seed: pipeline.generate(caption, Sampling.of(pipeline.defaults, seed=seed))


@pytest.fixture(scope="module")
def unseen(render):
    return [(scene, render(describe(scene), seed)) for seed, scene in enumerate(scenes(200 // SHARE, "unseen"))]


def accuracy(pairs):
    right = Counter(name for scene, image in pairs for name, mark in marks(image, scene).items() if mark)
    shares = {name: right[name] / len(pairs) for name in (*JUDGED, "size")}
    print(shares)
    return shares


def test_the_judge_is_right_on_drawings_and_can_fail():
    true = scenes(60, 1)
    assert min(accuracy([(scene, draw(scene)) for scene in true]).values()) == 1
    assert max(accuracy([(scene, draw(other)) for scene, other in zip(true, scenes(60, 2))]).values()) < 0.3


def test_attributes_on_unseen_captions(unseen):
    assert min(accuracy(unseen).values()) >= 0.95


def test_an_edit_leaves_the_other_objects_right(render, unseen):
    rng, held, made = Random(0), [], []
    for seed, (scene, _) in enumerate(unseen):
        first, *others = scene.things
        if not others:
            continue
        free = [place for place in LOCATIONS if place not in {thing.location for thing in scene.things}]
        options = {
            "color": COLORS,
            "shape": SHAPES,
            "size": RADII,
            "location": free,
            "background": BACKGROUNDS,
            "light": LIGHTS,
        }
        name = rng.choice([*options])
        owner = first if hasattr(first, name) else scene
        changed = replace(owner, **{name: rng.choice([o for o in options[name] if o != getattr(owner, name)])})
        edited = replace(scene, things=(changed, *others)) if owner is first else changed
        # Only the one field changes: short_description is left as it was.
        seen = read_scene(render(describe(edited) | {"short_description": describe(scene)["short_description"]}, seed))
        held.append(set(others) <= set(seen.things))
        made.append(edited.things[0] in seen.things and edited.background == seen.background)
    print(f"of {len(held)} edits, {sum(held)} left the others right and {sum(made)} were made")
    assert min(sum(held), sum(made)) >= 0.95 * len(held)


def test_partial_captions_and_varied_wording(render):
    sampler = CaptionSampler(Random("unseen wording"))
    captioned = [sampler.caption(sampler.scene()) for _ in range(100 // SHARE)]
    shares = accuracy([(t.scene, render(t.caption, seed)) for seed, t in enumerate(captioned)])
    assert min(shares["color"], shares["shape"], shares["location"]) >= 0.9


def test_the_command_needs_no_other_setting(fibo, tmp_path):
    result = fibo(
        "generate",
        "a green square in the top-left on a white background",
        "--model",
        "demo",
        "--out",
        tmp_path / "a.png",
    )
    seen = read_scene(Image.open(tmp_path / "a.png"))
    assert (seen.things, seen.background) == ((Figure("square", "green", "top-left"),), "white")
    assert "not FIBO" in result.err
    assert sum(path.stat().st_size for path in DEMO_FOLDER.rglob("*")) < 25e6


@pytest.mark.parametrize("task", [generate, refine, inspire])
def test_the_demo_writer(task):
    assert share_right(open_writer("demo"), task, 20) >= 0.9
    assert sum(path.stat().st_size for path in DEMO_WRITER.iterdir()) < 15e6


def test_check_can_ask_a_writer_that_only_knows_captions(fibo, tmp_path):
    [scene] = scenes(1, "checked")
    draw(scene).save(tmp_path / "a.png")
    first = scene.things[0]
    wrong = replace(
        scene, things=(replace(first, color="red" if first.color == "green" else "green"), *scene.things[1:])
    )
    right, faulted = (
        fibo("check", tmp_path / "a.png", json.dumps(describe(each)), "--vlm", "demo").out for each in (scene, wrong)
    )
    assert "FAILED" not in right and faulted.count("FAILED") == 1 and "objects[0].shape_and_color: FAILED" in faulted


def test_the_writers_recipe_gives_one_that_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(make_writer, "SCENES", 4)
    for settings, _ in make_writer.STAGES.values():
        for name in ("steps", "seeds", "batch_size"):
            monkeypatch.setitem(settings, name, 1)
    made, bundled = (
        open_writer(str(each)) for each in (make_writer.make_writer(tmp_path, lambda: nullcontext(Monitor())), "demo")
    )
    assert made.dialect == bundled.dialect and made.model.state_dict().keys() == bundled.model.state_dict().keys()


def test_the_sheet(fibo, tmp_path):
    assert fibo("demo", "--out", tmp_path / "sheet.png").status == 0
    first = Image.open(tmp_path / "sheet.png").crop((12, 54, 268, 310))
    assert Figure("circle", "red", "center-left", "large") in read_scene(first).things


def test_the_recipe_gives_a_model_of_the_bundled_shape(tmp_path):
    made = Pipeline.load(
        reproduce(
            tmp_path,
            Recipe(vae_steps=3, encoder_steps=2, scenes=3, steps=2, tuning_steps=1),
            lambda: nullcontext(Monitor()),
        )
    )
    bundled = Pipeline.load("demo")
    for part in ("transformer", "encoder", "vae"):
        assert getattr(made, part).config == getattr(bundled, part).config
    assert made.tokenizer.tokenizer.get_vocab() == bundled.tokenizer.tokenizer.get_vocab()
    assert made.defaults == bundled.defaults

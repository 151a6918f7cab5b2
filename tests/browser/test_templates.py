"""Each template is opened in the frontend, which makes the request, and run with the demo model in place of FIBO."""

import json

import numpy as np
import pytest
from PIL import ImageOps

from support.browser import template
from support.data import mixed_pairs
from support.edits import MASK, PICTURES
from support.scorers import aesthetic_predictor, dinov2, pickscore
from support.server import ROOT

pytestmark = pytest.mark.parametrize("session", ["canvas"], indirect=True)

STAND_INS = {
    "FiboLoader": {"model": "demo"},
    "FiboEmptyLatent": {"size": "custom", "width": 128, "height": 128},
    "KSampler": {"steps": 2},
    "LoadImage": {"image": "erased.png"},
    "ImageScaleToTotalPixels": {"megapixels": 0.02},
    "FiboDataset": {"folder": "template set"},
    "FiboVLMLoader": {"model": "endpoint: mine"},
    "FiboInspireFolder": {"folder": "template set"},
    "LoadImageDataSetFromFolder": {"folder": "two images"},
    "FiboTrain": {"steps": 2, "size": 64, "sample_every": 0},
}


@pytest.fixture(scope="module", autouse=True)
def files(comfy):
    mixed_pairs(comfy.path("input", "template set"))
    comfy.path("input", "captions", "first.txt").write_text("a red circle")
    aesthetic_predictor(comfy.path("models", "fibo", "aesthetic-predictor"))
    erased = PICTURES[0].convert("RGBA")
    erased.putalpha(ImageOps.invert(MASK))
    erased.save(comfy.path("input", "erased.png"))
    for index in (0, 1):
        PICTURES[index].save(comfy.path("input", "two images", f"{index}.png"))
    dinov2(comfy.path("models", "fibo", "dinov2-small"))
    pickscore(comfy.path("models", "fibo", "PickScore"))


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "workflows").glob("*.json")))
def test_template(artist, comfy, comfy_endpoint, name):
    artist.load(template(name))
    prompt = artist.prompt()
    assert len(prompt) == sum(node["type"] != "MarkdownNote" for node in template(name)["nodes"])
    for node in prompt.values():
        linked = {key: value for key, value in node["inputs"].items() if isinstance(value, list)}
        node["inputs"] |= STAND_INS.get(node["class_type"], {}) | linked
        if prompt.get(linked.get("latent_image", [0])[0], {}).get("class_type") == "FiboEditEncode":
            node["inputs"]["latent_image"] = ["small", 0]
        if "vlm" in linked:  # the demo's encoder can't write
            node["inputs"]["vlm"] = ["stand-in", 0]
    photo_shaped = {"size": "custom", "width": 160, "height": 112, "batch_size": 1}
    prompt["small"] = {"class_type": "FiboEmptyLatent", "inputs": photo_shaped}
    prompt["stand-in"] = {"class_type": "FiboVLMLoader", "inputs": STAND_INS["FiboVLMLoader"]}
    saved = [e for output in comfy.run(prompt).values() for e in output.get("images", ()) if e["type"] == "output"]
    assert saved
    for picture in comfy.pictures({"images": saved}):
        caption = json.loads(picture.info["fibo_caption"])
        assert caption["edit_instruction" if name.startswith("fibo_edit_") else "short_description"]
    if "masked" in name or "inpainting" in name:
        same = (np.asarray(picture) == np.asarray(PICTURES[0])).all(-1)
        assert same[np.asarray(MASK) == 0].all() and not same.all()


def test_nodes_show_their_status_and_keep_the_size_in_step(artist):
    from playwright.sync_api import expect

    artist.load(template("fibo_text_to_image"))
    choose = "((w) => w.callback((w.value = argument[1])))(node.widgets.find((each) => each.name === argument[0]))"
    for name, value, expected in (("size", "832x1248", ["832x1248", 832, 1248]), ("height", 64, ["custom", 832, 64])):
        artist.on_node("FiboEmptyLatent", choose, [name, value])
        assert artist.on_node("FiboEmptyLatent", "node.widgets.slice(0, 3).map((each) => each.value)") == expected
    for kind, name, value in (
        ("FiboLoader", "model", "demo"),
        ("KSampler", "steps", 1),
        ("FiboTextEncode", "caption", "a {red} circle"),
    ):
        artist.set_widget(kind, name, value)
    assert "a {red} circle" in artist.render().info["fibo_caption"]
    expect(artist.page.locator(".fibo-status", has_text="of 3,000 tokens")).to_contain_text("expanded JSON caption")
    expect(artist.page.locator(".fibo-status", has_text="not FIBO")).to_be_visible()

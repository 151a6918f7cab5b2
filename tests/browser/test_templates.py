"""Each template is opened in the frontend, which makes the request, and run with the demo model in place of FIBO."""

import json
import re

import numpy as np
import pytest
from PIL import Image, ImageOps
from playwright.sync_api import expect

from fibo_model.demo.judge import read_scene
from support.browser import template
from support.data import mixed_pairs
from support.edits import MASK, PICTURES
from support.scorers import aesthetic_predictor, dinov2, pickscore
from support.server import PACK, ROOT

TEMPLATES = sorted(path.stem for path in (ROOT / "workflows").glob("*.json"))
READABLE = 0.64  # ComfyUI draws no text below a zoom of 0.57
IS_CARRIED = "app.canvas.state.ghostNodeId != null"  # a new node follows the pointer, and pans the canvas at its edge
STAND_INS = {
    "FiboLoader": {"model": "demo"},
    "FiboEmptyLatent": {"size": "custom", "width": 128, "height": 128},
    "KSampler": {"steps": 2, "cfg": 1},
    "LoadImage": {"image": "erased.png"},
    "ImageScaleToTotalPixels": {"megapixels": 0.02},
    "FiboDataset": {"folder": "template set"},
    "FiboVLMLoader": {"model": "demo"},
    "FiboInspireFolder": {"folder": "template set"},
    "LoadImageDataSetFromFolder": {"folder": "two images"},
    "FiboRedraw": {"steps": 2, "cfg": 1},
    "FiboUpscale": {"steps": 1, "scale": 1},
    "FiboExtend": {"steps": 1, "aspect": "9:8"},
    "FiboTable": {"steps": 1, "sizes": "32"},
    "FiboTrain": {"steps": 2, "size": 64, "sample_every": 0},
}


@pytest.fixture(scope="module", autouse=True)
def files(comfy):
    mixed_pairs(comfy.path("input", "template set"))
    aesthetic_predictor(comfy.path("models", "fibo", "aesthetic-predictor"))
    erased = PICTURES[0].convert("RGBA")
    erased.putalpha(ImageOps.invert(MASK))
    erased.save(comfy.path("input", "erased.png"))
    for index in (0, 1):
        PICTURES[index].save(comfy.path("input", "two images", f"{index}.png"))
    dinov2(comfy.path("models", "fibo", "dinov2-small"))
    pickscore(comfy.path("models", "fibo", "PickScore"))


def run_small(comfy, prompt):
    """The saved pictures."""
    for node in prompt.values():
        linked = {key: value for key, value in node["inputs"].items() if isinstance(value, list)}
        node["inputs"] |= STAND_INS.get(node["class_type"], {}) | linked
        if prompt.get(linked.get("latent_image", [0])[0], {}).get("class_type") == "FiboEditEncode":
            node["inputs"]["latent_image"] = ["small", 0]
    photo_shaped = {"size": "custom", "width": 160, "height": 112, "batch_size": 1}
    prompt["small"] = {"class_type": "FiboEmptyLatent", "inputs": photo_shaped}
    outputs = comfy.run(prompt)
    saved = [e for output in outputs.values() for e in output.get("images", ()) if e["type"] == "output"]
    folders = re.findall(r"They are in (\S+)\.", json.dumps(outputs).replace('"', " "))
    pictures = comfy.pictures({"images": saved})
    pictures += [Image.open(file) for folder in folders for file in comfy.path("output", folder).glob("*.png")]
    assert pictures
    return pictures


def assert_only_the_mask_changed(picture):
    same = (np.asarray(picture) == np.asarray(PICTURES[0])).all(-1)
    assert same[np.asarray(MASK) == 0].all() and not same.all()


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_opens_readable_and_runs(artist, comfy, name):
    assert "id" not in template(name)  # each copy gets its own
    artist.open_tab(template(name), name)
    assert artist.page.evaluate("app.canvas.ds.scale") >= READABLE
    expect(artist.page.get_by_role("heading", level=2).first).to_be_visible()
    cut_off = (
        "[...document.querySelectorAll('.comfy-markdown .tiptap')].some((e) => e.scrollHeight > e.clientHeight + 12)"
    )
    assert not artist.page.evaluate(cut_off)
    for picture in run_small(comfy, artist.prompt()):
        caption = json.loads(picture.info["fibo_caption"])
        assert caption["edit_instruction" if name == "fibo_photo_edit" else "short_description"]
    if name == "fibo_redraw_a_photo":
        assert_only_the_mask_changed(picture)


def test_templates_hold_the_blueprints_as_they_are():
    def wiring(subgraph):
        kinds = {node["id"]: (node["type"], node.get("widgets_values")) for node in subgraph["nodes"]}
        ends = ([kinds.get(k["origin_id"]), k["origin_slot"], kinds.get(k["target_id"])] for k in subgraph["links"])
        return sorted(map(str, ends))

    assert len(TEMPLATES) <= 14 and TEMPLATES[0] == "fibo_editor"
    for subgraph in (each for name in TEMPLATES for each in template(name).get("definitions", {}).get("subgraphs", ())):
        blueprint = json.loads((ROOT / "subgraphs" / f"{subgraph['name']}.json").read_bytes())
        assert wiring(blueprint["definitions"]["subgraphs"][0]) == wiring(subgraph)


@pytest.mark.parametrize("name", ["FIBO Masked Edit", "FIBO Image to Image"])  # no template has these
def test_a_blueprint_is_added_like_a_node_and_runs(artist, comfy, name):
    artist.load(template("fibo_photo_edit"))
    swap = """() => {
      const graph = app.rootGraph, find = (type) => graph.nodes.find((each) => each.type === type);
      graph.remove(graph.nodes.find((each) => each.subgraph));
      const node = graph.nodes.at(-1), loader = find("FiboLoader"), picture = find("LoadImage");
      ["model", "clip", "vae"].forEach((input, slot) => loader.connect(slot, node, input));
      ["image", "mask"].forEach((input, slot) => picture.connect(slot, node, input));
      ["images", "caption"].forEach((input, slot) => node.connect(slot, find("FiboSaveImage"), input));
      graph.remove(find("FiboChangeMap"));
      node.widgets.find((each) => each.name === "caption").value = "a red circle";
    }"""
    artist.command("Workspace.SearchBox.Toggle")
    artist.page.get_by_role("dialog").locator("input").first.fill(name)
    artist.page.get_by_role("dialog").get_by_text(name, exact=True).first.click()
    artist.page.wait_for_function(IS_CARRIED)
    expect(artist.page.get_by_role("dialog")).to_have_count(0)
    artist.page.mouse.click(500, 70)
    artist.page.wait_for_function(f"!({IS_CARRIED})")
    artist.page.evaluate(swap)
    [picture] = run_small(comfy, artist.prompt())
    if "Masked" in name:
        assert_only_the_mask_changed(picture)


def test_the_editors_template_is_listed_first(artist):
    listed = artist.page.evaluate("app.api.getWorkflowTemplates()")
    assert listed[PACK] == TEMPLATES


@pytest.mark.both_renderers
def test_nodes_show_their_status_and_keep_the_size_in_step(artist):
    artist.load(template("fibo_text_to_image"))
    choose = "((w) => w.callback((w.value = argument[1])))(node.widgets.find((each) => each.name === argument[0]))"
    for name, value, expected in (("size", "832x1248", ["832x1248", 832, 1248]), ("height", 64, ["custom", 832, 64])):
        artist.on_node("FiboEmptyLatent", choose, [name, value])
        assert artist.on_node("FiboEmptyLatent", "node.widgets.slice(0, 3).map((each) => each.value)") == expected
    artist.make_quick()
    artist.set_widget("FIBO Render", "caption", "a {red} circle")
    assert "a {red} circle" in artist.render().info["fibo_caption"]
    expect(artist.status("of 3,000 tokens")).to_contain_text("expanded JSON caption")  # from inside the subgraph
    expect(artist.status("not FIBO")).to_be_visible()


def test_the_papers_loop_runs_as_its_template_opens(artist):
    artist.load(template("fibo_idea_to_image"))
    first = artist.render()
    artist.set_widget("FiboRefine", "instruction", "make the ring green")
    second = artist.render()
    before, after = ({(t.color, t.shape) for t in read_scene(each).things} for each in (first, second))
    assert (before, after) == ({("blue", "ring"), ("pink", "star")}, {("green", "ring"), ("pink", "star")})
    assert np.array_equal(*(np.asarray(each)[:, 128:] for each in (first, second)))

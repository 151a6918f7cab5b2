"""Accepting and rejecting a Refine's changes in the editor."""

import json

from playwright.sync_api import expect

from fibo_model.caption import with_scores
from support.browser import template
from support.endpoint import streamed
from support.writers import EXAMPLE

KEEPER, TOWER, DOG = EXAMPLE["objects"]
SIGN = {"text": "<b>Honey</b>", "location": "top", "size": "small", "color": "red", "font": "serif"}
AFTER = EXAMPLE | {"objects": [KEEPER, DOG | {"location": "center"}], "style_medium": "oil", "text_render": [SIGN]}


def open_refining(artist, name):
    artist.load(template("fibo_idea_to_image"))
    artist.add_vlm("endpoint: mine")
    artist.set_widget("FiboGenerate", "idea", f"{name} {id(artist)}")
    artist.set_widget("FiboRefine", "instruction", "change it")
    artist.make_quick()


def test_each_change_can_be_rejected_and_accepted(artist, comfy_endpoint):
    comfy_endpoint.script = [streamed(EXAMPLE), streamed(AFTER)]
    open_refining(artist, "bees")

    def rendered():
        return json.loads(artist.render().info["fibo_caption"])

    assert rendered() == with_scores(AFTER)
    expect(artist.editor).to_contain_text("Refine made 4 changes.")
    artist.button("Review").click()
    rows = artist.editor.get_by_role("group", name="Refine's changes").get_by_role("listitem")
    expect(rows.last).to_contain_text("<b>Honey</b>")
    expect(rows.locator(".fe-badge")).to_have_text(["removed", "added"])
    for index in (0, 2):  # the removed tower, and the medium
        rows.nth(index).get_by_role("button", name="Reject").click()
    expect(artist.editor).to_contain_text("You rejected 2.")
    assert rendered() == with_scores(
        AFTER | {"objects": [KEEPER, TOWER, AFTER["objects"][1]], "style_medium": "photograph"}
    )
    artist.button("Reject all").click()
    assert rendered() == with_scores(EXAMPLE)
    artist.button("Accept all").click()
    assert rendered() == with_scores(AFTER)
    assert len(comfy_endpoint.seen) == 2


def test_a_rejection_ends_with_its_refine(artist, comfy_endpoint):
    first = EXAMPLE | {"objects": [KEEPER, DOG], "background_setting": "navy", "text_render": [SIGN]}
    second = EXAMPLE | {"background_setting": "black", "text_render": [SIGN | {"color": "blue"}]}
    comfy_endpoint.script = [*map(streamed, (EXAMPLE, first, second))]
    open_refining(artist, "wasps")
    artist.queue()
    artist.field("Context").fill("my own edit")
    artist.button("Review").click()
    artist.button("Reject all").click()
    assert json.loads(artist.render().info["fibo_caption"]) == with_scores(EXAMPLE | {"context": "my own edit"})
    artist.set_widget("FiboRefine", "instruction", "make it black")
    assert json.loads(artist.render().info["fibo_caption"]) == with_scores(second | {"context": "my own edit"})
    expect(artist.editor.locator(".fe-upstream")).to_contain_text("Incoming caption: 1 changeRevert")


def test_an_edit_instruction_comes_first(artist):
    artist.open_editor(json.dumps(EXAMPLE | {"edit_instruction": "Add snow."}))
    artist.tab("Scene")
    expect(artist.editor.get_by_role("textbox").first).to_have_value("Add snow.")


def test_at_its_least_height_the_renders_stay_off_the_notices(artist, comfy_endpoint):
    comfy_endpoint.script = [streamed(EXAMPLE), streamed(AFTER)]
    open_refining(artist, "ants")
    artist.queue()
    artist.on_node("FiboCaptionEditor", "(node.setSize([780, 400]), app.canvas.setDirty(true, true))")
    thumb, notice = artist.editor.locator(".fe-thumb"), artist.editor.locator(".fe-notice", has_text="Refine made")
    expect(notice).to_be_visible()
    artist.page.wait_for_timeout(300)
    artist.editor.locator(".fe-left").evaluate("side => side.scrollTo(0, side.scrollHeight)")
    assert thumb.bounding_box()["y"] + thumb.bounding_box()["height"] <= notice.bounding_box()["y"] + 1

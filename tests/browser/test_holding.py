"""Hold the rest: the editor's loop of redraws."""

import json
from dataclasses import replace

import numpy as np
from playwright.sync_api import expect

from fibo_model.caption.boxes import Box
from fibo_model.demo.scenes import Figure, Scene
from fibo_model.demo.wording import describe
from support.changes import shows
from support.figures import figures_in, true_box

CIRCLE, STAR = Figure("circle", "red", "center-left", "large"), Figure("star", "yellow", "top-right")
SCENE = Scene((CIRCLE, STAR), "navy")
RIGHT, LEFT = np.s_[:, 130:], np.s_[:, :130]


def same(a, b, part=np.s_[:]):
    return (np.asarray(a)[part] == np.asarray(b)[part]).all()


def change(artist, index, text):
    artist.editor.locator(".fe-marker").nth(index).click()
    artist.field("Shape and color").fill(text)


def first_render(artist):
    artist.open_editor(json.dumps(describe(SCENE)), redraws=True)
    picture = artist.render()
    expect(artist.editor.locator(".fe-thumb")).to_have_count(1)
    return picture


def test_changes_add_up_and_one_can_go_back_and_a_png_reproduces_them(artist):
    first = first_render(artist)
    change(artist, 0, "green square")
    second = artist.render()
    change(artist, 1, "pink ring")
    third = artist.picture_of(run := artist.queue())
    things = Figure("square", "green", "center-left", "large"), Figure("ring", "pink", "top-right")
    assert same(first, second, RIGHT) and same(second, third, LEFT) and shows(third, replace(SCENE, things=things))
    assert "FiboTextEncode" not in {run["prompt"][2][id]["class_type"] for id in run["outputs"]}  # no new render

    artist.set_widget("FIBO Render and Redraw", "seed", 5)  # another try at the last change
    retried = artist.render()
    assert same(third, retried, LEFT) and not same(third, retried, RIGHT)

    artist.button("Render 4").click()
    change(artist, 1, "blue diamond")
    assert same(first, artist.render(), LEFT)

    outputs = artist.server.run(json.loads(third.info["prompt"]))
    assert same(third, artist.picture_of({"outputs": outputs}))
    artist.open_tab(json.loads(third.info["workflow"]), "dropped")
    assert same(third, artist.render())


def test_the_region_is_shown_first_and_can_be_corrected(artist):
    first = first_render(artist)
    change(artist, 0, "green circle")
    with artist.page.expect_response("**/prompt") as reply:
        artist.button("Region").click()
    artist.wait_for(reply.value.json()["prompt_id"])
    tinted = """([x, y]) => (c => c.getContext("2d").getImageData(x * c.width, y * c.height, 1, 1).data[3] > 0)(
      document.querySelector(".fe-region"))"""
    artist.page.wait_for_function(tinted, arg=[0.17, 0.5])
    expect(artist.editor.locator(".fe-thumb")).to_have_count(1)
    artist.button("Erase").click()
    artist.drag(artist.editor.locator(".fe-region"), ".fe-stage", 0.0, 0.5)
    artist.button("Paint").click()
    artist.drag(artist.editor.locator(".fe-region"), ".fe-stage", 0.9, 0.9)
    assert [artist.page.evaluate(tinted, at) for at in ([0.17, 0.5], [0.8, 0.8])] == [False, True]
    second = artist.render()
    assert same(first, second, np.s_[124:132, 10:80]) and not same(first, second, np.s_[200:210, 200:210])
    assert second.getpixel((42, 105))[1] > 120  # green
    expect(artist.button("Region")).to_be_visible()


def test_markers_sit_on_the_objects_and_boxes_are_filled(artist):
    first = first_render(artist)
    stage = artist.editor.locator(".fe-stage").bounding_box()

    def box_of(index):
        marker = artist.editor.locator(".fe-marker").nth(index).bounding_box()
        values = marker["x"] - stage["x"], marker["y"] - stage["y"], marker["width"], marker["height"]
        return Box(*(round(value * 256 / stage["width"]) for value in values))

    assert box_of(1).iou(true_box(STAR)) > 0.8
    artist.drag(artist.editor.locator(".fe-marker").nth(1), ".fe-stage", 0.62, 0.3)
    mouse = artist.page.mouse
    mouse.move(stage["x"] + 0.55 * stage["width"], stage["y"] + 0.6 * stage["height"])
    mouse.down()
    mouse.move(stage["x"] + 0.9 * stage["width"], stage["y"] + 0.93 * stage["height"], steps=3)
    mouse.up()
    artist.page.keyboard.type("A cyan ring")
    stage = artist.editor.locator(".fe-stage").bounding_box()
    wanted = {"yellow": box_of(1), "cyan": box_of(2)}
    second = artist.render()
    seen = {each.color: each.box for each in figures_in(second, SCENE)}
    assert len(seen) == 3 and all(seen[color].iou(box) > 0.8 for color, box in wanted.items())
    assert same(first, second, np.s_[:, :90]) and "0." not in second.info["fibo_caption"]


def test_a_new_size_or_an_import_starts_anew(artist):
    first_render(artist)
    change(artist, 0, "green circle")
    artist.set_widget("FiboEmptyLatent", "width", 64)
    assert artist.render().size == (64, 256)
    artist.editor.focus()
    artist.paste(json.dumps(describe(replace(SCENE, things=(STAR,)))))
    expect(artist.editor.locator(".fe-marker")).to_have_count(1)
    [editor] = (node for node in artist.queue()["prompt"][2].values() if node["class_type"] == "FiboCaptionEditor")
    assert json.loads(editor["inputs"]["hold"]) == {"on": True}

"""The caption editor in Chromium."""

import json

import pytest
from playwright.sync_api import expect

from fibo_model.caption import Caption, tidy, with_scores
from fibo_model.caption.schema import SceneObject
from fibo_model.demo.judge import read_scene
from fibo_model.demo.scenes import Figure, Scene
from fibo_model.demo.wording import describe

STAR = Figure("star", "yellow", "top-right")
CAPTION = describe(Scene((Figure("circle", "red", "center-left", "large"), STAR), "navy"))


def marker(artist, index=0):
    return artist.editor.locator(".fe-marker").nth(index)


def cached(run):
    """The kinds of node that didn't have to run again."""
    return {run["prompt"][2][id]["class_type"] for id in dict(run["status"]["messages"])["execution_cached"]["nodes"]}


def result(artist):
    """What the server makes of the exported graph's editor, and its locks."""
    prompt = {
        id: node
        for id, node in artist.prompt().items()
        if node["class_type"] in ("FiboCaptionEditor", "PrimitiveStringMultiline")
    }
    editor = next(id for id, node in prompt.items() if node["class_type"] == "FiboCaptionEditor")
    prompt |= {f"out{slot}": {"class_type": "PreviewAny", "inputs": {"source": [editor, slot]}} for slot in (0, 1)}
    outputs = artist.server.run(prompt)
    return json.loads(outputs["out0"]["text"][0]), outputs["out1"]["text"][0].split()


@pytest.mark.both_renderers
def test_drag_recolour_render_compare_go_back_and_reload(artist):
    artist.open_editor(json.dumps(CAPTION))
    artist.render()
    artist.drag(marker(artist), ".fe-stage", 0.5, 0.85)
    artist.field("Shape and color").fill("green circle")
    run = artist.queue()
    image = artist.server.pictures(next(output for output in run["outputs"].values() if "images" in output))[0]
    assert set(read_scene(image).things) == {Figure("circle", "green", "bottom-center", "large"), STAR}
    assert "FiboLoader" in cached(run)

    thumbs = artist.editor.locator(".fe-thumb")
    expect(thumbs).to_have_count(2)
    expect(artist.editor.locator(".fe-backdrop")).to_be_visible()
    artist.button("Compare").click()
    thumbs.nth(0).click()
    thumbs.nth(1).click()
    expect(artist.editor.locator(".fe-changes code")).to_have_text(
        ["objects[0].location", "objects[0].shape_and_color"]
    )
    artist.button("Close the comparison").click()

    state = artist.state()
    artist.reload()
    expect(thumbs).to_have_count(2)
    assert artist.state() == state
    expect(marker(artist)).to_have_attribute("aria-label", "A circle, bottom-center")
    thumbs.nth(1).click()
    expect(marker(artist)).to_have_attribute("aria-label", "A circle, center-left")
    assert result(artist)[0] == CAPTION

    saved = artist.server.file(next(output for output in run["outputs"].values() if "images" in output)["images"][0])
    artist.editor.locator(".fe-transfer input").set_input_files(saved)
    expect(marker(artist)).to_have_attribute("aria-label", "A circle, bottom-center")
    assert result(artist)[0] == tidy(with_scores(state["caption"]))


@pytest.mark.both_renderers
def test_gestures_write_only_what_they_touch(artist):
    phrases = {
        "description": "a zebra",
        "location": "Low on the left, in the foreground",
        "relative_size": "fairly big",
    }
    artist.open_editor(json.dumps({"objects": [phrases], "text_render": [{"text": "HI", "location": "top"}]}))
    artist.drag(marker(artist), ".fe-stage", 0.22, 0.45)  # within its own cell
    assert result(artist)[0]["objects"] == [phrases]
    artist.drag(marker(artist), ".fe-stage", 0.8, 0.8)
    assert result(artist)[0]["objects"] == [phrases | {"location": "bottom-right foreground"}]
    artist.drag(marker(artist).locator(".fe-handle"), ".fe-stage", 0.91, 0.91)
    marker(artist, 1).press("ArrowLeft")
    marker(artist, 1).press("+")
    artist.drag(artist.editor.locator(".fe-dial"), ".fe-dial", 0.9, 0.5)
    artist.tab("Camera")
    artist.button("low angle").click()
    assert result(artist)[0] == {
        "objects": [phrases | {"location": "bottom-right foreground", "relative_size": "small"}],
        "lighting": {"direction": "from the right"},
        "photographic_characteristics": {"camera_angle": "low angle"},
        "text_render": [{"text": "HI", "location": "top-left", "size": "large"}],
    }


def test_the_form_covers_the_schema_and_manages_objects(artist):
    artist.open_editor(json.dumps(CAPTION | {"mood": "calm"}))
    expect(artist.editor.locator(".fe-field", has_text="not a FIBO field").locator("textarea")).to_have_value("calm")
    artist.tab("Objects")
    artist.button("Add object").click()
    artist.page.keyboard.type("A cat")
    keys = set()
    for tab in ("Objects", "Scene", "Light", "Camera", "Style", "Text"):
        artist.tab(tab)
        if tab == "Text":
            artist.button("Add text").click()
        keys |= set(artist.editor.locator("textarea").evaluate_all("all => all.map((each) => each.dataset.key)"))
    assert {key.split(".")[0] for key in keys} >= Caption.model_fields.keys()
    assert {f"objects.2.{name}" for name in SceneObject.model_fields} <= keys
    artist.button("Remove text 1").click()
    artist.tab("Objects")
    for name in ("Duplicate object 2", "Move up object 4", "Mute object 2", "Remove object 1"):
        artist.button(name).click()
    artist.tab("Light")
    artist.button("Lock Direction").click()
    artist.button("Golden hour").click()
    caption, locks = result(artist)
    assert [thing["description"] for thing in caption["objects"]] == ["A cat", "A star"]
    assert caption["lighting"] == {
        "conditions": "golden hour",
        "direction": "from the top-left",
        "shadows": "long shadows",
    }
    assert (locks, caption["mood"]) == (["lighting.direction"], "calm")

    artist.button("Save…").click()
    held = []  # the save waits until an edit has redrawn the form
    artist.page.route("**/fibo-presets.json", lambda route: held.append(route), times=1)
    artist.page.keyboard.type("Mine\n")
    artist.button("Moonlight").click()
    expect(artist.field("Conditions")).to_have_value("moonlight")
    held[0].continue_()
    artist.editor.get_by_role("button", name="Mine", exact=True).click()
    expect(artist.field("Conditions")).to_have_value("golden hour")
    assert artist.server.request("/userdata/fibo-presets.json")["presets"][0]["name"] == "Mine"
    artist.button("Delete the preset Mine").dblclick()
    assert artist.server.request("/userdata/fibo-presets.json")["presets"]
    artist.button("Delete it").click()
    expect(artist.button("Mine")).to_have_count(0)


def test_downstream_edits_conflicts_and_detaching(artist):
    artist.open_editor("", upstream=CAPTION)
    artist.queue()
    marker(artist).press("ArrowRight")
    artist.field("Background setting").fill("white wall")
    artist.field("Context").fill("changed")
    artist.button("Revert Context").click()
    expect(artist.editor.locator(".fe-upstream")).to_contain_text("2 changes")

    assert cached(artist.queue()) >= {"PrimitiveStringMultiline", "FiboLoader"}

    artist.set_upstream(CAPTION | {"context": "new upstream"})
    assert Figure("circle", "red", "center", "large") in read_scene(artist.render()).things
    expect(artist.field("Context")).to_have_value("new upstream")
    assert cached(artist.queue()) >= {"PrimitiveStringMultiline", "FiboCaptionEditor", "KSampler"}

    swapped = CAPTION | {"objects": CAPTION["objects"][::-1]}
    artist.set_upstream(swapped)
    artist.queue()
    expect(artist.editor.locator(".fe-conflict")).to_contain_text("“A circle” has moved or gone")
    assert result(artist)[0] == swapped | {"background_setting": "white wall"}
    artist.button("Apply to A circle").click()
    expect(artist.editor.locator(".fe-conflict")).to_have_count(0)
    settled = result(artist)[0]
    assert [thing["location"] for thing in settled["objects"]] == ["top-right", "center"]

    artist.button("Detach").click()
    expect(artist.editor.locator(".fe-upstream")).to_be_hidden()
    assert artist.on_node("FiboCaptionEditor", "node.inputs.every((input) => input.link === null)")
    assert result(artist)[0] == settled


@pytest.mark.both_renderers
def test_undo_does_not_fight_comfyuis(artist):
    artist.open_editor(json.dumps(CAPTION))
    context, keyboard = artist.field("Context"), artist.page.keyboard
    context.fill("typed")
    marker(artist).press("ArrowUp")
    artist.page.wait_for_timeout(500)
    artist.on_node("FiboCaptionEditor", "void (window.same = node)")
    keyboard.press("Delete")
    keyboard.press("Control+z")
    expect(marker(artist)).to_have_attribute("aria-label", "A circle, center-left")
    expect(context).to_have_value("typed")
    context.press("Control+z")
    expect(context).to_have_value("A demo scene")
    artist.page.wait_for_timeout(500)
    keyboard.press("Control+Shift+z")
    expect(context).to_have_value("typed")
    artist.page.wait_for_timeout(500)
    assert artist.on_node("FiboCaptionEditor", "node === window.same")  # ComfyUI's undo would have rebuilt it

    artist.page.mouse.click(500, 70)  # on the canvas, ComfyUI's undo covers the editor too
    keyboard.press("Control+z")
    expect(context).to_have_value("A demo scene")
    context.fill("typed afterwards")
    assert artist.state()["caption"]["context"] == "typed afterwards"


def test_raw_json_and_words_left_behind(artist):
    zebra = {
        "short_description": "A zebra. Zebras graze.",
        "objects": [{"description": "a zebra"}],
        "text_render": [{"text": "zebra"}],
    }
    artist.open_editor("")
    artist.tab("JSON")
    raw, broken = artist.field("Caption as JSON"), '{\n "context": "x"\n "objects": []}'
    raw.fill(json.dumps(zebra))
    expect(artist.editor.locator(".fe-marker")).to_have_count(2)
    raw.fill(broken)
    expect(artist.editor.get_by_role("alert")).to_contain_text("line 3, column 2")
    artist.tab("Scene")
    expect(artist.field("Short description")).to_have_value(zebra["short_description"])
    artist.tab("JSON")
    expect(raw).to_have_value(broken)
    artist.button("Discard").click()

    marker(artist).click()
    artist.field("Description").fill("an elephant")
    expect(artist.editor.locator(".fe-hint")).to_contain_text("“zebra” is still in Short description")
    artist.button("Replace everywhere").click()
    artist.tab("JSON")
    assert (
        json.loads(raw.input_value())
        == result(artist)[0]
        == zebra
        | {
            "short_description": "An elephant. Elephants graze.",
            "objects": [{"description": "an elephant"}],
        }
    )


def test_hostile_text_stays_text(artist):
    markup = '"><img src=x onerror="window.ran=1"><script>window.ran=1</script>'
    caption = {
        markup: markup,
        "__proto__": {"ran": 1},
        "constructor": "x",
        "objects": [{"description": markup, "shape_and_color": "red;}" + markup}, markup],
        "text_render": [{"text": markup}],
        "lighting": {"direction": markup},
    }
    artist.open_editor("")
    artist.editor.focus()
    artist.paste(json.dumps(caption))
    expect(artist.field(markup)).to_have_value(markup)
    for tab in ("Objects", "Light", "Text", "JSON", "Scene"):
        artist.tab(tab)
        assert artist.editor.locator("script, img[src=x]").count() == 0
    assert artist.page.evaluate("window.ran ?? ({}).ran ?? null") is None
    assert result(artist)[0] == caption

    file = "text => { const data = new DataTransfer(); data.items.add(new File([text], 'a.json')); return data; }"
    artist.editor.dispatch_event("drop", {"dataTransfer": artist.page.evaluate_handle(file, json.dumps(CAPTION))})
    expect(artist.field("Context")).to_have_value(CAPTION["context"])


@pytest.mark.both_renderers
def test_large_view_copy_and_paste_and_subgraphs(artist):
    artist.open_editor(json.dumps(CAPTION))
    artist.button("Large view").click()
    assert artist.editor.bounding_box()["width"] > 1200
    artist.field("Context").fill("written large")
    artist.page.keyboard.press("Escape")
    expect(artist.page.locator(".fe-host .fe-root")).to_be_visible()

    artist.on_node(
        "FiboCaptionEditor",
        "app.canvas.copyToClipboard([node]), void app.canvas.pasteFromClipboard({ position: [0, 800] })",
    )
    expect(artist.page.get_by_role("textbox", name="Context", exact=True).nth(1)).to_have_value("written large")
    artist.page.evaluate("app.rootGraph.remove(app.rootGraph.nodes.at(-1))")

    artist.on_node("FiboCaptionEditor", "void (window.inner = app.rootGraph.convertToSubgraph(new Set([node])))")
    assert "written large" in artist.render().info["fibo_caption"]
    artist.page.evaluate("app.canvas.openSubgraph(inner.subgraph, inner.node)")
    artist.field("Context").fill("written inside")
    assert "written inside" in artist.render().info["fibo_caption"]
    expect(artist.editor.locator(".fe-thumb")).to_have_count(2)

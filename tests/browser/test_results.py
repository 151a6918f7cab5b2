"""Results belong to the workflow that queued them, and stay with it."""

import json
import threading
from uuid import uuid4

import pytest
from PIL import Image
from playwright.sync_api import expect

from support.browser import editor_template, template
from support.endpoint import streamed
from support.server import Graph
from support.writers import EXAMPLE


def thumbs(artist):
    return artist.editor.locator(".fe-thumb")


def two_tabs(artist, first, second):
    """With one graph id, as copies of a file have. The second is left on the screen."""
    names, id = [f"{letter}-{uuid4().hex[:4]}" for letter in "AB"], str(uuid4())
    for workflow, name in zip((first, second), names):
        artist.open_tab(workflow | {"id": id}, name)
    artist.settle()
    return names


def save_as(artist, name):
    artist.command("Comfy.SaveWorkflowAs")
    artist.page.get_by_role("dialog").get_by_role("textbox").fill(name)
    with artist.page.expect_response(lambda reply: name in reply.url and reply.request.method == "POST"):
        artist.page.keyboard.press("Enter")
    expect(artist.page.get_by_role("dialog")).to_have_count(0)


@pytest.mark.both_renderers
def test_two_copies_of_a_workflow_share_nothing(artist):
    a, b = two_tabs(artist, editor_template('{"context": "A"}'), editor_template('{"context": "B"}'))
    artist.make_quick()
    artist.queue()
    expect(thumbs(artist)).to_have_count(1)
    save_as(artist, b := f"{b}-saved")
    artist.tab("JSON")
    artist.field("Caption as JSON").fill(typo := '{"context": "B" "style_medium": "oil"}')
    expect(artist.editor.get_by_role("alert")).to_be_visible()

    artist.switch_to(a)
    assert artist.shown() == {"context": "A"}
    expect(thumbs(artist)).to_have_count(0)
    expect(artist.status("tokens")).to_have_count(0)
    artist.field("Caption as JSON").fill('{"context": "A2"}')
    artist.switch_to(b)
    artist.reload()
    expect(artist.field("Caption as JSON")).to_have_value(typo)
    expect(thumbs(artist)).to_have_count(1)
    artist.switch_to(a)
    assert artist.shown() == {"context": "A2"}


def held_until(event, caption):
    return lambda handler: (event.wait(30), streamed(caption)(handler))


@pytest.mark.parametrize("reloading", [False, True])
def test_a_run_ends_in_its_own_tab(artist, comfy_endpoint, reloading):
    release, refined = threading.Event(), EXAMPLE | {"style_medium": "oil"}
    comfy_endpoint.script = [held_until(release, EXAMPLE), streamed(refined)]
    a, b = two_tabs(artist, *[template("fibo_idea_to_image")] * 2)
    artist.add_vlm("endpoint: mine")
    artist.set_widget("FiboGenerate", "idea", b)
    artist.set_widget("FiboRefine", "instruction", "in oils")
    artist.make_quick()
    run = artist.start()
    artist.switch_to(a)
    if reloading:  # the page is away for the whole of the run's end
        artist.page.wait_for_timeout(700)
        artist.page.goto("about:blank")
    release.set()
    artist.wait_for(run)
    if reloading:
        artist.page.go_back()
        artist.ready()
    assert artist.shown() == {}
    expect(artist.button("Review")).to_be_hidden()
    expect(artist.page.locator(".fe-status")).to_have_count(0)

    artist.switch_to(b)
    expect(thumbs(artist)).to_have_count(1)
    expect(artist.editor).to_contain_text("Refine made 1 change.")
    expect(artist.status("photograph → oil")).to_be_visible()
    assert artist.shown()["style_medium"] == "oil"


@pytest.mark.both_renderers
def test_training_shows_on_its_own_node_and_what_it_says_stays_true(artist, comfy):
    Image.new("RGB", (32, 32), "red").save(comfy.path("input", "one red", "a.png"))
    a, b = two_tabs(artist, template("fibo_train_aesthetic_and_dpo"), template("fibo_train_lora"))
    for kind in ("FiboVLMLoader", "FiboInspireFolder"):
        artist.on_node(kind, "void (node.mode = 4)")
    artist.make_quick()
    artist.set_widget("FiboDataset", "folder", "one red")
    artist.set_widgets("FiboTrain", name=b, steps=1, size=32, accumulation=1, sample_every=0, validation=0, take="last")
    assert artist.on_node("FiboTrain", "node.getLayoutWidgets().length") < 10  # the rest is folded
    artist.queue()
    saved = artist.status("Saved as")
    curve = saved.locator("img").first
    expect(curve).to_be_visible()
    top = artist.on_node("FiboTrain", "app.canvasPosToClientPos(node.pos)[1]")
    assert curve.bounding_box()["y"] - top < 100

    artist.on_node("FiboTrain", "void (node.title = 'renamed')")
    artist.page.mouse.click(500, 70)
    artist.page.keyboard.press("Control+z")
    artist.page.wait_for_function("!app.rootGraph.nodes.some((node) => node.title === 'renamed')")
    expect(saved).to_be_visible()
    artist.page.mouse.click(500, 70)  # room made for a message must not have cost the redo
    artist.page.keyboard.press("Control+y")
    artist.page.wait_for_function("app.rootGraph.nodes.some((node) => node.title === 'renamed')")

    artist.set_widgets("FiboTrain", name=f"{b} long", steps=100_000)
    run = artist.start()
    expect(artist.status("Step ").locator("img")).to_be_visible()
    artist.switch_to(a)
    artist.page.wait_for_timeout(1200)
    expect(artist.page.locator(".fe-status:visible", has_text="Step")).to_have_count(0)
    assert not artist.page.evaluate("Object.keys(app.nodePreviewImages).length")
    comfy.request("/interrupt", {})
    artist.wait_for(run, "error")
    artist.switch_to(b)
    expect(artist.status("Stopped and saved")).to_be_visible()

    artist.set_widget("FiboTrain", "name", "a/b")
    artist.wait_for(artist.start(), "error")
    expect(artist.page.locator(".fe-status").get_by_role("alert")).to_contain_text("'a/b' can't name a folder.")
    expect(saved).to_have_count(0)


@pytest.mark.both_renderers
def test_a_status_box_grows_with_its_node(artist, comfy):
    for number in range(20):
        Image.new("RGB", (8, 8)).save(comfy.path("input", "bare", f"{number}.png"))
    comfy.path("input", "bare", "one.txt").write_text("a red circle")
    graph = Graph()
    graph.PreviewAny(source=graph.FiboLoadCaptions(source="bare/")[0])
    artist.page.evaluate("(prompt) => app.loadApiJson(prompt, 'bare')", graph)
    artist.command("Comfy.Canvas.FitView")
    artist.queue()
    overflows = "() => [...document.querySelectorAll('.fe-messages')].some((e) => e.scrollHeight > e.clientHeight + 2)"
    artist.page.wait_for_function(overflows)
    artist.on_node("FiboLoadCaptions", "node.setSize([330, 560]), app.canvas.setDirty(true, true)")
    artist.page.wait_for_function(f"() => !({overflows})()")


@pytest.mark.parametrize("route", ["schema", "state"])
def test_an_editor_comes_back_after_a_failed_request(artist, route):
    artist.open_tab(editor_template(json.dumps(EXAMPLE)), route)
    artist.page.route(f"**/fibo/{route}", lambda request: request.abort())
    artist.reload() if route == "schema" else artist.open_editor(json.dumps(EXAMPLE))
    expect(artist.editor.get_by_role("alert")).to_contain_text("can't be reached")
    artist.page.unroute_all()
    expect(artist.field("Context")).to_have_value(EXAMPLE["context"])

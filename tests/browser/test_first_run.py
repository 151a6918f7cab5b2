"""Getting the models that a workflow lacks, and the editor in other hosts."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from support.browser import editor_template, template
from support.hub import files_of
from support.server import Graph


def test_one_click_fetches_exactly_what_is_lacking(artist, comfy, comfy_hub, folder, monkeypatch):
    bar = artist.page.get_by_role("region", name="Missing models")
    artist.load(template("fibo_redraw_a_photo"))  # this ComfyUI has FIBO-vlm
    expect(bar).to_contain_text("needs FIBO (25 GB, non-commercial licence).")
    artist.set_widget("FiboLoader", "model", "Fibo-lite")
    artist.page.mouse.click(500, 70)
    expect(bar.get_by_role("link")).to_have_attribute("href", "https://huggingface.co/briaai/Fibo-lite")

    monkeypatch.setattr(comfy_hub, "requests", [])
    monkeypatch.setattr(comfy_hub, "files", files_of(folder))
    monkeypatch.setattr(comfy_hub, "token", "not ours")
    bar.get_by_role("button", name="Download 25 GB").click()
    expect(bar.get_by_role("alert")).to_contain_text("Bria's approval")
    links = bar.get_by_role("alert").get_by_role("link")
    expect(links.last).to_have_attribute("href", "https://huggingface.co/settings/tokens")

    comfy_hub.token = None
    bar.get_by_role("button", name="Download 25 GB").click()
    expect(bar).to_have_count(0)
    assert all("briaai/Fibo-lite" in path for _, path, _ in comfy_hub.requests)
    artist.page.wait_for_function(
        "app.rootGraph.nodes.some((n) => n.widgets?.[0].options.values?.includes('Fibo-lite'))"
    )
    shutil.rmtree(next(comfy.base.parent.glob("extra[0-9]/elsewhere/Fibo-lite")))


@pytest.mark.both_renderers
def test_the_editor_works_in_an_app(artist):
    workflow = editor_template('{"short_description": "a red circle"}', redraws=True)
    workflow["extra"] |= {"linearMode": True}
    artist.open_tab(workflow, "app")
    artist.make_quick()
    panel = artist.page.get_by_test_id("app-mode-widget-item")
    for text in ("once", "twice"):
        panel.get_by_role("textbox", name="Context", exact=True).fill(text)
        with artist.page.expect_response("**/prompt") as reply:
            artist.page.get_by_role("button", name="Run", exact=True).click()
        assert artist.rendered_caption(artist.wait_for(reply.value.json()["prompt_id"]))["context"] == text
        artist.reload()
    expect(panel.locator(".fe-thumb")).to_have_count(2)
    artist.command("Comfy.ToggleLinear")
    expect(artist.page.locator(".fe-root:visible .fe-thumb")).to_have_count(2)


def test_the_editor_needs_no_other_node_of_ours(artist):
    """As with Fibo 2.0, where its caption feeds core's own encoder, and core's node saves the image."""
    graph = Graph()
    editor = graph.FiboCaptionEditor(state=json.dumps({"short_description": "a red circle"}))
    width = graph.StringLength(string=editor[0])[0]
    graph.SaveImage(images=graph.EmptyImage(width=width, height=64, batch_size=1, color=0)[0], filename_prefix="two")
    artist.page.evaluate("(prompt) => app.loadApiJson(prompt, 'core')", graph)
    artist.command("Comfy.Canvas.FitView")
    artist.field("Context").fill("typed")
    artist.queue()
    wire = '{"short_description":"a red circle","context":"typed"}'
    expect(artist.editor.locator(".fe-backdrop")).to_have_js_property("naturalWidth", len(wire))
    expect(artist.editor.locator(".fe-tokens")).to_be_empty()

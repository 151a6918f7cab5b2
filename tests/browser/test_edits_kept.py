"""The editor never loses or invents an edit."""

import json
import re
from itertools import combinations

from playwright.sync_api import expect

from fibo_model.demo.scenes import Figure, Scene
from fibo_model.demo.wording import describe
from support.browser import BLANK

MINE = describe(Scene((Figure("circle", "red", "center-left"), Figure("star", "yellow", "top-right")), "navy"))
THEIRS = describe(Scene((Figure("ring", "cyan", "center"), Figure("square", "pink", "top-left")), "beige"))


def opened(artist, caption, upstream=None):
    artist.open_editor(json.dumps(caption), upstream)
    artist.make_quick()
    return artist.editor.locator(".fe-marker")


def test_a_linked_caption_replaces_the_editors_own_and_stays_without_the_link(artist):
    opened(artist, MINE, upstream=THEIRS)
    assert artist.rendered_caption() == artist.shown() == THEIRS
    artist.button("Undo").click()
    assert artist.shown() == artist.rendered_caption() == MINE
    artist.button("Redo").click()
    artist.set_upstream(later := THEIRS | {"context": "later"})
    artist.queue()
    artist.on_node("PrimitiveStringMultiline", "void (node.mode = 2)")
    assert artist.rendered_caption() == artist.shown() == later
    artist.unlink()
    assert artist.shown() == artist.rendered_caption() == later


def test_an_edit_before_the_first_run_is_applied_to_the_incoming_caption(artist):
    opened(artist, MINE, upstream=THEIRS)
    artist.field("Context").fill("early")
    assert artist.rendered_caption() == THEIRS | {"context": "early"}


def test_a_lock_holds_or_is_a_conflict(artist):
    markers = opened(artist, {}, upstream=MINE)
    artist.queue()
    expect(artist.field("Background setting")).to_have_value(MINE["background_setting"])
    artist.button("Lock Background setting").click()
    for index in (0, 1):
        markers.nth(index).click()
        artist.button("Lock Location").click()
    moved = [thing | {"location": "center"} for thing in MINE["objects"]]
    artist.set_upstream(MINE | {"background_setting": "mint wall", "objects": moved})
    assert artist.rendered_caption() == MINE

    artist.editor.focus()
    artist.paste(json.dumps(THEIRS | {"objects": moved}))
    expect(artist.editor).to_contain_text("Locks kept objects[0].location, objects[1].location, background_setting.")
    artist.button("Revert all").click()
    artist.button("Lock Location").wait_for(state="attached")
    artist.set_upstream(MINE | {"objects": THEIRS["objects"]})
    artist.queue()
    expect(artist.editor.locator(".fe-conflict").first).to_contain_text("locked location: center-left")
    expect(artist.editor.locator(".fe-upstream")).to_contain_text("Incoming caption: 2 waiting conflicts")


def test_an_import_starts_clean_and_words_are_no_import(artist):
    markers = opened(artist, MINE)
    markers.first.click()
    artist.paste("dark red")
    expect(artist.editor).to_contain_text("That is not a JSON caption")
    artist.button("Mute object 1").click()
    expect(artist.editor.locator(".fe-hint")).to_contain_text("“circle” is still in Short description.")
    artist.button("Remove object 2").click()
    expect(artist.editor.locator(".fe-hint").last).to_contain_text("“star” is still in Short description.")
    artist.button("Show me").click()
    expect(artist.field("Short description")).to_be_focused()

    artist.editor.focus()
    artist.paste(json.dumps(again := MINE | {"objects": MINE["objects"][:1]}))
    expect(markers).to_have_count(1)
    expect(artist.editor.locator(".fe-hint")).to_have_count(0)
    assert artist.rendered_caption() == again


def test_fixing_a_typo_keeps_the_drags_since_and_undo_outlasts_a_tab_switch(artist):
    artist.open_tab(BLANK, "other")
    artist.open_tab(BLANK, "mine")
    markers = opened(artist, MINE)
    artist.tab("JSON")
    typed = json.dumps(MINE | {"context": "typed"})
    artist.field("Caption as JSON").fill(typed.replace('"typed",', '"typed"'))
    expect(artist.editor.get_by_role("alert")).to_be_visible()
    markers.first.press("ArrowUp")
    artist.field("Caption as JSON").fill(typed)
    dragged = MINE | {"objects": [MINE["objects"][0] | {"location": "top-left"}, MINE["objects"][1]]}
    assert artist.shown() == dragged | {"context": "typed"}

    artist.switch_to("other")
    artist.switch_to("mine")
    artist.button("Undo").click()
    assert artist.shown() == artist.rendered_caption() == dragged


def test_replacing_a_word_leaves_look_alikes(artist):
    markers = opened(artist, MINE | {"short_description": "A cat stares at two stars."})
    markers.last.click()
    artist.field("Description").fill("A moon")
    artist.button("Replace everywhere").click()
    assert artist.shown()["short_description"] == "A cat stares at two moons."


def test_copy_and_export_give_what_a_run_would_draw(artist):
    opened(artist, MINE).first.click()
    artist.button("Mute object 1").click()
    artist.button("Copy the caption").click()
    expect(artist.editor).to_contain_text("on the clipboard")
    with artist.page.expect_download() as download:
        artist.button("Export the caption").click()
    texts = artist.page.evaluate("navigator.clipboard.readText()"), download.value.path().read_text()
    assert [*map(json.loads, texts)] == [MINE | {"objects": MINE["objects"][1:]}] * 2


def test_labels_are_whole_words_and_cover_no_other(artist):
    names = ["An extraordinarily weathered lighthouse keeper in a coat", "A red teapot with a lid", "A cup", "A spoon"]
    opened(artist, {"objects": [{"description": name, "location": "top-left"} for name in names]})
    labels = artist.editor.locator(".fe-tag")
    expect(labels).to_have_text(["1 extraordinarily…", "2 red teapot", "3 cup", "4 spoon"])
    expect(labels.last).to_have_attribute("style", re.compile(r"top: \d"))
    for a, b in combinations([label.bounding_box() for label in labels.all()], 2):
        assert any(
            a[at] + a[size] <= b[at] or b[at] + b[size] <= a[at] for at, size in (("x", "width"), ("y", "height"))
        )


def link_run_and_undo(artist):
    history = "app.extensionManager.workflow.activeWorkflow.changeTracker"
    opened(artist, MINE)
    artist.page.evaluate(f"{history}.captureCanvasState()")
    artist.link(THEIRS)
    artist.page.evaluate(f"{history}.captureCanvasState()")
    assert artist.rendered_caption() == artist.shown() == THEIRS
    for _ in range(3):  # the run may have resized a node
        if artist.on_node("FiboCaptionEditor", "node.inputs[0].link") is not None:
            artist.page.evaluate(f"{history}.undo()")


def test_undoing_a_link_shows_what_a_run_would_draw(artist):
    link_run_and_undo(artist)
    assert artist.shown() == artist.rendered_caption() == MINE


def test_a_new_link_with_an_undone_ones_id_has_brought_nothing(artist):
    link_run_and_undo(artist)
    artist.settle()
    artist.link(other := THEIRS | {"context": "another"})
    assert artist.shown() == MINE
    assert artist.rendered_caption() == artist.shown() == other

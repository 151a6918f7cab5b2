"""What goes through the browser comes out whole."""

import json
import shutil

from playwright.sync_api import expect

from support.browser import Artist
from support.server import ROOT

RELEASED = ROOT / "tests" / "released" / "0.2.0"


def test_a_long_number_survives_an_edit_and_an_undo(artist):
    artist.open_editor('{"short_description": "a red circle", "id": 1234567890123456789, "weight": 1.0}')
    artist.field("Context").fill("first")
    artist.button("Undo").click()
    artist.field("Context").fill("second")
    expect(artist.field("id")).to_have_value("1234567890123456789")
    caption = artist.state()["caption"]
    assert (caption["id"], repr(caption["weight"]), caption["context"]) == (1234567890123456789, "1.0", "second")


def test_a_prefix_is_expanded_as_in_save_image(artist):
    artist.open_editor()
    artist.set_widget("FiboEmptyLatent", "width", 77)
    artist.set_widget("FiboSaveImage", "filename_prefix", "wide-%FiboEmptyLatent.width%")
    [saving] = [node for node in artist.prompt().values() if node["class_type"] == "FiboSaveImage"]
    assert saving["inputs"]["filename_prefix"] == "wide-77"


def test_a_released_state_and_preset_open(browser, comfy):
    shutil.copy(RELEASED / "fibo-presets.json", presets := comfy.path("user", "default", "fibo-presets.json"))
    artist = Artist(browser, comfy)
    artist.open_editor(json.loads((RELEASED / "editor.json").read_bytes())["state"])
    expect(artist.field("Background setting")).to_have_value("mint wall")
    artist.tab("Light")
    artist.field("Conditions").fill("noon")
    artist.editor.get_by_role("button", name="Mine", exact=True).click()
    expect(artist.field("Conditions")).to_have_value("golden hour")
    artist.close()
    presets.unlink()

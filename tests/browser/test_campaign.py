"""From a spreadsheet to pictures, and the library, in the browser."""

import json

from PIL import Image
from playwright.sync_api import expect

from fibo_model.demo.scenes import COLORS
from support.browser import template
from support.writers import MARA


def test_forty_rows_in_three_formats_from_the_template(artist, comfy, tmp_path):
    colors, table = [*COLORS] * 5, tmp_path / f"spring-{artist.renderer}.csv"
    rows = [f"item {n};{color};star;mint" for n, color in enumerate(colors)]
    artist.load(template("fibo_table"))
    artist.make_quick()
    artist.set_widget("FiboTable", "sizes", "32x32, 48x32, 32x48")
    for expected in ("Drew 120; 0 were", "Drew 3; 117 were"):
        table.write_text("\r\n".join(["name;colour;product;wall", *rows]), encoding="utf-8-sig")
        with artist.page.expect_file_chooser() as chooser:
            artist.press_widget("FiboTable", "Choose a table…")
        with artist.page.expect_response("**/upload/image"):
            chooser.value.set_files(table)
        artist.page.wait_for_timeout(100)
        artist.queue()
        expect(artist.status(expected).locator("img")).to_have_count(2)
        rows[7] = "item 7;red;ring;navy"
    folder = comfy.path("output", "fibo-batch", table.stem)
    sizes = (32, 32), (48, 32), (32, 48)
    expected = {f"item {n}_{w}x{h}.png": (w, h) for n in range(40) for w, h in sizes}
    assert {path.name: Image.open(path).size for path in folder.glob("*.png")} == expected


def test_a_character_is_saved_dropped_named_and_carried(artist, comfy):
    library = comfy.path("user", "default", "fibo-presets.json")
    table = comfy.path("input", f"cast-{artist.renderer}.csv")

    def save(caption, overwriting=False):
        artist.open_editor(json.dumps(caption))
        artist.editor.locator(".fe-marker").first.click()
        artist.editor.get_by_role("group", name="Character presets").get_by_role("button", name="Save…").click()
        with artist.page.expect_response(lambda reply: "fibo-presets" in reply.url and reply.request.method == "POST"):
            artist.page.keyboard.type("Mara\n")
            if overwriting:
                artist.button("Overwrite it").click()

    def drawn():
        artist.queue()
        picture = Image.open(comfy.path("output", "fibo-batch", table.stem, "0001.png"))
        return json.loads(picture.info["fibo_caption"])["objects"], json.loads(picture.info["workflow"])

    save({"objects": [MARA.identity | {"pose": "sitting", "location": "center"}]})
    artist.drag(artist.editor.locator(".fe-own .fe-chip"), ".fe-stage", 0.9, 0.1)
    assert artist.state()["caption"]["objects"][1] == MARA.identity | {
        "location": "top-right",
        "relative_size": "medium",
    }

    table.write_text("objects[0]\n@mara")
    artist.load(template("fibo_table"))
    artist.make_quick()
    artist.on_node("FiboTable", "void node.disconnectInput(node.findInputSlot('caption'))")
    artist.set_widgets("FiboTable", table=table.name, sizes="32")
    objects, shared = drawn()
    assert objects == [MARA.identity]

    save({"objects": [older := MARA.identity | {"clothing": "a red scarf"}]}, overwriting=True)
    artist.open_tab(shared, "mine again")
    assert drawn()[0] == [older]
    stranger = {"tab": "Character", "name": "mara", "id": "other", "values": {"objects": [{"description": "A cat"}]}}
    library.write_text(json.dumps({"format": 1, "presets": [stranger]}))
    artist.open_tab(shared, "at a stranger's")
    assert drawn()[0] == [MARA.identity]
    library.unlink()
    artist.reload()


def test_colours_are_picked_typed_and_taken_from_a_picture(artist, tmp_path):
    artist.open_editor('{"aesthetics": {"color_scheme": "warm"}}')
    artist.tab("Style")
    field = artist.field("Color scheme")
    artist.editor.get_by_label("Pick a colour").fill("#0f766e")
    expect(field).to_have_value("warm, teal (#0F766E)")
    field.fill("#162454 walls")
    field.blur()
    expect(field).to_have_value("navy (#162454) walls")
    Image.new("RGB", (8, 8), "#E62224").save(tmp_path / "red.png")
    artist.editor.locator(".fe-colors input[type=file]").set_input_files(tmp_path / "red.png")
    expect(field).to_have_value("red (#E62224)")


def test_a_name_being_typed_outlasts_the_librarys_arrival(artist):
    artist.reload()
    held = []
    artist.page.route("**/fibo-presets.json", lambda route: held.append(route), times=1)
    artist.open_editor('{"lighting": {"conditions": "dusk"}}')
    artist.tab("Light")
    artist.button("Save…").click()
    artist.page.keyboard.type("La")
    held[0].fulfill(json={"format": 1, "presets": [{"tab": "Light", "name": "Earlier", "values": {}}]})
    expect(artist.button("Earlier")).to_be_visible()
    artist.page.keyboard.type("te")
    expect(artist.field("Preset name")).to_have_value("Late")
    artist.page.keyboard.press("Escape")
    expect(artist.button("Save…")).to_be_visible()
    artist.reload()  # forgets the made-up library

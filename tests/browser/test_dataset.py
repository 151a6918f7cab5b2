"""Reviewing a dataset, and training a character from it."""

import json

from playwright.sync_api import expect

from fibo_model.demo.scenes import draw
from fibo_model.demo.wording import describe
from support.browser import template
from support.characters import plain_scenes, write_pictures


def open_review(artist):
    artist.on_node("FiboDataset", "node.widgets.find(w => w.type === 'button').callback()")
    return settled(artist)


def settled(artist):
    expect(artist.page.locator(".fe-dataset")).not_to_have_attribute("aria-busy", "true")
    return artist.page.get_by_role("dialog", name="Review the dataset")


def press(artist, name):
    settled(artist).get_by_role("button", name=name, exact=True).click()


def without_captioning(artist, folder="none"):
    workflow = template("fibo_train_lora")
    artist.load(workflow)
    for kind in ("FiboInspireFolder", "FiboVLMLoader"):
        artist.on_node(kind, "node.graph.remove(node)")
    artist.set_widgets("FiboDataset", folder=folder, trigger="zxq")
    artist.make_quick()


def test_captions_are_fixed_pictures_excluded_and_the_result_joins_the_library(artist, comfy):
    name, scenes = f"set-{artist.renderer}", plain_scenes(4, "browser")
    write_pictures(folder := comfy.path("input", name, "x").parent, scenes)
    (folder / "2.json").write_text('{"short_description": "<b>cut')
    draw(scenes[0]).resize((90, 90)).save(folder / "small.jpg")
    artist.open_editor()  # the page now knows the library as it was before the run
    artist.tab("Objects")
    without_captioning(artist, name)
    dialog = open_review(artist)
    expect(dialog.get_by_label("Show")).to_contain_text("near-duplicate (2)")
    assert dialog.get_by_role("img", name="0.png").bounding_box()["height"] > 300
    dialog.get_by_role("textbox", name="Background setting").fill("a studio")
    artist.page.keyboard.press("PageDown")
    expect(dialog.locator("b.fe-name")).to_have_text("1.png")
    assert json.loads((folder / "0.json").read_text()) == describe(scenes[0]) | {"background_setting": "a studio"}
    press(artist, "Previous")
    press(artist, "Earlier caption")
    expect(dialog.get_by_role("textbox", name="Background setting")).to_have_value(
        describe(scenes[0])["background_setting"]
    )

    dialog.get_by_label("Show").select_option("bad")
    expect(raw := dialog.get_by_label("Caption as JSON")).to_have_value('{"short_description": "<b>cut')
    assert json.loads((folder / "0.json").read_text()) == describe(scenes[0])
    raw.fill('{"short_description": "whole"')
    press(artist, "Done")
    expect(dialog.get_by_text("doesn't parse yet")).to_be_visible()
    raw.fill('{"short_description": "whole"}')
    dialog.get_by_label("Show").select_option("too small")
    expect(dialog.locator("b.fe-name")).to_have_text("small.jpg")
    dialog.get_by_label("Exclude").check()
    dialog.get_by_label("Show").select_option("all")
    for label, text in (("Field", "context"), ("New text", "a test")):
        dialog.get_by_label(label, exact=True).fill(text)
    press(artist, "Change these 4")
    expect(dialog.get_by_text("Captions changed: 4")).to_be_visible()
    assert json.loads((folder / "2.json").read_text()) == {"short_description": "whole", "context": "a test"}
    artist.page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)

    artist.set_widgets("FiboDataset", subject="product", trigger=name)
    artist.set_widgets("FiboTrain", name=name, steps=2, size=64, sample_every=1, accumulation=1, validation=0.25)
    artist.queue()
    expect(artist.status("Usable: 4")).to_contain_text("Excluded (1): small.jpg")
    expect(artist.status("validation loss was lowest").locator("img")).to_have_count(2)
    artist.open_editor()
    artist.tab("Objects")
    artist.button(name).click()
    assert artist.state()["caption"]["objects"][-1]["shape_and_color"] == name
    artist.button(f"Delete the preset {name}").click()
    artist.button("Delete it").click()
    expect(artist.button(f"Delete the preset {name}")).to_have_count(0)


def test_dropped_pictures_make_a_folder_and_replace_nothing(artist, comfy, tmp_path):
    without_captioning(artist)
    dialog = open_review(artist)
    dialog.get_by_label("New folder").fill(name := f"Café {artist.renderer}")
    for number, scene in enumerate(plain_scenes(2, "dropped")):
        draw(scene).save(tmp_path / "a.png")
        (tmp_path / "a.txt").write_text(f"caption {number}")
        (tmp_path / "run.bat").write_text("x")
        with artist.page.expect_file_chooser() as chooser:
            press(artist, "Add pictures…")
        chooser.value.set_files([*tmp_path.iterdir()])
        expect(dialog.get_by_role("listbox").get_by_role("option")).to_have_count(number + 1)
        expect(
            dialog.get_by_text("Pictures added: 1. Neither a picture nor the caption of one: run.bat")
        ).to_be_visible()
    folder = comfy.path("input", name)
    assert {file.name: file.read_text() for file in folder.glob("*.txt")} == {
        "a.txt": "caption 0",
        "a (1).txt": "caption 1",
    }
    assert len([*folder.iterdir()]) == 4
    press(artist, "Done")
    expect(dialog).to_have_count(0)
    assert artist.on_node("FiboDataset", "node.widgets[0].value") == name

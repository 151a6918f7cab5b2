"""Attribute paths, differences, sweeps and caption files."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fibo_model.caption import read_caption, tidy, to_wire
from fibo_model.caption.changes import diff, same
from fibo_model.caption.files import load_captions, to_readable
from fibo_model.caption.paths import (
    get_attribute,
    known_paths,
    parse_path,
    set_attribute,
    take_from,
    value_at,
    with_value,
)
from fibo_model.caption.schema import LISTS, format_path
from fibo_model.caption.sweep import sweep
from fibo_model.errors import FiboError
from fibo_model.files.png import save_png
from fibo_model.files.sheets import labelled_sheet
from support.captions import captions
from support.server import ROOT

CAPTION = {"objects": [{"description": "a zebra", "location": "left"}], "lighting": {"direction": "top"}, "mine": "x"}


@given(captions, captions)
def test_applying_a_diff_gives_the_other_caption(a, b):
    changed = tidy(a)
    for change in diff(a, b):
        name, *index = change.path
        if name in LISTS and len(index) == 1:  # an item was added or removed
            changed[name] = items = [*changed.get(name, [])]
            items[index[0] : index[0] + (change.before is not None)] = [change.after] * (change.after is not None)
        else:
            changed = with_value(changed, change.path, change.after)
    assert same(changed, b)
    assert (diff(a, b) == []) == same(a, b)


@pytest.mark.parametrize("case", json.loads((ROOT / "tests" / "web" / "equality.json").read_bytes()))
def test_values_compare_as_in_the_browser(case):
    assert same(case["a"], case["b"]) == same(case["b"], case["a"]) == case["same"]


@given(captions, st.data())
def test_an_edit_changes_only_its_path(caption, data):
    caption = tidy(caption)
    path = data.draw(st.sampled_from([*known_paths(caption)]))
    assert parse_path(format_path(path)) == path
    try:
        changed = set_attribute(caption, format_path(path), "12345")
    except FiboError as error:
        assert "takes a JSON" in str(error)
        return
    assert get_attribute(changed, format_path(path)) == "12345"
    [change] = diff(caption, changed)
    assert change.path == path[: len(change.path)]
    assert change.path == path or value_at(caption, change.path) is None  # or it made the holder of that path


@given(st.text('ab.[]0"\\ ', max_size=12))
def test_any_text_is_a_path_or_a_message(text):
    try:
        assert parse_path(format_path(parse_path(text))) == parse_path(text)
    except FiboError as error:
        assert "attribute path" in str(error)


@pytest.mark.parametrize(
    ("typed", "nearest"),
    [
        ("lightning.direction", "lighting.direction"),
        ("direction", "lighting.direction"),
        ("objects[0].shape_and_colour", "objects[0].shape_and_color"),
        ("objects.location", "objects[0].location"),
        ("objects[7].location", "objects[0].location"),
        ("Mine", "mine"),
    ],
)
def test_a_misspelt_path_names_the_nearest(typed, nearest):
    for use in (lambda: get_attribute(CAPTION, typed), lambda: set_attribute(CAPTION, typed, "x")):
        with pytest.raises(FiboError) as error:
            use()
        assert str(error.value).endswith(f"Did you mean {nearest}?")


def test_values():
    assert set_attribute(CAPTION, "objects[0].number_of_objects", "3")["objects"][0]["number_of_objects"] == 3
    assert set_attribute(CAPTION, "text_render[0].text", "{2027}")["text_render"] == [{"text": "{2027}"}]
    assert set_attribute(CAPTION, "objects[1]", '{"description": "a cat"}')["objects"][1] == {"description": "a cat"}
    assert "lighting" not in tidy(set_attribute(CAPTION, "lighting.direction", ""))
    with pytest.raises(FiboError, match=r"such as lighting\.conditions"):
        set_attribute(CAPTION, "lighting", "soft")


def test_the_command_sets_attributes(fibo, tmp_path):
    (tmp_path / "c.json").write_text(json.dumps(CAPTION))
    result = fibo("caption", tmp_path / "c.json", "--set", "lighting.direction=a=b", "--set", "objects[0].location=")
    assert json.loads(result.out)["lighting"] == {"direction": "a=b"}
    assert json.loads(result.out)["objects"] == [{"description": "a zebra"}]
    assert "PATH=VALUE" in fibo("caption", tmp_path / "c.json", "--set", "context").err


def test_taking_sections():
    donor = {"lighting": {"conditions": "dusk"}, "objects": [{"location": "right"}]}
    taken, lacking = take_from(CAPTION, donor, ["lighting", "objects[0].location", "context"])
    assert taken == CAPTION | {
        "lighting": donor["lighting"],
        "objects": [{"description": "a zebra", "location": "right"}],
    }
    assert lacking == ["context"]


def test_sweeps():
    cells, columns = sweep(CAPTION, ("mine", "a\r\n\r\n b \nc"), ("context", "1\n2"))
    assert columns == 3
    assert " ".join(cell.caption["mine"] + cell.caption["context"] for cell in cells) == "a1 b1 c1 a2 b2 c2"
    assert cells[4].label == "mine: b\ncontext: 2"
    cells, _ = sweep(CAPTION, ("", "mine = a\ncontext=b"))
    assert [len(diff(CAPTION, cell.caption)) for cell in cells] == [0, 1, 1]
    with pytest.raises(FiboError, match="1,000,000 cells"):
        sweep(CAPTION, ("mine", "a\n" * 1000), ("context", "b\n" * 1000))
    with pytest.raises(FiboError, match="Both"):
        sweep(CAPTION, ("mine", "a"), (" mine", "b"))


def test_a_folder_of_captions(tmp_path):
    (tmp_path / "10.json").write_bytes(to_readable(CAPTION))
    (tmp_path / "9.TXT").write_text("a café", encoding="utf-16")
    for name, caption in (("10", '{"context":"beside a file"}'), ("11", '{"context":"png"}'), ("12", None)):
        save_png(Image.new("RGB", (4, 4)), tmp_path / f"{name}.png", caption)
    found, others = load_captions(tmp_path)
    assert [*found.values()] == [{"short_description": "a café"}, CAPTION, {"context": "png"}]
    assert others == [tmp_path / "12.png"]
    with pytest.raises(FiboError, match="carries no FIBO caption"):
        load_captions(tmp_path / "12.png")
    (tmp_path / "13.json").write_text('{"context": "cut o')
    with pytest.raises(FiboError, match=r"13\.json: .*line 1"):
        load_captions(tmp_path)


@given(captions)
def test_a_saved_caption_reads_back(caption):
    assert to_wire(read_caption(to_readable(caption).decode())) == to_wire(caption)


def test_a_brief_change_names_the_words():
    [change] = diff({"context": "a {red} fox with snow"}, {"context": "a {blue} fox snow at night"})
    assert change.brief() == "context: {red} → {blue}; removed “with”; added “at night”"


def test_a_sheets_labels_grow_with_its_cells_and_keep_every_attribute():
    def labels(side, second):
        label = f"objects[0].description: {'a very long value ' * 30}\n{second}"
        return labelled_sheet([Image.new("RGB", (8, 8))], [label], 1, (side, side))

    assert labels(256, "context: day").tobytes() != labels(256, "context: night").tobytes()
    assert labels(1024, "x").height - 1024 > 3 * (labels(256, "x").height - 256)

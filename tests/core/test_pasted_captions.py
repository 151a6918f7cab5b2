"""Captions as they come out of a chat assistant, Python or a word processor."""

import json
import pprint

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fibo_model.caption import encoder_text, is_prose, read_caption, read_to_generate, tidy, to_wire
from fibo_model.caption.files import to_readable
from fibo_model.caption.paths import set_attribute, take_from
from fibo_model.errors import FiboError
from support.captions import LIGHTHOUSE, POSTER, captions

CAT = {"short_description": "a cat", "lighting": {"direction": "left"}}
PLAIN = json.dumps(CAT)


@pytest.mark.parametrize(
    "text",
    [
        '{"short_description":"a cat","lighting":{"direction":"left",},}',
        '{ // the subject\n"short_description": "a cat", /* light */ "lighting": {"direction": "left"} # done\n}',
        "{'short_description': 'a cat', 'lighting': {'direction': 'left', 'shadows': None}}",
        '{short_description: "a cat", lighting: {direction: "left"}}',
        "{“short_description”: “a cat”, “lighting”: {“direction”: “left”}}",
        "{‘short_description’: ‘a cat’, ‘lighting’: {‘direction’: ‘left’}}",
        '{„short_description“: "a cat", "lighting": {"direction": “left”}}',
        f"Here you go:\n{PLAIN}",
        f"Here's your “cat” [v2]: {CAT}",
        f'{PLAIN}\n\nLet me know if you\'d like changes, such as "night": I can do that!',
        f"// my cat\n{PLAIN}",
        f"caption = {PLAIN};",
        f'Sure!\n```python\n{CAT}\n```\nI set "direction": "left".',
        f"Here you go: [{PLAIN}]",
        '{"Short Description": "a cat", "Lighting": {"DIRECTION": "left"}}',
        '{"shortDescription": "a cat", "lighting": {}, "Lighting": {"direction": "left"}}',
        json.dumps({"structured_caption": CAT, "edit_instruction": None}),
        json.dumps({"structured_caption": PLAIN}),
    ],
)
def test_it_is_the_caption(text):
    assert to_wire(read_caption(text)) == to_wire(CAT)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ('{"context": "http://x.y, #1 /* a */ ,} “b”, None",}', "http://x.y, #1 /* a */ ,} “b”, None"),
        ("{“context”: “a sign reads “OPEN”, in red”}", "a sign reads “OPEN”, in red"),
        ("{‘context’: ‘the kids’ toys, a dog’s bone’}", "the kids’ toys, a dog’s bone"),
        (r"""{'context': 'Joe\'s "bar" \xe9 \U0001f41d \ud83d\udc1d a\/b'}""", 'Joe\'s "bar" é 🐝 🐝 a/b'),
    ],
)
def test_what_is_inside_a_string_stays(text, meant):
    assert read_caption(text) == {"context": meant}


def test_fibo_2s_instruction_joins_the_caption():
    text = json.dumps({"structured_caption": CAT, "edit_instruction": "add a hat"})
    assert read_caption(text) == CAT | {"edit_instruction": "add a hat"}


@given(captions, st.sampled_from(["", "Here you go:\n"]), st.sampled_from(["", "\nEnjoy!"]))
def test_a_python_dict_reads_as_its_json(caption, before, after):
    caption = {"context": "x"} | caption
    assert read_caption(before + pprint.pformat(caption, width=9999) + after) == read_caption(json.dumps(caption))


@given(st.floats(0, 1), st.sampled_from([LIGHTHOUSE, str(json.loads(POSTER)), POSTER.replace('"', "”")]))
def test_a_caption_that_is_cut_off_is_an_error(share, text):
    text = text.strip()
    with pytest.raises(FiboError, match="not valid JSON"):
        read_caption(text[: 1 + int(share * (len(text) - 2))])


@given(st.floats(0, 0.9))
def test_a_caption_that_has_lost_its_start_is_an_error(share):
    with pytest.raises(FiboError):
        read_caption(LIGHTHOUSE[1 + int(share * len(LIGHTHOUSE)) :])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"context": "say ""hi"" now"}', "commas and quotes"),
        ('{"context": "a 12" pizza"}', "commas and quotes"),
        ('{"context": "C:\\dir",}', "Invalid"),
        ('{"lighting": {"direction": "left"}}, "context": "x"}', "More JSON"),
        (f"Either {PLAIN} or {PLAIN}", "More JSON"),
        ("{'context': 'a', 'context': 'b'}", "2 values"),
        ('{// one\n"context": "a",\n"style_medium" "b"}', "line 3"),
        ('{"context": "a", ...}', "line 1, column 18"),
    ],
)
def test_what_has_two_meanings_is_an_error(text, message):
    with pytest.raises(FiboError, match=message):
        read_caption(text)


PROSE = ["[draft] a cat", '"OPEN": a neon sign', "[blurry], bad", "[[blurry]]", "{red|blue} cat", "{sharp:1.2}, a cat"]
PROSE += ['"Lighting": a book cover', '["OPEN"] on a door', "[1] a cat", '"[draft] a cat"', "[trigger], smiling"]


@pytest.mark.parametrize("text", PROSE)
def test_it_is_prose(text):
    assert is_prose(text) and encoder_text(text) == text
    assert read_caption(text) == read_caption(f"```text\n{text}\n```") == {"short_description": text}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"scene": "a cat", "subjects": [{"description": "a cat"}], "aesthetic_score": 6.1}, "none of FIBO's fields"),
        ({"nodes": [{"id": 1}], "links": []}, "ComfyUI workflow"),
        ({"3": {"class_type": "KSampler", "inputs": {}}}, "ComfyUI workflow"),
    ],
)
def test_other_json_points_to_generate(value, message):
    with pytest.raises(FiboError, match=f"{message}.*FIBO Generate"):
        read_to_generate(json.dumps(value))


@pytest.mark.parametrize(
    "name", ["captions/zebra.jsn", "zebra.jso", "My Zebra.jsn", "./zebra", r"C:\captions\zebra", "here/zebra"]
)
def test_a_mistyped_file_name_is_not_drawn(fibo, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here").mkdir()
    result = fibo("generate", name, "--model", "demo", "--out", "a.png")
    assert result.status == 2 and "no such file" in result.err


@pytest.mark.parametrize("text", ["black/white", "a logo for example.com", "a cat.", "open 24/7", "zebra"])
def test_prose_with_a_dot_or_a_slash_is_drawn(fibo, tmp_path, text):
    result = fibo("generate", text, "--model", "demo", "--size", 32, "--steps", 1, "--out", tmp_path / "a.png")
    assert result.status == 0 and text in fibo("caption", tmp_path / "a.png").out


def test_a_broken_negative_is_named(fibo, tmp_path):
    result = fibo("generate", "a cat", "--negative", '{"context": ', "--model", "demo", "--out", tmp_path / "a.png")
    assert result.err.splitlines()[-1].startswith("fibo: negative: This is not valid JSON")


def test_saving_keeps_the_users_own_keys_exactly():
    own = {"note": None, "tags": [], "id": 1234567890123456789, "box": [None, 2]}
    caption = {"objects": [{"description": "a cat", "pose": None, "mine": ""}]} | own
    assert json.loads(to_readable(caption)) == {"objects": [{"description": "a cat", "mine": ""}]} | own


def test_fields_of_one_object_are_taken_into_one_object():
    donor = {"objects": [{"description": name, "location": name} for name in "abcd"]}
    paths = ["objects[3].description", "objects[2].location", "objects[3].location", "objects[2].description"]
    taken, _ = take_from({"objects": [{"description": "mine"}]}, donor, paths)
    assert tidy(taken)["objects"] == [{"description": "mine"}, *donor["objects"][2:]]


def test_a_section_may_be_pasted_too():
    assert set_attribute({}, "lighting", "{'Direction': 'left',}") == {"lighting": {"direction": "left"}}

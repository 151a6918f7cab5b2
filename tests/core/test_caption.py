import io
import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fibo_model.caption import (
    Caption,
    check_length,
    default_negative,
    encoder_text,
    notes,
    read_caption,
    read_to_generate,
    tidy,
    to_wire,
    with_scores,
)
from fibo_model.errors import FiboError
from fibo_model.files.text import decode
from support.captions import LIGHTHOUSE, POSTER, captions

MESSY = {
    "mood": "calm",
    "objects": [{"location": "left", "type": "cup", "description": "Café 1/2", "pose": None}, {}],
    "text_render": [],
    "lighting": {"shadows": ""},
    "short_description": "A cup",
}
WIRE = (
    '{"short_description":"A cup","objects":[{"description":"Caf\\u00e9 1/2","location":"left","type":"cup"}],'
    '"mood":"calm"}'
)
PRETTY = json.dumps(MESSY, indent=2, ensure_ascii=False)


@pytest.mark.parametrize(
    "text",
    [
        PRETTY,
        WIRE,
        "\ufeff" + PRETTY.replace("\n", "\r\n") + "\r\n",
        f"```json\n{PRETTY}\n```",
        f"Here is the caption:\n\n```\n{PRETTY}\n```\nAnything else?",
        f"```json{WIRE}```",
        json.dumps(PRETTY),
        json.dumps(json.dumps(WIRE)),
        json.dumps({"structured_prompt": PRETTY, "seed": 1}),
        json.dumps({"request_id": "1", "result": {"structured_prompt": MESSY}}),
        json.dumps([MESSY]),
        PRETTY.replace("null", "NaN"),
        PRETTY.replace("é ", "e\u0301\u00a0"),
    ],
)
def test_every_wrapping_gives_the_same_wire(text):
    assert to_wire(read_caption(text)) == WIRE


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_encodings(encoding):
    assert decode(PRETTY.encode(encoding), "it") == PRETTY


@pytest.mark.parametrize("ending", ["\r\n", "\r", " \t\n"])
def test_line_endings_in_prose(ending):
    assert read_caption(f"A café.{ending}At dusk.{ending}") == {"short_description": "A café.\nAt dusk."}


@pytest.mark.parametrize(("count", "wire"), [("2", "2"), (2.0, "2"), (2.5, "2.5"), ("several", '"several"')])
def test_counts(count, wire):
    assert to_wire({"objects": [{"number_of_objects": count}]}).endswith(f":{wire}}}]}}")


def test_a_legacy_encoding_is_named():
    with pytest.raises(FiboError, match=r"not UTF-8.*line 7"):
        decode(PRETTY.encode("cp1252"), "it")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n  "a": 1\n  "b": 2}', "line 3, column 3"),
        ('```json\n{"a": }\n```', "line 2, column 7"),
        ('"short_description": "x"', "{ before this key"),
        ('{"a": "x"} {"b": "y"}', "line 1, column 12"),
        ('{"context": "x", "context": "y"}', '"context" has 2 values'),
        ('[{"a": 1}, {"b": 2}]', "a list of 2"),
        ('```\n{"a": 1}\n```\n```\n{"b": 1}\n```', "2 code blocks"),
        ('{"a": 1e999}', "infinite"),
        ('{"a":' * 30 + "1" + "}" * 30, "nested"),
        ("[" * 100_000, "nested"),
        ("x" * 200_001, "limit is 200,000"),
    ],
    ids=lambda value: value[:24],
)
def test_broken_json_is_never_prose(text, message):
    with pytest.raises(FiboError, match=message):
        read_caption(text)


@pytest.mark.parametrize("text", ["a zebra", '"OPEN" on a neon sign', "42 balloons {festive}", "null"])
def test_prose(text):
    caption, remarks = read_to_generate(f" {text}\n")
    assert caption["short_description"] == text
    assert "expanded" in remarks[0]


@pytest.mark.parametrize("text", ["", " \n", "{}", '{"objects": [{}]}'])
def test_an_empty_caption_is_refused(text):
    with pytest.raises(FiboError, match="empty"):
        read_to_generate(text)


def test_scores():
    assert with_scores({"aesthetics": {"aesthetic_score": "low"}})["aesthetics"] == {
        "preference_score": "very high",
        "aesthetic_score": "low",
    }
    numeric = read_caption('{"pickascore": 0.82, "aesthetic_score": 5.49}')
    assert to_wire(numeric) == '{"aesthetics":{"preference_score":"medium","aesthetic_score":"very low"}}'


def test_negatives():
    negative = default_negative({"style_medium": "PHOTO"})
    assert negative == "{'style_medium':'digital illustration','artistic_style':'non-realistic'}"
    assert default_negative({"style_medium": "oil painting"}) == ""
    assert [encoder_text(text) for text in (negative, "blurry", PRETTY, "{}")] == [negative, "blurry", WIRE, ""]


def test_invented_keys_and_shapes_are_pointed_out():
    assert [note.split()[0] for note in notes(MESSY)] == ["objects[0].type", "mood"]
    assert "Did you mean lighting?" in notes({"lightning": "soft"})[0]
    assert "kept" in notes({"lighting": "soft"})[0]


def test_too_long_names_the_longest_fields():
    wire = to_wire({"context": "x" * 900, "objects": [{"pose": "y" * 2500}]})
    with pytest.raises(FiboError, match=r"3,438 tokens.*objects\[0\]\.pose \(2,502\), context"):
        check_length(wire, len)
    check_length("x" * 3000, len)


@pytest.mark.parametrize("text", [LIGHTHOUSE, POSTER], ids=["lighthouse", "poster"])
def test_a_full_caption_is_complete_by_the_schema(text):
    Caption.model_validate(with_scores(caption := read_caption(text)))
    assert notes(caption) == []
    assert to_wire(caption) == json.dumps(json.loads(text), separators=(",", ":"))


@given(captions, st.booleans())
def test_wire_is_ascii_and_stable(caption, indent):
    wire = to_wire(read_caption(json.dumps(caption, indent=indent or None, ensure_ascii=indent)))
    assert wire.isascii()
    assert json.loads(wire) == tidy(caption)
    assert to_wire(read_caption(wire)) == wire


@given(st.text('{}[]":,\\` \njsonul1e-', max_size=30))
def test_any_text_gives_a_caption_or_a_message(text):
    try:
        assert isinstance(read_caption(text), dict)
    except FiboError as error:
        assert "\n" not in str(error)


def test_command(fibo, tmp_path, monkeypatch):
    (tmp_path / "c.json").write_text(PRETTY, encoding="utf-16")
    expected = to_wire(with_scores(MESSY)) + "\n"
    result = fibo("caption", tmp_path / "c.json")
    assert (result.status, result.out) == (0, expected)
    assert "mood is not a FIBO field" in result.err
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(PRETTY.encode())))
    assert fibo("caption", "-").out == expected
    missing = fibo("caption", tmp_path / "none.json")
    assert (missing.status, missing.out, missing.err.count("\n")) == (2, "", 1)


def test_captions_need_no_torch():
    code = "import sys, fibo_model.cli.caption; sys.exit('torch' in sys.modules)"
    assert subprocess.call([sys.executable, "-I", "-c", code]) == 0

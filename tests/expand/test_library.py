"""Names from the library, style guides and colours, in a writer's request."""

import json

import pytest
from PIL import Image

from fibo_model.caption.colors import NAMES, nearest_name, palette_of, with_color_names
from fibo_model.caption.library import Entry, Library
from fibo_model.cli.writing import open_writer
from fibo_model.errors import FiboError
from fibo_model.expand.answer_schema import answer_schema, fixed_values
from fibo_model.expand.messages import DIALECTS
from fibo_model.expand.operations import write_caption
from fibo_model.expand.request import Request
from support.endpoint import streamed
from support.server import ROOT
from support.writers import EXAMPLE, JUN, MARA

LIBRARY = Library([MARA, JUN, Entry("Dusk", {"aesthetics": {"color_scheme": "plum and amber"}})])
KEEPER, TOWER, _ = EXAMPLE["objects"]
# As a writer paraphrases them, and mixes up their clothes.
WRITTEN = {
    MARA.name: {
        "description": "A young woman with copper curls",
        "clothing": "a denim jacket",
        "shape_and_color": "slim",
    },
    JUN.name: {"description": "Jun, smiling", "clothing": "a green raincoat", "texture": "invented"},
}


def written(endpoint, answer, *request, **more):
    endpoint.script = [streamed(answer)]
    return write_caption(open_writer("mine"), Request(*request, library=LIBRARY, **more)).caption


def test_six_shots_keep_two_characters_exact(endpoint):
    for shot in range(6):
        cast = [MARA, JUN][:: 1 if shot % 2 else -1]
        objects = [KEEPER | WRITTEN[each.name] | {"pose": f"{each.name} {shot}"} for each in cast]
        objects.insert(shot % 3, TOWER)
        caption = written(endpoint, EXAMPLE | {"objects": objects}, "generate", "@Mara meets @jun, @dusk")
        people = [thing for thing in caption["objects"] if thing != TOWER]
        assert [Entry("", {"objects": [thing]}).identity for thing in people] == [each.identity for each in cast]
        assert [thing["pose"] for thing in people] == [f"{each.name} {shot}" for each in cast]
        assert caption["aesthetics"]["color_scheme"] == "plum and amber"
    assert "Mara (a woman of thirty with copper curls) meets Jun (" in endpoint.seen[-1][2]["messages"][-1]["content"]


def test_a_local_model_is_dictated_each_identity():
    request = Request("generate", "@jun and @mara", library=LIBRARY)
    schema = answer_schema(request, DIALECTS["general"], fixed_values(request))
    for item, entry in zip(schema["properties"]["objects"]["prefixItems"], (JUN, MARA), strict=True):
        assert {key: item["properties"][key]["const"] for key in entry.identity} == entry.identity
        assert entry.identity.keys() <= {*item["required"]} and "const" not in item["properties"]["pose"]


def test_a_refine_adds_and_removes_by_name(endpoint):
    added = written(endpoint, EXAMPLE, "refine", "add @mara", caption=EXAMPLE)
    assert added["objects"] == [*EXAMPLE["objects"], MARA.identity]
    assert written(endpoint, EXAMPLE, "refine", "remove @mara", caption=added)["objects"] == EXAMPLE["objects"]


def test_only_a_name_outside_lettering_is_one():
    assert not Request("generate", 'a card for me@mara.com that says "@studio"', library=LIBRARY).entries
    with pytest.raises(FiboError, match="no @studio"):
        Request("generate", "a card for @studio", library=LIBRARY)


def test_a_style_guides_quotes_are_not_lettering(endpoint, fibo):
    signs = [
        {"text": text, "location": "top", "size": "small", "color": "red", "font": "serif"}
        for text in ("Quiet luxury", "OPEN")
    ]
    endpoint.script = [streamed(EXAMPLE | {"text_render": signs})]
    result = fibo(
        "expand", 'a shop with a sign "OPEN"', "--vlm", "mine", "--style-guide", 'Think "quiet luxury", in #0F766E'
    )
    asked = endpoint.seen[-1][2]["messages"][-1]["content"]
    assert json.loads(result.out)["text_render"] == signs[1:]
    assert 'Think "quiet luxury", in teal (#0F766E)' in asked and 'exactly: ["OPEN"]' in asked


def test_released_presets_are_a_library():
    library = Library.read((ROOT / "tests" / "released" / "0.2.0" / "fibo-presets.json").read_text("utf-8"), "")
    assert library.applied({"context": "x"}, "@mine")["lighting"]["conditions"] == "golden hour"


def test_colours_get_their_names():
    assert all(nearest_name(digits) == name for name, (digits, _) in NAMES.items())
    text = "#FF0000, #101c50 and #00ff00 on #F5F5DC, not #12345 or issue#123456"
    named = "red (#FF0000), navy (#101c50) and lime (#00ff00) on ivory (#F5F5DC), not #12345 or issue#123456"
    assert with_color_names(text) == with_color_names(named) == named
    picture = Image.new("RGB", (90, 60), "#E62224")
    picture.paste("#162454", (0, 0, 30, 60))
    assert palette_of(picture) == "red (#E62224), navy (#162454)"

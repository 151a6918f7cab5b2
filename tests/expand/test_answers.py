"""What is done with a model's answer: locks, fillers, copies, and endpoints that refuse."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fibo_model.errors import FiboError
from fibo_model.expand.messages import prompt_text
from fibo_model.expand.operations import write_caption
from fibo_model.expand.quotes import lettering
from fibo_model.expand.request import Request
from support.endpoint import plain, streamed
from support.writers import EXAMPLE

CIRCLE, STAR, SQUARE, RING = (
    {"description": f"A {shape}", "location": place, "relative_size": "medium", "shape_and_color": f"red {shape}"}
    for shape, place in (("circle", "left"), ("star", "right"), ("square", "top"), ("ring", "top"))
)


class Says:
    def __init__(self, caption):
        self.write, self.count = lambda *_: json.dumps(caption), lambda text: len(text) // 4


def refined(before, answer, *locks):
    request = Request("refine", "change it", {"objects": before}, locks=locks)
    return write_caption(Says({"objects": answer}), request).caption.get("objects")


BLUE = {"shape_and_color": "blue square"}
TWIN = CIRCLE | {"location": "bottom", "shape_and_color": "blue circle"}


@pytest.mark.parametrize(
    ("before", "answer", "lock", "expected"),
    [
        ([CIRCLE, STAR], [STAR], "objects[1]", [STAR]),
        ([CIRCLE, STAR], [STAR | {"location": "center"}], "objects[1].location", [STAR]),
        ([CIRCLE, STAR], [CIRCLE], "objects[1].location", [CIRCLE, STAR]),
        ([CIRCLE, SQUARE], [SQUARE | BLUE, RING], "objects[1].shape_and_color", [SQUARE, RING]),
        ([SQUARE], [RING, SQUARE | BLUE], "objects[0].shape_and_color", [RING, SQUARE]),
        ([CIRCLE, SQUARE], [CIRCLE, RING], "objects[1].shape_and_color", [CIRCLE, SQUARE, RING]),
        ([SQUARE], [RING | {"location": "left"}], "objects[0].location", [RING]),
        ([CIRCLE, SQUARE], [CIRCLE, RING], "objects[1]", [CIRCLE, SQUARE]),
        ([CIRCLE, TWIN], [TWIN], "objects[0]", [CIRCLE, TWIN]),
        ([CIRCLE, TWIN], [TWIN | {"pose": "rolling"}], "objects[1].pose", [TWIN]),
    ],
)
def test_a_lock_follows_its_object(before, answer, lock, expected):
    assert refined(before, answer, lock) == expected


@given(st.permutations([CIRCLE, STAR, SQUARE, RING]), st.integers(0, 4), st.sets(st.integers(0, 2), min_size=1))
def test_locked_objects_survive_any_shuffle_exactly_once(shuffled, count, locked):
    before = [CIRCLE, STAR, SQUARE]
    answer = [item | {"relative_size": "huge"} for item in shuffled[:count]]
    result = refined(before, answer, *(f"objects[{index}].shape_and_color" for index in locked))
    shapes = [item["shape_and_color"] for item in result]
    assert sorted(shapes) == sorted({item["shape_and_color"] for item in (*answer, *(before[i] for i in locked))})
    assert all(item["description"][2:] in item["shape_and_color"] for item in result)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("None of its windows are lit.", True),
        ("None, except a red scarf.", True),
        ("No clothing above the waist", True),
        ("None.", False),
        ("N/A (inanimate)", False),
        ("None, as it is a door.", False),
    ],
)
def test_only_a_text_that_says_nothing_is_a_filler(text, kept):
    [written] = refined([CIRCLE], [CIRCLE | {"appearance_details": text}])
    assert ("appearance_details" in written) == kept


@pytest.mark.parametrize(
    "instruction",
    [
        'replace "circle" with a star, and add a sign saying "ZOO OPEN"',
        'add a sign saying "ZOO OPEN" and replace "circle" with a "star"',
        'remove the "circle" and write "ZOO OPEN"',
    ],
)
def test_a_quoted_thing_does_not_hide_the_lettering(instruction):
    assert lettering(instruction, {"objects": [CIRCLE]}) == ["ZOO OPEN"]


IDEA, BEEKEEPER = prompt_text("example").split("\n", 1)
BEEKEEPER = json.loads(BEEKEEPER)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (BEEKEEPER, "example in its prompt into short_description"),
        (EXAMPLE | {"objects": BEEKEEPER["objects"][1:2]}, r"example in its prompt into objects\[0\]"),
        (EXAMPLE | {"context": BEEKEEPER["context"]}, "example in its prompt into context"),
        (EXAMPLE | {"context": "What the image would be used for."}, "instructions into context"),
        (EXAMPLE | {"short_description": "The whole image in three or four sentences"}, "instructions into short"),
    ],
)
def test_a_copy_of_the_prompt_is_no_caption(answer, message):
    with pytest.raises(FiboError, match=message):
        write_caption(Says(answer), Request("generate", "a fox"))


def test_a_camera_worded_as_in_the_example_is_no_copy():
    camera = {"focus": "Sharp focus on her face and the lantern.", "lens_focal_length": "85mm portrait lens."}
    answer = EXAMPLE | {"photographic_characteristics": camera}
    assert (
        write_caption(Says(answer), Request("generate", "a keeper")).caption["photographic_characteristics"] == camera
    )


def test_the_users_own_words_are_no_copy():
    for request in (Request("generate", IDEA), Request("refine", "at dusk", BEEKEEPER)):
        assert write_caption(Says(BEEKEEPER), request).caption["objects"] == BEEKEEPER["objects"]


def test_a_refused_picture_is_listed_and_the_folder_goes_on(fibo, endpoint, tmp_path):
    for name in "abcd":
        Image.new("RGB", (64, 64)).save(tmp_path / f"{name}.png")
    (tmp_path / "d.json").write_text('{"url": "x", "status": "success"}')
    good, refusal = streamed(EXAMPLE), streamed("", "content_filter")
    for script in ([refusal, good, plain(500, "bad image"), good], [refusal, plain(400, {"error": "too large"})]):
        endpoint.script = script
        result = fibo("inspire", tmp_path, "--vlm", "mine")
        assert result.status == 0 and "a.png: The endpoint mine refused" in result.out and "c.png: " in result.out
    assert "Already there: 2" in result.out
    assert sorted(path.name for path in tmp_path.glob("*.json")) == ["b.json", "d.json", "d.png.json"]
    endpoint.script = [plain(401, "")]
    assert "Stopped at a.png" in fibo("inspire", tmp_path, "--vlm", "mine").err


def test_a_service_that_refuses_the_schema_is_asked_more_loosely(fibo, endpoint, tmp_path):
    for name in "ab":
        Image.new("RGB", (64, 64)).save(tmp_path / f"{name}.png")
    vague = plain(400, {"error": {"message": "Request contains an invalid argument."}})
    endpoint.script = [vague, vague, streamed(EXAMPLE), streamed({"short_description": "a fox"})]
    result = fibo("inspire", tmp_path, "--vlm", "mine")
    assert "Captions written: 1" in result.out and "without a proper" in result.out
    strict, unbounded, loose, remembered = (body for *_, body in endpoint.seen)
    assert "maxLength" in str(strict) and unbounded["response_format"]["type"] == "json_schema"
    assert not any(bound in str(unbounded) for bound in ("maxLength", "minLength", "minItems", "maxItems", "minimum"))
    assert loose["response_format"] == remembered["response_format"] == {"type": "json_object"}
    assert '"shape_and_color":{' in loose["messages"][-1]["content"][-1]["text"]


def test_max_tokens_gives_way_to_a_small_context(fibo, endpoint):
    overflow = plain(
        400, {"message": "This model's maximum context length is 8000 tokens. However, you requested 9500."}
    )
    endpoint.script = [overflow, streamed(EXAMPLE)]
    assert fibo("expand", "a fox", "--vlm", "mine").status == 0
    assert ["max_tokens" in body for *_, body in endpoint.seen] == [True, False]
    endpoint.script = [overflow]
    assert "Give the server a larger context" in fibo("expand", "a fox", "--vlm", "mine").err

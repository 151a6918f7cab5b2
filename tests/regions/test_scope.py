"""What a change concerns, and captions for windows. Neither needs a model."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fibo_model.caption import tidy, to_wire
from fibo_model.caption.boxes import Box, assigned, box_from_phrases, read_aspect, restated, with_boxes_stated
from fibo_model.caption.paths import set_attribute
from fibo_model.caption.windows import window_caption
from fibo_model.errors import FiboError
from fibo_model.regions.scope import Scope
from support.captions import captions
from support.writers import EXAMPLE

FRAME = Box(0, 0, 900, 600)
TEAPOT = {"description": "A red teapot. It steams.", "location": "left foreground", "relationship": "beside the cup"}
CUP = {"description": "Three cups", "location": "right", "number_of_objects": 3}
TABLE = {
    "short_description": "A red teapot and three cups.",
    "objects": [TEAPOT, CUP],
    "background_setting": "a kitchen",
    "lighting": {"conditions": "daylight"},
    "aesthetics": {"color_scheme": "red and white", "composition": "the teapot leads to the cups"},
    "photographic_characteristics": {"focus": "on the teapot", "camera_angle": "eye level"},
    "text_render": [{"text": "TEA", "location": "top-center"}],
}
BOXES = {
    ("objects", 0): Box(50, 300, 200, 200),
    ("objects", 1): Box(500, 350, 300, 150),
    ("text_render", 0): Box(300, 20, 300, 80),
}


def scope(*settings):
    after = TABLE
    for path, value in settings:
        after = set_attribute(after, path, value)
    return Scope.of(TABLE, after)


def test_light_camera_and_style_concern_everything_unless_they_only_follow_an_object():
    vase, focus = ("objects[0].description", "A blue vase."), ("photographic_characteristics.focus", "on the vase")
    colours = "aesthetics.color_scheme", "pastel"
    assert not scope(vase, focus, colours).look
    assert [len(scope(*each).look) for each in ([focus], [colours], [vase, ("lighting.conditions", "night")])] == [
        1,
        1,
        1,
    ]


def test_order_and_scores_are_no_change_and_a_new_idea_is_another_picture():
    assert Scope.of(TABLE, TABLE | {"objects": [CUP, TEAPOT]}).is_empty
    assert scope(("aesthetics.aesthetic_score", "low")).is_empty
    assert Scope.of(TABLE, EXAMPLE).is_another_picture
    assert not scope(("short_description", "Tea."), ("background_setting", "a garden")).is_another_picture


def test_locks_hold_unchanged_objects():
    change = scope(("objects[0].description", "A vase"), ("objects[1].relationship", "beside the vase"))
    assert [pair.old for pair in change.locked(["objects[0].location", "objects[1].location", "lighting"])] == [1]
    with pytest.raises(FiboError, match=r"objects\[0\] is locked"):
        change.locked(["objects[0]"])


def test_a_window_drops_what_is_outside_and_restates_the_rest():
    left = window_caption(TABLE, BOXES, FRAME, Box(0, 150, 450, 450))
    phrases = {"location": "center foreground", "relative_size": "very large"}
    assert left["objects"] == [{"description": TEAPOT["description"]} | phrases]
    assert left["short_description"] == "A red teapot." and left["lighting"] == TABLE["lighting"]
    assert "cup" not in to_wire(left).lower() and "TEA" not in to_wire(left)

    cut = window_caption(TABLE, BOXES, FRAME, Box(400, 0, 250, 600))
    assert "text_render" not in cut and "number_of_objects" not in cut["objects"][0]
    assert "Only part of it" in cut["objects"][0]["relationship"] and "teapot" not in to_wire(cut)

    wider = window_caption(TABLE, BOXES, FRAME, Box(-900, 0, 1800, 600))
    assert wider["short_description"] == TABLE["short_description"]
    assert [thing["location"] for thing in wider["objects"]] == ["bottom-center foreground", "bottom-right"]


boxes = st.builds(Box, st.integers(-50, 850), st.integers(-50, 550), st.integers(60, 500), st.integers(60, 500))


@given(captions, boxes)
def test_any_caption_has_a_window_with_no_more_items(caption, window):
    for name, items in window_caption(caption, {}, FRAME, window).items():
        if name in ("objects", "text_render") and isinstance(items, list):
            assert len(items) <= len(tidy(caption)[name])


@given(boxes)
def test_a_boxs_phrases_lead_back_to_it_and_hold_no_number(box):
    stated = with_boxes_stated(TABLE, {("objects", 1): box}, FRAME)
    again = box_from_phrases("objects", stated["objects"][1], FRAME)
    assert restated("objects", CUP, again, FRAME) == restated("objects", CUP, box, FRAME)
    assert stated["objects"][0] == TEAPOT and sum(map(str.isdigit, to_wire(stated))) == 1
    assert with_boxes_stated(stated, {("objects", 1): box}, FRAME) == stated


def test_a_detectors_boxes_go_to_their_items():
    left, right = BOXES["objects", 0], BOXES["objects", 1]
    assert assigned(TABLE, [("", right), ("", left)], FRAME) == [("objects", 1), ("objects", 0)]
    assert assigned(TABLE, [("teapot", right), ("text_render[0]", left)], FRAME) == [("objects", 0), ("text_render", 0)]


def test_aspect_ratios():
    assert {read_aspect(text) for text in ("3:2", " 3 x 2 ", "1.5", "1500×1000")} == {1.5}
    for text in ("wide", "16:0", "-1", ""):
        with pytest.raises(FiboError, match="aspect ratio"):
            read_aspect(text)

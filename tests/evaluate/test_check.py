"""Check."""

import json

import pytest
from PIL import Image

from fibo_model.caption import to_wire
from fibo_model.cli.writing import open_writer
from fibo_model.demo.scenes import COLORS, SHAPES, draw
from fibo_model.demo.wording import describe
from fibo_model.evaluate.check import Sight, check, compare
from fibo_model.files.png import save_png
from support.changes import shows
from support.judging import FAULTS, planted, truthful


def test_a_truthful_judge_finds_every_planted_fault_and_no_other(endpoint):
    endpoint.script, writer = [truthful], open_writer("mine")
    for scene, drawn, fault in planted(100):
        failed = check(writer, draw(drawn), describe(scene)).failed
        assert [path.startswith("objects[0]") and path.endswith(FAULTS[fault]) for path in failed] == [True] * bool(
            fault
        )
    [question] = {body["messages"][-1]["content"][1]["text"] for *_, body in endpoint.seen}
    assert not any(word in question.split() for word in (*COLORS, *SHAPES))


CAPTION = {
    "objects": [
        {
            "description": "Three ripe cherries beside a teapot.",
            "number_of_objects": 3,
            "shape_and_color": "Round, crimson",
        },
        {"description": "An elderly keeper in a coat", "location": "left foreground", "shape_and_color": "#1038C0"},
    ],
    "text_render": [{"text": "Fresh daily"}],
}
CHERRIES = {"name": "Cherry", "color": "red", "count": 3}
KEEPER = {"name": "old man", "also_called": "lighthouse keeper", "color": "blue", "place": "bottom-left"}


@pytest.mark.parametrize(
    ("things", "texts", "failed"),
    [
        ([KEEPER, CHERRIES, {"name": "table"}], ["FRESH", "DAILY", "2"], []),
        ([KEEPER, CHERRIES | {"count": 2}, CHERRIES | {"count": 1}], ["Fresh daily"], []),
        ([KEEPER, CHERRIES | {"count": 4}], ["Fresh dialy"], ["objects[0].number_of_objects", "text_render[0].text"]),
        (
            [KEEPER | {"place": "center"}, {"name": "teapot"}],
            ["Fresh dailyy"],
            ["objects[0]", "objects[1].location", "text_render[0].text"],
        ),
    ],
)
def test_comparing(things, texts, failed):
    checked = compare(CAPTION, Sight(things=things, texts=texts))
    assert checked.failed == failed and (checked.seen_caption == CAPTION) == (not failed)


def test_what_was_seen_lets_redraw_mend_the_picture(fibo, endpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    endpoint.script = [truthful]
    for scene, drawn, _ in planted(6)[1::2]:
        save_png(draw(drawn), tmp_path / "a.png", to_wire(describe(scene)))
        assert "FAILED" in fibo("check", "a.png", "--vlm", "mine").out
        seen = fibo("check", "a.png", "--vlm", "mine", "--seen").out
        fibo("redraw", "a.png", json.dumps(describe(scene)), "--before", seen, "--model", "demo", "--out", "b.png")
        assert shows(Image.open("b.png"), scene) and "FAILED" not in fibo("check", "b.png", "--vlm", "mine").out


def test_a_local_model_is_held_to_the_form_of_the_answer(vlm_folder):
    scene, _, _ = planted(1)[0]
    assert check(open_writer(str(vlm_folder)), draw(scene), describe(scene)).failed

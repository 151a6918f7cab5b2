"""`fibo evaluate`. The rows are in the form of GenEval's and PRISM-Bench's files."""

import json
from pathlib import Path

import pytest

from fibo_model.evaluate.benchmarks import is_shown, read_prompts
from fibo_model.evaluate.check import Sight
from support.endpoint import streamed
from support.judging import truthful

STAR, RING = {"class": "star", "count": 1}, {"class": "ring", "count": 1}
ROWS = [
    {"tag": "single_object", "include": [STAR], "prompt": "a yellow star"},
    {"tag": "colors", "include": [RING | {"color": "red"}], "prompt": "a red ring, by @someone"},
    {"tag": "counting", "include": [STAR | {"count": 2}], "exclude": [STAR | {"count": 3}], "prompt": "one blue star"},
    {"tag": "position", "include": [STAR, RING | {"position": ["below", 0]}], "prompt": "a ring below a star"},
]


@pytest.fixture(autouse=True)
def prompts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("geneval.jsonl").write_text("".join(f"{json.dumps(row)}\r\n" for row in ROWS), "utf-8-sig")


def test_geneval_is_drawn_in_its_scorers_layout_and_resumes(fibo, endpoint):
    endpoint.script = [truthful]
    command = (
        "evaluate",
        "geneval.jsonl",
        "--model",
        "demo",
        "--vlm",
        "demo",
        "--judge",
        "mine",
        "--out",
        "out",
        "--steps",
        4,
    )
    result = fibo(*command, "--samples", 2)
    for number, row in enumerate(ROWS):
        assert json.loads(Path(f"out/{number:05}/metadata.jsonl").read_text()) == row
        first, second = sorted(Path(f"out/{number:05}/samples").iterdir())
        assert (first.name, second.name) == ("0000.png", "0001.png") and first.read_bytes() != second.read_bytes()
    for line in ("not the benchmark's official", "single_object: 1.00 (2 of 2)", "colors: 1.00", "counting: 0.00"):
        assert line in result.out and line in Path("out/our-scores.txt").read_text()
    asked, again = len(endpoint.seen), fibo(*command, "--samples", 2)
    assert "Drew 0;" in again.err and again.out == result.out and len(endpoint.seen) == asked


def test_prisms_tracks(fibo, endpoint):
    Path("en").mkdir()
    for track in ("style", "text_rendering"):
        Path(f"en/{track}.jsonl").write_text("\n".join(json.dumps({"prompt": f"a cat, {n}"}) for n in range(3)))
    endpoint.script = [streamed("I won't.")]
    result = fibo("evaluate", "en", "--model", "demo", "--vlm", "mine", "--out", "out", "--size", 32, "--limit", 2)
    assert sorted(each.as_posix() for each in Path("out").rglob("*.png")) == [
        f"out/{track}/{number}.png" for track in ("style", "text_rendering") for number in (0, 1)
    ]
    assert "drawn from its prompt alone" in result.err
    Path("en/style.jsonl").write_text('{"prompt": "a"}\n{"text": "b"}')
    assert "style.jsonl line 2 is not a prompt" in fibo("evaluate", "en", "--model", "demo", "--out", "out").err


@pytest.mark.parametrize(
    ("row", "things", "passes"),
    [
        (0, [("star", "red", "top-left")] * 2, True),
        (1, [("ring", "blue", "center")], False),
        (2, [("stars", "red", "top-left")] * 2, True),
        (2, [("star", "red", "top-left")] * 3, False),
        (3, [("ring", "red", "center"), ("star", "red", "top-right")], True),
        (3, [("ring", "red", "top-left"), ("star", "red", "top-right")], False),
        (3, [("ring", "red", "center")], False),
    ],
)
def test_our_score_follows_what_the_prompt_asks(row, things, passes):
    sight = Sight(things=[dict(zip(("name", "color", "place"), thing)) for thing in things])
    assert is_shown(read_prompts(Path("geneval.jsonl"))[row], {}, sight) is passes


@pytest.mark.parametrize(
    ("relation", "place"),
    [("above", "top-center"), ("below", "bottom-center"), ("left of", "center-left"), ("right of", "center-right")],
)
def test_a_relation_holds_on_its_own_side_alone(relation, place):
    row = ROWS[3] | {"include": [STAR, RING | {"position": [relation, 0]}]}
    Path("geneval.jsonl").write_text(json.dumps(row))
    (prompt,) = read_prompts(Path("geneval.jsonl"))
    for seen in ("top-center", "bottom-center", "center-left", "center-right", "center"):
        things = [{"name": "star", "color": "red", "place": "center"}, {"name": "ring", "color": "red", "place": seen}]
        assert is_shown(prompt, {}, Sight(things=things)) is (seen == place)

"""Reviewing a dataset. A caption is saved where it came from, and nothing else changes."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from fibo_model.caption import read_caption, tidy
from fibo_model.demo.scenes import draw
from fibo_model.errors import FiboError
from fibo_model.training.config import DatasetSettings
from fibo_model.training.review import Review
from support.data import scenes

NEW = {"short_description": 'A "new", café; one', "lighting": {"direction": "left"}}
LAYOUTS = {
    "sidecar": {"a.json": b'{"short_description": "old"}', "b.txt": b"other"},
    "text file": {"a.txt": "old\r\n".encode("utf-16"), "b.txt": b"other"},
    "record": {"a.json": b'{"url": "x", "width": 3, "caption": "old"}', "b.txt": b"other"},
    "Excel": {
        "metadata.csv": 'sep=;\r\nFile;Text;note\r\na.png;"old";"two\r\nlines"\r\nb.png;"other";\r\n'.encode(
            "utf-8-sig"
        )
    },
    "Unicode text": {"metadata.csv": "caption\tfile_name\nother\tb.png\nold\ta.png".encode("utf-16")},
    "empty cell": {"metadata.csv": b"file_name,caption\na.png,\nb.png,other\n", "a.txt": b"old"},
    "lines": {"metadata.jsonl": b'{"file_name":"b.png","text":"other"}\n\n{"file_name":"a.png","text":"old","n":1}\n'},
}


def fill(folder, files):
    folder.mkdir(exist_ok=True)
    for name, scene in zip("ab", scenes(2, "review")):
        draw(scene).save(folder / f"{name}.png")
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def row_of(folder, name):
    return next(row for row in Review(folder).rows.values() if row.image.name == name)


def save(folder, name, caption):
    row = row_of(folder, name)
    Review(folder).save(row.where, name, row.caption, caption)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_caption_goes_back_where_it_came_from(tmp_path, layout):
    fill(tmp_path, files := LAYOUTS[layout])
    for caption in (NEW | {"context": "first"}, NEW):
        earlier = Review(tmp_path).caption(row_of(tmp_path, "a.png").where)["caption"]
        save(tmp_path, "a.png", caption)
        shown = Review(tmp_path).caption(row_of(tmp_path, "a.png").where)
        assert shown["caption"] == caption and read_caption(shown["earlier"]) == earlier
    assert row_of(tmp_path, "b.png").caption == "other"
    changed = {
        file.name
        for file in tmp_path.glob("[!.]*")
        if file.suffix != ".png" and file.read_bytes() != files.get(file.name)
    }
    assert changed == {{"record": "a.png.json", "empty cell": "a.txt"}.get(layout, next(iter(files)))}
    if layout == "Excel":
        content = (tmp_path / "metadata.csv").read_bytes()
        assert content.startswith(b"\xef\xbb\xbfsep=;\r\n") and content.endswith(b'lines"\r\nb.png;"other";\r\n')


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["Excel", "lines", "text file"]), st.text('ab ,;"\n\t=\\é{', min_size=1).filter(lambda t: t.strip())
)
def test_any_text_comes_back(tmp_path, layout, text):
    folder = fill(tmp_path / layout, LAYOUTS[layout])
    save(folder, "a.png", caption := tidy({"short_description": text}))
    assert tidy(read_caption(row_of(folder, "a.png").caption)) == caption and row_of(folder, "b.png").caption == "other"


def test_what_is_refused(tmp_path):
    folder = fill(tmp_path / "set", {"a.txt": b"old"})
    (outside := tmp_path / "outside.txt").write_text("theirs")
    (folder / "b.txt").symlink_to(outside)
    with pytest.raises(FiboError, match="changed elsewhere"):
        Review(folder).save("a.png", "a.png", "older", NEW)
    with pytest.raises(FiboError, match="would be empty"):
        save(folder, "a.png", {})
    with pytest.raises(FiboError, match="linked from outside"):
        Review(folder).change_all(["a.png", "b.png"], "context", "", "x")
    with pytest.raises(FiboError, match="no picture"):
        Review(folder).save("../outside.txt", "../outside.txt", "theirs", NEW)
    assert (outside.read_text(), (folder / "a.txt").read_text()) == ("theirs", "old") and not any(folder.glob(".*"))


def test_changes_across_the_set(tmp_path):
    caption = {"short_description": "A star. It stares.", "objects": [{"description": "Star"}]}
    fill(tmp_path, {"a.json": json.dumps(caption).encode(), "b.txt": b"a star"})
    both = ["a.png", "b.png"]
    assert Review(tmp_path).change_all(both, "", "star", r"\1 moon")["changed"] == 2
    assert (tmp_path / "b.txt").read_text() == r"a \1 moon"
    assert Review(tmp_path).change_all(both, "objects", "moon", "sun")["changed"] == 1
    outcome = Review(tmp_path).change_all(both, "objects[1].description", "", "A hat")
    assert outcome["changed"] == 1 and outcome["skipped"][0].startswith("b.png")
    assert json.loads((tmp_path / "a.json").read_text()) == {
        "short_description": r"A \1 moon. It stares.",
        "objects": [{"description": r"\1 sun"}, {"description": "A hat"}],
    }
    with pytest.raises(FiboError, match=r"Did you mean lighting\.direction"):
        Review(tmp_path).change_all(both, "lighting.directon", "", "x")


def test_problems(tmp_path):
    fill(
        tmp_path,
        {"a.json": json.dumps(NEW).encode(), "b.json": b'{"short_description": "cut', "c.txt": b"words", "e.png": b"x"},
    )
    Image.open(tmp_path / "a.png").resize((100, 100)).save(tmp_path / "c.jpg")
    Image.effect_noise((900, 300), 50).save(tmp_path / "d.png")
    items = {Path(item["name"]).stem: item for item in Review(tmp_path).overview(DatasetSettings(trigger="t"), 256)}
    assert {name: {*item["problems"]} for name, item in items.items()} == {
        "a": {"near-duplicate"},
        "b": {"bad"},
        "c": {"near-duplicate", "too small", "plain text"},
        "d": {"no caption", "cropped"},
        "e": {"no caption", "bad"},
    }
    assert items["d"]["crop"] == pytest.approx((2 / 3, 1), abs=0.03)

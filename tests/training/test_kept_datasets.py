"""Datasets as people keep them: every file is read rightly, or accounted for."""

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fibo_model.data.folder import Folder
from fibo_model.errors import FiboError
from fibo_model.files import images
from fibo_model.training.config import DatasetSettings
from fibo_model.training.dataset import read_dataset


def fill(folder, files):
    """None stands for a picture."""
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Image.new("RGB", (32, 32), "red").save(path)
        else:
            path.write_text(text, encoding="utf-8")
    return folder


def read(folder, **settings):
    dataset = read_dataset(folder, DatasetSettings(**settings))
    return [json.loads(example.caption).get("short_description") for example in dataset.examples], dataset


@pytest.mark.parametrize(
    ("caption", "trigger", "expected"),
    [
        ("a woman between two desks", "sks", "sks, a woman between two desks"),
        ("SKS's hat", "sks", "SKS's hat"),
        ("[trigger] at a desk", "sks", "sks at a desk"),
        ("a photo of [Trigger]", r"a\1 (b)", r"a photo of a\1 (b)"),
        ("in <ink> style", "<ink>", "in <ink> style"),
    ],
)
def test_the_trigger(tmp_path, caption, trigger, expected):
    assert read(fill(tmp_path, {"0.png": None, "0.txt": caption}), trigger=trigger)[0] == [expected]


def test_a_placeholder_in_any_field_needs_a_trigger(tmp_path):
    fill(tmp_path, {"0.png": None, "0.json": '{"objects": [{"description": "[trigger], a dog"}]}'})
    assert '"description":"sks, a dog"' in read(tmp_path, trigger="sks")[1].examples[0].caption
    assert "no trigger is set" in read(tmp_path)[1].bad_rows[0]


def test_broken_constants_are_named(tmp_path):
    with pytest.raises(FiboError, match=r"^constants: This is not valid JSON"):
        read(tmp_path, constants='{"context": ')


def test_formats_that_need_a_plugin(tmp_path, monkeypatch):
    formats = images._formats()
    fill(tmp_path, {"0.heic": None, "0.txt": "red", "1.jxl": "not decodable", "1.txt": "x"})
    dataset = read(tmp_path)[1]
    assert dataset.examples[0].picture.image(32).getpixel((9, 9)) == pytest.approx((255, 0, 0), abs=6)
    assert "1.jxl. Install or update pillow-jxl-plugin" in dataset.bad_rows[0]
    monkeypatch.setattr(images, "_formats", lambda: [each for each in formats if each != "HEIF"])
    assert "0.heic. Install or update pillow-heif" in read(tmp_path)[1].bad_rows[0]


def test_links_are_followed_once_and_every_file_is_accounted_for(tmp_path):
    data = fill(
        tmp_path / "data", dict.fromkeys(["clip.mp4", "raw.cr2", "lost.txt", "a/0.txt"], "near") | {"a/0.png": None}
    )
    (data / "b").symlink_to(fill(tmp_path / "elsewhere", {"1.png": None, "1.txt": "far"}))
    for name, target in {"b/loop": data, "again": data / "a", "gone.png": tmp_path / "nothing"}.items():
        (data / name).symlink_to(target)
    captions, dataset = read(data)
    assert captions == ["near", "far"]
    assert all(
        name in dataset.report() for name in ("clip.mp4", "raw.cr2", "lost.txt", "b/loop/", "again/", "gone.png")
    )


RECORD = {"url": "https://example.com/0.jpg", "status": "success", "aesthetic_score": 6.2}


@pytest.mark.parametrize(
    ("files", "expected", "remark"),
    [
        ({"0.json": json.dumps(RECORD), "0.txt": "real"}, ["real"], "not used (1): 0.json"),
        ({"0.json": json.dumps(RECORD | {"caption": "real"})}, ["real"], ""),
        ({"0.json": json.dumps(RECORD)}, [], "It has no caption"),
        ({"0.json": "", "0.caption": "real"}, ["real"], ""),
        ({"0.txt": "real", "0.caption": "other"}, ["real"], "ignored (1): 0.caption"),
        ({"metadata.csv": "file_name,text\n0.png,real", "0.txt": "other"}, ["real"], "0.txt (for metadata.csv line 2)"),
        ({"metadata.csv": "file_name,text\n0.png,nan", "0.txt": "real"}, ["real"], ""),
        ({"metadata.jsonl": '{"file_name": "0.png", "text": NaN}'}, [], "It has no caption"),
        ({"metadata.jsonl": '{"file_name": "0.png", "text": "real", "rejected": NaN}'}, ["real"], ""),
        (
            {"0.txt": "top", "train/0.png": None, "train/metadata.csv": "file_name,text\n0.png,real"},
            ["real", "top"],
            "",
        ),
    ],
)
def test_where_the_caption_is(tmp_path, files, expected, remark):
    captions, dataset = read(fill(tmp_path, {"0.png": None} | files))
    assert captions == expected and remark in dataset.report()
    assert bool(dataset.bad_rows) == (not expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ['"OPEN" sign on a door', 'a 12" pizza', '"A" and "B"'],
            ['"OPEN" sign on a door', 'a 12" pizza', '"A" and "B"'],
        ),
        (['"one, two" ', '"two\nlines"', '"say ""hi"""'], ["one, two", "two\nlines", 'say "hi"']),
        (['"left open', "second", "third"], [None, "second", "third"]),
        (['"left open', '"second, quoted"', "third"], [None, "second, quoted", "third"]),
        (['"left open', "second", 'a pizza of 12"'], [None, "second", 'a pizza of 12"']),
    ],
)
def test_quotes_in_a_typed_csv(tmp_path, cells, expected):
    table = "file_name,caption\n" + "".join(f"{index}.png,{cell}\n" for index, cell in enumerate(cells))
    captions, dataset = read(fill(tmp_path, {f"{index}.png": None for index in range(3)} | {"metadata.csv": table}))
    assert captions == [*filter(None, expected)]
    assert ["line 2: A double quote is not closed" in row for row in dataset.bad_rows] == [True] * expected.count(None)


@given(st.lists(st.text('ab",;\n ', max_size=8).map(lambda text: f"x{text}x"), min_size=1, max_size=3))
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, captions):
    csv.writer(table := io.StringIO(), lineterminator="\n").writerows(
        [("file_name", "caption"), *(("0.png", c) for c in captions)]
    )
    folder = fill(tmp_path_factory.mktemp("csv"), {"0.png": "", "metadata.csv": table.getvalue()})
    assert [row.caption for row in Folder(folder).rows()] == captions


@pytest.mark.parametrize(
    ("value", "kind"), [(0.5, np.float32), (128, np.float32), (128, np.int32), (128 * 257, np.int32)]
)
def test_grey_of_any_depth(tmp_path, value, kind):
    Image.fromarray(np.full((8, 8), value, kind)).save(tmp_path / "0.tif")
    assert images.read_image(tmp_path / "0.tif").getpixel((0, 0)) == (128, 128, 128)


def test_a_float_image_without_a_white_is_a_bad_row(tmp_path):
    Image.fromarray(np.full((8, 8), 7.5, np.float32)).save(fill(tmp_path, {"0.txt": "x"}) / "0.tif")
    assert "values up to 7.5" in read(tmp_path)[1].bad_rows[0]


def test_an_earlier_runs_pictures_are_no_training_data(fibo, tmp_path):
    data = fill(tmp_path / "data", {"0.png": None, "0.txt": "red"})
    (config := tmp_path / "c.toml").write_text('trigger = "sks"\nsample_every = 1\nsteps = 1\nsize = 32')
    for name in ("first", "second"):
        result = fibo("train", "--model", "demo", "--data", data, "--out", data / name, "--config", config)
        assert result.status == 0 and "Usable: 1\n" in result.err
    assert "first/ (the output of another run)" in result.err


def test_an_empty_folder_gets_advice(tmp_path):
    dataset = read(tmp_path)[1]
    assert "Put images in the folder" in dataset.report()
    with pytest.raises(FiboError, match="Put images in the folder"):
        dataset.require_usable()

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fibo_model.data.pictures import Picture
from fibo_model.errors import FiboError
from fibo_model.files.images import read_image
from fibo_model.training.config import DatasetSettings, TrainConfig
from fibo_model.training.dataset import read_dataset

CAPTIONS = {"a.png": {"short_description": 'Café, "one"; two'}, "sub/B é.jpg": {"context": "two\nlines"}}
WIRES = [json.dumps(caption, separators=(",", ":")) for caption in CAPTIONS.values()]


@pytest.fixture
def data(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in CAPTIONS:
        Image.new("RGB", (64, 48), "red").save(tmp_path / name)
    (tmp_path / "._a.png").write_bytes(b"macOS")
    return tmp_path


def read(folder, **settings):
    return read_dataset(folder, DatasetSettings(**settings))


def table(header=("file_name", "caption"), rename=str, **dialect):
    text = io.StringIO()
    rows = [[rename(name), json.dumps(caption, indent=1, ensure_ascii=False)] for name, caption in CAPTIONS.items()]
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        table().encode(),
        table().encode("utf-8-sig"),
        table(delimiter="\t").encode("utf-16"),
        ("sep=;\r\n" + table(delimiter=";")).encode(),
        ("My set,\n,\n" + table(quoting=csv.QUOTE_ALL) + ",\n\n").encode(),
        table(header=(" File Name ", "Caption", "")).encode(),
        table(rename=lambda name: ".\\" + name.replace("/", "\\").upper()).encode(),
        table(lineterminator="\r").encode(),
    ],
    ids=["plain", "bom", "unicode text", "semicolons", "title", "headers", "windows names", "old mac"],
)
def test_csv_as_spreadsheets_save_it(data, content):
    (data / "metadata.csv").write_bytes(content)
    dataset = read(data)
    assert ([e.caption for e in dataset.examples], dataset.bad_rows, dataset.remarks) == (WIRES, [], [])


def test_jsonl_and_sidecars(data):
    (data / "a.json").write_text(WIRES[0])
    (data / "sub" / "B é.jpg.txt").write_text("a red card\n")
    assert [e.caption for e in read(data).examples] == [WIRES[0], '{"short_description":"a red card"}']
    records = [{"file_name": "a.png", "caption": CAPTIONS["a.png"]}, {"file_name": "sub/B é.jpg", "text": WIRES[1]}]
    (data / "metadata.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    assert [e.caption for e in read(data).examples] == WIRES


def test_one_report_lists_every_bad_row(data):
    (data / "cut.png").write_bytes((data / "a.png").read_bytes()[:60])
    rows = ["a.png,fine", "gone.png,x", "cut.png,x", 'a.png,"{""a"": }"', "a.png,", "../a.png,x", "a.png,one,two", ",x"]
    (data / "metadata.csv").write_text("\n".join(["file_name,caption", *rows]))
    dataset = read(data)
    causes = [
        "not in the folder",
        "damaged",
        "column 7",
        "no caption",
        "not in the folder",
        "more cells",
        "no file_name",
    ]
    for line, (row, cause) in enumerate(zip(dataset.bad_rows, causes, strict=True), 3):
        assert row.startswith(f"metadata.csv line {line}:") and cause in row and row in dataset.report()
    assert "no usable row names (1): sub/B é.jpg" in dataset.report()
    with pytest.raises(FiboError, match="Bad rows in the dataset: 7"):
        dataset.require_usable()
    read(data, skip_bad_rows=True).require_usable()
    assert (255, 0, 0) in [color for _, color in dataset.contact_sheet().getcolors(10**6)]


def test_trigger_and_constants(data):
    (data / "a.json").write_text('{"short_description": "A ZXQ bear", "lighting": {"direction": "left"}}')
    examples = read(data, trigger="zxq", constants='{"lighting": {"conditions": "dusk"}}').examples
    assert [json.loads(example.caption) for example in examples] == [
        {"short_description": "A ZXQ bear", "lighting": {"conditions": "dusk", "direction": "left"}},
        {"short_description": "zxq", "lighting": {"conditions": "dusk"}},
    ]


@pytest.mark.parametrize(
    ("image", "name", "expected"),
    [
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "x.png", (255, 255, 255)),
        (Image.new("LA", (8, 8), (0, 128)), "x.png", (127, 127, 127)),
        (Image.new("L", (8, 8), 90), "x.jpg", (90, 90, 90)),
        (Image.fromarray(np.full((8, 8), 90 * 257, np.uint16)), "x.png", (90, 90, 90)),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "x.jpg", (255, 0, 0)),
    ],
)
def test_image_modes(tmp_path, image, name, expected):
    image.save(tmp_path / name)
    assert read_image(tmp_path / name).getpixel((4, 4)) == pytest.approx(expected, abs=2)


def test_exif_rotation(tmp_path):
    image, exif = Image.new("RGB", (96, 64)), Image.Exif()
    image.paste("white", (0, 0, 48, 64))
    exif[0x0112] = 6  # the left of the stored image is the top
    image.save(tmp_path / "x.jpg", exif=exif)
    picture = Picture.of(tmp_path / "x.jpg")
    assert picture.bucket(1024) == (832, 1248)
    assert picture.fitted((32, 48)).getpixel((28, 4)) == pytest.approx((255, 255, 255), abs=3)


@given(st.floats(0.5, 2), st.sampled_from([256, 512, 1024, 1536]))
def test_buckets_keep_area_and_shape(aspect, size):
    width, height = Picture(None, "", aspect).bucket(size)
    assert width % 16 == height % 16 == 0
    assert width * height == pytest.approx(size**2, rel=0.1)
    assert width / height == pytest.approx(aspect, rel=0.12)


@given(st.integers(1, 50), st.integers(1, 16), st.integers(1, 16))
def test_progressive_sizes_only_grow(steps, low, extra):
    config = TrainConfig(steps=steps + 5, start_size=16 * low, size=16 * (low + extra))
    sizes = [config.phase_at(step).size for step in range(config.steps)]
    assert (sizes[0], sizes[-1], sizes) == (config.start_size, config.size, sorted(sizes))

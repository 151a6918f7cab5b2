import csv
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fibo_model.demo.scenes import draw
from fibo_model.demo.wording import describe
from fibo_model.errors import FiboError
from fibo_model.evaluate.change_map import ChangeMap
from fibo_model.evaluate.rates import Rate
from fibo_model.evaluate.study import Study
from fibo_model.files.png import save_png
from support.data import scenes, write_dataset
from support.endpoint import plain, streamed
from support.scorers import dinov2
from support.writers import EXAMPLE


def table(out):
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def real_dino():
    from huggingface_hub import snapshot_download

    try:
        return snapshot_download("facebook/dinov2-small", allow_patterns=["*.json", "*.safetensors"])
    except OSError:
        pytest.skip("facebook/dinov2-small can't be downloaded")


def test_full_captions_reconstruct_better_than_short_ones(fibo, real_dino, tmp_path):
    data = write_dataset(tmp_path / "data", [(describe(scene), draw(scene)) for scene in scenes(12, "held out")])
    options = "--model", "demo", "--dino", real_dino, "--versus", "fields=short_description", "--out", tmp_path / "out"
    result = fibo("tabr", data, *options)
    for measure, least in (("similarity", 7), ("layout", 11)):
        assert sum(row[f"{measure}_winner"] == "a" for row in table(tmp_path / "out")) >= least, result.out
    assert all(
        [*json.loads(row["caption_b"])] == ["short_description", "aesthetics"] for row in table(tmp_path / "out")
    )


def test_a_run_resumes_and_keeps_text_as_text(fibo, endpoint, tmp_path):
    data, out, names = tmp_path / "data", tmp_path / "data" / "out", ["=1+1.png", "b&amp;.png"]
    data.mkdir()
    for name, scene in zip(names, scenes(2, 0)):
        draw(scene).resize((90, 60)).save(data / name)
    (data / "broken.jpg").write_text("x")
    options = "--model", "demo", "--dino", dinov2(tmp_path / "dino"), "--size", 64, "--steps", 1, "--out", out
    assert "Give --vlm" in fibo("tabr", data, *options).err

    endpoint.script = [streamed(EXAMPLE), plain(503, ""), streamed(EXAMPLE | {"context": "<script>alert(1)</script>"})]
    assert fibo("tabr", data, *options, "--vlm", "mine").status == 2
    assert "broken.jpg is damaged" in fibo("tabr", data, *options, "--vlm", "mine").err
    drawn = {file: file.stat().st_mtime_ns for file in (out / "images").iterdir()}
    assert fibo("tabr", data, *options, "--vlm", "mine", "--versus", f"images={data}").status == 0
    assert drawn == {file: file.stat().st_mtime_ns for file in (out / "images").iterdir()}
    assert (len(endpoint.seen), {Image.open(file).size for file in drawn}) == (3, {(80, 48)})

    assert [(r["file_name"], r["similarity_b"], r["layout_winner"]) for r in table(out)] == [
        ("'=1+1.png", "1.0000", "b"),
        ("b&amp;.png", "1.0000", "b"),
    ]
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "b&amp;amp;.png" in page
    assert [source[:10] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image"] * 6

    fibo("tabr", data, *options, "--vlm", "mine", "--steps", 2)
    assert len([*(out / "images").iterdir()]) == 4
    assert "--versus takes" in fibo("tabr", data, *options, "--versus", "colour=red").err


def test_wilson_intervals():
    assert Rate("", 81, 263).interval == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe (1998)
    assert Rate("", 0, 20).interval == pytest.approx((0, 0.1611), abs=1e-4)


@given(st.integers(1, 5000), st.floats(0, 1))
def test_an_interval_holds_its_rate(total, share):
    low, high = Rate("", number := round(share * total), total).interval
    assert 0 <= low <= number / total + 1e-12 and number / total - 1e-12 <= high <= 1


def test_a_stored_vote_opens(tmp_path):
    name = "0123456789abcdef"
    (tmp_path / name).mkdir()
    stored = {"format": 1, "names": ["x", "y"], "order": [[1, True], [0, False]], "votes": ["draw"]}
    (tmp_path / name / "study.json").write_text(json.dumps(stored))
    for question, choice in ((0, "left"), (1, "right"), (1, "left"), (2, "left")):  # only the open question counts
        Study(tmp_path, name).vote(question, choice)
    assert [tuple(rate) for rate in Study(tmp_path, name).rates] == [
        ("x wins", 0, 2),
        ("y wins", 1, 2),
        ("Draws", 1, 2),
    ]
    with pytest.raises(FiboError, match="no such vote"):
        Study(tmp_path / "other", f"../{name}")


def test_a_change_map_finds_the_change_and_not_the_noise(fibo, tmp_path):
    before = draw(scenes(1, 0)[0]).resize((900, 900))
    noise = np.random.default_rng(0).normal(0, 8, (900, 900, 3))
    after = Image.fromarray((np.asarray(before) + noise).clip(0, 255).astype(np.uint8))
    assert ChangeMap.of(before, after).held == 1
    after.paste("#00ff00", (610, 10, 890, 290))
    assert ChangeMap.of(before, after).held == pytest.approx(1 - 280**2 / 900**2, abs=0.006)
    save_png(before, tmp_path / "a.png", '{"context":"one","style_medium":"oil"}')
    save_png(after, tmp_path / "b.png", '{"context":"two","style_medium":"oil"}')
    lines = fibo("changes", tmp_path / "a.png", tmp_path / "b.png", "--out", tmp_path / "map.png").out.splitlines()
    assert lines[0].endswith("mostly at top-right.") and lines[1:] == ['context: "one" → "two"']
    assert Image.open(tmp_path / "map.png").width > 3 * 640
    assert "one of this command's inputs" in fibo("changes", *[tmp_path / "a.png"] * 2, "--out", tmp_path / "a.png").err
    with pytest.raises(FiboError, match="one shape"):
        ChangeMap.of(before, after.resize((900, 500)))

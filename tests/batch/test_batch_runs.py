"""`fibo batch`: files, resuming, several processes, and the best of several tries."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

from fibo_model.batch import runner
from fibo_model.demo.scenes import COLORS, Figure, Scene
from fibo_model.demo.wording import describe
from fibo_model.training.config import DatasetSettings
from fibo_model.training.dataset import read_dataset
from support.changes import shows
from support.endpoint import streamed

FIBO = Path(sys.executable).with_name("fibo")
BASE = json.dumps(describe(Scene((Figure("star", "red", "center"),)))).replace("red", "{{colour}}")
QUICK = "--size", 32, "--steps", 1


@pytest.fixture
def batch(fibo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("base.json").write_text(BASE)

    def run(rows, *options):
        Path("rows.csv").write_text("\n".join(["name,colour,note", *rows]), encoding="utf-8")
        return fibo("batch", "rows.csv", "--caption", "base.json", "--model", "demo", "--out", "out", *options)

    return run


def files(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def manifest():
    with Path("out/manifest.csv").open(encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def test_files_have_their_names_and_a_changed_row_redraws_only_itself(batch, fibo):
    rows = ["=1+1 café,green,@SUM(A1)", "b.v2,blue,"]
    assert batch(rows).out.strip() == str(Path("out/manifest.csv"))
    before = files("out")
    assert {*before} == {"=1+1 café.png", "b.v2.png", "manifest.csv", "sheets/1.png"}
    assert [(row["file"], row["table: note"]) for row in manifest()] == [
        ("'=1+1 café.png", "'@SUM(A1)"),
        ("b.v2.png", ""),
    ]
    assert shows(Image.open("out/b.v2.png"), Scene((Figure("star", "blue", "center"),)))
    fibo("generate", "out/b.v2.png", "--model", "demo", "--out", "alone.png")
    assert Image.open("alone.png").tobytes() == Image.open("out/b.v2.png").tobytes()

    assert "Drew 1; 1 were up to date" in batch([rows[0], "b.v2,pink,"]).err
    assert files("out")["replaced/b.v2.png"] == before["b.v2.png"] != files("out")["b.v2.png"]
    assert "Drew 2" in batch([rows[0], "b.v2,pink,"], "--steps", 1).err


@pytest.mark.parametrize("name", ["a.png", "manifest.csv"])
def test_a_file_of_the_users_is_never_replaced(batch, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert "no batch made it" in batch(["b,red,", "a,red,"], *QUICK).err and files("out") == {name: b"mine"}


def test_a_killed_batch_resumes_to_the_same_files_and_processes_share_the_rows(batch):
    rows = [f"p{n},{color} number {n}," for n, color in enumerate([*COLORS] * 8)]
    batch(rows, *QUICK)
    command = [
        *map(str, (FIBO, "batch", "rows.csv", "--caption", "base.json", "--model", "demo", *QUICK, "--out", "killed"))
    ]
    with subprocess.Popen(
        command, env=os.environ | {"RANK": "0", "WORLD_SIZE": "2"}, stderr=subprocess.DEVNULL
    ) as process:
        while not any(Path("killed").glob("*.png")) and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert 0 < len([*Path("killed").glob("*.png")]) < 32
    with pytest.MonkeyPatch.context() as patch:
        for rank in "10":
            patch.setenv("WORLD_SIZE", "2")
            patch.setenv("RANK", rank)
            result = batch(rows, *QUICK, "--out", "killed")
            assert ("Drew 32" in result.err, bool(result.out)) == (rank == "1", rank == "0")
    assert files("killed") == files("out")


def test_no_more_than_a_group_is_encoded_at_once(batch, monkeypatch):
    held, draw = [], runner.Painter.draw
    monkeypatch.setattr(runner.Painter, "draw", lambda self, *a: (held.append(len(self.encoded)), draw(self, *a))[1])
    batch([f"p{n},red {n}," for n in range(40)], *QUICK)
    assert len(held) == 40 and max(held) == runner.GROUP


def test_a_folder_of_captions(batch, fibo):
    Path("captions").mkdir()
    Path("captions/first.txt").write_text("a red circle")
    assert fibo("batch", "captions", "--model", "demo", "--out", "out", *QUICK, "--size", "64x32").status == 0
    assert [row["file"] for row in manifest()] == ["first_32x32.png", "first_64x32.png"]


def test_the_best_of_three_is_kept_and_the_loser_makes_a_pair(batch, endpoint):
    def sees(color):
        star = {"name": "star", "also_called": "shape", "color": color, "place": "center", "count": 1}
        return streamed({"things": [star], "texts": []})

    endpoint.script = [*map(sees, ("blue", "red", "red", "blue"))]
    result = batch(["-a,red,", "b,green,"], "--size", 64, "--steps", 1, "--vlm", "mine", "--best-of", 3, "--seed", 10)
    assert [(row["seed"], row["check"], row["failed"]) for row in manifest()] == [
        ("11", "passed", ""),
        ("10", "failed", "objects[0].shape_and_color"),
    ]
    assert "still fails: b.png" in result.err
    [pair] = read_dataset(Path("out"), DatasetSettings()).examples
    assert pair.rejected is not None and "red star" in str(pair.caption)

"""No command overwrites an input or a stranger's file, and no run takes another's result for its own."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from fibo_model.errors import FiboError
from fibo_model.files.atomic import atomic
from fibo_model.sampling.pipeline import Pipeline
from fibo_model.training.config import DatasetSettings, TrainConfig
from fibo_model.training.dataset import read_dataset
from fibo_model.training.stages import train
from support.data import write_dataset
from support.hub import files_of

DRAW = ["--model", "demo", "--size", 32, "--steps", 1]


@pytest.mark.parametrize(
    "command",
    [
        ["generate", "make it blue", *DRAW, "--image", "render.png", "--out", "render.png"],
        ["generate", "make it blue", *DRAW, "--image", "photo.png", "--mask", "render.png", "--out", "link.png"],
        ["generate", "render.png", *DRAW, "--out", "./render.png"],
        ["generate", "a cat", *DRAW, "--out", "photo.png"],
        ["demo", "--out", "notes.txt"],
        ["demo", "--out", "render.png"],
        ["changes", "render.png", "render.png", "--out", "photo.png"],
        ["tabr", "data", *DRAW, "--out", "."],
    ],
    ids=lambda command: " ".join(map(str, command[:2] + command[-2:])),
)
def test_a_file_that_is_not_the_commands_own_stays(fibo, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):  # its own earlier output may be replaced
        assert fibo("generate", "a cat", *DRAW, "--out", "render.png").status == 0
    Image.new("RGB", (32, 32), "white").save("photo.png")
    (tmp_path / "link.png").symlink_to("render.png")
    for name in ("notes.txt", "results.csv"):
        (tmp_path / name).write_text("mine")
    before, result = files_of(tmp_path), fibo(*command)
    assert result.status == 2 and "--out" in result.err
    assert files_of(tmp_path) == before


def coloured(tmp_path, colour):
    return write_dataset(tmp_path / colour, [({"short_description": "a wall"}, Image.new("RGB", (32, 32), colour))])


def test_a_result_is_that_of_its_own_run(fibo, tmp_path):
    def trained(colour):
        result = fibo("train", *DRAW, "--data", coloured(tmp_path, colour), "--out", tmp_path / "out")
        assert result.status == 0, result.err
        return tmp_path / result.out.strip()

    (tmp_path / "out" / "checkpoints").mkdir(parents=True)
    for name in ("checkpoints/._x.checkpoint", "checkpoints/damaged.checkpoint", "dataset.png"):
        (tmp_path / "out" / name).write_text("not ours")
    red = trained("red").rename(tmp_path / "red.safetensors")
    blue = trained("blue")
    again = trained("red")
    assert again != blue == trained("blue")
    torch.testing.assert_close(load_file(again), load_file(red))
    assert (tmp_path / "out" / "dataset.png").read_text() == "not ours"


def test_writers_of_one_file_do_not_disturb_each_other(tmp_path):
    with atomic(tmp_path / "a") as first:
        first.write_text("first")
        with atomic(tmp_path / "a") as second:
            second.write_text("second")
    assert files_of(tmp_path) == {"a": b"first"}

    def write(number):
        with atomic(tmp_path / "a") as partial:
            partial.write_text(str(number) * 100)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [1, 2, 3, 4] * 50))
    assert [path.name for path in tmp_path.iterdir()] == ["a"] and len(set((tmp_path / "a").read_text())) == 1


def test_a_writer_goes_on_when_another_removes_their_empty_folder(tmp_path, monkeypatch):
    (shared := tmp_path / ".a.partial").mkdir()
    scandir = os.scandir

    def after_the_other_has_left(path):
        monkeypatch.undo()
        shared.rmdir()
        return scandir(path)

    monkeypatch.setattr(os, "scandir", after_the_other_has_left)
    with atomic(tmp_path / "a") as partial:
        partial.write_text("whole")
    assert files_of(tmp_path) == {"a": b"whole"}


def test_a_picture_edited_after_the_check_is_not_cached_as_the_old_one(tmp_path):
    dataset = read_dataset(data := coloured(tmp_path, "red"), DatasetSettings())
    Image.new("RGB", (32, 32), "blue").save(data / "0.png")
    with pytest.raises(FiboError, match=r"0\.png was changed"):
        train(Pipeline.load("demo"), dataset, TrainConfig(steps=1, size=32), tmp_path / "out")
    assert not list(tmp_path.rglob("*.latent"))

"""What version 0.2.0 stored still opens. tests/released/README.md says how each file was made."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from fibo_model.caption.editor_state import locked_paths
from fibo_model.caption.rebase import run_editor
from fibo_model.checkpoint.files import read_metadata
from fibo_model.evaluate.study import Study
from support.tiny import relative_error


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "released" / "0.2.0", tmp_path / "released")


def train(fibo, released, name, out):
    options = ["--data", released / name, "--config", released / "run.toml", "--dtype", "float32"]
    result = fibo("train", "--model", "demo", *options, "--out", released / out)
    assert result.status == 0, result.err
    return result


@pytest.mark.parametrize("name", ["sidecars", "table"])
def test_an_unfinished_run_resumes_though_its_dataset_is_now_read_differently(fibo, released, name):
    result = train(fibo, released, name, f"{name}-unfinished")
    assert "Resuming after step 2" in result.err and "goes on as it began" in result.err
    ours, theirs = (
        torch.cat([tensor.flatten() for key, tensor in sorted(load_file(path).items()) if "lora_B" in key])
        for path in (result.out.strip(), released / f"{name}-finished" / "lora.safetensors")
    )
    assert relative_error(ours, theirs) < 0.02


def test_an_unfinished_run_is_not_taken_for_another_datasets(fibo, released):
    assert "Starting anew" in train(fibo, released, "table", "sidecars-unfinished").err


def test_a_finished_run_is_found_unless_a_later_one_took_its_name(fibo, released):
    assert "has ended before" in train(fibo, released, "plain", "plain-finished").err
    (released / "plain-finished" / "lora.safetensors").unlink()
    train(fibo, released, "sidecars", "plain-finished")
    assert train(fibo, released, "plain", "plain-finished").out.strip().endswith("lora-2.safetensors")


def test_a_lora_a_render_and_a_caption(fibo, released):
    lora = released / "plain-finished" / "lora.safetensors"
    assert json.loads(read_metadata(lora)["fibo_training"])["rank"] == 1
    assert fibo("caption", released / "render.png").out == fibo("caption", released / "caption.json").out
    assert "Caf\\u00e9" in fibo("caption", released / "render.png").out
    options = ["--model", "demo", "--size", 32, "--lora", lora, "--out", released / "render.png"]
    assert fibo("generate", released / "caption.json", *options).status == 0


def test_the_editors_state(released):
    saved = json.loads((released / "editor.json").read_bytes())
    caption, state = run_editor(saved["state"], saved["incoming"])
    assert [caption, "\n".join(locked_paths(state))] == saved["outputs"]


def test_a_vote(released):
    [folder] = (released / "votes").iterdir()
    study = Study(released / "votes", folder.name)
    study.vote(1, "draw")
    assert (study.record.names, study.record.votes) == (["old", "new"], ["draw", "draw"])
    assert study.image(0, "left").startswith(b"\x89PNG")

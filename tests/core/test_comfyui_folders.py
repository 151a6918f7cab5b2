"""The command finds what ComfyUI finds."""

import shutil

import pytest
from safetensors.torch import save_file

from fibo_model.cli.comfyui import download_folder
from support.tiny import random_lora

PATHS = """
unused:
first:
    base_path: ../drive/
    fibo: |
        empty
        Bria models
    loras: loras
second:
    is_default: true
    fibo: preferred
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / "ComfyUI" / "comfy").mkdir(parents=True)
    (tmp_path / "ComfyUI" / "main.py").touch()
    monkeypatch.setenv("COMFYUI_PATH", str(tmp_path / "ComfyUI"))
    return tmp_path / "ComfyUI"


def test_extra_model_paths(fibo, root, folder, oracle, tmp_path):
    assert download_folder() == root / "models" / "fibo"
    (root / "extra_model_paths.yaml").write_text(PATHS, encoding="utf-8-sig", newline="\r\n")
    shutil.copytree(folder, tmp_path / "drive" / "Bria models" / "mine")
    (tmp_path / "drive" / "loras").mkdir()
    save_file(random_lora(oracle.transformer), tmp_path / "drive" / "loras" / "look.safetensors")
    settings = "--size", 16, "--steps", 1, "--out", tmp_path / "a.png"
    assert fibo("generate", "a", "--model", "mine", "--lora", "look.safetensors:0.5", *settings).status == 0
    assert download_folder() == root / "preferred"


@pytest.mark.parametrize("text", ["a: [", "a: b", "a:\n  fibo: [x]"])
def test_a_broken_file_is_named(fibo, root, text):
    (root / "extra_model_paths.yaml").write_text(text)
    result = fibo("convert", "mine")
    assert result.status == 2 and "extra_model_paths.yaml is not in the form" in result.err

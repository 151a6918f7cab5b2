"""What the pack must not assume of a machine, a file or its own layout."""

import ast
import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fibo_model.caption import read_caption, to_wire
from fibo_model.caption.paths import get_attribute, set_attribute
from fibo_model.checkpoint.files import read_json
from fibo_model.errors import FiboError
from fibo_model.fonts import legible
from support.server import ROOT
from support.writers import EXAMPLE

# A module may import from its own line and from those below it.
LAYERS = [
    "__main__ cli",
    "demo",
    "training expand evaluate",
    "pipeline denoising editing dino dataset_folder",
    "checkpoint schedule devices images",
    "networks image_files settings_files",
    "caption storage fonts errors __init__",
]


def test_imports_run_one_way():
    depth = {name: number for number, line in enumerate(LAYERS) for name in line.split()}
    for file in (ROOT / "fibo_model").rglob("*.py"):
        parts = file.relative_to(ROOT / "fibo_model").with_suffix("").parts
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                assert depth[node.module.split(".")[0]] >= depth[parts[0]], f"{file} imports {node.module}"
            elif isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
                name = (getattr(node, "module", None) or node.names[0].name).split(".")[0]
                assert name not in ("comfy", "folder_paths", "nodes", "diffusers", "fibo_model"), file


def test_a_code_page_that_lacks_the_letters(fibo, tmp_path):
    for name in ("Łódź", "東京"):
        fibo("generate", f"a red circle in {name}", "--model", "demo", "--size", 32, "--out", tmp_path / f"{name}.png")
    command = [sys.executable, "-m", "fibo_model", "changes", *sorted(tmp_path.iterdir())]
    result = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, cwd=tmp_path)
    assert result.returncode == 0 and b"short_description" in result.stdout, result.stderr


@pytest.mark.parametrize("value", ["someone/kernel", {"text_config": "someone/kernel"}])
def test_a_config_cannot_name_code_to_fetch(tmp_path, value):
    (path := tmp_path / "config.json").write_text(json.dumps({"text_config": {"_attn_implementation_internal": value}}))
    with pytest.raises(FiboError, match="never run"):
        read_json(path)
    path.write_text('{"attn_implementation": "sdpa", "_name_or_path": "someone/model"}')
    assert read_json(path)


def test_labels_show_or_spell_out_every_letter():
    text, font = legible("é è \U0010fff0", 14)
    shapes = {bytes(font.getmask(word)) for word in (*text.split(), "\uffff")}
    assert len(shapes) == 4 and text.endswith("\\U0010fff0")


PIECES = st.sampled_from(
    [*'{}[]",:\\\n\0', "null", "1e999", "NaN", "\\ud800", "```", '"objects"', '"aesthetic_score":9']
)


@given(
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), PIECES), max_size=3),
    st.text("objects[0].lighn", max_size=12),
)
def test_a_damaged_caption_and_path_give_a_result_or_a_message(damage, path):
    text = json.dumps(EXAMPLE)
    for where, length, piece in damage:
        at = int(where * len(text))
        text = text[:at] + piece + text[at + length :]
    try:
        wire = to_wire(caption := read_caption(text))
        assert to_wire(read_caption(wire)) == wire
        assert get_attribute(set_attribute(caption, path, "7"), path) == "7"
    except FiboError as error:
        assert "\n" not in str(error)

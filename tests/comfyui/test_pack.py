"""What every node and template must have."""

import json
import re
from urllib.parse import quote

import pytest

from support.graphs import TextToImage
from support.server import PACK, ROOT, RunFailed, comfyui

REQUIRED = """FiboLoader FiboDiffusionModelLoader FiboTextEncoderLoader FiboVAELoader FiboTextEncode FiboCaptionEditor
FiboSetAttribute FiboSweep FiboDataset FiboTrain FiboGenerate FiboRefine FiboInspire FiboEditEncode FiboTaBR"""


def test_every_node_has_tooltips_and_a_help_page(comfy):
    nodes = {name: node for name, node in comfy.request("/object_info").items() if node["category"].startswith("FIBO/")}
    assert set(REQUIRED.split()) <= nodes.keys() == {page.stem for page in (ROOT / "web" / "docs").glob("*.md")}
    for name, node in nodes.items():
        inputs = node["input"].get("required", {}) | node["input"].get("optional", {})
        assert name.startswith("Fibo") and node["description"]
        assert all(options.get("tooltip") for _, options in inputs.values()), name
        assert all(node["output_tooltips"]), name


def test_templates_are_listed_with_thumbnails(comfy):
    listed = comfy.request("/workflow_templates")[PACK]
    assert set(listed) == {path.stem for path in (ROOT / "workflows").glob("*.jpg")}


def test_a_folder_name_with_spaces_and_accents_serves_its_files_and_no_others(comfy):
    assert comfy.request(f"/api/workflow_templates/{quote(PACK)}/fibo_editor.json")["nodes"]
    for path in ("../docs/api/sweep.json", "..%2Fdocs%2Fapi%2Fsweep.json", f"{ROOT}/docs/api/sweep.json"):
        with pytest.raises(RunFailed, match="404"):
            comfy.request(f"/extensions/{quote(PACK)}/{path}")


@pytest.mark.parametrize(("name", "count"), [("text_to_image", 1), ("sweep", 3)])
def test_the_manuals_api_examples(comfy, name, count):
    pictures = comfy.images(json.loads((ROOT / "docs" / "api" / f"{name}.json").read_bytes()), "save")
    assert len({picture.info["fibo_caption"] for picture in pictures}) == count


# Starts ComfyUI as a version in which two private names have changed.
RENAMING = """
import runpy, sys
sys.argv = sys.argv[1:]
sys.path.insert(0, "")
import comfy.options
comfy.options.enable_args_parsing()
import comfy.model_patcher, comfy_api.torch_helpers.torch_compile as helpers
del helpers.TORCH_COMPILE_KWARGS, comfy.model_patcher.LowVramPatch
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_a_changed_part_of_core_turns_off_its_feature_alone(comfyui_root, tmp_path):
    with comfyui(comfyui_root, tmp_path, "--cpu", launcher=("-c", RENAMING)) as changed:
        g = TextToImage("demo")
        assert changed.images(g, g.draw(steps=1, cfg=1))
        said = re.findall(r"doesn't know a part of this ComfyUI \(.*\)\. (\w+)", changed.log)
    assert set(said) == {"TorchCompileModel", "Without"}


def test_cores_private_names_stay_in_one_file():
    for file in (ROOT / "nodes").rglob("*.py"):
        private = re.findall(
            r"torch_helpers|LowVramPatch|_load_list|_apply_model|_full_precision|f_back|\bck\.", file.read_text("utf-8")
        )
        assert not private or file.name == "internals.py", file

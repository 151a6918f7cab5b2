"""What every node and template must have."""

import json
from urllib.parse import quote

import pytest

from support.server import PACK, ROOT, RunFailed

REQUIRED = """FiboLoader FiboDiffusionModelLoader FiboTextEncoderLoader FiboVAELoader FiboTextEncode FiboCaptionEditor
FiboSetAttribute FiboSweep FiboDataset FiboTrain FiboGenerate FiboRefine FiboInspire FiboEditEncode FiboTaBR"""


def test_every_node_has_tooltips_and_a_help_page(comfy):
    nodes = {name: node for name, node in comfy.request("/object_info").items() if node["category"] == "FIBO"}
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

"""What a node says that it has saved is there, and what a graph says is what is drawn."""

import re
import shutil

import pytest
from PIL import Image

from support.data import write_dataset
from support.graphs import TextToImage
from support.server import Graph, RunFailed


def test_a_deleted_result_is_made_again(comfy):
    write_dataset(comfy.path("input", "wall"), [({"short_description": "a wall"}, Image.new("RGB", (32, 32), "red"))])
    g = Graph()
    model, clip, vae = (g.FiboLoader(model="demo")[index] for index in range(3))
    g.FiboTrain(model=model, clip=clip, vae=vae, dataset=g.FiboDataset(folder="wall")[0], name="gone", steps=1, size=32)
    g.FiboSaveCaption(caption="a wall", filename_prefix="loras/gone/caption")
    image = g.EmptyImage(width=16, height=16, batch_size=1, color=0)[0]
    g.FiboSaveImage(images=image, caption="a wall", filename_prefix="loras/gone/image")

    def files():
        comfy.run(g)
        return sorted(path.name for path in comfy.path("output", "loras", "gone").glob("*.*"))

    expected = ["caption_00001_.json", "image_00001_.png", "lora.safetensors"]
    assert files() == files() == expected
    for _ in range(2):
        shutil.rmtree(comfy.path("output", "loras", "gone"))
        assert files() == files() == expected


def test_a_date_in_a_prefix(comfy):
    g = Graph()
    image = g.EmptyImage(width=16, height=16, batch_size=1, color=0)[0]
    node = g.FiboSaveImage(images=image, caption="a wall", filename_prefix="%date:yyyy-MM-dd%/%date:yy_M%-%month%")
    [saved] = comfy.run(g)[node]["images"]
    year, month, _ = re.fullmatch(r"20(\d\d)-(\d\d)-(\d\d)", saved["subfolder"]).groups()
    assert saved["filename"] == f"{year}_{int(month)}-{month}_00001_.png"


def test_a_linked_side_overrules_the_preset(comfy):
    g = Graph()
    latent = g.FiboEmptyLatent(size="832x1248", width=g.PrimitiveInt(value=64)[0], height=32, batch_size=1)
    shown = [g.PreviewAny(source=latent[index]) for index in (1, 2)]
    outputs = comfy.run(g)
    assert [outputs[node]["text"] for node in shown] == [["64"], ["1248"]]


def test_inpainting_with_an_empty_mask_is_an_error(comfy):
    g = TextToImage()
    g.draw(latent=g.SetLatentNoiseMask(samples=g.empty(), mask=g.SolidMask(value=0, width=64, height=64)[0])[0])
    with pytest.raises(RunFailed, match="mask is empty"):
        comfy.run(g)


def test_a_broken_negative_is_named(comfy):
    g = TextToImage(negative='{"context": "blurry"')
    g.draw()
    with pytest.raises(RunFailed, match="negative: This is not valid JSON"):
        comfy.run(g)


def test_an_edit_in_a_linked_subfolder_is_noticed(comfy, tmp_path):
    Image.new("RGB", (32, 32)).save(tmp_path / "0.png")
    comfy.path("input", "linking", "far").symlink_to(tmp_path)
    g = Graph()
    node = g.FiboDataset(folder="linking")
    assert "Usable: 0" in comfy.run(g)[node]["text"][0]
    (tmp_path / "0.txt").write_text("a wall")
    assert "Usable: 1" in comfy.run(g)[node]["text"][0]

"""FIBO Table and FIBO Check, with no browser."""

import json

import pytest
from PIL import Image

from fibo_model.demo.scenes import draw
from fibo_model.demo.wording import describe
from support.graphs import TextToImage
from support.judging import planted, truthful
from support.server import Graph, RunFailed
from support.tiny import psnr


def test_a_sweep_past_64_is_streamed_and_a_cell_is_ksamplers(comfy):
    g = TextToImage()
    parts = {"model": g.model, "clip": g.clip, "vae": g.vae, "table": "none", "seed": 7, "sizes": "32"}
    sweep = g.FiboSweep(caption=g.caption, path="context", values="\n".join(map(str, range(70))))
    many = g.FiboTable(**parts, caption=sweep[0], layout=sweep[1], folder="seventy", steps=1, cfg=1)
    g.FiboTable(**parts | {"sizes": "64"}, caption=g.caption, names="one", folder="one", steps=4, cfg=5)
    plain = g.draw()
    outputs = comfy.run(g)
    assert "Drew 70" in outputs[many]["text"][0]
    assert (
        psnr(comfy.pictures(outputs[plain])[0], Image.open(comfy.path("output", "fibo-batch", "one", "one.png"))) > 50
    )
    g[many]["inputs"]["folder"] = "../out"
    with pytest.raises(RunFailed, match="can't name a folder"):
        comfy.run(g)


def test_check_ranks_pictures_and_gives_a_pair_to_a_dataset(comfy, comfy_endpoint):
    comfy_endpoint.script, g = [truthful], Graph()
    scene, drawn, _ = planted(2)[1]
    for name, each in (("wrong", drawn), ("right", scene)):
        draw(each).save(comfy.path("input", f"{name}.png"))
    wrong, right = (g.LoadImage(image=f"{name}.png")[0] for name in ("wrong", "right"))
    given = {"vlm": g.FiboVLMLoader(model="endpoint: mine")[0], "caption": json.dumps(describe(scene))}
    both, alone = (
        g.FiboCheck(**given, images=g.ImageBatch(image1=wrong, image2=right)[0]),
        g.FiboCheck(**given, images=wrong),
    )
    best, failed = g.PreviewImage(images=both[1]), g.PreviewAny(source=alone[3])
    pairs = g.FiboDataset(folder="none", images=both[5], rejected=both[6], captions=both[7])
    outputs = comfy.run(g)
    assert comfy.pictures(outputs[best])[0].tobytes() == draw(scene).tobytes()
    assert outputs[failed]["text"] == ["objects[0].shape_and_color"] and "Usable: 1" in outputs[pairs]["text"][0]
    assert outputs[both]["text"][0].startswith("Picture 2:")

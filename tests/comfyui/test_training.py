"""The stages on the demo model, through the nodes."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from fibo_model.checkpoint.lora import TRANSFORMER, lora_updates, merge_updates, read_lora
from fibo_model.demo.scenes import draw
from fibo_model.demo.wording import describe
from fibo_model.files.pixels import to_tensor
from fibo_model.sampling.pipeline import Pipeline
from fibo_model.training.batches import Batch
from fibo_model.training.objectives import pair_gap
from support.characters import Training
from support.data import mixed_pairs, scenes, write_dataset
from support.scorers import aesthetic_predictor
from support.server import RunFailed
from support.tiny import psnr


def before_and_after(comfy, g, trained, captions):
    captions = list(captions)
    nodes = [[g.draw(model, caption, seed) for seed, caption in enumerate(captions)] for model in (g.model, trained)]
    outputs = comfy.run(g)
    return [[comfy.pictures(outputs[node])[0] for node in row] for row in nodes]


def unlit(scene):
    """A caption that leaves the lighting conditions open."""
    return describe(scene) | {"lighting": {"direction": f"from the {scene.light}"}}


def test_a_lora_learns_a_new_look_from_20_images(comfy):
    def duotone(scene):
        return ImageOps.colorize(draw(scene).convert("L"), "#2a0a3c", "#ffe2a0", "#d0506a")

    write_dataset(comfy.path("input", "look"), [(describe(scene), duotone(scene)) for scene in scenes(20, "look")])
    g, unseen = Training(), scenes(8, "unseen")
    trained = g.train("look", steps=160, sample_every=160, sample_caption=json.dumps(describe(unseen[0])))
    rows = before_and_after(comfy, g, trained[0], map(describe, unseen))
    before, after = (np.mean([psnr(image, duotone(scene)) for image, scene in zip(row, unseen)]) for row in rows)
    print(f"PSNR to the look on unseen captions: {before:.1f} dB before, {after:.1f} dB after")
    assert after > max(before + 8, 22)

    g = Training()  # the normal workflow reproduces the node's sample
    loaded = g.LoraLoaderModelOnly(model=g.model, lora_name="look/lora.safetensors", strength_model=1)
    [sample] = comfy.path("output", "loras", "look").glob("samples/*.png")
    assert psnr(comfy.images(g, g.draw(loaded[0], describe(unseen[0])))[0], Image.open(sample)) > 45


def test_the_aesthetic_stage_moves_toward_the_picked_set(comfy):
    def warmth(images):
        return np.mean([np.asarray(image, float).mean((0, 1)) @ (1, 0, -1) for image in images])

    picked = [replace(scene, conditions="warm") for scene in scenes(20, "picked")]
    write_dataset(comfy.path("input", "picked"), [(unlit(scene), draw(scene)) for scene in picked])
    g, unseen = Training(), scenes(12, "unseen")
    trained = g.train("picked", stage="aesthetic", steps=60, learning_rate=1.5e-3)
    before, after = map(warmth, before_and_after(comfy, g, trained[0], map(unlit, unseen)))
    target = warmth(draw(replace(scene, conditions="warm")) for scene in unseen)
    print(f"red minus blue: {before:.1f} before, {after:.1f} after, {target:.1f} in the picked light")
    assert abs(target - after) < abs(target - before) / 2


def test_dpo_lifts_held_out_preference_accuracy(comfy):
    def pair(scene):
        return unlit(scene), *(draw(replace(scene, conditions=light)) for light in ("warm", "cool"))

    write_dataset(comfy.path("input", "dpo"), map(pair, scenes(32, "pairs")))
    g = Training()
    g.train("dpo", stage="dpo", steps=40, learning_rate=4e-4)
    comfy.run(g)

    base, uses_tags, preferred = Pipeline.load("demo", torch.float32), Pipeline.load("demo", torch.float32), []
    lora = read_lora(comfy.path("output", "loras", "dpo", "dpo.safetensors"))
    merge_updates(uses_tags.transformer, lora_updates(lora, uses_tags.transformer, TRANSFORMER), strength=1)
    torch.manual_seed(0)
    for caption, *images in map(pair, scenes(20, "held out")):
        chosen, rejected = (base.encode_images(to_tensor(image)[None]).expand(4, -1, -1, -1) for image in images)
        states = base.encode_text(json.dumps(caption, separators=(",", ":")))[None]
        batch = Batch([], chosen, rejected, torch.randn(chosen.shape), torch.tensor([0.2, 0.4, 0.6, 0.8]), states, [])
        preferred.append(pair_gap(uses_tags.transformer, batch).mean() < pair_gap(base.transformer, batch).mean())
    print(f"held-out pairs whose chosen image has the higher implicit reward: {np.mean(preferred):.0%}")
    assert np.mean(preferred) > 0.8


def test_stages_chain_and_leave_their_input_model_alone(comfy):
    mixed_pairs(comfy.path("input", "mixed"))
    aesthetic_predictor(comfy.path("models", "fibo", "laion"))
    small = {"size": 64, "steps": 3, "cfg": 1}
    g = Training("tiny")
    [original] = comfy.images(g, g.draw(g.model, {"context": "x"}, **small))

    g, common = Training("tiny"), {"steps": 3, "size": 64, "learning_rate": 0.01}
    data = g.FiboDataset(folder="mixed")[0]
    best = g.FiboScoreDataset(dataset=data, aesthetic_model="laion", keep_best=60)
    lora = g.train("chain", data, **common)
    full = g.train("chain", best[0], lora[0], stage="aesthetic", full=True, **common | {"learning_rate": 1e-12})
    dpo = g.train("chain", data, full[0], stage="dpo", base_8bit=True, **common)
    scratch = g.train("chain", data, stage="pretrain", **common)
    nodes = [
        g.draw(m, {"context": "x", "style_medium": ""}, **small)
        for m in (g.model, lora[0], full[0], dpo[0], scratch[0])
    ]
    outputs = comfy.run(g)
    base, first, second, third, fresh = (comfy.pictures(outputs[node])[0] for node in nodes)
    assert psnr(base, original) > 100
    assert psnr(first, second) > 50  # the second stage began from the first's result, and barely moved
    assert max(psnr(base, first), psnr(second, third), psnr(base, fresh)) < 45
    assert "kept 3 of 5" in outputs[best]["text"][0]
    assert (
        "chain/pretrain"
        in comfy.request("/object_info/FiboLoader")["FiboLoader"]["input"]["required"]["model"][1]["options"]
    )


def test_progress_cancel_and_resume_with_images_from_the_graph(comfy):
    g, texts, previews = Training("tiny"), [], []
    images = g.EmptyImage(width=64, height=64, batch_size=3, color=255)[0]
    data = g.FiboDataset(folder="none", images=images, captions=g.PrimitiveString(value="blue")[0])
    g.train("stopped", data[0], steps=120, size=32)

    def watch(message):
        if message["type"] == "fibo.status":
            texts.append(message["data"]["text"])
            if "picture" in message["data"]:
                previews.append(message["data"]["picture"])
                if len(previews) == 1:
                    comfy.request("/interrupt", {})

    with pytest.raises(RunFailed, match="interrupted"):
        comfy.run(g, watch)
    assert "Stopped and saved" in texts[-1]
    outputs = comfy.run(g, watch)
    assert "Usable: 3" in outputs[data]["text"][0]
    assert "Step 120 of 120" in texts[-1] and "left" in texts[-1] and "Resuming after step" in texts[-1]
    assert previews[-1].startswith("data:image/jpeg;base64,/9j/")


@pytest.mark.parametrize("name", ["../up", "a/b", "C:x", "..", "", "NUL"])
def test_a_runs_name_stays_in_the_output_folder(comfy, name):
    g = Training("tiny")
    images = g.EmptyImage(width=64, height=64, batch_size=1, color=0)[0]
    g.train(name, g.FiboDataset(folder="none", images=images, trigger="x")[0], steps=1)
    with pytest.raises(RunFailed, match="can't name a folder"):
        comfy.run(g)


def test_masks_from_the_graph_and_a_lora_to_go_on_from(comfy):
    def trained(name, value, **settings):
        g = Training("tiny")
        images, masks = (
            g.EmptyImage(width=64, height=64, batch_size=1, color=255),
            g.SolidMask(value=value, width=8, height=8),
        )
        g.train(
            name,
            g.FiboDataset(folder="none", images=images[0], masks=masks[0], trigger="x")[0],
            steps=1,
            size=32,
            **settings,
        )
        comfy.run(g)
        return read_lora(comfy.path("output", "loras", name, "lora.safetensors")).tensors

    first = trained("first", 1)
    torch.testing.assert_close(trained("second", 1, continue_from="first/lora.safetensors", learning_rate=0), first)
    with pytest.raises(RunFailed, match="mask is all black"):
        trained("third", 0)


def test_a_trained_writer_loads_in_the_same_graph(comfy):
    write_dataset(comfy.path("input", "words"), [(describe(scene), draw(scene)) for scene in scenes(2, "words")])
    g = Training()
    writer = g.FiboTrainWriter(model="demo", dataset=g.FiboDataset(folder="words")[0], name="mine", steps=1, seeds=1)
    written = g.FiboGenerate(vlm=g.FiboVLMLoader(model=writer[0])[0], idea="a pink ring")
    g.PreviewAny(source=written[0])
    outputs = comfy.run(g)
    assert "pink ring" in outputs[written]["text"][0] and "mine/writer" in outputs[writer]["text"][0]


def test_a_reviews_routes_stay_in_the_input_folder(comfy):
    comfy.path("input", "mine", "a.txt").write_text("x")
    draw(scenes(1, 0)[0]).save(comfy.path("output", "secret.png"))
    asked = {"folder": "../output", "wheres": ["secret.png"], "path": "context", "value": "x"}
    for route, body in (("change", asked), ("picture/small?folder=mine&name=../../output/secret.png", None)):
        with pytest.raises(RunFailed, match=r"is not one of|no such picture"):
            comfy.request(f"/fibo/dataset/{route}", body)
    assert not comfy.path("output", "secret.json").exists()

"""The command on a simulated card, and the card's own rules."""

import json
import logging

import pytest
import torch
from PIL import Image

from fibo_model.demo.scenes import Figure, Scene
from fibo_model.demo.wording import describe
from fibo_model.expand.local.graphs import _captured
from fibo_model.sampling.pipeline import Pipeline, Sampling
from support.card import miniature as small
from support.card.batches import uploads_for_rows
from support.card.memory import GIB
from support.graphs import WIRE
from support.loras import FORMS, with_weights
from support.tiny import psnr, reference
from support.writers import chat_model


def test_the_card_keeps_cudas_rules(card):
    with card(gib=1) as simulated:
        x = torch.ones(GIB // 8, device="cuda")
        assert x.sum().device == torch.device("cuda", 0)
        assert simulated.used == GIB // 2
        with pytest.raises(RuntimeError, match="same device"):
            x + torch.ones(len(x))
        with pytest.raises(TypeError, match="numpy"):
            x.numpy()
        with pytest.raises(torch.cuda.OutOfMemoryError):
            torch.cat([x, x])
    assert not torch.ones(1).is_cuda and "device" not in vars(torch.Tensor)


@pytest.mark.parametrize(
    ("capability", "options", "dtype", "least_psnr"),
    [(8, [], "bfloat16", 30), (7, [], "float32", 50), (7, ["--dtype", "float16"], "float16", 42)],
)
def test_generate_with_a_lora(card, fibo, folder, oracle, tmp_path, capability, options, dtype, least_psnr):
    lora, merged = FORMS["peft's DoRA"](oracle.transformer, tmp_path / "lora")
    settings = "--size", 64, "--steps", 2, "--cfg", 2, "--seed", 7, "--lora", lora, "--out", tmp_path / "a.png"
    with card(capability=capability) as simulated:
        result = fibo("generate", WIRE, "--model", folder, *settings, *options)
    image = Image.open(tmp_path / "a.png")
    assert psnr(image, reference(with_weights(oracle, merged), WIRE, steps=2, cfg=2)[0]) > least_psnr
    assert json.loads(image.info["fibo_settings"])["dtype"] == dtype and simulated.uploaded
    assert ("--dtype float16" in result.err) == (dtype == "float32")


def test_float16_holds_a_residual_stream_beyond_its_range(folder):
    def draw(dtype):
        pipeline = Pipeline.load(folder, dtype, torch.device("cpu"))
        block = pipeline.transformer.single_transformer_blocks[0]
        block.proj_out.weight.data = block.proj_out.weight * 3000
        block.norm.linear.bias.data = block.norm.linear.bias + 40 * (torch.arange(192) >= 128)  # the gate
        return pipeline.generate(small.CAPTION, Sampling(width=64, height=64, steps=2, cfg=1))

    assert psnr(draw(torch.float16), draw(torch.float32)) > 42


def test_a_large_image_after_a_small_one(card, miniature):
    with card(gib=7.5) as simulated:
        pipeline = Pipeline.load(miniature)
        resident = []
        for side in (32, 2 * small.SIZE):
            pipeline.generate(small.CAPTION, Sampling(width=side, height=small.SIZE, steps=1, cfg=1))
            resident.append(simulated.used)
    assert resident[0] > resident[1] > GIB


def test_graphs_write_what_plain_passes_do(card, fibo, tmp_path, caplog):
    arguments = "expand", "a fox", "--vlm", chat_model(tmp_path / "model"), "--dtype", "float32", "--temperature", 0
    with card() as simulated:
        result = fibo(*arguments)
    assert json.loads(result.out) == json.loads(fibo(*arguments).out)
    assert simulated.replays > 10 and "without CUDA graphs" not in caplog.text


def test_a_failed_capture_leaves_the_stream_as_it_was(card, caplog):
    with card(), caplog.at_level(logging.WARNING):
        x, stream = torch.ones(2, device="cuda"), torch.cuda.current_stream()
        run = _captured(lambda: x * x.sum().item())
        assert torch.cuda.current_stream() is stream and run().tolist() == [2, 2]
    assert "without CUDA graphs" in caplog.text


def test_regions_on_a_card(card, fibo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caption = json.dumps(describe(Scene((Figure("star", "red", "center"),))))
    given = "--model", "demo", "--steps", 2, "--cfg", 2
    with card() as simulated:
        results = [
            fibo("generate", caption, *given, "--box", "objects[0]=9,9,70,70", "--out", "a.png"),
            fibo("redraw", "a.png", *given, "--set", "background_setting=mint wall", "--fast", "--out", "b.png"),
            fibo("extend", "b.png", *given, "--aspect", "9:8", "--position", 0, "--fast", "--out", "c.png"),
            fibo("upscale", "b.png", *given, "--only", "objects[0]", "--out", "d.png"),
        ]
    assert [result.status for result in results] == [0] * 4 and simulated.uploaded


def test_a_batch_uploads_a_fraction_of_what_separate_runs_do(card, miniature, tmp_path):
    """On 16 GB in bf16. benchmarks/batch.py takes 100 rows."""
    separate, together = uploads_for_rows(card, miniature, tmp_path, 6)
    assert together < separate / 4
